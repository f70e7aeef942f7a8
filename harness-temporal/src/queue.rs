//! The client side: each request is written to the store, and then the run's workflow is signalled.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Error, Harness, Receipt, RequestId, Result, Run, RunId, approval::Signed, error::explain,
    model::Content, store::Query,
};
use temporalio_client::{
    Client, ClientOptions, WorkflowStartOptions, errors::WorkflowGetResultError,
};

use crate::{
    job::{Job, Location, Reason},
    workflow::RunWorkflow,
};

/// A Temporal task queue whose workers all have the same harness, on the same store. Cheap to clone.
///
/// Each request is checked, masked and stored by the harness before Temporal hears of it. If Temporal then fails, the
/// error says so and nothing is lost: [`wait`](Self::wait) or [`recover`](Self::recover) sets the run going.
///
/// ```no_run
/// # async fn example(harness: harness_core::Harness) -> harness_core::Result<()> {
/// use harness_core::Answer;
///
/// let queue = harness_temporal::Queue::connect(harness.clone(), "agents").await?;
/// let run = queue.submit(harness.run("Refund order 7")).await?;
/// for request in queue.wait(&run).await?.waiting_for() {
///     queue.answer(&run, request.id, Answer::Approve.by("finance")).await?;
/// }
/// println!("{}", queue.wait(&run).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Queue({name}, {harness:?})")]
pub struct Queue {
    pub(crate) harness: Harness,
    pub(crate) client: Client,
    pub(crate) name: Arc<str>,
    takeover: Duration,
}

impl Queue {
    /// Connects as the `temporal` command does: by `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`, `TEMPORAL_API_KEY` and
    /// the rest, or a profile in `temporal.toml`, and otherwise to `localhost:7233`.
    pub async fn connect(harness: Harness, name: &str) -> Result<Self> {
        let (connection, options) = ClientOptions::load_from_config(Default::default())
            .map_err(|why| Error::Invalid(format!("Temporal's settings are wrong: {why}")))?;
        Self::new(
            harness,
            Client::connect(connection, options).await.map_err(failed)?,
            name,
        )
    }

    /// A queue on a client of your own. Its name is 1 to 50 letters, digits, `-`, `_` and `.`.
    ///
    /// # Errors
    /// If the name is not of that form, or the harness keeps its runs in memory.
    pub fn new(harness: Harness, client: Client, name: &str) -> Result<Self> {
        if !(1..=50).contains(&name.len())
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(Error::Invalid(format!(
                "{name:?} cannot name a queue: use 1 to 50 letters, digits, -, _ and ."
            )));
        }
        if !harness.describe().durable {
            let why = "this harness keeps runs in memory, where no worker can reach them: give it a shared `store`";
            return Err(Error::Invalid(why.into()));
        }
        Ok(Self {
            harness,
            client,
            name: name.into(),
            takeover: Duration::from_secs(30),
        })
    }

    /// How long a worker may be silent before the runs that this client set going are offered to another.
    /// The default is 30 seconds, and the least is one. The store's lease must run out as well.
    #[must_use]
    pub fn takeover(mut self, after: Duration) -> Self {
        self.takeover = after.max(Duration::from_secs(1));
        self
    }

    /// The same queue, [confined](Harness::scoped) to one tenant's runs. Workers use the unconfined one.
    #[must_use]
    pub fn scoped(&self, scope: impl Into<Arc<str>>) -> Self {
        Self {
            harness: self.harness.scoped(scope),
            ..self.clone()
        }
    }

    /// Its harness, for making the runs to submit and for reading receipts and journals.
    pub fn harness(&self) -> &Harness {
        &self.harness
    }

    /// Gives the workers a new run, a message, a resume or a fork, with its options.
    ///
    /// An id that is taken starts nothing and gives [`Error::Exists`], so a run with an id can be submitted again
    /// after any failure.
    pub async fn submit(&self, run: Run) -> Result<RunId> {
        match run.submit().await {
            Ok(run) => self.wake(&run, Reason::Submit).await.map(|()| run),
            Err(Error::Exists(run)) => self.wake_if_due(&run).await.and(Err(Error::Exists(run))),
            Err(error) => Err(error),
        }
    }

    /// [Answers](Harness::answer) one of the run's requests. It is acted on once, when a worker is there to do so.
    pub async fn answer(
        &self,
        run: impl Into<RunId>,
        request: RequestId,
        answer: impl Into<Signed>,
    ) -> Result<()> {
        let run = run.into();
        match self.harness.answer(&run, request, answer).await {
            Ok(()) => self.wake(&run, Reason::Answer).await,
            // This may be a second try, after the first was stored and its signal was lost.
            Err(error @ Error::NotOpen(..)) => self.wake_if_due(&run).await.and(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// [Steers](Harness::steer) the run at its next step.
    pub async fn steer(&self, run: impl Into<RunId>, message: impl Into<Content>) -> Result<()> {
        let run = run.into();
        self.harness.steer(&run, message).await?;
        self.wake(&run, Reason::Steer).await
    }

    /// Stops the run before its next step or effect, also if it waits or has not started.
    pub async fn cancel(&self, run: impl Into<RunId>) -> Result<()> {
        let run = run.into();
        self.harness.cancel(&run).await?;
        self.wake(&run, Reason::Cancel).await
    }

    /// The run's receipt, once it has ended or waits for a person and has no mail left.
    ///
    /// It fails if a worker refused the run. With no worker it waits, and dropping it does not affect the run.
    pub async fn wait(&self, run: impl Into<RunId>) -> Result<Receipt> {
        let run = run.into();
        let mut woken = false;
        let mut due = self.harness.is_due(&run).await?;
        while due {
            let workflow = self
                .client
                .get_workflow_handle::<RunWorkflow>(self.workflow_id(&run));
            let ended = workflow.get_result(Default::default()).await;
            due = self.harness.is_due(&run).await?;
            match ended {
                _ if !due => {}
                // An earlier refusal may no longer hold.
                Err(WorkflowGetResultError::Failed(refusal)) if woken => {
                    return Err(Error::Invalid(format!(
                        "a worker refused the run: {}",
                        refusal.failure().message
                    )));
                }
                Ok(_)
                | Err(WorkflowGetResultError::NotFound(_) | WorkflowGetResultError::Failed(_)) => {
                    self.wake(&run, Reason::Recover).await?;
                    woken = true;
                }
                Err(error) => return Err(failed(error)),
            }
        }
        self.harness.receipt(run).await
    }

    /// Restarts the runs that match and [have work left](Harness::is_due), and returns their ids. It is safe at any
    /// time, and reads the journal of each match.
    ///
    /// It is for runs whose client died before it had signalled, that a worker refused, or that Temporal has lost.
    pub async fn recover(&self, query: Query) -> Result<Vec<RunId>> {
        let mut woken = Vec::new();
        for listed in self.harness.runs(query).await? {
            if self.wake_if_due(&listed.run).await? {
                woken.push(listed.run);
            }
        }
        Ok(woken)
    }

    /// The id of the run's workflow.
    pub fn workflow_id(&self, run: &RunId) -> String {
        format!("{}/{run}", self.name)
    }

    async fn wake_if_due(&self, run: &RunId) -> Result<bool> {
        match self.harness.is_due(run).await {
            Ok(true) => self.wake(run, Reason::Recover).await.map(|()| true),
            // It was pruned, or is another scope's.
            Err(Error::NotFound(_)) => Ok(false),
            other => other,
        }
    }

    async fn wake(&self, run: &RunId, reason: Reason) -> Result<()> {
        let job = Job {
            run: run.clone(),
            takeover: self.takeover,
            place: Location::Unknown,
            cancel: false,
        };
        let options = WorkflowStartOptions::new(self.name.to_string(), self.workflow_id(run))
            .task_timeout(self.takeover.min(Duration::from_secs(10)))
            .build();
        let signalled = self.client.signal_with_start_workflow(
            RunWorkflow::run,
            job,
            RunWorkflow::wake,
            reason,
            options,
        );
        signalled.await.map(drop).map_err(|error| {
            let error = failed(error);
            Error::Environment(format!(
                "{error}. The request for run `{run}` is stored: `wait` or `recover` sends it on"
            ))
        })
    }
}

/// The SDK's errors keep what went wrong in their sources.
pub(crate) fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Environment(format!("Temporal failed: {}", explain(&error)))
}
