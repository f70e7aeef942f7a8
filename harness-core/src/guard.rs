//! Screens what comes into a run and what goes out of it: the [`Guard`] trait.

use async_trait::async_trait;
use serde_json::Value;

use crate::{BoxError, Context};

/// Passes, rewrites or blocks a text. Most are a closure: see [`guard()`].
///
/// | Given to | It screens | When it blocks |
/// |---|---|---|
/// | [`guard_messages`](crate::Builder::guard_messages) | Objectives, messages, steering and people's replies, before they are stored | The caller gets [`Error::Blocked`](crate::Error::Blocked) |
/// | [`guard_answers`](crate::Builder::guard_answers) | The model's answer, before it is streamed, checked or put in the receipt | The model is told why, and answers again |
///
/// Guards run in the order in which they were added, and secrets are masked before they see a text. If one fails,
/// panics or takes over 30 seconds, the text does not pass and the caller gets the error.
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a guard",
    note = "wrap a closure in `guard(closure)`"
)]
pub trait Guard: Send + Sync + 'static {
    /// Decides what becomes of the text.
    async fn screen(&self, guarded: &Guarded<'_>) -> Result<Screening, BoxError>;
}

/// A text that a [`Guard`] is asked about.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Guarded<'a> {
    /// The text.
    pub text: &'a str,
    /// What was given to [`Run::caller`](crate::Run::caller), or `null`.
    pub caller: &'a Value,
    /// The run and its [metered model](Context::model), for an answer. A message is screened before it reaches a run.
    pub cx: Option<&'a Context>,
}

/// What a [`Guard`] decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Screening {
    /// The text passes as it is.
    Pass,
    /// This text takes its place.
    Rewrite(String),
    /// The text does not pass, for this reason.
    Block(String),
}

/// Makes a [`Guard`] of a closure.
///
/// ```
/// use harness_core::{Screening, guard};
///
/// let no_codenames = guard(|text| Screening::Rewrite(text.replace("Project Falcon", "the project")));
/// # let _ = harness_core::testing::builder().guard_answers(no_codenames);
/// ```
pub fn guard(screen: impl Fn(&str) -> Screening + Send + Sync + 'static) -> impl Guard {
    struct Closure<F>(F);

    #[async_trait]
    impl<F: Fn(&str) -> Screening + Send + Sync + 'static> Guard for Closure<F> {
        async fn screen(&self, guarded: &Guarded<'_>) -> Result<Screening, BoxError> {
            Ok(self.0(guarded.text))
        }
    }
    Closure(screen)
}
