//! Passes a descriptor from a forked child to the harness.

use std::{
    io,
    mem::zeroed,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use super::namespaces::syscall_result;

/// It only makes a system call.
pub(super) fn send(socket: &UnixStream, descriptor: i32) -> io::Result<()> {
    // SAFETY: the message points only into the carrier, which outlives the call.
    let send = |message: &mut libc::msghdr| unsafe {
        libc::sendmsg(socket.as_raw_fd(), message, libc::MSG_NOSIGNAL)
    };
    FdMessage::of(descriptor).post(send).map(drop)
}

/// Waits until a descriptor comes, or the socket is shut down.
pub(super) fn receive(socket: &UnixStream) -> Option<OwnedFd> {
    let mut carrier = FdMessage::of(-1);
    // SAFETY: the message points only into the carrier, which outlives the call.
    let receive = |message: &mut libc::msghdr| unsafe {
        libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
    };
    while carrier
        .post(receive)
        .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
    {}
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    (carrier.descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(carrier.descriptor) })
}

/// A descriptor on its way through a socket.
#[repr(C)]
struct FdMessage {
    header: libc::cmsghdr,
    descriptor: i32,
}

impl FdMessage {
    fn of(descriptor: i32) -> Self {
        // SAFETY: all zeros is a valid header.
        let mut header: libc::cmsghdr = unsafe { zeroed() };
        header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<i32>()) as _;
        header.cmsg_level = libc::SOL_SOCKET;
        header.cmsg_type = libc::SCM_RIGHTS;
        Self { header, descriptor }
    }

    fn post(&mut self, call: impl FnOnce(&mut libc::msghdr) -> isize) -> io::Result<i64> {
        let mut byte = 0u8;
        let mut data = libc::iovec {
            iov_base: (&raw mut byte).cast(),
            iov_len: 1,
        };
        // SAFETY: all zeros is an empty message.
        let mut message: libc::msghdr = unsafe { zeroed() };
        message.msg_iov = &raw mut data;
        message.msg_iovlen = 1;
        message.msg_control = std::ptr::from_mut(self).cast();
        message.msg_controllen = size_of::<Self>() as _;
        syscall_result(call(&mut message) as i64)
    }
}
