//! This harness with its HTTP client or its SQLite store.

use harness_benches::{Script, builder};
use harness_core::{Limits, Risk, model::Price};
use harness_memory::SqliteStore;
use harness_models::Client;
use work::{Job, Mode};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job = Job::from_arguments();
    let stored = |folder: &str, risk| {
        let (builder, calls) = builder(
            Script {
                steps: job.steps,
                latency: job.latency(),
            },
            risk,
        );
        // A money limit syncs before every request, which is not a default and has no match in the peers.
        let limits = Limits::default().steps(1 << 20).tokens(1 << 50);
        SqliteStore::open(format!("{folder}/runs.db"))
            .map(|store| (builder.store(store).limits(limits), calls))
    };
    let contender = match &job.mode {
        Mode::Http { url, .. } => {
            let price = Price::per_million(3.0, 15.0);
            builder(
                Client::new("vllm:bench")?
                    .base_url(url)
                    .context_window(u32::MAX)
                    .price(price),
                Risk::Read,
            )
        }
        Mode::Sqlite {
            folder,
            effect: false,
        } => stored(folder, Risk::Read)?,
        Mode::Sqlite {
            folder,
            effect: true,
        }
        | Mode::Durable { folder } => stored(folder, Risk::Reversible)?,
        _ => panic!("`ours` does the work that needs no I/O"),
    };
    Ok(ours::measure(&job, contender)?)
}
