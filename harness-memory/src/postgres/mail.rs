//! The table of mail, and the look at it that every step takes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    RunId,
    family::lock,
    store::{Mail, StoreError},
};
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
    link::{Db, Link, escaped},
};
use crate::{
    fault::{Fault, Result},
    journal::decode,
};

/// Asks how many messages the run with this escaped name has.
type Question = (String, oneshot::Sender<u64>);

/// A quick way to learn that there is no mail. Each of the application's runtimes gets a task and a connection of its
/// own, since waking another thread twice would take as long as the statement.
pub(super) struct Counters {
    address: Address,
    running: Mutex<Vec<(runtime::Id, Counter)>>,
}

#[derive(Clone)]
struct Counter {
    questions: UnboundedSender<Question>,
    link: Arc<Link>,
}

impl Counters {
    pub(super) fn new(address: Address) -> Self {
        Self { address, running: Mutex::default() }
    }

    /// How many messages the run has, unless anything went wrong.
    pub(super) async fn count(&self, run: &RunId) -> Option<u64> {
        let (answer, count) = oneshot::channel();
        self.counter()?.questions.send((escaped(run.as_str()), answer)).ok()?;
        count.await.ok()
    }

    /// The connection that this runtime serves.
    pub(super) fn link(&self) -> Option<Arc<Link>> {
        self.counter().map(|counter| counter.link)
    }

    fn counter(&self) -> Option<Counter> {
        let (here, mut running) = (runtime::Handle::try_current().ok()?, lock(&self.running));
        running.retain(|(_, counter)| !counter.questions.is_closed());
        if let Some((_, counter)) = running.iter().find(|(id, _)| *id == here.id()) {
            return Some(counter.clone());
        }
        let (questions, asked) = mpsc::unbounded_channel();
        let counter = Counter { questions, link: Arc::new(Link::dedicated(&self.address).ok()?) };
        here.spawn(answer(counter.link.clone(), asked));
        running.push((here.id(), counter.clone()));
        Some(counter)
    }
}

/// Answers all who are waiting with one statement.
async fn answer(link: Arc<Link>, mut asked: UnboundedReceiver<Question>) {
    let mut group: Vec<Question> = Vec::new();
    while asked.recv_many(&mut group, 10_000).await > 0 {
        let names = &Vec::from_iter(group.iter().map(|(name, _)| name));
        let counts = link.retry_for(Duration::ZERO, |db| async move {
            let rows = db.rows("SELECT name, mail FROM runs WHERE name = ANY($1) AND mail > 0", &[names]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect::<Result<HashMap<String, i64>>>()
        });
        let counts = counts.await;
        for (name, answer) in group.drain(..) {
            if let Ok(counts) = &counts {
                let _ = answer.send(counts.get(&name).map_or(0, |count| *count as u64));
            }
        }
    }
}

pub(super) async fn inbox(db: Db, run: &RunId, skip: u64) -> Result<Vec<Mail>> {
    const INBOX: &str = "SELECT position, body FROM mail
        WHERE run = (SELECT id FROM runs WHERE name = $1) AND position > $2 ORDER BY position";
    let rows = db.rows(INBOX, &[&escaped(run.as_str()), &i64::try_from(skip).unwrap_or(i64::MAX)]).await?;
    let read = |(row, position): (&tokio_postgres::Row, u64)| {
        if row.try_get::<_, i64>(0)? as u64 != position {
            return Err(Fault::Damaged(format!("message {position} of run `{run}` is missing")));
        }
        decode(row.try_get(1)?, run)
    };
    rows.iter().zip(skip.saturating_add(1)..).map(read).collect()
}

/// Adds the message, unless an earlier attempt with this nonce did, and returns its position.
pub(super) async fn post(db: Db, run: &RunId, nonce: i64, json: &str) -> Result<u64> {
    const POST: &str =
        "WITH counted AS (UPDATE runs SET mail = mail + 1 WHERE name = $1 AND records > 0 RETURNING id, mail)
        INSERT INTO mail SELECT id, mail, $2, $3 FROM counted RETURNING position";
    const FIND: &str = "SELECT position FROM mail WHERE run = (SELECT id FROM runs WHERE name = $1) AND nonce = $2";
    format::known(&db).await?;
    let name = escaped(run.as_str());
    let posted = match db.query_opt(POST, &[&name, &nonce, &json]).await {
        Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
            Some(db.query_opt(FIND, &[&name, &nonce]).await?.ok_or(error)?)
        }
        posted => posted?,
    };
    Ok(posted.ok_or_else(|| Fault::Refused(StoreError::NotFound(run.clone())))?.try_get::<_, i64>(0)? as u64)
}
