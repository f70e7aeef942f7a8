//! The writer task. All jobs that arrive during one commit share the next (group commit).

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use harness_core::store::{RunSummary, StoreError};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc::UnboundedReceiver, oneshot},
    time::{Instant, timeout_at},
};

use super::{
    database::Database,
    format::{self, FORMAT},
    owners::{self, Claim},
    pool::{Connection, Params, Pool, escaped},
};
use crate::{
    error::{DbError, Result},
    journal::{Encoded, LINGER},
};

/// How many runs share a statement.
const MAX_BATCH: usize = 500;

/// How soon a release that could not be written is tried again.
const RELEASE_RETRY: Duration = Duration::from_millis(250);

pub(super) enum Work {
    /// Writes the queued records and renews the lease. If none are queued, it renews only when a caller awaits the job.
    Write(Arc<Claim>),
    Remove(Arc<Claim>),
    Release(Arc<Claim>),
    /// Answers once all that came before it is written.
    CatchUp,
}

pub(super) struct Job {
    pub(super) work: Work,
    pub(super) answer: Option<oneshot::Sender<Result<(), StoreError>>>,
}

impl Job {
    fn is_urgent(&self) -> bool {
        self.answer.is_some() || !matches!(self.work, Work::Write(_))
    }
}

/// One run's part of a statement.
pub(super) struct Append {
    pub(super) claim: Arc<Claim>,
    /// The run with `records` in it.
    pub(super) after: RunSummary,
    pub(super) records: Vec<Encoded>,
    pub(super) _permits: Vec<OwnedSemaphorePermit>,
}

pub(super) struct Writer {
    pub(super) database: Arc<Database>,
    pub(super) pool: Pool,
}

impl Writer {
    pub(super) async fn serve(self, mut jobs: UnboundedReceiver<Job>) {
        let mut unreleased = Vec::new();
        loop {
            let mut group = Vec::new();
            if unreleased.is_empty() {
                jobs.recv_many(&mut group, usize::MAX).await;
            }
            let until = Instant::now()
                + if group.is_empty() {
                    RELEASE_RETRY
                } else {
                    LINGER
                };
            let mut seen = 0;
            while !group.iter().skip(seen).any(Job::is_urgent) && Instant::now() < until {
                seen = group.len();
                let _ = timeout_at(until, jobs.recv_many(&mut group, usize::MAX)).await;
            }
            let _turn = self.database.direct_commit.wait().await;
            self.run_group(group, &mut unreleased).await;
        }
    }

    async fn run_group(&self, group: Vec<Job>, unreleased: &mut Vec<Arc<Claim>>) {
        let mut appends = Vec::new();
        let mut seen = HashSet::new();
        let mut failures = HashMap::new();
        for job in &group {
            let Work::Write(claim) = &job.work else {
                continue;
            };
            let mut tail = claim.tail.lock();
            if let Some(error) = &tail.failure {
                failures.insert(claim.token, error.clone());
            } else if (job.answer.is_some() || !tail.permits.is_empty()) && seen.insert(claim.token)
            {
                let records = std::mem::take(&mut tail.unwritten);
                let _permits = std::mem::take(&mut tail.permits);
                appends.push(Append {
                    claim: claim.clone(),
                    after: tail.summary.clone(),
                    records,
                    _permits,
                });
            }
        }
        appends.sort_unstable_by_key(|append| append.claim.id());
        self.write(&appends, &mut failures).await;
        drop(appends);

        let mut waiting = Vec::new();
        for Job { work, answer } in group {
            let outcome = match work {
                Work::Write(claim) => failures.get(&claim.token).cloned().map_or(Ok(()), Err),
                Work::Remove(claim) => self.remove(&claim).await,
                Work::Release(claim) => {
                    unreleased.push(claim);
                    continue;
                }
                Work::CatchUp => {
                    waiting.extend(answer);
                    continue;
                }
            };
            answer.map(|answer| answer.send(outcome));
        }
        self.release(unreleased).await;
        waiting
            .into_iter()
            .for_each(|answer| drop(answer.send(Ok(()))));
    }

    async fn write(&self, appends: &[Append], failures: &mut HashMap<i64, StoreError>) {
        let mut fail = |append: &Append, error: StoreError| {
            // A renewal that fails has lost nothing.
            if !append.records.is_empty() || matches!(error, StoreError::Conflict(_)) {
                append.claim.tail.lock().fail(&error);
            }
            failures.insert(append.claim.token, error);
        };
        let mut batches = Vec::from_iter(appends.chunks(MAX_BATCH));
        while let Some(batch) = batches.pop() {
            match self.pool.retry(|db| commit(db, batch)).await {
                Ok(refused) => refused
                    .into_iter()
                    .for_each(|it| fail(it, self.database.error(it.claim.superseded()))),
                // Split the batch, so that one run's rejected records do not fail the others.
                Err(DbError::Failed(_)) if batch.len() > 1 => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)))
                }
                Err(error) => {
                    let others = if matches!(error, DbError::Failed(_)) {
                        Vec::new()
                    } else {
                        std::mem::take(&mut batches)
                    };
                    let error = self.database.error(error);
                    others
                        .into_iter()
                        .flatten()
                        .chain(batch)
                        .for_each(|append| fail(append, error.clone()));
                }
            }
        }
    }

    async fn remove(&self, claim: &Claim) -> Result<(), StoreError> {
        let removed = self.pool.retry(|db| claim.remove(db)).await;
        let mut tail = claim.tail.lock();
        removed
            .map(|()| tail.restart())
            .map_err(|error| tail.fail(&self.database.error(error)))
    }

    /// Releases claims. Those that fail for a transient reason stay in `claims`. After any other failure their leases
    /// expire.
    async fn release(&self, claims: &mut Vec<Arc<Claim>>) {
        while !claims.is_empty() {
            let rest = claims.len().saturating_sub(MAX_BATCH);
            if let Err(DbError::Transient(_)) = self
                .pool
                .retry(|db| owners::release(db, &claims[rest..]))
                .await
            {
                return;
            }
            claims
                .drain(rest..)
                .for_each(|claim| self.database.forget(&claim));
        }
    }
}

/// Writes the batch, and returns those whose claims have been superseded.
async fn commit(db: Connection, batch: &[Append]) -> Result<Vec<&Append>> {
    let refused = advance(&db, batch.iter().collect(), true).await?;
    if refused.is_empty() {
        return Ok(refused);
    }
    format::check(&db).await?;
    // An earlier attempt may have been committed and its answer lost. Then the journal has its new length already.
    advance(&db, refused, false).await
}

/// Runs the append statement. It returns the appends whose token or journal length did not match, which changed
/// nothing.
pub(super) async fn advance<'a>(
    db: &Connection,
    mut appends: Vec<&'a Append>,
    with_records: bool,
) -> Result<Vec<&'a Append>> {
    fn each<'a, T>(appends: &[&'a Append], value: impl Fn(&'a Append) -> T) -> Vec<T> {
        appends.iter().copied().map(value).collect()
    }
    let added = |append: &'a Append| {
        if with_records {
            &append.records[..]
        } else {
            &[]
        }
    };
    let records = || {
        appends.iter().flat_map(|append| {
            added(append)
                .iter()
                .map(|record| (append.claim.id(), record))
        })
    };
    let (runs, seqs, times, events): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = records()
        .map(|(run, record)| (run, record.seq as i64, record.at as i64, &record.json))
        .collect();
    let params: Params = &[
        &each(&appends, |it| it.claim.id()),
        &each(&appends, |it| it.claim.token),
        &each(&appends, |it| {
            it.after.records as i64 - added(it).len() as i64
        }),
        &each(&appends, |it| it.after.records as i64),
        &each(&appends, |it| it.after.status.as_str()),
        &each(&appends, |it| escaped(&it.after.objective)),
        &each(&appends, |it| it.after.scope.as_deref().map(escaped)),
        &each(&appends, |it| it.after.created as i64),
        &each(&appends, |it| it.after.updated as i64),
        &each(&appends, |it| it.claim.lease.as_secs_f64()),
        &runs,
        &seqs,
        &times,
        &events,
        &FORMAT,
    ];
    let sql = if appends.len() == 1 {
        include_str!("append-one.sql")
    } else {
        include_str!("append.sql")
    };
    let rows = db.rows(sql, params).await?;
    let advanced: HashSet<i64> = rows
        .iter()
        .map(|row| row.try_get(0))
        .collect::<Result<_, _>>()?;
    appends.retain(|append| !advanced.contains(&append.claim.id()));
    Ok(appends)
}
