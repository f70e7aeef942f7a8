//! The channel through which the kernel notifies the [supervisor](crate::shell::supervisor) of a command's system calls.

use std::{
    io,
    mem::zeroed,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::{Arc, LazyLock},
    thread,
    time::Duration,
};

use libc::seccomp_notif;
use seccompiler::BpfProgram;

use super::{descriptors, filter, namespaces::syscall_result};

/// Wakes the supervisor on the processor that the caller has just left. Linux has it from 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// The command's end of the channel.
pub(in crate::shell) struct Notifier {
    socket: UnixStream,
    program: BpfProgram,
}

impl Notifier {
    pub(super) fn new(socket: UnixStream, program: BpfProgram) -> Self {
        Self { socket, program }
    }

    pub(super) fn install(&self) -> io::Result<()> {
        // From Linux 5.19, a signal need not interrupt a call that the supervisor has taken up.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let killable = flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener = filter::install(&self.program, killable)
            .or_else(|_| filter::install(&self.program, flags))?;
        // `exec` closes the listener.
        descriptors::send(&self.socket, listener as i32)
    }
}

/// Whether a command can have a listener. A process can have only one, and the harness may be under one already.
pub(in crate::shell) fn can_listen() -> Result<(), &'static io::Error> {
    static TRIED: LazyLock<io::Result<()>> = LazyLock::new(|| {
        // A filter holds only for the thread that installs it.
        let attempt = thread::Builder::new().spawn(|| {
            rustix::thread::set_no_new_privs(true)?;
            let listener =
                filter::install(&filter::allowing(), libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
            // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
            drop(unsafe { OwnedFd::from_raw_fd(listener as i32) });
            Ok(())
        })?;
        attempt
            .join()
            .unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    });
    TRIED.as_ref().copied()
}

/// The supervisor's end. Once it is closed, each call that would have caused a notification fails.
#[derive(Clone)]
pub(in crate::shell) struct Listener {
    calls: Arc<OwnedFd>,
    socket: Arc<UnixStream>,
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
        Some(Self {
            calls: calls.into(),
            socket: socket.into(),
        })
    }

    /// Listens again, until this socket is shut down.
    pub(in crate::shell) fn until(self, socket: UnixStream) -> Self {
        Self {
            socket: socket.into(),
            ..self
        }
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
        self.send(id, 0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// The call returns this, and the kernel does not make it.
    pub(in crate::shell) fn reply(&self, id: u64, result: io::Result<i64>) {
        match result {
            Ok(value) => self.send(id, value, 0, 0),
            Err(error) => self.send(id, 0, -error.raw_os_error().unwrap_or(libc::EINVAL), 0),
        }
    }

    /// The call returns a new descriptor for `file`. Linux can do that from 5.14.
    pub(in crate::shell) fn send_descriptor(
        &self,
        id: u64,
        file: OwnedFd,
        closes_on_exec: bool,
    ) -> io::Result<()> {
        let request = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: the request is only read, and outlives the call.
        let sent = unsafe {
            libc::ioctl(
                self.calls.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &raw const request,
            )
        };
        syscall_result(sent).map(drop)
    }

    fn send(&self, id: u64, val: i64, error: i32, flags: u32) {
        let mut answer = libc::seccomp_notif_resp {
            id,
            val,
            error,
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
