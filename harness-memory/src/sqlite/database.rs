//! One open database, shared by every store in this process that names its file.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{Arc, Weak, mpsc},
    thread::JoinHandle,
};

use harness_core::{RunId, store::StoreError};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{Semaphore, oneshot};

use super::{
    error::{DbError, Result},
    file::{self, Identity},
    owners::Owner,
    writer::{Job, Work, Writer},
};
use crate::journal::Backlog;

const READERS: usize = 4;

static OPEN: Mutex<Vec<Weak<Database>>> = Mutex::new(Vec::new());

pub(super) struct Database {
    identity: Identity,
    pub(super) owner: Owner,
    /// The runs that have a lease in this process.
    pub(super) owned: Mutex<HashSet<RunId>>,
    /// How many records and messages of each long run this process has verified.
    pub(super) verified: Mutex<HashMap<RunId, (u64, u64)>>,
    pub(super) backlog: Backlog,
    reading: Arc<Semaphore>,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Arc<Self>> {
        let mut open = OPEN.lock();
        file::create(path)?;
        let identity = file::identify(path)?;
        open.retain(|database| database.strong_count() > 0);
        if let Some(known) = open
            .iter()
            .filter_map(Weak::upgrade)
            .find(|known| known.identity == identity)
        {
            return Ok(known);
        }
        let owner = Owner::new(&identity.path)?;
        let writer = Writer::new(
            file::open(&identity.path, &file::RUNS)?,
            identity.clone(),
            owner.clone(),
        );
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("harness-sqlite".into())
            .spawn(|| writer.serve(queue))?;
        let database = Arc::new(Self {
            identity,
            owner,
            owned: Mutex::default(),
            verified: Mutex::default(),
            backlog: Backlog::new(),
            reading: Arc::new(Semaphore::new(READERS)),
            idle_readers: Mutex::default(),
            writer: Some((jobs, thread)),
        });
        open.push(Arc::downgrade(&database));
        Ok(database)
    }

    pub(super) fn path(&self) -> &Path {
        &self.identity.path
    }

    fn stopped(&self) -> StoreError {
        DbError::Failed("the store's thread has stopped".into()).at(self.path())
    }

    fn send(&self, job: Job) {
        let Some((jobs, thread)) = &self.writer else {
            return;
        };
        let urgent = job.is_urgent();
        if jobs.send(job).is_ok() && urgent {
            thread.thread().unpark();
        }
    }

    /// Queues work for the writer, and does not wait for it.
    pub(super) fn tell(&self, work: Work) {
        self.send(Job { work, answer: None });
    }

    pub(super) async fn ask(&self, work: Work) -> Result<u64, StoreError> {
        let (answer, outcome) = oneshot::channel();
        self.send(Job {
            work,
            answer: Some(answer),
        });
        outcome.await.map_err(|_| self.stopped())?
    }

    /// Like [`read`](Self::read), but it sees the records that are queued now, and checks the file's format.
    pub(super) async fn read_latest<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        if !self.backlog.is_empty() {
            self.ask(Work::CatchUp).await?;
        }
        self.read(|db| file::check_format(db, &file::RUNS).and_then(|_| query(db)))
            .await
    }

    /// Runs a query on one snapshot of the database, on a blocking thread.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let permit = self
            .reading
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| self.stopped())?;
        let database = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let idle = database.idle_readers.lock().pop();
            let db = idle.map_or_else(
                || file::connect(database.path(), OpenFlags::SQLITE_OPEN_READ_ONLY),
                Ok,
            )?;
            db.prepare_cached("BEGIN")?.execute([])?;
            let found = query(&db);
            if db
                .prepare_cached("ROLLBACK")
                .and_then(|mut end| end.execute([]))
                .is_ok()
            {
                database.idle_readers.lock().push(db);
            }
            found
        });
        task.await
            .map_err(|_| self.stopped())?
            .map_err(|error| error.at(self.path()))
    }
}

/// Writes what is queued. The writer's connection closes last, which checkpoints the write-ahead log.
impl Drop for Database {
    fn drop(&mut self) {
        self.idle_readers.lock().clear();
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
