//! Each call's way from its start to its result.

use std::sync::Arc;

use crate::{
    Pending, Risk,
    approval::Need,
    journal::{CallEnd, Cause, Event, Interruption},
    model::Message,
    state::{State, calls::Progress, history::Role},
    tool::Effect,
};

impl State {
    pub(super) fn apply_to_calls(&mut self, event: &Event) {
        match *event {
            Event::CallStarted {
                call,
                risk,
                repeatable,
                destructive,
                undo,
            } => {
                let Some(slot) = self.calls.get_mut(call) else {
                    return;
                };
                let read = risk == Risk::Read;
                slot.progress = Progress::Unknown {
                    repeatable: repeatable || read,
                    read,
                    cause: Interruption::Crash,
                };
                slot.starts += 1;
                let first = u64::from(slot.starts == 1);
                self.ledger.spend(|spent| {
                    spent.calls += first;
                    spent.destructive += u64::from(destructive);
                });
                if !read {
                    self.effects.start(slot, self.step, risk, repeatable, undo);
                    self.gate.invalidate();
                    self.about_to_change(Cause::Call(call));
                }
            }
            Event::CallInterrupted { call, cause: why } => {
                let Some(slot) = self.calls.get_mut(call) else {
                    return;
                };
                slot.timeouts += u32::from(why == Interruption::Timeout);
                if let Progress::Unknown { cause, .. } = &mut slot.progress {
                    *cause = why;
                }
            }
            Event::CallRetried { call, effect, .. } => {
                let Some(slot) = self.calls.get_mut(call) else {
                    return;
                };
                slot.progress = Progress::Ready;
                slot.retries += 1;
                slot.maybe_done |= effect != Effect::None;
                let doubt = if slot.maybe_done {
                    Effect::Possible
                } else {
                    Effect::None
                };
                self.effects
                    .set_effect(call, slot.acted.as_ref().map_or(doubt, |acted| acted.0));
            }
            Event::CallReturned { call, ref output } => {
                let Some(slot) = self.calls.get_mut(call) else {
                    return;
                };
                slot.progress = Progress::Returned(output.clone());
                let Some(entry) = self.effects.set_effect(call, Effect::Happened) else {
                    return;
                };
                if !output.kept.is_null() {
                    entry.kept = output.kept.clone();
                }
                // The call's own changes are on record already, so only the hooks' are still to come.
                if self.files.unrecorded.is_none() {
                    entry.intent = None;
                    self.about_to_change(Cause::Call(call));
                }
            }
            Event::CallFinished(ref end) => self.finish_call(end),
            Event::NestedCalls { call, ref calls } => {
                self.calls
                    .get_mut(call)
                    .into_iter()
                    .for_each(|slot| slot.nested = Some(calls.clone()));
            }
            Event::Asked {
                ref request,
                check,
                hook,
                ref acted,
                key,
                ref saved,
            } => {
                self.asked = request.id.0;
                if let Some(index) = check {
                    self.gate.wait(index, request, key);
                } else if let Some(slot) = request.call.and_then(|call| self.calls.get_mut(call)) {
                    slot.acted = acted.clone().or(slot.acted.take());
                    slot.suspend(request, hook, key, saved.clone());
                    self.note_effect_so_far(request);
                }
            }
            _ => {}
        }
    }

    /// A tool that asks has had no effect yet, unless it says so.
    fn note_effect_so_far(&mut self, request: &Arc<Pending>) {
        let Some(slot) = request.call.and_then(|call| self.calls.get(call)) else {
            return;
        };
        let is_tools_own =
            !matches!(request.kind, Need::Approval | Need::Outcome) && request.origin.is_none();
        if let Some((effect, kept)) = slot.acted.as_deref() {
            if let Some(entry) = self.effects.set_effect(slot.call().id, *effect) {
                entry.kept = kept.clone();
            }
        } else if is_tools_own && !slot.maybe_done {
            self.effects.set_effect(slot.call().id, Effect::None);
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
        self.effects.finish(end);
        self.history
            .whole_results
            .extend(end.whole.clone().map(|whole| (end.call, whole)));
        self.reveal(&end.reveals);
        if self.calls.finish(end) {
            self.calls.results().for_each(|result| {
                self.history
                    .push(Message::Tool(result.clone()), Role::Plain)
            });
        }
    }
}
