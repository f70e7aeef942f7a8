//! What a run does next, as a pure function of its state and the time.

use std::sync::Arc;

use super::{
    Phase, State,
    calls::Progress,
    gate::{Next, WithoutWork},
};
use crate::{
    Limit, Status, Stop,
    verify::{Outcome, Pass},
    workspace::Change,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Look at the workspace, and record what has changed.
    Observe,
    Check(usize, Pass),
    /// Give the model the contract.
    SendTask,
    /// Ask the model for its next step.
    Ask,
    /// Take the next calls through the gateway.
    Calls,
    /// Decide whether a reply with no call is an answer.
    ClassifyReply,
    /// Hand failing evidence back.
    Repair,
    WarnOfLoop,
    /// Give the model a strategy's feedback.
    Feedback(String),
    /// Go back to the task, and tell the model what was tried.
    RollBack(String),
    /// Undo the changes to files of the attempt that was rolled back.
    RestoreFiles,
    /// Add waiting messages to the conversation.
    Deliver,
    /// An answer is needed.
    Wait,
    Stop(Stop),
    End(Status),
    NewTurn,
    /// There is nothing to do.
    Idle,
}

impl State {
    pub(crate) fn next(&self, now: u64) -> Action {
        if self.status != Status::Running {
            let message_waits = self.status != Status::Waiting && !self.inbox.queued.is_empty();
            return if message_waits {
                Action::NewTurn
            } else {
                Action::Idle
            };
        }
        if self.start.workspace.is_some() && (!self.files.seen || self.files.unrecorded.is_some()) {
            return Action::Observe;
        }
        if self.attempt.restoring {
            return Action::RestoreFiles;
        }
        let in_time = self.time_left(now) > 0;
        if let Some(stop) = &self.stop {
            return match self.gate.next(Pass::Stop) {
                Next::Run(index) if in_time && *stop != Stop::Cancelled => {
                    Action::Check(index, Pass::Stop)
                }
                _ => Action::End(Status::Stopped),
            };
        }
        let action = match self.phase {
            Phase::Opening => self.open(),
            Phase::Working => self.work(),
            Phase::Replied(_) if self.inbox.steering.is_empty() => Action::ClassifyReply,
            Phase::Replied(_) => Action::Deliver,
            Phase::Checking => self.check(),
        };
        match action {
            Action::Check(..) | Action::SendTask | Action::Ask | Action::Calls if !in_time => {
                Action::Stop(Stop::Limit(Limit::Time))
            }
            action => action,
        }
    }

    fn open(&self) -> Action {
        let may_skip = self.start.contract.skip_if_done && self.inbox.steering.is_empty();
        match self.gate.next(Pass::Start) {
            Next::Run(index) => Action::Check(index, Pass::Start),
            _ if may_skip && self.gate.proved() => Action::End(Status::Verified),
            _ => Action::SendTask,
        }
    }

    fn work(&self) -> Action {
        match self.calls.open_from(0).map(|slot| &slot.progress) {
            Some(Progress::Waiting(_)) => Action::Wait,
            Some(_) => Action::Calls,
            None if !self.inbox.steering.is_empty() => Action::Deliver,
            None => Action::Ask,
        }
    }

    fn check(&self) -> Action {
        let out_of_attempts = self.ledger.left(Limit::Verifications) == 0;
        match self.gate.next(Pass::Done) {
            Next::Run(index) => Action::Check(index, Pass::Done),
            Next::Waiting => Action::Wait,
            Next::Failed if let Some(answer) = self.repeated_claim() => {
                Action::Stop(Stop::Blocked(answer.clone()))
            }
            Next::Failed if out_of_attempts => Action::Stop(Stop::Limit(Limit::Verifications)),
            Next::Failed => Action::Repair,
            Next::Clear if !self.inbox.steering.is_empty() => Action::Deliver,
            Next::Clear if self.gate.proved() => self.conclude(),
            Next::Clear => Action::End(Status::Unverified),
        }
    }

    /// The model's answer, if its claim was refuted before and nothing that the failing checks look at has changed.
    fn repeated_claim(&self) -> Option<&Arc<str>> {
        let refuted = self
            .refuted_claim
            .as_ref()
            .filter(|_| self.inbox.steering.is_empty())?;
        let is_about_answer = self
            .gate
            .fresh()
            .any(|found| found.verdict.outcome == Outcome::Fail && found.read_answer);
        self.answer
            .as_ref()
            .filter(|answer| *answer == refuted || !is_about_answer)
    }

    /// Every check passes. A run that changed nothing has earned that only with its answer or its reads.
    fn conclude(&self) -> Action {
        if self.start.contract.skip_if_done || self.has_changed_something() {
            return Action::End(Status::Verified);
        }
        match self.gate.without_work() {
            WithoutWork::Unknown(index) => Action::Check(index, Pass::Start),
            WithoutWork::AllPass => Action::End(Status::Unverified),
            WithoutWork::NotAllPass => Action::End(Status::Verified),
        }
    }

    /// Whether any of the model's calls has had an effect that still stands. What checks write is not its work.
    pub(crate) fn has_changed_something(&self) -> bool {
        let edits = self
            .effects
            .edits
            .iter()
            .filter(|edit| !edit.by_check)
            .map(|edit| &edit.change);
        let has_workspace = self.start.workspace.is_some();
        self.effects
            .calls
            .iter()
            .any(|entry| entry.stands_outside_files(has_workspace))
            || !Change::net(edits).is_empty()
            || !self.side_effects.net(0).is_empty()
    }
}
