//! What happens between `fork` and `exec`, and the channel for seccomp notifications. This is the only module with
//! unsafe code.
//!
//! The child of a process with threads may neither allocate nor lock, so everything is prepared beforehand.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod descriptors;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod listener;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod shared;

use std::{os::unix::process::CommandExt, process::Command};

#[cfg(target_os = "linux")]
pub(super) use {
    listener::{Listener, Notification, Notifier, read_memory},
    namespaces::confine,
    shared::SharedNamespaces,
};

#[cfg(not(target_os = "linux"))]
pub(super) enum Supervisor {}

#[cfg(not(target_os = "linux"))]
impl Supervisor {
    pub(super) fn stop(&mut self) -> Vec<String> {
        match *self {}
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn confine(
    _: &mut Command,
    _: &super::sandbox::Sandbox,
    _: Option<&crate::folder::authors::Watch>,
) -> std::io::Result<Option<Supervisor>> {
    Err(std::io::Error::other("this is not Linux"))
}

/// Gives the command a session of its own, and with that a process group and no terminal.
pub(super) fn detach(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

pub(super) fn end_group(leader: u32) {
    if let Some(group) = rustix::process::Pid::from_raw(leader.cast_signed()) {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}
