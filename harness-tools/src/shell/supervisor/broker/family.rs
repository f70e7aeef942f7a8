//! Keeps a command to its own processes: those that descend from its keeper, or from another of its session.

use std::{fs, io};

use rustix::io::Errno;

use super::{Answer, Caller, Peers, calls::Target};
use crate::shell::processes::{self, Process};

pub(super) struct Family {
    peers: Peers,
    has_keeper: bool,
}

impl Family {
    pub(super) fn new(peers: Peers) -> Self {
        Self {
            peers,
            has_keeper: false,
        }
    }

    /// The first caller is the keeper's child, about to start the command.
    pub(super) fn meet(&mut self, caller: u32) {
        if !std::mem::replace(&mut self.has_keeper, true)
            && let Some(keeper) =
                Process::read(caller).and_then(|first| Process::read(first.parent))
            // If the keeper was killed, this is whoever has adopted the caller, and may be above every process.
            && keeper.parent == std::process::id()
        {
            self.peers.add_keeper(keeper);
        }
    }

    pub(super) fn contains(&self, id: u32) -> bool {
        self.peers.has_process(id)
    }

    pub(super) fn members(&self) -> Vec<Process> {
        processes::descendants(&self.peers.keepers())
    }

    /// The target is in a register, so the kernel acts on the one that was checked.
    pub(super) fn permit(&self, caller: &Caller, target: Target) -> io::Result<Answer> {
        let id = match target {
            Target::Id(index) => caller.argument(index) as i32,
            Target::Kind(process) if caller.argument(0) == process => caller.argument(1) as i32,
            Target::Kind(_) => return Err(Errno::PERM.into()),
            Target::SharedMemory => {
                let creator = segment_creator(caller.argument(0) as i32);
                let is_own = creator.is_some_and(|creator| self.contains(creator));
                return Ok(is_own.then_some(Answer::Continue).ok_or(Errno::INVAL)?);
            }
        };
        // A group lies within a session, and the command has sessions of its own.
        let is_own = match id {
            0 => true,
            1.. => self.contains(id.unsigned_abs()),
            -1 => false,
            _ => self
                .members()
                .iter()
                .any(|member| member.group == id.unsigned_abs()),
        };
        Ok(is_own.then_some(Answer::Continue).ok_or(Errno::SRCH)?)
    }
}

/// The process that made a System V shared memory segment.
fn segment_creator(segment: i32) -> Option<u32> {
    let table = fs::read_to_string("/proc/sysvipc/shm").ok()?;
    table.lines().find_map(|line| {
        let mut columns = line.split_whitespace();
        (columns.nth(1)?.parse() == Ok(segment)).then(|| columns.nth(2)?.parse().ok())?
    })
}
