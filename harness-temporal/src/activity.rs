//! The only activity. It drives a run until the run ends or waits, or until this worker must hand it over.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Error, Harness, Result, RunId, Status, journal::Event, json, store::StoreError, text::shorten,
};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::job::{Job, Location, Outcome};

/// The note in a run's journal that names the machine which last had its files.
const MACHINE: &str = "temporal.machine";

#[derive(Clone)]
pub(crate) struct Driver {
    pub(crate) harness: Harness,
    /// This machine's name, if its runs have a workspace.
    pub(crate) machine: Option<String>,
    /// Shared by the common task queue and this machine's own.
    pub(crate) slots: Arc<Semaphore>,
    pub(crate) stopping: CancellationToken,
    pub(crate) grace: Duration,
}

#[activities]
impl Driver {
    #[activity(name = "harness-advance")]
    pub(crate) async fn advance(
        self: Arc<Self>,
        ctx: ActivityContext,
        job: Job,
    ) -> Result<Outcome, ActivityError> {
        let out_of_grace = async {
            self.stopping.cancelled().await;
            tokio::time::sleep(self.grace).await;
        };
        let outcome = tokio::select! {
            outcome = self.drive(&ctx, &job) => outcome,
            () = out_of_grace => Ok(Outcome::Paused(Status::Running)),
            error = heartbeat(&ctx, job.takeover / 10) => return Err(error),
        };
        let error = match outcome {
            Ok(Outcome::Paused(Status::Running)) => {
                let handover = ApplicationFailure::builder("handed over")
                    .next_retry_delay(Duration::from_millis(1));
                return Err(ActivityError::application(handover.build()));
            }
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        let why = shorten(&self.harness.mask(&error.to_string()), 500).into_owned();
        tracing::warn!(run = job.run.as_str(), "{why}");
        match error {
            Error::Store(StoreError::Unreadable(_)) => Ok(Outcome::Refused(why)),
            Error::Busy(_) | Error::Store(_) | Error::Environment(_) => {
                Err(ActivityError::application(ApplicationFailure::new(why)))
            }
            _ => Ok(Outcome::Refused(why)),
        }
    }
}

impl Driver {
    async fn drive(&self, ctx: &ActivityContext, job: &Job) -> Result<Outcome> {
        if job.cancel {
            self.harness.cancel(&job.run).await?;
        }
        // Opening a workspace may be costly, so a run that belongs to another machine is redirected first.
        if self.machine.is_some()
            && job.place == Location::Unknown
            && let Some(machine_name) = self.pinned_elsewhere(&job.run).await?
        {
            return Ok(Outcome::Pinned(machine_name));
        }
        let _slot = tokio::select! {
            biased;
            () = self.stopping.cancelled() => return Ok(Outcome::Paused(Status::Running)),
            slot = self.slots.acquire() => slot,
        };
        let ctx = ctx.clone();
        let stopping = self.stopping.clone();
        let mut run = self
            .harness
            .advance(&job.run)
            .pause_when(move || stopping.is_cancelled() || ctx.is_cancelled());
        if let Some(machine) = &self.machine {
            run = run.note(MACHINE, json!(machine));
        }
        match run.await {
            Err(error @ (Error::Elsewhere(_) | Error::Environment(_))) => self
                .pinned_elsewhere(&job.run)
                .await?
                .map(Outcome::Pinned)
                .ok_or(error),
            receipt => Ok(Outcome::Paused(receipt?.status())),
        }
    }

    /// The machine that last had the run's files, unless it is this one.
    async fn pinned_elsewhere(&self, run: &RunId) -> Result<Option<String>> {
        let machine_name = self
            .harness
            .journal(run)
            .await?
            .iter()
            .rev()
            .find_map(|record| match &record.event {
                Event::Noted { key, value } if key == MACHINE => value.as_str().map(String::from),
                _ => None,
            });
        Ok(machine_name.filter(|machine_name| Some(machine_name) != self.machine.as_ref()))
    }
}

/// Sends heartbeats, and returns only when one fails.
async fn heartbeat(ctx: &ActivityContext, every: Duration) -> ActivityError {
    loop {
        tokio::time::sleep(every).await;
        if let Err(error) = ctx.record_heartbeat(()).await {
            return error.into();
        }
    }
}
