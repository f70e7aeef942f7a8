//! One run's workflow. It lasts while the run has work, and the next signal starts it again.
//!
//! Open workflows are replayed through this code, so a change to the commands that it gives needs `ctx.patched`.

use std::time::Duration;

use harness_core::Status;
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, ApplicationFailure, ContinueAsNewOptions,
    SyncWorkflowContext, WorkflowContext, WorkflowResult, workflows::select,
};

use crate::{
    activity::Driver,
    job::{Job, Location, Outcome, Reason},
};

/// An execution is continued as a new one after this many signals, or this many activities.
const MAX_EVENTS: u32 = 50;
/// A run that takes longer is not stopped. Its activity is retried, perhaps on another worker.
const MAX_ACTIVITY_TIME: Duration = Duration::from_secs(24 * 3600);
/// The first failure is usually that the submitting client has not yet released the run.
const FIRST_RETRY: Duration = Duration::from_millis(200);

/// The task queue that only one machine's workers poll.
pub(crate) fn machine_queue(queue: &str, machine: &str) -> String {
    format!("{queue}@{machine}")
}

#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow {
    signals: u32,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "harness-run")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>, job: Job) -> WorkflowResult<Status> {
        let mut job = job;
        for _ in 0..MAX_EVENTS {
            let seen = ctx.state(|state| state.signals);
            let options = options(&job, ctx.task_queue());
            let outcome = select! {
                // An abandoned activity learns of it at its next heartbeat, and releases the run between steps.
                full = ctx.wait_condition(|state| state.signals >= MAX_EVENTS) => {
                    job.cancel |= full.is_err();
                    break;
                }
                outcome = ctx.execute_activity(Driver::advance, job.clone(), options) => outcome,
            };
            job.cancel &= outcome.is_err();
            match outcome {
                Ok(Outcome::Pinned(machine)) => job.place = Location::Machine(machine),
                // The activity may have last read the inbox before the signal's mail arrived.
                Ok(_) if ctx.state(|state| state.signals) != seen => {}
                Ok(Outcome::Paused(status)) => return Ok(status),
                Ok(Outcome::Refused(why)) => {
                    return Err(ApplicationFailure::non_retryable(why).into());
                }
                Err(_) if matches!(job.place, Location::Machine(_)) => job.place = Location::Sought,
                Err(error) => return Err(error.into()),
            }
        }
        match ctx.continue_as_new(job, ContinueAsNewOptions::default())? {}
    }

    #[signal(name = "wake")]
    pub(crate) fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _reason: Reason) {
        self.signals += 1;
    }
}

fn options(job: &Job, queue: &str) -> ActivityOptions {
    let pinned = if let Location::Machine(machine) = &job.place {
        Some(machine_queue(queue, machine))
    } else {
        None
    };
    let retries = RetryPolicy::builder()
        .initial_interval(FIRST_RETRY)
        .maximum_interval(job.takeover / 3)
        .build();
    ActivityOptions::with_start_to_close_timeout(MAX_ACTIVITY_TIME)
        .heartbeat_timeout(job.takeover)
        .maybe_schedule_to_start_timeout(pinned.is_some().then_some(job.takeover))
        .maybe_task_queue(pinned)
        .retry_policy(retries)
        .cancellation_type(ActivityCancellationType::Abandon)
        .build()
}
