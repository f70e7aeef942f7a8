//! Each call's way from its start to its result.

use std::sync::Arc;

use crate::{
    Pending, Risk,
    approval::Need,
    journal::{CallEnd, Cause, Event, Interruption},
    model::Message,
    schema::quick_hash,
    state::{
        State,
        calls::{Progress, Shown},
        history::Role,
    },
    tool::Effect,
};

impl State {
    pub(super) fn apply_to_calls(&mut self, event: &Event) {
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
            Event::CallReturned { call, ref output } => {
                let Some(slot) = self.calls.get_mut(call) else { return };
                slot.progress = Progress::Returned(output.clone());
                let Some(deed) = self.deeds.set_effect(call, Effect::Happened) else { return };
                if !output.kept.is_null() {
                    deed.kept = output.kept.clone();
                }
                // The call's own changes are on record already, so only the hooks' are still to come.
                if self.files.unrecorded.is_none() {
                    deed.intent = None;
                    self.about_to_change(Cause::Call(call));
                }
            }
            Event::CallFinished(ref end) => self.finish_call(end),
            Event::Asked { ref request, check, hook, ref acted, key } => {
                if let Some(slot) = request.call.and_then(|call| self.calls.get_mut(call)) {
                    (slot.asker, slot.acted) = (hook, acted.clone().or(slot.acted.take()));
                    slot.key = key.filter(|_| request.kind != Need::Approval);
                    if request.kind == Need::Approval && request.origin.is_none() {
                        let outdated = slot.shown.as_ref().map_or(0, |shown| shown.outdated + u32::from(slot.approved));
                        let shown =
                            Shown { request: request.clone(), definition: key, edited: slot.edited.clone(), outdated };
                        slot.shown = Some(Arc::new(shown));
                        slot.approved = false;
                    }
                }
                self.ask(request, check, key);
            }
            _ => {}
        }
    }

    fn ask(&mut self, request: &Arc<Pending>, check: Option<usize>, key: Option<u64>) {
        self.asked = request.id.0;
        if let Some(index) = check {
            self.gate.wait(index, request, key);
        } else if let Some(slot) = request.call.and_then(|call| self.calls.get_mut(call)) {
            slot.progress = Progress::Waiting(request.clone());
            if let Some((effect, kept)) = slot.acted.as_deref() {
                if let Some(deed) = self.deeds.set_effect(slot.call().id, *effect) {
                    deed.kept = kept.clone();
                }
            } else if matches!(request.kind, Need::Question | Need::Consent)
                && request.origin.is_none()
                && !slot.maybe_done
            {
                self.deeds.set_effect(slot.call().id, Effect::None);
            }
        }
    }

    pub(super) fn reveal(&mut self, tools: &[String]) {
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
}
