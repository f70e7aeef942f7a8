//! What happened in a run: its calls in order, with their results.

mod assertions;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, Prompt,
    call::{Effect, Failure},
    text::{clip, printable},
    verdict::Evidence,
};

/// The steps of a run, in order. It prints as a numbered list of calls.
///
/// A verifier, tool, policy or hook gets it from [`Context::trajectory`](crate::Context::trajectory), and a test from
/// [`Harness::trajectory`](crate::Harness::trajectory). Compaction and undo take nothing from it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, Risk, model::Reply, testing::Scripted, tool};
///
/// let model = Scripted::new([Reply::call("status", "{}"), Reply::text("All is well.")]);
/// let status = tool("status", "Check the site", |(): ()| async { "up" }).risk(Risk::Read);
/// let harness = Harness::builder(model).tool(status).build()?;
/// let receipt = harness.run("Is the site up?").await?;
///
/// harness.trajectory(receipt.run()).await?.assert_calls(["status"]).assert_not_called("restart");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trajectory {
    /// The checks that ran before the first step.
    pub opening_checks: Vec<Arc<Evidence>>,
    /// The steps. The first is step 1.
    pub steps: Vec<Step>,
}

/// One reply of the model, and what followed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The calls that have a result, in the order in which the model made them.
    pub calls: Vec<Invocation>,
    /// The checks that ran before the next step.
    pub checks: Vec<Arc<Evidence>>,
    /// What the harness or a strategy then told the model.
    pub feedback: Vec<(Prompt, Arc<str>)>,
}

/// A call and its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invocation {
    /// The call's id.
    pub id: CallId,
    /// The name that the model called.
    pub tool: Arc<str>,
    /// The arguments as text: the model's, or those that a person gave in their place.
    pub arguments: String,
    /// What the model was told.
    pub result: Arc<str>,
    /// Why the call failed or was refused, if it did.
    pub failure: Option<Failure>,
    /// Whether it changed anything.
    pub effect: Effect,
    /// The calls that its tool [made in turn](crate::Context::call_tool) and those of its
    /// [child runs](crate::Context::child), with results of up to 1,000 bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested: Vec<Invocation>,
    /// Equal, within one process, for calls that were the same and came out the same. Failures of one class count as
    /// the same, since an error's text often holds a time or an id.
    #[serde(skip)]
    pub signature: u64,
}

impl Invocation {
    /// The arguments as JSON, or `null` if they are malformed.
    pub fn args(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }

    /// Whether the call ran and did not fail.
    pub fn succeeded(&self) -> bool {
        self.failure.is_none()
    }

    fn flatten<'a>(&'a self, all: &mut Vec<&'a Self>) {
        all.push(self);
        self.nested.iter().for_each(|call| call.flatten(all));
    }
}

impl Trajectory {
    /// Every call in order, failed and refused ones too. Nested calls follow the call that made them.
    pub fn calls(&self) -> Vec<&Invocation> {
        let mut all = Vec::new();
        self.steps
            .iter()
            .flat_map(|step| &step.calls)
            .for_each(|call| call.flatten(&mut all));
        all
    }

    /// The names of the calls that succeeded, in order.
    pub fn tools(&self) -> Vec<&str> {
        self.calls()
            .into_iter()
            .filter(|call| call.succeeded())
            .map(|call| &*call.tool)
            .collect()
    }

    /// Whether calls to these tools succeeded in this order. Other calls may come between them.
    pub fn has_order<'a>(&self, tools: impl IntoIterator<Item = &'a str>) -> bool {
        let mut called = self.tools().into_iter();
        tools
            .into_iter()
            .all(|tool| called.any(|name| name == tool))
    }
}

impl fmt::Display for Trajectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = self.calls();
        for (call, number) in calls.iter().zip(1..) {
            let failure = call
                .failure
                .map(|failure| format!("{failure:?}: "))
                .unwrap_or_default();
            let line = format!(
                "{} {} -> {failure}{}",
                call.tool,
                clip(&call.arguments, 120),
                clip(&call.result, 120)
            );
            writeln!(f, "{number}. {}", printable(&line).replace('\n', " "))?;
        }
        if calls.is_empty() {
            writeln!(f, "No calls.")
        } else {
            Ok(())
        }
    }
}
