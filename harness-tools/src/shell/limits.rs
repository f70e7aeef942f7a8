//! Ends a command whose processes are too many, or together use too much memory.
//!
//! The kernel's own limits do not fit. Control groups are seldom an ordinary user's to make, and `RLIMIT_AS` and
//! `RLIMIT_DATA` count what is merely reserved, of which the JVM, V8 and sanitizers take terabytes. So a thread
//! measures what is really used, several times a second.

use std::{
    fs, io,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, Signal};

use super::{
    SandboxSettings,
    processes::{self, Process},
};

const INTERVAL: Duration = Duration::from_millis(100);
/// On a machine with many processes, measuring takes at most this share of a processor.
const MAX_LOAD_DIVISOR: u32 = 25;
/// What the kernel allows for each process of the limit, so that a fork bomb stops between two measurements.
const THREADS_PER_PROCESS: u64 = 8;
const MIN_THREADS: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    memory: u64,
    processes: usize,
}

/// Stops measuring when it is dropped.
pub(super) struct Watchdog {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Option<String>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self::of(&SandboxSettings::default())
    }
}

impl Limits {
    pub(super) fn of(settings: &SandboxSettings) -> Self {
        Self {
            memory: settings.memory.unwrap_or_else(|| *DEFAULT_MEMORY),
            processes: settings.processes,
        }
    }

    /// Watches the descendants of `roots`, for as long as each of those runs.
    pub(super) fn watch(self, roots: impl IntoIterator<Item = u32>) -> io::Result<Watchdog> {
        let roots: Vec<_> = roots.into_iter().filter_map(Process::read).collect();
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            let mut pause = INTERVAL;
            let mut exceeded = None;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let began = Instant::now();
                let running = roots.iter().filter_map(Process::again);
                let members =
                    processes::descendants(&running.map(|root| root.id).collect::<Vec<_>>());
                if let Some(hint) = self.exceeded(&members) {
                    // Parents come first, so that none lives to replace a child.
                    for member in &members {
                        member.signal(Signal::KILL);
                    }
                    exceeded = Some(hint);
                }
                pause = (began.elapsed() * MAX_LOAD_DIVISOR).clamp(INTERVAL, INTERVAL * 10);
            }
            exceeded
        };
        let thread = thread::Builder::new()
            .name("harness-limits".into())
            .spawn(watch)?;
        Ok(Watchdog { stop, thread })
    }

    /// The kernel's limit counts all of the user's threads, so it starts from those that the machine has now.
    pub(super) fn threads(self) -> Rlimit {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let present = load
            .split(['/', ' '])
            .nth(4)
            .and_then(|count| count.parse::<u64>().ok());
        let allowed = (self.processes as u64)
            .saturating_mul(THREADS_PER_PROCESS)
            .max(MIN_THREADS);
        let wanted = present.map(|present| present.saturating_add(allowed));
        let now = rustix::process::getrlimit(Resource::Nproc);
        let lower = |limit: Option<u64>| limit.into_iter().chain(wanted).min();
        Rlimit {
            current: lower(now.current),
            maximum: lower(now.maximum),
        }
    }

    fn exceeded(self, members: &[Process]) -> Option<String> {
        if members.len() > self.processes {
            return Some(format!(
                "The command was ended because it had more than {} processes at once. Run fewer jobs in parallel. The \
                 setting `sandbox.processes` allows more.",
                self.processes
            ));
        }
        let page = super::launch::page_size();
        let at_most: u64 = members
            .iter()
            .map(|member| member.resident_pages * page)
            .sum();
        let exactly = || {
            members
                .iter()
                .map(|member| own_memory(member).unwrap_or(member.resident_pages * page))
        };
        (at_most > self.memory && exactly().sum::<u64>() > self.memory).then(|| {
            format!(
                "The command was ended because it used more than {} MiB of memory. Run fewer jobs in parallel, or on \
                 less data. The setting `sandbox.memory` allows more.",
                self.memory >> 20
            )
        })
    }
}

impl Watchdog {
    /// Stops measuring, and gives what the model must be told if a limit was hit.
    pub(super) fn finish(self) -> Option<String> {
        drop(self.stop);
        self.thread.join().ok().flatten()
    }
}

/// Memory that is not a file's, with each shared page divided among those that share it.
fn own_memory(process: &Process) -> Option<u64> {
    let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.id)).ok()?;
    Some(bytes_in(&totals, "Pss_Anon:")? + bytes_in(&totals, "Pss_Shmem:")?)
}

fn bytes_in(table: &str, name: &str) -> Option<u64> {
    let line = table.lines().find_map(|line| line.strip_prefix(name))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// Three quarters of what the machine or the container has.
static DEFAULT_MEMORY: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let container = [
        "/sys/fs/cgroup/memory.max",
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
    ];
    let container = container
        .into_iter()
        .filter_map(|path| read(path).trim().parse().ok());
    let least = container
        .chain(bytes_in(&read("/proc/meminfo"), "MemTotal:"))
        .min();
    least.unwrap_or(u64::MAX) / 4 * 3
});
