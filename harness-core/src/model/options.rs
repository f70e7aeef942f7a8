use serde::{Deserialize, Serialize};

use super::{Effort, Request, ToolChoice};
use crate::spec::BUILT_IN;

/// What an application chooses about a run's requests to the model. The default leaves everything to the harness.
///
/// Set them for a run with [`Run::request_options`](crate::Run::request_options), and for one step with a
/// [request hook](crate::Builder::request_hook). They are journaled, and applied before the request's cost is reserved.
///
/// ```
/// use harness_core::{RequestOptions, model::Effort};
///
/// let mut options = RequestOptions::default();
/// options.effort = Some(Effort::Low);
/// options.hidden_tools.push("deploy".into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RequestOptions {
    /// The name of a model that was given to [`Builder::model`](crate::Builder::model). `None` is the main model.
    pub model: Option<String>,
    /// Offers only these tools. `escalate` and `read_result` stay on offer.
    pub only_tools: Option<Vec<String>>,
    /// Takes these tools off offer.
    pub hidden_tools: Vec<String>,
    /// The tool that the model must call. A call to any other is refused, and so is an answer.
    pub forced_tool: Option<String>,
    /// Whether the model must call some tool. An answer is refused while this is set.
    pub requires_call: bool,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// The sampling temperature, from 0 to 2.
    pub temperature: Option<f64>,
    /// The probability mass for nucleus sampling, from 0 to 1.
    pub top_p: Option<f64>,
    /// A lower limit on the reply's tokens than the model's own.
    pub max_output: Option<u32>,
}

impl RequestOptions {
    pub(crate) fn offers(&self, tool: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == tool);
        BUILT_IN.contains(&tool)
            || (self.only_tools.as_deref().is_none_or(is_in) && !is_in(&self.hidden_tools))
    }

    pub(crate) fn validate(&self) -> Result<(), &'static str> {
        let is_within =
            |value: Option<f64>, max| value.is_none_or(|value| (0.0..=max).contains(&value));
        if !is_within(self.temperature, 2.0) {
            Err("`temperature` must be from 0 to 2")
        } else if !is_within(self.top_p, 1.0) {
            Err("`top_p` must be from 0 to 1")
        } else if self.max_output == Some(0) {
            Err("`max_output` must be at least 1")
        } else {
            Ok(())
        }
    }

    pub(crate) fn apply<'a>(&'a self, request: &mut Request<'a>) {
        request.tool_choice = match &self.forced_tool {
            Some(tool) => ToolChoice::Tool(tool),
            None if self.requires_call && !request.tools.is_empty() => ToolChoice::Required,
            None => ToolChoice::Auto,
        };
        request.effort = self.effort;
        request.temperature = self.temperature;
        request.top_p = self.top_p;
        request.max_output = request.max_output.min(self.max_output.unwrap_or(u32::MAX));
    }
}
