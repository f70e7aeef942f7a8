//! Notes each path that a command is about to change, and how the command leaves it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use super::log::{Entry, Identity, Stamp};
use crate::folder::{
    Folder,
    disk::{self, os_path, path_text},
    is_private, join, parents,
    tree::Version,
};

/// The log is read whole, and a command can rewrite one file without end.
const MAX_LOG_BYTES: usize = 256 << 20;

/// What a sandbox reports the system calls of a command to, before it lets each of them proceed.
pub struct WriteLog {
    folder: Folder,
    log: File,
    written: usize,
    /// The paths that the command may still be changing.
    open: HashMap<String, Open>,
    left: HashMap<String, Stamp>,
    claimed: HashSet<String>,
    linked: HashSet<Identity>,
    /// The system calls that have touched a path and may not have returned.
    calls: HashSet<u64>,
    blind: bool,
}

impl std::fmt::Debug for WriteLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("WriteLog").field(&self.folder).finish()
    }
}

#[derive(Default)]
struct Open {
    calls: Vec<u64>,
    /// The file that was found open for writing once those calls had returned.
    held: Option<Stamp>,
}

impl WriteLog {
    pub(super) fn new(folder: Folder, log: File) -> Self {
        Self {
            folder,
            log,
            written: 0,
            open: HashMap::new(),
            left: HashMap::new(),
            claimed: HashSet::new(),
            linked: HashSet::new(),
            calls: HashSet::new(),
            blind: false,
        }
    }

    pub(super) fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let line = [&serde_json::to_vec(entry)?[..], b"\n"].concat();
        self.written += line.len();
        self.log.write_all(&line)
    }

    /// Writes an entry, and only marks the log as incomplete if that fails: a command must be able to free a full disk.
    fn note(&mut self, entry: &Entry) {
        self.blind |= self.write(entry).is_err();
        if self.written > MAX_LOG_BYTES {
            self.mark_incomplete();
        }
    }

    /// Makes sure that the log says so if it has a gap.
    pub(super) fn record_gap(&mut self) -> io::Result<()> {
        if self.blind {
            self.write(&Entry::Blind)
        } else {
            Ok(())
        }
    }

    /// A command is about to start. Unless it is [`watched`](Self::watched), any change may be its own.
    pub fn started(&mut self) {
        self.note(&Entry::Started);
    }

    /// The sandbox will report every write of the command that has started.
    pub fn watched(&mut self) {
        self.note(&Entry::Watched);
    }

    /// The command is doing something that cannot be followed.
    pub fn mark_incomplete(&mut self) {
        if !std::mem::replace(&mut self.blind, true) {
            self.note(&Entry::Blind);
        }
    }

    /// The system call `call` is about to make or remove this name.
    pub fn names(&mut self, place: &Path, call: u64) {
        self.within(place)
            .into_iter()
            .for_each(|path| self.touch(&path, call));
    }

    /// The system call is about to change this file, which may have other hard links.
    pub fn writes(&mut self, place: &Path, call: u64) {
        let Some(path) = self.within(place) else {
            return;
        };
        self.touch(&path, call);
        if let Some(found) = place
            .symlink_metadata()
            .ok()
            .filter(|found| found.is_file() && found.nlink() > 1)
            && self.linked.insert(Stamp::of(&found).0)
        {
            self.note(&Entry::Linked(Stamp::of(&found).0));
        }
    }

    /// The system call is about to rename one of these paths to the other, or to exchange them.
    pub fn moves(&mut self, places: [&Path; 2], call: u64) {
        // Nothing can be renamed across the workspace's edge.
        let [Some(a), Some(b)] = places.map(|place| self.within(place)) else {
            return;
        };
        let mut pairs = vec![(a.clone(), b.clone()), (b, a)];
        while let Some((from, to)) = pairs.pop() {
            [&from, &to]
                .into_iter()
                .for_each(|path| self.touch(path, call));
            let folder = self.folder.root().join(os_path(&from));
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir())
                || is_private(&to) && is_private(&from)
            {
                continue;
            }
            let counts = !is_private(&from) && self.is_followed(&format!("{from}/"));
            match fs::read_dir(folder).ok().filter(|_| counts) {
                Some(entries) => {
                    let names = entries.flatten().map(|entry| path_text(&entry.file_name()));
                    pairs.extend(names.map(|name| (join(&from, &name), join(&to, &name))));
                }
                None => [from, to].into_iter().for_each(|path| self.claim(path)),
            }
        }
    }

    /// Attributes every change at or below this path to the command.
    pub fn claims(&mut self, place: &Path) {
        self.within(place)
            .into_iter()
            .for_each(|path| self.claim(path));
    }

    /// Whether the call has touched anything that counts, so that its return matters.
    pub fn awaits(&self, call: u64) -> bool {
        self.calls.contains(&call)
    }

    /// The system call `call` has returned.
    pub fn returned(&mut self, call: u64) {
        self.calls.remove(&call);
    }

    /// How many paths the command may still be changing.
    pub fn unsettled(&self) -> usize {
        self.open.len()
    }

    /// Notes how the command has left the paths that it has finished with. Any later change is someone else's.
    pub fn settle(&mut self, is_over: bool) {
        self.open
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|path| self.look_at(path, is_over));
    }

    fn look_at(&mut self, path: &str, is_over: bool) {
        let Some(open) = self.open.get_mut(path) else {
            return;
        };
        open.calls.retain(|call| self.calls.contains(call));
        if !is_over && !open.calls.is_empty() {
            return;
        }
        // In this order, since a writer may finish between the two.
        let is_free = is_over || self.folder.has_writer(path) == Some(false);
        let now = self.folder.stamp(path);
        let left = match open.held {
            // Someone has put another file in the place of the one that the command holds.
            Some(held) if held.0 != now.0 => held,
            _ if is_free
                || !self
                    .folder
                    .metadata(path)
                    .is_some_and(|found| found.is_file()) =>
            {
                now
            }
            _ => return open.held = Some(now),
        };
        self.open.remove(path);
        self.left.insert(path.into(), left);
        self.note(&Entry::Left(path.into(), left));
    }

    fn touch(&mut self, path: &str, call: u64) {
        if is_private(path) || !self.is_followed(path) || self.folder.0.counts.skips("", path) {
            return;
        }
        self.look_at(path, false);
        if !self.open.contains_key(path) {
            let stamp = self.folder.stamp(path);
            let is_linked = self.linked.contains(&stamp.0);
            match self.left.get(path) {
                Some(left) if *left == stamp || is_linked => self.note(&Entry::Again(path.into())),
                _ if is_linked => return self.claim(path.into()),
                _ => match self.save(path) {
                    Ok(version) => self.note(&Entry::Touched {
                        path: path.into(),
                        version,
                        stamp,
                    }),
                    Err(_) => return self.claim(path.into()),
                },
            }
        }
        let open = self.open.entry(path.into()).or_default();
        open.held = None;
        open.calls.push(call);
        self.calls.insert(call);
    }

    /// Saves what is at a path, in case that is a version which no checkpoint has seen.
    fn save(&self, path: &str) -> io::Result<Option<String>> {
        if self.folder.stamp(path) == Stamp::default() {
            return Ok(None);
        }
        let objects = self.folder.0.store.open()?;
        let mut pack = objects.pack();
        let version = disk::version_at(self.folder.root(), path, Some(&mut pack))?;
        if let (Some(_), Some(Version { hash, .. })) = (pack.finish()?, version) {
            objects.touch(&hash, ".file")?;
        }
        Ok(version.map(|version| version.to_string()))
    }

    /// A build folder is claimed as a whole, in case it counts by the time that the command ends.
    fn is_followed(&mut self, path: &str) -> bool {
        match parents(path)
            .find(|folder| self.claimed.contains(*folder) || !self.folder.counts_directory(folder))
        {
            Some(folder) => {
                self.claim(folder.into());
                false
            }
            None => !self.claimed.contains(path),
        }
    }

    fn claim(&mut self, path: String) {
        if self.claimed.insert(path.clone()) {
            self.note(&Entry::Claimed(path));
        }
    }

    fn within(&self, place: &Path) -> Option<String> {
        let names = place
            .strip_prefix(self.folder.root())
            .ok()
            .filter(|_| !self.blind)?
            .iter()
            .map(path_text);
        names.reduce(|folder, name| join(&folder, &name))
    }
}

impl Folder {
    /// What lies behind a link is not at this path.
    pub(super) fn metadata(&self, path: &str) -> Option<fs::Metadata> {
        let is_reached =
            disk::parent(self.root(), path, false).is_ok_and(|parent| parent.is_some());
        self.root()
            .join(os_path(path))
            .symlink_metadata()
            .ok()
            .filter(|_| is_reached)
    }

    fn stamp(&self, path: &str) -> Stamp {
        self.metadata(path)
            .as_ref()
            .map(Stamp::of)
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_passes_its_limit_says_so_and_grows_no_more() -> io::Result<()> {
        let root = tempfile::tempdir()?;
        let log = tempfile::NamedTempFile::new()?;
        let folder = Folder::open(root.path())?;
        // A real command would take minutes to write as much.
        let mut write_log = WriteLog {
            written: MAX_LOG_BYTES,
            ..WriteLog::new(folder.clone(), log.reopen()?)
        };
        ["a", "b"]
            .iter()
            .for_each(|name| write_log.claims(&folder.root().join(name)));
        assert_eq!(fs::read_to_string(log)?, "{\"Claimed\":\"a\"}\n\"Blind\"\n");
        Ok(())
    }
}
