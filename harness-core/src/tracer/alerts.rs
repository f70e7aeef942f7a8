use std::fmt;

use serde::Serialize;

use super::Tracer;
use crate::{Limit, Money, RunId, journal::Record};

/// A run has used a share of one of its limits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Alert {
    /// The run.
    pub run: RunId,
    /// Which limit.
    pub limit: Limit,
    /// Whether it is the limit of all turns together, and not of this turn.
    pub total: bool,
    /// What is used: a count, milliseconds, or billionths of a dollar.
    pub used: u64,
    /// The limit, in the same unit.
    pub most: u64,
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = |n: u64| match self.limit {
            Limit::Cost => Money::nanos(n).to_string(),
            Limit::Time => format!("{}s", n / 1000),
            _ => n.to_string(),
        };
        let run = &self.run;
        let limit = format!("{:?}", self.limit).to_lowercase();
        let total = if self.total { "total " } else { "" };
        write!(
            f,
            "run {run} has used {} of its {total}limit on {limit}, {}",
            amount(self.used),
            amount(self.most)
        )
    }
}

/// Calls a closure when a run's spending reaches a share of any of its limits, once for each limit and turn.
///
/// ```
/// # harness_core::testing::builder().tracer(
/// harness_core::tracer::Alerts::at(0.8, |alert| eprintln!("{alert}"))
/// # );
/// ```
pub struct Alerts<F> {
    share: f64,
    notify: F,
}

crate::debug::debug!(Alerts<F>);

impl<F: Fn(&Alert) + Send + Sync + 'static> Alerts<F> {
    /// Alerts at `share` of a limit, such as 0.8.
    pub fn at(share: f64, notify: F) -> Self {
        Self { share, notify }
    }
}

impl<F: Fn(&Alert) + Send + Sync + 'static> Tracer for Alerts<F> {
    fn observe(&self, _: &RunId, _: &Record) {}

    fn alert_share(&self) -> Option<f64> {
        Some(self.share)
    }

    fn alert(&self, alert: &Alert) {
        (self.notify)(alert);
    }
}
