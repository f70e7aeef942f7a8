//! Asks the kernel whether a file is open for writing. This is the crate's only unsafe code.
#![allow(unsafe_code)]

use std::fs::File;

/// Whether any process has this file open for writing. The kernel grants a lease for reading only if none has.
#[cfg(target_os = "linux")]
pub(super) fn has_writer(file: &File) -> Option<bool> {
    use std::{io, os::fd::AsRawFd};

    const F_SETSIG: i32 = 10;
    // SAFETY: these requests take only numbers.
    let ask = |request, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), request, value) } >= 0;
    // A writer who comes meanwhile is announced by a signal. The usual one would end this process.
    if ask(F_SETSIG, libc::SIGURG) && ask(libc::F_SETLEASE, libc::F_RDLCK) {
        return ask(libc::F_SETLEASE, libc::F_UNLCK).then_some(false);
    }
    (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn has_writer(_: &File) -> Option<bool> {
    None
}
