//! The one way in which a call waits: it is suspended with a request and some saved state, and resumed with an answer.
//!
//! Approvals, unknown outcomes, questions, consent, outside events and child runs' requests differ only in who asks.

use std::sync::Arc;

use serde_json::Value;

use super::calls::{Progress, Slot};
use crate::{
    Answer, Pending, RunId,
    approval::{Need, Signed},
};

#[derive(Clone)]
pub(crate) struct Suspension {
    pub(crate) request: Arc<Pending>,
    pub(crate) asker: Asker,
    /// A fingerprint of what exactly was asked: for an approval, the tool's definition. Early journals have none.
    pub(crate) key: Option<u64>,
    /// The tool's or hook's own state. For an approval, the arguments that were shown if they were not the model's.
    pub(crate) saved: Option<Arc<Value>>,
    pub(crate) answer: Option<Arc<Signed>>,
    /// Why the answer no longer counts.
    pub(crate) withdrawn: Option<Withdrawal>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    Gateway,
    Tool,
    /// The hook with this fingerprint.
    Hook(u64),
    Child,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Withdrawal {
    /// The run was cancelled, or a person edited the call's arguments.
    Revoked,
    /// The workspace has changed since the answer.
    Outdated,
}

impl Suspension {
    /// The answer, if it still counts.
    pub(crate) fn answer(&self) -> Option<&Answer> {
        self.answer
            .as_ref()
            .filter(|_| self.withdrawn.is_none())
            .map(|signed| &signed.answer)
    }

    pub(crate) fn is_approved(&self) -> bool {
        matches!(
            self.answer(),
            Some(Answer::Approve | Answer::ApproveWith(_))
        )
    }

    /// A gate's exact questions have keys, and their answers are kept with the evidence instead.
    fn is_hooks_answer(&self) -> bool {
        matches!(self.asker, Asker::Hook(_)) && self.key.is_none() && self.answer().is_some()
    }
}

impl Slot {
    pub(super) fn suspend(
        &mut self,
        request: &Arc<Pending>,
        hook: Option<u64>,
        key: Option<u64>,
        saved: Option<Arc<Value>>,
    ) {
        let (asker, saved) = match request.kind {
            _ if request.origin.is_some() => (Asker::Child, None),
            Need::Approval | Need::Outcome => (Asker::Gateway, self.edited.clone()),
            _ => (hook.map_or(Asker::Tool, Asker::Hook), saved),
        };
        self.suspensions.push(Suspension {
            request: request.clone(),
            asker,
            key,
            saved,
            answer: None,
            withdrawn: None,
        });
        self.progress = Progress::Waiting(request.clone());
    }

    /// Answers the request that the call waits on.
    pub(super) fn resume(&mut self, signed: &Signed) {
        let Some(suspension) = self.suspensions.last_mut() else {
            return;
        };
        // An amendment is to this run's contract, so a child run must not get it.
        suspension.answer = Some(Arc::new(Signed {
            amendment: None,
            ..signed.clone()
        }));
        self.progress = Progress::Ready;
        match (suspension.asker, &signed.answer) {
            (Asker::Gateway, Answer::Reject(reason)) => {
                self.progress = Progress::Rejected(reason.as_str().into())
            }
            (Asker::Gateway, Answer::Happened) => self.progress = Progress::Confirmed,
            (Asker::Gateway, Answer::DidNotHappen) => self.maybe_done = false,
            (Asker::Gateway, Answer::ApproveWith(args)) => {
                self.edited = Some(args.clone().into());
                self.withdraw_consent(Withdrawal::Revoked);
            }
            _ => {}
        }
    }

    /// The latest suspension by `asker` that was answered.
    pub(crate) fn answered(&self, asker: Asker) -> Option<&Suspension> {
        self.suspensions
            .iter()
            .rfind(|it| it.asker == asker && it.answer.is_some() && it.key.is_none())
    }

    /// The latest answered request of this child run.
    pub(crate) fn answered_for(&self, child: &RunId) -> Option<&Suspension> {
        let is_childs = |it: &Suspension| {
            it.request
                .origin
                .as_ref()
                .is_some_and(|(run, _)| run == child)
        };
        self.suspensions
            .iter()
            .rfind(|it| it.answer.is_some() && is_childs(it))
    }

    /// The requests for approval, oldest first.
    pub(crate) fn approvals(&self) -> impl DoubleEndedIterator<Item = &Suspension> {
        self.suspensions
            .iter()
            .filter(|it| it.asker == Asker::Gateway && it.request.kind == Need::Approval)
    }

    /// The latest request for approval, if it was granted.
    pub(crate) fn approval(&self) -> Option<&Suspension> {
        self.approvals().next_back().filter(|it| it.is_approved())
    }

    pub(crate) fn hooks_answers(&self) -> usize {
        self.suspensions
            .iter()
            .filter(|it| it.is_hooks_answer())
            .count()
    }

    /// Whether a change to the workspace has withdrawn an answer.
    pub(crate) fn is_outdated(&self) -> bool {
        self.suspensions
            .iter()
            .any(|it| it.withdrawn == Some(Withdrawal::Outdated))
    }

    /// Whether it waits for permission to run, and not for information or a word on what it has done.
    pub(crate) fn awaits_permission(&self) -> bool {
        let Progress::Waiting(on) = &self.progress else {
            return false;
        };
        on.kind == Need::Approval || (on.kind == Need::Consent && self.acted.is_none())
    }

    /// Withdraws all that hooks were told, except a no. A revocation also takes the tool's yes, unless it has acted.
    pub(super) fn withdraw_consent(&mut self, why: Withdrawal) {
        let includes_tool = why == Withdrawal::Revoked && self.acted.is_none();
        for it in &mut self.suspensions {
            let is_hooks = it.is_hooks_answer() && !matches!(it.answer(), Some(Answer::Reject(_)));
            if is_hooks || (includes_tool && it.asker == Asker::Tool && it.is_approved()) {
                it.withdrawn = Some(why);
            }
        }
    }

    /// A cancel withdraws a request for permission, and the permissions of a call that is not under way.
    pub(super) fn cancel(&mut self) {
        if self.awaits_permission() {
            self.stop_waiting();
        }
        let is_ready = matches!(self.progress, Progress::Ready);
        for it in self.suspensions.iter_mut().filter(|it| it.answer.is_some()) {
            if it.asker == Asker::Child || (is_ready && it.asker == Asker::Gateway) {
                it.withdrawn = Some(Withdrawal::Revoked);
            }
        }
        if is_ready {
            self.withdraw_consent(Withdrawal::Revoked);
            self.edited.take_if(|_| self.starts == 0);
        }
    }

    /// A new turn withdraws a call that has not started. One that may have happened must still be settled.
    pub(super) fn supersede(&mut self) {
        self.superseded = true;
        if matches!(&self.progress, Progress::Waiting(on) if on.kind != Need::Outcome || on.origin.is_some())
        {
            self.stop_waiting();
        }
    }

    /// Leaves the request unanswered. A child run that made it may have done other things first.
    fn stop_waiting(&mut self) {
        self.maybe_done |= matches!(&self.progress, Progress::Waiting(on) if on.origin.is_some());
        self.progress = Progress::Ready;
    }
}
