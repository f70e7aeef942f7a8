//! The keys of `harness.yaml`.

mod blocks;

use std::collections::BTreeMap;

use harness_core::{
    compaction::Compaction,
    document::{names, one_or_many},
};
use harness_memory::{MemorySettings, PostgresSettings, ProjectMap, ProjectRules, TaskSettings};
use harness_models::ModelSettings;
use harness_tools::{
    changeset::ChangeSetSettings,
    folder::FolderSettings,
    hooks::HookSettings,
    http::HttpSettings,
    mcp::McpSettings,
    rules::RuleSettings,
    shell::{SandboxSettings, Script, SetupSettings},
};
use harness_verify::GateSettings;
use serde::{Deserialize, Deserializer};

pub(crate) use self::blocks::{
    GitAccess, Notes, ReviewerSettings, SubAgentSettings, TraceSettings,
};
use crate::{LimitSettings, Switch};

/// What `harness.yaml` says. Each block is the settings type of the part that it configures.
///
/// A block with nothing under it is as good as absent, and an unknown key is an error. `git`, `tool_notes`,
/// `sub_agents`, `reviewer` and `trace` have no field here, since code adds those to the
/// [builder](crate::Project::builder).
///
/// ```
/// use harness_core::document::Document;
///
/// let settings: harness_cli::Settings = Document::new("harness.yaml", "model: ollama:qwen3").parse()?;
/// assert_eq!(settings.model.unwrap().name, "qwen3");
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The model. Only what needs one fails without it.
    pub model: Option<ModelSettings>,
    /// The PostgreSQL database for runs, notes and tasks, in place of the files in `.harness/`.
    pub store: Option<PostgresSettings>,
    /// What the model is told in every run.
    #[serde(deserialize_with = "one_or_many")]
    pub instructions: Vec<String>,
    /// Changes to the default limits of each turn.
    #[serde(deserialize_with = "or_default")]
    pub limits: LimitSettings,
    /// The limits of all a conversation's turns together.
    #[serde(deserialize_with = "or_default")]
    pub total_limits: LimitSettings,
    /// Names of environment variables whose values are masked.
    #[serde(deserialize_with = "names")]
    pub secrets: Vec<String>,
    /// Which paths, commands, hosts, branches and tools are allowed, asked about and denied.
    #[serde(deserialize_with = "or_default")]
    pub policy: RuleSettings,
    /// What commands may reach.
    #[serde(deserialize_with = "or_default")]
    pub sandbox: SandboxSettings,
    /// What installs the project's dependencies.
    #[serde(deserialize_with = "or_default")]
    pub setup: SetupSettings,
    /// Which files are saved for undo, and where.
    #[serde(deserialize_with = "or_default")]
    pub workspace: FolderSettings,
    /// Which git tools are offered.
    #[serde(deserialize_with = "or_default")]
    pub(crate) git: GitAccess,
    /// What runs after an edit.
    #[serde(deserialize_with = "one_or_many")]
    pub hooks: Vec<HookSettings>,
    /// Checks that calls must pass, before or after they run.
    #[serde(deserialize_with = "one_or_many")]
    pub gates: Vec<GateSettings>,
    /// Who judges `review` criteria.
    #[serde(deserialize_with = "or_default")]
    pub(crate) reviewer: ReviewerSettings,
    /// Scripts as tools, by name.
    #[serde(deserialize_with = "or_default")]
    pub tools: BTreeMap<String, Script>,
    /// The HTTP tool, which is offered only if this is set.
    pub http: Option<HttpSettings>,
    /// MCP servers, by name.
    #[serde(deserialize_with = "or_default")]
    pub mcp: McpSettings,
    /// Bulk edits to files or to a REST collection, by name.
    #[serde(deserialize_with = "or_default")]
    pub change_sets: BTreeMap<String, ChangeSetSettings>,
    /// What is added to tools' descriptions, by the tools' names.
    #[serde(deserialize_with = "or_default")]
    pub(crate) tool_notes: BTreeMap<String, Notes>,
    /// Whether every new run is a dry run.
    pub dry_run: bool,
    /// The project map.
    pub map: Switch<ProjectMap, true>,
    /// Rule files and skills.
    pub rules: Switch<ProjectRules, true>,
    /// Notes that outlive runs.
    pub memory: Switch<MemorySettings, false>,
    /// The task list and the change log.
    pub tasks: Switch<TaskSettings, false>,
    /// Sub-agents, by the names of their tools.
    #[serde(deserialize_with = "or_default")]
    pub(crate) sub_agents: BTreeMap<String, SubAgentSettings>,
    /// When the conversation is made shorter.
    #[serde(deserialize_with = "or_default")]
    pub compaction: Compaction,
    /// Who watches the runs.
    #[serde(deserialize_with = "or_default")]
    pub(crate) trace: TraceSettings,
    /// Whether the model summarizes the turns that compaction drops.
    pub summarize: bool,
    /// Whether the model keeps a work state.
    pub work_state: bool,
}

/// Reads a blank or `null` as the default.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    block: D,
) -> Result<T, D::Error> {
    Option::deserialize(block).map(Option::unwrap_or_default)
}
