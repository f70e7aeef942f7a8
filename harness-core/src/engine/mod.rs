//! The driver: do what the state says is next, record what happened, and fold it in.

mod after_hooks;
mod approvals;
mod ask;
pub(crate) mod builtin;
pub(crate) mod checks;
mod children;
mod compact;
mod contracts;
mod execute;
mod gates;
mod gateway;
mod guards;
mod host;
mod images;
mod nested;
mod observe;
mod offer;
mod orient;
pub(crate) mod parts;
mod products;
mod prompting;
pub(crate) mod registry;
mod results;
mod secrets;
pub(crate) mod session;
mod side_effects;
mod strategies;
mod supervise;
mod suspend;
pub(crate) mod undo;
mod validate;
mod warnings;

use std::sync::Arc;

pub(crate) use parts::Shared;
use session::Session;

use crate::{
    Error, Limit, Pending, Prompt, Receipt, Result, Status, Stop,
    approval::Need,
    journal::{Event, Mail},
    state::next::Action,
};

impl Session {
    /// Runs until the follow-up at position `until` has had its turn, or with `None` until nothing is left.
    ///
    /// With `last_step`, it also returns when the run has taken that step and would ask the model for another.
    pub(crate) async fn advance(
        self: &Arc<Self>,
        until: Option<u64>,
        last_step: Option<u64>,
    ) -> Result<()> {
        loop {
            match self.next() {
                Action::NewTurn
                    if until
                        .is_some_and(|position| self.read(|state| state.has_served(position))) =>
                {
                    break;
                }
                Action::Idle => break,
                Action::Ask
                    if last_step.is_some_and(|last| self.read(|state| state.step >= last)) =>
                {
                    break;
                }
                Action::Check(..) | Action::SendTask | Action::Ask | Action::Calls
                    if self.should_pause() =>
                {
                    self.require_sync();
                    break;
                }
                action => self.act(action).await?,
            }
        }
        self.flush().await
    }

    pub(crate) fn receipt(&self) -> Receipt {
        self.read(|state| Receipt::of(state, &self.shared.masker))
    }

    /// A run that a call has started pauses with its parent.
    fn should_pause(&self) -> bool {
        let parent = self
            .shared
            .parent
            .as_ref()
            .filter(|_| self.shared.parent_risk.is_some());
        self.pause.as_ref().is_some_and(|wanted| wanted())
            || parent.is_some_and(|parent| parent.should_pause())
    }

    pub(crate) async fn act(self: &Arc<Self>, action: Action) -> Result<()> {
        // Mail can change the plan, so the state is asked again after any has come.
        if matches!(action, Action::Ask | Action::Wait | Action::End(_))
            && self.receive_all().await?
        {
            return Ok(());
        }
        if matches!(action, Action::Calls | Action::Check(..)) {
            self.learn_secrets().await?;
        }
        match action {
            Action::Ask => self.step().await?,
            Action::Calls => self.take_calls().await?,
            // The rarer actions are boxed to keep each run's future small.
            Action::Observe => drop(Box::pin(self.observe()).await?),
            Action::Check(index, pass) => Box::pin(self.check(index, pass)).await?,
            Action::SendTask => Box::pin(self.send_task()).await?,
            Action::Wait => Box::pin(self.wait()).await?,
            Action::ClassifyReply if self.shared.guards_answers() => {
                Box::pin(self.screen_reply()).await?
            }
            Action::ClassifyReply => self.record(self.classify_reply(None)),
            Action::Repair => self.record(self.repair()),
            Action::WarnOfLoop => self.record(self.loop_warning()),
            Action::Feedback(text) => self.record(self.feedback(Prompt::Feedback, &text)),
            Action::RollBack(tried) => {
                self.memo.clear();
                self.record(self.rollback(&tried));
            }
            Action::RestoreFiles => Box::pin(self.restore_files()).await?,
            Action::Deliver => {
                // A run that was stopped meanwhile still takes the messages, so that it has them when it goes on.
                Box::pin(self.orient()).await;
                self.record(Event::Delivered);
            }
            Action::NewTurn => self.record(Event::TurnStarted),
            Action::Stop(stop) => self.record(Event::Stopping(stop)),
            // A last look: evidence must be newer than any change, whoever made it.
            Action::End(Status::Verified) if Box::pin(self.observe()).await? => {}
            Action::End(status) => self.end_turn(status),
            Action::Idle => {}
        }
        Ok(())
    }

    fn end_turn(&self, status: Status) {
        self.locals.take().for_each(|local| local.release(status));
        self.record(Event::Ended(status));
    }

    pub(crate) fn next(&self) -> Action {
        let now = self.now();
        self.read(|state| match self.plan(state, now) {
            Action::Check(..)
            | Action::SendTask
            | Action::Ask
            | Action::Calls
            | Action::Wait
            | Action::RollBack(_)
                if self.is_cancelled() && state.stop != Some(Stop::Cancelled) =>
            {
                Action::Stop(Stop::Cancelled)
            }
            Action::ClassifyReply if self.shared.guards_answers() && self.is_cancelled() => {
                Action::Stop(Stop::Cancelled)
            }
            Action::ClassifyReply if self.shared.guards_answers() && state.time_left(now) == 0 => {
                Action::Stop(Stop::Limit(Limit::Time))
            }
            action => action,
        })
    }

    /// Takes the mail of the runs above as well, which take no step of their own while a sub-agent works.
    async fn receive_all(&self) -> Result<bool> {
        let mut any = false;
        for run in self.lineage() {
            any |= run.receive().await?;
        }
        Ok(any)
    }

    /// Journals new mail, and says whether there was any.
    pub(crate) async fn receive(&self) -> Result<bool> {
        let cursor = self.read(|state| state.inbox.cursor);
        let mail = self.shared.store.inbox(&self.run, cursor).await?;
        let any = !mail.is_empty();
        for (mail, position) in mail.into_iter().zip(cursor + 1..) {
            let received = Event::Received {
                position,
                mail: Box::new(mail.masked(&self.shared.masker)),
            };
            // Sub-agents that run side by side may have read the same mail.
            let _ = self.record_if(|state| {
                (state.inbox.cursor < position)
                    .then_some((received, ()))
                    .ok_or(())
            });
        }
        Ok(any)
    }

    /// Puts the first open request to the approver. With no approver or no answer, the run waits.
    async fn wait(&self) -> Result<()> {
        let request = self.read(|state| {
            state
                .pending()
                .find(|on| on.kind != Need::Event)
                .map(|on| Pending::clone(on))
        });
        self.end_turn(Status::Waiting);
        self.flush().await?;
        if let Some(request) = request {
            self.ask_approver(request).await?;
        }
        // Whoever has written since the last look may have found the run still running, and left the rest to its owner.
        let cursor = self.read(|state| state.inbox.cursor);
        if self.is_cancelled() || !self.shared.store.inbox(&self.run, cursor).await?.is_empty() {
            self.record(Event::Resumed { terms: None });
        }
        Ok(())
    }

    async fn ask_approver(&self, request: Pending) -> Result<()> {
        let Some(approver) = &self.shared.ext.approver else {
            return Ok(());
        };
        let Pending { id, kind, .. } = request;
        let answer = self
            .supervise_untimed(self.shared.approver_timeout, approver.answer(request))
            .await;
        let Some(mut signed) = answer
            .ok()
            .flatten()
            .filter(|signed| kind.takes(&signed.answer))
        else {
            return Ok(());
        };
        let start = self.read(|state| state.start.clone());
        if let Some(amendment) = &mut signed.amendment {
            self.shared
                .prepare_amendment(amendment, &start, self.workspace.as_ref())
                .await?;
        }
        match self
            .shared
            .screen_mail(Mail::Answer(id, signed), &start.caller)
            .await
        {
            Err(Error::Blocked(_)) => Ok(()),
            // It goes through the inbox, so that of two answers from anywhere the first one counts.
            mail => Ok(self.shared.store.post(&self.run, mail?).await.map(drop)?),
        }
    }
}
