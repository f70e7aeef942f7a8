//! The `sub_agents:` block.

use harness_core::{Builder, Harness, Limits, Result, SubAgent};
use harness_tools::files;

use crate::{Project, settings::SubAgentSettings};

impl Project {
    pub(crate) fn with_sub_agents(&self, mut builder: Builder) -> Result<Builder> {
        for (name, settings) in &self.settings.sub_agents {
            let mut agent = SubAgent::new(name, &settings.description);
            if settings.model.is_some() || settings.read_only || !settings.instructions.is_empty() {
                agent = agent.harness(
                    self.own_harness(settings)
                        .map_err(self.locate(&format!("sub_agents.{name}")))?,
                );
            }
            let agent = settings
                .done_when
                .iter()
                .cloned()
                .fold(agent, SubAgent::done_when);
            builder = builder.tool(if settings.side_by_side {
                agent.side_by_side()
            } else {
                agent
            });
        }
        Ok(builder)
    }

    /// The harness of a sub-agent that does not share its parent's. The parent's budget, policies and hooks still apply.
    fn own_harness(&self, own: &SubAgentSettings) -> Result<Harness> {
        let mut project = self.clone();
        if let Some(model) = &own.model {
            project.use_model(model.build()?);
        }
        project
            .settings
            .instructions
            .extend(own.instructions.clone());
        let builder = project.keyless()?.limits(Limits::none().verifications(5));
        let builder = if own.read_only {
            builder.tools(files::read_only())
        } else {
            builder.tools(self.local_tools())
        };
        let builder = self
            .with_context(builder)
            .source(files::Inputs::default())
            .compaction(self.settings.compaction);
        self.with_tool_notes(builder)
            .verifiers(self.verifiers()?(self.shell()))
            .build()
    }
}
