//! A store in one SQLite file.

mod checksum;
mod database;
pub(crate) mod error;
pub(crate) mod file;
mod mail;
mod owners;
mod records;
mod runs;
mod writer;

use std::{ops::Range, path::Path, sync::Arc};

use harness_core::{
    RunId, StateStore, async_trait,
    journal::Record,
    store::{Durability, Lease, Mail, Query, RunSummary, StoreError},
};
use parking_lot::Mutex;

use crate::journal::{HANDOVER_BACKOFF, Tail, encode};
use database::Database;
use error::DbError;
use writer::{SharedTail, Work};

/// When a process claims a run with this many records again, it verifies only the new ones. A conversation is claimed
/// once for each message.
const LONG_RUN: u64 = 100;
const MAX_LONG_RUNS: usize = 4096;

/// Keeps runs in a SQLite file, which any number of processes on one machine may share. Cheap to clone.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
/// use harness_memory::SqliteStore;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("runs.db");
///
/// let harness = Harness::builder(Scripted::new(["Paris."])).store(SqliteStore::open(&path)?).build()?;
/// harness.run("What is the capital of France?").id("capital").await?;
/// drop(harness);
///
/// let later = Harness::builder(Scripted::new(["Unused."])).store(SqliteStore::open(&path)?).build()?;
/// assert_eq!(later.receipt("capital").await?.answer(), Some("Paris."));
/// # Ok(()) }
/// ```
///
/// # Files
///
/// | Path | Holds |
/// |---|---|
/// | `runs.db` | Runs, records and mail |
/// | `runs.db-wal`, `runs.db-shm` | SQLite's log, while the store is open or after a crash. The log holds the latest records. |
/// | `runs.db-owners/` | One empty lock file for each process that has claimed a run |
///
/// A string, list or object of 512 bytes or more is stored once, however many records or runs hold it: a repeated
/// result, a list of tools, a fork's copy. Pruning its last run frees it, and the file shrinks.
///
/// A symbolic link to the file is the same store. A file with several hard links is refused.
///
/// # Writing
///
/// A record that need not be synced is queued, and written after about 5 ms. One thread writes, and all that is waiting
/// shares a commit. An append waits once 16 MiB is queued. A paused Tokio clock jumps ahead while that thread works, so
/// use `MemoryStore` there.
///
/// # Owners
///
/// | The last owner | The next claim |
/// |---|---|
/// | Is alive, even if it is stalled | Fails with `Error::Busy`, having written nothing. Another process's release is awaited for about 60 ms first. |
/// | Finished, or its future was dropped | Succeeds, and reads all that it queued |
/// | Died | Succeeds at once. A child that it forked does not keep the run. |
/// | Has no lock file, as after a copy of the database or a cleaned folder | Succeeds as *contested* |
///
/// An owner that has been displaced can write nothing more, so it starts no further effect. A call that it had already
/// recorded may still happen. While a run is contested, such a call is repeated only if it is safe to repeat: a tool's
/// word that it did not happen is not enough, and a person is asked.
///
/// # Failures
///
/// | Cause | Result |
/// |---|---|
/// | The disk is full or fails, the file is deleted, or another process holds a write for 30 s | `StoreError::Failed`. The run stops before its next effect. Resume it when the cause is gone. |
/// | The file is damaged or is another application's | `StoreError::Unreadable`, and the file is left as it was |
/// | The file has a newer format | The same, also if a newer version upgrades it while it is open |
///
/// Each record, message and listed run has a checksum, and a run is checked whole before it is claimed. When a process
/// claims a run of 100 records or more again, it checks only what is new. Damage is found where it is read: the other
/// runs of a damaged file may go on, and a damaged index can hide a run. `SqliteStore::check` reads everything.
///
/// # Format
///
/// The format is 1, kept in SQLite's `user_version`. `open` migrates an older file in one transaction. Kinds of record
/// and optional fields are only ever added; a version that meets a kind it does not know says so and leaves that run
/// alone.
#[derive(Clone, derive_more::Debug)]
#[debug("SqliteStore({:?})", _0.path())]
pub struct SqliteStore(Arc<Database>);

impl SqliteStore {
    /// Opens the store at `path`, and brings an older format up to date. A missing file is made, with its
    /// folders, readable by its owner alone.
    ///
    /// A file that is damaged, belongs to another application or comes from a newer version gives
    /// [`StoreError::Unreadable`] and is left as it was.
    ///
    /// This call blocks, and so does dropping the last clone, which writes what is queued.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Database::open(path.as_ref())
            .map(Self)
            .map_err(|error| error.at(path.as_ref()))
    }

    /// Reads the whole file and reports the first damage. Other calls check only what they read.
    pub async fn check(&self) -> Result<(), StoreError> {
        let check = |db: &rusqlite::Connection| {
            let result: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
            if result != "ok" {
                return Err(DbError::Damaged(result.replace('\n', " ")));
            }
            runs::list(db, &Query::default())?
                .iter()
                .try_for_each(|listed| {
                    records::read(db, &listed.run, 0..u64::MAX)?;
                    mail::inbox(db, &listed.run, 0).map(drop)
                })
        };
        self.0.read_latest(check).await
    }

    /// Fails if another process owns the run or it is damaged. It writes nothing.
    async fn check_before_claim(&self, run: &RunId) -> Result<(), StoreError> {
        let mut pauses = HANDOVER_BACKOFF.into_iter();
        let (records, messages) = self.0.verified.lock().get(run).copied().unwrap_or_default();
        let verified = loop {
            let owner = self.0.owner.clone();
            let run = run.clone();
            let checked = self.0.read(move |db| {
                file::check_format(db, &file::RUNS)?;
                owner.other_owners(db, &run)?;
                let records = records::scan(db, &run, records..u64::MAX, |_, _, _| Ok(()))?;
                Ok((
                    records,
                    messages + mail::inbox(db, &run, messages)?.len() as u64,
                ))
            });
            match (checked.await, pauses.next()) {
                (Err(StoreError::Busy(_)), Some(pause)) => tokio::time::sleep(pause).await,
                (outcome, _) => break outcome?,
            }
        };
        if verified.0 >= LONG_RUN {
            let mut known = self.0.verified.lock();
            if known.len() == MAX_LONG_RUNS {
                known.clear();
            }
            known.insert(run.clone(), verified);
        }
        Ok(())
    }

    fn tail<'a>(&self, lease: &'a Lease) -> Result<&'a SharedTail, StoreError> {
        let guard = lease
            .guard::<LeaseGuard>()
            .filter(|guard| Arc::ptr_eq(&guard.database, &self.0));
        guard
            .map(|guard| &guard.tail)
            .ok_or_else(|| StoreError::Conflict(lease.run().clone()))
    }
}

/// The guard inside a lease. Dropping it queues the release after the run's records and before this process's next
/// claim.
struct LeaseGuard {
    database: Arc<Database>,
    run: RunId,
    tail: SharedTail,
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        self.database.tell(Work::Release(self.run.clone()));
        self.database.owned.lock().remove(&self.run);
    }
}

#[async_trait]
impl StateStore for SqliteStore {
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        let busy = || StoreError::Busy(run.clone());
        if self.0.owned.lock().contains(run) {
            return Err(busy());
        }
        self.check_before_claim(run).await?;
        if !self.0.owned.lock().insert(run.clone()) {
            return Err(busy());
        }
        let tail = Arc::new(Mutex::new(Tail::new(run)));
        // Made first, so that the run is released if this future is dropped.
        let guard = LeaseGuard {
            database: self.0.clone(),
            run: run.clone(),
            tail: tail.clone(),
        };
        let contested = self.0.ask(Work::Claim(tail)).await? != 0;
        let lease = Lease::new(run.clone(), guard);
        Ok(if contested { lease.contested() } else { lease })
    }

    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        let shared = self.tail(lease)?;
        let sync = durability == Durability::Synced;
        let admitted = self
            .0
            .backlog
            .admit(records)
            .await
            .map_err(|error| error.at(self.0.path()))?;
        let is_first = shared.lock().extend(admitted)?;
        if sync {
            self.0
                .ask(Work::Write {
                    tail: shared.clone(),
                    sync,
                })
                .await?;
        } else if is_first {
            self.0.tell(Work::Write {
                tail: shared.clone(),
                sync,
            });
        }
        Ok(())
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        self.read_range(run, 0..u64::MAX).await
    }

    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        let run = run.clone();
        self.0
            .read_latest(move |db| records::read(db, &run, seqs))
            .await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        let query = query.clone();
        self.0.read_latest(move |db| runs::list(db, &query)).await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        let (json, _) = encode(&mail).map_err(|error| error.at(self.0.path()))?;
        self.0.ask(Work::Post(run.clone(), json)).await
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        let run = run.clone();
        self.0.read(move |db| mail::inbox(db, &run, skip)).await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.0.verified.lock().remove(lease.run());
        self.0
            .ask(Work::Remove(self.tail(lease)?.clone()))
            .await
            .map(drop)
    }
}
