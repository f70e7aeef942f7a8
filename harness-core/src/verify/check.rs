use std::{marker::PhantomData, time::Duration};

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::{Candidate, Plan, Rung, Verdict, Verifier};
use crate::Criterion;

/// Makes a verifier of a closure that takes the criterion's arguments and returns a future.
///
/// ```
/// use harness_core::check;
///
/// let exists = check(|path: std::path::PathBuf| async move { path.exists() });
/// ```
pub fn check<A, F, Fut>(run: F) -> FnVerifier<A, impl Fn(A, &Candidate) -> Fut>
where
    A: DeserializeOwned,
    F: Fn(A) -> Fut + Send + Sync + 'static, // `move |args: A| async move {…}`. None: `|(): ()|`. Two: `check_with`.
    Fut: Future<Output: IntoVerdict> + Send, // With `?`, end in `Ok::<_, BoxError>(…)`.
{
    FnVerifier {
        run: move |args, _: &Candidate| run(args),
        plan: Plan::default(),
        args: PhantomData,
    }
}

/// Like [`check()`], for a closure that also takes the [`Candidate`]: the answer, the changes, the context.
///
/// ```
/// use harness_core::{check_with, verify::Candidate};
///
/// let mentions = check_with(|word: String, work: Candidate| async move {
///     work.answer().is_some_and(|answer| answer.contains(&word))
/// });
/// ```
pub fn check_with<A, F, Fut>(run: F) -> FnVerifier<A, impl Fn(A, &Candidate) -> Fut>
where
    A: DeserializeOwned,
    F: Fn(A, Candidate) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoVerdict> + Send,
{
    FnVerifier {
        run: move |args, work: &Candidate| run(args, work.clone()),
        plan: Plan::default(),
        args: PhantomData,
    }
}

/// A verifier made by [`check()`] or [`check_with`].
#[must_use]
pub struct FnVerifier<A, F> {
    run: F,
    plan: Plan,
    args: PhantomData<fn(A)>,
}

crate::debug::debug!(FnVerifier<A, F>, plan);

impl<A, F> FnVerifier<A, F> {
    /// Sets its place in the order. Without this it is [`Rung::Tests`].
    pub fn rung(mut self, rung: Rung) -> Self {
        self.plan.rung = rung;
        self
    }

    /// Sets how long it may take. Without this it is ten minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.timeout = timeout;
        self
    }
}

#[async_trait]
impl<A, F, Fut> Verifier for FnVerifier<A, F>
where
    A: DeserializeOwned + Send + 'static,
    F: Fn(A, &Candidate) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoVerdict> + Send,
{
    async fn verify(&self, candidate: &Candidate) -> Verdict {
        match candidate.criterion().args() {
            Ok(args) => (self.run)(args, candidate).await.into_verdict(),
            Err(problem) => Verdict::inconclusive(problem),
        }
    }

    fn plan(&self, criterion: &Criterion) -> Result<Plan, String> {
        criterion.args::<A>().map(|_| self.plan)
    }
}

/// What a check's closure may return. An `Err` means that the check could not tell.
#[diagnostic::on_unimplemented(
    message = "a check cannot return `{Self}`",
    note = "return a `bool`, a `Verdict`, or a `Result` of either"
)]
pub trait IntoVerdict {
    /// Converts the value.
    fn into_verdict(self) -> Verdict;
}

impl IntoVerdict for Verdict {
    fn into_verdict(self) -> Verdict {
        self
    }
}

impl IntoVerdict for bool {
    fn into_verdict(self) -> Verdict {
        if self {
            Verdict::pass("the check returned true")
        } else {
            Verdict::fail("the check returned false")
        }
    }
}

impl<T: IntoVerdict, E: std::fmt::Display> IntoVerdict for Result<T, E> {
    fn into_verdict(self) -> Verdict {
        self.map_or_else(Verdict::inconclusive, T::into_verdict)
    }
}
