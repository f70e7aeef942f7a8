//! Validates an amendment as a new run's contract would be, before it is posted.

use super::Harness;
use crate::{Amendment, Result, journal::Mail, state::State};

impl Harness {
    pub(super) async fn prepare_amendment(
        &self,
        amendment: &mut Amendment,
        state: &State,
    ) -> Result<()> {
        let workspace = self.workspace_of(state)?;
        let shared = self.shared.for_run_in(workspace.as_ref()).await?;
        shared
            .prepare_amendment(amendment, &state.start, workspace.as_ref())
            .await
    }

    /// Posts the amendment, unless the run's contract is already as it says.
    pub(super) async fn post_amendment(
        &self,
        mut amendment: Amendment,
        state: &State,
    ) -> Result<()> {
        self.prepare_amendment(&mut amendment, state).await?;
        if state.amended(&amendment) != *state.start {
            self.shared
                .store
                .post(&state.run, Mail::Amend(Box::new(amendment)))
                .await?;
        }
        Ok(())
    }
}
