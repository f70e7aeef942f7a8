//! The `sub_agents:` block.

use std::sync::Arc;

use harness_core::{Builder, Criterion, Harness, Limits, Result, SubAgent, document::one_or_many};
use harness_models::ModelSettings;
use harness_tools::files;
use serde::Deserialize;

use crate::Project;

/// One entry of `sub_agents:`. Its key is the name of its tool.
///
/// With a `model`, `instructions` or `read_only` it has only the file, shell and git tools, and otherwise all
/// that its parent has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubAgentSettings {
    /// What the parent is told that it is for.
    pub(crate) description: String,
    /// Its model, in place of the parent's.
    pub(crate) model: Option<ModelSettings>,
    /// What it is told, after the project's instructions.
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) instructions: Vec<String>,
    /// Whether it can only read, list and search files. Such sub-agents run side by side.
    #[serde(default)]
    pub(crate) read_only: bool,
    /// Criteria for every task that it is given.
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) done_when: Vec<Criterion>,
    /// See [`SubAgent::side_by_side`].
    #[serde(default)]
    pub(crate) side_by_side: bool,
}

impl Project {
    pub(crate) fn delegating(&self, mut builder: Builder) -> Result<Builder> {
        for (name, settings) in &self.settings.sub_agents {
            let mut agent = SubAgent::new(name, &settings.description);
            if settings.model.is_some() || settings.read_only || !settings.instructions.is_empty() {
                let wrong = |why| self.mistake("sub_agents", format!("sub_agents.{name}: {why}"));
                agent = agent.harness(self.specialist(settings).map_err(wrong)?);
            }
            let agent = settings.done_when.iter().cloned().fold(agent, SubAgent::done_when);
            builder = builder.tool(if settings.side_by_side { agent.side_by_side() } else { agent });
        }
        Ok(builder)
    }

    /// Its budget, policies and hooks are its parent's.
    fn specialist(&self, own: &SubAgentSettings) -> Result<Harness> {
        let model = match &own.model {
            Some(model) => Some(Arc::new(model.build()?) as _),
            None => self.model()?,
        };
        let builder =
            model.map_or_else(Harness::without_model, Harness::builder).limits(Limits::none().verifications(5));
        let builder = self.settings.instructions.iter().chain(&own.instructions).fold(builder, Builder::instructions);
        let builder = if own.read_only { builder.tools(files::read_only()) } else { builder.tools(self.local_tools()) };
        let builder = self.informed(builder).source(files::Inputs::default()).compaction(self.settings.compaction);
        self.amending(builder).verifiers(self.kinds()?(self.shell())).build()
    }
}
