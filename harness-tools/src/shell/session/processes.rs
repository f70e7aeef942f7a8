//! Finds, stops, continues and kills the processes of a sandbox, from outside it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal};

use crate::shell::processes;

/// How long to wait for a signal to take effect, as a process in a slow system call may not react at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// Tells which command started a process: the inode of its mount namespace or, under Landlock, its keeper's id.
pub(super) type Origin = u64;

pub(super) struct Process {
    pub(super) id: Pid,
    pub(super) origin: Origin,
    pub(super) is_stopped: bool,
    listed: processes::Process,
}

impl Process {
    pub(super) fn signal(&self, signal: Signal) {
        self.listed.signal(signal);
    }

    /// The files that it has open or mapped for writing, by their paths in the sandbox.
    pub(super) fn files_being_written(&self) -> impl Iterator<Item = PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id));
        // The mode of each link shows how the file was opened.
        let is_for_writing =
            |link: &fs::DirEntry| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        let maps = fs::read(format!("/proc/{}/maps", self.id)).unwrap_or_default();
        let shared = maps.split(|byte| *byte == b'\n').filter_map(|line| {
            let permissions = line.split(|byte| *byte == b' ').nth(1)?;
            let path = &line[line.iter().position(|byte| *byte == b'/')?..];
            matches!(permissions, [_, b'w', _, b's']).then(|| OsStr::from_bytes(path).into())
        });
        let mapped: Vec<PathBuf> = shared.collect();
        descriptors
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_for_writing)
            .filter_map(|link| fs::read_link(link.path()).ok())
            .chain(mapped)
    }
}

/// The living descendants of `roots`, each after its parent.
pub(super) fn descendants(roots: &[Pid]) -> Vec<Process> {
    let roots: Vec<_> = roots
        .iter()
        .map(|root| root.as_raw_pid().cast_unsigned())
        .collect();
    let machines = mount_namespace(std::process::id());
    let mut tops = HashMap::new();
    let mut found = Vec::new();
    for process in processes::descendants(&roots) {
        let top = *tops.get(&process.parent).unwrap_or(&process.parent);
        tops.insert(process.id, top);
        if let Some(id) = Pid::from_raw(process.id.cast_signed())
            && let Some(namespace) = mount_namespace(process.id)
        {
            let is_own = Some(namespace) != machines;
            let origin = if is_own { namespace } else { top.into() };
            found.push(Process {
                id,
                origin,
                is_stopped: process.is_stopped,
                listed: process,
            });
        }
    }
    found
}

/// Sends `signal` to the descendants that `is_wanted`, until there are none. Some may be forking meanwhile.
pub(super) fn signal_all(
    roots: &[Pid],
    signal: Signal,
    mut is_wanted: impl FnMut(&Process) -> bool,
) {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let mut wanted = descendants(roots);
        wanted.retain(&mut is_wanted);
        if wanted.is_empty() {
            return;
        }
        wanted.iter().for_each(|process| process.signal(signal));
        thread::sleep(Duration::from_millis(1));
    }
}

/// A process whose threads have all ended has none.
fn mount_namespace(id: u32) -> Option<u64> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).ok()?;
    threads
        .flatten()
        .find_map(|thread| Some(thread.path().join("ns/mnt").metadata().ok()?.ino()))
}
