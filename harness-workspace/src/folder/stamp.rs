//! Tells from its metadata whether a file or directory may have changed.

use std::{
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use crate::folder::scan::fingerprint;

/// A [fingerprint] of the metadata. The default is not equal to any, so the first look counts as a change.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp(u64);

const MISSING: u64 = 1;

impl Stamp {
    /// Takes the stamp of what `path` leads to, and says whether that may have changed since the last one.
    pub(super) fn renew(&mut self, path: &Path) -> bool {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as i128;
        let new = rustix::fs::stat(path).map_or(MISSING, |stat| fingerprint(&stat, now));
        std::mem::replace(&mut self.0, new) != new || new == 0
    }
}
