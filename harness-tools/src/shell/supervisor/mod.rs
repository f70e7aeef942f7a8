//! Receives a notification for each system call with which a sandboxed command is about to change a file, and logs
//! it before the call proceeds. See seccomp_unotify(2).
//!
//! It permits and forbids nothing. A program can change an argument after it was read, so the sandbox and the
//! path rules never rely on what is logged here.

mod caller;
pub(super) mod calls;
mod repositories;

use std::{
    collections::HashMap,
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use caller::Caller;
use calls::{Operation, WRITE_FLAGS};
use repositories::NewRepositories;

use super::{
    launch::{Listener, Notification, Notifier},
    sandbox::Sandbox,
};
use crate::folder::authors::{Watch, WriteLog};

/// How soon it is noticed that a command has finished with a file, when it does nothing else.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Up to this many files are looked at before every call.
const MAX_FILES_POLLED_EAGERLY: usize = 8;

/// Stops listening when it is dropped, which must be after the command has ended.
pub(super) struct Supervisor {
    socket: UnixStream,
    thread: Option<JoinHandle<Option<EventLoop>>>,
    ended: Option<EventLoop>,
    /// Kept after a stop, while the command has processes left. Their writes wait until it listens again.
    listener: Option<Listener>,
}

impl Supervisor {
    pub(super) fn start(watch: &Watch, sandbox: &Sandbox) -> io::Result<(Self, Notifier)> {
        // The workspace is then not a mount of its own, so files could be moved and linked across its edge.
        if watch
            .folder()
            .root()
            .parent()
            .is_some_and(|above| above.starts_with(&sandbox.root))
        {
            watch.write_log().mark_incomplete();
        }
        let supervisor = Self::listen(watch, sandbox, |socket, watch| {
            Listener::receive(socket).inspect(|_| watch.write_log().watched())
        })?;
        let notifier = Notifier::new(supervisor.socket.try_clone()?, &watch.log())?;
        Ok((supervisor, notifier))
    }

    /// Listens again to the processes that were left at the last stop, as part of the command in `sandbox`.
    pub(super) fn resume(&mut self, watch: &Watch, sandbox: &Sandbox) -> io::Result<()> {
        let listener = self.listener.take();
        *self = Self::listen(watch, sandbox, |socket, _| Some(listener?.until(socket)))?;
        Ok(())
    }

    fn listen(
        watch: &Watch,
        sandbox: &Sandbox,
        listener: impl FnOnce(UnixStream, &Watch) -> Option<Listener> + Send + 'static,
    ) -> io::Result<Self> {
        let (socket, ours) = UnixStream::pair()?;
        let watch = watch.clone();
        let set_aside = sandbox.set_aside.clone();
        let repositories = NewRepositories::of(sandbox);
        let alias = sandbox
            .alias
            .clone()
            .map(|alias| (alias, sandbox.root.clone()));
        let listen = move || {
            let mut listening = EventLoop {
                listener: listener(ours, &watch)?,
                watch,
                alias,
                set_aside,
                repositories,
                callers: HashMap::new(),
            };
            listening.serve();
            Some(listening)
        };
        let thread = thread::Builder::new()
            .name("harness-writes".into())
            .spawn(listen)?;
        Ok(Self {
            socket,
            thread: Some(thread),
            ended: None,
            listener: None,
        })
    }

    /// Whether it has found that the command has no process left, or cannot listen to the command at all.
    pub(super) fn is_finished(&self) -> bool {
        self.listener.is_none() && self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Whether it knows that the command has no process left.
    pub(super) fn has_seen_the_end(&mut self) -> bool {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            self.ended = thread.join().ok().flatten();
        }
        self.ended.is_some()
    }

    /// Stops listening, and gives what the model must be told. No process of the watch may be running.
    pub(super) fn stop(&mut self) -> Vec<String> {
        let _ = self.socket.shutdown(Shutdown::Both);
        let joined = self.thread.take().and_then(|thread| thread.join().ok()?);
        let Some(ended) = joined.or(self.ended.take()) else {
            return Vec::new();
        };
        ended.watch.write_log().settle(true);
        self.listener = Some(ended.listener).filter(Listener::has_callers);
        ended.repositories.set_aside(ended.watch.folder())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop();
    }
}

struct EventLoop {
    listener: Listener,
    /// Other supervisors may share it, so its log is locked for one notification at a time.
    watch: Watch,
    /// Where the command sees a copy of the workspace, and where that copy is.
    alias: Option<(PathBuf, PathBuf)>,
    set_aside: Vec<(PathBuf, PathBuf)>,
    repositories: NewRepositories,
    /// The threads whose latest call touched a file that counts.
    callers: HashMap<u32, Caller>,
}

impl EventLoop {
    fn serve(&mut self) {
        let watch = self.watch.clone();
        let mut due = Instant::now();
        loop {
            let timeout = (watch.write_log().unsettled() > 0).then(|| {
                due.saturating_duration_since(Instant::now())
                    .max(POLL_INTERVAL)
            });
            let caller = match self.listener.next(timeout) {
                Notification::Call(call) => Some(Caller(call)),
                Notification::Nothing => None,
                Notification::End => break,
            };
            let write_log = &mut *watch.write_log();
            if let Some(earlier) = caller
                .as_ref()
                .and_then(|caller| self.callers.remove(&caller.0.pid))
            {
                write_log.returned(earlier.0.id);
            }
            let began = Instant::now();
            if write_log.unsettled() <= MAX_FILES_POLLED_EAGERLY || began >= due {
                self.callers
                    .extract_if(|_, caller| caller.has_returned())
                    .for_each(|(_, past)| write_log.returned(past.0.id));
                write_log.settle(false);
                due = began + began.elapsed() * 10;
            }
            let Some(caller) = caller else { continue };
            // A thread that was killed while it waited has done nothing.
            if self.note(&caller, write_log).is_err() && self.listener.is_waiting(caller.0.id) {
                write_log.mark_incomplete();
            }
            self.listener.resume(caller.0.id);
            if write_log.awaits(caller.0.id) {
                self.callers.insert(caller.0.pid, caller);
            }
        }
        let mut write_log = watch.write_log();
        for (_, past) in self.callers.drain() {
            write_log.returned(past.0.id);
        }
    }

    fn note(&mut self, caller: &Caller, write_log: &mut WriteLog) -> io::Result<()> {
        let id = caller.0.id;
        let unclear = || io::Error::from(io::ErrorKind::Unsupported);
        let (_, operation) = calls::all()
            .find(|(number, _)| *number == libc::c_long::from(caller.0.data.nr))
            .ok_or_else(unclear)?;
        let mut locate = |place, follow| {
            let mut path = caller.locate(place, follow)?;
            if let Some((alias, root)) = &self.alias
                && let Some(inside) = path.as_ref().and_then(|path| path.strip_prefix(alias).ok())
            {
                path = Some(root.join(inside));
            }
            let moved = self
                .set_aside
                .iter()
                .filter(|(from, _)| Some(from) == path.as_ref());
            moved.for_each(|(_, aside)| write_log.claims(aside));
            if let Some(path) = &path {
                self.repositories
                    .note(path, matches!(operation, Operation::Move(..)));
            }
            Ok::<_, io::Error>(path)
        };
        match operation {
            Operation::Open(place, _) | Operation::Write(place) => locate(place, true)?
                .iter()
                .for_each(|at| write_log.writes(at, id)),
            Operation::OpenHow(place, how) => {
                let how = caller.read(caller.argument(how), 24)?;
                let ([flags, _, resolve], _) = how.as_chunks::<8>() else {
                    return Err(unclear());
                };
                if WRITE_FLAGS
                    .iter()
                    .any(|flag| u64::from_ne_bytes(*flags) & *flag as u64 != 0)
                {
                    if u64::from_ne_bytes(*resolve) & libc::RESOLVE_IN_ROOT != 0 {
                        return Err(unclear());
                    }
                    locate(place, true)?
                        .iter()
                        .for_each(|at| write_log.writes(at, id));
                }
            }
            Operation::Name(place) => locate(place, false)?
                .iter()
                .for_each(|at| write_log.names(at, id)),
            Operation::Move(from, to) => {
                if let (Some(from), Some(to)) = (locate(from, false)?, locate(to, false)?) {
                    write_log.moves([&from, &to], id);
                }
            }
            Operation::Remount => return Err(unclear()),
        }
        Ok(())
    }
}
