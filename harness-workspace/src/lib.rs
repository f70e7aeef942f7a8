//! A directory as a run's workspace: snapshots, diffs, undo, dry runs, and the secrets that it holds.
//!
//! Start at [`Folder`]. `harness-tools` re-exports this crate as `harness_tools::folder`, and builds the file tools,
//! commands and git on it. The functions and the other modules are for writing such tools yourself.
//!
//! The crate needs a Unix system, and is empty elsewhere.
#![cfg(unix)]

pub mod diff;
mod folder;
pub mod git;
mod names;
mod paths;
pub mod plan;
pub mod secrets;
pub mod walk;

pub use folder::{
    Cursor, Folder, FolderSettings, Notices, authors, checksum, checksum_in, create_private_dir,
    directory_of, holds_dependencies, with_mode, write_durably,
};
pub use names::{os_path, path_text};
pub use paths::{RULE_FILES, is_credential, is_private, is_protected, may_show, parents};
