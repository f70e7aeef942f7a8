use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CallEnd, Cause, Interruption, Mail, RunOptions, Setup, SinceFork, Start, facts::is_default,
};
use crate::{
    CallId, Limit, Money, Pending, Prompt, Risk, RunId, Status, Stop, WorkState,
    budget::Reservation,
    compaction::Compacted,
    model::{Content, Image, ModelError, Reply, RequestOptions, Usage},
    source::Excerpt,
    tool::{Effect, Output, Undo},
    trajectory::Invocation,
    verify::Evidence,
    workspace::{Change, Checkpoint, Overlap},
};

/// What a record says. Its JSON form is the stored format: variants and optional fields are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description covers its fields")]
pub enum Event {
    /// The run began. This is always the first record, and a [submitted](Start::submitted) run has a second.
    Started(Arc<Start>),
    /// An owner took the run up again, perhaps on new terms. The time since the last record was not work.
    #[non_exhaustive]
    Resumed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        terms: Option<Box<RunOptions>>,
    },
    /// A stopped turn goes on.
    Reopened,
    /// The records so far were copied from run `from`, and this one is `run`.
    #[non_exhaustive]
    Forked {
        from: RunId,
        run: RunId,
        nonce: Arc<str>,
        /// What run `from` did after the records that were copied, if anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        since: Option<Box<SinceFork>>,
    },
    /// The instructions, the tools on offer or the model were set.
    Configured(Arc<Setup>),
    /// Requests have these options from now on.
    OptionsSet(Arc<RequestOptions>),
    /// The workspace was found in this state.
    Observed(Checkpoint),
    /// Someone else changed `paths`, so checks measure the run's work from `baseline`, which has those changes.
    #[non_exhaustive]
    Rebased {
        baseline: Checkpoint,
        paths: Vec<String>,
    },
    /// The workspace went to state `to`. If the owner died meanwhile, someone else may have had a hand in it.
    /// With an `overlap`, someone else changed these files too. With `others`, they changed any files at all.
    #[non_exhaustive]
    Changed {
        cause: Cause,
        to: Checkpoint,
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "is_default")]
        after_crash: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        overlap: Option<Overlap>,
        #[serde(default, skip_serializing_if = "is_default")]
        others: bool,
    },
    /// The workspace has no copy of these old versions of files, so the changes recorded next cannot be undone.
    Unsaved(Vec<String>),
    /// A call is about to make these changes to files, and no others.
    #[non_exhaustive]
    Intended {
        call: CallId,
        changes: Arc<[Change]>,
    },
    /// A call is about to make these changes outside the workspace's files, and its tool's undo needs `kept`. An empty
    /// list says that none of them stands.
    #[non_exhaustive]
    SideEffects {
        call: CallId,
        changes: Arc<[Change]>,
        kept: Value,
    },
    /// Folders came or went, as part of the change that is recorded next.
    Rearranged(Vec<Change>),
    /// Files changed where checkpoints do not look, as in a build directory. This names the workspace's record of it.
    ChangedUncounted(String),
    /// Of the files that the run created, these are now build products, and those no longer are.
    #[non_exhaustive]
    Classified {
        products: Vec<String>,
        work: Vec<String>,
    },
    /// The model was shown material from the sources of context.
    Shown(Vec<Excerpt>),
    /// The model was told where it works. `digest` is a fingerprint of all but the budget.
    #[non_exhaustive]
    EnvironmentShown { text: Arc<str>, digest: u64 },
    /// The model was warned that these limits are `near`. With none, it was told that the last warning is void.
    #[non_exhaustive]
    BudgetShown { text: Arc<str>, near: Vec<Limit> },
    /// These tools [have no work](crate::Tool::has_work), so they are not offered until a result reveals them.
    ToolsIdle(Vec<Arc<str>>),
    /// The model was given the contract.
    #[serde(rename = "briefed")]
    TaskSent(Content),
    /// The owner took the mail at this position of the inbox.
    #[non_exhaustive]
    Received { position: u64, mail: Box<Mail> },
    /// The oldest queued message began a new turn.
    TurnStarted,
    /// The messages that were waiting for the next step joined the conversation.
    Delivered,
    /// The conversation was made shorter.
    Compacted(Box<Compacted>),
    /// A sub-agent is about to start a destructive action, which counts against this run's limit too.
    ChildDestructive,
    /// The call under way has turned out to be destructive.
    Destructive,
    /// A model is about to be asked, and the worst case is reserved. `aside` marks a tool's or verifier's request.
    #[non_exhaustive]
    Requested {
        worst: Reservation,
        #[serde(default, skip_serializing_if = "is_default")]
        retry: u32,
        #[serde(default, skip_serializing_if = "is_default")]
        aside: bool,
    },
    /// The model answered the request whose record is number `request`.
    #[non_exhaustive]
    Replied {
        request: u64,
        reply: Arc<Reply>,
        cost: Money,
    },
    /// A model answered a tool's or verifier's request.
    #[non_exhaustive]
    Consulted {
        request: u64,
        model: Arc<str>,
        usage: Option<Usage>,
        cost: Money,
    },
    /// A request failed.
    #[non_exhaustive]
    ModelFailed {
        request: u64,
        error: Box<ModelError>,
        cost: Money,
    },
    /// The harness or a strategy gave the model feedback.
    #[serde(rename = "nudged")]
    #[non_exhaustive]
    FeedbackSent { prompt: Prompt, text: Arc<str> },
    /// The model said that it is done, with this answer.
    #[non_exhaustive]
    Claimed { answer: Arc<str> },
    /// The hooks that [guard](crate::tool::Hook::guards) this call are about to look at the workspace.
    GatesStarted(CallId),
    /// A call was authorized and is about to run. For anything but a read, this is durable first.
    #[non_exhaustive]
    CallStarted {
        call: CallId,
        risk: Risk,
        #[serde(default, skip_serializing_if = "is_default")]
        repeatable: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        destructive: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        undo: Undo,
    },
    /// A call was abandoned, so its outcome is unknown.
    #[non_exhaustive]
    CallInterrupted { call: CallId, cause: Interruption },
    /// A call will be tried again. `effect` is what its last attempt did.
    #[non_exhaustive]
    CallRetried {
        call: CallId,
        effect: Effect,
        reason: String,
    },
    /// A call that is not a read has succeeded, and its [`after` hooks](crate::tool::Hook::after) are about to run.
    /// Tracers are not shown the output, since a hook may withhold it.
    #[non_exhaustive]
    CallReturned { call: CallId, output: Arc<Output> },
    /// A call's tool and its child runs have made these calls, whose records are in journals of their own.
    #[non_exhaustive]
    NestedCalls {
        call: CallId,
        calls: Arc<[Invocation]>,
    },
    /// A call has its result, or was refused.
    CallFinished(Box<CallEnd>),
    /// A call or check is suspended until it has an answer. `check` is the criterion's place in the contract, if a check asks.
    #[non_exhaustive]
    Asked {
        request: Arc<Pending>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        check: Option<usize>,
        /// A fingerprint of the hook's [identity](crate::tool::Hook::identity), if one asks.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hook: Option<u64>,
        /// The call's effect and what its undo needs, if it acted before it asked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        acted: Option<Arc<(Effect, Value)>>,
        /// A fingerprint of what exactly is asked. The answer counts for nothing else.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<u64>,
        /// What the tool or hook [saved](crate::ToolError::saving).
        #[serde(default, skip_serializing_if = "Option::is_none")]
        saved: Option<Arc<Value>>,
    },
    /// The check of the criterion at this place in the contract is about to run.
    CheckStarted(usize),
    /// A check gave its verdict.
    Checked(Arc<Evidence>),
    /// The model updated the work state.
    Worked(Box<WorkState>),
    /// A tool, verifier or source kept a value for later.
    Noted { key: String, value: Value },
    /// The run must stop. Its closing checks may follow.
    Stopping(Stop),
    /// The turn ended, or waits.
    Ended(Status),
    /// A tool's undo of this call is about to run.
    UndoStarted(CallId),
    /// A tool's undo ended, with what it did to the call's effect and why it failed, if it did.
    #[non_exhaustive]
    UndoFinished {
        call: CallId,
        effect: Effect,
        error: Option<String>,
    },
    /// Files are about to be put back.
    Restoring,
    /// The work from `step` on was undone, except in the paths `left`. The model is told `text`.
    #[non_exhaustive]
    Undone {
        step: u64,
        left: Vec<String>,
        text: Arc<str>,
    },
    /// The files of the last undo were brought back, except the paths `left`. The model is told `text`.
    #[non_exhaustive]
    Redone {
        left: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Arc<str>>,
    },
}

impl Event {
    /// The run's status after this event.
    pub(crate) fn status_after(&self, before: Status) -> Status {
        match (self, before) {
            (Self::Ended(status), _) => *status,
            (Self::Started(_) | Self::TurnStarted | Self::Reopened | Self::Forked { .. }, _) => {
                Status::Running
            }
            (Self::Resumed { .. }, Status::Waiting) => Status::Running,
            (
                Self::UndoStarted(_) | Self::Restoring | Self::SideEffects { .. },
                Status::Verified,
            ) => Status::Unverified,
            (Self::Received { mail, .. }, Status::Verified) if matches!(**mail, Mail::Amend(_)) => {
                Status::Unverified
            }
            _ => before,
        }
    }

    /// Whether the record must reach the disk before the run next acts.
    pub(crate) fn must_be_durable(&self) -> bool {
        match self {
            Self::CallStarted { risk, .. } => *risk != Risk::Read,
            Self::CallReturned { .. } | Self::SideEffects { .. } | Self::Destructive => true,
            Self::CallFinished(end) => end.effect != Effect::None,
            Self::Intended { changes, .. } => !changes.is_empty(),
            Self::Ended(_) | Self::Asked { .. } | Self::Forked { .. } | Self::ChildDestructive => {
                true
            }
            Self::UndoStarted(_) | Self::UndoFinished { .. } => true,
            Self::Restoring | Self::Undone { .. } | Self::Redone { .. } => true,
            _ => false,
        }
    }

    /// Roughly how much memory the event holds beyond its own size.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Started(start) => start.contract.objective.len() + 1024,
            Self::Configured(setup) => {
                setup.instructions.len() + setup.tools.len() * size_of::<crate::ToolSpec>()
            }
            Self::Shown(excerpts) => excerpts.iter().map(|excerpt| excerpt.text.len()).sum(),
            Self::EnvironmentShown { text, .. } | Self::BudgetShown { text, .. } => text.len(),
            Self::TaskSent(content) => content.bytes(),
            Self::Received { mail, .. } => mail.weight(),
            Self::Replied { reply, .. } => reply.token_bound() as usize + 256,
            Self::FeedbackSent { text, .. } | Self::Claimed { answer: text } => text.len(),
            Self::CallFinished(end) => {
                end.content.bytes() + end.whole.as_deref().map_or(0, str::len) + 256
            }
            Self::CallReturned { output, .. } => output.text.len() + Image::bytes(&output.images),
            Self::Changed { changes, .. } | Self::Rearranged(changes) => changes.len() * 256,
            Self::Intended { changes, .. } => changes.len() * 256,
            Self::NestedCalls { calls, .. } => calls
                .iter()
                .map(|call| call.arguments.len() + call.result.len())
                .sum(),
            Self::Rebased { paths, .. } => paths.len() * 64,
            Self::Classified { products, work } => (products.len() + work.len()) * 64,
            Self::Checked(found) => {
                found.verdict.evidence.len() + Image::bytes(&found.verdict.images)
            }
            _ => 0,
        }
    }
}
