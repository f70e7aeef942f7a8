//! The walk that `list_files` and `search` share.

use std::path::{Path, PathBuf};

use harness_core::ToolError;
use ignore::{
    DirEntry, WalkBuilder,
    overrides::{Override, OverrideBuilder},
};

use super::access::Access;
use crate::{
    Folder,
    folder::{
        is_private, path_text,
        walk::{self, is_directory},
    },
};

/// The real path at which a listing or search begins.
pub(super) fn start(access: &Access, path: Option<&str>) -> Result<String, ToolError> {
    let path = access.readable(path.filter(|path| *path != "/").unwrap_or_default())?;
    if access.on_disk(&path)?.exists() {
        Ok(path)
    } else {
        Err(access.missing(&path))
    }
}

/// A walk of what git does not ignore, hidden files included, that follows no link and enters no build output.
///
/// One that starts in an ignored directory, such as a dependency's, passes over nothing there.
pub(super) struct Walk {
    pub(super) builder: WalkBuilder,
    /// The workspace's root or the run's `/tmp`, and what the model calls it.
    top: PathBuf,
    top_name: PathBuf,
}

impl Walk {
    pub(super) fn new(access: &Access, from: &str, glob: Option<&str>) -> Result<Self, ToolError> {
        let start = access.on_disk(from)?;
        let tmp = access.tmp(from)?;
        let workspace = tmp.is_none().then(|| access.folder.clone());
        let (top, top_name) = match tmp {
            Some(tmp) => (tmp.directory, tmp.name),
            None => (access.folder.root().into(), PathBuf::new()),
        };
        let mut glob = glob.unwrap_or_default();
        let original = workspace.as_ref().map(|folder| folder.real().root());
        for absolute in [&top, original.unwrap_or(&top_name)] {
            if let Some(inside) = glob.strip_prefix(&format!("{}/", absolute.display())) {
                // The slash that stays ties the glob to the top.
                glob = &glob[glob.len() - inside.len() - 1..];
            }
        }
        let only = only(&top, &start, glob).map_err(|error| {
            ToolError::invalid(format!("{error}. Write a glob like *.py or src/**/*.rs."))
        })?;
        let is_output = |folder: &Folder| !from.is_empty() && !folder.counts(from);
        let shows_all = workspace.as_ref().is_some_and(is_output) || is_ignored(&top, &start);
        let is_ignored = walk::gitignore_above(&top, &start);
        let mut builder = walk::walker(&start, move |entry| match is_directory(entry) {
            _ if entry.file_name().to_str().is_some_and(is_private) => false,
            kind if !shows_all && is_ignored(entry.path(), kind) => false,
            true => {
                let counts = |folder: &Folder| folder.counts_directory(&folder.relative(entry));
                shows_all || workspace.as_ref().is_none_or(counts)
            }
            false => !only.matched(entry.path(), false).is_ignore(),
        });
        if shows_all {
            builder.standard_filters(false);
        }
        // Rules from above the root are not the workspace's own, and could hide all of it.
        builder.git_global(false).parents(false);
        Ok(Self {
            builder,
            top,
            top_name,
        })
    }

    /// The path by which the model knows an entry.
    pub(super) fn name(&self, entry: &DirEntry) -> String {
        let inside = entry.path().strip_prefix(&self.top).unwrap_or(entry.path());
        path_text(self.top_name.join(inside).as_os_str())
    }

    pub(super) fn files(&self) -> impl Iterator<Item = String> {
        let entries = walk::entries(&self.builder).flatten();
        let files = entries.filter(|entry| !is_directory(entry));
        files.map(|entry| self.name(&entry))
    }
}

/// Matches `glob` from the top, and also from where the walk starts. A directory stands for the files in it.
fn only(top: &Path, start: &Path, glob: &str) -> Result<Override, ignore::Error> {
    let mut only = OverrideBuilder::new(top);
    let glob = glob.trim_start_matches("./");
    let from = path_text(start.strip_prefix(top).unwrap_or(start).as_os_str());
    let from = from.trim_end_matches('/');
    if !glob.is_empty() {
        only.add(glob)?;
    }
    let directory = glob.trim_end_matches('/');
    if !directory.is_empty() && !directory.contains(['*', '?']) {
        let (sign, name) = directory.split_at(usize::from(directory.starts_with('!')));
        let anywhere = if name.contains('/') { "" } else { "**/" };
        only.add(&format!("{sign}{anywhere}{name}/**"))?;
    }
    if !from.is_empty() && glob.contains('/') && !glob.starts_with('!') {
        only.add(&format!("{}/{glob}", globset::escape(from)))?;
    }
    only.build()
}

/// Whether git ignores the directory `start`, or one that holds it.
fn is_ignored(top: &Path, start: &Path) -> bool {
    let mut directories = start.ancestors().take_while(|directory| *directory != top);
    directories.any(|directory| walk::gitignore_above(top, directory)(directory, true))
}

/// Why a `glob` may have found nothing, in a sentence that follows another.
pub(super) fn passed_over(from: &str, glob: Option<&str>) -> &'static str {
    if from.is_empty() && glob.is_some_and(|glob| !glob.is_empty()) {
        " Dependencies, build output and what git ignores are passed over, unless `path` names them."
    } else {
        ""
    }
}
