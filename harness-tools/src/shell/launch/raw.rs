//! The broker's system calls for which no library has a safe form.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use super::{mounts::c_path, namespaces::syscall_result};

/// Which of the kernel's structures describes a file.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Description {
    Stat,
    /// With the mask of the fields that are wanted.
    Statx(u32),
    FileSystem,
}

/// The structure's bytes, as the kernel writes them.
pub(in crate::shell) fn describe(
    path: &Path,
    follows: bool,
    what: Description,
) -> io::Result<Vec<u8>> {
    let path = c_path("", path)?;
    let flags = if follows {
        0
    } else {
        libc::AT_SYMLINK_NOFOLLOW
    };
    let mut bytes = vec![0u8; 512];
    let out = bytes.as_mut_ptr();
    let from = libc::AT_FDCWD;
    // SAFETY: the path ends in a zero, and no structure is larger than the buffer. Both outlive the call.
    let (result, size) = unsafe {
        match what {
            Description::Stat => (
                libc::syscall(libc::SYS_newfstatat, from, path.as_ptr(), out, flags),
                size_of::<libc::stat>(),
            ),
            Description::Statx(mask) => (
                libc::syscall(libc::SYS_statx, from, path.as_ptr(), flags, mask, out),
                size_of::<rustix::fs::Statx>(),
            ),
            Description::FileSystem => (
                libc::syscall(libc::SYS_statfs, path.as_ptr(), out),
                size_of::<libc::statfs>(),
            ),
        }
    };
    syscall_result(result)?;
    bytes.truncate(size);
    Ok(bytes)
}

/// The number in `/dev/pts` of the terminal whose other end this is.
pub(in crate::shell) fn terminal_number(master: &OwnedFd) -> io::Result<u32> {
    let mut number = 0u32;
    // SAFETY: the request writes one number, which outlives the call.
    syscall_result(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &raw mut number) })?;
    Ok(number)
}

pub(in crate::shell) fn write_memory(thread: u32, address: u64, bytes: &[u8]) -> io::Result<()> {
    let ours = libc::iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    };
    let theirs = libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len: bytes.len(),
    };
    // SAFETY: the kernel only reads ours, and checks the other process's address itself.
    let count = unsafe { libc::process_vm_writev(thread.cast_signed(), &ours, 1, &theirs, 1, 0) };
    if syscall_result(count as i64)? as usize == bytes.len() {
        Ok(())
    } else {
        Err(rustix::io::Errno::FAULT.into())
    }
}

pub(in crate::shell) fn page_size() -> u64 {
    // SAFETY: the call takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Keeps the harness's signal handlers off this thread, where one could interrupt a descriptor's handover.
pub(super) fn block_signals() {
    // SAFETY: the only pointer is to a local, for which all zeros is a valid value.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}
