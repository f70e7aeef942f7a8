//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.

pub mod shell;

pub use shell::Shell;

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mcp")]
pub mod mcp;
