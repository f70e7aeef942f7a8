//! Giving a run its next turn, without reading again what the turns before have folded.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use super::{
    Harness,
    open::{Notes, Opened},
    run::Options,
};
use crate::{
    Error, Receipt, Result, RunId, Status,
    family::lock,
    journal::{Event, Record},
    model::Content,
    state::State,
    store::{Mail, StoreError},
};

const MOST_KEPT: usize = 256;
const MOST_KEPT_BYTES: usize = 64 << 20;

/// The states in which the latest conversations were left, oldest first, each with roughly its size.
/// The store has the last word: anyone may have added to a run since, or replaced it.
#[derive(Default)]
pub(crate) struct Conversations(Mutex<VecDeque<(Box<State>, usize)>>);

impl Conversations {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(Box<State>, usize)>> {
        lock(&self.0)
    }

    pub(super) fn take(&self, run: &RunId) -> Option<State> {
        let mut kept = self.lock();
        let at = kept.iter().rposition(|(state, _)| state.run == *run)?;
        kept.remove(at).map(|(state, _)| *state)
    }

    pub(super) fn keep(&self, state: State) {
        let results = state.history.whole_results.values().map(|text| text.len());
        let calls = state.deeds.calls.iter().map(|deed| size_of_val(deed) + deed.arguments.len());
        let bytes = state.history.size() as usize + results.chain(calls).sum::<usize>();
        let mut kept = self.lock();
        kept.retain(|(older, _)| older.run != state.run);
        kept.push_back((Box::new(state), bytes));
        let mut total: usize = kept.iter().map(|(_, bytes)| bytes).sum();
        while kept.len() > MOST_KEPT || total > MOST_KEPT_BYTES {
            total -= kept.pop_front().map_or(total, |(_, bytes)| bytes);
        }
    }
}

impl Harness {
    pub(super) async fn follow_up(
        &self,
        run: RunId,
        message: Content,
        options: Options,
        notes: &mut Notes,
    ) -> Result<Opened> {
        let (mut state, records) = self.since(&run, self.shared.conversations.take(&run)).await?;
        records.iter().for_each(|record| state.apply(record));
        // Whatever would keep the message from being served is found before it is posted.
        let terms = self.terms(&state.terms, &options)?;
        if options.submits && (terms != state.terms || !notes.is_empty()) {
            return Err(Error::Invalid(
                "a submitted message takes no options: set them as the run starts or resumes".into(),
            ));
        }
        self.require_tools(&state)?;
        self.require_parent(&state)?;
        if !options.submits {
            self.workspace_of(&state)?;
            self.checks(&state.run, &state.start)?;
        }
        let position = self.shared.store.post(&run, self.checked(Mail::FollowUp(message))?).await?;
        if options.submits {
            return Ok(Opened::Idle(Box::new(Receipt::of(&state, &self.shared.masker))));
        }
        let mut pause = Duration::from_millis(1);
        let lease = loop {
            match self.shared.store.claim(&run).await {
                Err(StoreError::Busy(_)) => tokio::time::sleep(pause).await,
                claimed => break claimed?,
            }
            pause = (pause * 2).min(Duration::from_millis(100));
        };
        let (mut state, records) = self.since(&run, Some(state)).await?;
        for record in &records {
            state.apply(record);
            let turn_ended = matches!(record.event, Event::Ended(status) if status != Status::Waiting);
            if turn_ended && state.has_served(position) {
                return Ok(Opened::Idle(Box::new(Receipt::of(&state, &self.shared.masker))));
            }
        }
        if !self.shared.tracers.is_empty() {
            self.remind_tracers(&run, &self.read(&run).await?);
        }
        self.take_up(lease, state, options, Some(position), notes).await
    }

    /// A state of the run, and the records that follow it. That is `known` if the stored journal still leads through it.
    async fn since(&self, run: &RunId, known: Option<State>) -> Result<(State, Vec<Record>)> {
        // A submitted run has a second start ahead of it, from which its state is made afresh.
        if let Some(state) = known.filter(|state| !state.start.submitted)
            && self.start_of(run).await?.nonce == state.start.nonce
        {
            let last = state.seq.saturating_sub(1);
            let mut records = self.shared.store.read_range(run, last..u64::MAX).await?;
            if records.first().is_some_and(|record| record.at == state.at)
                && records.iter().zip(last..).all(|(record, seq)| record.seq == seq)
            {
                records.remove(0);
                return Ok((state, records));
            }
        }
        let records = self.read(run).await?;
        Ok((State::before(run, &records)?, records))
    }
}
