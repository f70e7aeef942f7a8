//! Enforces a sandbox's view where there are no namespaces, by making a command's system calls for it.
//!
//! Landlock cannot make a hole in a tree that it grants, and has no way to show a directory at another path. So it
//! grants a command only the right to run the programs that it sees, and every call that takes a path or an address
//! stops here.
//!
//! A program can change its memory after the broker has read it. So the broker checks its own copy of the arguments,
//! and performs the call itself with that copy. It answers [`Answer::Continue`] only where the decision rests on
//! registers, which cannot change, or where the kernel's own checks are enough whatever the arguments become.

mod attributes;
pub(in crate::shell) mod calls;
mod enter;
mod family;
mod lookups;
mod names;
mod open;
mod peers;
mod resolve;
mod sockets;
mod tree;

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    thread,
};

use calls::{Follow, Request};
use family::Family;
use open::Terminals;
use resolve::Place;
use rustix::io::Errno;
use sockets::Sockets;
use tree::Tree;

pub(in crate::shell) use peers::Peers;

use super::{caller::Caller, calls::PathArguments};
use crate::shell::{
    launch::{self, Listener, Replacement, Restarts},
    sandbox::Sandbox,
};

enum Answer {
    Value(i64),
    /// The call's result, and what it writes to an address in the caller.
    Data(i64, u64, Vec<u8>),
    Descriptor {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// The kernel makes the call.
    Continue,
    /// The caller makes the call again, with other arguments.
    Restart(Vec<(usize, Replacement)>),
    /// The call waits for another process, so it gets a thread of its own.
    Blocking(Box<dyn FnOnce() -> io::Result<Answer> + Send>),
}

impl Answer {
    const DONE: Self = Self::Value(0);
}

pub(in crate::shell) struct Broker {
    tree: Tree,
    family: Family,
    sockets: Sockets,
    terminals: Terminals,
    fifos: open::Fifos,
    restarts: Restarts,
    /// Whether a call could not be restarted, since the command was last told.
    missed_restart: bool,
}

impl Broker {
    pub(in crate::shell) fn new(sandbox: &Sandbox) -> io::Result<Self> {
        Ok(Self {
            tree: Tree::of(sandbox)?,
            family: Family::new(sandbox.peers.clone()),
            sockets: Sockets::new(sandbox.network, sandbox.peers.clone()),
            terminals: Terminals::default(),
            fifos: open::Fifos::default(),
            restarts: Restarts::default(),
            missed_restart: false,
        })
    }

    /// The machine's files and directories from which the command may run programs.
    pub(in crate::shell) fn executable(&self) -> impl Iterator<Item = &Path> {
        self.tree.volumes()
    }

    /// Where on the machine the command finds a directory.
    pub(in crate::shell) fn real(&self, directory: &Path) -> PathBuf {
        self.tree.real(directory)
    }

    /// Where a call will act, as the command sees it. `None` if it is bound to fail.
    pub(super) fn locate(
        &self,
        caller: &Caller,
        at: PathArguments,
        follow: bool,
    ) -> Option<PathBuf> {
        let follow = if follow { Follow::Yes } else { Follow::No };
        Some(self.place(caller, at, follow).ok()?.path)
    }

    pub(super) fn answer(&mut self, caller: &Caller, listener: &Listener) {
        self.family.meet(caller.0.pid);
        self.restarts.arrived(&caller.0);
        match self.decide(caller) {
            Ok(Answer::Restart(arguments)) => {
                self.missed_restart |= !self.restarts.restart(listener, &caller.0, &arguments);
            }
            answer => deliver(answer, Caller(caller.0), listener),
        }
    }

    /// Takes what the model must be told.
    pub(super) fn take_note(&mut self) -> Option<String> {
        let note = "On this machine a process that is being traced, as by gdb or strace, cannot start a program in /tmp \
            by its absolute path, or enter a directory there. Put the program in the workspace. In a dry run, use a \
            relative path.";
        std::mem::take(&mut self.missed_restart).then(|| note.into())
    }

    fn decide(&mut self, caller: &Caller) -> io::Result<Answer> {
        match calls::find(caller.0.data.nr.into()).ok_or(Errno::NOSYS)? {
            Request::Open(at, flags) => self.open(caller, at, flags),
            Request::Look(at, follow, lookup) => self.look_up(caller, at, follow, lookup),
            Request::WorkingDirectory => self.working_directory(caller),
            Request::Set(at, follow, attribute) => self.set(caller, at, follow, attribute),
            Request::Name(at, change) => self.change_name(caller, at, change),
            Request::Enter(at, follow) => self.enter(caller, at, follow),
            Request::Execute(at, follow) => self.execute(caller, at, follow),
            Request::Socket => self.create_socket(caller),
            Request::Bind => self.bind(caller),
            Request::Listen => self.sockets.listen(caller),
            Request::Connect => self.connect(caller),
            Request::Process(target) => self.family.permit(caller, target),
            // The broker could no longer read the arguments of a process that succeeded.
            Request::HideMemory => Ok(Answer::DONE),
        }
    }
}

fn deliver(answer: io::Result<Answer>, caller: Caller, listener: &Listener) {
    let id = caller.0.id;
    let result = match answer {
        Ok(Answer::Value(value)) => Ok(value),
        // After an interrupted call, the buffer may hold something else.
        Ok(Answer::Data(..)) if !listener.is_waiting(id) => return,
        Ok(Answer::Data(value, address, bytes)) => {
            launch::write_memory(caller.0.pid, address, &bytes).map(|()| value)
        }
        Ok(Answer::Descriptor {
            file,
            closes_on_exec,
        }) => match listener.send_descriptor(id, file, closes_on_exec) {
            Ok(()) => return,
            Err(error) => Err(error),
        },
        Ok(Answer::Continue | Answer::Restart(_)) => return listener.resume(id),
        Ok(Answer::Blocking(call)) => {
            let listener = listener.clone();
            let thread = thread::Builder::new().name("harness-broker".into());
            match thread.spawn(move || deliver(call(), caller, &listener)) {
                Ok(_) => return,
                Err(error) => Err(error),
            }
        }
        Err(error) => Err(error),
    };
    listener.reply(id, result);
}
