//! Tells from its metadata whether a file or directory may have changed.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

#[derive(Clone, Copy, Default)]
pub(super) enum Stamp {
    /// Not yet looked at, or changed so recently that a second change could leave the same time.
    #[default]
    Unknown,
    Missing,
    /// The inode, the size and the time of the last change in nanoseconds.
    Present(u64, u64, i128),
}

impl Stamp {
    /// Takes the stamp of what `path` leads to, and says whether that may have changed since the last one.
    pub(super) fn renew(&mut self, path: &Path) -> bool {
        let now = Self::of(path);
        match (std::mem::replace(self, now), now) {
            (Self::Missing, Self::Missing) => false,
            (Self::Present(a, b, c), Self::Present(x, y, z)) => (a, b, c) != (x, y, z),
            _ => true,
        }
    }

    fn of(path: &Path) -> Self {
        let Ok(found) = path.metadata() else { return Self::Missing };
        let changed = i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec());
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        // Some file systems keep whole seconds, or even only every second one.
        let tick = if found.ctime_nsec() == 0 { 2_000_000_000 } else { 20_000_000 };
        if (now - changed).abs() < tick { Self::Unknown } else { Self::Present(found.ino(), found.len(), changed) }
    }
}
