//! The channel through which the kernel notifies the [supervisor](crate::shell::supervisor) of a command's system calls.

use std::{
    ffi::CString,
    io,
    mem::zeroed,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::Duration,
};

use libc::seccomp_notif;
use rustix::fs::{Mode, OFlags};
use seccompiler::BpfProgram;

use super::{descriptors, filter, mounts::c_path, namespaces::syscall_result};
use crate::folder::authors::STOPPED;

/// Wakes the supervisor on the processor that the caller has just left. Linux has it from 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// The command's end of the channel.
pub(in crate::shell) struct Notifier {
    socket: UnixStream,
    program: BpfProgram,
    log: CString,
}

impl Notifier {
    pub(in crate::shell) fn new(socket: UnixStream, log: &Path) -> io::Result<Self> {
        let program = filter::notifying().map_err(io::Error::other)?;
        Ok(Self {
            socket,
            program,
            log: c_path("", log)?,
        })
    }

    /// A process can have only one listener. If it has one already, the command runs unwatched.
    pub(super) fn install(&self) -> io::Result<()> {
        // From Linux 5.19, a signal need not interrupt a call that the supervisor has taken up.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = filter::install(
            &self.program,
            flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        );
        let Ok(listener) = listener.or_else(|_| filter::install(&self.program, flags)) else {
            return Ok(());
        };
        // `exec` closes the listener.
        descriptors::send(&self.socket, listener as i32)
    }

    pub(super) fn log_stop(&self) {
        if let Ok(log) = rustix::fs::open(
            self.log.as_c_str(),
            OFlags::WRONLY | OFlags::APPEND,
            Mode::empty(),
        ) {
            let _ = rustix::io::write(log, STOPPED);
        }
    }
}

/// The supervisor's end. Once it is closed, each call that would have caused a notification fails.
pub(in crate::shell) struct Listener {
    calls: OwnedFd,
    socket: UnixStream,
}

pub(in crate::shell) enum Notification {
    Call(seccomp_notif),
    Nothing,
    /// No process is left, or the socket was shut down.
    End,
}

impl Listener {
    /// Waits until the command has a listener, or the socket is shut down.
    pub(in crate::shell) fn receive(socket: UnixStream) -> Option<Self> {
        let calls = descriptors::receive(&socket)?;
        // SAFETY: the request takes only a number.
        unsafe {
            libc::ioctl(
                calls.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Some(Self { calls, socket })
    }

    /// Listens again, until this socket is shut down.
    pub(in crate::shell) fn until(self, socket: UnixStream) -> Self {
        Self { socket, ..self }
    }

    /// Whether any of the command's processes is left.
    pub(in crate::shell) fn has_callers(&self) -> bool {
        let mut calls = libc::pollfd {
            fd: self.calls.as_raw_fd(),
            events: 0,
            revents: 0,
        };
        // SAFETY: the only pointer is to a local.
        unsafe { libc::poll(&raw mut calls, 1, 0) };
        calls.revents & libc::POLLHUP == 0
    }

    pub(in crate::shell) fn next(&self, timeout: Option<Duration>) -> Notification {
        let descriptors = [self.calls.as_raw_fd(), self.socket.as_raw_fd()];
        let mut watched = descriptors.map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        let timeout = timeout.map_or(-1, |timeout| timeout.as_millis().min(1000) as i32);
        // SAFETY: each call is given a local of the type that it asks for, and all zeros is a valid notice.
        unsafe {
            libc::poll(watched.as_mut_ptr(), 2, timeout);
            let [calls, socket] = watched.map(|watched| watched.revents);
            let mut call = zeroed::<seccomp_notif>();
            if socket != 0 || calls & libc::POLLHUP != 0 {
                Notification::End
            } else if calls & libc::POLLIN != 0
                && libc::ioctl(
                    self.calls.as_raw_fd(),
                    libc::SECCOMP_IOCTL_NOTIF_RECV,
                    &raw mut call,
                ) == 0
            {
                Notification::Call(call)
            } else {
                Notification::Nothing
            }
        }
    }

    pub(in crate::shell) fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the request reads one number, which outlives the call.
        unsafe {
            libc::ioctl(
                self.calls.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const id,
            ) == 0
        }
    }

    /// The kernel then makes the call as it would have.
    pub(in crate::shell) fn resume(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut answer = libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags,
        };
        // SAFETY: the request reads the answer, which outlives the call.
        let mut send = || unsafe {
            libc::ioctl(
                self.calls.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw mut answer,
            )
        };
        while syscall_result(send()).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {
        }
    }
}

pub(in crate::shell) fn read_memory(
    thread: u32,
    address: u64,
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let ours = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: length,
    };
    let theirs = libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len: length,
    };
    // SAFETY: the kernel writes at most `length` bytes to ours, and checks the other process's address itself.
    let count = syscall_result(unsafe {
        libc::process_vm_readv(thread.cast_signed(), &ours, 1, &theirs, 1, 0)
    } as i64)?;
    if count as usize == length {
        Ok(bytes)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
