//! Linux's announcements of changes. See inotify(7).

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use crate::{folder::join, os_path, path_text};

/// A user has 128 by default, and their editor needs some.
const MAX_WATCHERS: usize = 32;
static WATCHERS: AtomicUsize = AtomicUsize::new(0);

/// The file systems that only this kernel writes to: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs. On NFS,
/// FUSE or a virtual machine's shared directory, nothing announces what is written from the other side.
const LOCAL: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x0102_1994,
    0x794c_7630,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0xca45_1a4e,
];

const EVENTS: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::DONT_FOLLOW);

pub(super) struct Watcher {
    events: OwnedFd,
    /// The device and inode that were last found at the root's path.
    root: Option<(u64, u64)>,
    /// A directory that has moved keeps its old path here until it is watched again, which only causes idle notices.
    paths: HashMap<i32, String>,
    /// The paths at which the watched directory is known to be still.
    watched: BTreeSet<String>,
}

impl Watcher {
    pub(super) fn new() -> Option<Self> {
        let watcher = Self {
            events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            root: None,
            paths: HashMap::new(),
            watched: BTreeSet::new(),
        };
        (WATCHERS.fetch_add(1, Ordering::Relaxed) < MAX_WATCHERS).then_some(watcher)
    }

    /// An error means that changes in the directory would go unannounced.
    pub(super) fn watch(&mut self, root: &Path, path: &str) -> io::Result<()> {
        if self.watched.contains(path) {
            return Ok(());
        }
        let place = root.join(os_path(path));
        let watch = rustix::fs::statfs(&place).and_then(|found| {
            Ok((
                found.f_type,
                inotify::add_watch(&self.events, &place, EVENTS)?,
            ))
        });
        match watch {
            Ok((kind, _)) if !LOCAL.contains(&(kind as u32)) => {
                return Err(io::ErrorKind::Unsupported.into());
            }
            Ok((_, watch)) => {
                self.paths.insert(watch, path.into());
                self.watched.insert(path.into());
            }
            // It cannot be listed either, and its parent announces when that changes.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Adds what has been announced to `notices`, and says whether that is all that has happened.
    pub(super) fn read(&mut self, root: &Path, notices: &mut VecDeque<(String, bool)>) -> bool {
        let found = root.metadata().ok().map(|it| (it.dev(), it.ino()));
        let mut is_whole = std::mem::replace(&mut self.root, found) == found;
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        let limit = notices.len() + super::MAX_NOTICES;
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN) => break,
                // Someone may be writing faster than this can read.
                Ok(event) if notices.len() < limit => event,
                _ => {
                    is_whole = false;
                    break;
                }
            };
            let flags = event.events();
            is_whole &= !flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
            let Some(directory) = self.paths.get(&event.wd()) else {
                continue;
            };
            let Some(name) = event.file_name() else {
                // Of any other directory, its parent tells.
                is_whole &= !directory.is_empty();
                if flags.contains(ReadFlags::IGNORED) {
                    self.paths.remove(&event.wd());
                }
                continue;
            };
            let path = join(directory, &path_text(OsStr::from_bytes(name.to_bytes())));
            let is_directory = flags.contains(ReadFlags::ISDIR);
            if is_directory {
                // `0` follows `/`.
                let below = format!("{path}/")..format!("{path}0");
                self.watched.extract_if(below, |_| true).for_each(drop);
                self.watched.remove(&path);
            }
            let notice = (path, is_directory);
            // An earlier notice may have been read already, so only this read's last one can stand for it.
            if notices.len() + super::MAX_NOTICES == limit || notices.back() != Some(&notice) {
                notices.push_back(notice);
            }
        }
        if !is_whole {
            self.watched.clear();
        }
        is_whole
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCHERS.fetch_sub(1, Ordering::Relaxed);
    }
}
