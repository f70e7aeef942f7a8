//! The system calls that change files, and which of their arguments say where.
//!
//! Those that write to a descriptor are not among them, since it had to be opened for writing first.

use libc::c_long;

/// The flags with which opening a file can change it.
pub(in crate::shell) const WRITE_FLAGS: [i32; 4] =
    [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// The arguments that hold a descriptor and a path from there. With no descriptor it starts at the working folder.
#[derive(Clone, Copy)]
pub(in crate::shell) struct PathArguments(pub(super) Option<usize>, pub(super) Option<usize>);

impl PathArguments {
    /// The position of the argument that comes after these.
    pub(super) fn end(self) -> usize {
        self.1.or(self.0).map_or(0, |last| last + 1)
    }
}

#[derive(Clone, Copy)]
pub(in crate::shell) enum Operation {
    /// Writes, if this argument has any of [`WRITE_FLAGS`].
    Open(PathArguments, usize),
    /// The same, with the flags in a structure.
    OpenHow(PathArguments, usize),
    /// Changes the file that a path leads to.
    Write(PathArguments),
    /// Makes or removes a name.
    Name(PathArguments),
    /// Gives the first file a second name.
    Link(PathArguments, PathArguments),
    Move(PathArguments, PathArguments),
    /// Changes what paths mean, which a command can do in a namespace of its own.
    Remount,
}

pub(super) const FD: PathArguments = PathArguments(Some(0), None);

pub(super) const fn path(path: usize) -> PathArguments {
    PathArguments(None, Some(path))
}

pub(super) const fn at(folder: usize) -> PathArguments {
    PathArguments(Some(folder), Some(folder + 1))
}

pub(in crate::shell) fn all() -> impl Iterator<Item = (c_long, Operation)> {
    CALLS.iter().chain(OLD_CALLS).copied()
}

/// New calls have the same number everywhere.
pub(super) const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
#[cfg(target_arch = "x86_64")]
pub(super) const RENAMEAT: c_long = libc::SYS_renameat;
/// On AArch64 the C libraries do not all name it.
#[cfg(not(target_arch = "x86_64"))]
pub(super) const RENAMEAT: c_long = 38;

/// An owner or an access list can change the permissions, and a time would pass for someone else's write.
const CALLS: &[(c_long, Operation)] = &[
    (libc::SYS_openat, Operation::Open(at(0), 2)),
    (libc::SYS_openat2, Operation::OpenHow(at(0), 2)),
    (libc::SYS_truncate, Operation::Write(path(0))),
    (libc::SYS_fchmod, Operation::Write(FD)),
    (libc::SYS_fchmodat, Operation::Write(at(0))),
    (FCHMODAT2, Operation::Write(at(0))),
    (libc::SYS_fchown, Operation::Write(FD)),
    (libc::SYS_fchownat, Operation::Write(at(0))),
    (libc::SYS_utimensat, Operation::Write(at(0))),
    (libc::SYS_setxattr, Operation::Write(path(0))),
    (libc::SYS_lsetxattr, Operation::Write(path(0))),
    (libc::SYS_fsetxattr, Operation::Write(FD)),
    (SETXATTRAT, Operation::Write(at(0))),
    (libc::SYS_mkdirat, Operation::Name(at(0))),
    (libc::SYS_mknodat, Operation::Name(at(0))),
    (libc::SYS_unlinkat, Operation::Name(at(0))),
    (libc::SYS_symlinkat, Operation::Name(at(1))),
    (libc::SYS_linkat, Operation::Link(at(0), at(2))),
    (RENAMEAT, Operation::Move(at(0), at(2))),
    (libc::SYS_renameat2, Operation::Move(at(0), at(2))),
    (libc::SYS_mount, Operation::Remount),
    (libc::SYS_move_mount, Operation::Remount),
    (libc::SYS_open_tree, Operation::Remount),
    (libc::SYS_fsmount, Operation::Remount),
    (libc::SYS_pivot_root, Operation::Remount),
    (libc::SYS_chroot, Operation::Remount),
];

/// The older forms, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Operation)] = &[
    (libc::SYS_open, Operation::Open(path(0), 1)),
    (libc::SYS_creat, Operation::Write(path(0))),
    (libc::SYS_chmod, Operation::Write(path(0))),
    (libc::SYS_chown, Operation::Write(path(0))),
    (libc::SYS_lchown, Operation::Write(path(0))),
    (libc::SYS_utime, Operation::Write(path(0))),
    (libc::SYS_utimes, Operation::Write(path(0))),
    (libc::SYS_futimesat, Operation::Write(at(0))),
    (libc::SYS_mkdir, Operation::Name(path(0))),
    (libc::SYS_mknod, Operation::Name(path(0))),
    (libc::SYS_rmdir, Operation::Name(path(0))),
    (libc::SYS_unlink, Operation::Name(path(0))),
    (libc::SYS_symlink, Operation::Name(path(1))),
    (libc::SYS_link, Operation::Link(path(0), path(1))),
    (libc::SYS_rename, Operation::Move(path(0), path(1))),
];

#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Operation)] = &[];
