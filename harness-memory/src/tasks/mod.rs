//! The task list and the change log.

mod context;
mod list;
mod log;
mod tools;

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{
    Contract, Harness, Receipt, Result, RunId, StateStore, Status,
    store::{Query, StoreError},
    text::shorten,
};
use serde::{Deserialize, Serialize};

pub use log::LogEntry;

use crate::knowledge::{KnowledgeDb, file, now, quoted};

/// Work that outlives runs, and a log of what runs changed, in a SQLite file or in PostgreSQL. Cheap to clone.
///
/// Added to a harness, it gives the agent the tools `list_tasks`, `add_task`, `claim_task`, `release_task` and
/// `change_log`, and shows each run the unfinished tasks and the latest of the log at its start. No tool closes a
/// task: only [a verified receipt](Self::record) does.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Contract, Harness, testing::Scripted};
/// use harness_memory::Tasks;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("memory.db");
/// # let answered = harness_core::check_with(|(): (), work: harness_core::Candidate| async move { work.answer().is_some() });
/// # let harness = Harness::builder(Scripted::new(["Done."])).verifier("tests pass", answered).build()?;
///
/// let tasks = Tasks::open(&path)?;
/// tasks.add(Contract::new("Fix the coupon").done_when("tests pass")).await?;
///
/// if let Some(task) = tasks.claim_next("nightly-1").await? {
///     let receipt = harness.run(task.contract).id("nightly-1").await?;
///     assert_eq!(tasks.record(&receipt).await?.closed, Some(task.id));
/// }
/// # Ok(()) }
/// ```
///
/// Adding a task whose objective is already listed, done or not, adds nothing. The agent's changes can be undone.
///
/// Only [`record`](Self::record) and [`recover`](Self::recover) close a task, so call `record` after every run. Call it
/// after an undo too: the log then says what still stands, and a task that the run closed is open again. A task with no
/// criteria, as the agent's own are, closes on any verified receipt of the run that holds it.
///
/// A run starts with the number of the task that it holds, the ten oldest other unfinished tasks and the latest entries
/// of five runs in the log, each cut at 400 characters. Like notes, they are quoted and marked as records, not
/// instructions.
#[derive(Clone, Debug)]
pub struct Tasks {
    db: KnowledgeDb,
}

/// [`Tasks`] as a settings file describes them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskSettings {
    /// A file, from the project's root. Without one it is `.harness/memory.db`, or the store if that is PostgreSQL.
    pub path: Option<PathBuf>,
}

impl TaskSettings {
    /// Opens the tasks of the project at `root`.
    pub fn open(&self, root: impl AsRef<Path>) -> Result<Tasks> {
        Tasks::open(self.file(root))
    }

    /// The path of the file that [`open`](Self::open) uses for the project at `root`.
    pub fn file(&self, root: impl AsRef<Path>) -> PathBuf {
        file(root.as_ref(), self.path.as_deref())
    }
}

/// One piece of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its number, which is never reused.
    pub id: u32,
    /// What to do. The receipt that closes the task must prove each criterion, by name.
    pub contract: Contract,
    /// Where it stands.
    pub state: TaskState,
    /// Since when, in milliseconds since 1970.
    pub since: u64,
}

/// Where a task stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskState {
    /// Any run may claim it.
    Open,
    /// This run holds it.
    Claimed(RunId),
    /// This run's verified receipt closed it.
    Done(RunId),
}

impl Tasks {
    /// Opens the tasks at `path`, which [`Memory`](crate::Memory) may share and on the same terms.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            db: KnowledgeDb::open(path.as_ref())?,
        })
    }

    /// The tasks in the store's database, which every machine that uses it shares.
    #[cfg(feature = "postgres")]
    pub fn on(store: &crate::PostgresStore) -> Self {
        Self {
            db: KnowledgeDb::on(store),
        }
    }

    /// The tasks and log that the runs of [a scoped harness](Harness::scoped) have.
    #[must_use]
    pub fn scoped(&self, scope: &str) -> Self {
        Self {
            db: self.db.scoped(scope),
        }
    }

    /// Adds a task. If one has the same objective, done or not, that one is returned as it is.
    pub async fn add(&self, contract: impl Into<Contract>) -> Result<Task> {
        let contract = contract.into();
        self.db
            .write(move |tx| tx.add_task(&contract).map(|(task, _)| task))
            .await
    }

    /// Every task, oldest first.
    pub async fn list(&self) -> Result<Vec<Task>> {
        self.db.read(|tx| tx.tasks("TRUE", &[])).await
    }

    /// Gives an open task to `run`, which need not have started. A run holds one task at a time.
    ///
    /// # Errors
    /// If the task is unknown, done or held by another run, or `run` holds another.
    pub async fn claim(&self, id: u32, run: impl Into<RunId>) -> Result<Task> {
        let run = run.into();
        self.db.write(move |tx| tx.claim(id, &run)).await
    }

    /// The task that `run` holds, or else claims the oldest open one.
    pub async fn claim_next(&self, run: impl Into<RunId>) -> Result<Option<Task>> {
        let run = run.into();
        let claim = self.db.write(move |tx| {
            let next = || {
                tx.tasks("done = FALSE AND run IS NULL", &[])
                    .map(|open| open.into_iter().next())
            };
            tx.held_by(&run)?
                .map_or_else(next, |held| Ok(Some(held)))?
                .map(|task| tx.claim(task.id, &run))
                .transpose()
        });
        claim.await
    }

    /// Opens the task that `run` holds again, and returns it. That run's receipt can then no longer close it.
    pub async fn release(&self, run: impl Into<RunId>) -> Result<Option<Task>> {
        let run = run.into();
        self.db.write(move |tx| tx.release(&run)).await
    }

    /// Deletes a task, so that it can be added afresh. The log keeps its entries.
    pub async fn remove(&self, id: u32) -> Result<()> {
        self.db
            .write(move |tx| tx.remove_task(tx.task(id)?.id))
            .await
    }

    /// Adds a run's receipt to the change log and, in the same write, closes the task that the run holds if the
    /// receipt is `verified` and proves the task's criteria. Recording one receipt twice logs it once.
    pub async fn record(&self, receipt: &Receipt) -> Result<LogEntry> {
        let receipt = receipt.clone();
        self.db.write(move |tx| tx.record(&receipt)).await
    }

    /// The latest entries of the change log, newest first.
    pub async fn log(&self, limit: usize) -> Result<Vec<LogEntry>> {
        self.db
            .read(move |tx| tx.log(limit.try_into().unwrap_or(u32::MAX)))
            .await
    }

    /// Settles the claims of runs that have no owner in `store`, which must be the harness's, and have done nothing
    /// for `idle`. It returns the tasks that it changed.
    ///
    /// The run's receipt is recorded, which closes the task if it is verified; otherwise the task is released.
    /// A run that waits for a person keeps its task.
    pub async fn recover(
        &self,
        harness: &Harness,
        store: &dyn StateStore,
        idle: Duration,
    ) -> Result<Vec<Task>> {
        let is_old = |at: u64| Duration::from_millis(now().saturating_sub(at)) >= idle;
        let mut settled = Vec::new();
        for task in self
            .db
            .read(|tx| tx.tasks("done = FALSE AND run IS NOT NULL", &[]))
            .await?
        {
            let TaskState::Claimed(run) = &task.state else {
                continue;
            };
            if !is_old(task.since) {
                continue;
            }
            // Holding the run keeps it from going on while its claim is settled.
            let _lease = match store.claim(run).await {
                Err(StoreError::Busy(_)) => continue,
                lease => lease?,
            };
            let listed = store.list(&Query::default().prefix(run.as_str())).await?;
            if let Some(summary) = listed.iter().find(|summary| summary.run == *run) {
                if summary.status == Status::Waiting || !is_old(summary.updated) {
                    continue;
                }
                self.record(&harness.receipt(run).await?).await?;
            }
            self.release(run).await?;
            settled.push(self.db.read(move |tx| tx.task(task.id)).await?);
        }
        Ok(settled)
    }
}

/// One line, safe for a terminal.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match &self.state {
            TaskState::Open => "open".into(),
            TaskState::Claimed(run) => format!("claimed by run {}", quoted(run.as_str())),
            TaskState::Done(run) => format!("done by run {}", quoted(run.as_str())),
        };
        write!(
            f,
            "#{} {state}: {}",
            self.id,
            quoted(&shorten(&self.contract.objective, 300))
        )
    }
}
