//! The harness itself: starting runs, and reaching those in its store.

mod amend;
mod builder;
mod conversation;
mod describe;
mod fork;
pub(crate) mod line;
mod look;
mod mail;
pub(crate) mod open;
mod prune;
pub(crate) mod registry;
mod replay;
pub(crate) mod run;
mod start;
mod stored;
mod undo;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

pub use builder::{Builder, Bundle};
pub use describe::Description;
pub use replay::Difference;
pub use run::Run;
use run::Task;

use crate::{
    Approver, Contract, Error, Limits, Model, Policy, Result, RunId, StateStore,
    compaction::{Compaction, Compactor},
    engine::session::Session,
    mask::Masker,
    model::{Content, ModelInfo, NoModel},
    prompts::Prompts,
    source::ContextSource,
    tool::Hook,
    tracer::Feed,
    workspace::Workspace,
};

type Workspaces = Arc<dyn Fn(&RunId, &serde_json::Value) -> Result<Arc<dyn Workspace>> + Send + Sync>;

/// A model with everything that holds it to account. Cheap to clone, and one serves any number of runs at once.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
///
/// let harness = Harness::builder(Scripted::new(["Paris.", "About two million."])).build()?;
/// let first = harness.run("What is the capital of France?").await?;
/// let second = harness.send(first.run(), "How many people live there?").await?;
/// assert_eq!(second.answer(), Some("About two million."));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Harness {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scope: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) info: ModelInfo,
    pub(crate) tools: Arc<registry::Tools>,
    pub(crate) has_own_tools: bool,
    pub(crate) verifiers: Arc<registry::Verifiers>,
    pub(crate) policies: Vec<Arc<dyn Policy>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) sources: Vec<Arc<dyn ContextSource>>,
    pub(crate) tracers: Vec<Feed>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) approver_timeout: Duration,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) conversations: Arc<conversation::Conversations>,
    pub(crate) lines: Arc<line::Lines>,
    pub(crate) states: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    pub(crate) instructions: String,
    pub(crate) prompts: Prompts,
    pub(crate) masker: Arc<Masker>,
    pub(crate) result_bytes: usize,
    pub(crate) compaction: Compaction,
    pub(crate) compactor: Option<Arc<dyn Compactor>>,
    pub(crate) workspaces: Option<Workspaces>,
    pub(crate) limits: Limits,
    pub(crate) totals: Limits,
    /// The run that this harness is a sub-agent of.
    pub(crate) parent: Option<Arc<Session>>,
}

impl Shared {
    pub(crate) fn window(&self) -> Option<u32> {
        self.compaction.window.into_iter().chain(self.info.context_window).min()
    }

    fn check_price(&self, limits: &[Limits]) -> Result<()> {
        if self.info.price.is_none() && limits.iter().any(|limits| limits.cost.is_some()) {
            let name = &self.info.name;
            return Err(Error::Invalid(format!(
                "a money limit needs a price, and none is known for `{name}`: give the model its `price`"
            )));
        }
        Ok(())
    }
}

impl Harness {
    /// Starts putting a harness together around `model`.
    pub fn builder(model: impl Model) -> Builder {
        Builder::new(Arc::new(model))
    }

    /// Starts putting together a harness that only reads, answers and undoes stored runs.
    /// A run that it is asked to drive stops at its next request.
    pub fn without_model() -> Builder {
        Self::builder(NoModel)
    }

    /// Starts a run. Await it for its receipt, after setting any of its [options](Run).
    pub fn run(&self, contract: impl Into<Contract>) -> Run {
        Run::new(self, Task::Start(Box::new(contract.into())))
    }

    /// Goes on with a run that waits, was stopped or was interrupted, from exactly where its journal ends.
    ///
    /// For a run with nothing left to do, it returns the receipt. While the run has another owner, it fails
    /// with [`Error::Busy`] and does nothing.
    pub fn resume(&self, run: impl Into<RunId>) -> Run {
        Run::new(self, Task::Resume(run.into()))
    }

    /// Does whatever work the run has: goes on with one that was submitted or interrupted, and acts on its mail.
    ///
    /// Unlike [`resume`](Self::resume) it leaves a stopped run stopped, so a worker may call it any number of times.
    pub fn advance(&self, run: impl Into<RunId>) -> Run {
        let mut run = self.resume(run);
        run.options.leaves_stopped = true;
        run
    }

    /// Continues a run as a conversation, and returns the receipt of this message's turn.
    ///
    /// Messages that arrive together queue, and each gets a turn with fresh limits. One sent while the run
    /// waits for a person leaves it waiting, and joins that turn when the run goes on.
    ///
    /// A message stays queued if this future is dropped. [`spawn`](Run::spawn) it to have it served all the same,
    /// and give it an [`id`](Run::id) to make a retry safe.
    ///
    /// A harness keeps the state of the last 256 runs that it sent a message to, up to about 64 MiB in all, and reads
    /// only what the store has gained since. Any other message reads the run's whole journal once, and so does every
    /// message when there is a tracer, which is shown the journal.
    pub fn send(&self, run: impl Into<RunId>, message: impl Into<Content>) -> Run {
        Run::new(self, Task::Send(run.into(), message.into()))
    }

    /// Starts a new run from a copy of `run` as it was just before step `step`, counted from 1.
    ///
    /// The new run uses this harness's model, tools and instructions. It pays for nothing before that step,
    /// repeats no earlier effect and inherits no approval. Files stay as they are now, unless you
    /// [`rewind`](Self::rewind) them first.
    ///
    /// What `run` did from that step on has still happened. The fork's model is told, its receipt lists it among the
    /// risks, and to repeat one of those external calls needs a person's approval, whatever the policy.
    pub fn fork(&self, run: impl Into<RunId>, step: u64) -> Run {
        Run::new(self, Task::Fork(run.into(), step))
    }

    /// The same harness, confined to one tenant or user: its runs belong to `scope`, and it can neither list
    /// nor reach any others. A harness with no scope reaches all.
    ///
    /// A scope cannot be left: `scoped("acme").scoped("sales")` is `scoped("acme/sales")`, a scope of its own.
    pub fn scoped(&self, scope: impl Into<Arc<str>>) -> Self {
        let scope = scope.into();
        let nested = self.scope.as_ref().map(|outer| format!("{outer}/{scope}").into());
        Self { shared: self.shared.clone(), scope: nested.or(Some(scope)) }
    }
}

impl std::fmt::Debug for Harness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Harness")
            .field("model", &self.shared.info.name)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
