//! When a failed request or call is tried again: the [`RetryPolicy`] trait.

use std::time::Duration;

use crate::{ToolError, ToolSpec, call::Failure, ids::random, model::ModelError};

/// Decides whether a failed attempt is repeated, and after how long. `retries` counts the repeats so far.
///
/// It cannot weaken a promise. Each attempt at a request is reserved against the run's limits, and each wait counts as
/// its time. A call that may have taken effect and is not [repeatable](ToolSpec::repeatable) is never put to the
/// policy. A policy that panics has said no.
///
/// ```
/// use std::time::Duration;
/// use harness_core::{RetryPolicy, model::ModelError};
///
/// /// Rides out an outage for ten minutes, and retries tools as usual.
/// struct Patient;
///
/// impl RetryPolicy for Patient {
///     fn model(&self, error: &ModelError, retries: u32) -> Option<Duration> {
///         (error.retry && retries < 20).then_some(Duration::from_secs(30))
///     }
/// }
/// # let _ = harness_core::testing::builder().retry_policy(Patient);
/// ```
pub trait RetryPolicy: Send + Sync + 'static {
    /// How long to wait before a failed request to a model is sent again, or `None` to give up.
    ///
    /// The default repeats an error that [may pass](ModelError::retry) four times. It waits as long as the server
    /// asks, unless that is over two minutes.
    fn model(&self, error: &ModelError, retries: u32) -> Option<Duration> {
        let delay = error.retry_after.unwrap_or_else(|| backoff(retries));
        (error.retry && retries < 4 && delay <= Duration::from_secs(120)).then_some(delay)
    }

    /// How long to wait before a failed call runs again, or `None` to give the model the error.
    ///
    /// The default repeats a transient failure twice and a timeout once.
    fn tool(&self, _tool: &ToolSpec, error: &ToolError, retries: u32) -> Option<Duration> {
        let max_retries = match error.failure {
            Failure::Transient => 2,
            Failure::Timeout => 1,
            _ => 0,
        };
        (retries < max_retries).then(|| backoff(retries))
    }
}

/// The retry policy that a harness has unless it is given another. It has the trait's default methods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff;

impl RetryPolicy for Backoff {}

/// About half a second, doubling up to eight, with jitter.
fn backoff(retries: u32) -> Duration {
    let ceiling = 500 << retries.min(4);
    Duration::from_millis(ceiling - random() % (ceiling / 4))
}
