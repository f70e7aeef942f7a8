//! What the durable stores share: the encoding of records, and the buffer in which they wait for the writer.

mod encoding;

use std::{sync::Arc, time::Duration};

use harness_core::{
    RunId,
    journal::Record,
    store::{RunSummary, StoreError},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use encoding::{Encoded, decode, encode};

use crate::error::{DbError, Result};

/// How many bytes of records may wait for the writer before an append waits too.
const MAX_BACKLOG_BYTES: usize = 16 << 20;

/// How long the writer waits for more records to batch, when no caller is waiting for a commit.
pub(crate) const LINGER: Duration = Duration::from_millis(5);

/// Another process releases a run on its writer thread, a moment after its lease is dropped. So a claim retries after
/// each of these pauses before it fails.
pub(crate) const HANDOVER_BACKOFF: [Duration; 4] = [
    Duration::from_millis(1),
    Duration::from_millis(4),
    Duration::from_millis(15),
    Duration::from_millis(40),
];

/// Bounds the records that are not written yet.
pub(crate) struct Backlog(Arc<Semaphore>);

/// Records for which room in the backlog has been reserved.
pub(crate) struct Admitted {
    records: Vec<Record>,
    encoded: Vec<Encoded>,
    permits: OwnedSemaphorePermit,
}

impl Backlog {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BACKLOG_BYTES)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.available_permits() == MAX_BACKLOG_BYTES
    }

    /// Waits until there is room for these records, or the backlog is empty.
    pub(crate) async fn admit(&self, records: Vec<Record>) -> Result<Admitted> {
        let encoded: Vec<_> = records.iter().map(Encoded::new).collect::<Result<_>>()?;
        let bytes: usize = encoded
            .iter()
            .map(|record| record.json.len() + size_of::<Encoded>())
            .sum();
        let permits = self
            .0
            .clone()
            .acquire_many_owned(bytes.min(MAX_BACKLOG_BYTES) as u32)
            .await;
        Ok(Admitted {
            records,
            encoded,
            permits: permits.map_err(|error| DbError::Failed(error.to_string()))?,
        })
    }
}

/// The end of an owned run's journal.
pub(crate) struct Tail {
    /// The run as it will be once `unwritten` is written.
    pub(crate) summary: RunSummary,
    pub(crate) unwritten: Vec<Encoded>,
    /// The share of the backlog that `unwritten` takes.
    pub(crate) permits: Vec<OwnedSemaphorePermit>,
    /// Once records are lost, no later one may follow them.
    pub(crate) failure: Option<StoreError>,
}

impl Tail {
    pub(crate) fn new(run: &RunId) -> Self {
        Self {
            summary: RunSummary::new(run.clone()),
            unwritten: Vec::new(),
            permits: Vec::new(),
            failure: None,
        }
    }

    /// Adds records, and returns whether a write must be queued. Otherwise one is queued already, and takes these too.
    pub(crate) fn extend(
        &mut self,
        Admitted {
            records,
            encoded,
            permits,
        }: Admitted,
    ) -> Result<bool, StoreError> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        if !records
            .iter()
            .zip(self.summary.records..)
            .all(|(record, seq)| record.seq == seq)
        {
            return Err(StoreError::Conflict(self.summary.run.clone()));
        }
        records.iter().for_each(|record| self.summary.apply(record));
        self.unwritten.extend(encoded);
        self.permits.push(permits);
        Ok(self.permits.len() == 1)
    }

    /// Empties the tail of a run that was removed.
    pub(crate) fn restart(&mut self) {
        *self = Self {
            failure: self.failure.take(),
            ..Self::new(&self.summary.run)
        };
    }

    /// Drops the unwritten records and refuses later ones. It returns the first failure.
    pub(crate) fn fail(&mut self, error: &StoreError) -> StoreError {
        self.unwritten = Vec::new();
        self.permits = Vec::new();
        self.failure.get_or_insert_with(|| error.clone()).clone()
    }
}
