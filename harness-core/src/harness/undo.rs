//! Taking a stored run's work back, and bringing it back again.

use std::sync::Arc;

use super::Harness;
use crate::{
    Error, Result, RunId, Status, UndoReport, engine::session::Owner, journal::Event, state::State,
};

impl Harness {
    /// Takes back what the run did, last first: files through the workspace, and other effects through their
    /// tools' undo. Other people's later changes are left alone and listed.
    pub async fn undo(&self, run: impl Into<RunId>) -> Result<UndoReport> {
        self.undo_from(run, 0).await
    }

    /// Like [`undo`](Self::undo), for what was done in step `step` and after.
    pub async fn undo_from(&self, run: impl Into<RunId>, step: u64) -> Result<UndoReport> {
        self.own_idle(run.into()).await?.0.undo(step).await
    }

    /// Puts the files back as they were just before step `step`, for a [`fork`](Self::fork) from there.
    /// Other effects stand. It is an undo like any other: it leaves later work alone, and can be redone.
    pub async fn rewind(&self, run: impl Into<RunId>, step: u64) -> Result<UndoReport> {
        let owner = self.own_idle(run.into()).await?;
        let run = &owner.0.run;
        let steps = owner.0.read(|state| state.step);
        if !(1..=steps).contains(&step) {
            return Err(Error::Invalid(format!(
                "run `{run}` has no step {step}; its steps are 1 to {steps}"
            )));
        }
        owner.0.rewind(step, UndoReport::default()).await
    }

    /// Brings back the files that the last undo put back. What tools undid stays undone.
    pub async fn redo(&self, run: impl Into<RunId>) -> Result<UndoReport> {
        self.own_idle(run.into()).await?.0.redo().await
    }

    /// Owns a run without setting it going.
    pub(super) async fn own_idle(&self, run: RunId) -> Result<Owner> {
        let (lease, records) = self.claim(&run, false).await?;
        let owner = Owner(Arc::new(
            self.bare_session(State::fold(&run, &records)?, Some(lease))?,
        ));
        let was = owner.0.read(|state| state.status);
        owner.0.record(Event::Resumed { terms: None });
        if was == Status::Waiting {
            owner.0.record(Event::Ended(was));
        }
        Ok(owner)
    }
}
