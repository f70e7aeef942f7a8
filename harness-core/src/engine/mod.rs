//! The driver: do what the state says is next, record what happened, and fold it in.

mod afresh;
mod after_hooks;
mod approvals;
mod ask;
pub(crate) mod checks;
mod compact;
mod execute;
pub(crate) mod gateway;
mod guards;
mod metered;
mod observe;
pub(crate) mod requests;
mod results;
mod secrets;
pub(crate) mod session;
pub(crate) mod speech;
pub(crate) mod undo;
mod watch;

use std::sync::Arc;

pub use metered::Metered;
use session::Session;

use crate::{Receipt, Result, Status, Stop, approval::Pending, journal::Event, state::next::Action, store::Mail};

impl Session {
    /// Runs until the follow-up at position `until` has had its turn, or with `None` until nothing is left.
    pub(crate) async fn drive(self: &Arc<Self>, until: Option<u64>) -> Result<Receipt> {
        loop {
            match self.next() {
                Action::NewTurn if until.is_some_and(|position| self.read(|state| state.has_served(position))) => break,
                Action::Rest => break,
                Action::Check(..) | Action::Brief | Action::Ask | Action::Calls if self.should_pause() => {
                    self.require_sync();
                    break;
                }
                action => self.act(action).await?,
            }
        }
        self.flush().await?;
        Ok(self.read(|state| Receipt::of(state, &self.shared.masker)))
    }

    pub(crate) fn should_pause(&self) -> bool {
        self.pause.as_ref().is_some_and(|wanted| wanted())
    }

    pub(crate) async fn act(self: &Arc<Self>, action: Action) -> Result<()> {
        // Mail can change the plan, so the state is asked again after any has come.
        if matches!(action, Action::Ask | Action::Wait | Action::End(_)) && self.receive_all().await? {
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
            Action::Brief => Box::pin(self.brief()).await?,
            Action::Wait => Box::pin(self.wait()).await?,
            Action::Judge => self.record(self.judge()),
            Action::Repair => self.record(self.repair()),
            Action::WarnOfLoop => self.record(self.loop_warning()),
            Action::StartAfresh => self.start_afresh(),
            Action::PutBack => Box::pin(self.put_back()).await?,
            Action::Deliver => self.record(Event::Delivered),
            Action::NewTurn => self.record(Event::TurnStarted),
            Action::Stop(stop) => self.record(Event::Stopping(stop)),
            // A last look: evidence must be newer than any change, whoever made it.
            Action::End(Status::Verified) if Box::pin(self.observe()).await? => {}
            Action::End(status) => self.record(Event::Ended(status)),
            Action::Rest => {}
        }
        Ok(())
    }

    pub(crate) fn next(&self) -> Action {
        let now = self.now();
        self.read(|state| match state.next(now) {
            Action::Check(..) | Action::Brief | Action::Ask | Action::Calls | Action::Wait
                if self.is_cancelled() && state.stop != Some(Stop::Cancelled) =>
            {
                Action::Stop(Stop::Cancelled)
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
            let received = Event::Received { position, mail: Box::new(self.shared.masker.mail(mail)) };
            // Sub-agents that run side by side may have read the same mail.
            let _ = self.record_if(|state| (state.inbox.cursor < position).then_some((received, ())).ok_or(()));
        }
        Ok(any)
    }

    /// Puts the first open request to the approver. With no approver or no answer, the run waits.
    async fn wait(&self) -> Result<()> {
        let request = self.read(|state| state.pending().next().map(|request| Pending::clone(request)));
        self.record(Event::Ended(Status::Waiting));
        self.flush().await?;
        if let (Some(request), Some(approver)) = (request, &self.shared.approver) {
            let (id, need) = (request.id, request.kind);
            let answer = self.watch_idle(self.shared.approver_timeout, approver.answer(request)).await;
            if let Some(mut signed) = answer.ok().flatten().filter(|signed| need.takes(&signed.answer)) {
                if let Some(amendment) = &mut signed.amendment {
                    let start = self.read(|state| state.start.clone());
                    self.shared.prepare_amendment(amendment, &start, self.workspace.as_ref()).await?;
                }
                // Through the inbox, so that of two answers from anywhere the first one counts.
                self.shared.store.post(&self.run, self.shared.masker.mail(Mail::Answer(id, signed))).await?;
            }
        }
        // Whoever has written since the last look may have found the run still running, and left the rest to its owner.
        let cursor = self.read(|state| state.inbox.cursor);
        if self.is_cancelled() || !self.shared.store.inbox(&self.run, cursor).await?.is_empty() {
            self.record(Event::Resumed { terms: None });
        }
        Ok(())
    }
}
