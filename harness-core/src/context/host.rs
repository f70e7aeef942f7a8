//! All that a [`Context`] can ask of the engine. The engine implements it, so nothing here depends on the engine.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::Value;

use super::Context;
use crate::{
    Answer, CallId, Contract, Decision, Output, Result, Risk, RunId, Spent, ToolError, ToolSpec,
    WorkState,
    approval::Need,
    call::Target,
    model::{Meter, Model},
    trajectory::Trajectory,
    verdict::Evidence,
    workspace::{Change, Checkpoint, FileHistory, Interval, Overlap, Workspace},
};

#[async_trait]
pub(crate) trait Host: Meter + Any {
    fn run(&self) -> &RunId;
    fn parent(&self) -> Option<Context>;
    fn workspace(&self) -> Option<&Arc<dyn Workspace>>;
    fn model(&self) -> Arc<dyn Model>;
    fn state(&self, kind: TypeId) -> Option<Arc<dyn Any + Send + Sync>>;
    fn locals(&self) -> &super::Locals;
    fn look(&self, look: &mut dyn FnMut(Facts<'_>));
    /// Whether the run, or one above it, has made a call that is not a read.
    fn has_acted(&self) -> bool;
    fn evidence(&self) -> Vec<Arc<Evidence>>;
    fn intended(&self, call: CallId) -> Vec<Change>;
    fn file_history(&self, path: &str) -> FileHistory;
    fn page_bytes(&self) -> usize;
    fn is_undone(&self, call: CallId) -> bool;
    async fn count_as_destructive(&self) -> Result<bool>;
    fn keep(&self, entry: Entry);
    async fn flush(&self) -> Result<()>;
    async fn learn_secrets(&self) -> Result<()>;
    fn judge(&self, target: &Target, cx: &Context) -> Decision;
    /// Refuses a call that the model did not make, if a policy objects to its arguments or a hook guards its tool.
    fn validate_as(
        &self,
        spec: &ToolSpec,
        args: &Value,
        targets: Vec<Target>,
        cx: &Context,
    ) -> Result<(), String>;
    /// What would be decided about a call that the model did not make, or `None` if the run stopped first.
    async fn decide(
        &self,
        spec: &ToolSpec,
        args: &Value,
        risk: Risk,
        targets: Vec<Target>,
        cx: &Context,
    ) -> Option<Decision>;
    /// With no answer yet, the question is left for the engine to ask.
    fn answer_to(&self, question: Question) -> Option<Answer>;
    async fn call_tool(
        self: Arc<Self>,
        cx: &Context,
        tool: &str,
        args: Value,
    ) -> Result<Output, ToolError>;
    async fn undo_calls(self: Arc<Self>, cx: &Context) -> Result<(), ToolError>;
}

/// What the run's state says now.
pub(crate) struct Facts<'a> {
    pub(crate) nonce: &'a str,
    pub(crate) contract: &'a Contract,
    pub(crate) caller: &'a Value,
    pub(crate) scope: Option<&'a Arc<str>>,
    pub(crate) step: u64,
    pub(crate) spent: &'a Spent,
    pub(crate) work: &'a WorkState,
    pub(crate) notes: &'a HashMap<String, Value>,
    pub(crate) trajectory: &'a Arc<Trajectory>,
    pub(crate) baseline: Option<&'a Checkpoint>,
    pub(crate) checkpoint: Option<&'a Checkpoint>,
    pub(crate) interval: Option<Interval>,
    pub(crate) edits: &'a [Edit],
}

/// Something for the run to remember.
pub(crate) enum Entry {
    Note(String, Value),
    Work(Box<WorkState>),
    Intent(CallId, Arc<[Change]>),
    SideEffects(CallId, Arc<[Change]>, Value),
    /// A path that the check under way will write.
    CheckOutput(String),
}

/// A question that a check has put through its [`Candidate`](crate::Candidate).
pub(crate) struct Question {
    /// What its answer is kept under.
    pub(crate) key: u64,
    pub(crate) need: Need,
    /// The arguments of the call that the check needs permission for.
    pub(crate) arguments: Value,
}

/// One of the run's changes to a file.
#[derive(Clone)]
pub(crate) struct Edit {
    pub(crate) step: u64,
    pub(crate) change: Change,
    /// Whether a check or a gate made it, and not a call.
    pub(crate) by_check: bool,
    /// It was found after a crash, or someone else changed the file last, so it may hold their work.
    pub(crate) doubtful: bool,
    pub(crate) overlap: Option<Overlap>,
}
