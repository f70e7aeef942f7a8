//! Which files git's rules ignore, and which of those are by-products because git does not track them either.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ignore::{IncrementalIgnore, WalkBuilder};

use super::{Folder, Notices, paths, stamp::Stamp};
use crate::{git, os_path, walk::has_safe_ignore_files};

/// A folder's ignore rules and tracked files, each read when it is first needed.
#[derive(Default)]
pub(super) struct Ignored {
    rules: Option<IncrementalIgnore>,
    tracked: Option<HashSet<String>>,
    /// Of git's index, when it was last looked at.
    index: Stamp,
    /// The directory whose ignore files were last found safe to read.
    safe: Option<PathBuf>,
}

impl Ignored {
    /// Forgets what may no longer hold.
    pub(super) fn outdate(&mut self, notices: Option<&Notices>) {
        let bears_on_rules =
            |(path, is_directory): (&String, &bool)| *is_directory || path.ends_with(".gitignore");
        if notices.is_none_or(|notices| notices.iter().any(bears_on_rules)) {
            self.rules = None;
        }
        self.safe = None;
    }

    /// Whether git tracks `path`. Nothing announces a change to its index, which is read again if its stamp is new.
    fn is_tracked(&mut self, root: &Path, path: &str) -> bool {
        if self.index.renew(&git::index(root)) {
            self.tracked = None;
        }
        let tracked = self.tracked.get_or_insert_with(|| git::tracked(root));
        tracked.contains(path)
    }

    /// Whether the rules ignore `path`. In a repository they reach up to its root; otherwise only those in `root` count.
    pub(super) fn matches(&mut self, root: &Path, path: &str, is_directory: bool) -> bool {
        let parent = root.join(os_path(path)).parent().map(Path::to_owned);
        if parent != self.safe
            && !parent
                .iter()
                .flat_map(|parent| parent.ancestors())
                .all(has_safe_ignore_files)
        {
            return false;
        }
        self.safe = parent;
        if self.rules.is_none() {
            let in_git = root
                .ancestors()
                .any(|directory| directory.join(".git").exists());
            let mut walker = WalkBuilder::new(root);
            walker
                .current_dir(root)
                .hidden(false)
                .ignore(false)
                .require_git(in_git)
                .parents(in_git)
                .git_global(in_git);
            self.rules = walker.build_matchers().pop();
        }
        self.rules
            .as_mut()
            .is_some_and(|rules| rules.matched(os_path(path), is_directory).is_ignore())
    }
}

impl Folder {
    pub(super) fn is_by_product(&self, path: &str) -> bool {
        // A copy has no repository.
        let root = self.real().root();
        let name = path.strip_suffix('/').unwrap_or(path);
        let mut ignored = self.0.ignored.lock();
        paths::check(name).is_ok()
            && ignored.matches(root, name, name != path)
            && !ignored.is_tracked(root, name)
    }
}
