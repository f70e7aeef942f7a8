//! The database of notes, tasks and the change log, in SQLite or PostgreSQL.

#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod transaction;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{
    Context, Error, Output, Result, Risk, Tool, ToolError, Value, json, tool::Adapter, tool_with,
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use transaction::{Params, Transaction};

use crate::error::DbError;

pub(crate) type DbResult<T> = Result<T, DbError>;

/// A tool's text for the model, and the data for its undo if it changed anything.
pub(crate) type ToolReply<K> = DbResult<(String, Option<K>)>;

pub(crate) fn invalid<T>(why: impl Into<String>) -> DbResult<T> {
    Err(DbError::Invalid(why.into()))
}

impl From<serde_json::Error> for DbError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a row cannot be read ({error})"))
    }
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

#[derive(Clone, derive_more::Display)]
enum Backend {
    #[display("{}", _0.identity.path.display())]
    File(Arc<sqlite::File>),
    #[cfg(feature = "postgres")]
    #[display("{}", _0.thread.database.name)]
    Server(crate::PostgresStore),
}

#[derive(Clone, derive_more::Debug)]
#[debug("{backend}{scope}")]
pub(crate) struct KnowledgeDb {
    backend: Backend,
    scope: Arc<str>,
}

impl KnowledgeDb {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            backend: Backend::File(Arc::new(sqlite::File::open(path)?)),
            scope: "".into(),
        })
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn on(store: &crate::PostgresStore) -> Self {
        Self {
            backend: Backend::Server(store.clone()),
            scope: "".into(),
        }
    }

    pub(crate) fn scoped(&self, scope: &str) -> Self {
        Self {
            backend: self.backend.clone(),
            scope: format!("={scope}").into(),
        }
    }

    /// This database in the scope of the given run.
    pub(crate) fn of(&self, cx: &Context) -> Self {
        cx.scope()
            .map_or_else(|| self.clone(), |scope| self.scoped(&scope))
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Read, query).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Transaction) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Write, change).await
    }

    /// A reversible tool that is safe to repeat. Its description is the doc comment of its arguments.
    pub(crate) fn tool<A, K, C, U>(
        &self,
        name: &str,
        change: C,
        undo_change: U,
    ) -> impl Tool + use<A, K, C, U>
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        K: Serialize + DeserializeOwned + Send + 'static,
        C: Fn(&Transaction, &Context, A) -> ToolReply<K> + Copy + Send + Sync + 'static,
        U: Fn(&Transaction, &Context, K) -> DbResult<()> + Copy + Send + Sync + 'static,
    {
        let db = self.clone();
        let undoing = self.clone();
        let call = move |args: A, cx: Context| {
            let done = db
                .of(&cx)
                .write_once(cx, move |tx, cx| change(tx, cx, args));
            async {
                done.await
                    .map(|(text, kept)| Output::text(text).keep_for_undo(json!(kept)))
            }
        };
        let undo = move |_: A, kept: Value, cx: Context| {
            undoing.of(&cx).write_once(cx, move |tx, cx| {
                serde_json::from_value::<Option<K>>(kept)?
                    .map_or(Ok(()), |kept| undo_change(tx, cx, kept))
            })
        };
        tool_with(name, "", call)
            .risk(Risk::Reversible)
            .repeatable()
            .undo_with(undo)
    }

    /// Offers `tool` only if the run's scope has something for it to work on. If that cannot be read, the tool says why.
    pub(crate) fn offer_if(
        &self,
        tool: impl Tool,
        has_any: fn(&Transaction) -> DbResult<bool>,
    ) -> Adapter {
        let db = self.clone();
        Adapter::new(tool).has_work_if(move |cx| {
            let db = db.of(&cx);
            async move { db.read(has_any).await.unwrap_or(true) }
        })
    }

    /// Applies a tool call's change once. If an earlier attempt applied it, this returns that attempt's result.
    async fn write_once<T: Serialize + DeserializeOwned + Send + 'static>(
        self,
        cx: Context,
        change: impl FnOnce(&Transaction, &Context) -> DbResult<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        let key = cx.idempotency_key();
        let once = move |tx: &Transaction| {
            if let Some(known) = tx
                .values("SELECT outcome FROM calls WHERE key = ?", &[&key])?
                .pop()
            {
                return Ok(known);
            }
            let outcome = change(tx, &cx)?;
            let insert = "INSERT INTO calls (key, outcome) VALUES (?, ?) RETURNING id";
            let id: i64 = tx.one(insert, &[&key, &serde_json::to_string(&outcome)?])?;
            tx.execute(
                "DELETE FROM calls WHERE id <= ?",
                &[&(id - tx.dialect.max_stored_calls)],
            )?;
            Ok(outcome)
        };
        self.write(once).await.map_err(|error| match error {
            Error::Invalid(why) => ToolError::not_done(why),
            other => other.into(),
        })
    }

    async fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Transaction) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        let Self { backend, scope } = self.clone();
        let task = tokio::task::spawn_blocking(move || match backend {
            Backend::File(file) => file.transact(access, &scope, work),
            #[cfg(feature = "postgres")]
            Backend::Server(store) => postgres::transact(&store, access, &scope, work),
        });
        task.await
            .unwrap_or_else(|error| Err(DbError::Failed(error.to_string())))
            .map_err(|error| match error {
                DbError::Invalid(why) => Error::Invalid(why),
                error => error.named(&self.backend).into(),
            })
    }
}

/// Offers the tools `names` once `tool` has given them something to work on.
pub(crate) fn revealing(tool: impl Tool, names: &'static [&str]) -> Adapter {
    Adapter::new(tool).around(move |call| async move {
        let output = call.run().await?;
        Ok::<_, ToolError>(names.iter().copied().fold(output, Output::reveal))
    })
}

/// The file that settings name, or the usual one.
pub(crate) fn file(root: &Path, path: Option<&Path>) -> PathBuf {
    root.join(harness_core::document::expand_home(
        path.unwrap_or(Path::new(".harness/memory.db")),
    ))
}

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as u64)
}

/// The day in UTC, such as `2027-01-02`.
pub(crate) fn date(at: u64) -> String {
    jiff::Timestamp::from_millisecond(at as i64)
        .map(|at| at.strftime("%F").to_string())
        .unwrap_or_default()
}

/// Quotes stored text on one line, so that it cannot be mistaken for another item or for the end of its excerpt.
pub(crate) fn quoted(text: &str) -> String {
    harness_core::text::printable(&Value::from(text).to_string()).replace("</", "<\\/")
}
