//! Logs each path that a command is about to change, and notices when it has finished with a file.
//!
//! A program can change an argument after it was read, so the sandbox and the path rules never rely on this log.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    Channel,
    broker::Broker,
    caller::Caller,
    calls::{self, Operation, WRITE_FLAGS},
    repositories::NewRepositories,
};
use crate::{
    folder::authors::{Watch, WriteLog},
    shell::sandbox::Sandbox,
};

/// How soon it is noticed that a command has finished with a file, when it does nothing else.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Up to this many files are looked at before every call.
const MAX_FILES_POLLED_EAGERLY: usize = 8;

pub(super) struct Recorder {
    /// Other supervisors may share it, so its log is locked for one notification at a time.
    watch: Watch,
    /// Where the command sees a copy of the workspace, and where that copy is.
    alias: Option<(PathBuf, PathBuf)>,
    set_aside: Vec<(PathBuf, PathBuf)>,
    repositories: NewRepositories,
    /// The threads whose latest call touched a file that counts.
    callers: HashMap<u32, Caller>,
    /// When the files were last looked at, and when they are next.
    polled: Instant,
    due: Instant,
}

impl Recorder {
    pub(super) fn new(watch: &Watch, sandbox: &Sandbox) -> Self {
        Self {
            watch: watch.clone(),
            alias: sandbox
                .alias
                .clone()
                .map(|alias| (alias, sandbox.root.clone())),
            set_aside: sandbox.set_aside.clone(),
            repositories: NewRepositories::of(sandbox),
            callers: HashMap::new(),
            polled: Instant::now(),
            due: Instant::now(),
        }
    }

    /// How long to wait for a notification.
    pub(super) fn timeout(&self) -> Option<Duration> {
        let left = self.due.saturating_duration_since(Instant::now());
        (self.watch.write_log().unsettled() > 0).then(|| left.max(POLL_INTERVAL))
    }

    /// Logs the call, if there is one, and then has it answered.
    pub(super) fn serve(&mut self, caller: Option<Caller>, channel: &mut Channel) {
        let watch = self.watch.clone();
        let write_log = &mut *watch.write_log();
        if let Some(earlier) = caller
            .as_ref()
            .and_then(|caller| self.callers.remove(&caller.0.pid))
        {
            write_log.returned(earlier.0.id);
        }
        let operation = caller.as_ref().and_then(change_by);
        let began = Instant::now();
        // A broker is told of every read too.
        let is_read = caller.is_some() && operation.is_none();
        let is_eager = write_log.unsettled() <= MAX_FILES_POLLED_EAGERLY;
        if (is_eager || began >= self.due) && !(is_read && began < self.polled + POLL_INTERVAL) {
            self.callers
                .extract_if(|_, caller| caller.has_returned())
                .for_each(|(_, past)| write_log.returned(past.0.id));
            write_log.settle(false);
            self.polled = began;
            self.due = began + began.elapsed() * 10;
        }
        let Some(caller) = caller else { return };
        // A thread that was killed while it waited has done nothing.
        if let Some(operation) = operation
            && self
                .note(&caller, operation, channel.broker.as_ref(), write_log)
                .is_err()
            && channel.listener.is_waiting(caller.0.id)
        {
            write_log.mark_incomplete();
        }
        if write_log.refuses(caller.0.id) {
            let refusal = io::Error::from_raw_os_error(libc::EPERM);
            channel.listener.reply(caller.0.id, Err(refusal));
        } else {
            channel.answer(&caller);
        }
        if write_log.awaits(caller.0.id) {
            self.callers.insert(caller.0.pid, caller);
        }
    }

    /// No call is under way any longer.
    pub(super) fn pause(&mut self) {
        let mut write_log = self.watch.write_log();
        for (_, past) in self.callers.drain() {
            write_log.returned(past.0.id);
        }
    }

    /// Gives what the model must be told.
    pub(super) fn finish(self) -> Vec<String> {
        self.watch.write_log().settle(true);
        let mut notes = self.repositories.set_aside(self.watch.folder());
        notes.extend(self.watch.write_log().take_refusal());
        notes
    }

    fn note(
        &mut self,
        caller: &Caller,
        operation: Operation,
        broker: Option<&Broker>,
        write_log: &mut WriteLog,
    ) -> io::Result<()> {
        let id = caller.0.id;
        let unclear = || io::Error::from(io::ErrorKind::Unsupported);
        let mut locate = |place, follow| {
            let mut path = match broker {
                Some(broker) => broker.locate(caller, place, follow),
                None => caller.locate(place, follow)?,
            };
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
            Operation::Link(from, to) => {
                if let Some(to) = locate(to, false)? {
                    let from = locate(from, false)?;
                    write_log.links(from.as_deref(), &to, id);
                }
            }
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

/// How the call may change a file, if it may.
fn change_by(caller: &Caller) -> Option<Operation> {
    let (_, operation) =
        calls::all().find(|(number, _)| *number == libc::c_long::from(caller.0.data.nr))?;
    match operation {
        Operation::Open(_, flags) => {
            let writes = WRITE_FLAGS
                .iter()
                .any(|flag| caller.argument(flags) & *flag as u64 != 0);
            writes.then_some(operation)
        }
        _ => Some(operation),
    }
}
