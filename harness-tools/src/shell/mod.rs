//! Commands: a [`Shell`] runs them in a sandbox, with a clean environment and bounded time and output.

pub(crate) mod aftermath;
mod checking;
mod environment;
mod launch;
mod output;
pub(crate) mod process;
mod protect;
mod sandbox;
mod script;
mod settings;
mod setup;
#[cfg(target_os = "linux")]
mod supervisor;
mod tool;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness_core::{Context, TimeSpan, ToolError};

use crate::folder::authors::Watch;
pub(crate) use environment::names_a_secret;
pub use output::{Exit, Ran};
use sandbox::Sandbox;
pub use script::{Script, arguments_in};
pub use settings::{SandboxSettings, SetupSettings};
pub(crate) use tool::RUN_COMMAND;
pub(crate) use {
    launch::has_writer,
    output::{Captured, KEPT},
};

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
/// - A command has no input and no terminal.
/// - Of very long output, both ends are kept. Secrets are masked before the cut.
/// - A timeout is a known outcome: the model gets the output so far.
/// - After a cancel or a crash, a sandboxed command does not run again, and the model is told that it was interrupted.
///   A person is asked instead if it had the network or no sandbox, or if the changed files break a path rule.
///
/// # Committed credentials
///
/// A command cannot open `.env`, but if that was committed, `git show`, `git log -p` and `git grep` print it. So these
/// parts of the workspace's credential files are masked in a sandboxed command's output:
///
/// | Masked | Example |
/// |---|---|
/// | A value whose name holds `key`, `token`, `secret`, `pass`, `pwd`, `credential` or `salt` | `API_KEY=…`, `"client_secret": "…"` |
/// | The password in a URL | `postgres://app:…@db/app` |
/// | 24 or more letters and digits in a row | `https://example.com/hooks/…` |
///
/// A value is left as it is if it has under 8 bytes, or is a number, a variable, a file's path, a URL, or lower-case
/// words of under 20 characters in all: `DEBUG=true`, `TOKEN_TTL=86400000`, `POSTGRES_PASSWORD=postgres`.
///
/// This prevents accidents. It does not cover a value that only older commits hold, one that a command encodes or
/// copies into a file, a link, a file over 1 MiB or in a folder such as `.aws/`, or more than 500 values. Replace a key
/// that was committed.
///
/// # Keeping track of writes
///
/// A seccomp filter stops a command at each system call that opens a file for writing, or changes a name, mode, owner
/// or time. The harness logs the path, saves what is there if no checkpoint has it, and lets the call go on. Reads, and
/// writes to a file that is already open, do not stop. That is how undo tells a person's edits from the command's.
///
/// A command cannot be followed, and every change while it runs is taken for its own, if:
///
/// - it mounts something or changes its root, in a namespace of its own;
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
/// - A hidden file looks like a device. Git in a command takes it for unchanged, except with SHA-256 or index
///   version 4.
/// - A folder that holds a hidden or protected file cannot be moved or removed.
/// - A command can create a git repository in a subfolder, with any settings. The git tools do not enter it.
/// - Key rings, `io_uring` and 32-bit programs are refused.
/// - `.cache`, `.vite`, `.vite-temp` and `.tmp` in `node_modules` are made if they are missing, and are private to each
///   command.
#[derive(Clone, Default)]
#[must_use]
pub struct Shell(Arc<Grants>);

#[derive(Clone, Default)]
struct Grants {
    settings: SandboxSettings,
    values: Vec<(OsString, OsString)>,
    setup: SetupSettings,
    setting_up: bool,
    obeys_write_rules: bool,
    is_check: bool,
    scripts: Vec<(String, Script)>,
    /// If given, all that is seen of the workspace, each with whether it may be changed.
    sees_only: Option<Vec<(PathBuf, bool)>>,
}

pub(crate) struct Ended {
    pub(crate) ran: Ran,
    /// What the command could not change, relative to the root.
    pub(crate) frozen: Vec<PathBuf>,
}

impl Grants {
    fn protected(&self) -> impl Iterator<Item = &Path> {
        let always = [".git", ".harness", ".ai"].into_iter().chain(crate::folder::RULE_FILES);
        always.map(Path::new).chain(self.settings.protect.iter().map(PathBuf::as_path))
    }

    /// Undo does not cover packages, and with no network a command could not install them again.
    fn seals_packages(&self) -> bool {
        !self.setting_up && (!self.setup.run.is_empty() || !self.settings.network)
    }
}

impl SandboxSettings {
    /// A shell with these settings.
    pub fn build(&self) -> Shell {
        Shell(Arc::new(Grants { settings: self.clone(), ..Grants::default() }))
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
        self.with(|grants| grants.settings.read.push(settings::without_wildcard(path.into())))
    }

    /// Lets commands read and change a file or folder, which must exist.
    pub fn writable(self, path: impl Into<PathBuf>) -> Self {
        self.with(|grants| grants.settings.write.push(settings::without_wildcard(path.into())))
    }

    /// Keeps commands from changing a path in the workspace, such as a settings file. It is not a glob.
    /// Add the shell as a policy too, to keep other tools from it.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.with(|grants| grants.settings.protect.push(settings::without_wildcard(path.into())))
    }

    /// Gives commands the machine's network. The model's commands are then external, and need approval.
    pub fn network(self, granted: bool) -> Self {
        self.with(|grants| grants.settings.network = granted)
    }

    /// Does without the sandbox. The model's commands are then external, and need approval.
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
        if self.0.settings.enabled { sandbox::UNAVAILABLE.as_deref() } else { Some("the sandbox is turned off") }
    }

    /// Runs `line` in the folder `root`, which it may change, with bash or else `sh`.
    ///
    /// A command that fails or times out is an `Ok`; an `Err` means that it could not be started. Every process
    /// that it starts ends with it, and also when this future is dropped or this process dies.
    ///
    /// In the sandbox, what someone else changes in the run's workspace meanwhile is not put down to the run.
    /// There, what a check's command changes against a path rule is [taken back](Ran::taken_back).
    pub async fn run(&self, line: &str, root: impl AsRef<Path>, timeout: Duration, cx: &Context) -> io::Result<Ran> {
        if self.must_leave_no_trace(cx) {
            return self.run_without_trace(line, root.as_ref(), timeout, cx).await;
        }
        let watch = Watch::begin(cx, None).await?;
        let run = Some((cx, watch.as_ref()));
        let ended = self.execute(line, root.as_ref(), timeout, run, |text| cx.mask(text).into_owned()).await;
        let Some(watch) = watch else { return Ok(ended?.ran) };
        match ended {
            // A tool's call has been before the policies. A check has not. With no sandbox, any change may be a person's.
            Ok(Ended { ran, frozen }) if ran.confined && (cx.call().is_none() || self.0.is_check) => {
                let frozen = if root.as_ref() == watch.root() { frozen } else { Vec::new() };
                Ok(Ran { taken_back: aftermath::enforce_for_check(&watch, &frozen, cx).await?, ..ran })
            }
            ended => {
                // If the workspace cannot be looked at, the harness's own look will say so.
                let _ = watch.end().await;
                Ok(ended?.ran)
            }
        }
    }

    /// Runs a line in the workspace, with the paths that the rules close made read-only.
    pub(crate) async fn run_under_rules(
        &self,
        line: &str,
        timeout: Duration,
        cx: &Context,
        watch: Option<&Watch>,
    ) -> Result<Ended, ToolError> {
        let (shell, root) =
            (self.clone().with(|grants| grants.obeys_write_rules = true), aftermath::workspace(cx)?.root());
        let ended = shell.execute(line, root, timeout, Some((cx, watch)), |text| cx.mask(text).into_owned()).await;
        ended.map_err(ToolError::not_done)
    }

    async fn execute(
        &self,
        line: &str,
        root: &Path,
        timeout: Duration,
        run: Option<(&Context, Option<&Watch>)>,
        mask: impl Fn(&str) -> String,
    ) -> io::Result<Ended> {
        let located = |error: io::Error| {
            io::Error::new(error.kind(), format!("could not start a command in {}: {error}", root.display()))
        };
        let program = [if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }, "-c", "--", line];
        let confined = self.why_unconfined().is_none();
        let environment = environment::of(&self.0, confined);
        let kept = self.0.settings.keep_output.unwrap_or(KEPT);
        let (cx, watch) = (run.map(|(cx, _)| cx), run.and_then(|(_, watch)| watch));
        watch.iter().for_each(|watch| watch.scribe().started());
        if !confined {
            let (mut command, scratch) = (process::unconfined(&program, None), tempfile::tempdir()?);
            command.current_dir(root).env("TMPDIR", scratch.path()).envs(environment);
            let (exit, captured) = process::run(command, false, timeout, kept).await.map_err(located)?;
            return Ok(Ended {
                ran: Ran {
                    exit,
                    shortened: captured.is_shortened(),
                    output: captured.text(mask),
                    confined,
                    taken_back: None,
                },
                frozen: Vec::new(),
            });
        }
        let mut command = process::confined(&program);
        command.env("TMPDIR", "/tmp").envs(&environment);
        let (grants, folder, cx) = (self.0.clone(), root.to_owned(), cx.cloned());
        let plan = move || Sandbox::plan(&grants, &environment, &folder, cx.as_ref());
        let sandbox = tokio::task::spawn_blocking(plan).await?.map_err(located)?;
        let supervisor = launch::confine(&mut command, &sandbox, watch)?;
        let (exit, captured) = process::run(command, true, timeout, kept).await.map_err(located)?;
        tokio::task::spawn_blocking(move || supervisor.map(drop)).await?;
        let shortened = captured.is_shortened();
        let mut output = captured.text(|text| sandbox.secrets.mask(mask(text)));
        for hint in sandbox.hints(line, &output, exit != Exit::Code(0)) {
            output.extend(["\n[sandbox] ", &hint]);
        }
        Ok(Ended { ran: Ran { exit, output, shortened, confined, taken_back: None }, frozen: sandbox.frozen })
    }
}

impl std::fmt::Debug for Shell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shell").field("settings", &self.0.settings).finish_non_exhaustive()
    }
}

/// Quotes `text` so that a shell reads it as one word.
///
/// ```
/// assert_eq!(harness_tools::shell::quote("it's $HOME"), r"'it'\''s $HOME'");
/// ```
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
