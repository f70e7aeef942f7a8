//! What happens between `fork` and `exec`. This is the only module with unsafe code.
#![allow(unsafe_code)]

use std::io;

use tokio::process::Command;

/// Gives the command a session of its own, and with that a process group and no terminal.
#[cfg(unix)]
pub(super) fn detach(command: &mut Command) -> io::Result<()> {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(())
}

#[cfg(unix)]
pub(super) fn end_group(leader: u32) {
    if let Some(group) = rustix::process::Pid::from_raw(leader.cast_signed()) {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}

#[cfg(not(unix))]
pub(super) fn detach(_: &mut Command) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "commands need a Unix system; on Windows, use WSL"))
}

#[cfg(not(unix))]
pub(super) fn end_group(_: u32) {}
