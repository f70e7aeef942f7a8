//! Puts a command in namespaces of its own.
//!
//! The harness's child becomes a monitor that stays outside. The monitor's child is the first process inside, and
//! when that one ends, the kernel ends all the others. A command that enters [shared namespaces](SharedNamespaces) has
//! only its mounts to itself, and what it starts can outlive it.

use std::{
    ffi::CStr,
    io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
};

use rustix::{
    fs::{Mode, OFlags},
    process::{self, Pid, Resource, Rlimit, Signal, WaitOptions},
    thread::{self, UnshareFlags},
};

use super::{
    Notifier, SharedNamespaces, cleanup::Cleanup, filter, mounts::Mounts, privileges,
    shared::detach_onto_terminal,
};
use crate::{
    folder::authors::Watch,
    shell::{sandbox::Sandbox, supervisor::Supervisor},
};

/// Where the monitor keeps its descriptor for the first process of the shared namespaces.
const SHARED_INIT: i32 = 1;

struct Launch {
    mounts: Mounts,
    network: bool,
    shared: Option<SharedNamespaces>,
    on_terminal: bool,
    filter: seccompiler::BpfProgram,
    id_maps: [(&'static CStr, String); 3],
    threads: Rlimit,
    cleanup: Cleanup,
    notifier: Option<Notifier>,
}

pub(super) fn confine(
    command: &mut Command,
    sandbox: &Sandbox,
    watch: Option<&Watch>,
) -> io::Result<Option<Supervisor>> {
    // With no listener the command runs unwatched, as the shell's confinement says.
    let (supervisor, notifier) = match watch.filter(|_| super::can_listen().is_ok()) {
        Some(watch) => {
            let (supervisor, socket) = Supervisor::start(Some(watch), sandbox, None)?;
            let program = filter::notifying().map_err(io::Error::other)?;
            (Some(supervisor), Some(Notifier::new(socket, program)))
        }
        None => (None, None),
    };
    let user = process::geteuid().as_raw();
    let group = process::getegid().as_raw();
    let launch = Launch {
        mounts: Mounts::prepare(sandbox)?,
        network: sandbox.network,
        shared: sandbox.shared.clone(),
        on_terminal: sandbox.on_terminal,
        filter: filter::refusing().map_err(io::Error::other)?,
        id_maps: [
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ],
        threads: sandbox.limits.threads(),
        cleanup: Cleanup::prepare(sandbox, watch)?,
        notifier,
    };
    // SAFETY: `enter` makes only system calls, on data that was prepared above. It neither allocates nor locks.
    unsafe { command.pre_exec(move || launch.enter()) };
    Ok(supervisor)
}

pub(super) fn syscall_result(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into())
        .filter(|result| *result >= 0)
        .ok_or_else(io::Error::last_os_error)
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe, and no caller asks for that.
    Ok(unsafe { thread::unshare_unsafe(flags) }?)
}

impl Launch {
    fn enter(&self) -> io::Result<()> {
        process::setsid()?;
        let as_root = match &self.shared {
            Some(shared) => {
                let as_root = shared.enter()?;
                // Until `exec`, the child has a copy of the harness's memory, and other commands' processes can see it.
                process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
                as_root
            }
            None => self.unshare_processes()?,
        };
        // SAFETY: this process has one thread, and both sides go on to make only system calls.
        if let Some(init) = Pid::from_raw(syscall_result(unsafe { libc::fork() })? as i32) {
            self.monitor(init);
        }
        process::setsid()?;
        unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)?;
        if !self.network && self.shared.is_none() {
            unshare(UnshareFlags::NEWNET)?;
            raise_loopback()?;
        }
        self.mounts.enter()?;
        process::setrlimit(Resource::Nproc, self.threads)?;
        privileges::drop_all(as_root)?;
        filter::install(&self.filter, 0)?;
        self.notifier.as_ref().map_or(Ok(()), Notifier::install)?;
        if self.on_terminal {
            return detach_onto_terminal();
        }
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    }

    /// Says whether the caller is still the machine's root.
    fn unshare_processes(&self) -> io::Result<bool> {
        // Root does without a user namespace, in which it could not work on other users' files.
        let as_root = process::geteuid().is_root() && unshare(UnshareFlags::NEWPID).is_ok();
        if !as_root {
            unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWPID)?;
            for (path, map) in &self.id_maps {
                rustix::io::write(
                    rustix::fs::open(*path, OFlags::WRONLY, Mode::empty())?,
                    map.as_bytes(),
                )?;
            }
        }
        Ok(as_root)
    }

    /// Waits until the command ends, or the harness closes standard input by ending, dying or letting go.
    /// In that case every process in the command's namespace ends, whichever command started it.
    fn monitor(&self, init: Pid) -> ! {
        // SAFETY: every pointer is to a local. The descriptors that are closed have no further use, since this
        // function never returns, and with signals blocked none of the harness's handlers can run.
        let is_abandoned = unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigfillset(&mut signals);
            libc::sigprocmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
            match &self.shared {
                Some(shared) => libc::dup2(shared.init().as_raw_fd(), SHARED_INIT),
                None => libc::close(SHARED_INIT),
            };
            libc::syscall(libc::SYS_close_range, SHARED_INIT + 1, u32::MAX, 0);
            let ended = libc::syscall(libc::SYS_pidfd_open, init.as_raw_pid(), 0) as i32;
            let mut watched = [0, ended].map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            });
            if ended >= 0 {
                libc::poll(watched.as_mut_ptr(), 2, -1);
            }
            watched[0].revents != 0
        };
        let _ = process::kill_process(init, Signal::KILL);
        let status = process::waitpid(Some(init), WaitOptions::empty())
            .ok()
            .flatten();
        if is_abandoned && self.shared.is_some() {
            end_shared_namespaces();
        }
        let code = status.and_then(|(_, status)| status.exit_status());
        self.cleanup.exit(code.unwrap_or(128 + libc::SIGKILL))
    }
}

/// The kernel reports the end of a namespace's first process only when all the others have ended.
fn end_shared_namespaces() {
    let mut init = libc::pollfd {
        fd: SHARED_INIT,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the only pointer is to a local.
    unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            SHARED_INIT,
            libc::SIGKILL,
            0,
            0,
        );
        libc::poll(&raw mut init, 1, 10_000);
    }
}

fn raise_loopback() -> io::Result<()> {
    // SAFETY: all zeros is a valid `ifreq`, which outlives the call that reads it. `exec` closes the socket.
    unsafe {
        let socket = syscall_result(libc::socket(
            libc::AF_INET,
            libc::SOCK_DGRAM | libc::SOCK_CLOEXEC,
            0,
        ))?;
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        syscall_result(libc::ioctl(
            socket as i32,
            libc::SIOCSIFFLAGS as _,
            &request,
        ))
        .map(drop)
    }
}
