//! A harness that looks at the project and changes nothing.

use harness_core::{Builder, Result, Tool, Value};
use harness_tools::files;

use crate::{Project, salvage::credentials};

impl Project {
    /// The model with the project's map, rules and policy, and only the tools that read files.
    /// It runs no command, not even a rule file's checks, starts no server, and keeps runs in memory.
    pub fn reader(&self) -> Result<Builder> {
        let mut project = self.clone();
        project.settings.rules.0 = project.settings.rules.0.map(|rules| rules.run_checks(false));
        // The files may hold the credentials of tools that are not offered here.
        let http = self.settings.http.iter().flat_map(|http| http.build()).flat_map(|tool| tool.secrets());
        let others = self.change_set_tools().chain([self.shell().scripts(self.root())]).flatten().flatten();
        Ok((project.informed(self.model_alone()?).workspace(self.folder()?).tools(files::read_only()))
            .secrets(http.chain(others.flat_map(|tool| tool.secrets())).chain(self.written_credentials()))
            .policy(self.settings.policy.build().map_err(self.placed("policy"))?)
            .compaction(self.settings.compaction))
    }

    /// The credentials that the settings give to tools, found without starting any.
    pub(crate) fn written_credentials(&self) -> Vec<String> {
        let written: Value = self.document.parse().unwrap_or_default();
        ["http", "mcp", "change_sets"].iter().flat_map(|it| credentials(&written[it], false)).collect()
    }
}
