//! Writing to a run that someone else may own: answers, steering and cancels.

use std::{sync::Arc, time::Duration};

use super::Harness;
use crate::{
    Answer, Error, RequestId, Result, RunId, Status, Stop,
    approval::Signed,
    engine::{
        Shared,
        session::{Owner, Session},
    },
    journal::{Event, Start},
    model::{Content, Image},
    state::{State, calls::Slot},
    store::Mail,
};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// How long the owner of a run that has just begun to wait may take to give it up. One that keeps it longer is
/// asking its approver, and reads the mail afterwards.
const RELEASE_WAIT: Duration = Duration::from_secs(1);

impl Harness {
    /// Durably records a person's answer to one of the run's [requests](crate::Receipt::waiting_for).
    /// [`resume`](Self::resume) acts on it. Of several answers to one request the first counts, and the others
    /// are [`Error::NotOpen`].
    pub async fn answer(
        &self,
        run: impl Into<RunId>,
        request: RequestId,
        answer: impl Into<Signed>,
    ) -> Result<()> {
        let run = run.into();
        let mut signed = answer.into();
        let state = self.with_unread_mail(&run).await?;
        self.require_parent(&state)?;
        let invalid = |why: &str| Error::Invalid(format!("request {request} of run `{run}` {why}"));
        let open = state.pending().find(|open| open.id == request);
        let open = open.ok_or_else(|| Error::NotOpen(run.clone(), request))?;
        if !open.kind.takes(&signed.answer) {
            return Err(invalid(&format!(
                "cannot take that answer: {}",
                open.kind.options()
            )));
        }
        if let Answer::ApproveWith(args) = &signed.answer {
            let fits = self
                .shared
                .tools
                .get(&open.subject)
                .filter(|_| open.origin.is_none())
                .map_or(Ok(()), |tool| tool.schema.validate(args));
            let secret_free = (!self.shared.masker.json(&mut args.clone()))
                .then_some(())
                .ok_or("they hold a secret".into());
            secret_free
                .and(fits)
                .map_err(|why| invalid(&format!("cannot take these arguments: {why}")))?;
        }
        if let Some(amendment) = &mut signed.amendment {
            self.prepare_amendment(amendment, &state).await?;
        }
        let position = self
            .shared
            .store
            .post(
                &run,
                self.checked(Mail::Answer(request, signed), &state.start)
                    .await?,
            )
            .await?;
        let unread = self.shared.store.inbox(&run, state.inbox.cursor).await?;
        let closes = |mail: &Mail| match mail {
            Mail::Answer(id, _) => *id == request,
            Mail::Cancel => open
                .call
                .and_then(|call| state.calls.get(call))
                .is_some_and(Slot::awaits_permission),
            _ => false,
        };
        let first = unread.iter().position(closes);
        let ours = first.is_some_and(|first| state.inbox.cursor + first as u64 + 1 == position);
        if ours {
            Ok(())
        } else {
            Err(Error::NotOpen(run, request))
        }
    }

    /// Sends a message to a run from any task or process. It arrives once, at the run's next step.
    pub async fn steer(&self, run: impl Into<RunId>, message: impl Into<Content>) -> Result<()> {
        self.post(run.into(), Mail::Steer(message.into())).await
    }

    /// Stops a run and its sub-agents before their next step or effect, from any task or process.
    /// [`RunHandle::cancel`](crate::RunHandle::cancel) stops one at once.
    ///
    /// It withdraws requests for approval, and approvals that have not been used: a resumed run asks again.
    ///
    /// It also stops the turns of messages that were sent before it, which [`resume`](Self::resume) then serves.
    pub async fn cancel(&self, run: impl Into<RunId>) -> Result<()> {
        let run = run.into();
        self.post(run.clone(), Mail::Cancel).await?;
        // A run that waits has no owner to read its mail.
        let waits = |state: &State| state.status == Status::Waiting && state.start.parent.is_none();
        if !waits(&self.state(&run).await?) {
            return Ok(());
        }
        let lease = match self.claim_within(&run, RELEASE_WAIT).await {
            Err(Error::Busy(_)) => return Ok(()),
            claimed => claimed?,
        };
        let records = self.read(&run).await?;
        let Some(state) = Some(State::fold(&run, &records)?).filter(waits) else {
            return Ok(());
        };
        self.replay_to_tracers(&run, &records);
        let owner = Owner(Arc::new(Session::new(
            self.shared.clone(),
            state,
            Some(lease),
        )));
        owner.0.record(Event::Resumed { terms: None });
        owner.0.receive().await?;
        if owner.0.read(|state| state.stop != Some(Stop::Cancelled)) {
            // Another owner has acted on the cancel, and the run has gone on since. Nothing was written here.
            return Ok(());
        }
        owner.0.record(Event::Ended(Status::Stopped));
        owner.0.flush().await
    }

    async fn post(&self, run: RunId, mail: Mail) -> Result<()> {
        let start = self.start_of(&run).await?;
        Ok(self
            .shared
            .store
            .post(&run, self.checked(mail, &start).await?)
            .await
            .map(drop)?)
    }

    pub(super) async fn checked(&self, mail: Mail, start: &Start) -> Result<Mail> {
        match mail.message() {
            Some(message) if message.text.trim().is_empty() && message.images.is_empty() => {
                Err(Error::Invalid("the message is empty".into()))
            }
            Some(message) if !Image::all_sendable(&message.images) => Err(Error::Invalid(format!(
                "the message's images cannot be sent: {}",
                Image::RULE
            ))),
            _ if mail.weight() > MAX_MESSAGE_BYTES => Err(Error::Invalid(
                "the message is over the limit of 32 MiB".into(),
            )),
            _ => {
                self.knowing_secrets(start)
                    .await
                    .screen_mail(mail, &start.caller)
                    .await
            }
        }
    }

    /// The parts, with the secrets of the run's workspace if it is within reach. The owner masks mail again anyway.
    async fn knowing_secrets(&self, start: &Start) -> Arc<Shared> {
        let workspace = start
            .workspace
            .as_ref()
            .and_then(|_| self.shared.open_workspace(start).ok()?);
        self.shared
            .for_run_in(workspace.as_ref())
            .await
            .unwrap_or_else(|_| self.shared.clone())
    }
}
