//! Finds, stops, continues and kills the processes of a sandbox, from outside it.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// How long to wait for a signal to take effect, as a process in a slow system call may not react at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// The inode of a mount namespace. Each command has its own, so it tells which command started a process.
pub(super) type Origin = u64;

pub(super) struct Process {
    pub(super) id: Pid,
    pub(super) origin: Origin,
    pub(super) is_stopped: bool,
}

impl Process {
    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill_process(self.id, signal);
    }

    /// The files that it has open for writing, by their paths in the sandbox.
    pub(super) fn files_being_written(&self) -> impl Iterator<Item = PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id));
        // The mode of each link shows how the file was opened.
        let is_for_writing =
            |link: &fs::DirEntry| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        descriptors
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_for_writing)
            .filter_map(|link| fs::read_link(link.path()).ok())
    }
}

/// The living descendants of `roots`, each after its parent.
pub(super) fn descendants(roots: &[Pid]) -> Vec<Process> {
    let mut children = HashMap::<Pid, Vec<_>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(id) = entry.file_name().to_str().and_then(parse_id)
            && let Some((state, parent)) = state_and_parent(id)
        {
            children.entry(parent).or_default().push((id, state));
        }
    }
    let mut parents = roots.to_vec();
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for (id, state) in children.remove(&parent).unwrap_or_default() {
            parents.push(id);
            found.extend(origin_of(id).map(|origin| Process {
                id,
                origin,
                is_stopped: matches!(state, b'T' | b't'),
            }));
        }
    }
    found
}

/// Sends `signal` to the descendants that `is_wanted`, until there are none. Some may be forking meanwhile.
pub(super) fn signal_all(roots: &[Pid], signal: Signal, is_wanted: impl Fn(&Process) -> bool) {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let mut wanted = descendants(roots);
        wanted.retain(&is_wanted);
        if wanted.is_empty() {
            return;
        }
        wanted.iter().for_each(|process| process.signal(signal));
        thread::sleep(Duration::from_millis(1));
    }
}

/// A process whose threads have all ended has none.
fn origin_of(id: Pid) -> Option<Origin> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).ok()?;
    threads
        .flatten()
        .find_map(|thread| Some(thread.path().join("ns/mnt").metadata().ok()?.ino()))
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// See proc_pid_stat(5). The program's name comes before both, in parentheses, and can hold any byte.
fn state_and_parent(id: Pid) -> Option<(u8, Pid)> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let state = fields.next()?.bytes().next()?;
    Some((state, parse_id(fields.next()?)?))
}
