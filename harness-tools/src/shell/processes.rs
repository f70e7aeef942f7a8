//! The machine's processes, as `/proc` lists them.

use std::{collections::HashMap, fs, path::Path};

use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags, Signal},
};

#[derive(Clone, Copy)]
pub(super) struct Process {
    pub(super) id: u32,
    pub(super) parent: u32,
    pub(super) group: u32,
    /// The device number of its controlling terminal, or zero.
    pub(super) terminal: u64,
    pub(super) resident_pages: u64,
    /// Whether it only waits for its parent to collect it.
    pub(super) has_ended: bool,
    pub(super) is_stopped: bool,
    started: i64,
}

impl Process {
    /// A thread's id gives its process's parent and group.
    pub(super) fn read(id: u32) -> Option<Self> {
        Self::parse(id, &fs::read(format!("/proc/{id}/stat")).ok()?)
    }

    /// It does not allocate. See proc_pid_stat(5).
    pub(super) fn parse(id: u32, stat: &[u8]) -> Option<Self> {
        // The program's name comes before the fields, and can hold anything.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |number: usize| {
            fields
                .split_whitespace()
                .nth(number - 3)?
                .parse::<i64>()
                .ok()
        };
        Some(Self {
            id,
            parent: field(4)? as u32,
            group: field(5)? as u32,
            terminal: u64::from(field(7)? as u32),
            resident_pages: field(24)? as u64,
            has_ended: fields.trim_start().starts_with('Z'),
            is_stopped: fields.trim_start().starts_with(['T', 't']),
            started: field(22)?,
        })
    }

    /// An id alone may have passed to another process.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id && self.started == other.started
    }

    /// How it is now, unless it is gone.
    pub(super) fn again(&self) -> Option<Self> {
        Self::read(self.id).filter(|now| now.is(self))
    }

    /// Signals this process, and never one that has been given its id since.
    pub(super) fn signal(&self, signal: Signal) {
        let Some(id) = Pid::from_raw(self.id.cast_signed()) else {
            return;
        };
        let held = process::pidfd_open(id, PidfdFlags::empty());
        if self.again().is_none() {
            return;
        }
        let sent = held.and_then(|held| process::pidfd_send_signal(held, signal));
        // An older container forbids these calls, and the harness may have no descriptor to spare.
        if sent.is_err_and(|error| error != Errno::SRCH) {
            let _ = process::kill_process(id, signal);
        }
    }
}

/// Whether `/proc` numbers processes as the harness does. If not, an id from there would name a stranger.
pub(super) fn have_our_ids() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string()))
}

/// The processes below `roots`, parents before their children.
pub(super) fn descendants(roots: &[u32]) -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut children = HashMap::<u32, Vec<Process>>::new();
    for process in ids.filter_map(Process::read) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found: Vec<_> = roots
        .iter()
        .filter_map(|root| children.remove(root))
        .flatten()
        .collect();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.id).unwrap_or_default());
        next += 1;
    }
    found
}
