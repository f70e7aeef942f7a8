//! The blocks of `harness.yaml` that no library has a settings type for.

use std::path::PathBuf;

use harness_core::{Criterion, document::one_or_many};
use harness_models::ModelSettings;
use harness_otel::OtelSettings;
use serde::Deserialize;

/// The `reviewer:` setting.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReviewerSettings {
    /// The model that judges, in place of the run's own.
    pub(crate) model: Option<ModelSettings>,
}

/// One entry of `sub_agents:`. Its key is the name of its tool.
///
/// With a `model`, `instructions` or `read_only` it has only the file, shell and git tools, and otherwise all
/// that its parent has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubAgentSettings {
    /// What the parent is told that it is for.
    pub(crate) description: String,
    /// Its model, in place of the parent's.
    pub(crate) model: Option<ModelSettings>,
    /// What it is told, after the project's instructions.
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) instructions: Vec<String>,
    /// Whether it can only read, list and search files. Such sub-agents run in parallel.
    #[serde(default)]
    pub(crate) read_only: bool,
    /// Criteria for every task that it is given.
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) done_when: Vec<Criterion>,
    /// See [`harness_core::SubAgent::side_by_side`].
    #[serde(default)]
    pub(crate) side_by_side: bool,
}

/// The `trace:` setting.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TraceSettings {
    /// A file that gets every record as a line of JSON, relative to the project's root.
    pub(crate) json_lines: Option<PathBuf>,
    /// OpenTelemetry, which is sent only if this is set.
    pub(crate) otlp: Option<OtelSettings>,
    /// Shares of a limit, such as 0.8, at which a line goes to stderr.
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) alerts: Vec<f64>,
    /// A command that is run for each alert, and when a limit stops a run.
    pub(crate) notify: Option<String>,
}

/// One entry of `tool_notes:`, which is a text or a list of texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub(crate) struct Notes(#[serde(deserialize_with = "one_or_many")] pub(crate) Vec<String>);

/// The `git:` setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GitAccess {
    /// No git tools.
    #[default]
    #[serde(alias = "false")]
    Off,
    /// Status, diff and log.
    Read,
    /// Also branch, commit and push.
    #[serde(alias = "true")]
    Write,
}
