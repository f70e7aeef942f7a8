//! An idle sandbox that keeps a run's process and network namespaces alive from one command to the next.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Child,
};

use rustix::process::Pid;

use super::processes::{self, Origin};
use crate::shell::{
    launch::{self, SharedNamespaces},
    process,
    sandbox::Sandbox,
};

/// As process 1, this shell reaps orphans while it waits for its child. The child waits on a socket that stays silent,
/// and is replaced if a command kills it. Standard input is the monitor's lifeline, which commands must not reach.
const INIT: &str = "exec </dev/null; until (read _ <&1; exit 0); do :; done";

/// Every process in the namespaces ends when this is dropped, or the harness dies.
pub(super) struct Holder {
    pub(super) init: Pid,
    pub(super) origin: Origin,
    pub(super) namespaces: SharedNamespaces,
    _silent: UnixStream,
    monitor: Monitor,
}

struct Monitor(Child);

impl Drop for Monitor {
    fn drop(&mut self) {
        // Waiting closes the lifeline first.
        let _ = self.0.wait();
    }
}

impl Holder {
    /// Commands can look into this sandbox through `/proc`, so it has nothing that they do not.
    pub(super) fn start(network: bool) -> io::Result<Self> {
        let (silent, theirs) = UnixStream::pair()?;
        let mut command = process::through(INIT, &[""; 0]);
        launch::confine(&mut command, &Sandbox::bare(network), None)?;
        let monitor = Monitor(command.stdout(OwnedFd::from(theirs)).spawn()?);
        let inside = processes::descendants(&[Pid::from_child(&monitor.0)]);
        let init = inside
            .first()
            .ok_or_else(|| io::Error::other("the sandbox's first process has ended"))?;
        Ok(Self {
            init: init.id,
            origin: init.origin,
            namespaces: SharedNamespaces::of(init.id)?,
            _silent: silent,
            monitor,
        })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        matches!(self.monitor.0.try_wait(), Ok(None))
    }
}
