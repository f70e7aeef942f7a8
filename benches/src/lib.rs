//! The work that the benchmarks measure: a scripted model that calls one tool, which returns 1 KiB.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use harness_core::{
    Builder, Decision, Harness, Limits, Money, Risk, async_trait,
    compaction::Compaction,
    model::{Model, ModelError, ModelInfo, Price, Reply, Request, Sink, Usage},
    policy, tool,
};
use rustix::time::{ClockId, clock_gettime};
use schemars::JsonSchema;
use serde::Deserialize;

/// Calls `lookup` `steps` times, each after `latency`, and then finishes.
#[derive(Debug)]
pub struct Script {
    /// How many calls to make.
    pub steps: usize,
    /// How long each reply takes.
    pub latency: Duration,
}

#[async_trait]
impl Model for Script {
    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
        let step = request.messages.len() / 2;
        let reply = if step < self.steps {
            Reply::call("lookup", format_args!(r#"{{"id":{step}}}"#))
        } else {
            "Done.".into()
        };
        Ok(reply.with_usage(Usage {
            input: 300,
            cache_read: 300 * step as u64,
            cache_write: 0,
            output: 20,
        }))
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new("scripted");
        info.price = Some(Price::per_million(3.0, 15.0));
        info
    }
}

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    id: usize,
}

/// A harness with every default guard on, and a policy, a declared secret and a money limit besides.
/// Its limits are raised and compaction is off, so the history really grows. The counter says how many calls were really made.
pub fn harness(steps: usize, latency: Duration) -> (Harness, Arc<AtomicU64>) {
    let (builder, calls) = builder(Script { steps, latency }, Risk::Read);
    (builder.build().expect("the harness is valid"), calls)
}

/// The same before it is built, with any model and a tool of any risk.
pub fn builder(model: impl Model, risk: Risk) -> (Builder, Arc<AtomicU64>) {
    let calls = Arc::new(AtomicU64::new(0));
    let text =
        "The task was to check each order against its invoice, and to ask when they differ. "
            .repeat(14);
    let counter = calls.clone();
    let lookup = tool("lookup", "Look a record up", move |lookup: Lookup| {
        counter.fetch_add(1, Relaxed);
        std::future::ready(text[lookup.id % 100..][..1024].to_owned())
    });
    let builder = Harness::builder(model)
        .tool(lookup.risk(risk))
        .policy(policy(|call| {
            if call.tool == "lookup" {
                Decision::Abstain
            } else {
                Decision::deny("no")
            }
        }))
        .secret("correct-horse-battery-staple")
        .compaction(Compaction::off())
        .limits(
            Limits::default()
                .steps(1 << 20)
                .tokens(1 << 50)
                .cost(Money::dollars(1e9)),
        );
    (builder, calls)
}

/// The user and system time that this process has used.
pub fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
