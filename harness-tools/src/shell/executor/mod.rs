//! Runs commands somewhere other than in the built-in sandbox.

pub mod conformance;
mod scope;
mod script;
mod seatbelt;
mod wrapper;

use std::{io, process::Command};

pub use scope::{Access, Scope};
pub(super) use script::run;
pub(super) use seatbelt::Seatbelt;
pub use wrapper::Wrapper;

/// Where commands run: a container, a virtual machine, or a sandbox of your own. Give one to [`Shell::executor`].
///
/// An executor only starts a shell in that place. The harness sends it a script, which sets the directory and the
/// environment, runs the command, and ends the command's processes when standard input closes.
///
/// ```
/// use std::{io, process::Command};
/// use harness_tools::{Shell, shell::{Executor, Scope}};
///
/// struct Pod(String);
///
/// impl Executor for Pod {
///     fn name(&self) -> String {
///         format!("the pod {}", self.0)
///     }
///
///     fn shell(&self, _: &Scope) -> io::Result<Command> {
///         let mut command = Command::new("kubectl");
///         command.args(["exec", "-i", &self.0, "--", "sh"]);
///         Ok(command)
///     }
/// }
///
/// let shell = Shell::default().executor(Pod("builder".into()));
/// ```
///
/// # What an executor must do
///
/// - Show the workspace at its own path, with changes visible at once on both sides.
/// - Pass on standard input, output and error, the end of input, and the exit code.
/// - Start the shell in a process group that holds nothing else of yours, since the script ends by killing its group. A
///   process that the harness starts has one, and so does that of `docker exec`, `kubectl exec` or `ssh`.
/// - Keep commands from this machine's other files, processes and servers.
/// - Keep commands from writing to `.git` and `.harness` in the workspace.
///
/// The harness tries to escape before the first command. If it can, commands still go through the executor, but count
/// as [unconfined](crate::Shell::why_unconfined). Test yours with [`conformance::check`].
///
/// # What an executor lacks
///
/// - The harness cannot follow a command's writes. Every change while it runs is taken for its own, and undo cannot
///   bring back what it destroys in a build directory.
/// - There are no jobs, no proxy for `sandbox.hosts`, and no limits on memory and processes.
/// - Git can write only if it is started as plain `git`, and [`Scope::temporary`] is at its own path or at `/tmp`.
/// - A dry run's copy is at a path of its own, and has no git.
///
/// [`Shell::executor`]: crate::Shell::executor
pub trait Executor: Send + Sync + 'static {
    /// What `doctor` and the receipt call it. It must hold no secret.
    fn name(&self) -> String;

    /// A process that runs a POSIX shell in that place, which reads its script from standard input.
    ///
    /// The harness sets its three streams. Its environment is what you set here, and `PATH`, `HOME` and the other
    /// variables that say where the user's tools are. A [`current_dir`](Command::current_dir) is kept.
    fn shell(&self, scope: &Scope) -> io::Result<Command>;

    /// Whether it enforces all of [`Scope::paths`]. The harness then also tries to read a hidden file in a workspace.
    fn enforces_paths(&self) -> bool {
        false
    }
}
