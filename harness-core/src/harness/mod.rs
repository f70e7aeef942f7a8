//! The harness itself: starting runs, and reaching those in its store.

mod amend;
mod builder;
mod child;
mod conversation;
mod describe;
mod fork;
mod mail;
pub(crate) mod open;
mod prune;
mod query;
mod queue;
mod raise;
mod replay;
mod run;
mod start;
mod stepper;
mod stored;
mod try_checks;
mod undo;

use std::sync::Arc;

pub use builder::{Builder, Bundle};
pub use child::Child;
pub use describe::Description;
pub use replay::Difference;
pub use run::Run;
use run::Task;
pub use stepper::Stepper;

use crate::{
    Contract, Model, RunId,
    engine::Shared,
    model::{Content, NoModel},
};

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
    scope: Option<Arc<str>>,
    conversations: Arc<conversation::Conversations>,
    queues: Arc<queue::Queues>,
}

impl Harness {
    fn new(shared: Shared, scope: Option<Arc<str>>) -> Self {
        Self {
            shared: Arc::new(shared),
            scope,
            conversations: Arc::default(),
            queues: Arc::default(),
        }
    }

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
    /// with [`Error::Busy`](crate::Error::Busy) and does nothing.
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
        let nested = self
            .scope
            .as_ref()
            .map(|outer| format!("{outer}/{scope}").into());
        Self {
            scope: nested.or(Some(scope)),
            ..self.clone()
        }
    }
}

impl std::fmt::Debug for Harness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Harness")
            .field("model", &self.shared.models[0].info.name)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
