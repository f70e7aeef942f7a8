//! The way by which the kernel tells the [supervisor](crate::shell::supervisor) of a command's calls.

use std::{
    ffi::CString,
    io,
    mem::zeroed,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::Duration,
};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_notif, sock_filter};
use rustix::fs::{Mode, OFlags};

use super::{
    filter::{load_program, op},
    mounts::c_path,
    namespaces::checked,
};
use crate::{
    folder::authors::STOPPED,
    shell::supervisor::calls::{self, Does, WRITING},
};

/// Wakes the supervisor on the processor that the caller has just left. Linux has it from 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// The command's end.
pub(in crate::shell) struct Report {
    socket: UnixStream,
    program: Vec<sock_filter>,
    log: CString,
}

impl Report {
    pub(in crate::shell) fn new(socket: UnixStream, log: &Path) -> io::Result<Self> {
        // The sandbox's own filter has refused any other architecture.
        let (load, equals) = (BPF_LD | BPF_W | BPF_ABS, BPF_JMP | BPF_JEQ);
        let [tell, allow] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW].map(|k| op(BPF_RET, k, 0, 0));
        let mut program = vec![op(load, 0, 0, 0)];
        for (number, does) in calls::all() {
            if let Does::Open(_, flags) = does {
                program.extend([op(equals, number as u32, 0, 4), op(load, 16 + 8 * flags as u32, 0, 0)]);
                program.extend([op(BPF_JMP | BPF_JSET, WRITING, 0, 1), tell, allow]);
            } else {
                program.extend([op(equals, number as u32, 0, 1), tell]);
            }
        }
        program.push(allow);
        Ok(Self { socket, program, log: c_path("", log)? })
    }

    /// A process can have only one listener. If it has one already, the command runs unwatched.
    pub(super) fn install(&self) -> io::Result<()> {
        // From Linux 5.19, a signal need not interrupt a call that the supervisor has taken up.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = load_program(&self.program, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        let Ok(listener) = listener.or_else(|_| load_program(&self.program, flags)) else { return Ok(()) };
        let mut parcel = Parcel::of(listener as i32);
        // SAFETY: the message points only into the parcel, which outlives the call. `exec` closes the listener.
        parcel.post(|message| unsafe { libc::sendmsg(self.socket.as_raw_fd(), message, libc::MSG_NOSIGNAL) }).map(drop)
    }

    pub(super) fn note_the_end(&self) {
        if let Ok(log) = rustix::fs::open(self.log.as_c_str(), OFlags::WRONLY | OFlags::APPEND, Mode::empty()) {
            let _ = rustix::io::write(log, STOPPED);
        }
    }
}

/// A descriptor on its way through a socket.
#[repr(C)]
struct Parcel {
    header: libc::cmsghdr,
    descriptor: i32,
}

impl Parcel {
    fn of(descriptor: i32) -> Self {
        // SAFETY: all zeros is a valid header.
        let mut header: libc::cmsghdr = unsafe { zeroed() };
        header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<i32>()) as _;
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        Self { header, descriptor }
    }

    fn post(&mut self, call: impl FnOnce(&mut libc::msghdr) -> isize) -> io::Result<i64> {
        let mut byte = 0u8;
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: all zeros is an empty message.
        let mut message: libc::msghdr = unsafe { zeroed() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) = (std::ptr::from_mut(self).cast(), size_of::<Self>() as _);
        checked(call(&mut message) as i64)
    }
}

/// The supervisor's end. Once it is closed, each call that it would have heard of fails.
pub(in crate::shell) struct Listener {
    calls: OwnedFd,
    socket: UnixStream,
}

pub(in crate::shell) enum Heard {
    Call(seccomp_notif),
    Nothing,
    /// No process is left, or the socket was shut down.
    End,
}

impl Listener {
    /// Waits until the command has a listener, or the socket is shut down.
    pub(in crate::shell) fn receive(socket: UnixStream) -> Option<Self> {
        let mut parcel = Parcel::of(-1);
        // SAFETY: the message points only into the parcel, which outlives the call.
        let receive =
            |message: &mut libc::msghdr| unsafe { libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC) };
        while parcel.post(receive).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        let calls = (parcel.descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(parcel.descriptor) })?;
        // SAFETY: the request takes only a number.
        unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Some(Self { calls, socket })
    }

    pub(in crate::shell) fn next(&self, patience: Option<Duration>) -> Heard {
        let descriptors = [self.calls.as_raw_fd(), self.socket.as_raw_fd()];
        let mut watched = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let patience = patience.map_or(-1, |patience| patience.as_millis().min(1000) as i32);
        // SAFETY: each call is given a local of the type that it asks for, and all zeros is a valid notice.
        unsafe {
            libc::poll(watched.as_mut_ptr(), 2, patience);
            let ([calls, socket], mut call) = (watched.map(|watched| watched.revents), zeroed::<seccomp_notif>());
            if socket != 0 || calls & libc::POLLHUP != 0 {
                Heard::End
            } else if calls & libc::POLLIN != 0
                && libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0
            {
                Heard::Call(call)
            } else {
                Heard::Nothing
            }
        }
    }

    pub(in crate::shell) fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the request reads one number, which outlives the call.
        unsafe { libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
    }

    /// The kernel then makes the call as it would have.
    pub(in crate::shell) fn let_go(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut answer = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
        // SAFETY: the request reads the answer, which outlives the call.
        let mut send =
            || unsafe { libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
        while checked(send()).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    }
}

pub(in crate::shell) fn read_memory(thread: u32, address: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: length };
    // SAFETY: the kernel writes at most `length` bytes to ours, and checks the other process's address itself.
    let count = checked(unsafe { libc::process_vm_readv(thread.cast_signed(), &ours, 1, &theirs, 1, 0) } as i64)?;
    if count as usize == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
