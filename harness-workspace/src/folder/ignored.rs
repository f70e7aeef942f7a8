//! Which files the project declares to be by-products: git's rules ignore them, and git does not track them.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::{Command, Stdio},
};

use ignore::{IncrementalIgnore, WalkBuilder};

use super::{Folder, paths};
use crate::{os_path, path_text, walk::has_safe_ignore_files};

/// What has been read since the last checkpoint.
#[derive(Default)]
pub(super) struct Ignored {
    rules: Option<IncrementalIgnore>,
    tracked: Option<HashSet<String>>,
}

impl Folder {
    pub(super) fn ignores(&self, path: &str) -> bool {
        // A copy has no repository.
        let root = self.origin().unwrap_or(self).root();
        let name = path.strip_suffix('/').unwrap_or(path);
        if paths::check(name).is_err() || !root.join(os_path(name)).ancestors().skip(1).all(has_safe_ignore_files) {
            return false;
        }
        let mut known = self.0.ignored.lock();
        if known.rules.is_none() {
            known.rules = rules(root);
        }
        known.rules.as_mut().is_some_and(|rules| rules.matched(os_path(name), name != path).is_ignore())
            && !known.tracked.get_or_insert_with(|| tracked(root)).contains(name)
    }
}

/// In a repository the rules reach up to its root and no further. Without one, only the folder's own count.
fn rules(root: &Path) -> Option<IncrementalIgnore> {
    let in_git = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walker = WalkBuilder::new(root);
    walker.current_dir(root).hidden(false).ignore(false).require_git(in_git).parents(in_git).git_global(in_git);
    walker.build_matchers().pop()
}

/// The files below `root` that git tracks. Without git there are none.
pub(super) fn tracked(root: &Path) -> HashSet<String> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z"]).current_dir(root).stdin(Stdio::null());
    let listing = git.output().map(|output| output.stdout).unwrap_or_default();
    listing.split(|byte| *byte == 0).map(OsStr::from_bytes).map(path_text).collect()
}
