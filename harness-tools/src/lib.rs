//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.

#[cfg(unix)]
pub mod changeset;
#[cfg(unix)]
pub mod files;
#[cfg(unix)]
pub mod folder;
pub mod git;
#[cfg(unix)]
pub mod hooks;
#[cfg(unix)]
pub mod plan;
#[cfg(unix)]
pub mod rules;
#[cfg(unix)]
pub mod shell;
#[cfg(unix)]
mod shorthand;

#[cfg(unix)]
pub use folder::Folder;
#[cfg(unix)]
pub use {rules::Rules, shell::Shell};

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mcp")]
pub mod mcp;
