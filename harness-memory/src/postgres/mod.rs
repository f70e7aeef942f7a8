//! A store in PostgreSQL.

mod address;
pub(crate) mod database;
mod direct_commit;
pub(crate) mod format;
mod mail;
mod owners;
pub(crate) mod pool;
mod runs;
mod settings;
mod tls;
mod writer;

use std::{ops::Range, sync::Arc, time::Duration};

use harness_core::{
    RunId, StateStore, async_trait,
    journal::Record,
    store::{Durability, Lease, Mail, Query, RunSummary, StoreError},
};

use crate::journal::encode;
use address::Address;
use database::{HeldClaim, StoreThread};
use owners::Claim;
use writer::Work;

pub use settings::PostgresSettings;

/// Long enough for a server to restart, and short enough for a wrong address to be reported.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Keeps runs in PostgreSQL, which any number of machines may share. Cheap to clone.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
/// use harness_memory::PostgresStore;
///
/// let store = PostgresStore::connect("postgres://agent@db.example.com/shop?sslmode=verify-full").await?;
/// let harness = Harness::builder(Scripted::new(["Paris."])).store(store).build()?;
/// harness.run("What is the capital of France?").id("capital").await?;
/// # Ok(()) }
/// ```
///
/// # Tables
///
/// `connect` makes the schema and its tables, or migrates them, in one transaction under an advisory lock, so workers
/// may start together. After that a role needs only `USAGE` on the schema and its sequences, and `SELECT`, `INSERT`,
/// `UPDATE` and `DELETE` on its tables. The database's encoding must be UTF-8.
///
/// The format is 1, kept in the table `harness_format`. A newer one gives `StoreError::Unreadable` and is left as it
/// was, also if it arrives while the store is open.
///
/// A record is one row of JSON text. Unlike in SQLite, a repeated value is stored each time, and rows have no checksums
/// of their own: turn on the server's. A missing record is reported as damage.
///
/// # Owners
///
/// A claim puts a random fencing token in the run's row, with a lease by the server's clock. The statement that appends
/// records also checks the token and renews the lease. A thread of the store's own renews it three times in each
/// length, even while the application's runtime is blocked, which delays one renewal by 250 ms at most.
///
/// | The last owner | The next claim |
/// |---|---|
/// | Finished, or its future was dropped | Succeeds, and reads all that it queued |
/// | Has a lease that is still running, whether it is alive or dead | Fails with `Error::Busy` |
/// | Died, stalled or lost the server, and its lease has run out | Succeeds as *contested* |
///
/// An owner that has been replaced gets `StoreError::Conflict` from its next write, so it starts no further effect. A
/// call whose intent it had already recorded may still happen, and the new owner asks a person unless the call is safe
/// to repeat or its tool finds that it happened. The run stays contested until the old owner wakes and lets go, which a
/// dead one never does. An owner whose lease ran out and whose run nobody took goes on.
///
/// # Failures
///
/// Every commit waits for the disk: a session that finds `synchronous_commit` off turns it on.
///
/// | Cause | Result |
/// |---|---|
/// | A connection breaks, or the server restarts or crashes | Calls wait and are sent again. A claim, record or message whose commit was not acknowledged is stored once. |
/// | The server is out of reach or silent for 30 s | `StoreError::Failed`. The run stops before its next effect. Resume it when the server is back. |
/// | The server cannot be reached by `connect` | It tries for 5 s, and then fails with the cause |
/// | The server refuses one run's records | That run fails, and those that shared its commit do not |
/// | A connection breaks during a change to notes or tasks | An error, and the change may have been made. An agent's call is safe to repeat. |
///
/// # Limits
///
/// - A store opens up to eight connections: one writes for all its runs, one looks for their mail and commits for a run
///   that is alone, and six do the rest. Each further Tokio runtime that uses it adds one, and must have I/O enabled.
///   Clone a store instead of connecting again. A pooler must be in session mode.
/// - Changes to one scope's notes and tasks take turns. A process that stalls in one holds the others up for 15 s at
///   most.
/// - A scope's name may be 2,000 bytes long, and a record may be nested 256 levels deep.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore({:?})", thread.database.name)]
pub struct PostgresStore {
    pub(crate) thread: Arc<StoreThread>,
    lease: Duration,
}

/// The guard inside a lease. Its fields drop in order, so the release is queued before the thread can stop.
struct Guard {
    held: HeldClaim,
    _thread: Arc<StoreThread>,
}

impl PostgresStore {
    /// Connects to the database at `url`, and makes its tables or brings them up to date. Any number of processes
    /// may do so at once. Tables from a newer version give [`StoreError::Unreadable`] and are left as they were.
    ///
    /// The URL is libpq's, with its `sslmode`, `sslrootcert`, `sslcert` and `sslkey`. One more option, `schema`,
    /// says where the tables are: `harness` by default. No error repeats the password.
    ///
    /// Dropping the last clone blocks while it writes what is queued, for ten seconds at most.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let url = url.as_ref().to_owned();
        let opened = tokio::task::spawn_blocking(move || {
            Self::at(Address::parse(&url).map_err(StoreError::Failed)?)
        })
        .await;
        opened.map_err(|error| StoreError::Failed(error.to_string()))?
    }

    fn at(address: Address) -> Result<Self, StoreError> {
        let thread = StoreThread::start(&address).map_err(|error| error.named(&address.name))?;
        let database = thread.database.clone();
        let (answer, migrated) = std::sync::mpsc::channel();
        thread.database.runtime.spawn(async move {
            answer.send(
                database
                    .pool
                    .retry_for(CONNECT_TIMEOUT, |db| format::migrate(db, &address.schema))
                    .await,
            )
        });
        migrated
            .recv()
            .map_err(|_| thread.database.stopped())?
            .map_err(|error| thread.database.error(error))?;
        Ok(Self {
            thread: Arc::new(thread),
            lease: Duration::from_secs(30),
        })
    }

    /// How long a run stays with an owner that has died, stalled or lost the server: 30 seconds by default, and from
    /// a tenth of a second to a day. A living owner renews its lease at each append, and three times in each length.
    #[must_use]
    pub fn lease(self, length: Duration) -> Self {
        Self {
            lease: length.clamp(Duration::from_millis(100), Duration::from_secs(24 * 3600)),
            ..self
        }
    }

    fn random(&self) -> Result<i64, StoreError> {
        Ok(getrandom::u64().map_err(|error| self.thread.database.error(error.into()))? as i64)
    }

    fn claim_of<'a>(&self, lease: &'a Lease) -> Result<&'a Arc<Claim>, StoreError> {
        let guard = lease
            .guard::<Guard>()
            .filter(|guard| Arc::ptr_eq(&guard.held.database, &self.thread.database));
        guard
            .map(|guard| &guard.held.claim)
            .ok_or_else(|| StoreError::Conflict(lease.run().clone()))
    }
}

#[async_trait]
impl StateStore for PostgresStore {
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        let claim = Arc::new(Claim::new(run, self.random()?, self.lease));
        let (held, contested) = self.thread.run(|database| database.claim(claim)).await?;
        let lease = Lease::new(
            run.clone(),
            Guard {
                held,
                _thread: self.thread.clone(),
            },
        );
        Ok(if contested { lease.contested() } else { lease })
    }

    async fn append(
        &self,
        lease: &Lease,
        records: Vec<Record>,
        durability: Durability,
    ) -> Result<(), StoreError> {
        let claim = self.claim_of(lease)?;
        let database = &self.thread.database;
        let admitted = database
            .backlog
            .admit(records)
            .await
            .map_err(|error| database.error(error))?;
        let is_first = claim.tail.lock().extend(admitted)?;
        if is_first {
            database.tell(Work::Write(claim.clone()));
        }
        if durability == Durability::Synced {
            database.sync(claim).await
        } else {
            Ok(())
        }
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        self.read_range(run, 0..u64::MAX).await
    }

    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        self.thread.database.catch_up(Some(run)).await?;
        let run = run.clone();
        self.thread
            .run(|it| async move { it.pool.retry(|db| runs::read(db, &run, &seqs)).await })
            .await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        self.thread.database.catch_up(None).await?;
        let query = query.clone();
        self.thread
            .run(|it| async move { it.pool.retry(|db| runs::list(db, &query)).await })
            .await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        let (json, _) = encode(&mail).map_err(|error| self.thread.database.error(error))?;
        self.thread.database.catch_up(Some(run)).await?;
        let run = run.clone();
        let nonce = self.random()?;
        self.thread
            .run(|it| async move { it.pool.retry(|db| mail::post(db, &run, nonce, &json)).await })
            .await
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        if self
            .thread
            .database
            .mail_pollers
            .count(run)
            .await
            .is_some_and(|count| count <= skip)
        {
            return Ok(Vec::new());
        }
        let run = run.clone();
        self.thread
            .run(|it| async move { it.pool.retry(|db| mail::inbox(db, &run, skip)).await })
            .await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.thread
            .database
            .ask(Work::Remove(self.claim_of(lease)?.clone()))
            .await
    }
}
