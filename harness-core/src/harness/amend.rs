//! Validates an amendment as a new run's contract would be, before it is posted.

use std::sync::Arc;

use super::{Harness, Shared};
use crate::{
    Amendment, Contract, Prompt, Result,
    engine::{
        checks::Bound,
        speech::{described, task_text},
    },
    journal::Start,
    state::State,
    store::Mail,
    workspace::Workspace,
};

impl Harness {
    pub(super) async fn prepare_amendment(&self, amendment: &mut Amendment, state: &State) -> Result<()> {
        let workspace = self.workspace_of(state)?;
        let mut shared = self.shared.clone();
        if let Some(workspace) = &workspace {
            shared = shared.for_workspace();
            shared.learn_secrets(&**workspace).await?;
        }
        shared.prepare_amendment(amendment, &state.start, workspace.as_ref()).await
    }

    /// Posts the amendment, unless the run's contract is already as it says.
    pub(super) async fn post_amendment(&self, mut amendment: Amendment, state: &State) -> Result<()> {
        self.prepare_amendment(&mut amendment, state).await?;
        if state.amended(&amendment) != *state.start {
            self.shared.store.post(&state.run, Mail::Amend(Box::new(amendment))).await?;
        }
        Ok(())
    }
}

impl Shared {
    pub(crate) async fn prepare_amendment(
        &self,
        amendment: &mut Amendment,
        start: &Start,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<()> {
        let contract = &mut amendment.contract;
        let checks = self.bind(contract)?;
        for (index, criterion) in contract.done_when.iter().enumerate() {
            if !start.contract.done_when.contains(criterion) {
                self.prepare_check(contract, index, checks[index].as_ref(), workspace).await?;
            }
        }
        contract.document = None;
        let task = task_text(contract, &contract.inputs, &described(contract, &checks));
        amendment.text = self.masker.text(&self.prompts.with(Prompt::Amended, &task)).into();
        amendment.rungs = checks.iter().map(|bound| Some(bound.as_ref()?.plan.rung)).collect();
        Ok(())
    }

    /// Has the verifier of the criterion at `index` hold it against the workspace.
    pub(crate) async fn prepare_check(
        &self,
        contract: &Contract,
        index: usize,
        bound: Option<&Bound>,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<()> {
        let Some(Bound { verifier, criterion, .. }) = bound else { return Ok(()) };
        let prepared = verifier.prepare(criterion, workspace).await;
        prepared.map_err(|why| contract.criterion_error(index, &self.masker.text(&why)))
    }
}
