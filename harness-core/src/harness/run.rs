use std::{
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
};

use futures::{
    FutureExt,
    channel::mpsc::{UnboundedSender, unbounded},
    future::BoxFuture,
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tracing::Instrument;

use super::{Harness, open::Opened, queue::Ticket};
use crate::{
    Amendment, Cancel, Contract, Error, Limits, Live, Receipt, RequestOptions, Result, RunHandle,
    RunId, WorkState,
    engine::session::{Fits, PauseWhen},
    model::Content,
};

/// A run that is about to start or go on. Set its options, then await it or [`spawn`](Self::spawn) it.
///
/// Dropping the future at any point leaves the run resumable.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, Limits, testing::Scripted};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Triage { urgent: bool }
///
/// let harness = Harness::builder(Scripted::new([r#"{"urgent": true}"#])).build()?;
/// let run = harness.run("The site is down").id("ticket-7").limits(Limits::default().steps(3));
/// let triage: Triage = run.answer_as::<Triage>().await?.answer_as()?;
/// assert!(triage.urgent);
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until it is awaited or spawned"]
pub struct Run {
    pub(crate) harness: Harness,
    pub(crate) task: Task,
    pub(crate) options: OpenOptions,
    future: Option<BoxFuture<'static, Result<Receipt>>>,
}

crate::debug::debug!(Run, harness);

#[derive(Clone)]
pub(crate) enum Task {
    Start(Box<Contract>),
    Resume(RunId),
    Send(RunId, Content),
    Fork(RunId, u64),
}

#[derive(Default)]
pub(crate) struct OpenOptions {
    pub(super) id: Option<RunId>,
    pub(super) caller: Option<Result<Value, String>>,
    pub(super) notes: Vec<(String, Value)>,
    pub(super) work: Option<Box<WorkState>>,
    pub(super) amendment: Option<Box<Amendment>>,
    pub(super) instructions: Option<String>,
    pub(super) request: Option<Arc<RequestOptions>>,
    pub(super) limits: Option<Limits>,
    pub(super) totals: Option<Limits>,
    pub(super) answer: Option<(Arc<Value>, Fits)>,
    pub(super) cancel: Option<Cancel>,
    pub(super) live: Option<UnboundedSender<Live>>,
    pub(super) pause: Option<PauseWhen>,
    pub(crate) is_scripted: bool,
    pub(super) leaves_stopped: bool,
    /// Whether the request is only recorded, for another process to act on.
    pub(super) submits: bool,
    pub(super) waits: bool,
    /// The position of the message whose turn the caller wants, and the caller's place among the senders.
    pub(super) turn: Option<(u64, Ticket)>,
}

impl OpenOptions {
    pub(super) fn check(&self, task: &Task) -> Result<()> {
        // Without Tokio's timer this panics, and does so here and not in the middle of an effect.
        drop(tokio::time::sleep(std::time::Duration::ZERO));
        if !matches!(task, Task::Start(_)) && (self.caller.is_some() || self.work.is_some()) {
            return Err(Error::Invalid(
                "`caller` and `inherit` are for a new run; an old one keeps its own".into(),
            ));
        }
        if matches!(task, Task::Start(_) | Task::Fork(..)) && self.amendment.is_some() {
            return Err(Error::Invalid("`amend` is for `resume` and `send`".into()));
        }
        if let Some(Err(why)) = self.request.as_deref().map(RequestOptions::validate) {
            return Err(Error::Invalid(format!("the request's options: {why}")));
        }
        if matches!(task, Task::Resume(_)) && self.id.is_some() {
            return Err(Error::Invalid(
                "`id` is for a new run, a fork or a message".into(),
            ));
        }
        Ok(())
    }
}

impl Run {
    pub(super) fn new(harness: &Harness, task: Task) -> Self {
        Self {
            harness: harness.clone(),
            task,
            options: OpenOptions::default(),
            future: None,
        }
    }

    pub(crate) fn has_caller(&self) -> bool {
        self.options.caller.is_some()
    }

    /// Chooses a new run's or a fork's id. If it is taken, the error is [`Exists`](crate::Error::Exists)
    /// or [`Busy`](crate::Error::Busy) and nothing runs, so an id can make a request idempotent.
    ///
    /// For a [message](Harness::send), it names the message within its run. Sent again, the message gets no second
    /// turn, and the receipt is that of its first.
    pub fn id(mut self, id: impl Into<RunId>) -> Self {
        self.options.id = Some(id.into());
        self
    }

    /// Says on whose behalf a new run works, such as a user. It is journaled and hidden from the model;
    /// tools, policies and verifiers [read it](crate::Context::caller), also after a resume.
    pub fn caller(mut self, caller: impl Serialize) -> Self {
        self.options.caller = Some(serde_json::to_value(caller).map_err(|error| error.to_string()));
        self
    }

    /// Journals `value` under `key` as the run starts or goes on, for the application's own later use.
    /// It is an [`Event::Noted`](crate::journal::Event::Noted), and tools [can read it](crate::Context::note).
    pub fn note(mut self, key: impl Into<String>, value: Value) -> Self {
        self.options.notes.push((key.into(), value));
        self
    }

    /// Starts a new run from an earlier one's [work state](Receipt::work_state), without its conversation.
    /// Like any new run, it takes the files as it finds them: its `protect` says nothing of what the earlier one did.
    pub fn inherit(mut self, work: &WorkState) -> Self {
        self.options.work = Some(Box::new(work.clone()));
        self
    }

    /// Replaces the contract of a run that is resumed or sent a message, [on the record](Amendment).
    /// A run that had ended goes on under the new one.
    pub fn amend(mut self, amendment: impl Into<Amendment>) -> Self {
        self.options.amendment = Some(Box::new(amendment.into()));
        self
    }

    /// Sets this run's own instructions, which follow the harness's.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.options.instructions = Some(instructions.into());
        self
    }

    /// Chooses the model, the tools, the reasoning effort or the sampling of each of this run's requests.
    /// [Request hooks](crate::Builder::request_hook) start from these options, and an old run keeps its own.
    pub fn request_options(mut self, options: RequestOptions) -> Self {
        self.options.request = Some(options.into());
        self
    }

    /// Sets the limits of each turn. Without this, a new run takes the harness's and an old one keeps its own.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = Some(limits);
        self
    }

    /// Sets the limits of all turns together.
    pub fn total_limits(mut self, totals: Limits) -> Self {
        self.options.totals = Some(totals);
        self
    }

    /// Asks for the final answer as a `T`. One that does not fit goes back to the model for repair.
    /// Read it with [`Receipt::answer_as`].
    pub fn answer_as<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        let fits: Fits = |value| crate::schema::typed::<T>(value).map(drop);
        self.options.answer = Some((Arc::new(crate::schema::derive::<T>()), fits));
        self
    }

    /// Waits for the run's present owner to finish, where a resume would fail with [`Busy`](crate::Error::Busy).
    pub fn when_free(mut self) -> Self {
        self.options.waits = true;
        self
    }

    /// Gives the run up between two steps once `wanted` says so, with no request, call or check under way, its
    /// sub-agents' included. The receipt's status is then `running`, and the next owner has nothing to repeat.
    pub fn pause_when(mut self, wanted: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.options.pause = Some(Arc::new(wanted));
        self
    }

    /// Records the request durably and runs nothing, so that any process can [`advance`](Harness::advance) the run.
    /// A new run works in the workspace of the harness that first does so.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
    /// # let harness = harness_core::Harness::builder(harness_core::testing::Scripted::new(["Paris."])).build()?;
    /// let run = harness.run("What is the capital of France?").submit().await?;
    /// // Later, in a worker:
    /// assert_eq!(harness.advance(run).await?.answer(), Some("Paris."));
    /// # Ok(()) }
    /// ```
    ///
    /// A new run takes its limits from here. A message takes no option but [`id`](Self::id) and [`amend`](Self::amend).
    pub async fn submit(self) -> Result<RunId> {
        let Self {
            mut harness,
            task,
            mut options,
            ..
        } = self;
        if !harness.shared.tracers.is_empty() {
            // They would wait for an end that only the worker sees.
            Arc::make_mut(&mut harness.shared).tracers.clear();
        }
        options.submits = true;
        let is_named = options.id.is_some();
        match harness.open(task, options).await {
            Err(Error::Busy(run))
                if is_named && !harness.shared.store.read(&run).await?.is_empty() =>
            {
                Err(Error::Exists(run))
            }
            opened => opened?.secure().await,
        }
    }

    /// Makes the request durable, and lets the run go on in a background task.
    ///
    /// It takes ownership of the run first, except for a message: that waits in the background for its turn,
    /// and the handle shows and cancels that turn alone.
    /// If another process serves the turn, the handle can only show it.
    pub async fn spawn(self) -> Result<RunHandle> {
        let Self {
            harness,
            task,
            mut options,
            ..
        } = self;
        let cancel = Cancel(Default::default());
        let (live, events) = unbounded();
        options.cancel = Some(cancel.clone());
        options.live = Some(live);
        options.check(&task)?;
        let (run, task) = if let Task::Send(run, message) = task {
            let id = run.clone();
            let posted = harness.post_message(&run, message, &options).await?;
            let turn = async move {
                let mut notes = options.notes.clone();
                finish(
                    &harness,
                    harness
                        .serve(&id, posted, options, &mut notes)
                        .await?
                        .noting(notes),
                )
                .await
            };
            (run, tokio::spawn(turn.in_current_span()))
        } else {
            let opened = harness.open(task, options).await?;
            let run = opened.secure().await?;
            (
                run,
                tokio::spawn(async move { finish(&harness, opened).await }.in_current_span()),
            )
        };
        Ok(RunHandle {
            run,
            cancel,
            events,
            task,
        })
    }
}

pub(super) async fn finish(harness: &Harness, opened: Opened) -> Result<Receipt> {
    let (owner, until) = match opened {
        Opened::Idle(receipt) => return Ok(*receipt),
        Opened::Owned(owner, until) => (owner, until),
    };
    let span = tracing::info_span!(
        "run",
        id = owner.0.run.as_str(),
        status = tracing::field::Empty
    );
    let receipt = owner
        .0
        .advance(until, None)
        .instrument(span.clone())
        .await
        .map(|()| owner.0.receipt());
    match &receipt {
        Ok(receipt) => drop(span.record("status", receipt.status().as_str())),
        // Whatever went wrong, what is known so far is worth keeping.
        Err(_) => drop(owner.0.flush().await),
    }
    let shared = owner.0.shared.clone();
    let session = owner.0.clone();
    drop(owner);
    let was_sent_to = receipt.is_ok() && until > Some(0);
    if let Some(session) = Arc::into_inner(session).filter(|_| was_sent_to) {
        harness.conversations.keep(session.into_state());
    }
    for tracer in &shared.tracers {
        tracer.catch_up().await;
    }
    receipt
}

impl Future for Run {
    type Output = Result<Receipt>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self {
            harness,
            task,
            options,
            future,
        } = self.get_mut();
        let start = || {
            let harness = harness.clone();
            let task = task.clone();
            let options = std::mem::take(options);
            async move { finish(&harness, Box::pin(harness.open(task, options)).await?).await }
                .boxed()
        };
        future.get_or_insert_with(start).poll_unpin(cx)
    }
}
