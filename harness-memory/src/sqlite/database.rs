//! One open database, shared by every store in this process that names its file.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{Arc, Mutex, Weak, mpsc},
    thread::JoinHandle,
};

use harness_core::{RunId, family::lock, store::StoreError};
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{Semaphore, oneshot};

use super::{
    fault::{Fault, Result},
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
    /// How many records and messages of each long run this process has found sound.
    pub(super) sound: Mutex<HashMap<RunId, (u64, u64)>>,
    pub(super) backlog: Backlog,
    reading: Arc<Semaphore>,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Arc<Self>> {
        let mut open = lock(&OPEN);
        file::create(path)?;
        let identity = file::identify(path)?;
        open.retain(|database| database.strong_count() > 0);
        if let Some(known) = open.iter().filter_map(Weak::upgrade).find(|known| known.identity == identity) {
            return Ok(known);
        }
        let owner = Owner::new(&identity.path);
        let writer = Writer::new(file::open(&identity.path)?, identity.clone(), owner.clone());
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("harness-sqlite".into()).spawn(|| writer.serve(queue))?;
        let database = Arc::new(Self {
            identity,
            owner,
            owned: Mutex::default(),
            sound: Mutex::default(),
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
        Fault::Failed("the store's thread has stopped".into()).at(self.path())
    }

    fn send(&self, job: Job) {
        let Some((jobs, thread)) = &self.writer else { return };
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
        self.send(Job { work, answer: Some(answer) });
        outcome.await.map_err(|_| self.stopped())?
    }

    /// Waits until the records that are queued now can be read.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        if !self.backlog.is_empty() {
            self.ask(Work::CatchUp).await?;
        }
        Ok(())
    }

    /// Looks at one snapshot of the database, off the async threads.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.reading.clone().acquire_owned().await.map_err(|_| self.stopped())?;
        let database = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let idle = lock(&database.idle_readers).pop();
            let db = idle.map_or_else(|| file::connect(database.path(), OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
            db.prepare_cached("BEGIN")?.execute([])?;
            let found = look(&db);
            if db.prepare_cached("ROLLBACK").and_then(|mut end| end.execute([])).is_ok() {
                lock(&database.idle_readers).push(db);
            }
            found
        });
        task.await.map_err(|_| self.stopped())?.map_err(|fault| fault.at(self.path()))
    }
}

/// Writes what is queued. The writer's connection closes last, and so moves the log into the file.
impl Drop for Database {
    fn drop(&mut self) {
        lock(&self.idle_readers).clear();
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
