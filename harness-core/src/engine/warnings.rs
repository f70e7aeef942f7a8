//! Tells the model what is left of its budget. A sub-agent draws on the runs above it, so their limits count too.

use std::time::Duration;

use super::session::Session;
use crate::{
    Limit, Money, Prompt, TimeSpan,
    journal::Event,
    model::{Message, ModelInfo},
    state::warnings::Demand,
};

/// The limits that run out as a run goes on, whatever the model does.
const BUDGET: [Limit; 4] = [Limit::Steps, Limit::Time, Limit::Tokens, Limit::Cost];

impl Session {
    /// Warns of each limit once as it comes near, or says that the budget was renewed after a warning.
    pub(super) fn warn_of_limits(&self) {
        let info = &self.read(|state| self.shared.model(&state.options)).info;
        let input = self.read(|state| state.history.input_bound());
        let mut near = Vec::new();
        let mut amounts = Vec::new();
        let mut is_news = false;
        for limit in BUDGET {
            let demand = self.demand(limit, info, input);
            let is_known = self.read(|state| state.warnings.given.contains(&limit));
            let is_near = |run: &Session| run.read(|state| state.is_near(limit, demand));
            if is_known || self.lineage().any(is_near) {
                is_news |= !is_known;
                near.push(limit);
                amounts.push(demand);
            }
        }
        let (prompt, detail) = if is_news {
            let amounts = near.iter().zip(amounts);
            let amounts = amounts.map(|(limit, demand)| self.outlook(*limit, demand));
            (Prompt::LimitNear, Vec::from_iter(amounts).join(", "))
        } else if self.read(|state| state.warnings.is_outdated) {
            (Prompt::BudgetRenewed, self.budget_left())
        } else {
            return;
        };
        let text = self.shared.prompts.with(prompt, &detail);
        // A warning must not take the room of the last request, and is no use if no request can follow.
        let input = input.saturating_add(Message::user(&text).token_bound());
        if !text.is_empty() && self.can_ask(info, input) {
            let text = text.into();
            self.record(Event::BudgetShown { text, near });
        }
    }

    /// What is left of each limit, such as `200 steps, 2h, 10000000 tokens`.
    pub(super) fn budget_left(&self) -> String {
        let is_checked = self.read(|state| state.start.rungs.iter().any(Option::is_some));
        let limits = BUDGET
            .into_iter()
            .chain(is_checked.then_some(Limit::Verifications))
            .chain([Limit::Destructive]);
        let amounts: Vec<_> = limits
            .map(|limit| (limit, self.left(limit)))
            .filter(|(_, left)| *left != u64::MAX)
            .map(|(limit, left)| amount(limit, left))
            .collect();
        if amounts.is_empty() {
            "no limits".into()
        } else {
            amounts.join(", ")
        }
    }

    fn left(&self, limit: Limit) -> u64 {
        let left = self
            .lineage()
            .map(|run| run.read(|state| state.ledger.left(limit)));
        left.min().unwrap_or(u64::MAX)
    }

    fn demand(&self, limit: Limit, info: &ModelInfo, input: u64) -> Demand {
        let reserve = match (limit, info.price) {
            (Limit::Tokens, _) => input,
            (Limit::Cost, Some(price)) => price.worst_input(input).as_nanos(),
            _ => 0,
        };
        let per_step = self.read(|state| state.last_step_took(limit));
        Demand { reserve, per_step }
    }

    /// A model cannot tell how far tokens or money go, so it is told that in steps too.
    fn outlook(&self, limit: Limit, demand: Demand) -> String {
        let left = self.left(limit);
        let room = left.saturating_sub(demand.reserve);
        match (limit, room.checked_div(demand.per_step)) {
            (Limit::Tokens | Limit::Cost, Some(steps)) => format!(
                "{} (about {})",
                amount(limit, left),
                amount(Limit::Steps, steps.max(1))
            ),
            _ => amount(limit, left),
        }
    }

    fn can_ask(&self, info: &ModelInfo, input: u64) -> bool {
        let has_room = |run: &Session| {
            run.read(|state| state.ledger.reserve(info, input, info.max_output).is_ok())
        };
        self.left(Limit::Steps) > 0 && self.lineage().all(has_room)
    }
}

fn amount(limit: Limit, left: u64) -> String {
    let count = |noun: &str| format!("{left} {noun}{}", if left == 1 { "" } else { "s" });
    match limit {
        Limit::Steps => count("step"),
        Limit::Time => {
            let unit = if left < 120_000 { 1000 } else { 60_000 };
            let rounded = left.saturating_add(unit / 2) / unit * unit;
            TimeSpan(Duration::from_millis(rounded)).to_string()
        }
        Limit::Tokens => count("token"),
        Limit::Cost => Money::nanos(left).to_string(),
        Limit::Verifications => format!("{} to pass the checks", count("attempt")),
        Limit::Destructive => count("destructive or external call"),
    }
}
