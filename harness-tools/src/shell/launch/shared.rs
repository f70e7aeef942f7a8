//! The process and network namespaces that several commands enter, so that they see each other's servers.

use std::{
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use rustix::{
    process::{self, Pid, PidfdFlags},
    thread::{self, ThreadNameSpaceType},
};

/// The namespaces of a sandbox that is running. They last until its first process ends.
#[derive(Clone)]
pub(in crate::shell) struct SharedNamespaces {
    init: Arc<OwnedFd>,
    kinds: ThreadNameSpaceType,
}

impl SharedNamespaces {
    /// `init` is the sandbox's first process.
    pub(in crate::shell) fn of(init: Pid) -> io::Result<Self> {
        let mut kinds = ThreadNameSpaceType::PROCESS_ID;
        for (name, kind) in [
            ("user", ThreadNameSpaceType::USER),
            ("net", ThreadNameSpaceType::NETWORK),
        ] {
            let theirs = fs::read_link(format!("/proc/{init}/ns/{name}"))?;
            let ours = fs::read_link(format!("/proc/self/ns/{name}"))?;
            kinds.set(kind, theirs != ours);
        }
        let init = Arc::new(process::pidfd_open(init, PidfdFlags::empty())?);
        Ok(Self { init, kinds })
    }

    /// Enters them, and says whether the caller is still the machine's root. It only makes a system call.
    pub(super) fn enter(&self) -> io::Result<bool> {
        thread::move_into_thread_name_spaces(self.init(), self.kinds)?;
        Ok(!self.kinds.contains(ThreadNameSpaceType::USER))
    }

    /// A TCP socket of the shared network, for the harness to listen on.
    #[cfg(feature = "http")]
    pub(in crate::shell) fn socket(&self) -> io::Result<OwnedFd> {
        use std::{
            os::unix::{net::UnixStream, process::CommandExt},
            process::Command,
        };

        use super::{descriptors, namespaces::syscall_result};

        let (ours, theirs) = UnixStream::pair()?;
        let namespaces = self.clone();
        let make = move || {
            namespaces.enter()?;
            let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
            // SAFETY: the call takes only numbers.
            let socket = syscall_result(unsafe { libc::socket(libc::AF_INET, kind, 0) })?;
            descriptors::send(&theirs, socket as i32)
        };
        // Only a process with one thread can enter a user namespace.
        let mut child = Command::new("/bin/sh");
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        unsafe { child.args(["-c", ":"]).env_clear().pre_exec(make) }.status()?;
        drop(child);
        descriptors::receive(&ours).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub(super) fn init(&self) -> BorrowedFd<'_> {
        self.init.as_fd()
    }
}

/// Leaves the rest to a child that has standard output as its terminal. The caller exits, so that its monitor does.
pub(super) fn detach_onto_terminal() -> io::Result<()> {
    // SAFETY: this process has one thread. The parent runs none of the harness's exit handlers, and the child goes on
    // to make only system calls. Standard output stays open.
    unsafe {
        if super::namespaces::syscall_result(libc::fork())? != 0 {
            libc::_exit(0);
        }
        process::setsid()?;
        Ok(process::ioctl_tiocsctty(BorrowedFd::borrow_raw(1))?)
    }
}
