//! Giving a run its next turn, without reading again what the turns before have folded.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

use super::{
    Harness,
    open::{Notes, Opened},
    queue::Ticket,
    run::OpenOptions,
};
use crate::{
    Error, Live, Result, RunId, Status,
    journal::{Event, Record},
    model::Content,
    state::State,
    store::Mail,
};

const MAX_KEPT: usize = 256;
/// Roughly what one step adds to the trajectory.
const STEP_BYTES: usize = 512;
const MAX_KEPT_BYTES: usize = 64 << 20;

/// The states in which the latest conversations were left, oldest first, each with roughly its size.
/// The store has the last word: anyone may have added to a run since, or replaced it.
#[derive(Default)]
pub(crate) struct Conversations(Mutex<VecDeque<(Box<State>, usize)>>);

impl Conversations {
    pub(super) fn take(&self, run: &RunId) -> Option<State> {
        let mut kept = self.0.lock();
        let at = kept.iter().rposition(|(state, _)| state.run == *run)?;
        kept.remove(at).map(|(state, _)| *state)
    }

    pub(super) fn keep(&self, state: State) {
        let results = state.history.whole_results.values().map(|text| text.len());
        let calls = state
            .effects
            .calls
            .iter()
            .map(|entry| size_of_val(entry) + entry.arguments.len());
        let steps = state.trajectory.steps.len() * STEP_BYTES;
        let bytes = state.history.size() as usize + steps + results.chain(calls).sum::<usize>();
        let mut kept = self.0.lock();
        kept.retain(|(older, _)| older.run != state.run);
        kept.push_back((Box::new(state), bytes));
        let mut total: usize = kept.iter().map(|(_, bytes)| bytes).sum();
        while kept.len() > MAX_KEPT || total > MAX_KEPT_BYTES {
            total -= kept.pop_front().map_or(total, |(_, bytes)| bytes);
        }
    }
}

/// A message in a run's inbox, with a state of the run from before its turn.
pub(super) struct Posted {
    state: State,
    position: u64,
    place: Ticket,
}

impl Harness {
    /// Puts a message in the run's inbox.
    pub(super) async fn post_message(
        &self,
        run: &RunId,
        message: Content,
        options: &OpenOptions,
    ) -> Result<Posted> {
        let (mut state, records) = self.since(run, self.conversations.take(run)).await?;
        records.iter().for_each(|record| state.apply(record));
        // Whatever would keep the message from being served is found before it is posted.
        let terms = self.terms(&state.terms, options)?;
        if options.submits && (terms != state.terms || !options.notes.is_empty()) {
            return Err(Error::Invalid(
                "a submitted message takes no options but `id` and `amend`: set them as the run starts or resumes"
                    .into(),
            ));
        }
        self.require_parent(&state)?;
        if !options.submits {
            self.workspace_of(&state)?;
            if options.amendment.is_none() {
                self.require_verifiers(&state.run, &state.start)?;
            }
        }
        let amend = async || match options.amendment.clone() {
            Some(amendment) => self.post_amendment(*amendment, &state).await,
            None => Ok(()),
        };
        let Some(id) = &options.id else {
            let mail = self.checked(Mail::FollowUp(message), &state.start).await?;
            amend().await?;
            let position = self.shared.store.post(run, mail).await?;
            return Ok(Posted {
                state,
                position,
                place: self.queues.join(run),
            });
        };
        id.check()?;
        let mail = self
            .checked(Mail::Named(id.as_str().into(), message), &state.start)
            .await?;
        let mut first = self.first_named(run, &state, id).await?;
        if first.is_none() {
            amend().await?;
            // Another sender may get in first. The run then takes no notice of this copy.
            self.shared.store.post(run, mail.clone()).await?;
            first = self.first_named(run, &state, id).await?;
        }
        let position = first.unwrap_or(1);
        if self.shared.store.inbox(run, position - 1).await?.first() != Some(&mail) {
            return Err(Error::Invalid(format!(
                "run `{run}` has a different message with the id `{id}`"
            )));
        }
        if state.inbox.taken >= position && !options.submits {
            // Its turn has begun, so the journal is replayed to stream that turn from its start.
            state = State::before(run, &self.read(run).await?)?;
        }
        Ok(Posted {
            state,
            position,
            place: self.queues.join(run),
        })
    }

    async fn first_named(&self, run: &RunId, state: &State, id: &RunId) -> Result<Option<u64>> {
        if let Some(received) = state.inbox.named.get(id.as_str()) {
            return Ok(Some(*received));
        }
        let unread = self.shared.store.inbox(run, state.inbox.cursor).await?;
        Ok(unread
            .iter()
            .zip(state.inbox.cursor + 1..)
            .find_map(|(mail, position)| match mail {
                Mail::Named(name, _) if **name == *id.as_str() => Some(position),
                _ => None,
            }))
    }

    /// Waits for the run to be free, and takes it up unless the message at `position` has had its turn by then.
    pub(super) async fn serve(
        &self,
        run: &RunId,
        Posted {
            state,
            position,
            mut place,
        }: Posted,
        mut options: OpenOptions,
        notes: &mut Notes,
    ) -> Result<Opened> {
        if options.submits {
            return Ok(self.idle(&state));
        }
        place.reach_front().await;
        let lease = self.claim_within(run, Duration::MAX).await?;
        let (mut state, records) = self.since(run, Some(state)).await?;
        // A fork counts its mail afresh.
        let copied = records
            .iter()
            .rposition(|record| matches!(record.event, Event::Forked { .. }))
            .map_or(0, |at| at + 1);
        records[..copied]
            .iter()
            .for_each(|record| state.apply(record));
        for record in &records[copied..] {
            if state.inbox.taken >= position && matches!(record.event, Event::TurnStarted) {
                break;
            }
            state.apply(record);
            if let Some(live) = options
                .live
                .as_ref()
                .filter(|_| state.inbox.taken >= position)
            {
                Live::retold(
                    &record.masked(&self.shared.masker).event,
                    self.shared.guards_answers(),
                    |event| drop(live.unbounded_send(event)),
                );
            }
        }
        if state.has_served(position) && state.status != Status::Waiting {
            return Ok(self.idle(&state));
        }
        if !self.shared.tracers.is_empty() {
            self.replay_to_tracers(run, &self.read(run).await?);
        }
        options.turn = Some((position, place));
        self.resume_leased(lease, state, options, Some(position), notes)
            .await
    }

    /// A state of the run, and the records that follow it. That is `known` if the stored journal still leads through it.
    async fn since(&self, run: &RunId, known: Option<State>) -> Result<(State, Vec<Record>)> {
        // A submitted run has a second start ahead of it, from which its state is made afresh.
        if let Some(state) = known.filter(|state| !state.start.submitted && state.seq > 0)
            && self.start_of(run).await?.nonce == state.start.nonce
        {
            let last = state.seq - 1;
            let mut records = self.shared.store.read_range(run, last..u64::MAX).await?;
            if records.first().is_some_and(|record| record.at == state.at)
                && records
                    .iter()
                    .zip(last..)
                    .all(|(record, seq)| record.seq == seq)
            {
                records.remove(0);
                return Ok((state, records));
            }
        }
        let records = self.read(run).await?;
        Ok((State::before(run, &records)?, records))
    }
}
