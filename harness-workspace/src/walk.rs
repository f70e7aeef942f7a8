//! Walks that obey ignore files, and that no ignore file can stall.
//!
//! The `ignore` crate reads whatever has such a name to its end, and a link to a device or a named pipe has none.

use std::{path::Path, sync::mpsc};

use ignore::{DirEntry, WalkBuilder, WalkState, gitignore::Gitignore};

const MAX_BYTES: u64 = 16 << 20;

/// Whether an ignore file is absent, or is a regular file of bounded size. Files under /proc claim to be empty, and some never end.
fn is_safe_to_read(file: &Path) -> bool {
    let Ok(own) = file.symlink_metadata() else {
        return true;
    };
    let least = u64::from(own.is_symlink());
    file.metadata().map_or(true, |it| {
        it.is_dir() || (it.is_file() && (least..=MAX_BYTES).contains(&it.len()))
    })
}

/// Whether all the ignore files of a directory are safe to read.
pub(crate) fn has_safe_ignore_files(folder: &Path) -> bool {
    [".gitignore", ".ignore", ".git/info/exclude"]
        .iter()
        .all(|name| is_safe_to_read(&folder.join(name)))
}

/// The rules of the `.gitignore` files from `root` down to the parent of `start`, as a function that says whether they
/// ignore a path, given whether that is a directory. Rules from above `root` do not count.
pub fn gitignore_above(root: &Path, start: &Path) -> impl Fn(&Path, bool) -> bool + use<> {
    let parents = start
        .ancestors()
        .skip(1)
        .take_while(|parent| parent.starts_with(root));
    let files = parents
        .map(|parent| parent.join(".gitignore"))
        .filter(|file| file.is_file() && is_safe_to_read(file));
    let rules: Vec<_> = files.map(|file| Gitignore::new(file).0).collect();
    move |path, is_directory| {
        let mut matches = rules.iter().map(|rules| rules.matched(path, is_directory));
        matches
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

/// Whether an entry is a directory, and not a link to one.
pub fn is_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// A walk of what is not ignored and what `keep` wants, hidden files included. It must run in parallel, since only
/// then is a directory filtered out before its ignore files are read.
pub fn walker(
    from: &Path,
    keep: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    let mut walker = WalkBuilder::new(from);
    walker
        .standard_filters(from.ancestors().all(has_safe_ignore_files))
        .hidden(false)
        .require_git(false);
    walker.filter_entry(move |entry| {
        keep(entry) && (!is_directory(entry) || has_safe_ignore_files(entry.path()))
    });
    walker
}

/// All that a walk finds, in no order.
pub fn entries(
    walker: &WalkBuilder,
) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> + use<> {
    let (found, entries) = mpsc::channel();
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            found
                .send(entry)
                .map_or(WalkState::Quit, |()| WalkState::Continue)
        })
    });
    entries.into_iter()
}
