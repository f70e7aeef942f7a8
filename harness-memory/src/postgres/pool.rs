//! A connection pool that retries an operation when its connection breaks.

use std::{error::Error as _, io, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Object, PoolError};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_postgres::{Row, types::ToSql};

use super::address::Address;
use crate::error::{DbError, Result};

/// How long a server may be out of reach, or leave a statement unanswered.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// Session settings that the statements rely on. A process that stalls inside a transaction loses its locks, and a plan
/// that was made for an empty table must still suit a full one.
const SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '15s'; SET enable_seqscan = off; SET jit = off";

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Pool {
    pool: deadpool_postgres::Pool,
    settings: String,
}

/// A connection. It goes back to its pool when the last clone is dropped.
#[derive(Clone, derive_more::Deref)]
pub(crate) struct Connection(Arc<Object>);

impl Pool {
    pub(super) fn new(address: &Address, connections: usize) -> Result<Self> {
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let pool = deadpool_postgres::Pool::builder(manager)
            .max_size(connections)
            .build()
            .map_err(|why| DbError::Failed(why.to_string()))?;
        Ok(Self {
            pool,
            settings: format!("SET search_path = {}; {SETTINGS}", address.schema),
        })
    }

    /// One connection for the statements of every step, which are planned once.
    pub(super) fn dedicated(address: &Address) -> Result<Self> {
        let mut pool = Self::new(address, 1)?;
        pool.settings += "; SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off";
        Ok(pool)
    }

    /// Does `work`, on a new connection each time one breaks. It must be safe to repeat.
    pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        work: impl Fn(Connection) -> F,
    ) -> Result<T> {
        self.retry_for(TIMEOUT, work).await
    }

    pub(super) async fn retry_for<T, F>(
        &self,
        limit: Duration,
        work: impl Fn(Connection) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let began = Instant::now();
        let mut pause = Duration::from_millis(5);
        loop {
            let mut used = None;
            let attempt = async {
                let db = used
                    .insert(Connection(Arc::new(self.pool.get().await?)))
                    .clone();
                if Object::metrics(&db.0).recycle_count == 0 {
                    db.batch_execute(&self.settings).await?;
                }
                work(db).await
            };
            let outcome = timeout_at(began + TIMEOUT, attempt)
                .await
                .unwrap_or_else(|_| Err(timed_out()));
            if !matches!(outcome, Ok(_) | Err(DbError::Refused(_))) {
                used.into_iter().for_each(Connection::close);
            }
            match outcome {
                Err(DbError::Transient(_)) if began.elapsed() + 2 * pause < limit => {
                    sleep(pause).await
                }
                outcome => return outcome,
            }
            pause = (2 * pause).min(Duration::from_millis(250));
        }
    }
}

impl Connection {
    /// Runs a statement that is prepared once for each connection.
    pub(crate) async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        Ok(self.query(&self.prepare_cached(sql).await?, params).await?)
    }

    /// Keeps a connection whose state is unknown out of the pool.
    pub(crate) fn close(self) {
        drop(Arc::into_inner(self.0).map(Object::take));
    }
}

pub(crate) fn timed_out() -> DbError {
    DbError::Transient(format!(
        "there was no answer within {} s",
        TIMEOUT.as_secs()
    ))
}

/// The server's message without its details, which can quote rows, or else the client's error with its causes.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    error.as_db_error().map_or_else(
        || harness_core::error::explain(error),
        |server| server.message().into(),
    )
}

impl From<tokio_postgres::Error> for DbError {
    fn from(error: tokio_postgres::Error) -> Self {
        // A lost connection, a deadlock, a server that is stopping or starting, is full, or has become a standby.
        let is_transient_code = |code: &str| {
            ["08", "40", "57P0", "53300", "25006"]
                .iter()
                .any(|kind| code.starts_with(kind))
        };
        // TLS and authentication report a refusal as invalid data.
        let broken = |io: &io::Error| {
            !matches!(
                io.kind(),
                io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput
            )
        };
        let is_transient = error.is_closed()
            || error
                .code()
                .is_some_and(|state| is_transient_code(state.code()))
            || error
                .source()
                .and_then(|cause| cause.downcast_ref())
                .is_some_and(broken);
        if is_transient {
            Self::Transient(explain(&error))
        } else {
            Self::Failed(explain(&error))
        }
    }
}

impl From<PoolError> for DbError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

/// Escapes NUL, which PostgreSQL refuses in text. The escaping preserves prefixes, and leaves JSON unchanged.
pub(crate) fn escaped(text: &str) -> String {
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0")
}

pub(crate) fn unescaped(text: &str) -> String {
    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}
