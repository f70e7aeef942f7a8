//! Walks that obey ignore files, and that no ignore file can stall.
//!
//! The `ignore` crate reads whatever has such a name to its end, and a link to a device or a named pipe has none.

use std::{path::Path, sync::mpsc};

use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::{Folder, path_text};

const LARGEST: u64 = 16 << 20;

/// Whether an ignore file is absent, or has an end in sight. Files under /proc claim to be empty, and some never end.
pub fn is_safe_to_read(file: &Path) -> bool {
    let Ok(own) = file.symlink_metadata() else { return true };
    let least = u64::from(own.is_symlink());
    file.metadata().map_or(true, |it| it.is_dir() || (it.is_file() && (least..=LARGEST).contains(&it.len())))
}

/// Whether all the ignore files of a directory are [safe to read](is_safe_to_read).
pub fn has_safe_ignore_files(folder: &Path) -> bool {
    [".gitignore", ".ignore", ".git/info/exclude"].iter().all(|name| is_safe_to_read(&folder.join(name)))
}

/// A walk of what is not ignored and what `keep` wants, hidden files included. It must run in parallel, since only
/// then is a folder turned down before its ignore files are read.
pub fn walker(from: &Path, keep: impl Fn(&DirEntry) -> bool + Send + Sync + 'static) -> WalkBuilder {
    let mut walker = WalkBuilder::new(from);
    walker.standard_filters(from.ancestors().all(has_safe_ignore_files)).hidden(false).require_git(false);
    let is_folder = |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    walker.filter_entry(move |entry| keep(entry) && (!is_folder(entry) || has_safe_ignore_files(entry.path())));
    walker
}

/// All that a walk finds, in no order.
pub fn entries(walker: &WalkBuilder) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> + use<> {
    let (found, entries) = mpsc::channel();
    walker
        .build_parallel()
        .run(|| Box::new(|entry| found.send(entry).map_or(WalkState::Quit, |()| WalkState::Continue)));
    entries.into_iter()
}

/// An entry's path from the folder's root.
pub fn relative(folder: &Folder, entry: &DirEntry) -> String {
    path_text(entry.path().strip_prefix(folder.root()).unwrap_or(entry.path()).as_os_str())
}
