//! Takes a checkpoint: looks at the metadata of what the [monitor](super::monitor) names, or else of every file, and
//! reads only what may have changed.

mod node;
mod walk;

use std::{collections::HashSet, fs::File, io, os::fd::AsFd, path::PathBuf, sync::LazyLock};

use blake3::Hash;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use rustix::fs::{Stat, Timespec, Timestamps, UTIME_NOW};

use super::{
    Cursor, Folder,
    disk::{self, os_path},
    invalid,
    store::Objects,
    tree::{FOLDER, KIND, Version},
};
use node::{Look, Node, Saving};
use walk::Walk;

/// After reading this many files or megabytes, the scan is cached on disk for the next process.
const MIN_READS_TO_CACHE: u64 = 200;

static WALKERS: LazyLock<Result<ThreadPool, String>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8);
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(16 << 20);
    pool.thread_name(|_| "harness-walk".into())
        .build()
        .map_err(|error| error.to_string())
});

/// The tree as it was last seen.
#[derive(Default)]
pub(super) struct ScanCache {
    generation: String,
    root: Node,
    cursor: Cursor,
    /// The paths that have had several hard links.
    linked: HashSet<String>,
}

impl Folder {
    pub(super) fn save_state(&self) -> io::Result<Hash> {
        self.wait_for_writes()?;
        let mut kept = self.0.known.lock();
        let objects = self.0.store.open()?;
        // On any error the cache is dropped, since it may name objects that were never stored.
        let mut known = std::mem::take(&mut *kept);
        if known.generation != objects.generation {
            known.root = self.load_cache(&objects).unwrap_or_default();
            known.generation.clone_from(&objects.generation);
            known.cursor = Cursor::default();
            known.linked = self.links().into_iter().map(|link| link.path).collect();
        }
        let walkers = WALKERS
            .as_ref()
            .map_err(|why| io::Error::other(why.clone()))?;
        let root = disk::open_root(self.root())?;
        loop {
            let notices = self.notices(&mut known.cursor);
            self.0.ignored.lock().outdate(notices.as_ref());
            let is_full = notices.is_none();
            if is_full {
                known.root.look = Look::Everything;
            }
            for (path, is_directory) in notices.unwrap_or_default() {
                known.root.notice(&path, is_directory);
            }
            let walk = Walk::new(self, now(&objects.hold)?, is_full.then_some(walkers));
            let suspects_more = walk.root(&mut known.root, root.as_fd())?;
            if is_full || !suspects_more {
                break;
            }
            self.0.monitor.forget();
        }

        let (files, bytes) = known.root.unsaved_size();
        if bytes > self.0.limit {
            let megabytes = bytes >> 20;
            let largest_path = known.root.largest_path();
            return Err(invalid(format!(
                "there are {megabytes} MB to save for undo, with the most in `{largest_path}`: list it or its folder under \
                 the workspace's `skip`, or raise `max_megabytes`"
            )));
        }
        let mut saving = Saving {
            pack: objects.pack(),
            linked: &mut known.linked,
            links: Vec::new(),
        };
        let hash = match known.root.hash {
            Some(hash) => hash,
            // A deep tree needs these threads' large stacks.
            None => walkers.install(|| known.root.save(root.as_fd(), "", &mut saving))?,
        };
        saving.pack.finish()?;
        self.note_links(&saving.links)?;
        objects.touch(&hash, "")?;
        if files + (bytes >> 20) >= MIN_READS_TO_CACHE && self.0.origin.is_none() {
            self.save_cache(&objects, &known.root)?;
        }
        *kept = known;
        Ok(hash)
    }

    /// Makes the next checkpoint read these files, whatever the notices and their metadata say.
    pub(super) fn distrust(&self, paths: &[String]) {
        let mut known = self.0.known.lock();
        for path in paths {
            known.root.notice(path, false).stamp = 0;
        }
    }

    /// The version of a file, if the last checkpoint has it and it is surely unchanged.
    pub(super) fn saved_version(&self, path: &str) -> Option<Version> {
        let stat = rustix::fs::lstat(self.root().join(os_path(path))).ok()?;
        let known = self.0.known.try_lock()?;
        let node = known.root.find(path)?;
        let is_same = node.stamp != 0 && node.stamp == fingerprint(&stat, i128::MAX);
        let version = Version {
            mode: node.mode,
            hash: node.hash?,
        };
        (is_same && node.mode & KIND != FOLDER).then_some(version)
    }

    /// Whether the last checkpoint left this directory out.
    pub(super) fn was_left_out(&self, directory: &str) -> bool {
        let known = self.0.known.try_lock();
        known.is_some_and(|known| known.root.find(directory).is_some_and(|it| it.is_uncounted))
    }

    fn cache_path(&self) -> PathBuf {
        self.0.store.dir.join(format!(
            "{}.known",
            blake3::hash(self.root().as_os_str().as_encoded_bytes())
        ))
    }

    fn save_cache(&self, objects: &Objects, root: &Node) -> io::Result<()> {
        let mut bytes = objects.generation.clone().into_bytes();
        root.write(&mut bytes);
        let sealed = [blake3::hash(&bytes).as_bytes(), &bytes[..]].concat();
        disk::write_durably(&sealed, &objects.store.part("staged")?, &self.cache_path())
    }

    fn load_cache(&self, objects: &Objects) -> Option<Node> {
        let bytes = std::fs::read(self.cache_path()).ok()?;
        let (_, bytes) = bytes
            .split_first_chunk::<32>()
            .filter(|(hash, bytes)| blake3::hash(bytes) == **hash)?;
        Node::read(&mut bytes.strip_prefix(objects.generation.as_bytes())?)
    }
}

fn now(file: &File) -> io::Result<i128> {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    rustix::fs::futimens(
        file,
        &Timestamps {
            last_access: now,
            last_modification: now,
        },
    )?;
    Ok(changed_at(&rustix::fs::fstat(file)?))
}

/// Unlike the time of modification, no program can set this one.
fn changed_at(stat: &Stat) -> i128 {
    i128::from(stat.st_ctime) * 1_000_000_000 + i128::from(stat.st_ctime_nsec)
}

/// A digest of a file's metadata. It is zero if the file changed so shortly before `now` that a second change could
/// leave the metadata the same.
pub(super) fn fingerprint(stat: &Stat, now: i128) -> u64 {
    let changed = changed_at(stat);
    // A file system that keeps only whole seconds may round to two of them.
    let tick = if stat.st_ctime_nsec == 0 {
        2_000_000_000
    } else {
        20_000_000
    };
    let parts = [
        changed,
        stat.st_ino.into(),
        stat.st_size.into(),
        stat.st_mtime.into(),
        stat.st_mtime_nsec.into(),
    ];
    let mix = |stamp: u64, part: &i128| {
        (stamp.rotate_left(29) ^ *part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    if changed + tick < now {
        parts.iter().fold(0, mix)
    } else {
        0
    }
}
