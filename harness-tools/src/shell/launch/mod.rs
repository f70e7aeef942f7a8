//! What happens between `fork` and `exec`, and the channel for seccomp notifications. This is the only module with
//! unsafe code.
//!
//! The child of a process with threads may neither allocate nor lock, so everything is prepared beforehand.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod cleanup;
#[cfg(target_os = "linux")]
mod descriptors;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod keeper;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod listener;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod privileges;
#[cfg(target_os = "linux")]
mod raw;
#[cfg(target_os = "linux")]
mod restart;
#[cfg(target_os = "linux")]
mod shared;

use std::{os::unix::process::CommandExt, process::Command};

#[cfg(target_os = "linux")]
pub(super) use {
    listener::{Listener, Notification, Notifier, can_listen, read_memory},
    privileges::lower_thread,
    raw::{Description, describe, page_size, terminal_number, write_memory},
    restart::{Replacement, Restarts},
    shared::SharedNamespaces,
};

/// With a `watch`, and always under Landlock, the command can change files only while the supervisor that is returned
/// lives.
#[cfg(target_os = "linux")]
pub(super) fn confine(
    command: &mut Command,
    sandbox: &super::sandbox::Sandbox,
    watch: Option<&crate::folder::authors::Watch>,
) -> std::io::Result<Option<super::supervisor::Supervisor>> {
    match sandbox.mechanism {
        super::confinement::Mechanism::Landlock => {
            landlock::confine(command, sandbox, watch).map(Some)
        }
        _ => namespaces::confine(command, sandbox, watch),
    }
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
