//! How an amendment changes a run's contract and what is known about it.

use std::{fmt::Write, sync::Arc};

use super::{Phase, State, calls::Progress, gate::Gate, history::Role};
use crate::{
    Amendment, Answer, Contract, Criterion, Status,
    journal::Start,
    model::Content,
    spec::ESCALATE,
    text::{listed, shorten},
};

impl State {
    /// The run's start with the new contract. Criteria that sources added stay at its end.
    pub(crate) fn amended(&self, amendment: &Amendment) -> Start {
        let old = &*self.start;
        let mut contract = amendment.contract.clone();
        let mut rungs = amendment.rungs.clone();
        rungs.resize(contract.done_when.len(), None);
        let given = rungs.len();
        let first_added = old.rungs.len().saturating_sub(old.added_criteria);
        for (criterion, rung) in old
            .contract
            .done_when
            .iter()
            .zip(&old.rungs)
            .skip(first_added)
        {
            if !contract.done_when.contains(criterion) {
                contract.done_when.push(criterion.clone());
                rungs.push(*rung);
            }
        }
        Start {
            added_criteria: rungs.len() - given,
            contract,
            rungs,
            ..old.clone()
        }
    }

    pub(super) fn amend(&mut self, amendment: &Amendment, by: Option<&str>) {
        let start = Arc::new(self.amended(amendment));
        let old = std::mem::replace(&mut self.start, start);
        let new = &self.start.contract;
        let who = amendment.by.as_deref().or(by).unwrap_or("a person");
        self.amendments.push(format!(
            "{who} amended the contract{}",
            differences(&old.contract, new)
        ));

        // All evidence goes. A criterion that is as it was keeps what it found at the start.
        let mut gate = Gate::new(&self.start.rungs);
        for (check, criterion) in gate.checks.iter_mut().zip(&new.done_when) {
            let place = old
                .contract
                .done_when
                .iter()
                .position(|known| known == criterion);
            let known = place.and_then(|place| self.gate.checks.get(place));
            check.at_start = known.and_then(|known| known.at_start.clone());
            check.is_start_outdated = known.is_none_or(|known| known.is_start_outdated);
        }
        self.gate = gate;

        if !matches!(self.phase, Phase::Opening) {
            let message = Content {
                text: amendment.text.clone(),
                images: new.images.clone(),
            };
            self.inbox.steering.push((message, Role::Kept));
            self.phase = Phase::Working;
        }
        if self.status == Status::Verified {
            self.status = Status::Unverified;
        }
        self.answer_escalations();
    }

    /// A model that asked for a decision has now had one.
    fn answer_escalations(&mut self) {
        for slot in self.calls.iter_mut() {
            if let Progress::Waiting(request) = slot.progress.clone()
                && *request.subject == *ESCALATE
                && request.kind == crate::approval::Need::Question
                && request.origin.is_none()
            {
                slot.resume(&Answer::reply("I have amended the task.").into());
            }
        }
    }
}

/// The criteria that went, came or changed, to end a sentence.
fn differences(old: &Contract, new: &Contract) -> String {
    let only_in = |these: &Contract, those: &Contract| -> Vec<String> {
        these
            .done_when
            .iter()
            .filter(|criterion| !those.done_when.contains(criterion))
            .map(Criterion::name)
            .collect()
    };
    let came = only_in(new, old);
    let (changed, dropped): (Vec<_>, Vec<_>) = only_in(old, new)
        .into_iter()
        .partition(|name| came.contains(name));
    let added: Vec<_> = came
        .into_iter()
        .filter(|name| !changed.contains(name))
        .collect();
    let mut text = String::new();
    for (verb, names) in [("dropped", dropped), ("changed", changed), ("added", added)] {
        if !names.is_empty() {
            let _ = write!(text, "; {verb}: {}", shorten(&listed(names), 600));
        }
    }
    text
}
