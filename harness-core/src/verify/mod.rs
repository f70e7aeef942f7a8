//! Proof of a claim: the [`Verifier`] trait and its verdicts.

mod candidate;
mod check;
mod consent;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

pub use crate::verdict::{Evidence, Outcome, Pass, Rung, Verdict};
pub use candidate::Candidate;
pub use check::{FnVerifier, IntoVerdict, check, check_with};

use crate::{Criterion, Policy, Tool, Value, workspace::Workspace};

/// Answers one question about a criterion: pass, fail or inconclusive, and on what evidence?
///
/// A verifier is registered under a kind, and serves every criterion of that kind. One that panics or
/// runs out of time is inconclusive. Most are a closure: see [`check()`].
///
/// ```
/// use harness_core::{async_trait, verify::*};
///
/// struct Short;
///
/// #[async_trait]
/// impl Verifier for Short {
///     async fn verify(&self, candidate: &Candidate) -> Verdict {
///         match candidate.answer().map(str::len) {
///             Some(..=280) => Verdict::pass("it fits in one post"),
///             Some(length) => Verdict::fail(format!("it is {length} bytes; cut it to 280")),
///             None => Verdict::inconclusive("there is no answer yet"),
///         }
///     }
/// }
/// ```
///
/// # When evidence goes stale
///
/// Evidence goes stale on any call that is not a read, and on any change to the workspace, whoever makes it. That
/// includes a change while the check runs, unless the check is known to have made it: its sandboxed command did, or it
/// [declared the file](Candidate::will_write). Files that the project [ignores](Workspace::is_ignored) may change too.
///
/// What a check writes makes the others run again, unless it only rewrites paths that it has already written for this
/// claim, as a report does. For one claim a check runs at most three times, and once more for each check that writes.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a verifier",
    note = "wrap a closure in `check(closure)`, or implement `Verifier` under `#[async_trait]`"
)]
pub trait Verifier: Send + Sync + 'static {
    /// Looks at the work and gives a verdict.
    async fn verify(&self, candidate: &Candidate) -> Verdict;

    /// Checks a criterion's arguments before the run starts, and says how costly it is to verify.
    fn plan(&self, _criterion: &Criterion) -> Result<Plan, String> {
        Ok(Plan::default())
    }

    /// Holds a criterion against the workspace before the run starts. An error, such as for a protected path that
    /// matches no file, keeps the run from starting.
    async fn prepare(
        &self,
        _criterion: &Criterion,
        _workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<(), String> {
        Ok(())
    }

    /// What the model is told about a criterion at the start, beside its name: how it is checked, and what it forbids.
    fn describe(&self, _criterion: &Criterion) -> Option<String> {
        None
    }

    /// The calls that the check may need [permission](Candidate::permit) for, each as a tool and its arguments.
    /// A gate that runs after a call cannot wait for a person, so it asks about these before the call.
    fn calls(&self, _criterion: &Criterion) -> Vec<(Arc<dyn Tool>, Value)> {
        Vec::new()
    }

    /// A policy that refuses the calls which would break a criterion, so that the model learns of it at the write and
    /// not at the end. It binds sub-agents too, and can only tighten the other policies.
    fn policy(&self, _criterion: &Criterion) -> Option<Arc<dyn Policy>> {
        None
    }
}

/// When a criterion is checked, and for how long at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// Its place in the order.
    pub rung: Rung,
    /// How long the check may take.
    pub timeout: Duration,
    /// Whether the check may change files by itself, and not only by commands that the workspace keeps track of.
    /// If not, any other change while it runs is known to be someone else's, and joins the baseline.
    pub writes_directly: bool,
}

impl Plan {
    /// A check on this rung that may take ten minutes.
    pub fn new(rung: Rung) -> Self {
        Self {
            rung,
            timeout: Duration::from_secs(600),
            writes_directly: true,
        }
    }

    /// Sets how long the check may take.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets whether the check may change files by itself. By default it may.
    pub fn writes_directly(mut self, may: bool) -> Self {
        self.writes_directly = may;
        self
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self::new(Rung::Tests)
    }
}
