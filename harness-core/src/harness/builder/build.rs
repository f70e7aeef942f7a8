//! From the parts that were given to a harness that is known to be sound.

use std::sync::Arc;

use super::Builder;
use crate::{
    Error, Harness, Result, ToolSpec,
    compaction::Compaction,
    harness::{
        Shared,
        registry::{Tools, Verifiers},
    },
    mask::Masker,
    store::MemoryStore,
    tool::builtin,
    tracer::Feed,
};

/// A shorter secret would be masked inside ordinary words.
const SHORTEST_SECRET: usize = 4;

impl Builder {
    /// Checks the parts against each other and makes the harness.
    pub fn build(mut self) -> Result<Harness> {
        let masker = self.masker()?;
        self.prompts.0.values_mut().for_each(|text| *text = masker.text(text).into_owned());
        let (info, Compaction { window, turns, every, .. }) = (self.model.info(), self.compaction);
        if window.is_some_and(|window| window < 1000) || turns == Some(0) || every == Some(0) {
            return Err(Error::Invalid(
                "compaction needs a window of 1,000 tokens or more, and at least one turn".into(),
            ));
        }
        let fitting = window.into_iter().chain(info.context_window).fold(16 * 1024, u32::min);
        let result_bytes = self.result_bytes.unwrap_or(fitting as usize).max(512);
        let shared = Shared {
            info,
            tools: self.install_tools(&masker, result_bytes)?.into(),
            has_own_tools: !self.tools.is_empty(),
            verifiers: self.install_verifiers()?.into(),
            tracers: self.tracers.into_iter().map(Feed::start).collect::<Result<_>>()?,
            store: self.store.unwrap_or_else(|| Arc::new(MemoryStore::default())),
            instructions: masker.text(&self.instructions.join("\n\n")).into_owned(),
            masker: masker.into(),
            model: self.model,
            policies: self.policies,
            hooks: self.hooks,
            sources: self.sources,
            approver: self.approver,
            approver_timeout: self.approver_timeout,
            workspaces: self.workspaces,
            states: self.states,
            prompts: self.prompts,
            limits: self.limits,
            totals: self.totals,
            result_bytes,
            compaction: self.compaction,
            compactor: self.compactor,
            conversations: Arc::default(),
            lines: Arc::default(),
            parent: None,
        };
        shared.check_price(&[shared.limits, shared.totals])?;
        Ok(Harness { shared: Arc::new(shared), scope: None })
    }

    fn masker(&self) -> Result<Masker> {
        if let Some(at) = self.secrets.iter().position(|secret| secret.trim().len() < SHORTEST_SECRET) {
            return Err(Error::Invalid(format!("secret number {} is empty or too short to mask", at + 1)));
        }
        // Local servers take any word as a key, and masking "none" or "ollama" would garble ordinary text.
        let offered = self.tools.iter().flat_map(|tool| tool.secrets()).chain(self.model.secrets());
        Masker::new(offered.filter(|secret| secret.trim().len() >= 8).chain(self.secrets.iter().cloned()).collect())
    }

    fn install_tools(&self, masker: &Masker, result_bytes: usize) -> Result<Tools> {
        let mut tools = Tools::default();
        for tool in self.tools.iter().cloned().chain(self.work_state.then(|| builtin::update_state(&self.prompts))) {
            tools.install(tool.clone(), self.amended(tool.spec()), masker)?;
        }
        let paging = builtin::read_result(&self.prompts, result_bytes);
        let on_demand = !tools.iter().any(|tool| tool.spec.long_results);
        tools.install(paging.clone(), self.amended(ToolSpec { on_demand, ..paging.spec() }), masker)?;
        // An application's own `escalate` takes the place of ours.
        if tools.get(builtin::ESCALATE).is_none() {
            let escalate = builtin::escalate(&self.prompts);
            tools.install(escalate.clone(), self.amended(escalate.spec()), masker)?;
        }
        if let Some(name) = self.hooks.iter().filter_map(|hook| hook.guards()).find(|name| tools.get(name).is_none()) {
            let near = crate::text::suggestion(name, tools.iter().map(|tool| &*tool.spec.name));
            return Err(Error::Invalid(format!("a hook or gate guards `{name}`, which names no tool.{near}")));
        }
        for (name, _) in self.amendments.iter().filter(|(name, _)| tools.get(name).is_none()) {
            tracing::warn!("a note amends `{name}`, which names no tool");
        }
        Ok(tools)
    }

    fn amended(&self, mut spec: ToolSpec) -> ToolSpec {
        for (_, note) in self.amendments.iter().filter(|(name, _)| *name == *spec.name) {
            spec.description = format!("{}\n{note}", spec.description).trim().into();
        }
        spec
    }

    fn install_verifiers(&self) -> Result<Verifiers> {
        let mut verifiers = Verifiers::default();
        for (kind, verifier) in &self.verifiers {
            if kind == "name" || verifiers.0.insert(kind.clone(), verifier.clone()).is_some() {
                return Err(Error::Invalid(format!("the kind of check `{kind}` is already taken")));
            }
        }
        Ok(verifiers)
    }
}
