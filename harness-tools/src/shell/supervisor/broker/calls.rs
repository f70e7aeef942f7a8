//! The system calls that the broker answers, and what their arguments mean. A number is an argument's position.

use libc::c_long;

use crate::shell::supervisor::calls::{FCHMODAT2, FD, PathArguments, RENAMEAT, at, path};

#[derive(Clone, Copy)]
pub(in crate::shell) enum Request {
    /// The mode comes after the flags. `creat` has only a mode.
    Open(PathArguments, Option<usize>),
    Look(PathArguments, Follow, Lookup),
    WorkingDirectory,
    Set(PathArguments, Follow, Attribute),
    Name(PathArguments, Change),
    /// Makes the caller itself refer to a path, which no other process can do for it.
    Enter(PathArguments, Follow),
    Execute(PathArguments, Follow),
    Socket,
    Bind,
    Listen,
    Connect,
    Process(Target),
    HideMemory,
}

/// Whether a symbolic link at the end of a path is followed.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Follow {
    Yes,
    No,
    /// The `AT_` flags in this argument say.
    Flags(usize),
    /// The same for `linkat`, whose default is not to follow.
    LinkFlags(usize),
    /// The call makes or removes the name itself, even with a slash after it.
    Name,
}

/// The other arguments come straight after the path.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Lookup {
    Stat,
    Statx,
    FileSystem,
    Access,
    Link,
    Extended,
    ExtendedNames,
}

/// The other arguments come straight after the path, or after the descriptor if there is none.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Attribute {
    Mode,
    Owner,
    Length,
    /// With the nanoseconds in a unit of the field after the seconds, if there is such a field.
    Times(Option<i64>),
    Extended,
    NoExtended,
}

#[derive(Clone, Copy)]
pub(in crate::shell) enum Change {
    Directory,
    Node,
    Symlink,
    Link(PathArguments, Follow),
    /// With these flags and, in the form that has them, those of the next argument.
    Remove(i32),
    RenameTo(PathArguments, Option<usize>),
}

/// What a call acts on, outside the caller.
#[derive(Clone, Copy)]
pub(in crate::shell) enum Target {
    /// A process or thread, or a process group if it is negative.
    Id(usize),
    /// The second argument is a process, if the first has this value.
    Kind(u64),
    SharedMemory,
}

pub(in crate::shell) fn all() -> impl Iterator<Item = (c_long, Request)> {
    CALLS.iter().chain(OLD_CALLS).copied()
}

pub(super) fn find(number: c_long) -> Option<Request> {
    all().find_map(|(it, request)| (it == number).then_some(request))
}

use {Attribute as A, Change as C, Follow::*, Lookup as L, Request::*};

#[rustfmt::skip]
const CALLS: &[(c_long, Request)] = &[
    (libc::SYS_openat, Open(at(0), Some(2))),
    (libc::SYS_newfstatat, Look(at(0), Flags(3), L::Stat)),
    (libc::SYS_statx, Look(at(0), Flags(2), L::Statx)),
    (libc::SYS_statfs, Look(path(0), Yes, L::FileSystem)),
    (libc::SYS_faccessat, Look(at(0), Yes, L::Access)),
    (libc::SYS_faccessat2, Look(at(0), Flags(3), L::Access)),
    (libc::SYS_readlinkat, Look(at(0), No, L::Link)),
    (libc::SYS_getxattr, Look(path(0), Yes, L::Extended)),
    (libc::SYS_lgetxattr, Look(path(0), No, L::Extended)),
    (libc::SYS_listxattr, Look(path(0), Yes, L::ExtendedNames)),
    (libc::SYS_llistxattr, Look(path(0), No, L::ExtendedNames)),
    (libc::SYS_getcwd, WorkingDirectory),
    (libc::SYS_truncate, Set(path(0), Yes, A::Length)),
    (libc::SYS_fchmod, Set(FD, Yes, A::Mode)),
    (libc::SYS_fchmodat, Set(at(0), Yes, A::Mode)),
    (FCHMODAT2, Set(at(0), Flags(3), A::Mode)),
    (libc::SYS_fchown, Set(FD, Yes, A::Owner)),
    (libc::SYS_fchownat, Set(at(0), Flags(4), A::Owner)),
    (libc::SYS_utimensat, Set(at(0), Flags(3), A::Times(Some(1)))),
    (libc::SYS_setxattr, Set(path(0), Yes, A::Extended)),
    (libc::SYS_lsetxattr, Set(path(0), No, A::Extended)),
    (libc::SYS_fsetxattr, Set(FD, Yes, A::Extended)),
    (libc::SYS_removexattr, Set(path(0), Yes, A::NoExtended)),
    (libc::SYS_lremovexattr, Set(path(0), No, A::NoExtended)),
    (libc::SYS_fremovexattr, Set(FD, Yes, A::NoExtended)),
    (libc::SYS_mkdirat, Request::Name(at(0), C::Directory)),
    (libc::SYS_mknodat, Request::Name(at(0), C::Node)),
    (libc::SYS_unlinkat, Request::Name(at(0), C::Remove(0))),
    (libc::SYS_symlinkat, Request::Name(at(1), C::Symlink)),
    (libc::SYS_linkat, Request::Name(at(2), C::Link(at(0), LinkFlags(4)))),
    (RENAMEAT, Request::Name(at(0), C::RenameTo(at(2), None))),
    (libc::SYS_renameat2, Request::Name(at(0), C::RenameTo(at(2), Some(4)))),
    (libc::SYS_chdir, Enter(path(0), Yes)),
    (libc::SYS_inotify_add_watch, Enter(path(1), Yes)),
    (libc::SYS_execve, Execute(path(0), Yes)),
    (libc::SYS_execveat, Execute(at(0), Flags(4))),
    (libc::SYS_socket, Socket),
    (libc::SYS_bind, Bind),
    (libc::SYS_listen, Listen),
    (libc::SYS_connect, Connect),
    (libc::SYS_kill, Process(Target::Id(0))),
    (libc::SYS_tkill, Process(Target::Id(0))),
    (libc::SYS_tgkill, Process(Target::Id(0))),
    (libc::SYS_rt_sigqueueinfo, Process(Target::Id(0))),
    (libc::SYS_rt_tgsigqueueinfo, Process(Target::Id(0))),
    (libc::SYS_fcntl, Process(Target::Id(2))),
    (libc::SYS_prlimit64, Process(Target::Id(0))),
    (libc::SYS_sched_setaffinity, Process(Target::Id(0))),
    (libc::SYS_sched_setscheduler, Process(Target::Id(0))),
    (libc::SYS_sched_setparam, Process(Target::Id(0))),
    (libc::SYS_sched_setattr, Process(Target::Id(0))),
    (libc::SYS_setpriority, Process(Target::Kind(0))),
    (libc::SYS_ioprio_set, Process(Target::Kind(1))),
    (libc::SYS_shmat, Process(Target::SharedMemory)),
    (libc::SYS_shmctl, Process(Target::SharedMemory)),
    (libc::SYS_prctl, HideMemory),
];

/// The older forms, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_CALLS: &[(c_long, Request)] = &[
    (libc::SYS_open, Open(path(0), Some(1))),
    (libc::SYS_creat, Open(path(0), None)),
    (libc::SYS_stat, Look(path(0), Yes, L::Stat)),
    (libc::SYS_lstat, Look(path(0), No, L::Stat)),
    (libc::SYS_access, Look(path(0), Yes, L::Access)),
    (libc::SYS_readlink, Look(path(0), No, L::Link)),
    (libc::SYS_chmod, Set(path(0), Yes, A::Mode)),
    (libc::SYS_chown, Set(path(0), Yes, A::Owner)),
    (libc::SYS_lchown, Set(path(0), No, A::Owner)),
    (libc::SYS_utime, Set(path(0), Yes, A::Times(None))),
    (libc::SYS_utimes, Set(path(0), Yes, A::Times(Some(1000)))),
    (libc::SYS_futimesat, Set(at(0), Yes, A::Times(Some(1000)))),
    (libc::SYS_mkdir, Request::Name(path(0), C::Directory)),
    (libc::SYS_mknod, Request::Name(path(0), C::Node)),
    (libc::SYS_rmdir, Request::Name(path(0), C::Remove(libc::AT_REMOVEDIR))),
    (libc::SYS_unlink, Request::Name(path(0), C::Remove(0))),
    (libc::SYS_symlink, Request::Name(path(1), C::Symlink)),
    (libc::SYS_link, Request::Name(path(1), C::Link(path(0), No))),
    (libc::SYS_rename, Request::Name(path(0), C::RenameTo(path(1), None))),
];

#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Request)] = &[];
