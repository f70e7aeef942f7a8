use std::time::Duration;

use harness_core::{RetryPolicy, ToolError, ToolSpec, model::ModelError, tool::Failure};

const PAUSE: Duration = Duration::from_secs(1);

/// Retries an outage or a transient failure once a second, twice at most.
#[derive(Debug)]
pub struct Steady;

impl RetryPolicy for Steady {
    fn model(&self, error: &ModelError, retries: u32) -> Option<Duration> {
        (error.retry && retries < 2).then_some(PAUSE)
    }

    fn tool(&self, _: &ToolSpec, error: &ToolError, retries: u32) -> Option<Duration> {
        (error.failure == Failure::Transient && retries < 2).then_some(PAUSE)
    }
}
