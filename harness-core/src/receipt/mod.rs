//! What came of a run, computed from its journal.

mod compute;
mod render;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Limits, Pending, Result, RunId, Spent, Status, Stop, Value, WorkState};

/// What a run changed, proved and spent, and what it needs. Only the engine can make one.
///
/// It prints as text, and also comes as [Markdown](Self::to_markdown) and, through `Serialize`, as JSON.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Contract, Harness, Status, receipt::Unproved, testing::Scripted};
///
/// let harness = Harness::builder(Scripted::new(["It looks great."])).build()?;
/// let receipt = harness.run(Contract::new("Tidy the page").done_when("mobile flow reviewed")).await?;
/// assert_eq!(receipt.status(), Status::Unverified);
/// assert_eq!(receipt.not_verified()[0].reason, Unproved::NoVerifier);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Receipt {
    run: RunId,
    status: Status,
    stopped: Option<Stop>,
    objective: String,
    answer: Option<String>,
    changed: Vec<Changed>,
    verified: Vec<Proof>,
    not_verified: Vec<Gap>,
    unchecked_constraints: Vec<String>,
    risks: Vec<String>,
    waiting_for: Vec<Pending>,
    work_state: WorkState,
    usage: Spent,
    limits: Limits,
}

/// One thing that a run did to the world and that still stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changed {
    /// A path, or a call with its arguments.
    pub what: String,
    /// What happened to it.
    pub how: How,
    /// Whether [`Harness::undo`](crate::Harness::undo) can take it back.
    pub undoable: bool,
}

/// The ways in which something is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum How {
    /// A file was added.
    Added,
    /// A file was modified.
    Modified,
    /// A file was removed.
    Removed,
    /// A call took effect.
    Called,
    /// A call may have taken effect.
    MaybeCalled,
    /// Something other than a file was changed, such as a git branch.
    Changed,
}

/// A criterion with passing evidence that is newer than the last change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Proof {
    /// The criterion's name.
    pub name: String,
    /// What the check observed.
    pub evidence: String,
    /// Whether it passed before any work too, so that it says little about the work.
    pub passed_before: bool,
    /// Whether it is a model's or a person's judgement, and not a measurement.
    pub judgement: bool,
    /// The verdict's [measurements](crate::Verdict::data).
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// A criterion that is not proved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The criterion's name.
    pub name: String,
    /// Why not.
    pub reason: Unproved,
    /// What the check observed, if it ran on the work as it is.
    pub evidence: Option<String>,
    /// The verdict's [measurements](crate::Verdict::data).
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// Why a criterion is not proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unproved {
    /// Its check failed.
    Failed,
    /// Its check could not tell.
    Inconclusive,
    /// Its check has not run since the last change.
    Stale,
    /// Its check has not run.
    NotRun,
    /// It is only a sentence.
    NoVerifier,
}

impl Receipt {
    /// The run's id.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Where the run stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Why the run stopped, if it did.
    pub fn stopped(&self) -> Option<&Stop> {
        self.stopped.as_ref()
    }

    /// What the run was to achieve.
    pub fn objective(&self) -> &str {
        &self.objective
    }

    /// The model's final answer in the latest turn, unless a check refuted it. These are its own words, never evidence.
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }

    /// The answer that was [asked for](crate::Run::answer_as) as a `T`.
    pub fn answer_as<T: DeserializeOwned>(&self) -> Result<T> {
        let Self { run, status, .. } = self;
        let answer = self
            .answer()
            .ok_or_else(|| Error::Invalid(format!("run `{run}` is {status} and has no answer")))?;
        let name = std::any::type_name::<T>();
        serde_json::from_str(answer).map_err(|why| {
            Error::Invalid(format!(
                "the answer of run `{run}` is not a `{name}`: {why}"
            ))
        })
    }

    /// The files that really differ, then the other effects.
    pub fn changed(&self) -> &[Changed] {
        &self.changed
    }

    /// The criteria that are proved.
    pub fn verified(&self) -> &[Proof] {
        &self.verified
    }

    /// The criteria that are not.
    pub fn not_verified(&self) -> &[Gap] {
        &self.not_verified
    }

    /// The constraints that no check looked at. They do not affect the status.
    pub fn unchecked_constraints(&self) -> &[String] {
        &self.unchecked_constraints
    }

    /// What the harness and the checks say to be wary of.
    pub fn risks(&self) -> &[String] {
        &self.risks
    }

    /// What a person must approve, answer or settle.
    pub fn waiting_for(&self) -> &[Pending] {
        &self.waiting_for
    }

    /// What the model recorded about its progress, in its own words.
    pub fn work_state(&self) -> &WorkState {
        &self.work_state
    }

    /// What the run has spent, over all its turns.
    pub fn usage(&self) -> &Spent {
        &self.usage
    }

    /// The limits of each of the run's turns.
    pub fn limits(&self) -> Limits {
        self.limits
    }
}
