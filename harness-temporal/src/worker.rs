//! A process that takes runs from a queue.

use std::{sync::Arc, time::Duration};

use harness_core::{Error, Result};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{
    Queue,
    activity::Driver,
    queue::failed,
    workflow::{RunWorkflow, machine_queue},
};

/// Takes runs from a [`Queue`] and drives them with its harness. Start as many as you need, on any machines.
///
/// ```no_run
/// # async fn example(queue: harness_temporal::Queue) -> harness_core::Result<()> {
/// queue.worker().runs_at_once(500).run_until(tokio::signal::ctrl_c()).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    queue: Queue,
    runs_at_once: usize,
    grace: Duration,
    machine: String,
}

impl Queue {
    /// A worker for this queue.
    pub fn worker(&self) -> Worker {
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        Worker {
            queue: self.clone(),
            runs_at_once: 100,
            grace: Duration::from_secs(25),
            machine,
        }
    }
}

impl Worker {
    /// The most runs that it drives at once. The default is 100. A run that waits for a person is not one of them.
    pub fn runs_at_once(mut self, max: usize) -> Self {
        self.runs_at_once = max;
        self
    }

    /// How long steps may take to finish once it is told to stop. The default is 25 seconds.
    /// A run whose step takes longer is handed over as after a crash.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Names the place where its workspaces are, to which their runs are pinned. The default is the host's name.
    /// Give the same name to workers that see the same files.
    pub fn machine(mut self, name: impl Into<String>) -> Self {
        self.machine = name.into();
        self
    }

    /// Works until `stop` is ready, hands each run over between two steps, and returns.
    /// If the future is dropped, the handover goes on in the background.
    pub async fn run_until(self, stop: impl Future) -> Result<()> {
        if !(1..=1_000_000).contains(&self.runs_at_once) {
            return Err(Error::Invalid(format!(
                "`runs_at_once` is {}; use 1 to 1,000,000",
                self.runs_at_once
            )));
        }
        if !(1..=200).contains(&self.machine.len()) {
            return Err(Error::Invalid(format!(
                "{:?} cannot name a machine: use 1 to 200 bytes",
                self.machine
            )));
        }
        let stopping = CancellationToken::new();
        let stop_on_drop = stopping.clone().drop_guard();
        let runtime = tokio::runtime::Handle::current();
        // The SDK's worker must stay on one thread. Its activities are ordinary tasks.
        let mut serving =
            tokio::task::spawn_blocking(move || runtime.block_on(self.serve(stopping)));
        tokio::select! {
            ended = &mut serving => return ended.map_err(failed)?,
            _ = stop => drop(stop_on_drop),
        }
        serving.await.map_err(failed)?
    }

    async fn serve(self, stopping: CancellationToken) -> Result<()> {
        let Self {
            queue,
            runs_at_once,
            grace,
            machine,
        } = self;
        let machine = queue.harness.describe().workspace.then_some(machine);
        let own_queue = machine
            .as_ref()
            .map(|machine| machine_queue(&queue.name, machine));
        let harness = queue.harness.clone();
        let slots = Arc::new(Semaphore::new(runs_at_once));
        let driver = Driver {
            harness,
            machine,
            slots,
            stopping: stopping.clone(),
            grace,
        };

        let mut common = options(&queue.name, runs_at_once, &driver);
        common.register_workflow::<RunWorkflow>().map_err(failed)?;
        let all = std::iter::once(common)
            .chain(own_queue.map(|name| options(&name, runs_at_once, &driver)));
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(failed)?;
        let poll = async |options| {
            let mut worker = temporalio_sdk::Worker::new(&runtime, queue.client.clone(), options)
                .map_err(failed)?;
            let shut_down = worker.shutdown_handle();
            let mut running = std::pin::pin!(worker.run());
            tokio::select! {
                ended = &mut running => return ended.map_err(failed),
                () = stopping.cancelled() => shut_down(),
            }
            running.await.map_err(failed)
        };
        futures::future::try_join_all(all.map(poll)).await.map(drop)
    }
}

fn options(task_queue: &str, runs_at_once: usize, driver: &Driver) -> WorkerOptions {
    let slots = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(runs_at_once))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(100))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
    WorkerOptions::new(task_queue)
        .tuner(slots.build())
        // Histories are short, and a cached workflow would wait for a worker that has died.
        .max_cached_workflows(0)
        // By default a heartbeat is held back for four fifths of the timeout, which leaves little room for delay.
        .max_heartbeat_throttle_interval(Duration::from_secs(10))
        // The default reads the whole executable to hash it.
        .deployment_options(WorkerDeploymentOptions::from_build_id(
            env!("CARGO_PKG_VERSION").to_owned(),
        ))
        .register_activities(driver.clone())
        .build()
}
