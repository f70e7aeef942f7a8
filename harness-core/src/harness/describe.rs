use serde::Serialize;

use super::Harness;
use crate::{Limits, ToolSpec, compaction::Compaction};

/// What a [`Harness`] is made of, to look at. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The model's name.
    pub model: String,
    /// Every tool, the harness's own included.
    pub tools: Vec<ToolSpec>,
    /// How many tool sets add tools to those as a run goes.
    pub tool_sets: usize,
    /// The kinds of check.
    pub verifiers: Vec<String>,
    /// The names of the sources of context.
    pub sources: Vec<String>,
    /// How many policies there are, besides the risk ladder.
    pub policies: usize,
    /// How many hooks there are.
    pub hooks: usize,
    /// How many tracers there are.
    pub tracers: usize,
    /// Whether requests are answered inside the process.
    pub approver: bool,
    /// Whether journals outlive the process.
    pub durable: bool,
    /// Whether runs have a workspace.
    pub workspace: bool,
    /// The limits of each turn.
    pub limits: Limits,
    /// The limits of all turns together.
    pub totals: Limits,
    /// When the conversation is made shorter.
    pub compaction: Compaction,
}

impl Harness {
    /// What this harness is made of. See [`Checkup`](crate::checkup::Checkup) for what that comes to.
    pub fn describe(&self) -> Description {
        let shared = &self.shared;
        Description {
            model: shared.models[0].info.name.to_string(),
            tools: shared.tools.iter().map(|tool| tool.spec.clone()).collect(),
            tool_sets: shared.ext.tool_sets.len(),
            verifiers: shared.verifiers.0.keys().cloned().collect(),
            sources: shared
                .ext
                .sources
                .iter()
                .map(|source| source.label().to_owned())
                .collect(),
            policies: shared.ext.policies.len(),
            hooks: shared.ext.hooks.len(),
            tracers: shared.tracers.len(),
            approver: shared.ext.approver.is_some(),
            durable: shared.store.is_durable(),
            workspace: shared.ext.workspaces.is_some(),
            limits: shared.limits,
            totals: shared.totals,
            compaction: shared.compaction,
        }
    }
}
