//! Runs a contract's checks with no model, to find out whether they work at all.

use std::sync::Arc;

use super::{Harness, open::Opened};
use crate::{
    Contract, Limits, Result, RunId, Stop,
    journal::Event,
    verify::{Evidence, Pass},
};

impl Harness {
    /// Runs each automatic check of `contract` once, as a run does before any work, and returns what they found.
    ///
    /// Unlike a run, it goes on to dearer checks when a cheaper one fails. Criteria that sources of context add are
    /// tried too, and those that need a model or a person are not. The checks are journaled as run `id`, which ends as
    /// cancelled. What they write stays in the workspace until that run is undone.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
    /// use harness_core::{Contract, Harness, check, verify::Outcome};
    ///
    /// let harness = Harness::without_model().verifier("even", check(|n: u32| async move { n % 2 == 0 })).build()?;
    /// let found = harness.try_checks(Contract::new("Count").done_when(("even", 3)), "trial").await?;
    /// assert_eq!(found[0].verdict.outcome, Outcome::Fail);
    /// # Ok(()) }
    /// ```
    pub async fn try_checks(
        &self,
        contract: Contract,
        id: impl Into<RunId>,
    ) -> Result<Vec<Arc<Evidence>>> {
        let run = self
            .run(contract)
            .id(id)
            .limits(Limits::none().steps(0))
            .total_limits(Limits::none());
        let Opened::Owned(owner, _) = self.open(run.task, run.options).await? else {
            return Ok(Vec::new());
        };
        let session = &owner.0;
        let start = session.read(|state| state.start.clone());
        for (index, rung) in start.rungs.iter().enumerate() {
            if rung.is_some_and(|rung| rung.is_automatic()) {
                session.observe().await?;
                session.learn_secrets().await?;
                session.run_check(index, Pass::Start).await?;
            }
        }
        let found = session.read(|state| {
            let checks = state.gate.checks.iter();
            checks.filter_map(|check| check.at_start.clone()).collect()
        });
        session.record(Event::Stopping(Stop::Cancelled));
        session.advance(None, None).await?;
        Ok(found)
    }
}
