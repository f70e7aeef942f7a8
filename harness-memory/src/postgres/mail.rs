//! The `mail` table, and the poll for new mail that every step makes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use harness_core::{
    RunId,
    store::{Mail, StoreError},
};
use parking_lot::Mutex;
use tokio::{
    runtime,
    sync::{
        mpsc::{self, UnboundedReceiver, UnboundedSender},
        oneshot,
    },
};
use tokio_postgres::error::SqlState;

use super::{
    address::Address,
    format,
    pool::{Connection, Pool, escaped},
};
use crate::{
    error::{DbError, Result},
    journal::decode,
};

/// Asks how many messages the run with this escaped name has.
type CountRequest = (String, oneshot::Sender<u64>);

/// A fast check for new mail. Each of the application's runtimes gets its own task and connection, because waking the
/// store's thread and being woken by it would take as long as the query.
pub(super) struct MailPollers {
    address: Address,
    running: Mutex<Vec<(runtime::Id, Poller)>>,
}

#[derive(Clone)]
struct Poller {
    requests: UnboundedSender<CountRequest>,
    pool: Arc<Pool>,
}

impl MailPollers {
    pub(super) fn new(address: Address) -> Self {
        Self {
            address,
            running: Mutex::default(),
        }
    }

    /// How many messages the run has, or `None` after any error.
    pub(super) async fn count(&self, run: &RunId) -> Option<u64> {
        let (answer, count) = oneshot::channel();
        self.poller()?
            .requests
            .send((escaped(run.as_str()), answer))
            .ok()?;
        count.await.ok()
    }

    /// The connection that this runtime serves.
    pub(super) fn pool(&self) -> Option<Arc<Pool>> {
        self.poller().map(|poller| poller.pool)
    }

    fn poller(&self) -> Option<Poller> {
        let here = runtime::Handle::try_current().ok()?;
        let mut running = self.running.lock();
        running.retain(|(_, poller)| !poller.requests.is_closed());
        if let Some((_, poller)) = running.iter().find(|(id, _)| *id == here.id()) {
            return Some(poller.clone());
        }
        let (requests, incoming) = mpsc::unbounded_channel();
        let poller = Poller {
            requests,
            pool: Arc::new(Pool::dedicated(&self.address).ok()?),
        };
        here.spawn(answer(poller.pool.clone(), incoming));
        running.push((here.id(), poller.clone()));
        Some(poller)
    }
}

/// Answers all pending requests with one query.
async fn answer(pool: Arc<Pool>, mut incoming: UnboundedReceiver<CountRequest>) {
    let mut group: Vec<CountRequest> = Vec::new();
    while incoming.recv_many(&mut group, 10_000).await > 0 {
        let names = &Vec::from_iter(group.iter().map(|(name, _)| name));
        let counts = pool.retry_for(Duration::ZERO, |db| async move {
            let rows = db
                .rows(
                    "SELECT name, mail FROM runs WHERE name = ANY($1) AND mail > 0",
                    &[names],
                )
                .await?;
            rows.iter()
                .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
                .collect::<Result<HashMap<String, i64>>>()
        });
        let counts = counts.await;
        for (name, answer) in group.drain(..) {
            if let Ok(counts) = &counts {
                let _ = answer.send(counts.get(&name).map_or(0, |count| *count as u64));
            }
        }
    }
}

pub(super) async fn inbox(db: Connection, run: &RunId, skip: u64) -> Result<Vec<Mail>> {
    const INBOX: &str = "SELECT position, body FROM mail
        WHERE run = (SELECT id FROM runs WHERE name = $1) AND position > $2 ORDER BY position";
    let rows = db
        .rows(
            INBOX,
            &[
                &escaped(run.as_str()),
                &i64::try_from(skip).unwrap_or(i64::MAX),
            ],
        )
        .await?;
    let read = |(row, position): (&tokio_postgres::Row, u64)| {
        if row.try_get::<_, i64>(0)? as u64 != position {
            return Err(DbError::Damaged(format!(
                "message {position} of run `{run}` is missing"
            )));
        }
        decode(row.try_get(1)?, run)
    };
    rows.iter()
        .zip(skip.saturating_add(1)..)
        .map(read)
        .collect()
}

/// Adds the message, unless an earlier attempt with this nonce did, and returns its position.
pub(super) async fn post(db: Connection, run: &RunId, nonce: i64, json: &str) -> Result<u64> {
    const POST: &str =
        "WITH counted AS (UPDATE runs SET mail = mail + 1 WHERE name = $1 AND records > 0 RETURNING id, mail)
        INSERT INTO mail SELECT id, mail, $2, $3 FROM counted RETURNING position";
    const FIND: &str = "SELECT position FROM mail WHERE run = (SELECT id FROM runs WHERE name = $1) AND nonce = $2";
    format::check(&db).await?;
    let name = escaped(run.as_str());
    let posted = match db.query_opt(POST, &[&name, &nonce, &json]).await {
        Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
            Some(db.query_opt(FIND, &[&name, &nonce]).await?.ok_or(error)?)
        }
        posted => posted?,
    };
    Ok(posted
        .ok_or_else(|| DbError::Refused(StoreError::NotFound(run.clone())))?
        .try_get::<_, i64>(0)? as u64)
}
