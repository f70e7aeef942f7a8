//! The stores' work. A step is one reply from a scripted model, and one call whose result is 1 KiB of random letters
//! and digits.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use harness_core::{
    Harness, Limits, Model, Risk, StateStore, async_trait,
    model::{ModelError, ModelInfo, Price, Reply, Request, Sink, Usage},
    tool,
};

/// Always calls the tool, and notes when it was first asked. Unlike `Scripted`, it keeps no requests.
#[derive(Clone, Default)]
pub struct Tireless {
    pub first_asked: Arc<OnceLock<Instant>>,
    pub latency: Duration,
}

#[async_trait]
impl Model for Tireless {
    async fn reply(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        self.first_asked.get_or_init(Instant::now);
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
        let call = Reply::call("work", format!(r#"{{"item": {}}}"#, request.messages.len()));
        Ok(call.with_usage(Usage {
            input: 1000,
            output: 20,
            ..Usage::default()
        }))
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new("tireless");
        info.price = Some(Price::per_million(3.0, 15.0));
        info
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    item: u64,
}

pub fn harness(model: Tireless, store: impl StateStore, risk: Risk) -> Harness {
    let work = |Item { item }| async move {
        let mut random = fastrand::Rng::with_seed(item ^ fastrand::u64(..));
        String::from_iter((0..1024).map(|_| random.alphanumeric()))
    };
    Harness::builder(model)
        .tool(tool("work", "Do an item", work).risk(risk))
        .store(store)
        .build()
        .unwrap()
}

pub async fn run(harness: &Harness, id: impl ToString, limits: Limits) {
    let receipt = harness
        .run("Work")
        .id(id.to_string())
        .limits(limits)
        .await
        .unwrap();
    assert_eq!(Some(receipt.usage().calls), limits.steps, "{receipt}");
}

pub fn steps(steps: u64) -> Limits {
    Limits::none().steps(steps)
}
