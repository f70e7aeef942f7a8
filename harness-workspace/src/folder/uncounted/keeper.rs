//! Decides what to keep of a file that a command is about to destroy.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io,
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Version;
use crate::folder::{
    Folder,
    tree::{FILE, FOLDER},
};

/// How much of what a run has built and then replaced is kept, for an undo of only its later steps. Without a limit,
/// every rebuild would hold on to the one before.
const MAX_PRODUCT_BYTES: u64 = 256 << 20;
/// For an earlier run, and after a restart, products are taken for originals. That only keeps more.
const MAX_RUNS: usize = 16;

/// A command is about to change this path for the first time.
#[derive(Serialize, Deserialize)]
pub(in crate::folder) struct Note {
    pub(in crate::folder) path: String,
    pub(in crate::folder) before: Option<Version>,
    /// Whether the version was kept just now, as a hard link.
    pub(super) is_new_link: bool,
}

/// The files that the commands of the latest runs have made.
#[derive(Default)]
pub(in crate::folder) struct Products(Mutex<VecDeque<Made>>);

struct Made {
    run: Arc<str>,
    /// With `true`, the run created the file, and did not just change someone's.
    versions: HashMap<Version, bool>,
    bytes_kept: u64,
}

impl Products {
    /// Adds versions, each with the one that it replaced.
    pub(super) fn add(
        &self,
        run: &Arc<str>,
        versions: impl Iterator<Item = (Version, Option<Version>)>,
    ) {
        let mut runs = self.0.lock();
        let known = runs.iter().position(|made| made.run == *run);
        let mut made = known.and_then(|at| runs.remove(at)).unwrap_or(Made {
            run: run.clone(),
            versions: HashMap::new(),
            bytes_kept: 0,
        });
        for (version, before) in versions.filter(|(version, _)| !version.is(FOLDER)) {
            let is_new = before.is_none_or(|it| made.versions.get(&it) == Some(&true));
            made.versions.insert(version, is_new);
        }
        runs.push_front(made);
        runs.truncate(MAX_RUNS);
    }

    pub(in crate::folder) fn is_new(&self, run: &str, version: &Version) -> bool {
        let is_of_run =
            |made: &Made| *made.run == *run && made.versions.get(version) == Some(&true);
        self.0.lock().iter().any(is_of_run)
    }

    /// Whether a version is worth keeping: it is none of the run's products, or there is still room for those.
    fn admit(&self, run: &str, version: &Version) -> bool {
        let mut runs = self.0.lock();
        let made = runs.iter_mut().find(|made| *made.run == *run);
        let Some(made) = made.filter(|made| made.versions.contains_key(version)) else {
            return true;
        };
        // Even an empty file takes a block's worth of bookkeeping.
        let total = made.bytes_kept + version.size.max(4096);
        if total <= MAX_PRODUCT_BYTES {
            made.bytes_kept = total;
        }
        total <= MAX_PRODUCT_BYTES
    }
}

/// Keeps the originals for the commands of one watch.
pub(in crate::folder) struct Keeper {
    folder: Folder,
    /// The run whose undo will need them, if any will.
    run: Option<Arc<str>>,
    noted: HashSet<String>,
    bytes_copied: u64,
}

impl Keeper {
    pub(in crate::folder) fn new(folder: &Folder, run: Option<Arc<str>>) -> Self {
        Self {
            folder: folder.clone(),
            // A copy holds nobody's only files, and a mirror's workspace does its own undo.
            run: run.filter(|_| folder.origin().is_none() && !folder.is_mirror()),
            noted: HashSet::new(),
            bytes_copied: 0,
        }
    }

    /// Keeps what is at `path`, which is about to be written in place or else to lose its name. There is no note if the
    /// path has had one.
    pub(in crate::folder) fn keep(
        &mut self,
        path: &str,
        in_place: bool,
    ) -> io::Result<Option<Note>> {
        if self.noted.contains(path) {
            return Ok(None);
        }
        let before = self.folder.metadata(path).as_ref().and_then(Version::of);
        let mut is_new_link = false;
        let originals = self.folder.originals();
        if let (Some(run), Some(version)) = (&self.run, before)
            && !version.is(FOLDER)
            && !originals.has(&version)
            && self.folder.0.store.products.admit(run, &version)
        {
            is_new_link = !(in_place && version.is(FILE)) && originals.link(path, &version).is_ok();
            if !is_new_link {
                self.copy(path, &version)?;
            }
        }
        self.noted.insert(path.into());
        Ok(Some(Note {
            path: path.into(),
            before,
            is_new_link,
        }))
    }

    /// The file at `path` is about to be written in place. If it is also a kept original, as after a rename, the
    /// original becomes a copy.
    pub(in crate::folder) fn unshare(&mut self, path: &str, version: &Version) -> io::Result<()> {
        if self.folder.originals().is_linked(version) {
            self.copy(path, version)?;
        }
        Ok(())
    }

    fn copy(&mut self, path: &str, version: &Version) -> io::Result<()> {
        let total = self.bytes_copied.saturating_add(version.size);
        if total > self.folder.0.limit {
            return Err(io::Error::other("the copy would pass `max_megabytes`"));
        }
        self.folder.originals().copy(path, version)?;
        self.bytes_copied = total;
        Ok(())
    }
}
