//! The writer thread. All jobs that are queued when it wakes share one transaction (group commit).

use std::{
    collections::HashSet,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use harness_core::{RunId, store::StoreError};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    error::{DbError, Result},
    file::{self, Identity},
    mail,
    owners::{Lock, Owner},
    records, runs,
};
use crate::journal::{LINGER, Tail};

/// How soon a release that could not be written is tried again.
const RELEASE_RETRY: Duration = Duration::from_millis(250);

pub(super) type SharedTail = Arc<Mutex<Tail>>;

pub(super) enum Work {
    /// Answers 1 if the claim is contested.
    Claim(SharedTail),
    Write {
        tail: SharedTail,
        sync: bool,
    },
    /// Answers with the position.
    Post(RunId, String),
    Remove(SharedTail),
    Release(RunId),
    /// Answers once all that came before it is written.
    CatchUp,
}

pub(super) struct Job {
    pub(super) work: Work,
    pub(super) answer: Option<oneshot::Sender<Result<u64, StoreError>>>,
}

impl Job {
    pub(super) fn is_urgent(&self) -> bool {
        !matches!(self.work, Work::Write { sync: false, .. })
    }
}

pub(super) struct Writer {
    db: Connection,
    file: Identity,
    owner: Owner,
    lock: Option<Lock>,
    syncing: bool,
    /// Runs whose release could not be written yet.
    unreleased: HashSet<RunId>,
    /// The backlog permits of the records in the open transaction.
    permits: Vec<OwnedSemaphorePermit>,
}

impl Writer {
    pub(super) fn new(db: Connection, file: Identity, owner: Owner) -> Self {
        Self {
            db,
            file,
            owner,
            lock: None,
            syncing: true,
            unreleased: HashSet::new(),
            permits: Vec::new(),
        }
    }

    pub(super) fn serve(mut self, jobs: Receiver<Job>) {
        loop {
            let first = match jobs.recv_timeout(if self.unreleased.is_empty() {
                Duration::MAX
            } else {
                RELEASE_RETRY
            }) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut group: Vec<_> = first.into_iter().chain(jobs.try_iter()).collect();
            if !group.iter().any(Job::is_urgent) {
                std::thread::park_timeout(LINGER);
                group.extend(jobs.try_iter());
            }
            self.run_group(group);
        }
        if let Some(lock) = self.lock.take().filter(|_| self.unreleased.is_empty()) {
            lock.remove();
        }
    }

    fn run_group(&mut self, group: Vec<Job>) {
        let outcomes = match self.commit(&group) {
            Ok(outcomes) => {
                self.unreleased.clear();
                outcomes
            }
            Err(error) => {
                let _ = self.db.execute_batch("ROLLBACK");
                let error = error.at(&self.file.path);
                group
                    .iter()
                    .map(|job| self.abandon(&job.work, &error))
                    .collect()
            }
        };
        self.permits.clear();
        for (job, outcome) in group.into_iter().zip(outcomes) {
            job.answer.map(|answer| answer.send(outcome));
        }
    }

    /// A job that is refused has written nothing and fails alone. Any other error fails the whole group.
    fn commit(&mut self, group: &[Job]) -> Result<Vec<Result<u64, StoreError>>> {
        if self.unreleased.is_empty() && group.iter().all(|job| matches!(job.work, Work::CatchUp)) {
            return Ok(vec![Ok(0); group.len()]);
        }
        let sync = group
            .iter()
            .any(|job| matches!(job.work, Work::Write { sync: true, .. } | Work::Post(..)));
        self.file.require_in_place()?;
        if sync != self.syncing {
            // In WAL mode the two differ only in the sync at each commit, which covers all earlier commits too.
            self.db.execute_batch(if sync {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
            self.syncing = sync;
        }
        self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        file::check_format(&self.db, &file::RUNS)?;
        self.unreleased
            .iter()
            .try_for_each(|run| self.owner.release(&self.db, run))?;
        let mut outcomes = Vec::with_capacity(group.len());
        for job in group {
            outcomes.push(match self.perform(&job.work) {
                Err(DbError::Refused(error)) => self.abandon(&job.work, &error),
                outcome => Ok(outcome?),
            });
        }
        self.db.prepare_cached("COMMIT")?.execute([])?;
        Ok(outcomes)
    }

    fn perform(&mut self, work: &Work) -> Result<u64> {
        let Self { db, owner, .. } = self;
        match work {
            Work::Claim(tail) => {
                let run = tail.lock().summary.run.clone();
                let contested = owner.claim(db, &run, &mut self.lock)?;
                if let Some(stored) = runs::find(db, &run)? {
                    tail.lock().summary = stored.summary;
                }
                return Ok(contested.into());
            }
            Work::Write { tail, sync } => {
                let (summary, unwritten) = {
                    let mut tail = tail.lock();
                    if let Some(error) = &tail.failure {
                        return Err(DbError::Refused(error.clone()));
                    }
                    self.permits.append(&mut tail.permits);
                    (tail.summary.clone(), std::mem::take(&mut tail.unwritten))
                };
                let before = db.total_changes();
                owner.fence(db, &summary.run)?;
                records::append(db, &summary, &unwritten)?;
                if *sync && db.total_changes() == before {
                    owner.touch(db, &summary.run)?;
                }
            }
            Work::Post(run, json) => return mail::post(db, run, json),
            Work::Remove(tail) => {
                let run = tail.lock().summary.run.clone();
                owner.fence(db, &run)?;
                runs::remove(db, &run)?;
                owner.forget_displaced(db, &run)?;
                tail.lock().restart();
            }
            Work::Release(run) => owner.release(db, run)?,
            Work::CatchUp => {}
        }
        Ok(0)
    }

    /// Cleans up after a job that failed, and returns its outcome.
    fn abandon(&mut self, work: &Work, error: &StoreError) -> Result<u64, StoreError> {
        match work {
            Work::Write { tail, .. } | Work::Remove(tail) => return Err(tail.lock().fail(error)),
            // With no lock, this process never had a claim.
            Work::Release(run) if self.lock.is_some() => drop(self.unreleased.insert(run.clone())),
            Work::CatchUp => return Ok(0),
            Work::Claim(_) | Work::Post(..) | Work::Release(_) => {}
        }
        Err(error.clone())
    }
}
