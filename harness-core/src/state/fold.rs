use std::sync::Arc;

use super::{Phase, State, calls::Progress, deeds::CHILD_DOUBTS, history::Role};
use crate::{
    Limit, Pending, Prompt, RequestId, Risk, Status, Stop,
    approval::{Answer, Need, Signed},
    budget::Ledger,
    journal::{CallEnd, Cause, Event, Interruption, Record},
    model::{Content, Message, ModelErrorKind, Reply},
    schema::quick_hash,
    source::Excerpt,
    store::Mail,
    tool::{Effect, Undo, builtin::READ_RESULT},
    verify::{Outcome, Pass},
    workspace::Change,
};

impl State {
    /// Takes in the next record.
    pub(crate) fn apply(&mut self, record: &Record) {
        let idle = matches!(record.event, Event::Started(_) | Event::Resumed { .. } | Event::Forked { .. });
        if !idle && self.status == Status::Running {
            let worked = record.at.saturating_sub(self.at);
            self.ledger.spend(|spent| spent.time_ms += worked);
        }
        (self.seq, self.at) = (record.seq + 1, record.at);
        self.apply_to_run(&record.event);
        self.apply_to_conversation(record);
        self.apply_to_calls(&record.event);
        self.apply_to_proof(&record.event);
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
                self.loops = Default::default();
                // Failing evidence is kept, so that a higher limit buys a repair and not another look.
                if self.stop.take() != Some(Stop::Limit(Limit::Verifications)) {
                    self.gate.new_round();
                }
            }
            Event::Forked { run, nonce, .. } => {
                (self.run, self.nonce) = (run.clone(), nonce.clone());
                (self.ledger, self.inbox) = (Ledger::new(&self.terms), Default::default());
                // Those effects are the first run's to undo, and no effect is undone twice.
                self.deeds
                    .calls
                    .iter_mut()
                    .filter(|deed| deed.undo != Undo::Workspace)
                    .for_each(|deed| deed.undo = Undo::None);
            }
            Event::Received { position, mail } => self.receive(*position, mail),
            Event::TurnStarted => {
                self.take_queued(1);
                (self.stop, self.answer) = (None, None);
                self.ledger.new_turn();
                self.gate.new_round();
                self.calls.overtake();
                if !matches!(self.phase, Phase::Opening) {
                    self.phase = Phase::Working;
                }
            }
            Event::ChildDestructive => self.ledger.spend(|spent| spent.destructive += 1),
            Event::Worked(update) => self.work.merge(update),
            Event::Noted { key, value } if key == CHILD_DOUBTS => {
                self.deeds.doubts.extend(value.as_array().into_iter().flatten().filter_map(|digest| digest.as_u64()));
            }
            Event::Noted { key, value } => drop(self.notes.insert(key.clone(), value.clone())),
            Event::Stopping(stop) => self.stop(stop),
            // The turn may wait for days, so those who wrote meanwhile join it.
            Event::Ended(Status::Waiting) => self.take_queued(usize::MAX),
            _ => {}
        }
    }

    fn stop(&mut self, stop: &Stop) {
        if !matches!(stop, Stop::Limit(Limit::Verifications | Limit::Time) | Stop::Cancelled) {
            self.gate.new_round();
        }
        self.stop = Some(stop.clone());
    }

    fn take_queued(&mut self, most: usize) {
        for (position, message) in self.inbox.queued.drain(..most.min(self.inbox.queued.len())) {
            self.inbox.taken = position;
            self.inbox.steering.push((message, Role::FollowUp));
        }
    }

    fn receive(&mut self, position: u64, mail: &Mail) {
        self.inbox.cursor = position;
        let finished = matches!(self.status, Status::Verified | Status::Unverified);
        match mail {
            Mail::Steer(message) if !finished => self.inbox.steering.push((message.clone(), Role::Kept)),
            Mail::Steer(message) | Mail::FollowUp(message) => self.inbox.queued.push_back((position, message.clone())),
            Mail::Answer(request, signed) => self.take_answer(*request, signed),
            Mail::Cancel if self.status == Status::Running => self.stop(&Stop::Cancelled),
            Mail::Cancel => {}
        }
    }

    /// The first fitting answer closes a request, so a second finds nothing to answer.
    fn take_answer(&mut self, id: RequestId, signed: &Signed) {
        let answer = &signed.answer;
        let Some(request) = self.pending().find(|on| on.id == id && on.kind.takes(answer)).cloned() else { return };
        let Some(call) = request.call else { return self.gate.take_answer(answer) };
        if let Some(slot) = self.calls.get_mut(call) {
            slot.take_answer(&request, signed);
        }
        if *answer == Answer::DidNotHappen && request.origin.is_none() {
            self.deeds.set_effect(call, Effect::None);
        }
    }

    fn apply_to_conversation(&mut self, record: &Record) {
        match &record.event {
            Event::Configured(setup) => {
                if self.setup.replace(setup.clone()).is_some_and(|old| old.model != setup.model) {
                    self.history.ceiling = None;
                }
                self.history.set_prefix(setup.token_bound);
            }
            Event::Shown(excerpts) => {
                for Excerpt { source, text, pinned } in excerpts {
                    let role = if *pinned { Role::Pinned(source.clone()) } else { Role::Plain };
                    self.history.push(Message::user(format!("<context source={source:?}>\n{text}\n</context>")), role);
                }
                self.shown_before = Some(self.step);
            }
            Event::Briefed(content) => {
                self.history.push(Message::User(content.clone()), Role::Kept);
                self.shown_before = Some(self.step);
                self.phase = Phase::Working;
            }
            Event::Delivered => {
                self.inbox
                    .steering
                    .drain(..)
                    .for_each(|(message, role)| self.history.push(Message::User(message), role));
                (self.phase, self.loops) = (Phase::Working, Default::default());
            }
            Event::Compacted(plan) => {
                self.history.compact(plan);
                self.reveal(&[READ_RESULT.into()]);
            }
            Event::Requested { worst, retry, aside } => {
                self.main_request = if *aside { self.main_request } else { record.seq };
                self.ledger.hold(record.seq, *worst);
                self.ledger.spend(|spent| spent.steps += u64::from(*retry == 0));
            }
            Event::Replied { request, reply, cost } => {
                self.ledger.settle(*request, reply.usage, *cost);
                self.take_reply(reply);
            }
            Event::Consulted { request, usage, cost, .. } => self.ledger.settle(*request, *usage, *cost),
            Event::ModelFailed { request, error, cost } => {
                self.ledger.settle(*request, error.usage, *cost);
                if error.kind == ModelErrorKind::ContextOverflow && *request == self.main_request {
                    self.history.overflowed();
                }
            }
            Event::Nudged { prompt, text } => {
                let role = if *prompt == Prompt::ChecksFailed { Role::Evidence } else { Role::Plain };
                self.history.push(Message::User(Content { text: text.clone(), images: Vec::new() }), role);
                self.phase = Phase::Working;
                match prompt {
                    Prompt::Loop => self.loops.warn(),
                    _ => self.loops.step(quick_hash(text), std::iter::empty(), false),
                }
                if *prompt == Prompt::ChecksFailed {
                    self.gate.withdraw_request();
                }
            }
            _ => {}
        }
    }

    fn take_reply(&mut self, reply: &Arc<Reply>) {
        self.step += 1;
        self.answer = None;
        self.history.push_reply(reply);
        self.calls.begin(reply);
        self.phase = if self.calls.open_from(0).is_some() { Phase::Working } else { Phase::Replied(reply.clone()) };
    }

    fn apply_to_calls(&mut self, event: &Event) {
        match *event {
            Event::CallStarted { call, risk, repeatable, destructive, undo } => {
                let Some(slot) = self.calls.get_mut(call) else { return };
                let read = risk == Risk::Read;
                slot.progress = Progress::Unknown { repeatable: repeatable || read, read, cause: Interruption::Crash };
                slot.starts += 1;
                let first = u64::from(slot.starts == 1);
                self.ledger.spend(|spent| {
                    spent.calls += first;
                    spent.destructive += u64::from(destructive);
                });
                if !read {
                    self.deeds.start(slot, self.step, risk, repeatable, undo);
                    self.gate.invalidate();
                    self.about_to_change(Cause::Call(call));
                }
            }
            Event::CallInterrupted { call, cause: why } => {
                let Some(slot) = self.calls.get_mut(call) else { return };
                slot.timeouts += u32::from(why == Interruption::Timeout);
                if let Progress::Unknown { cause, .. } = &mut slot.progress {
                    *cause = why;
                }
            }
            Event::CallRetried { call, effect, .. } => {
                let Some(slot) = self.calls.get_mut(call) else { return };
                slot.progress = Progress::Ready;
                slot.retries += 1;
                slot.maybe_done |= effect != Effect::None;
                self.deeds.set_effect(call, if slot.maybe_done { Effect::Possible } else { Effect::None });
            }
            Event::CallFinished(ref end) => self.finish_call(end),
            Event::Asked { ref request, check } => self.ask(request, check),
            _ => {}
        }
    }

    fn ask(&mut self, request: &Arc<Pending>, check: Option<usize>) {
        self.asked = request.id.0;
        if let Some(index) = check {
            self.gate.wait(index, request);
        } else if let Some(slot) = request.call.and_then(|call| self.calls.get_mut(call)) {
            slot.progress = Progress::Waiting(request.clone());
            if request.kind == Need::Question && request.origin.is_none() && !slot.maybe_done {
                self.deeds.set_effect(slot.call().id, Effect::None);
            }
        }
    }

    fn reveal(&mut self, tools: &[String]) {
        for tool in tools {
            if !self.revealed.contains(tool) {
                self.revealed.push(tool.clone());
            }
        }
    }

    fn finish_call(&mut self, end: &CallEnd) {
        self.deeds.finish(end);
        self.history.whole_results.extend(end.whole.clone().map(|whole| (end.call, whole)));
        self.reveal(&end.reveals);
        if self.calls.finish(end) {
            let step = self.calls.done().fold(0, |hash, done| quick_hash((hash, done.signature)));
            let failures = self.calls.done().filter(|done| done.result.is_error).map(|done| done.signature);
            self.loops.step(step, failures.take(256), self.calls.done().any(|done| done.changed));
            self.calls.done().for_each(|done| self.history.push(Message::Tool(done.result.clone()), Role::Plain));
        }
    }

    fn apply_to_proof(&mut self, event: &Event) {
        match event {
            Event::Observed(found) => {
                if self.files.current.replace(found.clone()).is_some_and(|known| known != *found) {
                    self.gate.invalidate();
                }
                self.files.baseline.get_or_insert_with(|| found.clone());
                self.files.seen = true;
            }
            Event::Changed { cause, to, changes, after_crash } => {
                (self.files.current, self.files.unrecorded, self.files.seen) = (Some(to.clone()), None, true);
                self.take_changes(*cause, changes, *after_crash);
            }
            Event::Intended { call, changes } => self.deeds.intend(*call, changes),
            Event::Rearranged(folders) => match self.files.unrecorded {
                Some(Cause::Restore) => self.deeds.take_restored(folders),
                _ => self.deeds.take_edits(self.step, folders, false),
            },
            Event::Claimed { answer } => {
                (self.answer, self.phase) = (Some(answer.clone()), Phase::Checking);
                self.gate.new_round();
            }
            Event::CheckStarted(index) => self.about_to_change(Cause::Check(*index)),
            Event::Checked(evidence) => {
                self.gate.record(evidence);
                let refutes = evidence.pass == Pass::Done && evidence.verdict.outcome == Outcome::Fail;
                if refutes && !std::mem::replace(&mut self.gate.refuted, true) {
                    self.ledger.spend(|spent| spent.verifications += 1);
                }
            }
            Event::UndoStarted(call) => {
                self.deeds.set_undone(*call, Effect::Possible);
                self.gate.invalidate();
            }
            Event::UndoFinished { call, effect, .. } => self.deeds.set_undone(*call, *effect),
            Event::Restoring => {
                self.gate.invalidate();
                self.about_to_change(Cause::Restore);
            }
            Event::Undone { step, left, text } => {
                self.deeds.undone(*step, left);
                self.inbox.steering.push((text.into(), Role::Plain));
            }
            Event::Redone { left } => self.deeds.redone(left),
            _ => {}
        }
    }

    fn about_to_change(&mut self, cause: Cause) {
        self.files.unrecorded = self.start.workspace.is_some().then_some(cause);
    }

    fn take_changes(&mut self, cause: Cause, changes: &[Change], doubtful: bool) {
        match cause {
            Cause::Restore => return self.deeds.take_restored(changes),
            Cause::Check(index) if !doubtful => self.gate.wrote(index, changes),
            _ if changes.is_empty() => {}
            _ => self.gate.invalidate(),
        }
        self.deeds.take_edits(self.step, changes, doubtful);
    }
}
