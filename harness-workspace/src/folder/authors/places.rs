//! Tells how a path that a command is about to change can be taken back.

use std::collections::HashSet;

use crate::folder::{Folder, build_output::may_be_output, is_private, parents};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// In `.git` or `.harness`, or left out by `skip`.
    Unfollowed,
    /// In a build directory, or such a directory itself.
    Uncounted,
    /// It counts, but might not by the end of the command, as when CMake has yet to tag `build`.
    Undecided,
    Counted,
}

/// The build directories that a command has met. Each stays one while it is being emptied, even of its tag.
#[derive(Default)]
pub(super) struct Places(HashSet<String>);

impl Places {
    pub(super) fn of(&mut self, folder: &Folder, path: &str) -> Place {
        let levels = || parents(path).chain([path]);
        if is_private(path) || levels().any(|level| folder.0.counts.skips("", level)) {
            return Place::Unfollowed;
        }
        let mut place = Place::Counted;
        for level in levels() {
            if self.0.contains(level) && level != path {
                return Place::Uncounted;
            }
            if !may_be_output(level) {
                continue;
            }
            let is_directory = level != path || folder.metadata(path).is_some_and(|it| it.is_dir());
            if is_directory && (folder.was_left_out(level) || !folder.counts_directory(level)) {
                self.0.insert(level.into());
                return Place::Uncounted;
            }
            place = Place::Undecided;
        }
        place
    }
}
