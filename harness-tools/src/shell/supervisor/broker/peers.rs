//! What commands share in place of a process namespace and a network namespace.

use std::{
    collections::HashSet,
    io::{self, PipeReader, PipeWriter},
    os::fd::AsFd,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::shell::processes::Process;

/// The processes that a command may signal, and the servers that it may connect to. By default they are its own.
#[derive(Clone, Default)]
pub(in crate::shell) struct Peers {
    members: Arc<Mutex<Members>>,
    lifeline: Option<Arc<PipeReader>>,
}

#[derive(Default)]
struct Members {
    /// Every process of a command descends from its keeper.
    keepers: Vec<Process>,
    /// The inodes of listening sockets.
    servers: HashSet<u64>,
}

impl Peers {
    /// For several commands, whose processes live until the pipe is dropped.
    pub(in crate::shell) fn shared() -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let peers = Self {
            lifeline: Some(reader.into()),
            ..Self::default()
        };
        Ok((peers, writer))
    }

    pub(in crate::shell) fn lifeline(&self) -> Option<Arc<PipeReader>> {
        self.lifeline.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Members> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add_keeper(&self, keeper: Process) {
        self.lock().keepers.push(keeper);
    }

    /// The keepers that are still running. It collects those that have ended, for which nobody else waits in a session.
    pub(in crate::shell) fn keepers(&self) -> Vec<u32> {
        let keepers = &mut self.lock().keepers;
        keepers.retain(|keeper| {
            let Some(now) = keeper.again() else {
                return false;
            };
            if now.has_ended
                && self.lifeline.is_some()
                && let Some(id) = Pid::from_raw(now.id.cast_signed())
            {
                let _ = waitpid(Some(id), WaitOptions::NOHANG);
            }
            !now.has_ended
        });
        keepers.iter().map(|keeper| keeper.id).collect()
    }

    /// A keeper is not one of the processes: its memory is a copy of the harness's.
    pub(super) fn has_process(&self, id: u32) -> bool {
        let keepers = &self.lock().keepers;
        let line =
            std::iter::successors(Process::read(id), |process| Process::read(process.parent));
        line.skip(1)
            .any(|above| keepers.iter().any(|keeper| keeper.is(&above)))
    }

    /// Lets the commands connect to a listening socket.
    pub(in crate::shell) fn add_server(&self, listener: impl AsFd) -> io::Result<()> {
        self.lock()
            .servers
            .insert(rustix::fs::fstat(listener)?.st_ino);
        Ok(())
    }

    /// Whether something listens, and nothing but the commands' own servers.
    pub(super) fn has_servers(&self, listening: &[u64]) -> bool {
        let servers = &self.lock().servers;
        !listening.is_empty() && listening.iter().all(|inode| servers.contains(inode))
    }
}
