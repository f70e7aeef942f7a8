//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.

#[cfg(unix)]
pub mod changeset;
#[cfg(unix)]
pub mod files;
#[cfg(unix)]
pub mod folder;
#[cfg(unix)]
pub mod hooks;
#[cfg(unix)]
pub mod plan;
pub mod shell;

#[cfg(unix)]
pub use folder::Folder;
pub use shell::Shell;

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mcp")]
pub mod mcp;
