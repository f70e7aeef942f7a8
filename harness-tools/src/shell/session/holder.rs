//! Keeps what a run's commands share alive from one to the next. With namespaces, that takes an idle sandbox.

use std::{
    io::{self, PipeWriter},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Child,
    thread,
    time::{Duration, Instant},
};

use rustix::process::Pid;

use super::processes::{self, Origin};
use crate::shell::{
    confinement::Mechanism,
    launch::{self, SharedNamespaces},
    process,
    sandbox::Sandbox,
    supervisor::broker::Peers,
};

/// As process 1, this shell reaps orphans while it waits for its child. The child waits on a socket that stays silent,
/// and is replaced if a command kills it. Standard input is the monitor's lifeline, which commands must not reach.
const INIT: &str = "exec </dev/null; until (read _ <&1; exit 0); do :; done";

/// How long to wait for the keepers to end their commands' processes.
const PATIENCE: Duration = Duration::from_secs(10);

/// Every process of the session ends when this is dropped, or the harness dies.
pub(super) enum Holder {
    Namespaces {
        init: Pid,
        origin: Origin,
        namespaces: SharedNamespaces,
        _silent: UnixStream,
        monitor: Child,
    },
    /// Under Landlock each command has a keeper, which ends what is left of it when this pipe closes.
    Keepers(Peers, Option<PipeWriter>),
}

impl Drop for Holder {
    fn drop(&mut self) {
        match self {
            // Waiting closes the lifeline first.
            Self::Namespaces { monitor, .. } => drop(monitor.wait()),
            Self::Keepers(peers, lifeline) => {
                *lifeline = None;
                let began = Instant::now();
                while !peers.keepers().is_empty() && began.elapsed() < PATIENCE {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        }
    }
}

impl Holder {
    /// Commands can look into this sandbox through `/proc`, so it has nothing that they do not.
    pub(super) fn start(network: bool, mechanism: &Mechanism) -> io::Result<Self> {
        if matches!(mechanism, Mechanism::Landlock) {
            let (peers, lifeline) = Peers::shared()?;
            return Ok(Self::Keepers(peers, Some(lifeline)));
        }
        let (silent, theirs) = UnixStream::pair()?;
        let mut command = process::through(INIT, &[""; 0]);
        launch::confine(&mut command, &Sandbox::bare(network, mechanism), None)?;
        let mut monitor = command.stdout(OwnedFd::from(theirs)).spawn()?;
        let inside = processes::descendants(&[Pid::from_child(&monitor)]);
        let init = inside
            .first()
            .ok_or_else(|| io::Error::other("the sandbox's first process has ended"));
        let found = init.and_then(|init| Ok((init, SharedNamespaces::of(init.id)?)));
        let (init, namespaces) = found.inspect_err(|_| drop(monitor.wait()))?;
        Ok(Self::Namespaces {
            init: init.id,
            origin: init.origin,
            namespaces,
            _silent: silent,
            monitor,
        })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        match self {
            Self::Namespaces { monitor, .. } => matches!(monitor.try_wait(), Ok(None)),
            Self::Keepers(..) => true,
        }
    }

    /// Makes a command one of the session's.
    pub(super) fn admit(&self, sandbox: &mut Sandbox) {
        match self {
            Self::Namespaces { namespaces, .. } => sandbox.shared = Some(namespaces.clone()),
            Self::Keepers(peers, _) => sandbox.peers = peers.clone(),
        }
    }

    /// The processes from which those of the session descend. `monitor` is that of the command that is running.
    pub(super) fn roots(&self, monitor: Option<Pid>) -> Vec<Pid> {
        match self {
            Self::Namespaces { init, .. } => monitor.into_iter().chain([*init]).collect(),
            Self::Keepers(peers, _) => {
                let keepers = peers.keepers().into_iter();
                keepers
                    .filter_map(|id| Pid::from_raw(id.cast_signed()))
                    .collect()
            }
        }
    }

    /// Whether processes of this origin are the holder's own, and no command's.
    pub(super) fn owns(&self, other: Origin) -> bool {
        matches!(self, Self::Namespaces { origin, .. } if *origin == other)
    }

    /// A TCP socket that the commands can connect to once the harness listens on it.
    #[cfg(feature = "http")]
    pub(super) fn socket(&self) -> io::Result<OwnedFd> {
        match self {
            Self::Namespaces { namespaces, .. } => namespaces.socket(),
            Self::Keepers(peers, _) => {
                let socket =
                    socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None)?;
                socket.set_nonblocking(true)?;
                peers.add_server(&socket)?;
                Ok(socket.into())
            }
        }
    }
}
