use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    RunId, Status,
    journal::{Event, Record},
    text::shorten,
};

/// One line of a list of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run.
    pub run: RunId,
    /// Where it stands.
    pub status: Status,
    /// Its objective, shortened.
    pub objective: String,
    /// Whose run it is.
    pub scope: Option<Arc<str>>,
    /// When it began, in milliseconds since 1970.
    pub created: u64,
    /// When its last record was made, in milliseconds since 1970.
    pub updated: u64,
    /// How many records it has.
    pub records: u64,
}

impl RunSummary {
    /// The summary of a run with no records.
    pub fn new(run: RunId) -> Self {
        Self {
            run,
            status: Status::Running,
            objective: String::new(),
            scope: None,
            created: 0,
            updated: 0,
            records: 0,
        }
    }

    /// Brings the summary up to date with the run's next record.
    pub fn apply(&mut self, record: &Record) {
        if let Event::Started(start) = &record.event {
            self.objective = shorten(&start.contract.objective, 400).into_owned();
            self.scope.clone_from(&start.scope);
        }
        if let Event::Started(_) | Event::Forked { .. } = record.event {
            self.created = record.at;
        }
        self.status = record.event.status_after(self.status);
        self.updated = record.at;
        self.records = record.seq + 1;
    }
}

/// Which runs to list. The default is all of them.
///
/// ```
/// use harness_core::{Status, store::Query};
/// let waiting = Query::default().status(Status::Waiting).limit(20);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Query {
    /// Only runs of this scope. A scoped harness always sets its own.
    pub scope: Option<Arc<str>>,
    /// Only runs with this status.
    pub status: Option<Status>,
    /// Only runs whose id starts with exactly these characters.
    pub prefix: Option<String>,
    /// Only runs last updated at or before this time, in milliseconds since 1970.
    pub updated_until: Option<u64>,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Query {
    /// Only runs with this status.
    pub fn status(mut self, status: Status) -> Self {
        self.status = Some(status);
        self
    }

    /// Only runs whose id starts with `prefix`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// At most this many.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Whether `run` meets every condition but the limit.
    pub fn matches(&self, run: &RunSummary) -> bool {
        (self.scope.is_none() || self.scope == run.scope)
            && self.status.is_none_or(|status| status == run.status)
            && self
                .prefix
                .as_ref()
                .is_none_or(|prefix| run.run.as_str().starts_with(prefix))
            && self.updated_until.is_none_or(|until| run.updated <= until)
    }
}
