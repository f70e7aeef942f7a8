//! Who owns which run, across machines.
//!
//! A claim puts a random token in the run's row, and every write names it. The token can be replaced once its lease
//! has expired by the server's clock. Each statement is a whole transaction, so an owner that stalls holds no lock.

use std::{
    sync::{OnceLock, atomic::AtomicBool},
    time::Duration,
};

use harness_core::{RunId, store::StoreError};
use parking_lot::Mutex;
use tokio_postgres::SimpleQueryMessage::CommandComplete;

use super::{
    format,
    pool::{Connection, escaped},
    runs,
};
use crate::{
    error::{DbError, Result},
    journal::Tail,
};

/// One claim on one run.
pub(super) struct Claim {
    pub(super) run: RunId,
    pub(super) token: i64,
    pub(super) lease: Duration,
    /// The run's row, once the claim is granted.
    id: OnceLock<i64>,
    pub(super) tail: Mutex<Tail>,
    /// Whether its lease has been dropped.
    pub(super) ended: AtomicBool,
}

impl Claim {
    pub(super) fn new(run: &RunId, token: i64, lease: Duration) -> Self {
        let tail = Tail::new(run).into();
        Self {
            run: run.clone(),
            token,
            lease,
            id: OnceLock::new(),
            tail,
            ended: false.into(),
        }
    }

    pub(super) fn id(&self) -> i64 {
        self.id.get().copied().unwrap_or_default()
    }

    pub(super) fn superseded(&self) -> DbError {
        DbError::Refused(StoreError::Conflict(self.run.clone()))
    }

    /// Takes the run, and says whether an earlier owner may still be alive.
    pub(super) async fn take(&self, db: Connection) -> Result<bool> {
        const TAKE: &str =
            "INSERT INTO runs (name, token, expires) VALUES ($1, $2, clock_timestamp() + $3 * interval '1 second')
            ON CONFLICT (name) DO UPDATE SET token = $2, expires = clock_timestamp() + $3 * interval '1 second',
                displaced = CASE WHEN runs.token <> $2 THEN runs.displaced || runs.token ELSE runs.displaced END
            WHERE runs.token IS NULL OR runs.token = $2 OR runs.expires < clock_timestamp()
            RETURNING id, name, status, objective, scope, created, updated, records, displaced <> '{}' AS contested";
        format::check(&db).await?;
        let rows = db
            .rows(
                TAKE,
                &[
                    &escaped(self.run.as_str()),
                    &self.token,
                    &self.lease.as_secs_f64(),
                ],
            )
            .await?;
        let row = rows
            .first()
            .ok_or_else(|| DbError::Refused(StoreError::Busy(self.run.clone())))?;
        self.tail.lock().summary = runs::summary(row)?;
        let _ = self.id.set(row.try_get("id")?);
        Ok(row.try_get("contested")?)
    }

    /// Deletes the run's records and mail, and keeps the claim.
    pub(super) async fn remove(&self, db: Connection) -> Result<()> {
        format::check(&db).await?;
        // One message is one transaction, whose later statements see mail that arrived before the row was locked.
        let ours = format!("id = {} AND token = {}", self.id(), self.token);
        let remove = format!(
            "UPDATE runs SET records = 0, mail = 0, displaced = '{{}}' WHERE {ours};
             DELETE FROM records WHERE run = (SELECT id FROM runs WHERE {ours});
             DELETE FROM mail WHERE run = (SELECT id FROM runs WHERE {ours})"
        );
        let was_ours = matches!(
            db.simple_query(&remove).await?.first(),
            Some(CommandComplete(1))
        );
        was_ours.then_some(()).ok_or_else(|| self.superseded())
    }
}

/// Releases runs. A displaced owner thereby shows that it has stopped, so the run is no longer contested.
pub(super) async fn release(db: Connection, claims: &[std::sync::Arc<Claim>]) -> Result<()> {
    const RELEASE: &str = "WITH emptied AS (DELETE FROM runs WHERE name = ANY($1) AND token = ANY($2) AND records = 0)
        UPDATE runs SET token = CASE WHEN token <> ALL($2) THEN token END,
            displaced = ARRAY(SELECT other FROM unnest(displaced) AS other WHERE other <> ALL($2))
        WHERE name = ANY($1) AND (token = ANY($2) AND records > 0 OR displaced && $2 AND (token = ANY($2)) IS NOT TRUE)";
    let (names, tokens): (Vec<_>, Vec<_>) = claims
        .iter()
        .map(|claim| (escaped(claim.run.as_str()), claim.token))
        .unzip();
    db.rows(RELEASE, &[&names, &tokens]).await.map(drop)
}
