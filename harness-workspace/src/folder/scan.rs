//! Takes a checkpoint: looks at every file's metadata, in parallel, and reads only what may have changed.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    sync::LazyLock,
};

use blake3::Hash;
use parking_lot::Mutex;
use rayon_core::{Scope, ThreadPool, ThreadPoolBuilder};
use rustix::{
    fs::{Stat, Timespec, Timestamps, UTIME_NOW},
    io::Errno,
};

use super::{
    Folder, disk, invalid, is_private, join,
    store::{Objects, Pack},
    tree::{FILE, FOLDER, KIND, LINK, Version},
    with_path,
};

const MAX_DEPTH: usize = 200;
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
}

#[derive(Default)]
struct Node {
    name: String,
    /// Zero for what is gone or does not count.
    mode: u32,
    size: u64,
    /// Its [fingerprint].
    stamp: u64,
    /// `None` when it has to be computed again.
    hash: Option<Hash>,
    children: Vec<Node>,
}

struct Walk<'a> {
    folder: &'a Folder,
    /// The file system's own time, in nanoseconds, before anything was looked at.
    began: i128,
    failure: Mutex<Option<io::Error>>,
}

impl Folder {
    pub(super) fn save_state(&self) -> io::Result<Hash> {
        self.wait_for_writes()?;
        *self.0.ignored.lock() = Default::default();
        let mut kept = self.0.known.lock();
        let objects = self.0.store.open()?;
        // On any error the cache is dropped, since it may name objects that were never stored.
        let mut known = std::mem::take(&mut *kept);
        if known.generation != objects.generation {
            known.root = self.load_cache(&objects).unwrap_or_default();
            known.generation.clone_from(&objects.generation);
        }
        let walk = Walk {
            folder: self,
            began: now(&objects.hold)?,
            failure: Mutex::default(),
        };
        let walkers = WALKERS
            .as_ref()
            .map_err(|why| io::Error::other(why.clone()))?;
        let root = disk::open_root(self.root())?;
        walk.refresh(&mut known.root, &rustix::fs::fstat(&root)?);
        walkers.install(|| walk.folder(&mut known.root, root.as_fd(), ""))?;
        walk.failure.lock().take().map_or(Ok(()), Err)?;

        let (files, bytes) = known.root.unsaved_size();
        if bytes > self.0.limit {
            let megabytes = bytes >> 20;
            let largest_path = known.root.largest_path();
            return Err(invalid(format!(
                "there are {megabytes} MB to save for undo, with the most in `{largest_path}`: list it or its folder under \
                 the workspace's `skip`, or raise `max_megabytes`"
            )));
        }
        let mut pack = objects.pack();
        let hash = walkers.install(|| known.root.save(root.as_fd(), "", &mut pack))?;
        pack.finish()?;
        objects.touch(&hash, "")?;
        if files + (bytes >> 20) >= MIN_READS_TO_CACHE && self.0.origin.is_none() {
            self.save_cache(&objects, &known.root)?;
        }
        *kept = known;
        Ok(hash)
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

impl Walk<'_> {
    /// Takes in new metadata, and forgets the hash unless the node is surely as it was.
    fn refresh(&self, node: &mut Node, stat: &Stat) {
        let mode = disk::mode_of(stat);
        let mode = if mode & KIND == LINK { LINK } else { mode };
        let stamp = fingerprint(stat, self.began);
        if stamp == 0 || stamp != node.stamp || mode != node.mode {
            node.mode = mode;
            node.size = stat.st_size as u64;
            node.stamp = stamp;
            node.hash = None;
        }
    }

    fn folder(&self, node: &mut Node, dir: BorrowedFd, path: &str) -> io::Result<()> {
        // A folder's own metadata changes whenever its names do.
        if node.hash.is_none() {
            let mut old = std::mem::take(&mut node.children).into_iter().peekable();
            for name in disk::names(dir)?
                .into_iter()
                .filter(|name| !is_private(name))
            {
                while old.next_if(|child| child.name < name).is_some() {}
                node.children
                    .push(old.next_if(|child| child.name == name).unwrap_or(Node {
                        name,
                        ..Node::default()
                    }));
            }
        }
        let listed = |children: &[Node]| {
            children
                .iter()
                .map(|child| child.mode != 0)
                .collect::<Vec<_>>()
        };
        let before = listed(&node.children);
        rayon_core::in_place_scope(|scope| {
            for children in node.children.chunks_mut(256) {
                scope.spawn(move |scope| {
                    children
                        .iter_mut()
                        .for_each(|child| self.child(child, dir, path, scope))
                });
            }
        });
        let is_stale = |child: &Node| child.mode != 0 && child.hash.is_none();
        if node.children.iter().any(is_stale) || before != listed(&node.children) {
            node.hash = None;
        }
        Ok(())
    }

    fn child<'s>(
        &'s self,
        node: &'s mut Node,
        dir: BorrowedFd<'s>,
        parent: &'s str,
        scope: &Scope<'s>,
    ) {
        let stat = match disk::stat(dir, &node.name) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::ACCESS) => return node.leave_out(),
            Err(error) => return self.fail(&join(parent, &node.name), error.into()),
        };
        match disk::mode_of(&stat) & KIND {
            FILE | LINK if !self.folder.0.counts.skips(parent, &node.name) => {
                self.refresh(node, &stat);
                node.children.clear();
            }
            FOLDER => scope.spawn(move |_| {
                let path = join(parent, &node.name);
                self.subfolder(node, &stat, dir, &path)
                    .unwrap_or_else(|error| self.fail(&path, error));
            }),
            _ => node.leave_out(),
        }
    }

    fn subfolder(
        &self,
        node: &mut Node,
        stat: &Stat,
        parent: BorrowedFd,
        path: &str,
    ) -> io::Result<()> {
        let counts = &self.folder.0.counts;
        if path.matches('/').count() >= MAX_DEPTH || !counts.folder(self.folder.root(), path) {
            node.leave_out();
            return Ok(());
        }
        self.refresh(node, stat);
        match disk::open_folder(parent, &node.name) {
            Ok(dir) => self.folder(node, dir.as_fd(), path)?,
            Err(Errno::ACCESS | Errno::PERM) => node.children.clear(),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => node.leave_out(),
            Err(error) => return Err(error.into()),
        }
        if node.hash.is_none() && !node.children.is_empty() {
            counts.mark_counted(path)
        } else {
            Ok(())
        }
    }

    fn fail(&self, path: &str, error: io::Error) {
        *self.failure.lock() = Some(with_path(path)(error));
    }
}

impl Node {
    fn leave_out(&mut self) {
        *self = Self {
            name: std::mem::take(&mut self.name),
            ..Self::default()
        };
    }

    /// How many files have to be read, and their size.
    fn unsaved_size(&self) -> (u64, u64) {
        match self.mode & KIND {
            _ if self.hash.is_some() || self.mode == 0 => (0, 0),
            FOLDER => self
                .children
                .iter()
                .map(Self::unsaved_size)
                .fold((0, 0), |a, b| (a.0 + b.0, a.1.saturating_add(b.1))),
            _ => (1, self.size),
        }
    }

    fn largest_path(&self) -> String {
        let child = self
            .children
            .iter()
            .max_by_key(|child| child.unsaved_size().1);
        child.map_or_else(
            || self.name.clone(),
            |child| join(&self.name, &child.largest_path()),
        )
    }

    /// Saves what is new in this folder.
    fn save(&mut self, dir: BorrowedFd, path: &str, pack: &mut Pack) -> io::Result<Hash> {
        if let Some(hash) = self.hash {
            return Ok(hash);
        }
        let mut listing = Vec::new();
        for child in self.children.iter_mut().filter(|child| child.mode != 0) {
            if child.hash.is_none() {
                child.save_in(dir, &join(path, &child.name), pack)?;
            }
            child.hash.inspect(|&hash| {
                Version {
                    mode: child.mode,
                    hash,
                }
                .list(&child.name, &mut listing)
            });
        }
        Ok(*self.hash.insert(pack.add_listing(&listing)?))
    }

    fn save_in(&mut self, parent: BorrowedFd, path: &str, pack: &mut Pack) -> io::Result<()> {
        if self.mode & KIND != FOLDER {
            match disk::version(parent, &self.name, Some(pack)).map_err(with_path(path))? {
                Some(version) => {
                    self.mode = version.mode;
                    self.hash = Some(version.hash);
                }
                None => self.leave_out(),
            }
        } else if self.children.is_empty() {
            self.hash = Some(pack.add(&[])?);
        } else {
            match disk::present(disk::open_folder(parent, &self.name)).map_err(with_path(path))? {
                Some(dir) => drop(self.save(dir.as_fd(), path, pack)?),
                None => self.leave_out(),
            }
        }
        Ok(())
    }

    fn write(&self, to: &mut Vec<u8>) {
        let numbers = [
            self.mode.into(),
            self.stamp,
            self.name.len() as u64,
            self.children.len() as u64,
        ];
        to.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        to.extend(self.hash.map_or([0; 32], Into::into));
        to.extend(self.name.as_bytes());
        self.children.iter().for_each(|child| child.write(to));
    }

    fn read(from: &mut &[u8]) -> Option<Self> {
        let mut number = || Some(u64::from_le_bytes(from.split_off(..8)?.try_into().ok()?));
        let mode = number()? as u32;
        let stamp = number()?;
        let name = number()? as usize;
        let children = number()?;
        let hash = Hash::from_slice(from.split_off(..32)?)
            .ok()
            .filter(|_| mode != 0);
        let name = str::from_utf8(from.split_off(..name)?).ok()?.to_owned();
        let children = (0..children)
            .map(|_| Self::read(from))
            .collect::<Option<_>>()?;
        Some(Self {
            name,
            mode,
            size: 0,
            stamp,
            hash,
            children,
        })
    }
}
