//! The `sub_agents:` block.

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
    description: String,
    /// Its model, in place of the parent's.
    pub(crate) model: Option<ModelSettings>,
    /// What it is told, after the project's instructions.
    #[serde(default, deserialize_with = "one_or_many")]
    instructions: Vec<String>,
    /// Whether it can only read, list and search files. Such sub-agents run in parallel.
    #[serde(default)]
    read_only: bool,
    /// Criteria for every task that it is given.
    #[serde(default, deserialize_with = "one_or_many")]
    done_when: Vec<Criterion>,
    /// See [`SubAgent::side_by_side`].
    #[serde(default)]
    side_by_side: bool,
}

impl Project {
    pub(crate) fn with_sub_agents(&self, mut builder: Builder) -> Result<Builder> {
        for (name, settings) in &self.settings.sub_agents {
            let mut agent = SubAgent::new(name, &settings.description);
            if settings.model.is_some() || settings.read_only || !settings.instructions.is_empty() {
                agent = agent.harness(self.own_harness(settings).map_err(self.locate(&format!("sub_agents.{name}")))?);
            }
            let agent = settings.done_when.iter().cloned().fold(agent, SubAgent::done_when);
            builder = builder.tool(if settings.side_by_side { agent.side_by_side() } else { agent });
        }
        Ok(builder)
    }

    /// The harness of a sub-agent that does not share its parent's. The parent's budget, policies and hooks still apply.
    fn own_harness(&self, own: &SubAgentSettings) -> Result<Harness> {
        let mut project = self.clone();
        if let Some(model) = &own.model {
            project.use_model(model.build()?);
        }
        project.settings.instructions.extend(own.instructions.clone());
        let builder = project.keyless()?.limits(Limits::none().verifications(5));
        let builder = if own.read_only { builder.tools(files::read_only()) } else { builder.tools(self.local_tools()) };
        let builder = self.with_context(builder).source(files::Inputs::default()).compaction(self.settings.compaction);
        self.with_tool_notes(builder).verifiers(self.verifiers()?(self.shell())).build()
    }
}
