//! A store in PostgreSQL.

mod address;
pub(crate) mod database;
pub(crate) mod format;
pub(crate) mod link;
mod mail;
mod owners;
mod runs;
mod settings;
mod shortcut;
mod tls;
mod writer;

use std::{ops::Range, sync::Arc, time::Duration};

use harness_core::{
    RunId, StateStore, async_trait,
    family::{lock, random},
    journal::Record,
    store::{Durability, Lease, Mail, Query, RunSummary, StoreError},
};

use crate::journal::encode;
use address::Address;
use database::{Hold, Open};
use owners::Claim;
use writer::Work;

pub use settings::PostgresSettings;

/// Long enough for a server to restart, and short enough for a wrong address to be reported.
const CONNECTING: Duration = Duration::from_secs(5);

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
#[derive(Clone)]
pub struct PostgresStore {
    pub(crate) open: Arc<Open>,
    lease: Duration,
}

/// What a lease holds. The release is queued before the thread is let go.
struct Guard {
    hold: Hold,
    _open: Arc<Open>,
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
        let opened =
            tokio::task::spawn_blocking(move || Self::at(Address::parse(&url).map_err(StoreError::Failed)?)).await;
        opened.map_err(|error| StoreError::Failed(error.to_string()))?
    }

    fn at(address: Address) -> Result<Self, StoreError> {
        let open = Open::start(&address).map_err(|fault| fault.of(&address.name))?;
        let (database, (answer, migrated)) = (open.database.clone(), std::sync::mpsc::channel());
        open.database.runtime.spawn(async move {
            answer.send(database.link.retry_for(CONNECTING, |db| format::migrate(db, &address.schema)).await)
        });
        migrated.recv().map_err(|_| open.database.stopped())?.map_err(|fault| open.database.error(fault))?;
        Ok(Self { open: Arc::new(open), lease: Duration::from_secs(30) })
    }

    /// How long a run stays with an owner that has died, stalled or lost the server: 30 seconds by default, and from
    /// a tenth of a second to a day. A living owner renews its lease at each append, and three times in each length.
    #[must_use]
    pub fn lease(self, length: Duration) -> Self {
        Self { lease: length.clamp(Duration::from_millis(100), Duration::from_secs(24 * 3600)), ..self }
    }

    fn claim_of<'a>(&self, lease: &'a Lease) -> Result<&'a Arc<Claim>, StoreError> {
        let guard = lease.guard::<Guard>().filter(|guard| Arc::ptr_eq(&guard.hold.database, &self.open.database));
        guard.map(|guard| &guard.hold.claim).ok_or_else(|| StoreError::Conflict(lease.run().clone()))
    }
}

#[async_trait]
impl StateStore for PostgresStore {
    async fn claim(&self, run: &RunId) -> Result<Lease, StoreError> {
        let claim = Arc::new(Claim::new(run, self.lease));
        let (hold, contested) = self.open.run(|database| database.claim(claim)).await?;
        let lease = Lease::new(run.clone(), Guard { hold, _open: self.open.clone() });
        Ok(if contested { lease.contested() } else { lease })
    }

    async fn append(&self, lease: &Lease, records: Vec<Record>, durability: Durability) -> Result<(), StoreError> {
        let (claim, database) = (self.claim_of(lease)?, &self.open.database);
        let admitted = database.backlog.admit(records).await.map_err(|fault| database.error(fault))?;
        let is_first = lock(&claim.tail).extend(admitted)?;
        if is_first {
            database.tell(Work::Write(claim.clone()));
        }
        if durability == Durability::Synced { database.sync(claim).await } else { Ok(()) }
    }

    async fn read(&self, run: &RunId) -> Result<Vec<Record>, StoreError> {
        self.read_range(run, 0..u64::MAX).await
    }

    async fn read_range(&self, run: &RunId, seqs: Range<u64>) -> Result<Vec<Record>, StoreError> {
        self.open.database.catch_up(Some(run)).await?;
        let run = run.clone();
        self.open.run(|it| async move { it.link.retry(|db| runs::read(db, &run, &seqs)).await }).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<RunSummary>, StoreError> {
        self.open.database.catch_up(None).await?;
        let query = query.clone();
        self.open.run(|it| async move { it.link.retry(|db| runs::list(db, &query)).await }).await
    }

    async fn post(&self, run: &RunId, mail: Mail) -> Result<u64, StoreError> {
        let (json, _) = encode(&mail).map_err(|fault| self.open.database.error(fault))?;
        self.open.database.catch_up(Some(run)).await?;
        let (run, nonce) = (run.clone(), random() as i64);
        self.open.run(|it| async move { it.link.retry(|db| mail::post(db, &run, nonce, &json)).await }).await
    }

    async fn inbox(&self, run: &RunId, skip: u64) -> Result<Vec<Mail>, StoreError> {
        if self.open.database.counters.count(run).await.is_some_and(|count| count <= skip) {
            return Ok(Vec::new());
        }
        let run = run.clone();
        self.open.run(|it| async move { it.link.retry(|db| mail::inbox(db, &run, skip)).await }).await
    }

    async fn remove(&self, lease: &Lease) -> Result<(), StoreError> {
        self.open.database.ask(Work::Remove(self.claim_of(lease)?.clone())).await
    }
}

impl std::fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.open.database.name).finish()
    }
}
