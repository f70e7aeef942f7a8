use std::fmt;

use harness_core::{Criterion, Receipt, RunId, Status, text::shorten};
use serde::{Deserialize, Serialize};

use super::TaskState;
use crate::knowledge::{DbResult, Transaction, date, now, quoted};

/// What one run did, taken from its receipt. It holds nothing that the model said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it was recorded, in milliseconds since 1970.
    pub at: u64,
    /// The run.
    pub run: RunId,
    /// Where the run stood.
    pub status: Status,
    /// How many steps it had taken.
    pub steps: u64,
    /// What it was to achieve, shortened.
    pub objective: String,
    /// The files and calls that it changed things by.
    pub changed: Vec<String>,
    /// The criteria that it proved.
    pub verified: Vec<String>,
    /// The task that it closed.
    pub closed: Option<u32>,
}

impl Transaction<'_> {
    pub(super) fn record(&self, receipt: &Receipt) -> DbResult<LogEntry> {
        let run = receipt.run();
        let verified: Vec<_> = receipt
            .verified()
            .iter()
            .map(|proof| proof.name.clone())
            .collect();
        let proved = |criterion: &Criterion| {
            verified.iter().any(|name| {
                // A criterion with no name is called by its kind, which need not be the first key as written.
                let mut criterion = criterion.clone();
                criterion.find_kind(|key| name.starts_with(key));
                criterion.name() == *name
            })
        };
        let held = self
            .held_by(run)?
            .filter(|_| receipt.status() == Status::Verified);
        let entry = LogEntry {
            at: now(),
            run: run.clone(),
            status: receipt.status(),
            steps: receipt.usage().steps,
            objective: shorten(receipt.objective(), 400).into(),
            changed: receipt
                .changed()
                .iter()
                .map(|change| change.what.clone())
                .collect(),
            closed: held
                .filter(|task| task.contract.done_when.iter().all(proved))
                .map(|task| task.id),
            verified,
        };
        let latest =
            "SELECT entry FROM changes WHERE scope = ? AND run = ? ORDER BY id DESC LIMIT 1";
        let latest = self
            .values::<LogEntry>(latest, &[&self.scope, &run.as_str()])?
            .pop();
        let is_undone = latest
            .as_ref()
            .is_some_and(|old| old.changed.len() > entry.changed.len());
        if is_undone && entry.status != Status::Verified {
            for task in self.tasks("done AND run = ?", &[&run.as_str()])? {
                self.set_state(task.id, TaskState::Open)?;
            }
        }
        // A receipt counts once, so it cannot close a second task that its run claims later.
        if let Some(known) = latest.filter(|old| {
            *old == LogEntry {
                at: old.at,
                closed: old.closed,
                ..entry.clone()
            }
        }) {
            return Ok(known);
        }
        if let Some(task) = entry.closed {
            self.set_state(task, TaskState::Done(run.clone()))?;
        }
        let insert = "INSERT INTO changes (scope, run, entry) VALUES (?, ?, ?)";
        self.execute(
            insert,
            &[&self.scope, &run.as_str(), &serde_json::to_string(&entry)?],
        )?;
        Ok(entry)
    }

    pub(super) fn log(&self, limit: u32) -> DbResult<Vec<LogEntry>> {
        self.values(
            "SELECT entry FROM changes WHERE scope = ? ORDER BY id DESC LIMIT ?",
            &[&self.scope, &limit],
        )
    }
}

/// One line, safe for a terminal.
impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}: {}",
            date(self.at),
            self.status,
            quoted(&self.objective)
        )?;
        if !self.changed.is_empty() {
            write!(
                f,
                ", changed {}",
                quoted(&shorten(&self.changed.join(", "), 300))
            )?;
        }
        self.closed
            .map_or(Ok(()), |task| write!(f, ", closed task #{task}"))
    }
}
