//! Tools that read and change the files of a [`Folder`](crate::Folder).
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use harness_core::{Harness, json, model::Reply, testing::Scripted};
//! use harness_tools::{Folder, files};
//!
//! # let dir = tempfile::tempdir()?;
//! let write = Reply::call("write_file", json!({"path": "hello.txt", "content": "Hello\n"}));
//! let harness = Harness::builder(Scripted::new([write, Reply::text("Done.")]))
//!     .workspace(Folder::open(&dir)?)
//!     .tools(files::tools())
//!     .source(files::Inputs::default())
//!     .build()?;
//!
//! let receipt = harness.run("Say hello in a file").await?;
//! assert_eq!(harness.undo(receipt.run()).await?.restored, ["hello.txt"]);
//! # Ok(()) }
//! ```
//!
//! | Tool | What it does |
//! |---|---|
//! | `read_file {path, start?, end?}` | Shows 2,000 lines of a text file, or more if `end` is given, as far as they fit in [a page](harness_core::Context::page_bytes). Shows a PNG, JPEG, GIF or WebP picture of up to 3.75 MiB and 8,000 pixels a side as an image. A negative line counts from the end. For a missing file it suggests near names. |
//! | `list_files {path?, glob?}` | Lists up to 200 rows. In a larger tree, deeper folders become counts. |
//! | `search {pattern, path?, glob?, context?, files_only?}` | Shows up to 100 matching lines, each with up to 200 lines of `context` on either side, or names up to 200 files; at most 32 KiB. Of a long line it shows 300 bytes around the match. The pattern is a regular expression, or plain text if it is not one. It ignores case unless it has a capital. |
//! | `edit_file {path, old, new, count?}` | Replaces text that occurs once. Text that occurs more often is replaced everywhere if `count` says how often, and is refused otherwise. It forgives indentation, and on a miss shows the closest lines. |
//! | `write_file {path, content}` | Creates a file, or replaces one that the model has seen. |
//! | `append_file {path, content}` | Adds lines at the end. Append-only areas allow it. |
//! | `apply_patch {patch}` | Changes, creates and moves files, all or none. It takes a unified diff or a `*** Begin Patch` envelope, and forgives wrong line numbers. It does not delete. |
//! | `delete_file {path}` | Removes one file or link. It counts against the limit on destructive actions. |
//!
//! Listing and search pass over dependencies, build output and what git ignores, unless `path` names it.
//!
//! - A write is atomic and returns its diff. One that changes nothing is an error.
//! - A write is refused if someone else has changed the file since the model saw it, also across a resume or a wait for
//!   approval. Appending overwrites nothing and is exempt.
//! - Permissions and every untouched line stay byte for byte. The model sees `\n` and no byte-order mark, and its new
//!   lines get the file's line ends. A hard link is replaced, not written through.
//! - Secrets are masked before a file is cut, searched or compared. A placeholder that is written into a file
//!   which held that secret becomes the secret again. In any other file it is refused.
//! - The tools read and change files up to 16 MiB; `search` takes any size, with no context beyond that. They do not
//!   edit binary or UTF-16 files.
//!
//! # What counts as seen
//!
//! `write_file` replaces only a version that the model has seen. The other writers check that only for a file which
//! `read_file` has shown or a file tool has made.
//!
//! | The model has seen a version | Example |
//! |---|---|
//! | that `read_file` showed, in whole or in part | |
//! | whose every line was in the results of its calls, with or without line numbers | `cat -n`, or `sed -n` for each half |
//! | that the run made from a version it had seen, or from no file | `sed -i`, `cargo fmt`, `git checkout` |
//! | that its commands made from the file as the run found it | `sed -i` on a file that it never read |
//!
//! Once someone else has changed a file, earlier results no longer count, and a later one must show the file in one
//! piece. A command with no sandbox cannot tell its own changes from those that a person makes while it runs.
//!
//! # The run's `/tmp`
//!
//! A path under `/tmp` names a file in the run's own temporary directory, which its commands see too. A workspace that
//! lies under `/tmp` keeps its absolute path. Changes there are not journaled, undone or reported, and are no
//! [targets](harness_core::tool::Target) for path rules. No link leads out of it, and no placeholder that is written
//! there turns into its secret.

pub(crate) mod access;
mod change;
mod edit;
mod excerpt;
mod inputs;
mod list;
mod matching;
mod patch;
mod patch_format;
mod picture;
mod read;
mod search;
mod seen;
mod text;
mod tmp;
mod walk;
mod write;

use std::sync::Arc;

use harness_core::Tool;

use change::ChangeTool;
pub(crate) use change::report_changes;
pub use inputs::Inputs;

/// Every file tool.
pub fn tools() -> impl Iterator<Item = Arc<dyn Tool>> {
    let writers: [Arc<dyn Tool>; _] = [
        Arc::new(edit_file()),
        Arc::new(write_file()),
        Arc::new(append_file()),
        Arc::new(apply_patch()),
        Arc::new(delete_file()),
    ];
    read_only().chain(writers)
}

/// The file tools that change nothing.
pub fn read_only() -> impl Iterator<Item = Arc<dyn Tool>> {
    let readers: [Arc<dyn Tool>; _] = [
        Arc::new(read_file()),
        Arc::new(list_files()),
        Arc::new(search()),
    ];
    readers.into_iter()
}

/// `read_file {path, start?, end?}`: a text file, a range of its lines, or a picture.
pub fn read_file() -> impl Tool {
    read::ReadFile
}

/// `list_files {path?, glob?}`: the files that git does not ignore.
pub fn list_files() -> impl Tool {
    list::ListFiles
}

/// `search {pattern, path?, glob?, context?, files_only?}`: matching lines in the files that git does not ignore.
pub fn search() -> impl Tool {
    search::SearchFiles
}

/// `apply_patch {patch}`: changes, creates and moves several files, all or none.
pub fn apply_patch() -> impl Tool {
    ChangeTool::<patch::Patch>::default()
}

/// `edit_file {path, old, new, count?}`: replaces text that occurs once, or in each of `count` places.
pub fn edit_file() -> impl Tool {
    ChangeTool::<edit::Edit>::default()
}

/// `write_file {path, content}`: creates a file, or replaces one that the model has seen.
pub fn write_file() -> impl Tool {
    ChangeTool::<write::Write>::default()
}

/// `append_file {path, content}`: adds lines to the end of a file, which it creates if need be.
pub fn append_file() -> impl Tool {
    ChangeTool::<write::Append>::default()
}

/// `delete_file {path}`: removes one file or link. It counts against the limit on destructive actions.
pub fn delete_file() -> impl Tool {
    ChangeTool::<write::Delete>::default()
}
