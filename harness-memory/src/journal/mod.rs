//! What the durable stores share: records as text, and their wait for the writer.

mod encoding;

use std::{sync::Arc, time::Duration};

use harness_core::{
    RunId,
    journal::Record,
    store::{RunSummary, StoreError},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use encoding::{Encoded, decode, encode};

use crate::fault::{Fault, Result};

/// How many bytes of records may wait for the writer before an append waits too.
const BACKLOG: usize = 16 << 20;

/// How long records that nobody waits for are left to gather.
pub(crate) const LINGER: Duration = Duration::from_millis(5);

/// Another process gives a run up on its writer's thread, a moment after its lease is dropped.
/// A claim looks again after each of these pauses before it is refused.
pub(crate) const HANDOVER: [Duration; 4] =
    [Duration::from_millis(1), Duration::from_millis(4), Duration::from_millis(15), Duration::from_millis(40)];

/// Bounds the records that are not written yet.
pub(crate) struct Backlog(Arc<Semaphore>);

/// Records that have their place in the backlog.
pub(crate) struct Admitted {
    records: Vec<Record>,
    encoded: Vec<Encoded>,
    room: OwnedSemaphorePermit,
}

impl Backlog {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(BACKLOG)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.available_permits() == BACKLOG
    }

    /// Waits until there is room for these records, or the backlog is empty.
    pub(crate) async fn admit(&self, records: Vec<Record>) -> Result<Admitted> {
        let encoded: Vec<_> = records.iter().map(Encoded::new).collect::<Result<_>>()?;
        let bytes: usize = encoded.iter().map(|record| record.json.len() + size_of::<Encoded>()).sum();
        let room = self.0.clone().acquire_many_owned(bytes.min(BACKLOG) as u32).await;
        Ok(Admitted { records, encoded, room: room.map_err(|error| Fault::Failed(error.to_string()))? })
    }
}

/// The end of an owned run's journal.
pub(crate) struct Tail {
    /// The run as it will be once `unwritten` is written.
    pub(crate) summary: RunSummary,
    pub(crate) unwritten: Vec<Encoded>,
    /// The share of the backlog that `unwritten` takes.
    pub(crate) room: Vec<OwnedSemaphorePermit>,
    /// Once records are lost, no later one may follow them.
    pub(crate) failure: Option<StoreError>,
}

impl Tail {
    pub(crate) fn new(run: &RunId) -> Self {
        Self { summary: RunSummary::new(run.clone()), unwritten: Vec::new(), room: Vec::new(), failure: None }
    }

    /// Adds records, and says whether they are the first to wait. If not, the job for those takes these too.
    pub(crate) fn extend(&mut self, Admitted { records, encoded, room }: Admitted) -> Result<bool, StoreError> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if !records.iter().zip(self.summary.records..).all(|(record, seq)| record.seq == seq) {
            return Err(StoreError::Conflict(self.summary.run.clone()));
        }
        records.iter().for_each(|record| self.summary.apply(record));
        self.unwritten.extend(encoded);
        self.room.push(room);
        Ok(self.room.len() == 1)
    }

    /// Empties the tail of a run that was removed.
    pub(crate) fn restart(&mut self) {
        *self = Self { failure: self.failure.take(), ..Self::new(&self.summary.run) };
    }

    /// Gives up what waits and refuses what follows. It returns the first failure.
    pub(crate) fn fail(&mut self, error: &StoreError) -> StoreError {
        (self.unwritten, self.room) = (Vec::new(), Vec::new());
        self.failure.get_or_insert_with(|| error.clone()).clone()
    }
}
