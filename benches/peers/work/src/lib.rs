//! The work that every contender does, and how it is measured.
//!
//! A contender is started as `NAME MODE STEPS RUNS [PLACE]`, and prints its CPU µs a step, its peak memory in MiB
//! and the seconds that it took.

use std::{
    rc::Rc,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};
use tokio::task::{JoinSet, LocalSet};

pub const TASK: &str = "Check the orders";
pub const ANSWER: &str = "Done.";
pub const TOOL: &str = "lookup";
pub const DESCRIPTION: &str = "Look a record up";
pub const SCHEMA: &str =
    r#"{"type":"object","properties":{"id":{"type":"integer","minimum":0}},"required":["id"]}"#;

/// How many times [`lookup`] has run.
pub static CALLS: AtomicU64 = AtomicU64::new(0);

/// The peers' tool. It returns the same 1 KiB as the one in `harness_benches`.
pub fn lookup(id: usize) -> String {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        "The task was to check each order against its invoice, and to ask when they differ. "
            .repeat(14)
    });
    CALLS.fetch_add(1, Relaxed);
    TEXT[id % 100..][..1024].to_owned()
}

pub enum Mode {
    /// One run after another, with a scripted model that answers at once.
    Serial,
    /// The same, and a finished run is forgotten, as the peers forget theirs.
    Forgetting,
    /// All runs at once, with a scripted model that takes 50 ms.
    Concurrent,
    /// Through the Chat Completions client, to this base URL.
    Http { url: String, stream: bool },
    /// With a new SQLite file in this folder.
    Sqlite { folder: String, effect: bool },
    /// All runs at once, each step with an effect, and a new SQLite file in this folder.
    Durable { folder: String },
}

pub struct Job {
    pub mode: Mode,
    pub steps: usize,
    pub runs: usize,
}

impl Job {
    pub fn from_arguments() -> Self {
        let mut arguments = std::env::args().skip(1);
        let mut next = || {
            arguments
                .next()
                .expect("the arguments are MODE STEPS RUNS [PLACE]")
        };
        let (mode, steps, runs) = (next(), next(), next());
        let mode = match mode.as_str() {
            "serial" => Mode::Serial,
            "forgetting" => Mode::Forgetting,
            "concurrent" => Mode::Concurrent,
            "http" | "http-stream" => Mode::Http {
                url: next(),
                stream: mode == "http-stream",
            },
            "sqlite" | "sqlite-effect" => Mode::Sqlite {
                folder: next(),
                effect: mode == "sqlite-effect",
            },
            "sqlite-durable" => Mode::Durable { folder: next() },
            _ => panic!("there is no mode `{mode}`"),
        };
        Self {
            mode,
            steps: steps.parse().expect("STEPS is a number"),
            runs: runs.parse().expect("RUNS is a number"),
        }
    }

    fn is_concurrent(&self) -> bool {
        matches!(self.mode, Mode::Concurrent | Mode::Durable { .. })
    }

    pub fn latency(&self) -> Duration {
        Duration::from_millis(if self.is_concurrent() { 50 } else { 0 })
    }

    /// Does the job on one thread, checks that no call was left out, and prints the figures. Dropping `run` is timed too.
    pub fn measure(&self, calls: &AtomicU64, run: impl AsyncFn() + 'static) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime starts");
        let local = LocalSet::new();
        // A first run pays for what a process sets up once, which takes rig 10 ms. A lone run is long enough to hide that.
        if self.runs > 1 {
            local.block_on(&runtime, run());
            assert_eq!(calls.swap(0, Relaxed), self.steps as u64);
        }
        let (start, began) = (cpu_time(), Instant::now());
        local.block_on(&runtime, async {
            let (run, mut tasks) = (Rc::new(run), JoinSet::new());
            for _ in 0..self.runs {
                if self.is_concurrent() {
                    let run = run.clone();
                    tasks.spawn_local(async move { run().await });
                } else {
                    run().await;
                }
            }
            tasks.join_all().await;
        });
        let (spent, steps) = (cpu_time() - start, self.steps * self.runs);
        assert_eq!(
            calls.load(Relaxed),
            steps as u64,
            "the tool runs once in each step"
        );
        println!(
            "{} {} {}",
            spent * 1e6 / steps as f64,
            peak_mib(),
            began.elapsed().as_secs_f64()
        );
    }
}

/// Seconds of user and system time, in all threads.
fn cpu_time() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim_end_matches("kB")
            .trim()
            .parse()
            .ok()
    });
    kib.map(|kib: f64| kib / 1024.0)
        .expect("the status has the peak resident size")
}
