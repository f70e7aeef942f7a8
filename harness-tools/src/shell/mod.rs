//! Commands: a [`Shell`] runs them in a sandbox, with a clean environment and bounded time and output.

mod confinement;
mod consent;
pub(crate) mod enforce;
mod environment;
mod execute;
mod executor;
mod git_changes;
mod install;
mod job;
mod launch;
#[cfg(target_os = "linux")]
mod limits;
mod output;
pub(crate) mod placeholders;
mod probe;
pub(crate) mod process;
#[cfg(target_os = "linux")]
mod processes;
mod protect;
mod removals;
mod run;
mod sandbox;
mod script;
#[cfg(target_os = "linux")]
mod session;
mod settings;
mod setup;
#[cfg(target_os = "linux")]
mod supervisor;
mod tool;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness_core::TimeSpan;

pub use crate::quoting::quote;
pub use confinement::{Backend, Confinement};
pub use executor::{Access, Executor, Scope, Wrapper, conformance};
pub(crate) use output::{Captured, DEFAULT_OUTPUT_BYTES};
pub use output::{Exit, Ran};
pub use script::{Script, arguments_in};
pub use settings::{SandboxSettings, SetupSettings};
pub(crate) use tool::RUN_COMMAND;

/// Runs command lines for tools and checks. Cheap to clone, so a grant for one call is made on a clone.
///
/// ```
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// # use std::time::Duration;
/// # let (dir, kit) = (tempfile::tempdir()?, harness_core::testing::Kit::new(harness_core::testing::builder()).await);
/// # let cx = kit.context();
/// let shell = harness_tools::Shell::default().env("NAME", "world");
/// let ran = shell.run("echo hello $NAME", &dir, Duration::from_secs(60), &cx).await?;
/// assert!(ran.success() && ran.output.contains("hello world"));
/// # Ok(()) }
/// ```
///
/// # Time, output and children
///
/// - A command has no input and no terminal, unless the model starts it as a job in the background.
/// - Of very long output, both ends are kept. Secrets are masked before the cut.
/// - A timeout is a known outcome: the model gets the output so far.
/// - After a cancel or a crash, a sandboxed command does not run again, and the model is told that it was interrupted.
///   A person is asked instead if it had the network or no sandbox, or if the changed files break a path rule.
///
/// # Secrets
///
/// A command's output is masked like any other text, with the secrets that the workspace holds when the command ends.
/// The command itself gets a placeholder as plain text. If it writes one into a file that held that secret, the secret
/// is put back when it ends. If it writes one into any other file, that change is taken back.
///
/// # Keeping track of writes
///
/// On Linux, a seccomp filter stops a command at each system call that opens a file for writing, or changes a name,
/// mode, owner or time. The harness logs the path, saves what is there if no checkpoint has it, and lets the call go on.
/// Writes to a file that is already open do not stop, and with namespaces nor do reads. That is how undo tells a
/// person's edits from the command's.
///
/// A command cannot be followed, and every change while it runs is taken for its own, if:
///
/// - it runs through an [`Executor`], as on macOS, or with no sandbox;
/// - it mounts something or changes its root, in a namespace of its own, which Landlock refuses;
/// - one call or check runs several commands at once, or runs one in a folder above the workspace;
/// - the log of its writes passes 256 MiB;
/// - the harness may not read its memory, as with `kernel.yama.ptrace_scope` at 2 or 3;
/// - the harness itself runs under a seccomp listener, since a process can have only one. For the same reason a command
///   cannot install its own.
///
/// A signal can interrupt a call that has stopped. It then fails with `EINTR` if the program's handler lacks
/// `SA_RESTART`. A program that changes a path while its call is stopped can make a change that undo and "changed"
/// miss.
///
/// # What the sandbox gets in the way of
///
/// - A hidden file looks like a device. Git in a command takes it for unchanged.
/// - A folder that holds a hidden or protected file cannot be moved or removed.
/// - A `.git` that a command creates in a subfolder is moved to `.harness/refused/` when the command ends, except in a
///   build folder.
/// - Key rings and `io_uring` are refused, and a 32-bit program is killed.
/// - `.cache`, `.vite`, `.vite-temp` and `.tmp` in `node_modules` are made if they are missing, and are private to each
///   command.
/// - Under Landlock there is no UDP without the network, and no Unix datagram socket, message queue or System V
///   semaphore. A traced process cannot start a program in `/tmp` by its absolute path.
#[derive(Clone, Default)]
#[must_use]
pub struct Shell(Arc<Grants>);

#[derive(Clone, Default)]
struct Grants {
    settings: SandboxSettings,
    /// Where commands run, if not in the built-in sandbox.
    custom: Option<Arc<confinement::Custom>>,
    values: Vec<(OsString, OsString)>,
    setup: SetupSettings,
    setting_up: bool,
    is_check: bool,
    /// Whether commands run in a copy of the whole workspace.
    is_in_copy: bool,
    /// Whether the commands are those of `run_command`, which share the run's `/tmp`.
    is_models: bool,
    /// What the model's call does about jobs.
    mode: job::Mode,
    scripts: Vec<(String, Script)>,
    /// If given, all that is seen of the workspace, each with whether it may be changed.
    sees_only: Option<Vec<(PathBuf, bool)>>,
}

impl Grants {
    fn protected(&self) -> impl Iterator<Item = &Path> {
        let always = [".git", ".harness", ".ai"]
            .into_iter()
            .chain(crate::folder::RULE_FILES);
        always
            .map(Path::new)
            .chain(self.settings.protect.iter().map(PathBuf::as_path))
    }

    /// Undo does not cover packages, and with no network a command could not install them again.
    fn seals_packages(&self) -> bool {
        !self.setting_up && (!self.setup.run.is_empty() || !self.settings.network)
    }
}

impl SandboxSettings {
    /// A shell with these settings.
    pub fn build(&self) -> Shell {
        Shell(Arc::new(Grants {
            settings: self.clone(),
            custom: (!self.wrapper.is_empty())
                .then(|| confinement::Custom::new(Wrapper::new(&self.wrapper))),
            ..Grants::default()
        }))
    }
}

impl Shell {
    fn with(mut self, change: impl FnOnce(&mut Grants)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sets an environment variable.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with(|grants| grants.values.push((name.into(), value.into())))
    }

    /// Passes on one of this process's environment variables.
    pub fn pass_env(self, name: impl Into<String>) -> Self {
        self.with(|grants| grants.settings.env.push(name.into()))
    }

    /// Lets commands read a file or folder. A relative path starts at the root, and `~` is the home folder.
    pub fn readable(self, path: impl Into<PathBuf>) -> Self {
        self.with(|grants| {
            grants
                .settings
                .read
                .push(settings::without_wildcard(path.into()))
        })
    }

    /// Lets commands read and change a file or folder, which must exist.
    pub fn writable(self, path: impl Into<PathBuf>) -> Self {
        self.with(|grants| {
            grants
                .settings
                .write
                .push(settings::without_wildcard(path.into()))
        })
    }

    /// Keeps commands from changing a path in the workspace, such as a settings file. Add the shell as a policy too,
    /// to keep other tools from it. Given a glob other than `DIR/**`, the shell starts no command.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.with(|grants| {
            grants
                .settings
                .protect
                .push(settings::without_wildcard(path.into()))
        })
    }

    /// Gives commands the machine's network. The model's commands are then external, and need approval.
    pub fn network(self, granted: bool) -> Self {
        self.with(|grants| grants.settings.network = granted)
    }

    /// Lets the model's commands reach a host, such as `pypi.org` or `*.example.com`, through the harness's proxy.
    /// They still run unasked, and the policies' host rules apply too. It needs the feature `http`.
    pub fn host(self, host: impl Into<String>) -> Self {
        self.with(|grants| grants.settings.hosts.push(host.into()))
    }

    /// Says that commands will run in a [copy](crate::Folder::scratch) of the run's workspace. Linux's sandbox then shows
    /// the copy at the workspace's own path, so that absolute paths, as in a virtual environment, lead into it.
    pub fn in_copy(self) -> Self {
        self.with(|grants| grants.is_in_copy = true)
    }

    /// Runs commands without the sandbox. The model's commands are then external, and need approval. They still
    /// go through an [executor](Self::executor).
    pub fn unconfined(self) -> Self {
        self.with(|grants| grants.settings.enabled = false)
    }

    /// How long one of the model's commands, or of the setup, may take. The default is ten minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|grants| grants.settings.timeout = TimeSpan(timeout))
    }

    /// How much of a long output is kept, half from each end. The default is 4 MiB.
    pub fn keep_output(self, bytes: usize) -> Self {
        self.with(|grants| grants.settings.keep_output = Some(bytes))
    }

    /// Why commands run without a sandbox, or `None` if they have one.
    pub fn why_unconfined(&self) -> Option<&'static str> {
        self.confinement().err()
    }
}

impl std::fmt::Debug for Shell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shell")
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
