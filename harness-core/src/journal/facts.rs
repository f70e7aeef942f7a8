use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, Record};
use crate::{
    CallId, Contract, Limits, RunId, WorkState,
    budget::Ledger,
    model::{Content, RequestOptions},
    tool::{Effect, Failure, ToolSpec},
    verify::Rung,
};

/// What a run was given at its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// The run's id.
    pub run: RunId,
    /// Keeps idempotency keys apart when an id is used again after its run was pruned.
    pub nonce: Arc<str>,
    /// The contract, with secrets masked.
    pub contract: Contract,
    /// Each criterion's rung, or `None` for one that has no verifier.
    pub rungs: Vec<Option<Rung>>,
    /// How many of the contract's last criteria its sources of context added. An amendment leaves those in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) added_criteria: usize,
    /// Whose run it is.
    pub scope: Option<Arc<str>>,
    /// The caller's context, which the model never sees.
    pub caller: Value,
    /// The workspace's id.
    pub workspace: Option<String>,
    /// Whether the workspace was [marked](crate::workspace::Workspace::mark) with the nonce.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marked: bool,
    /// Whether the run was only [submitted](crate::Run::submit). Its first owner records a second start, with its
    /// own workspace and what its sources add to the contract, and that one counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub submitted: bool,
    /// The limits and instructions.
    pub terms: RunOptions,
    /// The run whose sub-agent it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    /// The work state that it inherited.
    pub work: WorkState,
}

impl Start {
    /// The start of a run that has no checks, workspace, caller or parent yet.
    pub(crate) fn new(run: RunId, contract: Contract, terms: RunOptions) -> Self {
        Self {
            run,
            nonce: crate::ids::nonce(),
            contract,
            rungs: Vec::new(),
            added_criteria: 0,
            scope: None,
            caller: Value::Null,
            workspace: None,
            marked: false,
            submitted: false,
            terms,
            parent: None,
            work: WorkState::default(),
        }
    }

    /// The start that counts, if `journal` begins with one.
    pub(crate) fn of(journal: &[Record]) -> Option<&Arc<Self>> {
        let Event::Started(first) = &journal.first()?.event else {
            return None;
        };
        let counts = journal.iter().find_map(|record| match &record.event {
            Event::Started(start) if !start.submitted => Some(start),
            _ => None,
        });
        counts.or(Some(first))
    }
}

/// What a caller may change when a run goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunOptions {
    /// The limits of each turn.
    pub limits: Limits,
    /// The limits of all turns together.
    pub totals: Limits,
    /// The run's own instructions.
    pub instructions: Option<String>,
    /// The schema of the final answer.
    pub answer_schema: Option<Arc<Value>>,
    /// The options of its requests, before any request hook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Arc<RequestOptions>>,
    /// Whether cached input counts a tenth against the limits on tokens. In older runs it counts in full, and always will.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discounts_cache: bool,
}

impl RunOptions {
    pub(crate) fn new(limits: Limits, totals: Limits) -> Self {
        Self {
            limits,
            totals,
            instructions: None,
            answer_schema: None,
            request: None,
            discounts_cache: true,
        }
    }

    /// A ledger with these limits and nothing spent.
    pub(crate) fn ledger(&self) -> Ledger {
        Ledger::new(self.limits, self.totals, self.discounts_cache)
    }
}

/// What opens every request, until the next such record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// The model's name.
    pub model: Arc<str>,
    /// The whole system prompt.
    pub instructions: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// Those and the tools that were withdrawn, in the order of their first offer. It is empty until one is withdrawn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declared_tools: Vec<ToolSpec>,
    /// The most tokens that the instructions and the tools can take.
    pub token_bound: u64,
}

/// What a run did after the step at which it was forked, and had not undone by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SinceFork {
    /// Its changes to files and its other effects, a line each.
    pub effects: Vec<String>,
    /// What the fork's model is told.
    pub text: Arc<str>,
    /// The paths that it changed.
    pub(crate) paths: Vec<String>,
    /// The digests of its external calls.
    pub(crate) calls: Vec<u64>,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallEnd {
    /// The call.
    pub call: CallId,
    /// The name that the model called.
    pub tool: Arc<str>,
    /// Equal for calls with equal tools and arguments.
    pub digest: u64,
    /// What the model is told.
    pub content: Content,
    /// How far the call got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Stage,
    /// Why it failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether it changed anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: Effect,
    /// The whole text, if `content` was shortened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Arc<str>>,
    /// What the tool kept for its undo.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub kept: Value,
    /// On-demand tools that are offered from now on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reveals: Vec<String>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The stages of the gateway, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The name and the arguments.
    Schema,
    /// The tool's precondition, and the hooks'.
    Precondition,
    /// The policies and the risk ladder.
    Policy,
    /// A person's answer.
    Person,
    /// The tool itself.
    #[default]
    Execution,
}

/// Why a call has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interruption {
    /// It passed its timeout.
    Timeout,
    /// The run was cancelled or ran out of time.
    Stopped,
    /// The run's owner died or was dropped.
    Crash,
}

/// What changed the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// This call.
    Call(CallId),
    /// The check of the criterion at this place in the contract.
    Check(usize),
    /// The hooks that guard this call, before it ran.
    Gate(CallId),
    /// An undo or a redo.
    Restore,
}

impl Cause {
    pub(crate) fn is_check(self) -> bool {
        matches!(self, Self::Check(_) | Self::Gate(_))
    }
}
