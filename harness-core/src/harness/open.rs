//! From a request to run to an owned session. A fresh run and a resumed one differ only here and in `start.rs`.

use std::sync::Arc;

use super::{
    Harness,
    run::{OpenOptions, Task},
};
use crate::{
    Error, Receipt, Result, RunId, Status, Value,
    engine::session::{Owner, Session},
    journal::{Event, Record, RunOptions},
    schema::Schema,
    state::State,
    store::Lease,
};

pub(crate) enum Opened {
    /// There is nothing to do.
    Idle(Box<Receipt>),
    /// The run is ours, until the follow-up at this position has had its turn.
    Owned(Owner, Option<u64>),
}

impl Opened {
    pub(super) fn noting(self, notes: Notes) -> Self {
        if let Self::Owned(owner, _) = &self {
            for (key, mut value) in notes {
                owner.0.shared.masker.json(&mut value);
                owner.0.record(Event::Noted { key, value });
            }
        }
        self
    }

    /// Makes what was recorded so far durable.
    pub(super) async fn secure(&self) -> Result<RunId> {
        match self {
            Self::Idle(receipt) => Ok(receipt.run().clone()),
            Self::Owned(owner, _) => {
                owner.0.require_sync();
                owner.0.flush().await.map(|()| owner.0.run.clone())
            }
        }
    }
}

/// What is to be noted in the journal once the run is ours.
pub(super) type Notes = Vec<(String, Value)>;

impl Harness {
    pub(crate) async fn open(&self, task: Task, options: OpenOptions) -> Result<Opened> {
        options.check(&task)?;
        let mut notes = options.notes.clone();
        let opened = match task {
            Task::Start(contract) => self.start(*contract, options, &mut notes).await?,
            Task::Fork(from, step) => self.start_fork(from, step, options).await?,
            Task::Resume(run) => {
                let (lease, records) = self.claim(&run, options.waits).await?;
                // A worker that gave a run up in the middle of a call may have left that call under way.
                let lease = if options.leaves_stopped {
                    lease.contested()
                } else {
                    lease
                };
                self.replay_to_tracers(&run, &records);
                let state = State::fold(&run, &records)?;
                if let Some(amendment) = options.amendment.clone() {
                    self.post_amendment(*amendment, &state).await?;
                }
                self.resume_leased(lease, state, options, None, &mut notes)
                    .await?
            }
            Task::Send(run, message) => {
                let posted = Box::pin(self.post_message(&run, message, &options)).await?;
                Box::pin(self.serve(&run, posted, options, &mut notes)).await?
            }
        };
        Ok(opened.noting(notes))
    }

    pub(super) fn idle(&self, state: &State) -> Opened {
        Opened::Idle(Box::new(Receipt::of(state, &self.shared.masker)))
    }

    pub(super) fn replay_to_tracers(&self, run: &RunId, records: &[Record]) {
        if !self.shared.tracers.is_empty() {
            let views = records
                .iter()
                .map(|record| self.shared.traced(record))
                .collect();
            self.shared
                .tracers
                .iter()
                .for_each(|tracer| tracer.recall(run, &views));
        }
    }

    pub(super) async fn resume_leased(
        &self,
        lease: Lease,
        state: State,
        options: OpenOptions,
        until: Option<u64>,
        notes: &mut Notes,
    ) -> Result<Opened> {
        if state.start.submitted && !options.submits {
            return Ok(Opened::Owned(
                self.start_submitted(lease, state, options, notes).await?,
                until,
            ));
        }
        let terms = self.terms(&state.terms, &options)?;
        let no_mail = !self.has_mail(lease.run(), &state).await?;
        let reopens = !options.leaves_stopped;
        // A check that waits may be settled by a change to the files, so it is always looked at again.
        // An undo may even have withdrawn its request.
        let could_move = self.shared.ext.approver.is_some()
            || state.calls.pending().next().is_none()
            || terms != state.terms;
        let idle = match state.status {
            Status::Verified | Status::Unverified => no_mail,
            Status::Waiting => no_mail && !could_move,
            Status::Stopped => no_mail && !reopens,
            Status::Running => false,
        };
        if idle {
            return Ok(self.idle(&state));
        }
        let changed = (terms != state.terms).then(|| Box::new(terms.clone()));
        let unstarted = state.start.submitted;
        let amendments = state.amendments.len();
        let owner = own(self.session(state, Some(lease), &options)?, &terms, options)?;
        owner.0.record(Event::Resumed { terms: changed });
        owner.0.learn_secrets().await?;
        if !unstarted {
            owner.0.receive().await?;
        }
        let goes_on = |state: &State| match state.status {
            Status::Stopped => reopens,
            Status::Verified | Status::Unverified => state.amendments.len() > amendments,
            Status::Waiting | Status::Running => false,
        };
        if owner
            .0
            .read(|state| goes_on(state) && state.inbox.queued.is_empty())
        {
            owner.0.record(Event::Reopened);
        }
        Ok(Opened::Owned(owner, until))
    }

    pub(super) fn terms(&self, old: &RunOptions, options: &OpenOptions) -> Result<RunOptions> {
        let instructions = options
            .instructions
            .as_deref()
            .map(|text| self.shared.masker.text(text).into_owned());
        let terms = RunOptions {
            limits: options.limits.unwrap_or(old.limits),
            totals: options.totals.unwrap_or(old.totals),
            instructions: instructions.or_else(|| old.instructions.clone()),
            discounts_cache: old.discounts_cache,
            request: options.request.clone().or_else(|| old.request.clone()),
            answer_schema: options
                .answer
                .as_ref()
                .map(|(schema, _)| schema)
                .or(old.answer_schema.as_ref())
                .cloned(),
        };
        self.shared
            .check_price(&[terms.limits, terms.totals])
            .map(|()| terms)
    }

    pub(super) async fn claim_new(&self, chosen: Option<RunId>) -> Result<Lease> {
        let Some(run) = chosen else {
            return Ok(self.shared.store.claim(&RunId::random()).await?);
        };
        run.check()?;
        // Another scope must neither hold the run for a moment nor learn that it is busy.
        if self.scope.is_some() && !self.shared.store.read_range(&run, 0..1).await?.is_empty() {
            return Err(Error::Exists(run));
        }
        let lease = self.shared.store.claim(&run).await?;
        if self.shared.store.read_range(&run, 0..1).await?.is_empty() {
            Ok(lease)
        } else {
            Err(Error::Exists(run))
        }
    }
}

pub(super) fn answer_schema(terms: &RunOptions) -> Result<Option<Schema>> {
    let schema = terms.answer_schema.as_deref().map(Schema::new).transpose();
    schema.map_err(|problem| Error::Invalid(format!("the answer's schema is wrong: {problem}")))
}

pub(super) fn own(mut session: Session, terms: &RunOptions, options: OpenOptions) -> Result<Owner> {
    session.answer_schema = answer_schema(terms)?;
    session.answer_fits = options.answer.map(|(_, fits)| fits);
    session.cancel = options.cancel;
    session.pause = options.pause;
    session.live = options.live;
    session.is_scripted = options.is_scripted;
    if let Some((position, place)) = options.turn {
        session.await_turn(position, Box::new(place));
    }
    Ok(Owner(Arc::new(session)))
}
