//! The database of what outlives a run: notes, tasks and the change log.

mod page;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{Context, Error, Output, Result, Risk, Tool, ToolError, Value, json, tool_with};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use page::{Page, Params};

use crate::fault::Fault;

/// Why a transaction was rolled back.
pub(crate) enum Problem {
    /// The answer is no, for this reason.
    Refused(String),
    Fault(Fault),
}

pub(crate) type Outcome<T> = Result<T, Problem>;

/// What a tool tells the model, and what its undo needs if it changed anything.
pub(crate) type Done<K> = Outcome<(String, Option<K>)>;

pub(crate) fn refuse<T>(why: impl Into<String>) -> Outcome<T> {
    Err(Problem::Refused(why.into()))
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Fault(error.into())
    }
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Self::Fault(Fault::Damaged(format!("a row cannot be read ({error})")))
    }
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

#[derive(Clone)]
enum Place {
    File(Arc<sqlite::File>),
    #[cfg(feature = "postgres")]
    Server(crate::PostgresStore),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(file) => file.identity.path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Server(store) => f.write_str(&store.open.database.name),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Notebook {
    place: Place,
    scope: Arc<str>,
}

impl Notebook {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self { place: Place::File(Arc::new(sqlite::File::open(path)?)), scope: "".into() })
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn on(store: &crate::PostgresStore) -> Self {
        Self { place: Place::Server(store.clone()), scope: "".into() }
    }

    pub(crate) fn scoped(&self, scope: &str) -> Self {
        Self { place: self.place.clone(), scope: format!("={scope}").into() }
    }

    /// The view that a run gets.
    pub(crate) fn of(&self, cx: &Context) -> Self {
        cx.scope().map_or_else(|| self.clone(), |scope| self.scoped(&scope))
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Page) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Read, look).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Page) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Write, change).await
    }

    /// A reversible tool that is safe to repeat. Its description is the doc comment of its arguments.
    pub(crate) fn tool<A, K, C, U>(&self, name: &str, change: C, take_back: U) -> impl Tool + use<A, K, C, U>
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        K: Serialize + DeserializeOwned + Send + 'static,
        C: Fn(&Page, &Context, A) -> Done<K> + Copy + Send + Sync + 'static,
        U: Fn(&Page, &Context, K) -> Outcome<()> + Copy + Send + Sync + 'static,
    {
        let (book, undoing) = (self.clone(), self.clone());
        let call = move |args: A, cx: Context| {
            let done = book.of(&cx).write_once(cx, move |page, cx| change(page, cx, args));
            async { done.await.map(|(text, kept)| Output::text(text).keep_for_undo(json!(kept))) }
        };
        let undo = move |_: A, kept: Value, cx: Context| {
            undoing.of(&cx).write_once(cx, move |page, cx| {
                serde_json::from_value::<Option<K>>(kept)?.map_or(Ok(()), |kept| take_back(page, cx, kept))
            })
        };
        tool_with(name, "", call).risk(Risk::Reversible).repeatable().undo_with(undo)
    }

    /// Makes a tool call's change, or returns what came of it if an earlier attempt made it.
    async fn write_once<T: Serialize + DeserializeOwned + Send + 'static>(
        self,
        cx: Context,
        change: impl FnOnce(&Page, &Context) -> Outcome<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        let key = cx.idempotency_key();
        let once = move |page: &Page| {
            if let Some(known) = page.values("SELECT outcome FROM calls WHERE key = ?", &[&key])?.pop() {
                return Ok(known);
            }
            let outcome = change(page, &cx)?;
            let insert = "INSERT INTO calls (key, outcome) VALUES (?, ?) RETURNING id";
            let id: i64 = page.one(insert, &[&key, &serde_json::to_string(&outcome)?])?;
            page.execute("DELETE FROM calls WHERE id <= ?", &[&(id - page.dialect.calls_kept)])?;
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
        work: impl FnOnce(&Page) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let Self { place, scope } = self.clone();
        let task = tokio::task::spawn_blocking(move || match place {
            Place::File(file) => file.transact(access, &scope, work),
            #[cfg(feature = "postgres")]
            Place::Server(store) => postgres::transact(&store, access, &scope, work),
        });
        task.await.unwrap_or_else(|error| Err(Fault::Failed(error.to_string()).into())).map_err(|problem| match problem
        {
            Problem::Refused(why) => Error::Invalid(why),
            Problem::Fault(fault) => fault.of(&self.place).into(),
        })
    }
}

impl std::fmt::Debug for Notebook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.place, self.scope)
    }
}

/// The file that settings name, or the usual one.
pub(crate) fn file(root: &Path, path: Option<&Path>) -> PathBuf {
    root.join(harness_core::family::expand_home(path.unwrap_or(Path::new(".harness/memory.db"))))
}

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// The day in UTC, such as `2027-01-02`.
pub(crate) fn date(at: u64) -> String {
    jiff::Timestamp::from_millisecond(at as i64).map(|at| at.strftime("%F").to_string()).unwrap_or_default()
}

/// Stored text as one quoted line, which can pass neither for a further item nor for the end of its excerpt.
pub(crate) fn quoted(text: &str) -> String {
    harness_core::text::printable(&Value::from(text).to_string()).replace("</", "<\\/")
}
