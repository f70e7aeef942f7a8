//! Chooses what confines commands: the first backend from which the [probe](super::probe) cannot escape.

use std::{
    fmt,
    sync::{Arc, LazyLock, OnceLock},
};

use serde::Deserialize;

use super::{Executor, Shell, executor::Seatbelt, probe};

/// One of the built-in ways to confine a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Backend {
    /// The first of the others that works on this machine.
    #[default]
    Auto,
    /// Linux's namespaces, which need root or unprivileged user namespaces.
    Namespaces,
    /// Linux's Landlock and seccomp, which need no privilege.
    Landlock,
    /// The sandbox of macOS. It is untried on a Mac.
    Seatbelt,
}

/// What confines a shell's commands. It displays as a name, such as "Landlock and seccomp".
#[derive(Clone)]
pub struct Confinement {
    pub(super) mechanism: Mechanism,
    caveats: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) enum Mechanism {
    #[default]
    Namespaces,
    /// For a container that masks parts of `/proc`, where the kernel refuses to mount a new one.
    NamespacesWithMachinesProc,
    Landlock,
    Executor(Arc<dyn Executor>),
}

/// An application's executor, and what the probe found without the network and with it.
pub(super) struct Custom {
    pub(super) executor: Arc<dyn Executor>,
    proofs: [OnceLock<Proof>; 2],
}

impl Custom {
    pub(super) fn new(executor: impl Executor) -> Arc<Self> {
        Arc::new(Self {
            executor: Arc::new(executor),
            proofs: Default::default(),
        })
    }
}

/// The reason is leaked, so that it outlives the shell.
type Proof = Result<Confinement, &'static str>;

impl Confinement {
    /// Why a stronger backend was passed over, and what this one lacks here. It is empty if all is as the manual says
    /// of namespaces.
    pub fn caveats(&self) -> &[String] {
        &self.caveats
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.mechanism.name())
    }
}

impl fmt::Debug for Confinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Confinement")
            .field(&self.mechanism.name())
            .field(&self.caveats)
            .finish()
    }
}

impl Mechanism {
    fn name(&self) -> String {
        match self {
            Self::Namespaces => "namespaces".into(),
            Self::NamespacesWithMachinesProc => "namespaces with the machine's /proc".into(),
            Self::Landlock => "Landlock and seccomp".into(),
            Self::Executor(executor) => executor.name(),
        }
    }

    /// Whether it can show a directory at another path, which only Linux's own backends can.
    pub(super) fn can_bind(&self) -> bool {
        !matches!(self, Self::Executor(_))
    }

    fn caveats(&self) -> Vec<String> {
        let unwatched = "a person's edit during a command is taken for the command's, and no process can stay in the \
            background";
        let mut caveats = Vec::new();
        match self {
            Self::Namespaces => {}
            Self::NamespacesWithMachinesProc => caveats.push(
                "commands can list the machine's processes, and /proc numbers their own differently than they do".into(),
            ),
            Self::Landlock => caveats.push("commands have no UDP, and share the machine's loopback ports".into()),
            Self::Executor(executor) => {
                caveats.push(unwatched.into());
                caveats.push("git can write only if it is started as plain `git` and reaches the run's temporary directory".into());
                caveats.push("`sandbox.hosts` has no effect, and memory and processes have no limits".into());
                caveats.push("undo cannot bring back what a command destroys in a build directory".into());
                if !executor.enforces_paths() {
                    caveats.push("credential files and denied paths in the workspace are hidden only if it hides them".into());
                }
            }
        }
        #[cfg(target_os = "linux")]
        if let (true, Err(error)) = (self.can_bind(), super::launch::can_listen()) {
            caveats.push(format!(
                "seccomp gives no listener here ({error}), so {unwatched}"
            ));
        }
        caveats
    }
}

/// Tries each in turn. `network` allows what a command with the network could do anyway.
fn first_that_holds(candidates: Vec<Mechanism>, network: bool) -> Proof {
    let mut failures = Vec::new();
    for mechanism in candidates {
        match probe::try_to_escape(&mechanism, network) {
            Ok(()) => {
                failures.extend(mechanism.caveats());
                return Ok(Confinement {
                    mechanism,
                    caveats: failures,
                });
            }
            Err(why) => failures.push(format!("{} cannot be used: {why}", mechanism.name())),
        }
    }
    Err(failures.join("; ").leak())
}

fn built_in(backend: Backend) -> &'static Proof {
    fn prove(backend: Backend) -> Proof {
        use Mechanism::{Landlock, Namespaces, NamespacesWithMachinesProc};
        let seatbelt = Mechanism::Executor(Arc::new(Seatbelt));
        let candidates = match backend {
            Backend::Auto if cfg!(target_os = "macos") => vec![seatbelt],
            Backend::Auto => vec![Namespaces, Landlock, NamespacesWithMachinesProc],
            Backend::Namespaces => vec![Namespaces, NamespacesWithMachinesProc],
            Backend::Landlock => vec![Landlock],
            Backend::Seatbelt => vec![seatbelt],
        };
        first_that_holds(candidates, false)
    }
    static PROOFS: LazyLock<[OnceLock<Proof>; 4]> = LazyLock::new(Default::default);
    PROOFS[backend as usize].get_or_init(|| prove(backend))
}

impl Shell {
    /// Uses this backend or none. By default the shell takes the first that works.
    pub fn backend(self, backend: Backend) -> Self {
        self.with(|grants| grants.settings.backend = backend)
    }

    /// Runs every command through `executor`, in place of the built-in sandbox.
    pub fn executor(self, executor: impl Executor) -> Self {
        self.with(|grants| grants.custom = Some(Custom::new(executor)))
    }

    /// Ends a command whose processes together use more memory than this. The default is three quarters of what the
    /// machine or the container has. The run's jobs count too, and end with it. Only Linux's sandbox has this limit.
    pub fn max_memory(self, bytes: u64) -> Self {
        self.with(|grants| grants.settings.memory = Some(bytes))
    }

    /// Ends a command that has more processes at once than this. The default is 2,048. The run's jobs count too,
    /// and end with it. Only Linux's sandbox has this limit.
    pub fn max_processes(self, count: usize) -> Self {
        self.with(|grants| grants.settings.processes = count)
    }

    /// What confines this shell's commands, or why nothing does.
    ///
    /// The first call starts a command that tries to escape, and blocks until that has ended.
    ///
    /// ```
    /// match harness_tools::Shell::default().confinement() {
    ///     Ok(confinement) => println!("confined by {confinement} {:?}", confinement.caveats()),
    ///     Err(why) => println!("unconfined: {why}"),
    /// }
    /// ```
    pub fn confinement(&self) -> Result<&Confinement, &'static str> {
        let settings = &self.0.settings;
        let proof = match &self.0.custom {
            _ if !settings.enabled => return Err("the sandbox is turned off"),
            None => built_in(settings.backend),
            Some(custom) => custom.proofs[usize::from(settings.network)].get_or_init(|| {
                first_that_holds(
                    vec![Mechanism::Executor(custom.executor.clone())],
                    settings.network,
                )
            }),
        };
        proof.as_ref().map_err(|why| *why)
    }
}
