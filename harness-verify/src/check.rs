//! A verifier together with what it is to prove.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Criterion, Policy, TimeSpan, Tool, Value, Verdict, Verifier, async_trait,
    verify::{Candidate, Plan},
    workspace::Workspace,
};

/// A verifier bound to one criterion. It is itself a verifier that takes no arguments, a part for
/// [`all_of`](crate::all_of) and [`any_of`](crate::any_of), and the subject of a [`Trial`](crate::testing::Trial).
///
/// ```
/// use harness_verify::{Check, Command};
///
/// let builder = harness_core::testing::builder();
/// builder.verifier("tests pass", Check::new(Command::default(), ("run", "cargo test")));
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Check({criterion:?})")]
pub struct Check {
    pub(crate) verifier: Arc<dyn Verifier>,
    pub(crate) criterion: Criterion,
}

impl Check {
    /// Binds `verifier` to `criterion`.
    pub fn new(verifier: impl Verifier, criterion: impl Into<Criterion>) -> Self {
        Self {
            verifier: Arc::new(verifier),
            criterion: criterion.into(),
        }
    }

    pub(crate) fn planned(&self) -> Result<Plan, String> {
        self.verifier.plan(&self.criterion)
    }

    /// The verdict on `work`, within the time that the verifier's own plan allows.
    pub(crate) async fn on(&self, work: &Candidate, at_start: Option<Verdict>) -> Verdict {
        let limit: Duration = match self.planned() {
            Ok(plan) => plan.timeout,
            Err(problem) => return Verdict::inconclusive(problem),
        };
        let part = work.part(self.criterion.clone(), at_start);
        let late = |_| {
            Verdict::inconclusive(format!(
                "the check did not finish within {}",
                TimeSpan(limit)
            ))
        };
        tokio::time::timeout(limit, self.verifier.verify(&part))
            .await
            .unwrap_or_else(late)
    }
}

#[async_trait]
impl Verifier for Check {
    async fn verify(&self, work: &Candidate) -> Verdict {
        self.on(work, work.at_start().cloned()).await
    }

    fn plan(&self, criterion: &Criterion) -> Result<Plan, String> {
        criterion
            .args::<()>()
            .map_err(|_| "this check takes no arguments".to_owned())
            .and_then(|()| self.planned())
    }

    async fn prepare(
        &self,
        _: &Criterion,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<(), String> {
        self.verifier.prepare(&self.criterion, workspace).await
    }

    fn describe(&self, _: &Criterion) -> Option<String> {
        let how = self
            .verifier
            .describe(&self.criterion)
            .map(|how| format!(": {how}"));
        Some(self.criterion.name() + &how.unwrap_or_default())
    }

    fn policy(&self, _: &Criterion) -> Option<Arc<dyn Policy>> {
        self.verifier.policy(&self.criterion)
    }

    fn calls(&self, _: &Criterion) -> Vec<(Arc<dyn Tool>, Value)> {
        self.verifier.calls(&self.criterion)
    }
}
