//! The limits with which a run that was stopped by one can go on.

use std::time::Duration;

use super::Harness;
use crate::{Limit, Limits, Money, Result, RunId, Stop, model::Usage};

/// Higher limits on tokens and money pay for at least this many requests like the next.
const REQUESTS: u64 = 4;
/// The reply that such a request is taken to have.
const REPLY_TOKENS: u64 = 1000;

impl Harness {
    /// The run's limits, for a turn and for all turns, with each that is in its way at least doubled.
    ///
    /// Doubling alone may not do: a limit can be far below one request, or below what has been spent. Resume the run
    /// with these, and it takes more steps. They are unchanged unless a limit has stopped the run.
    pub async fn raised_limits(&self, run: impl Into<RunId>) -> Result<[Limits; 2]> {
        let state = self.state(&run.into()).await?;
        let ledger = &state.ledger;
        let mut limits = ledger.limits;
        let Some(Stop::Limit(reached)) = state.stop else {
            return Ok(limits);
        };
        let input = state.history.input_bound();
        let price = self
            .shared
            .model(&state.options)
            .info
            .price
            .unwrap_or_default();
        let reply = Usage {
            output: REPLY_TOKENS,
            ..Usage::default()
        };
        let cost = price.worst_input(input) + price.cost(&reply);
        // Each limit with what the next request needs of it, and the unit to round up to.
        let needs = [
            (Limit::Steps, 1, 1),
            (Limit::Time, 1, 1000),
            (Limit::Tokens, input.saturating_add(REPLY_TOKENS), 1000),
            (Limit::Cost, cost.as_nanos(), Money::cents(1).as_nanos()),
            (Limit::Verifications, 0, 1),
            (Limit::Destructive, 0, 1),
        ];
        for (limit, need, unit) in needs {
            for (limits, (most, used)) in limits.iter_mut().zip(ledger.accounts(limit)) {
                let Some(most) = most else { continue };
                let left = most.saturating_sub(used);
                // The request that did not fit may have been a sub-agent's, and larger than the run's own.
                let has_stopped_it = limit == reached && left == ledger.left(limit);
                if has_stopped_it || left < need {
                    let requests = if need > 1 { REQUESTS } else { 1 };
                    let enough = used.saturating_add(need.max(1).saturating_mul(requests));
                    let raised = enough.max(most.max(used).saturating_mul(2));
                    *limits = with(*limits, limit, raised.div_ceil(unit).saturating_mul(unit));
                }
            }
        }
        Ok(limits)
    }
}

fn with(limits: Limits, limit: Limit, most: u64) -> Limits {
    match limit {
        Limit::Steps => limits.steps(most),
        Limit::Time => limits.time(Duration::from_millis(most)),
        Limit::Tokens => limits.tokens(most),
        Limit::Cost => limits.cost(Money::nanos(most)),
        Limit::Verifications => limits.verifications(most),
        Limit::Destructive => limits.destructive(most),
    }
}
