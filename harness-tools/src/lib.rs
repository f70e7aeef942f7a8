//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use harness_core::Harness;
//! use harness_tools::{Folder, Rules, Shell, files};
//! # let (project, model) = (tempfile::tempdir()?, harness_core::testing::Scripted::new(["Done."]));
//!
//! let harness = Harness::builder(model)
//!     .workspace(Folder::open(&project)?)
//!     .tools(files::tools())
//!     .tool(Shell::default().tool())
//!     .policy(Rules::builder().write(["src/**"]).build()?)
//!     .build()?;
//!
//! let receipt = harness.run("Fix the coupon that is applied twice").await?;
//! println!("{}", harness.undo(receipt.run()).await?);
//! # Ok(()) }
//! ```
//!
//! | Module | What it gives |
//! |---|---|
//! | [`folder`] | The workspace: checkpoints, changes, diffs and undo in any folder, git or not. |
//! | [`files`] | Tools to read, list, search, edit, patch, write, append and delete. |
//! | [`shell`] | Commands in a sandbox, for the model and for checks, and scripts as tools. |
//! | [`rules`] | Allow, ask and deny by path, command, host and branch. |
//! | [`syntax`] | Shell command lines, parsed. |
//! | [`git`] | Status, diff, log, branch, commit and push as tools. |
//! | [`hooks`] | The formatter and the linter after each edit. |
//! | [`plan`] | Dry runs, and any run's changes to review, export and apply. |
//! | [`changeset`] | Bulk work: audit, plan, apply and undo. |
//! | `http` (feature `http`) | Requests to allowed hosts, with credentials that the model never sees. |
//! | `mcp` (feature `mcp`) | The tools of MCP servers, through the same gateway. |
//!
//! No feature is on by default. `mcp` turns `http` on, which also adds `changeset::Rest` and `ChangeSetSettings`.
//!
//! The workspace and what builds on it need a Unix system. The sandbox needs Linux, or macOS, where it is untried.

#[cfg(unix)]
pub mod changeset;
#[cfg(unix)]
mod commit_call;
#[cfg(unix)]
pub mod files;
#[cfg(unix)]
pub mod git;
#[cfg(unix)]
pub mod hooks;
#[cfg(unix)]
mod path_set;
#[cfg(unix)]
mod private_git;
#[cfg(unix)]
mod quoting;
#[cfg(unix)]
pub mod rules;
#[cfg(unix)]
mod run_tmp;
#[cfg(unix)]
pub mod shell;
#[cfg(unix)]
mod shorthand;
#[cfg(unix)]
pub mod syntax;

#[cfg(unix)]
pub use harness_workspace::{self as folder, Folder, plan};
#[cfg(unix)]
pub use {path_set::PathSet, rules::Rules, shell::Shell};

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mcp")]
pub mod mcp;

/// The run's folder, for a tool that cannot work without one.
#[cfg(unix)]
fn workspace(cx: &harness_core::Context) -> Result<Folder, harness_core::ToolError> {
    let missing = "This tool needs a workspace: add `.workspace(Folder::open(..)?)`.";
    Folder::of(cx.workspace()).ok_or(harness_core::ToolError::not_done(missing))
}

/// A string as it is, and any other value as JSON.
#[cfg(unix)]
fn plain_text(value: &harness_core::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// Whether a variable's name suggests a secret.
///
/// Masking every value would hide words such as "production" from all that the model reads.
#[cfg(any(unix, feature = "mcp"))]
fn is_secret_name(name: &str) -> bool {
    let words = [
        "KEY",
        "TOKEN",
        "SECRET",
        "PASS",
        "PWD",
        "AUTH",
        "CREDENTIAL",
        "COOKIE",
        "DSN",
    ];
    let name = name.to_uppercase().replace("AUTHOR_", "");
    (name != "PWD" && words.iter().any(|word| name.contains(word))) || name.ends_with("_PAT")
}
