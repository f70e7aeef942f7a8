//! Confines a command with Landlock and seccomp, which need no namespaces and no privilege.
//!
//! The ruleset lets it run the programs that it sees and nothing else, and keeps it from tracing any other process.
//! All else that it does with a path or an address, the [broker](crate::shell::supervisor::broker) does for it.

use std::{
    ffi::CString,
    io::{self, PipeReader},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::Command,
    sync::Arc,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::{self, Resource, Rlimit},
};

use super::{
    Notifier, cleanup::Cleanup, filter, keeper, mounts::c_path, namespaces::syscall_result,
    privileges, shared::detach_onto_terminal,
};
use crate::{
    folder::authors::Watch,
    shell::{
        sandbox::Sandbox,
        supervisor::{Supervisor, broker::Broker},
    },
};

struct Launch {
    ruleset: OwnedFd,
    directory: CString,
    filter: seccompiler::BpfProgram,
    notifier: Notifier,
    threads: Rlimit,
    session: Option<Arc<PipeReader>>,
    on_terminal: bool,
    cleanup: Cleanup,
}

/// The command can open nothing once the supervisor that is returned has gone.
pub(super) fn confine(
    command: &mut Command,
    sandbox: &Sandbox,
    watch: Option<&Watch>,
) -> io::Result<Supervisor> {
    super::can_listen()
        .map_err(|error| io::Error::other(format!("seccomp gives no listener here ({error})")))?;
    let broker = Broker::new(sandbox)?;
    let ruleset = ruleset(&broker, sandbox).map_err(io::Error::other)?;
    let ruleset = ruleset
        .ok_or_else(|| io::Error::other("the kernel has no Landlock, or it is turned off"))?;
    let directory = c_path(
        "",
        &broker.real(sandbox.alias.as_ref().unwrap_or(&sandbox.root)),
    )?;
    let (supervisor, socket) = Supervisor::start(watch, sandbox, Some(broker))?;
    let launch = Launch {
        ruleset,
        directory,
        filter: filter::refusing_unbrokered().map_err(io::Error::other)?,
        notifier: Notifier::new(socket, filter::brokering().map_err(io::Error::other)?),
        threads: sandbox.limits.threads(),
        session: sandbox.peers.lifeline(),
        on_terminal: sandbox.on_terminal,
        cleanup: Cleanup::prepare(sandbox, watch)?,
    };
    // SAFETY: `enter` makes only system calls, on data that was prepared above. It neither allocates nor locks.
    unsafe { command.pre_exec(move || launch.enter()) };
    Ok(supervisor)
}

/// The first version of Landlock is enough. What later ones add is a second line behind the broker.
fn ruleset(broker: &Broker, sandbox: &Sandbox) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?;
    if !sandbox.network {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    // A session's commands may signal each other's processes.
    if sandbox.peers.lifeline().is_none() {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let programs = path_beneath_rules(broker.executable(), AccessFs::Execute | AccessFs::ReadFile);
    // `openpty` gets a terminal's other end with an `ioctl`, which Landlock takes for an `open`.
    let terminals = path_beneath_rules(["/dev/pts"], AccessFs::ReadFile | AccessFs::WriteFile);
    Ok(ruleset
        .create()?
        .add_rules(programs)?
        .add_rules(terminals)?
        .into())
}

impl Launch {
    fn enter(&self) -> io::Result<()> {
        process::setsid()?;
        keeper::fork_command(self.session.as_ref().map(AsRawFd::as_raw_fd), &self.cleanup)?;
        process::setsid()?;
        process::chdir(self.directory.as_c_str())?;
        process::setrlimit(Resource::Nproc, self.threads)?;
        privileges::drop_all(process::geteuid().is_root())?;
        // SAFETY: the call takes only numbers.
        syscall_result(unsafe {
            libc::syscall(
                libc::SYS_landlock_restrict_self,
                self.ruleset.as_raw_fd(),
                0,
            )
        })?;
        // No rule lets a directory be listed, so this shows that the ruleset is enforced.
        if !matches!(
            rustix::fs::open(c"/", OFlags::DIRECTORY, Mode::empty()),
            Err(Errno::ACCESS)
        ) {
            return Err(Errno::NOTSUP.into());
        }
        filter::install(&self.filter, 0)?;
        self.notifier.install()?;
        // The broker takes its first caller's parent for the keeper.
        process::test_kill_current_process_group()?;
        if self.on_terminal {
            detach_onto_terminal()
        } else {
            Ok(())
        }
    }
}
