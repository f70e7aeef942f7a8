//! The files that a command sees. Whatever is not listed is not there.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::scrub::without_credentials;

/// What lies at a path, and below it unless a longer path says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::shell) enum Mount {
    Read,
    Write,
    /// Another directory of the machine, which can be changed.
    Bind(PathBuf),
    /// Another file or directory of the machine, which can only be read.
    BindRead(PathBuf),
    /// A folder that cannot be changed, and holds only the longer paths.
    Empty,
    /// A private folder in memory.
    Scratch,
    /// A file that cannot be opened.
    HiddenFile,
    /// A file with other content than the real one's.
    Content(Vec<u8>),
    Link(PathBuf),
    /// A link of the machine's that cannot be replaced.
    FixedLink,
    Device,
    Processes,
    Terminals,
}

/// Its paths hold no symbolic links, and a parent comes before its children.
#[derive(Default)]
pub(in crate::shell) struct View {
    mounts: BTreeMap<PathBuf, Mount>,
    /// Where a command may have put a symbolic link.
    untrusted: Vec<PathBuf>,
}

impl View {
    pub(super) fn new(untrusted: Vec<PathBuf>) -> Self {
        Self {
            untrusted,
            ..Self::default()
        }
    }

    pub(in crate::shell) fn mounts(&self) -> impl Iterator<Item = (&PathBuf, &Mount)> {
        self.mounts.iter()
    }

    pub(in crate::shell) fn at(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|path| self.mounts.get(path))
    }

    /// Whether the machine's own file is seen at `path`.
    pub(in crate::shell) fn shows(&self, path: &Path) -> bool {
        matches!(self.at(path), Some(Mount::Read | Mount::Write))
    }

    pub(in crate::shell) fn set(&mut self, path: impl Into<PathBuf>, mount: Mount) {
        self.mounts.insert(path.into(), mount);
    }

    /// Where `path` really is, unless the way there takes a link that a command could have made.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        (real == path || !self.follows_untrusted_link(path, 40)).then_some(real)
    }

    fn follows_untrusted_link(&self, path: &Path, hops: u8) -> bool {
        path.ancestors().any(|link| {
            let (Ok(to), Some(Ok(parent))) =
                (link.read_link(), link.parent().map(Path::canonicalize))
            else {
                return false;
            };
            hops == 0
                || self.is_untrusted(&parent)
                || self.follows_untrusted_link(&parent.join(to), hops - 1)
        })
    }

    fn is_untrusted(&self, path: &Path) -> bool {
        self.untrusted.iter().any(|place| path.starts_with(place))
    }

    /// Puts `mount` where `path` really is, and keeps the given spelling working.
    pub(super) fn grant(&mut self, path: &Path, mount: Mount) {
        let Some(real) = self.resolve(path) else {
            return;
        };
        if real != path && !path.components().any(|part| part.as_os_str() == "..") {
            self.mounts
                .entry(path.into())
                .or_insert_with(|| Mount::Link(real.clone()));
        }
        if mount != Mount::Read || !self.shows(&real) {
            self.set(real, mount);
        }
    }

    /// Mounts over a visible path, and [pins](Self::pin) its parents, so that it cannot be renamed out from under the mount.
    pub(super) fn cover(&mut self, path: &Path, mount: Mount) {
        if path.is_symlink() && self.at(path) == Some(&Mount::Write) {
            self.pin(path.parent().unwrap_or(path));
            self.set(path, Mount::FixedLink);
        }
        let Some(real) = path.canonicalize().ok().filter(|real| self.shows(real)) else {
            return;
        };
        self.pin(real.parent().unwrap_or(&real));
        self.set(real, mount);
    }

    /// Makes a writable directory and its parents mount points, which cannot be renamed or removed.
    pub(super) fn pin(&mut self, folder: &Path) {
        for folder in folder.ancestors() {
            if self.at(folder) == Some(&Mount::Write) {
                self.set(folder, Mount::Write);
            }
        }
    }

    pub(super) fn hide(&mut self, path: &Path) {
        self.cover(
            path,
            if path.is_dir() {
                Mount::Empty
            } else {
                Mount::HiddenFile
            },
        );
    }

    /// Hides all of `root` but the paths in `seen`, each of which says whether it is writable. Mounts inside them stay.
    pub(super) fn narrow(&mut self, root: &Path, mut seen: Vec<(PathBuf, bool)>) {
        seen.retain(|(path, _)| path.starts_with(root) && self.shows(path));
        for (path, _) in &seen {
            self.set(path, self.at(path).cloned().unwrap_or(Mount::Read));
        }
        self.mounts.retain(|path, mount| {
            let changes = seen
                .iter()
                .filter(|(it, _)| path.starts_with(it))
                .map(|(_, changes)| *changes)
                .max();
            if changes == Some(false) && *mount == Mount::Write {
                *mount = Mount::Read;
            }
            changes.is_some() || !path.starts_with(root)
        });
        self.mounts.entry(root.into()).or_insert(Mount::Empty);
    }

    /// Leaves an empty directory at `path`, for something else to be mounted over.
    pub(super) fn reserve(&mut self, path: &Path) {
        self.replace(path, Mount::Empty);
    }

    /// Puts `mount` in the place of all that is at `path` and below it.
    pub(super) fn replace(&mut self, path: &Path, mount: Mount) {
        self.mounts.retain(|inside, _| !inside.starts_with(path));
        self.set(path, mount);
    }

    /// Shows a configuration file without the tokens and passwords in it.
    pub(super) fn scrub(&mut self, path: &Path) {
        let is_small = path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
        let Some(bytes) = is_small.then(|| fs::read(path).ok()).flatten() else {
            return;
        };
        let scrubbed = without_credentials(&bytes);
        if scrubbed != bytes {
            self.cover(path, Mount::Content(scrubbed));
        }
    }

    /// Makes the folders that lead to a mount read-only, so that a write beside it fails and does not just vanish.
    pub(super) fn close_paths_through(&mut self, scratch: &Path) {
        let below = self
            .mounts
            .keys()
            .filter_map(|path| path.strip_prefix(scratch).ok()?.iter().next());
        for first in below.map(|first| scratch.join(first)).collect::<Vec<_>>() {
            if matches!(self.at(&first), Some(Mount::Scratch | Mount::Bind(_))) {
                self.mounts.entry(first).or_insert(Mount::Empty);
            }
        }
    }
}
