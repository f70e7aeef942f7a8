//! Git as tools. They run no hook, filter or other program that the work could have changed.
//!
//! ```
//! use harness_tools::{Rules, git};
//!
//! let rules = Rules::builder().allow_branches(["feature/*"]).build()?;
//! let builder = harness_core::testing::builder().tools(git::tools()).policy(rules);
//! # Ok::<(), harness_core::Error>(())
//! ```
//!
//! | Tool | Risk | What it does |
//! |---|---|---|
//! | `git_status` | read | The branch and the uncommitted files. |
//! | `git_diff {from?, to?, path?}` | read | Changes to tracked files, without credential files and denied paths. |
//! | `git_log {from?, path?, count?}` | read | One line for each commit. |
//! | `git_branch {name?}` | reversible | Starts a branch at the current commit and switches to it, or lists branches. It refuses a switch that would change files. |
//! | `git_commit {message, paths?}` | reversible | Commits the named paths, or the files changed since the run began. Credential files and denied paths are left out, and other staged files stay staged. |
//! | `git_push {branch, remote?}` | external | Pushes to the same name on a configured remote, never by force. Host rules apply. After a crash it asks the remote what happened. |
//!
//! The git tools run outside the sandbox, so they run nothing that the work could have changed:
//!
//! - Hooks, file-system monitors, diff programs and submodules are off, and commits are not signed.
//! - A file that needs a filter other than Git LFS fails. A push of commits with LFS files is refused, since a hook
//!   would have to upload them.
//! - The preview and the result of a commit or a push name the hooks that were skipped.
//! - A repository whose settings include a file from the workspace is refused.

mod branch;
mod commit;
mod hooks;
mod inspect;
mod push;
mod remote;
mod repository;

use std::sync::Arc;

pub use commit::left_out;
use harness_core::{Risk, Tool, ToolSpec};

/// Every git tool: those that [read](read_only), `git_branch {name?}`, `git_commit {message, paths?}` and
/// `git_push {branch, remote?}`, which is external.
pub fn tools() -> impl Iterator<Item = Arc<dyn Tool>> {
    let writers: [Arc<dyn Tool>; _] = [
        Arc::new(branch::Branch),
        Arc::new(commit::Commit),
        Arc::new(push::Push),
    ];
    read_only().chain(writers)
}

/// `git_status`, `git_diff {from?, to?, path?}` and `git_log {from?, path?, count?}`.
pub fn read_only() -> impl Iterator<Item = Arc<dyn Tool>> {
    let readers: [Arc<dyn Tool>; _] = [
        Arc::new(inspect::Status),
        Arc::new(inspect::Diff),
        Arc::new(inspect::Log),
    ];
    readers.into_iter()
}

fn spec<A: schemars::JsonSchema>(name: &str, description: &str, risk: Risk) -> ToolSpec {
    ToolSpec::of::<A>(name, description)
        .risk(risk)
        .timeout(repository::TOOL_TIMEOUT)
}
