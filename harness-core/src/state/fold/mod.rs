//! How each record changes the state. This file has the run's own course and its mail.

mod calls;
mod conversation;
mod proof;

use std::collections::hash_map::Entry;

use super::{Phase, State, calls::Slot, effects::CHILD_IN_DOUBT, history::Role, suspension::Asker};
use crate::{
    CallId, Limit, Pending, RequestId, Status, Stop,
    approval::{Answer, Signed},
    journal::{Event, Mail, Record},
    tool::{Effect, Undo},
};

impl State {
    /// Takes in the next record.
    pub(crate) fn apply(&mut self, record: &Record) {
        let idle = matches!(
            record.event,
            Event::Started(_) | Event::Resumed { .. } | Event::Forked { .. }
        );
        if !idle && self.status == Status::Running {
            let worked = record.at.saturating_sub(self.at);
            self.ledger.spend(|spent| spent.time_ms += worked);
        }
        self.seq = record.seq + 1;
        self.at = record.at;
        self.apply_to_attempt(&record.event);
        self.apply_to_trajectory(&record.event);
        self.apply_to_orientation(&record.event);
        self.apply_to_warnings(&record.event);
        self.apply_to_file_histories(&record.event);
        self.apply_to_run(&record.event);
        self.apply_to_conversation(record);
        self.apply_to_calls(&record.event);
        self.apply_to_proof(&record.event);
        self.apply_to_side_effects(&record.event);
        self.status = record.event.status_after(self.status);
    }

    fn apply_to_run(&mut self, event: &Event) {
        match event {
            Event::Resumed { terms } => {
                if let Some(terms) = terms {
                    self.terms = (**terms).clone();
                    self.ledger.limits = [terms.limits, terms.totals];
                }
                self.files.seen = false;
                self.gate.allow_reruns();
            }
            Event::Reopened => {
                // Failing evidence is kept, so that a higher limit buys a repair and not another look.
                let stop = self.stop.take();
                if !matches!(
                    stop,
                    Some(Stop::Limit(Limit::Verifications) | Stop::Blocked(_))
                ) {
                    self.gate.new_round();
                }
            }
            Event::Forked {
                run, nonce, since, ..
            } => {
                self.run = run.clone();
                self.nonce = nonce.clone();
                self.ledger = self.terms.ledger();
                self.inbox = Default::default();
                // Those effects are the first run's to undo, and no effect is undone twice.
                self.effects
                    .calls
                    .iter_mut()
                    .filter(|entry| entry.undo != Undo::Workspace)
                    .for_each(|entry| entry.undo = Undo::None);
                if let Some(since) = since {
                    self.already_done.extend(since.effects.iter().cloned());
                    self.effects.made_by_origin.extend(&since.calls);
                    self.files
                        .changed_by_origin
                        .extend(since.paths.iter().cloned());
                    self.inbox.steering.push(((&since.text).into(), Role::Kept));
                }
            }
            Event::Received { position, mail } => self.receive(*position, mail),
            Event::TurnStarted => {
                self.take_queued(1);
                let cancelled = self.inbox.taken < self.inbox.cancelled;
                self.stop = cancelled.then_some(Stop::Cancelled);
                self.answer = None;
                self.ledger.new_turn();
                self.gate.new_round();
                self.calls.iter_mut().for_each(Slot::supersede);
                if !matches!(self.phase, Phase::Opening) {
                    self.phase = Phase::Working;
                }
            }
            Event::ChildDestructive | Event::Destructive => {
                self.ledger.spend(|spent| spent.destructive += 1)
            }
            Event::Worked(update) => self.work.merge(update),
            Event::Noted { key, value } if key == CHILD_IN_DOUBT => {
                self.effects.in_doubt.extend(
                    value
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(|digest| digest.as_u64()),
                );
            }
            Event::Noted { key, value } => drop(self.notes.insert(key.clone(), value.clone())),
            Event::Stopping(stop) => self.stop(stop),
            // The turn may wait for days, so those who wrote meanwhile join it.
            Event::Ended(Status::Waiting) => self.take_queued(usize::MAX),
            _ => {}
        }
    }

    fn stop(&mut self, stop: &Stop) {
        match stop {
            Stop::Limit(Limit::Verifications | Limit::Time) | Stop::Cancelled => {}
            Stop::Blocked(_) => self.gate.allow_reruns(),
            _ => self.gate.new_round(),
        }
        if *stop == Stop::Cancelled {
            self.calls.iter_mut().for_each(Slot::cancel);
        }
        self.stop = Some(stop.clone());
    }

    fn take_queued(&mut self, most: usize) {
        for (position, message) in self.inbox.queued.drain(..most.min(self.inbox.queued.len())) {
            self.inbox.taken = position;
            self.inbox.steering.push((message, Role::FollowUp));
        }
    }

    pub(crate) fn receive(&mut self, position: u64, mail: &Mail) {
        self.inbox.cursor = position;
        let finished = matches!(self.status, Status::Verified | Status::Unverified);
        match mail {
            Mail::Steer(message) if !finished => {
                self.inbox.steering.push((message.clone(), Role::Kept))
            }
            Mail::Steer(message) | Mail::FollowUp(message) => {
                self.inbox.queued.push_back((position, message.clone()))
            }
            Mail::Named(id, message) => {
                if let Entry::Vacant(first) = self.inbox.named.entry(id.clone()) {
                    first.insert(position);
                    self.inbox.queued.push_back((position, message.clone()));
                }
            }
            Mail::Answer(request, signed) => self.take_answer(*request, signed),
            Mail::Amend(amendment) => self.amend(amendment, None),
            Mail::Cancel => {
                self.inbox.cancelled = position;
                self.gate.answers.clear();
                match self.status {
                    Status::Running => self.stop(&Stop::Cancelled),
                    _ => self.calls.iter_mut().for_each(Slot::cancel),
                }
            }
        }
    }

    /// The first fitting answer closes a request, so a second finds nothing to answer.
    fn take_answer(&mut self, id: RequestId, signed: &Signed) {
        let answer = &signed.answer;
        let Some(request) = self
            .pending()
            .find(|on| on.id == id && on.kind.takes(answer))
            .cloned()
        else {
            return;
        };
        match request.call {
            Some(call) => self.answer_call(call, &request, signed),
            None => self.gate.take_answer(answer),
        }
        if let Some(amendment) = &signed.amendment {
            self.amend(amendment, signed.by.as_deref());
        }
    }

    fn answer_call(&mut self, call: CallId, request: &Pending, signed: &Signed) {
        if let Some(slot) = self.calls.get_mut(call) {
            slot.resume(signed);
            let question = slot
                .suspensions
                .last()
                .filter(|last| matches!(last.asker, Asker::Hook(_)));
            self.gate.answers.extend(
                question
                    .and_then(|last| last.key)
                    .map(|key| (key, signed.answer.clone())),
            );
        }
        if signed.answer == Answer::DidNotHappen && request.origin.is_none() {
            self.effects.set_effect(call, Effect::None);
        }
    }
}
