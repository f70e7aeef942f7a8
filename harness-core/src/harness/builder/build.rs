//! From the parts that were given to a harness that is known to be sound.

use std::sync::Arc;

use super::Builder;
use crate::{
    Error, Harness, Prompt, Result, Tool, ToolSpec,
    compaction::{ASSUMED_WINDOW, Compaction},
    engine::{
        Shared, builtin,
        parts::NamedModel,
        registry::{Installed, Tools, Verifiers},
    },
    mask::Masker,
    spec::ESCALATE,
    store::MemoryStore,
    tracer::Feed,
    update_state::update_state,
};

/// A shorter secret would be masked inside ordinary words.
const MIN_SECRET_BYTES: usize = 4;

impl Builder {
    /// Checks the parts against each other and makes the harness.
    pub fn build(mut self) -> Result<Harness> {
        let masker = self.masker()?;
        self.prompts
            .0
            .values_mut()
            .for_each(|text| *text = masker.text(text).into_owned());
        let models = self.install_models()?;
        let Compaction {
            window,
            turns,
            every,
            ..
        } = self.compaction;
        if window.is_some_and(|window| window < 1000) || turns == Some(0) || every == Some(0) {
            return Err(Error::Invalid(
                "compaction needs a window of 1,000 tokens or more, and at least one turn".into(),
            ));
        }
        let window = window
            .into_iter()
            .chain(models.iter().filter_map(|model| model.info.context_window))
            .min()
            .unwrap_or(ASSUMED_WINDOW) as usize;
        let result_bytes = self.result_bytes.unwrap_or(window.min(16 << 10)).max(512);
        let page_bytes = self.result_bytes.unwrap_or((window / 4 * 3).min(128 << 10));
        self.ext.strategies.append(&mut self.default_strategies);
        let shared = Shared {
            models,
            tools: self.install_tools(&masker, result_bytes)?.into(),
            has_own_tools: !self.tools.is_empty() || !self.ext.tool_sets.is_empty(),
            verifiers: self.install_verifiers()?.into(),
            tracers: self
                .tracers
                .into_iter()
                .map(Feed::start)
                .collect::<Result<_>>()?,
            store: self
                .store
                .unwrap_or_else(|| Arc::new(MemoryStore::default())),
            instructions: masker.text(&self.instructions.join("\n\n")).into_owned(),
            masker: masker.into(),
            ext: self.ext,
            retry_policy: self.retry_policy,
            approver_timeout: self.approver_timeout,
            prompts: self.prompts,
            limits: self.limits,
            totals: self.totals,
            result_bytes,
            page_bytes,
            compaction: self.compaction,
            parent: None,
            parent_risk: None,
        };
        shared.check_price(&[shared.limits, shared.totals])?;
        Ok(Harness::new(shared, None))
    }

    fn masker(&self) -> Result<Masker> {
        if let Some(at) = self
            .secrets
            .iter()
            .position(|secret| secret.trim().len() < MIN_SECRET_BYTES)
        {
            return Err(Error::Invalid(format!(
                "secret number {} is empty or too short to mask",
                at + 1
            )));
        }
        let masker = Masker::new(&self.secrets, self.masking.clone())?;
        let of_models = self.models.iter().flat_map(|(_, model)| model.secrets());
        masker.learn_credentials(
            self.tools
                .iter()
                .flat_map(|tool| tool.secrets())
                .chain(of_models)
                .collect(),
        )?;
        Ok(masker)
    }

    fn install_models(&self) -> Result<Vec<NamedModel>> {
        let mut models = Vec::<NamedModel>::new();
        for (name, model) in self.models.iter().cloned() {
            if models.iter().any(|known| known.name == name) {
                return Err(Error::Invalid(format!(
                    "two models are named `{}`",
                    name.unwrap_or_default()
                )));
            }
            models.push(NamedModel {
                name,
                info: model.info(),
                model,
            });
        }
        Ok(models)
    }

    fn install_tools(&self, masker: &Masker, result_bytes: usize) -> Result<Tools> {
        let install =
            |tool: &Arc<dyn Tool>, spec| Installed::new(tool.clone(), self.amended(spec), masker);
        let mut tools = Tools::default();
        let update = self
            .work_state
            .then(|| Arc::new(update_state(self.prompts.get(Prompt::UpdateStateTool))) as _);
        for tool in self.tools.iter().chain(&update) {
            tools.add(install(tool, tool.spec())?)?;
        }
        let paging = builtin::read_result(&self.prompts, result_bytes);
        let on_demand = !tools.iter().any(|tool| tool.spec.long_results);
        tools.add(install(
            &paging,
            ToolSpec {
                on_demand,
                ..paging.spec()
            },
        )?)?;
        // An application's own `escalate` takes the place of ours.
        if tools.get(ESCALATE).is_none() {
            let escalate = builtin::escalate(&self.prompts);
            tools.add(install(&escalate, escalate.spec())?)?;
        }
        if let Some(name) = self
            .ext
            .hooks
            .iter()
            .filter_map(|hook| hook.guards())
            .find(|name| tools.get(name).is_none())
        {
            let near = crate::text::suggestion(name, tools.iter().map(|tool| &*tool.spec.name));
            return Err(Error::Invalid(format!(
                "a hook or gate guards `{name}`, which names no tool.{near}"
            )));
        }
        for (name, _) in self
            .amendments
            .iter()
            .filter(|(name, _)| tools.get(name).is_none())
        {
            tracing::warn!("a note amends `{name}`, which names no tool");
        }
        Ok(tools)
    }

    fn amended(&self, mut spec: ToolSpec) -> ToolSpec {
        for (_, note) in self
            .amendments
            .iter()
            .filter(|(name, _)| *name == *spec.name)
        {
            spec.description = format!("{}\n{note}", spec.description).trim().into();
        }
        spec
    }

    fn install_verifiers(&self) -> Result<Verifiers> {
        let mut verifiers = Verifiers::default();
        for (kind, verifier) in &self.verifiers {
            if kind == "name" || verifiers.0.insert(kind.clone(), verifier.clone()).is_some() {
                return Err(Error::Invalid(format!(
                    "the kind of check `{kind}` is already taken"
                )));
            }
        }
        Ok(verifiers)
    }
}
