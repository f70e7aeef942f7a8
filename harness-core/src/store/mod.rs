//! Where journals live: the [`StateStore`] trait, and a store in memory.

mod listing;
mod memory;

use std::{any::Any, ops::Range};

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::{RunId, journal::Record, text::shorten};
pub use crate::{error::StoreError, journal::Mail};

pub use listing::{Query, RunSummary};
pub use memory::MemoryStore;

/// Keeps journals, grants each run one owner, and takes mail for a run from those who do not own it.
///
/// A store need not understand records: it keeps them as they are, and [`RunSummary::apply`] tells it what
/// to list. A run exists from its first record on.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{store::MemoryStore, testing::conformance};
///
/// // Hold your own store to the same rules, with two handles on one storage.
/// let store = MemoryStore::default();
/// conformance::check(store.clone(), store).await.assert();
/// # Ok(()) }
/// ```
///
/// # The usual traps
///
/// - Keep a record's JSON as text. A criterion's first key is its kind, and `jsonb` or `serde_json::Value` reorders
///   keys.
/// - Text may hold NUL.
/// - `append` may be dropped along with its lease. If the write goes on, as in `spawn_blocking`, let it hold a clone of
///   the guard.
/// - Ids and prefixes are exact: case, `%`, `_` and trailing spaces all count.
/// - A synced append with no records must still make the earlier ones durable.
/// - `read_range` has a default that reads the whole journal. `send` calls it four times, so give it a query of its
///   own.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait StateStore: Send + Sync + 'static {
    /// Makes the caller the run's only owner until the lease is dropped, whether or not the run exists yet.
    ///
    /// It fails at once with [`StoreError::Busy`] while another lease lives. A new owner reads everything
    /// that the last one will ever have appended.
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError>;

    /// Adds records, all or none. The first one's `seq` must be the journal's length, or the error is
    /// [`StoreError::Conflict`]; so it is for a lease that has been superseded.
    ///
    /// The future may be dropped, and the lease with it. A write that then goes on must keep the next owner out.
    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError>;

    /// The run's records in order, including every one that this store has been given; none if it does not exist.
    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError>;

    /// Those of the run's records whose `seq` is in the range, which may end at `u64::MAX`.
    ///
    /// The default reads them all. Do better, or each message of a conversation costs more than the one before.
    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        let mut records = self.read(run).await?;
        records.retain(|record| seqs.contains(&record.seq));
        Ok(records)
    }

    /// The runs that match, the most recently updated first.
    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError>;

    /// Adds to the run's inbox, durably, and returns the position, counted from 1.
    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError>;

    /// The run's mail after the first `skip` items, in order. The owner calls this at every step.
    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError>;

    /// Deletes the leased run and its mail.
    async fn remove(&self, lease: &Lease) -> Result<(), StoreError>;

    /// Whether runs outlive the process. Only a [`Description`](crate::inspect::Description) asks.
    fn is_durable(&self) -> bool {
        true
    }
}

/// How safe records must be when an append returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// They may still be on their way, in order. If they fail, every later append under the lease fails.
    Queued,
    /// They, and all before them, survive a loss of power. An effect may now start.
    Synced,
}

/// Ownership of one run. Dropping it lets the next owner in.
pub struct Lease {
    run: RunId,
    guard: Box<dyn Any + Send + Sync>,
    contested: bool,
}

impl Lease {
    /// A lease that lasts as long as `guard`, whose `Drop` gives the run up.
    pub fn new(run: RunId, guard: impl Any + Send + Sync) -> Self {
        Self {
            run,
            guard: Box::new(guard),
            contested: false,
        }
    }

    /// Marks the lease as taken from an owner that may still be alive. A call that the old owner recorded
    /// may then yet take effect, so a tool's word that it did not is not enough to run it again.
    pub fn contested(mut self) -> Self {
        self.contested = true;
        self
    }

    /// Whether the last owner may still be alive.
    pub fn is_contested(&self) -> bool {
        self.contested
    }

    /// The run that is owned.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// The store's own guard, if it is a `G`.
    pub fn guard<G: Any>(&self) -> Option<&G> {
        self.guard.downcast_ref()
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Lease({})", self.run)
    }
}

/// Reads a [`Record`] or [`Mail`] from the JSON that a store wrote. It may be nested past `serde_json`'s usual limit,
/// since it can hold a model's arguments, which may be as deep as that limit.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    let read = T::deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
    read.map_err(|error| StoreError::Unreadable(shorten(&error.to_string(), 120).into_owned()))
}
