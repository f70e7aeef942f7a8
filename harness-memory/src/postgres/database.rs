//! One open database: its connections, the thread that serves them, and the runs that it holds.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, atomic::Ordering::SeqCst},
    thread::JoinHandle,
    time::Duration,
};

use harness_core::{RunId, store::StoreError};
use parking_lot::Mutex;
use tokio::{
    runtime::{self, Handle},
    sync::{
        mpsc::{self, UnboundedSender},
        oneshot,
    },
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{
    address::Address,
    direct_commit::DirectCommit,
    mail::MailPollers,
    owners::Claim,
    pool::Pool,
    writer::{Job, Work, Writer},
};
use crate::{
    error::{DbError, Result},
    journal::{Backlog, HANDOVER_BACKOFF},
};

/// With the writer's connection and the mail poller's, a store has at most eight.
const POOL_SIZE: usize = 6;

/// How long dropping a store waits to write what is queued and to release its runs.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Database {
    pub(crate) name: String,
    pub(crate) pool: Pool,
    pub(crate) runtime: Handle,
    pub(super) backlog: Backlog,
    /// The runs that have a claim here, until its release is written.
    claims: Mutex<HashMap<RunId, Arc<Claim>>>,
    jobs: UnboundedSender<Job>,
    pub(super) mail_pollers: MailPollers,
    pub(super) direct_commit: DirectCommit,
}

/// Owns the database's thread. That thread has its own runtime, so leases are renewed while the application's runtime
/// is busy, and released after it has shut down. A task on the thread must not hold this, or dropping it would
/// deadlock.
pub(crate) struct StoreThread {
    pub(crate) database: Arc<Database>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl StoreThread {
    pub(super) fn start(address: &Address) -> Result<Self> {
        let failed = |why: std::io::Error| {
            DbError::Failed(format!("cannot start the store's thread: {why}"))
        };
        let pool = Pool::new(address, POOL_SIZE)?;
        let writing = Pool::dedicated(address)?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(failed)?;
        let (jobs, queue) = mpsc::unbounded_channel();
        let database = Arc::new(Database {
            name: address.name.clone(),
            pool,
            runtime: runtime.handle().clone(),
            backlog: Backlog::new(),
            claims: Mutex::default(),
            jobs,
            mail_pollers: MailPollers::new(address.clone()),
            direct_commit: DirectCommit::default(),
        });
        runtime.spawn(
            Writer {
                database: database.clone(),
                pool: writing,
            }
            .serve(queue),
        );
        let (stop, stopped) = oneshot::channel();
        let closing = database.clone();
        let serve = move || {
            runtime.block_on(async {
                let _ = stopped.await;
                let _ = timeout(CLOSE_TIMEOUT, closing.close()).await;
            });
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new()
            .name("harness-postgres".into())
            .spawn(serve)
            .map_err(failed)?;
        Ok(Self {
            database,
            thread: Some((stop, thread)),
        })
    }

    /// Runs `work` on the database's thread, to its end even if the caller stops waiting.
    pub(super) async fn run<T, F>(
        &self,
        work: impl FnOnce(Arc<Database>) -> F,
    ) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let database = &self.database;
        let done = database.runtime.spawn(work(database.clone())).await;
        done.map_err(|_| database.stopped())?
            .map_err(|error| database.error(error))
    }
}

impl Drop for StoreThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A claim that is renewed until this is dropped. Its release is then queued after its records.
pub(super) struct HeldClaim {
    pub(super) database: Arc<Database>,
    pub(super) claim: Arc<Claim>,
    renewal: AbortHandle,
}

impl Drop for HeldClaim {
    fn drop(&mut self) {
        self.renewal.abort();
        self.database.tell(Work::Release(self.claim.clone()));
        self.claim.ended.store(true, SeqCst);
    }
}

impl Database {
    pub(crate) fn error(&self, error: DbError) -> StoreError {
        error.named(&self.name)
    }

    pub(super) fn stopped(&self) -> StoreError {
        self.error(DbError::Failed("the store's thread has stopped".into()))
    }

    /// Queues work for the writer, and does not wait for it.
    pub(super) fn tell(&self, work: Work) {
        let _ = self.jobs.send(Job { work, answer: None });
    }

    pub(super) async fn ask(&self, work: Work) -> Result<(), StoreError> {
        let (answer, outcome) = oneshot::channel();
        let _ = self.jobs.send(Job {
            work,
            answer: Some(answer),
        });
        outcome.await.map_err(|_| self.stopped())?
    }

    /// Waits until the claim's records are on the server's disk.
    pub(super) async fn sync(&self, claim: &Arc<Claim>) -> Result<(), StoreError> {
        let is_alone = self.claims.lock().len() == 1;
        match is_alone.then(|| self.mail_pollers.pool()).flatten() {
            Some(pool) if self.direct_commit.write(&pool, claim).await => Ok(()),
            _ => self.ask(Work::Write(claim.clone())).await,
        }
    }

    /// Waits until the records that are queued now, for one run or for all, can be read.
    pub(super) async fn catch_up(&self, run: Option<&RunId>) -> Result<(), StoreError> {
        if !self.backlog.is_empty() && run.is_none_or(|run| self.claims.lock().contains_key(run)) {
            self.ask(Work::CatchUp).await?;
        }
        Ok(())
    }

    /// Takes a run, and says whether it is contested.
    pub(super) async fn claim(self: Arc<Self>, claim: Arc<Claim>) -> Result<(HeldClaim, bool)> {
        if self
            .claims
            .lock()
            .get(&claim.run)
            .is_some_and(|last| last.ended.load(SeqCst))
        {
            self.ask(Work::CatchUp).await.map_err(DbError::Refused)?;
        }
        match self.claims.lock().entry(claim.run.clone()) {
            Entry::Occupied(_) => {
                return Err(DbError::Refused(StoreError::Busy(claim.run.clone())));
            }
            Entry::Vacant(place) => drop(place.insert(claim.clone())),
        }
        let mut pauses = HANDOVER_BACKOFF.into_iter();
        let taken = loop {
            match (self.pool.retry(|db| claim.take(db)).await, pauses.next()) {
                (Err(DbError::Refused(_)), Some(pause)) => sleep(pause).await,
                (Err(error @ (DbError::Refused(_) | DbError::Incompatible(_))), _) => {
                    self.forget(&claim);
                    return Err(error);
                }
                (taken, _) => break taken,
            }
        };
        // A claim whose statement failed may still have been granted, so it is released like any other.
        let renewal = tokio::spawn(self.clone().renew(claim.clone())).abort_handle();
        let held = HeldClaim {
            database: self,
            claim,
            renewal,
        };
        Ok((held, taken?))
    }

    async fn renew(self: Arc<Self>, claim: Arc<Claim>) {
        loop {
            sleep(claim.lease / 3).await;
            let _ = self.ask(Work::Write(claim.clone())).await;
        }
    }

    pub(super) fn forget(&self, claim: &Claim) {
        self.claims.lock().remove(&claim.run);
    }

    /// Waits for the last releases, including that of a claim whose caller has stopped waiting for it.
    async fn close(&self) {
        while self.ask(Work::CatchUp).await.is_ok() && !self.claims.lock().is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    }
}
