//! A version of a file that is known by its metadata, since hashing a build's output would cost too much.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use serde::{Deserialize, Serialize};

use crate::folder::authors::log::{Identity, Stamp};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub(in crate::folder) struct Version {
    pub(super) identity: Identity,
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) modified: (i64, i64),
}

impl Version {
    /// A directory is known by its mode alone. Pipes and sockets have no version.
    pub(in crate::folder) fn of(found: &Metadata) -> Option<Self> {
        let mode = found.mode();
        if found.is_dir() {
            return Some(Self {
                mode,
                ..Self::default()
            });
        }
        (found.is_file() || found.is_symlink()).then(|| Self {
            identity: Stamp::of(found).0,
            mode,
            size: found.size(),
            modified: (found.mtime(), found.mtime_nsec()),
        })
    }

    pub(super) fn is(&self, kind: u32) -> bool {
        self.mode & crate::folder::tree::KIND == kind
    }

    /// Whether two versions are the same, or one is a copy of the other.
    pub(super) fn are_alike(a: Option<Self>, b: Option<Self>) -> bool {
        let content = |version: Self| (version.mode, version.size, version.modified);
        a.map(content) == b.map(content)
    }

    /// The name of the file that keeps this version.
    pub(super) fn name(&self) -> String {
        let (inode, born) = self.identity;
        let (seconds, nanoseconds) = self.modified;
        let Self { mode, size, .. } = self;
        format!("{inode:x}-{born:x}-{mode:o}-{size:x}-{seconds:x}-{nanoseconds:x}")
    }
}
