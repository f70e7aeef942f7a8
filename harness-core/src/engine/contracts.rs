//! Validates a contract or an amendment against the harness's tools and verifiers, before a run takes it.

use std::sync::Arc;

use super::{
    Shared,
    checks::Bound,
    prompting::{described, task_text},
};
use crate::{
    Amendment, Contract, Criterion, Error, Prompt, Result, Value, error::explain, journal::Start,
    model::Image, source::Opening, workspace::Workspace,
};

impl Shared {
    /// Validates and masks a contract, and finds each criterion's verifier.
    pub(crate) fn bind(&self, contract: &mut Contract) -> Result<Vec<Option<Bound>>> {
        if contract.objective.trim().is_empty() && contract.images.is_empty() {
            return Err(contract.error_at(&["objective"], "objective: it is empty"));
        }
        if !Image::all_sendable(&contract.images) {
            return Err(contract.error_at(&["images"], &format!("images: {}", Image::RULE)));
        }
        contract.check_size()?;
        contract.mask(&self.masker);
        // The tools of a tool set are known only once the run has a context.
        if self.ext.tool_sets.is_empty() {
            self.tools.check_approvals(contract)?;
        }
        let checks = self.verifiers.bind_all(contract)?;
        for (criterion, bound) in contract.done_when.iter_mut().zip(&checks) {
            *criterion = bound
                .as_ref()
                .map_or(&*criterion, |bound| &bound.criterion)
                .clone();
        }
        Ok(checks)
    }

    /// Lets the policies, the sources and the verifiers each look at a run before it starts. Sources may add criteria.
    pub(crate) async fn prepare_run(
        &self,
        contract: &mut Contract,
        checks: &mut Vec<Option<Bound>>,
        workspace: Option<&Arc<dyn Workspace>>,
        notes: &mut Vec<(String, Value)>,
    ) -> Result<()> {
        let invalid = |why: &str| Error::Invalid(self.masker.text(why).into_owned());
        let validate = |mut criterion: Criterion| {
            criterion.mask(&self.masker);
            Ok(self
                .verifiers
                .bind(&criterion)?
                .map_or(criterion, |bound| bound.criterion))
        };
        let tools = self.tools.iter().map(|tool| &tool.spec).collect();
        let mut run = Opening {
            tools,
            is_sub_agent: self.parent.is_some(),
            workspace,
            contract,
            validate: &validate,
            notes,
        };
        for policy in &self.ext.policies {
            policy.check_rules(&run).map_err(|why| invalid(&why))?;
        }
        for source in &self.ext.sources {
            source
                .prepare(&mut run)
                .await
                .map_err(|why| invalid(&explain(&*why)))?;
        }
        for added in &contract.done_when[checks.len()..] {
            checks.push(self.verifiers.bind(added).map_err(|why| invalid(&why))?);
        }
        for (index, bound) in checks.iter().enumerate() {
            self.prepare_check(contract, index, bound.as_ref(), workspace)
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn prepare_amendment(
        &self,
        amendment: &mut Amendment,
        start: &Start,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<()> {
        let contract = &mut amendment.contract;
        if contract.objective != start.contract.objective {
            self.screen_message(&mut contract.objective, &start.caller)
                .await?;
        }
        let checks = self.bind(contract)?;
        for (index, criterion) in contract.done_when.iter().enumerate() {
            if !start.contract.done_when.contains(criterion) {
                self.prepare_check(contract, index, checks[index].as_ref(), workspace)
                    .await?;
            }
        }
        contract.document = None;
        let task = task_text(contract, &contract.inputs, &described(contract, &checks));
        amendment.text = self
            .masker
            .text(&self.prompts.with(Prompt::Amended, &task))
            .into();
        amendment.rungs = checks
            .iter()
            .map(|bound| Some(bound.as_ref()?.plan.rung))
            .collect();
        Ok(())
    }

    /// Lets the verifier of the criterion at `index` validate it against the workspace.
    async fn prepare_check(
        &self,
        contract: &Contract,
        index: usize,
        bound: Option<&Bound>,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<()> {
        let Some(Bound {
            verifier,
            criterion,
            ..
        }) = bound
        else {
            return Ok(());
        };
        let prepared = verifier.prepare(criterion, workspace).await;
        prepared.map_err(|why| contract.criterion_error(index, &self.masker.text(&why)))
    }
}
