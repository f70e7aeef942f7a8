//! The one thread that writes. Whatever is waiting when it wakes shares a transaction.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use harness_core::{RunId, family::lock, store::StoreError};
use rusqlite::Connection;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    fault::{Fault, Result},
    file::{self, Identity},
    mail,
    owners::{Lock, Owner},
    records, runs,
};
use crate::journal::{LINGER, Tail};

/// How soon a release that could not be written is tried again.
const RETRY: Duration = Duration::from_millis(250);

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
    /// Runs that were given up while the database could not be written.
    unreleased: HashSet<RunId>,
    /// The backlog that the open transaction holds.
    room: Vec<OwnedSemaphorePermit>,
}

impl Writer {
    pub(super) fn new(db: Connection, file: Identity, owner: Owner) -> Self {
        Self { db, file, owner, lock: None, syncing: true, unreleased: HashSet::new(), room: Vec::new() }
    }

    pub(super) fn serve(mut self, jobs: Receiver<Job>) {
        loop {
            let first = match jobs.recv_timeout(if self.unreleased.is_empty() { Duration::MAX } else { RETRY }) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut group: Vec<_> = first.into_iter().chain(jobs.try_iter()).collect();
            if !group.iter().any(Job::is_urgent) {
                std::thread::park_timeout(LINGER);
                group.extend(jobs.try_iter());
            }
            self.settle(group);
        }
        if let Some(lock) = self.lock.take().filter(|_| self.unreleased.is_empty()) {
            lock.remove();
        }
    }

    fn settle(&mut self, group: Vec<Job>) {
        let outcomes = match self.commit(&group) {
            Ok(outcomes) => {
                self.unreleased.clear();
                outcomes
            }
            Err(fault) => {
                let _ = self.db.execute_batch("ROLLBACK");
                let error = fault.at(&self.file.path);
                group.iter().map(|job| self.abandon(&job.work, &error)).collect()
            }
        };
        self.room.clear();
        for (job, outcome) in group.into_iter().zip(outcomes) {
            job.answer.map(|answer| answer.send(outcome));
        }
    }

    /// A job that is refused has written nothing and fails alone. Any other fault fails the group.
    fn commit(&mut self, group: &[Job]) -> Result<Vec<Result<u64, StoreError>>> {
        if self.unreleased.is_empty() && group.iter().all(|job| matches!(job.work, Work::CatchUp)) {
            return Ok(vec![Ok(0); group.len()]);
        }
        let sync = group.iter().any(|job| matches!(job.work, Work::Write { sync: true, .. } | Work::Post(..)));
        self.file.require_in_place()?;
        if sync != self.syncing {
            // In WAL mode the two differ only in the sync at each commit, which covers all earlier commits too.
            self.db.execute_batch(if sync { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" })?;
            self.syncing = sync;
        }
        self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        file::known_format(&self.db)?;
        self.unreleased.iter().try_for_each(|run| self.owner.release(&self.db, run))?;
        let mut outcomes = Vec::with_capacity(group.len());
        for job in group {
            outcomes.push(match self.perform(&job.work) {
                Err(Fault::Refused(error)) => self.abandon(&job.work, &error),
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
                let run = lock(tail).summary.run.clone();
                let contested = owner.claim(db, &run, &mut self.lock)?;
                if let Some(stored) = runs::find(db, &run)? {
                    lock(tail).summary = stored.summary;
                }
                return Ok(contested.into());
            }
            Work::Write { tail, sync } => {
                let (summary, unwritten) = {
                    let mut tail = lock(tail);
                    tail.failure.clone().map_or(Ok(()), |error| Err(Fault::Refused(error)))?;
                    self.room.append(&mut tail.room);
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
                let run = lock(tail).summary.run.clone();
                owner.fence(db, &run)?;
                runs::remove(db, &run)?;
                owner.forget_rivals(db, &run)?;
                lock(tail).restart();
            }
            Work::Release(run) => owner.release(db, run)?,
            Work::CatchUp => {}
        }
        Ok(0)
    }

    /// Deals with work that was not done, and gives its outcome.
    fn abandon(&mut self, work: &Work, error: &StoreError) -> Result<u64, StoreError> {
        match work {
            Work::Write { tail, .. } | Work::Remove(tail) => return Err(lock(tail).fail(error)),
            // With no lock, this process never had a claim.
            Work::Release(run) if self.lock.is_some() => drop(self.unreleased.insert(run.clone())),
            Work::CatchUp => return Ok(0),
            Work::Claim(_) | Work::Post(..) | Work::Release(_) => {}
        }
        Err(error.clone())
    }
}
