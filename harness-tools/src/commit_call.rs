//! What the rules see of a commit, whether `git_commit` or a command makes it.

use harness_core::{Risk, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    pub(crate) message: String,
    /// Files or folders. The default is the files changed since this run began.
    pub(crate) paths: Option<Vec<String>>,
}

pub(crate) fn spec() -> ToolSpec {
    ToolSpec::of::<Args>("git_commit", "Commit files to the current branch.").risk(Risk::Reversible)
}
