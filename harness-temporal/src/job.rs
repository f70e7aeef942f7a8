//! What the client, the workflow and the activity send each other through Temporal.

use std::time::Duration;

use harness_core::{RunId, Status};
use serde::{Deserialize, Serialize};

/// All that Temporal is told about a run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) run: RunId,
    pub(crate) takeover: Duration,
    pub(crate) place: Location,
    /// Whether the workflow was cancelled, and the run has yet to be told.
    pub(crate) cancel: bool,
}

/// Where a run's files are.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Location {
    /// The run has no workspace, or its journal has not been read yet.
    Unknown,
    Machine(String),
    /// The machine with the run's files did not answer. Another may have the same volume mounted.
    Sought,
}

/// Why a workflow is signalled, for those who read its history. The request itself is in the store.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Submit,
    Answer,
    Steer,
    Cancel,
    Recover,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    // Workflow histories hold the serialized names.
    #[serde(rename = "rests")]
    Paused(Status),
    /// The run's files are on this machine.
    Pinned(String),
    /// Trying again would not help, for this reason.
    Refused(String),
}
