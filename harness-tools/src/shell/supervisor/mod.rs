//! Hears from the kernel of each call with which a sandboxed command is about to change a file, and has it noted
//! before the call goes on. See seccomp_unotify(2).
//!
//! It permits and forbids nothing. A program can change an argument after it was read, so the sandbox and the
//! path rules never rely on what is noted here.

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
use calls::{Does, WRITING};
use repositories::NewRepositories;

use super::{
    launch::{Heard, Listener, Report},
    sandbox::Sandbox,
};
use crate::folder::authors::{Watch, WriteLog};

/// How soon it is noticed that a command has finished with a file, when it does nothing else.
const GLANCE: Duration = Duration::from_millis(5);
/// Up to this many files are looked at before every call.
const FEW: usize = 8;

/// Stops listening when it is dropped, which must be after the command has ended.
pub(super) struct Supervisor {
    socket: UnixStream,
    thread: Option<JoinHandle<Vec<String>>>,
}

impl Supervisor {
    pub(super) fn start(watch: &Watch, sandbox: &Sandbox) -> io::Result<(Self, Report)> {
        // The workspace is then not a mount of its own, so files could be moved and linked across its edge.
        if watch.root().parent().is_some_and(|above| above.starts_with(&sandbox.root)) {
            watch.write_log().mark_incomplete();
        }
        let (socket, ours) = UnixStream::pair()?;
        let report = Report::new(socket.try_clone()?, &watch.log())?;
        let (watch, set_aside) = (watch.clone(), sandbox.set_aside.clone());
        let repositories = NewRepositories::of(sandbox);
        let listen = move || {
            let Some(listener) = Listener::receive(ours) else { return Vec::new() };
            watch.write_log().watched();
            let mut listening = Listening { listener, set_aside, repositories, callers: HashMap::new() };
            listening.serve(&mut watch.write_log());
            listening.repositories.set_aside(watch.folder())
        };
        let thread = thread::Builder::new().name("harness-writes".into()).spawn(listen)?;
        Ok((Self { socket, thread: Some(thread) }, report))
    }

    /// Stops listening, and gives what the model must be told.
    pub(super) fn stop(&mut self) -> Vec<String> {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop();
    }
}

struct Listening {
    listener: Listener,
    set_aside: Vec<(PathBuf, PathBuf)>,
    repositories: NewRepositories,
    /// The threads whose latest call touched a file that counts.
    callers: HashMap<u32, Caller>,
}

impl Listening {
    fn serve(&mut self, write_log: &mut WriteLog) {
        let mut due = Instant::now();
        loop {
            let patience =
                (write_log.unsettled() > 0).then(|| due.saturating_duration_since(Instant::now()).max(GLANCE));
            let caller = match self.listener.next(patience) {
                Heard::Call(call) => Some(Caller(call)),
                Heard::Nothing => None,
                Heard::End => return write_log.settle(true),
            };
            if let Some(earlier) = caller.as_ref().and_then(|caller| self.callers.remove(&caller.0.pid)) {
                write_log.returned(earlier.0.id);
            }
            let began = Instant::now();
            if write_log.unsettled() <= FEW || began >= due {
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
            self.listener.let_go(caller.0.id);
            if write_log.awaits(caller.0.id) {
                self.callers.insert(caller.0.pid, caller);
            }
        }
    }

    fn note(&mut self, caller: &Caller, write_log: &mut WriteLog) -> io::Result<()> {
        let (id, unclear) = (caller.0.id, || io::Error::from(io::ErrorKind::Unsupported));
        let (_, does) =
            calls::all().find(|(number, _)| *number == libc::c_long::from(caller.0.data.nr)).ok_or_else(unclear)?;
        let mut locate = |place, follow| {
            let path = caller.locate(place, follow)?;
            let moved = self.set_aside.iter().filter(|(from, _)| Some(from) == path.as_ref());
            moved.for_each(|(_, aside)| write_log.claims(aside));
            if let Some(path) = &path {
                self.repositories.note(path, matches!(does, Does::Move(..)));
            }
            Ok::<_, io::Error>(path)
        };
        match does {
            Does::Open(place, _) | Does::Write(place) => {
                locate(place, true)?.iter().for_each(|at| write_log.writes(at, id))
            }
            Does::OpenHow(place, how) => {
                let how = caller.read(caller.argument(how), 24)?;
                let ([flags, _, resolve], _) = how.as_chunks::<8>() else { return Err(unclear()) };
                if u64::from_ne_bytes(*flags) & u64::from(WRITING) != 0 {
                    if u64::from_ne_bytes(*resolve) & libc::RESOLVE_IN_ROOT != 0 {
                        return Err(unclear());
                    }
                    locate(place, true)?.iter().for_each(|at| write_log.writes(at, id));
                }
            }
            Does::Name(place) => locate(place, false)?.iter().for_each(|at| write_log.names(at, id)),
            Does::Move(from, to) => {
                if let (Some(from), Some(to)) = (locate(from, false)?, locate(to, false)?) {
                    write_log.moves([&from, &to], id);
                }
            }
            Does::Remount => return Err(unclear()),
        }
        Ok(())
    }
}
