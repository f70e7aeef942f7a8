//! This harness's core alone, with every default guard on. Like a peer's, its program holds only what the work needs.

use harness_benches::Script;
use harness_core::{Risk, store::MemoryStore};
use work::{Job, Mode};

fn main() -> harness_core::Result<()> {
    let job = Job::from_arguments();
    let (mut builder, calls) = harness_benches::builder(
        Script {
            steps: job.steps,
            latency: job.latency(),
        },
        Risk::Read,
    );
    if let Mode::Forgetting = job.mode {
        builder = builder.store(MemoryStore::keeping(1, 0));
    }
    ours::measure(&job, (builder, calls))
}
