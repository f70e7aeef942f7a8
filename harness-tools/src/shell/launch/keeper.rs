//! Ends all of a command's processes where there is no process namespace.
//!
//! The keeper is the command's parent, and adopts every orphan, so no process can get out from under it. If processes
//! may outlive the command, the process that the harness waits for is a relay, which exits when the command does.
//!
//! Either way the keeper is the harness's own child. With Yama, as on Ubuntu, the broker may read the memory only of
//! the harness's descendants.

use std::{
    io::{self, Write},
    mem::{MaybeUninit, zeroed},
    os::fd::{AsRawFd, RawFd},
    time::Duration,
};

use rustix::{
    fs::{Mode, OFlags, RawDir},
    process::{self, Pid, Signal, WaitOptions},
};

use super::{cleanup::Cleanup, namespaces::syscall_result};
use crate::shell::processes::Process;

/// Where the keeper has the command's lifeline, that of the session, and its pipe to the relay.
const LIFELINE: RawFd = 0;
const SESSION: RawFd = 1;
const REPORT: RawFd = 2;

const KILLED: u8 = 128 + libc::SIGKILL as u8;

/// Returns only in the process that is to become the command. With a `session`, what the command leaves running
/// lives until that pipe closes.
pub(super) fn fork_command(session: Option<RawFd>, cleanup: &Cleanup) -> io::Result<()> {
    let mut report = None;
    if session.is_some() {
        let (reader, writer) = io::pipe()?;
        if fork_sibling()?.is_some() {
            relay(reader.as_raw_fd(), cleanup);
        }
        report = Some(writer);
    }
    process::set_child_subreaper(Some(process::getpid()))?;
    let Some(command) = fork()? else {
        return Ok(());
    };
    let children = keep_only([session, report.as_ref().map(AsRawFd::as_raw_fd)]);
    let mut code = None;
    while reap(command, &mut code) && code.is_none() && wait(children, LIFELINE) {}
    let lingers = session.is_some() && code.is_some() && reap(command, &mut None);
    if !lingers {
        kill_all(command);
    }
    let code = code.unwrap_or(KILLED);
    let Some(_) = report else {
        cleanup.exit(code.into())
    };
    // SAFETY: the call reads a local.
    unsafe { libc::write(REPORT, (&raw const code).cast(), 1) };
    while reap(command, &mut None) && wait(children, SESSION) {}
    kill_all(command);
    // SAFETY: it ends the process without running any of the harness's exit handlers.
    unsafe { libc::_exit(0) }
}

fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: this process has one thread, and both sides go on to make only system calls.
    Ok(Pid::from_raw(
        syscall_result(unsafe { libc::fork() })? as i32
    ))
}

/// The new process is a child of this one's parent.
fn fork_sibling() -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
    // SAFETY: with no new stack and nothing shared, this is a fork. Both sides go on to make only system calls.
    let id = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    Ok(Pid::from_raw(syscall_result(id)? as i32))
}

fn relay(report: RawFd, cleanup: &Cleanup) -> ! {
    keep_only([None, Some(report)]);
    let mut code = KILLED;
    // SAFETY: the call writes one byte to a local.
    unsafe { libc::read(REPORT, (&raw mut code).cast(), 1) };
    cleanup.exit(code.into())
}

/// Moves these to [`SESSION`] and [`REPORT`], closes all above, and blocks signals. Returns a descriptor that is
/// readable when a child has ended.
fn keep_only(kept: [Option<RawFd>; 2]) -> RawFd {
    // SAFETY: every pointer is to a local. The descriptors that are closed have no further use, since the callers never
    // return, and with signals blocked none of the harness's handlers can run.
    unsafe {
        let mut signals = zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        for (from, to) in kept.into_iter().zip([SESSION, REPORT]) {
            libc::dup2(from.unwrap_or(LIFELINE), to);
        }
        libc::syscall(libc::SYS_close_range, REPORT + 1, u32::MAX, 0);
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        libc::signalfd(-1, &signals, libc::SFD_NONBLOCK)
    }
}

/// Waits until a child ends. Returns false if the lifeline has closed instead.
fn wait(children: RawFd, lifeline: RawFd) -> bool {
    let mut watched = [lifeline, children].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let mut signal = [0u8; size_of::<libc::signalfd_siginfo>()];
    // SAFETY: each call writes to a local, and no more than it holds.
    unsafe {
        libc::poll(watched.as_mut_ptr(), 2, if children < 0 { 10 } else { -1 });
        libc::read(children, signal.as_mut_ptr().cast(), signal.len());
    }
    watched[0].revents == 0
}

/// Collects the children that have ended, and says whether any is left.
fn reap(command: Pid, code: &mut Option<u8>) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) if child == command => {
                *code = Some(status.exit_status().map_or(KILLED, |code| code as u8));
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Each round kills the keeper's children, whose own children it then adopts.
fn kill_all(command: Pid) {
    let own_id = process::getpid().as_raw_pid().cast_unsigned();
    let own_group = process::getpgrp();
    while reap(command, &mut None) {
        for_each_process(|child| {
            let [id, group] = [child.id, child.group].map(|id| Pid::from_raw(id.cast_signed()));
            if let (true, Some(id), Some(group)) = (child.parent == own_id, id, group) {
                let _ = process::kill_process(id, Signal::KILL);
                if group != own_group {
                    let _ = process::kill_process_group(group, Signal::KILL);
                }
            }
        });
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn for_each_process(mut visit: impl FnMut(Process)) {
    let Ok(directory) = rustix::fs::open(c"/proc", OFlags::DIRECTORY, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(&directory, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let read = || {
            let id: u32 = entry.file_name().to_str().ok()?.parse().ok()?;
            let mut path = [0; 32];
            write!(&mut path[..], "{id}/stat").ok()?;
            let path = std::ffi::CStr::from_bytes_until_nul(&path).ok()?;
            let file = rustix::fs::openat(&directory, path, OFlags::RDONLY, Mode::empty()).ok()?;
            let mut stat = [0; 1024];
            let length = rustix::io::read(file, &mut stat).ok()?;
            Process::parse(id, stat.get(..length)?)
        };
        read().into_iter().for_each(&mut visit);
    }
}
