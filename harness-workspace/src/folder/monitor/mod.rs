//! The one source of what may have changed, for checkpoints, the search for secrets and the sandbox's survey.
//!
//! The system announces changes in the directories that have been asked for. Each reader has a [`Cursor`] into the
//! announcements, and looks at everything whenever some may be missing.

#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

use super::Folder;
use system::Watcher;

/// A reader that is further behind than this looks at everything.
const MAX_NOTICES: usize = 20_000;

static EPOCHS: AtomicU64 = AtomicU64::new(1);

/// How far one reader has followed a folder's [notices](Folder::notices). The default has seen nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    epoch: u64,
    position: usize,
}

/// The paths that may have changed. With `true` the path is or was a directory, and all below it may have changed too.
pub type Notices = BTreeMap<String, bool>;

#[derive(Default)]
pub(super) struct Monitor(Mutex<State>);

#[derive(Default)]
struct State {
    watcher: Option<Watcher>,
    /// How often notices have been asked for.
    reads: u64,
    /// Within an epoch no notice is missing. No two folders have the same one, and zero is none.
    epoch: u64,
    notices: VecDeque<(String, bool)>,
    /// How many notices of this epoch have been dropped from the front.
    dropped: usize,
}

impl Monitor {
    /// Makes every reader look at everything.
    pub(super) fn forget(&self) {
        self.0.lock().epoch = 0;
    }
}

impl Folder {
    /// What may have changed since `cursor` was last passed here, among the entries of [monitored](Self::monitor)
    /// directories. With `None`, anything may have.
    ///
    /// It is `None` the first time, after each full checkpoint, when too much has changed, and always on a system or
    /// file system that does not announce changes. Writes through a memory map, or through a hard link in another
    /// directory, have no notice.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let folder = harness_workspace::Folder::open(&dir)?;
    /// let mut cursor = harness_workspace::Cursor::default();
    /// match folder.notices(&mut cursor) {
    ///     Some(notices) => println!("Look again at {:?}", notices.keys()),
    ///     None => folder.monitor(""), // and then list it, and likewise each directory below
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    pub fn notices(&self, cursor: &mut Cursor) -> Option<Notices> {
        let state = &mut *self.0.monitor.0.lock();
        state.reads += 1;
        // A folder that is looked at only once is not worth the system's resources.
        if state.reads == 2 && self.0._scratch.is_none() {
            state.watcher = Watcher::new();
        }
        let is_whole = state
            .watcher
            .as_mut()?
            .read(self.root(), &mut state.notices);
        if !is_whole || state.epoch == 0 {
            state.epoch = EPOCHS.fetch_add(1, Ordering::Relaxed);
            state.notices.clear();
            state.dropped = 0;
        }
        let excess = state.notices.len().saturating_sub(MAX_NOTICES);
        state.notices.drain(..excess);
        state.dropped += excess;
        let end = Cursor {
            epoch: state.epoch,
            position: state.dropped + state.notices.len(),
        };
        let start = std::mem::replace(cursor, end);
        let unread = start.position.checked_sub(state.dropped);
        let mut notices = Notices::new();
        for (path, is_directory) in state
            .notices
            .range(unread.filter(|_| start.epoch == end.epoch)?..)
        {
            *notices.entry(path.clone()).or_default() |= is_directory;
        }
        Some(notices)
    }

    /// Asks for [notices](Self::notices) of a directory's entries. Call it each time before listing the directory.
    /// The root is `""`.
    pub fn monitor(&self, directory: &str) {
        let mut state = self.0.monitor.0.lock();
        if let Some(watcher) = &mut state.watcher
            && watcher.watch(self.root(), directory).is_err()
        {
            state.watcher = None;
        }
    }
}
