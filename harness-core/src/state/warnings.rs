//! When a limit is near, and which limits the model has been warned of.

use super::{State, history::Role};
use crate::{Limit, Prompt, Spent, journal::Event, model::Message};

/// A warning leaves a tenth of the limit, or this many steps like the last one if that is more.
const STEPS_TO_FINISH: u64 = 3;

#[derive(Default)]
pub(crate) struct Warnings {
    /// The limits that the model knows to be near.
    pub(crate) given: Vec<Limit>,
    /// Whether the conversation holds a warning from before the budget was renewed.
    pub(crate) is_outdated: bool,
    /// What the run had spent before its latest step.
    before_step: Spent,
}

/// What the next steps will take of one limit.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// What must be left for a request to be made at all.
    pub(crate) reserve: u64,
    /// What the last step took.
    pub(crate) per_step: u64,
}

impl State {
    /// Takes in `event` before the ledger does.
    pub(super) fn apply_to_warnings(&mut self, event: &Event) {
        let warnings = &mut self.warnings;
        match event {
            Event::Requested {
                aside: false,
                retry: 0,
                ..
            } => warnings.before_step = self.ledger.total,
            Event::BudgetShown { text, near } => {
                warnings.given.clone_from(near);
                warnings.is_outdated = false;
                self.history.push(Message::user(text), Role::Budget);
            }
            Event::Resumed { terms: Some(terms) }
                if [terms.limits, terms.totals] != self.ledger.limits =>
            {
                warnings.renew()
            }
            Event::TurnStarted | Event::Forked { .. } => warnings.renew(),
            // A rollback drops the warning from the conversation.
            Event::FeedbackSent {
                prompt: Prompt::FreshStart,
                ..
            } => warnings.given.clear(),
            _ => {}
        }
    }

    /// How much of `limit` the latest step took, with its calls and checks.
    pub(crate) fn last_step_took(&self, limit: Limit) -> u64 {
        let used = |spent| self.ledger.used(limit, spent);
        used(&self.ledger.total).saturating_sub(used(&self.warnings.before_step))
    }

    /// Whether it is time to warn of `limit`. One dear step does not make it so while half of the limit is left.
    pub(crate) fn is_near(&self, limit: Limit, demand: Demand) -> bool {
        let to_finish = demand.per_step.saturating_mul(STEPS_TO_FINISH);
        self.ledger.accounts(limit).into_iter().any(|(most, used)| {
            most.is_some_and(|most| {
                let room = most.saturating_sub(used).saturating_sub(demand.reserve);
                room <= (most / 10).max(to_finish.min(most / 2))
            })
        })
    }
}

impl Warnings {
    fn renew(&mut self) {
        self.is_outdated |= !self.given.is_empty();
        self.given.clear();
    }
}
