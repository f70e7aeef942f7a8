//! Notes each path that a command is about to change, and how the command leaves it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use super::{
    log::{Entry, Identity, Stamp},
    places::{Place, Places},
};
use crate::folder::{
    Folder,
    disk::{self, os_path, path_text},
    is_private, join, parents,
    tree::Version,
    uncounted::{self, Keeper},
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
    /// The files that were still open for writing when the command ended, as a job's are.
    held: Vec<String>,
    claimed: HashSet<String>,
    linked: HashSet<Identity>,
    /// The system calls that have touched a path and may not have returned.
    calls: HashSet<u64>,
    blind: bool,
    /// How many commands have started and are not known to be watched.
    unwatched: usize,
    places: Places,
    keeper: Keeper,
    /// The latest system call that must fail.
    refused: Option<u64>,
    /// What the model is told about the first such call.
    refusal: Option<String>,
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
    /// With a `run`, what the command destroys in build directories is kept for that run's undo.
    pub(super) fn new(folder: Folder, log: File, run: Option<Arc<str>>) -> Self {
        Self {
            keeper: Keeper::new(&folder, run),
            folder,
            log,
            written: 0,
            open: HashMap::new(),
            left: HashMap::new(),
            held: Vec::new(),
            claimed: HashSet::new(),
            linked: HashSet::new(),
            calls: HashSet::new(),
            blind: false,
            unwatched: 0,
            places: Places::default(),
            refused: None,
            refusal: None,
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

    /// Whether the system has announced every write. It announces none to a file's other hard links, and none through a
    /// memory map until the file is closed.
    pub(super) fn is_plain(&self) -> bool {
        !self.blind && self.unwatched == 0 && self.linked.is_empty() && self.open.is_empty()
    }

    /// The files to which a job may have written through a memory map, which changes not even their times for sure.
    pub(super) fn take_held(&mut self) -> Vec<String> {
        std::mem::take(&mut self.held)
    }

    /// A command is about to start. Unless it is [`watched`](Self::watched), any change may be its own.
    pub fn started(&mut self) {
        self.unwatched += 1;
        self.note(&Entry::Started);
    }

    /// The sandbox will report every write of the command that has started.
    pub fn watched(&mut self) {
        self.unwatched = self.unwatched.saturating_sub(1);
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
        if let Some(path) = self.within(place) {
            self.change(&path, call, false);
        }
    }

    /// The system call is about to make `to` a hard link of `from`, whose original a write through it would destroy.
    pub fn links(&mut self, from: Option<&Path>, to: &Path, call: u64) {
        if let Some(from) = from.and_then(|from| self.within(from))
            && self.places.of(&self.folder, &from) == Place::Uncounted
        {
            self.change(&from, call, false);
        }
        self.names(to, call);
    }

    /// The system call is about to change this file, which may have other hard links.
    pub fn writes(&mut self, place: &Path, call: u64) {
        let path = self.within(place);
        if let Some(path) = &path {
            self.change(path, call, true);
        }
        let found = place.symlink_metadata().ok();
        let Some(found) = found.filter(|found| found.is_file() && found.nlink() > 1) else {
            return;
        };
        if let (Some(path), Some(version)) = (&path, uncounted::Version::of(&found))
            && let Err(error) = self.keeper.unshare(path, &version)
        {
            self.refuse(path, call, &error);
        }
        if !self.blind && self.linked.insert(Stamp::of(&found).0) {
            self.note(&Entry::Linked(Stamp::of(&found).0));
        }
    }

    /// The system call is about to rename one of these paths to the other, or to exchange them.
    pub fn moves(&mut self, [a, b]: [&Path; 2], call: u64) {
        self.renames(a, b, call);
        self.renames(b, a, call);
    }

    /// The system call is about to rename `from` to `to`. Unlike an exchange, that cannot move what lies below `to`.
    fn renames(&mut self, from: &Path, to: &Path, call: u64) {
        let to = self.within(to);
        let listed = self.within(from);
        match listed.filter(|from| self.places.of(&self.folder, from) != Place::Unfollowed) {
            Some(from) => self.moves_from(from, to, call),
            None => {
                // What a directory brings from outside the workspace, or from `.git`, is not listed.
                if let Some(to) = to
                    && self.change(&to, call, false) != Place::Unfollowed
                    && from.symlink_metadata().is_ok_and(|it| it.is_dir())
                {
                    self.claim(to);
                }
            }
        }
    }

    /// Notes `from` and all below it, and where each would be below `to`.
    fn moves_from(&mut self, from: String, to: Option<String>, call: u64) {
        let mut pairs = vec![(from, to)];
        while let Some((from, to)) = pairs.pop() {
            if let Some(to) = &to {
                self.change(to, call, false);
            }
            if self.change(&from, call, false) == Place::Unfollowed
                || !self.folder.metadata(&from).is_some_and(|it| it.is_dir())
            {
                continue;
            }
            let Ok(entries) = fs::read_dir(self.folder.root().join(os_path(&from))) else {
                to.into_iter()
                    .chain([from])
                    .for_each(|path| self.claim(path));
                continue;
            };
            for entry in entries.flatten() {
                let name = path_text(&entry.file_name());
                let to = to.as_ref().map(|to| join(to, &name));
                let from = join(&from, &name);
                if let Some(to) = &to
                    && !is_private(to)
                    && self.places.of(&self.folder, &from) == Place::Unfollowed
                {
                    self.claim(to.clone());
                }
                pairs.push((from, to));
            }
        }
    }

    /// Whether the system call that was just reported must fail, since what it would destroy could not be kept.
    pub fn refuses(&self, call: u64) -> bool {
        self.refused == Some(call)
    }

    /// What to tell the model if a call has been [refused](Self::refuses) since this was last asked.
    pub fn take_refusal(&mut self) -> Option<String> {
        self.refusal.take()
    }

    fn refuse(&mut self, path: &str, call: u64, error: &io::Error) {
        self.refused = Some(call);
        self.refusal.get_or_insert_with(|| {
            format!(
                "`{path}` may not be changed, since no copy of it could be kept for undo ({error}). Write to another \
                 path, or ask a person to list its directory under `workspace.skip`."
            )
        });
    }

    /// Attributes every change at or below this path to the command.
    pub fn claims(&mut self, place: &Path) {
        if let Some(path) = self.within(place) {
            self.claim(path);
        }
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
        let has_writer = self.folder.has_writer(path) != Some(false);
        let is_free = is_over || !has_writer;
        self.held
            .extend((is_over && has_writer).then(|| path.into()));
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

    /// The system call is about to write to `path` in place, or else to make or remove the name.
    fn change(&mut self, path: &str, call: u64, in_place: bool) -> Place {
        let place = self.places.of(&self.folder, path);
        let is_new = place == Place::Undecided && self.folder.metadata(path).is_none();
        // Originals are kept even once the log has a gap.
        if place == Place::Uncounted || is_new {
            match self.keeper.keep(path, in_place) {
                Ok(Some(note)) => self.note(&Entry::Uncounted(note)),
                Ok(None) => {}
                Err(error) => self.refuse(path, call, &error),
            }
        }
        let is_claimed = || {
            parents(path)
                .chain([path])
                .any(|it| self.claimed.contains(it))
        };
        if matches!(place, Place::Counted | Place::Undecided) && !self.blind && !is_claimed() {
            self.touch(path, call);
        }
        place
    }

    fn touch(&mut self, path: &str, call: u64) {
        self.look_at(path, false);
        if !self.open.contains_key(path) {
            let stamp = self.folder.stamp(path);
            let is_linked = self.linked.contains(&stamp.0);
            match self.left.get(path) {
                Some(left) if *left == stamp || is_linked => self.note(&Entry::Again(path.into())),
                _ if is_linked => return self.claim(path.into()),
                _ => match self.save(path, stamp) {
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
    fn save(&self, path: &str, stamp: Stamp) -> io::Result<Option<String>> {
        if stamp == Stamp::default() {
            return Ok(None);
        }
        if let Some(version) = self.folder.saved_version(path) {
            return Ok(Some(version.to_string()));
        }
        let objects = self.folder.0.store.open()?;
        let mut pack = objects.pack();
        let version = disk::version_at(self.folder.root(), path, Some(&mut pack))?;
        if let (Some(_), Some(Version { hash, .. })) = (pack.finish()?, version) {
            objects.touch(&hash, ".file")?;
        }
        Ok(version.map(|version| version.to_string()))
    }

    fn claim(&mut self, path: String) {
        if !self.blind && self.claimed.insert(path.clone()) {
            self.note(&Entry::Claimed(path));
        }
    }

    fn within(&self, place: &Path) -> Option<String> {
        let names = place
            .strip_prefix(self.folder.root())
            .ok()?
            .iter()
            .map(path_text);
        names.reduce(|folder, name| join(&folder, &name))
    }
}

impl Folder {
    /// What lies behind a link is not at this path.
    pub(in crate::folder) fn metadata(&self, path: &str) -> Option<fs::Metadata> {
        let found = self.root().join(os_path(path)).symlink_metadata().ok()?;
        let is_reached = !path.contains('/')
            || disk::parent(self.root(), path, false).is_ok_and(|parent| parent.is_some());
        is_reached.then_some(found)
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
            ..WriteLog::new(folder.clone(), log.reopen()?, None)
        };
        ["a", "b"]
            .iter()
            .for_each(|name| write_log.claims(&folder.root().join(name)));
        assert_eq!(fs::read_to_string(log)?, "{\"Claimed\":\"a\"}\n\"Blind\"\n");
        Ok(())
    }
}
