//! Git as tools. They run no hook, filter or other program that the work could have changed.
//!
//! ```
//! use harness_tools::{Rules, git};
//!
//! let rules = Rules::builder().allow_branches(["feature/*"]).build()?;
//! let builder = harness_core::testing::builder().tools(git::tools()).policy(rules);
//! # Ok::<(), harness_core::Error>(())
//! ```

mod branch;
mod commit;
mod inspect;
mod push;
mod repository;

use std::sync::Arc;

use harness_core::{Risk, Tool, ToolSpec};

/// Every git tool: those that [read](read_only), `git_branch {name?}`, `git_commit {message, paths?}` and
/// `git_push {branch, remote?}`, which is external.
pub fn tools() -> impl Iterator<Item = Arc<dyn Tool>> {
    let writers: [Arc<dyn Tool>; _] = [Arc::new(branch::Branch), Arc::new(commit::Commit), Arc::new(push::Push)];
    read_only().chain(writers)
}

/// `git_status`, `git_diff {from?, to?, path?}` and `git_log {from?, path?, count?}`.
pub fn read_only() -> impl Iterator<Item = Arc<dyn Tool>> {
    let readers: [Arc<dyn Tool>; _] = [Arc::new(inspect::Status), Arc::new(inspect::Diff), Arc::new(inspect::Log)];
    readers.into_iter()
}

fn spec<A: schemars::JsonSchema>(name: &str, description: &str, risk: Risk) -> ToolSpec {
    ToolSpec::of::<A>(name, description).risk(risk).timeout(repository::TIMEOUT * 2)
}
