//! CPU a step, in runs of several lengths. A step is one reply and one tool call.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use harness_benches::{cpu_time, harness};

const SAMPLES: usize = 15;
const STEPS_A_SAMPLE: usize = 20_000;

/// Microseconds of CPU a step, with starting each run and freeing its journal included.
async fn sample(steps: usize) -> f64 {
    let (harness, calls) = harness(steps, Duration::ZERO);
    let start = cpu_time();
    for _ in 0..STEPS_A_SAMPLE / steps {
        let receipt = harness
            .run("Check the orders")
            .await
            .expect("the run goes through");
        assert_eq!(receipt.answer(), Some("Done."), "{receipt}");
    }
    drop(harness);
    let spent = cpu_time() - start;
    assert_eq!(calls.load(Relaxed), STEPS_A_SAMPLE as u64);
    spent.as_secs_f64() * 1e6 / STEPS_A_SAMPLE as f64
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut rows = [10, 100, 1000, 10_000].map(|steps| (steps, Vec::new()));
    // Lengths take turns, so that a busy moment on the machine falls on all of them.
    for _ in 0..SAMPLES {
        for (steps, samples) in &mut rows {
            samples.push(sample(*steps).await);
        }
    }
    println!("CPU µs a step (scripted model, 1 KiB results, every guard on, {SAMPLES} samples)");
    println!(
        "{:>14} {:>8} {:>8} {:>8}",
        "steps in a run", "median", "least", "most"
    );
    for (steps, mut samples) in rows {
        samples.sort_by(f64::total_cmp);
        println!(
            "{steps:>14} {:>8.2} {:>8.2} {:>8.2}",
            samples[SAMPLES / 2],
            samples[0],
            samples[SAMPLES - 1]
        );
    }
}
