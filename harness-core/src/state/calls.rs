//! The calls of the latest reply, each on its way to exactly one result.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    Answer, CallId, Pending, RequestId,
    approval::{Need, Signed, UNATTENDED},
    journal::{CallEnd, Interruption},
    model::{Call, Part, Reply, ToolResult},
    schema::quick_hash,
    tool::{Effect, Failure, Output},
};

#[derive(Default)]
pub(crate) struct Calls {
    slots: Vec<Slot>,
    /// The first slot that has no result.
    open: usize,
    /// The number of ids handed out.
    pub(crate) minted: u32,
}

#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) reply: Arc<Reply>,
    part: usize,
    /// Its place among the reply's calls.
    pub(crate) place: usize,
    pub(crate) progress: Progress,
    pub(crate) approved: bool,
    /// Arguments that a person gave in place of the model's.
    pub(crate) edited: Option<Arc<Value>>,
    /// The answer to the tool's own question.
    pub(crate) answer: Option<Arc<Answer>>,
    /// The answers to hooks' questions, each with its hook's fingerprint.
    pub(crate) hooks_answers: Vec<(u64, Arc<Answer>)>,
    /// Whether a change to the workspace has withdrawn one of those.
    pub(crate) outdated: bool,
    /// The fingerprint of the hook that asked last, unless the tool did.
    pub(crate) asker: Option<u64>,
    /// The key of the [exact question](crate::Candidate::ask) that a gate asked last.
    pub(crate) key: Option<u64>,
    /// The last request for approval.
    pub(crate) shown: Option<Arc<Shown>>,
    /// How often someone else changed the workspace while its guards ran.
    pub(crate) stale_guards: u8,
    /// Whether the last answer came from an unattended harness, and so from nobody.
    pub(crate) is_unattended: bool,
    /// The call's effect and what its undo needs, if it acted before it asked.
    pub(crate) acted: Option<Arc<(Effect, Value)>>,
    /// The answer to this request of the tool's sub-agent.
    pub(crate) relay: Option<Arc<(RequestId, Signed)>>,
    /// Whether a cancel has come since that answer, so that the sub-agent must not use an approval.
    pub(crate) withdrawn: bool,
    pub(crate) starts: u32,
    pub(crate) timeouts: u32,
    pub(crate) retries: u32,
    /// Whether an earlier attempt may have taken effect.
    pub(crate) maybe_done: bool,
    /// Whether a new turn has begun, so that the call must not start any more.
    pub(crate) overtaken: bool,
}

/// What an approver was shown, and so what their approval covers.
pub(crate) struct Shown {
    pub(crate) request: Arc<Pending>,
    /// A fingerprint of the tool's definition and the call's targets. Early journals have none.
    pub(crate) definition: Option<u64>,
    /// The arguments that were shown, if they were not the model's.
    pub(crate) edited: Option<Arc<Value>>,
    /// How many approvals of this call were outdated before they could be used.
    pub(crate) outdated: u32,
}

#[derive(Clone)]
pub(crate) enum Progress {
    Ready,
    Waiting(Arc<Pending>),
    Rejected(Arc<str>),
    /// It started and has no result.
    Unknown {
        repeatable: bool,
        read: bool,
        cause: Interruption,
    },
    /// It succeeded, and its `after` hooks have not all run.
    Returned(Arc<Output>),
    /// A person says that it took effect.
    Confirmed,
    Done(Done),
}

#[derive(Clone)]
pub(crate) struct Done {
    pub(crate) result: ToolResult,
    /// Equal for calls that were the same and came out the same.
    pub(crate) signature: u64,
    pub(crate) changed: bool,
    pub(crate) failure: Option<Failure>,
}

impl Slot {
    pub(crate) fn call(&self) -> &Call {
        match &self.reply.parts[self.part] {
            Part::Call(call) => call,
            _ => unreachable!("a slot is made only for a part that is a call"),
        }
    }

    /// The arguments that count, as text.
    pub(crate) fn arguments(&self) -> String {
        self.edited.as_ref().map_or_else(|| self.call().arguments.clone(), |edited| edited.to_string())
    }

    /// Whether it waits for leave to run, as opposed to information or a word on what it has done.
    pub(crate) fn awaits_permission(&self) -> bool {
        let Progress::Waiting(on) = &self.progress else { return false };
        on.kind == Need::Approval || (on.kind == Need::Consent && self.acted.is_none())
    }

    /// Drops all that hooks were told but a no, and says whether there was any.
    fn withdraw_hooks_answers(&mut self) -> bool {
        let before = self.hooks_answers.len();
        self.hooks_answers.retain(|(_, answer)| matches!(**answer, Answer::Reject(_)));
        self.hooks_answers.len() < before
    }

    fn withdraw_consent(&mut self) {
        self.withdraw_hooks_answers();
        self.answer.take_if(|answer| **answer == Answer::Approve && self.acted.is_none());
    }

    pub(crate) fn take_answer(&mut self, request: &Pending, signed: &Signed) {
        self.progress = Progress::Ready;
        if let Some((_, origin)) = request.origin {
            // An amendment is to this run's contract, and not to the sub-agent's.
            self.relay = Some(Arc::new((origin, Signed { amendment: None, ..signed.clone() })));
            self.withdrawn = false;
            return;
        }
        let answer = &signed.answer;
        self.is_unattended = signed.by.as_deref() == Some(UNATTENDED);
        match (request.kind, answer) {
            (Need::Approval, Answer::Reject(reason)) => self.progress = Progress::Rejected(reason.as_str().into()),
            (Need::Approval, Answer::ApproveWith(args)) => {
                (self.approved, self.edited) = (true, Some(args.clone().into()));
                // They were given for other arguments.
                self.withdraw_consent();
            }
            (Need::Approval, _) => self.approved = true,
            (Need::Outcome, Answer::Happened) => self.progress = Progress::Confirmed,
            (Need::Outcome, _) => self.maybe_done = false,
            // The answer to a check's exact question is kept with the evidence.
            _ if self.key.is_some() => {}
            (Need::Question | Need::Consent | Need::Review, _) => match self.asker {
                Some(hook) => self.hooks_answers.push((hook, answer.clone().into())),
                None => self.answer = Some(answer.clone().into()),
            },
        }
    }
}

impl Calls {
    pub(crate) fn begin(&mut self, reply: &Arc<Reply>) {
        self.slots.clear();
        self.slots.reserve_exact(reply.calls().count());
        self.open = 0;
        for (part, _) in reply.parts.iter().enumerate().filter(|(_, part)| matches!(part, Part::Call(_))) {
            self.minted += 1;
            self.slots.push(Slot {
                reply: reply.clone(),
                part,
                place: self.slots.len(),
                progress: Progress::Ready,
                approved: false,
                edited: None,
                answer: None,
                hooks_answers: Vec::new(),
                outdated: false,
                asker: None,
                key: None,
                shown: None,
                stale_guards: 0,
                is_unattended: false,
                acted: None,
                relay: None,
                withdrawn: false,
                starts: 0,
                timeouts: 0,
                retries: 0,
                maybe_done: false,
                overtaken: false,
            });
        }
    }

    /// The first call from `place` on that has no result.
    pub(crate) fn open_from(&self, place: usize) -> Option<&Slot> {
        self.slots.get(place.max(self.open)..)?.iter().find(|slot| !matches!(slot.progress, Progress::Done(_)))
    }

    fn place_of(&self, call: CallId) -> Option<usize> {
        call.0.checked_sub(self.slots.first()?.call().id.0).map(|place| place as usize)
    }

    pub(crate) fn get(&self, call: CallId) -> Option<&Slot> {
        self.slots.get(self.place_of(call)?)
    }

    pub(crate) fn get_mut(&mut self, call: CallId) -> Option<&mut Slot> {
        self.place_of(call).and_then(|place| self.slots.get_mut(place))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut()
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = &Arc<Pending>> {
        self.slots.iter().filter_map(|slot| if let Progress::Waiting(on) = &slot.progress { Some(on) } else { None })
    }

    /// Gives a call its result, and says whether all now have one.
    pub(crate) fn finish(&mut self, end: &CallEnd) -> bool {
        let Some(slot) = self.get_mut(end.call) else { return false };
        // An error's text often holds a time or an id that makes the same failure look new.
        let signature = match end.failure {
            Some(failure) => quick_hash((end.digest, failure)),
            None => {
                let images = end.content.images.iter().fold(0, |hash, image| quick_hash((hash, &image.base64)));
                quick_hash((end.digest, end.whole.as_ref().unwrap_or(&end.content.text), images))
            }
        };
        let is_error = end.failure.is_some();
        let result = ToolResult { call: end.call, tool: end.tool.clone(), content: end.content.clone(), is_error };
        slot.progress = Progress::Done(Done {
            result,
            signature,
            failure: end.failure,
            changed: end.effect == Effect::Happened && !is_error,
        });
        self.open = self.open_from(0).map_or(self.slots.len(), |slot| slot.place);
        self.open == self.slots.len()
    }

    pub(crate) fn done(&self) -> impl Iterator<Item = &Done> {
        self.slots.iter().filter_map(|slot| if let Progress::Done(done) = &slot.progress { Some(done) } else { None })
    }

    /// A cancel withdraws requests for approval, and the approvals of calls that are not under way.
    pub(crate) fn withdraw_approvals(&mut self) {
        for slot in &mut self.slots {
            slot.withdrawn = slot.relay.is_some();
            if let Progress::Waiting(on) = &slot.progress
                && slot.awaits_permission()
            {
                slot.maybe_done |= on.origin.is_some();
                slot.progress = Progress::Ready;
            }
            if matches!(slot.progress, Progress::Ready) {
                slot.approved = false;
                slot.withdraw_consent();
                slot.edited.take_if(|_| slot.starts == 0);
            }
        }
    }

    /// What a person told a hook was about the files as they were.
    pub(crate) fn outdate(&mut self) {
        self.slots.iter_mut().skip(self.open).for_each(|slot| slot.outdated |= slot.withdraw_hooks_answers());
    }

    /// A new turn withdraws what has not started. What may have happened must still be settled.
    pub(crate) fn overtake(&mut self) {
        for slot in &mut self.slots {
            slot.overtaken = true;
            if matches!(&slot.progress, Progress::Waiting(on) if on.kind != Need::Outcome || on.origin.is_some()) {
                slot.maybe_done |= matches!(&slot.progress, Progress::Waiting(on) if on.origin.is_some());
                slot.progress = Progress::Ready;
            }
        }
    }
}
