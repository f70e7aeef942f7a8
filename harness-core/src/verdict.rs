//! What a check found, as data.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{model::Image, workspace::Checkpoint};

/// What a verifier found.
///
/// ```
/// use harness_core::{Verdict, json, verify::Outcome};
///
/// let verdict = Verdict::fail("the page takes 3.1 s to load; the most is 2 s").data(json!({"seconds": 3.1}));
/// assert_eq!(verdict.outcome, Outcome::Fail);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Pass, fail or neither.
    pub outcome: Outcome,
    /// What was observed. The receipt shows the first line; on a failure the model gets up to 4 KB.
    pub evidence: String,
    /// Screenshots and the like.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Caveats for the receipt's list of risks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
    /// Measurements. The receipt has them, and the verifier can read those of the start through
    /// [`Candidate::at_start`](crate::Candidate::at_start).
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The criterion holds.
    Pass,
    /// It does not, and the model is told why.
    Fail,
    /// The check could not tell. That is never a pass, and is not blamed on the model.
    Inconclusive,
    /// A person must answer first.
    Waiting,
}

impl Verdict {
    fn new(outcome: Outcome, evidence: impl fmt::Display) -> Self {
        Self {
            outcome,
            evidence: evidence.to_string(),
            images: Vec::new(),
            risks: Vec::new(),
            data: Value::Null,
        }
    }

    /// The criterion holds, on this evidence.
    pub fn pass(evidence: impl fmt::Display) -> Self {
        Self::new(Outcome::Pass, evidence)
    }

    /// The criterion does not hold. Lead with what failed.
    pub fn fail(evidence: impl fmt::Display) -> Self {
        Self::new(Outcome::Fail, evidence)
    }

    /// The check could not tell, for this reason.
    pub fn inconclusive(reason: impl fmt::Display) -> Self {
        Self::new(Outcome::Inconclusive, reason)
    }

    /// A person must answer `question`. The check then runs again with
    /// [`Context::answer`](crate::Context::answer) set, or without it if the work has changed since.
    pub fn waiting(question: impl fmt::Display) -> Self {
        Self::new(Outcome::Waiting, question)
    }

    /// Adds an image to the evidence.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Adds a caveat to the receipt's risks.
    pub fn risk(mut self, risk: impl Into<String>) -> Self {
        self.risks.push(risk.into());
        self
    }

    /// Attaches measurements.
    pub fn data(mut self, data: Value) -> Self {
        self.data = data;
        self
    }

    /// Panics, showing the evidence, unless the outcome is `expected`. For tests.
    #[track_caller]
    pub fn assert(&self, expected: Outcome) -> &Self {
        assert!(
            self.outcome == expected,
            "expected {expected:?}, but the verdict was {self}"
        );
        self
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}: {}",
            self.outcome,
            crate::text::printable(&self.evidence)
        )
    }
}

/// The occasions on which checks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pass {
    /// Before any work, or on files that only others have changed.
    Start,
    /// The model says that it is done.
    Done,
    /// The run is being stopped, or goes round in circles.
    Stop,
}

/// A verdict as the journal holds it: what ran, on what occasion and against which state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// The criterion's place in the contract.
    pub index: usize,
    /// The criterion's name.
    pub name: String,
    /// Its rung.
    pub rung: Rung,
    /// The occasion.
    pub pass: Pass,
    /// The state of the workspace that was checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Checkpoint>,
    /// What the verifier found.
    pub verdict: Verdict,
    /// Whether the verifier read the model's answer or trajectory, so that those alone might change its verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_answer: bool,
    /// Whether this is the first failure of the model's claim to be done, which voids its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refutes: bool,
}

/// The ladder of checks, cheapest first. A rung never runs while a cheaper one fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rung {
    /// Parsing, patterns and diffs.
    Syntax,
    /// A compiler or a type checker.
    Types,
    /// Focused tests.
    Tests,
    /// Tests of the whole.
    Integration,
    /// A model's judgement. It runs only when the model says that it is done.
    Review,
    /// A person's judgement. It runs only when the model says that it is done.
    Person,
}

impl Rung {
    /// Whether the rung needs neither a model nor a person.
    pub fn is_automatic(self) -> bool {
        self < Self::Review
    }
}
