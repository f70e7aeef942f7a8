//! Checks that a [`StateStore`] keeps the promises that the engine relies on.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! use harness_core::{store::MemoryStore, testing::conformance};
//!
//! let store = MemoryStore::default();
//! conformance::check(store.clone(), store).await.assert();
//! # }
//! ```
//!
//! It cannot cut the power or kill a process. Whether a synced record survives the one, and whether a dead or
//! stale owner is replaced and fenced off after the other, is for the store's own tests.

mod journals;
mod listing;
mod mail;
mod owners;

use std::{
    fmt::{self, Debug},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use crate::{
    Harness, RunId, StateStore,
    journal::{Event, Record},
    store::{Durability, Lease, StoreError},
    testing::Scripted,
    text::shorten,
};

/// How long one rule may take.
const RULE_TIMEOUT: Duration = Duration::from_secs(60);

/// Tries every rule, given two handles on the same storage: two connections if the store has them, or else clones.
///
/// It makes runs with ids of its own and removes them, so the storage may hold others. It needs a running
/// clock if the store waits for anything outside the Tokio runtime.
pub async fn check<S: StateStore>(first: S, second: S) -> Report {
    let stores: [Arc<dyn StateStore>; 2] = [Arc::new(first), Arc::new(second)];
    let mut report = Report::default();
    for (rule, test) in [journals::RULES, owners::RULES, mail::RULES, listing::RULES].concat() {
        let [one, other] = stores.clone();
        let trial = Trial {
            one,
            other,
            prefix: format!("conformance-{}-", crate::ids::nonce()),
            used: Mutex::default(),
        };
        match guarded(test(&trial)).await {
            Ok(()) => report.kept.push(rule),
            Err(Problem(problem)) => report.broken.push(Broken { rule, problem }),
        }
        let _ = guarded(trial.clear().boxed()).await;
    }
    report
}

async fn guarded(work: BoxFuture<'_, Outcome>) -> Outcome {
    match tokio::time::timeout(RULE_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Problem("the store panicked".into())),
        Err(_) => Err(Problem("the store did not answer within a minute".into())),
    }
}

/// What [`check`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "call `assert` to fail the test"]
pub struct Report {
    /// The rules that the store keeps.
    pub kept: Vec<&'static str>,
    /// The rules that it breaks.
    pub broken: Vec<Broken>,
}

/// A rule that a store breaks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broken {
    /// What should hold.
    pub rule: &'static str,
    /// What happened.
    pub problem: String,
}

impl Report {
    /// # Panics
    /// If any rule is broken, with all of them.
    #[track_caller]
    pub fn assert(&self) {
        assert!(self.broken.is_empty(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "The store keeps {} of {} rules.",
            self.kept.len(),
            self.kept.len() + self.broken.len()
        )?;
        self.broken
            .iter()
            .try_for_each(|Broken { rule, problem }| write!(f, "\nBroken: {rule}\n  {problem}"))
    }
}

type Outcome<T = ()> = Result<T, Problem>;
type Rule = (
    &'static str,
    for<'a> fn(&'a Trial) -> BoxFuture<'a, Outcome>,
);

struct Problem(String);

impl<E: std::error::Error> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(format!("a call that should succeed failed: {error}"))
    }
}

fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Outcome {
    let show = |value: &T| shorten(&format!("{value:?}"), 400).into_owned();
    let problem = || {
        Problem(format!(
            "{what}: expected {}, found {}",
            show(&expected),
            show(&found)
        ))
    };
    (found == expected).then_some(()).ok_or_else(problem)
}

/// Names the first record that differs.
fn same_records(what: &str, found: &[Record], expected: &[Record]) -> Outcome {
    same(
        &format!("the number of {what}"),
        found.len(),
        expected.len(),
    )?;
    found
        .iter()
        .zip(expected)
        .try_for_each(|(found, expected)| same(&format!("one of the {what}"), found, expected))
}

/// One rule's use of the store.
struct Trial {
    one: Arc<dyn StateStore>,
    other: Arc<dyn StateStore>,
    prefix: String,
    used: Mutex<Vec<RunId>>,
}

impl Trial {
    fn id(&self, name: impl fmt::Display) -> RunId {
        let run = RunId::from(format!("{}{name}", self.prefix));
        self.used.lock().push(run.clone());
        run
    }

    /// Claims the run and stores these records.
    async fn write(&self, run: &RunId, records: &[Record]) -> Outcome<Lease> {
        let lease = self.one.claim(run).await?;
        self.one
            .append(&lease, records.to_vec(), Durability::Synced)
            .await?;
        Ok(lease)
    }

    async fn clear(&self) -> Outcome {
        let used = self.used.lock().clone();
        for run in &used {
            self.one.remove(&claim_soon(&*self.one, run).await?).await?;
        }
        Ok(())
    }
}

/// Word of a release may take a moment to reach another connection.
async fn claim_soon(store: &dyn StateStore, run: &RunId) -> Result<Lease, StoreError> {
    for _ in 0..200 {
        match store.claim(run).await {
            Err(StoreError::Busy(_)) => tokio::time::sleep(Duration::from_millis(10)).await,
            claimed => return claimed,
        }
    }
    store.claim(run).await
}

/// A journal of `length` records that no other run's equals.
async fn journal(run: &RunId, scope: &str, length: u64) -> Outcome<Vec<Record>> {
    let harness = Harness::builder(Scripted::new(["Done."]))
        .build()?
        .scoped(scope);
    harness.run(format!("Test {run}")).id(run).await?;
    let started = harness
        .journal(run)
        .await?
        .into_iter()
        .take(1)
        .map(|record| record.event);
    let notes = (1..).map(|seq| Event::Noted {
        key: run.to_string(),
        value: crate::json!(seq),
    });
    Ok(numbered(started.chain(notes).take(length as usize)))
}

fn numbered(events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    events
        .into_iter()
        .zip(0..)
        .map(|(event, seq)| Record {
            seq,
            at: 1_800_000_000_000 + seq,
            event,
        })
        .collect()
}
