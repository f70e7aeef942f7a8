use std::{collections::HashSet, fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use crate::{
    Criterion, RunId,
    text::{printable, shorten},
};

/// One way in which runs failed. It holds words from models and tools.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of failure.
    pub class: Class,
    /// What failed.
    pub subject: Subject,
    /// The latest error or evidence, shortened.
    pub example: String,
    /// Each time that it happened, oldest run first.
    pub occurrences: Vec<Occurrence>,
    /// How often the same tool worked on the same target.
    pub successes: u64,
    /// What last put it right.
    pub remedy: Option<Remedy>,
}

/// Where a failure happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Occurrence {
    /// The run.
    pub run: RunId,
    /// The step, as a [`StepView`](crate::inspect::StepView) counts.
    pub step: u64,
    /// When, in milliseconds since 1970.
    pub at: u64,
    /// Who refused the call, if its request for approval was answered by name.
    pub refused_by: Option<String>,
}

/// The kinds of failure. Each is prevented by another kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// A call needed something that is not there.
    MissingContext,
    /// There is no such tool, or the arguments do not fit it.
    WrongTool,
    /// A check refuted a claim to be done, or a call's result.
    BadResult,
    /// The model repeated itself, or ran out of steps.
    Loop,
    /// A policy or a person refused a call.
    UnsafeAction,
    /// Several runs asked the same question, were steered the same way or made the same decision afresh.
    LostDecision,
    /// Anything else.
    Unknown,
}

impl Class {
    /// The failure in words, and the change that prevents it.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::MissingContext => ("missing context", "a map entry"),
            Self::WrongTool => (
                "wrong tool or arguments",
                "a change to that tool's contract",
            ),
            Self::BadResult => ("bad result", "a check"),
            Self::Loop => ("loop", "a limit"),
            Self::UnsafeAction => ("unsafe action", "a permission rule"),
            Self::LostDecision => ("lost decision", "a stored decision"),
            Self::Unknown => ("unknown", "more tracing"),
        }
    }
}

/// What failures have in common, so that they count as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// Calls to a tool.
    Call {
        /// The name that the model called.
        tool: Arc<str>,
        /// The `command`, `path` or `url` argument, where the failure depends on it.
        target: Option<String>,
    },
    /// The criterion of this name.
    Check(String),
    /// A question, a steering message or a decision.
    Words(String),
    /// The run as a whole, which stopped for this reason.
    Stop(String),
}

/// What put a failure right.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// This tool was called with these arguments within three steps, and it worked.
    Call(Arc<str>, Value),
    /// This criterion, which needs neither a model nor a person, caught it.
    Check(Criterion),
    /// This is the answer to the question, or the reason for the decision.
    Answer(String),
}

impl Finding {
    /// In how many runs it happened after this time.
    pub fn runs_after(&self, at: u64) -> usize {
        self.occurrences
            .iter()
            .filter(|it| it.at > at)
            .map(|it| &it.run)
            .collect::<HashSet<_>>()
            .len()
    }

    /// Whether it happened in two runs or more after this time. Once is an accident.
    pub fn recurs_after(&self, at: u64) -> bool {
        self.runs_after(at) >= 2
    }
}

fn line(text: &str) -> String {
    printable(&shorten(text, 200))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&line(&match self {
            Self::Call { tool, target } => {
                format!("{tool} {}", target.as_deref().unwrap_or_default())
            }
            Self::Check(text) | Self::Words(text) | Self::Stop(text) => text.clone(),
        }))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((failure, change), times, runs) = (
            self.class.words(),
            self.occurrences.len(),
            self.runs_after(0),
        );
        writeln!(
            f,
            "{failure}: {} ({times}× in {runs} run{})",
            self.subject,
            if runs == 1 { "" } else { "s" }
        )?;
        if !self.example.is_empty() {
            writeln!(f, "  {}", line(&self.example))?;
        }
        let latest = self
            .occurrences
            .iter()
            .rev()
            .take(5)
            .map(|it| format!("{} step {}", it.run, it.step));
        writeln!(
            f,
            "  Latest: {}\n  It calls for {change}.",
            printable(&latest.collect::<Vec<_>>().join(", "))
        )
    }
}
