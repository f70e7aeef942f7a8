//! One open database: its connections, the thread that serves them, and the runs that it holds.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
    thread::JoinHandle,
    time::Duration,
};

use harness_core::{RunId, family::lock, store::StoreError};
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
    link::Link,
    mail::Counters,
    owners::Claim,
    shortcut::Shortcut,
    writer::{Job, Work, Writer},
};
use crate::{
    fault::{Fault, Result},
    journal::{Backlog, HANDOVER},
};

/// With the writer's and the one that counts mail, a store has eight connections at most.
const POOLED: usize = 6;

/// How long a store that is dropped waits to write what is queued and to give its runs up.
const CLOSING: Duration = Duration::from_secs(10);

pub(crate) struct Database {
    pub(crate) name: String,
    pub(crate) link: Link,
    pub(crate) runtime: Handle,
    pub(super) backlog: Backlog,
    /// The runs that have a claim here, until its release is written.
    claims: Mutex<HashMap<RunId, Arc<Claim>>>,
    jobs: UnboundedSender<Job>,
    pub(super) counters: Counters,
    pub(super) shortcut: Shortcut,
}

/// Keeps the database's thread running. It has a runtime of its own, so that leases are renewed while the
/// application's is busy, and given up after that one has shut down. No task on it may hold this.
pub(crate) struct Open {
    pub(crate) database: Arc<Database>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Open {
    pub(super) fn start(address: &Address) -> Result<Self> {
        let failed = |why: std::io::Error| Fault::Failed(format!("cannot start the store's thread: {why}"));
        let (link, writing) = (Link::new(address, POOLED)?, Link::dedicated(address)?);
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (jobs, queue) = mpsc::unbounded_channel();
        let database = Arc::new(Database {
            name: address.name.clone(),
            link,
            runtime: runtime.handle().clone(),
            backlog: Backlog::new(),
            claims: Mutex::default(),
            jobs,
            counters: Counters::new(address.clone()),
            shortcut: Shortcut::default(),
        });
        runtime.spawn(Writer { database: database.clone(), link: writing }.serve(queue));
        let ((stop, stopped), closing) = (oneshot::channel(), database.clone());
        let serve = move || {
            runtime.block_on(async {
                let _ = stopped.await;
                let _ = timeout(CLOSING, closing.close()).await;
            });
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("harness-postgres".into()).spawn(serve).map_err(failed)?;
        Ok(Self { database, thread: Some((stop, thread)) })
    }

    /// Runs `work` on the database's thread, to its end even if the caller stops waiting.
    pub(super) async fn run<T, F>(&self, work: impl FnOnce(Arc<Database>) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let database = &self.database;
        let done = database.runtime.spawn(work(database.clone())).await;
        done.map_err(|_| database.stopped())?.map_err(|fault| database.error(fault))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A claim that is renewed while this lives. Its release is queued behind its records.
pub(super) struct Hold {
    pub(super) database: Arc<Database>,
    pub(super) claim: Arc<Claim>,
    renewal: AbortHandle,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.renewal.abort();
        self.database.tell(Work::Release(self.claim.clone()));
        self.claim.ended.store(true, SeqCst);
    }
}

impl Database {
    pub(crate) fn error(&self, fault: Fault) -> StoreError {
        fault.of(&self.name)
    }

    pub(super) fn stopped(&self) -> StoreError {
        self.error(Fault::Failed("the store's thread has stopped".into()))
    }

    /// Queues work for the writer, and does not wait for it.
    pub(super) fn tell(&self, work: Work) {
        let _ = self.jobs.send(Job { work, answer: None });
    }

    pub(super) async fn ask(&self, work: Work) -> Result<(), StoreError> {
        let (answer, outcome) = oneshot::channel();
        let _ = self.jobs.send(Job { work, answer: Some(answer) });
        outcome.await.map_err(|_| self.stopped())?
    }

    /// Waits until the claim's records are on the server's disk.
    pub(super) async fn sync(&self, claim: &Arc<Claim>) -> Result<(), StoreError> {
        let is_alone = lock(&self.claims).len() == 1;
        match is_alone.then(|| self.counters.link()).flatten() {
            Some(link) if self.shortcut.write(&link, claim).await => Ok(()),
            _ => self.ask(Work::Write(claim.clone())).await,
        }
    }

    /// Waits until the records that are queued now, for one run or for all, can be read.
    pub(super) async fn catch_up(&self, run: Option<&RunId>) -> Result<(), StoreError> {
        if !self.backlog.is_empty() && run.is_none_or(|run| lock(&self.claims).contains_key(run)) {
            self.ask(Work::CatchUp).await?;
        }
        Ok(())
    }

    /// Takes a run, and says whether it is contested.
    pub(super) async fn claim(self: Arc<Self>, claim: Arc<Claim>) -> Result<(Hold, bool)> {
        if lock(&self.claims).get(&claim.run).is_some_and(|last| last.ended.load(SeqCst)) {
            self.ask(Work::CatchUp).await.map_err(Fault::Refused)?;
        }
        match lock(&self.claims).entry(claim.run.clone()) {
            Entry::Occupied(_) => return Err(Fault::Refused(StoreError::Busy(claim.run.clone()))),
            Entry::Vacant(place) => drop(place.insert(claim.clone())),
        }
        let mut pauses = HANDOVER.into_iter();
        let taken = loop {
            match (self.link.retry(|db| claim.take(db)).await, pauses.next()) {
                (Err(Fault::Refused(_)), Some(pause)) => sleep(pause).await,
                (Err(fault @ (Fault::Refused(_) | Fault::Foreign(_))), _) => {
                    self.forget(&claim);
                    return Err(fault);
                }
                (taken, _) => break taken,
            }
        };
        // A claim that failed may have been granted all the same, so it is released like any other.
        let renewal = tokio::spawn(self.clone().renew(claim.clone())).abort_handle();
        let hold = Hold { database: self, claim, renewal };
        Ok((hold, taken?))
    }

    async fn renew(self: Arc<Self>, claim: Arc<Claim>) {
        loop {
            sleep(claim.lease / 3).await;
            let _ = self.ask(Work::Write(claim.clone())).await;
        }
    }

    pub(super) fn forget(&self, claim: &Claim) {
        lock(&self.claims).remove(&claim.run);
    }

    /// Waits for the last releases, including that of a claim whose caller has stopped waiting for it.
    async fn close(&self) {
        while self.ask(Work::CatchUp).await.is_ok() && !lock(&self.claims).is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    }
}
