//! This harness, with every default guard on.

use harness_benches::{Script, builder};
use harness_core::Risk;
use harness_memory::SqliteStore;
use harness_models::Client;
use work::{ANSWER, Job, Mode, TASK};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job = Job::from_arguments();
    let script = Script { steps: job.steps, latency: job.latency() };
    let (builder, calls) = match &job.mode {
        Mode::Serial | Mode::Concurrent => builder(script, Risk::Read),
        Mode::Http { url, .. } => {
            let price = harness_core::model::Price::per_million(3.0, 15.0);
            builder(Client::new("vllm:bench")?.base_url(url).context_window(u32::MAX).price(price), Risk::Read)
        }
        Mode::Sqlite { folder, effect } => {
            let (builder, calls) = builder(script, if *effect { Risk::Reversible } else { Risk::Read });
            // A money limit syncs before every request, which is not a default and has no match in the peer.
            let limits = harness_core::Limits::default().steps(1 << 20).tokens(1 << 50);
            (builder.store(SqliteStore::open(format!("{folder}/runs.db"))?).limits(limits), calls)
        }
    };
    let harness = builder.build()?;
    job.measure(&calls, async move || {
        let receipt = harness.run(TASK).await.expect("the run goes through");
        assert_eq!(receipt.answer(), Some(ANSWER), "{receipt}");
    });
    Ok(())
}
