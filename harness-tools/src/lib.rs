//! What an agent acts with: a confined workspace, sandboxed commands, rules and undo.

pub mod shell;

pub use shell::Shell;
