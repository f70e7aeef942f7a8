//! What the commands of one call or check have touched, one line of JSON for each fact.
//!
//! A line is written before the command goes on, so it survives the harness. It is not synced: after a loss of power
//! the last line is missing, and then nothing is concluded from what the log does not say.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use harness_core::workspace::{Author, Change, Checkpoint, Interval};
use serde::{Deserialize, Serialize};

use crate::folder::{
    Folder, checksum,
    uncounted::{Note, Version},
};

/// The line that says that all of a command's processes have ended. A process that outlives the harness adds it.
pub const STOPPED: &[u8] = b"\"Stopped\"\n";
/// The folder of the store that holds a folder of logs for each run.
pub(in crate::folder) const LOGS: &str = "commands";

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    Began(Checkpoint),
    /// A command is about to start.
    Started,
    /// Its writes will be seen.
    Watched,
    /// A write may have been missed.
    Blind,
    /// All its processes have ended.
    Stopped,
    /// It is about to change a path that is as someone else left it.
    Touched {
        path: String,
        version: Option<String>,
        stamp: Stamp,
    },
    /// It is about to change a path that is as it left it.
    Again(String),
    /// It has finished with a path.
    Left(String, Stamp),
    /// Every change at or below this path is attributed to it.
    Claimed(String),
    /// It is about to change a path that checkpoints leave out, or may come to.
    Uncounted(Note),
    /// It is about to change a file that has several hard links.
    Linked(Identity),
    Ended {
        to: Checkpoint,
        found: Vec<(Change, Author)>,
    },
}

/// A file's inode and, since inodes are reused, its creation time.
pub(in crate::folder) type Identity = (u64, u64);

/// Enough of what is at a path to notice a write. It is all zeros if nothing is there.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::folder) struct Stamp(pub(in crate::folder) Identity, u32, u64, (i64, i64));

impl Stamp {
    pub(in crate::folder) fn of(found: &fs::Metadata) -> Self {
        let born = found
            .created()
            .ok()
            .and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok());
        let identity = (found.ino(), born.unwrap_or_default().as_nanos() as u64);
        let (size, written) = if found.is_file() {
            (found.size(), (found.mtime(), found.mtime_nsec()))
        } else {
            Default::default()
        };
        Self(identity, found.mode(), size, written)
    }
}

pub(super) struct Touch {
    pub(super) version: Option<String>,
    pub(super) found: Stamp,
    pub(super) left: Option<Stamp>,
}

/// The entries of one watch, folded together.
#[derive(Default)]
pub(super) struct Window {
    pub(super) from: Checkpoint,
    pub(super) touched: HashMap<String, Touch>,
    pub(super) claimed: HashSet<String>,
    /// The paths in build directories, and what was there.
    pub(super) uncounted: HashMap<String, Option<Version>>,
    pub(super) linked: HashSet<Identity>,
    pub(super) ended: Option<(Checkpoint, Vec<(Change, Author)>)>,
    /// The file system's time at the log's last line.
    pub(super) last_written: (i64, i64),
    started: u32,
    watched: u32,
    stopped: u32,
    blind: bool,
}

impl Window {
    pub(super) fn is_blind(&self) -> bool {
        self.blind || self.watched != self.started
    }

    /// Whether the log reaches to the end of every command.
    pub(super) fn is_whole(&self) -> bool {
        self.stopped >= self.watched
    }

    fn take(&mut self, entry: Entry) {
        match entry {
            Entry::Started => {
                self.started += 1;
                self.ended = None;
            }
            Entry::Watched => self.watched += 1,
            Entry::Stopped => self.stopped += 1,
            // Commands that run in parallel would each take the other's writes for a person's.
            Entry::Began(_) | Entry::Blind => self.blind = true,
            Entry::Touched {
                path,
                version,
                stamp,
            } => {
                self.touched.insert(
                    path,
                    Touch {
                        version,
                        found: stamp,
                        left: None,
                    },
                );
            }
            Entry::Again(path) => self
                .touched
                .get_mut(&path)
                .into_iter()
                .for_each(|touch| touch.left = None),
            Entry::Left(path, left) => self
                .touched
                .get_mut(&path)
                .into_iter()
                .for_each(|touch| touch.left = Some(left)),
            Entry::Claimed(path) => drop(self.claimed.insert(path)),
            Entry::Uncounted(note) => _ = self.uncounted.entry(note.path).or_insert(note.before),
            Entry::Linked(identity) => drop(self.linked.insert(identity)),
            Entry::Ended { to, found } => self.ended = Some((to, found)),
        }
    }
}

pub(in crate::folder) fn folder_name(nonce: &str) -> String {
    checksum(nonce.as_bytes())
}

pub(in crate::folder) fn path(folder: &Folder, interval: &Interval) -> PathBuf {
    folder
        .0
        .store
        .dir
        .join(LOGS)
        .join(folder_name(&interval.nonce))
        .join(interval.number.to_string())
}

/// Opens an interval's log to add to it. The run's earlier ones go, since its journal has their outcome.
pub(super) fn open(folder: &Folder, interval: &Interval) -> io::Result<File> {
    let own = path(folder, interval);
    for log in fs::read_dir(
        folder
            .0
            .store
            .part(&format!("{LOGS}/{}", folder_name(&interval.nonce)))?,
    )? {
        Some(log?.path())
            .filter(|log| *log != own)
            .map(fs::remove_file);
    }
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(own)
}

pub(super) fn read(log: &Path) -> io::Result<Vec<Window>> {
    let (lines, about) = match fs::read(log) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        lines => (lines?, log.metadata()?),
    };
    Ok(windows(&lines, (about.ctime(), about.ctime_nsec())))
}

/// The notes on paths that do not count, and the file system's time at the log's last line.
pub(in crate::folder) fn notes(log: &Path) -> io::Result<(Vec<Note>, (i64, i64))> {
    let (lines, about) = match fs::read(log) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
        lines => (lines?, log.metadata()?),
    };
    let note = |line| match serde_json::from_slice(line) {
        Ok(Entry::Uncounted(note)) => Some(note),
        _ => None,
    };
    let lines = lines.split(|byte| *byte == b'\n');
    let notes = lines.filter(|line| line.starts_with(b"{\"Uncounted\""));
    let last_written = (about.ctime(), about.ctime_nsec());
    Ok((notes.filter_map(note).collect(), last_written))
}

/// A line that is torn or damaged leaves its window blind.
pub(super) fn windows(lines: &[u8], last_written: (i64, i64)) -> Vec<Window> {
    let mut windows = Vec::<Window>::new();
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        match (
            serde_json::from_slice(line).unwrap_or(Entry::Blind),
            windows.last_mut(),
        ) {
            (Entry::Began(from), None | Some(Window { ended: Some(_), .. })) => {
                windows.push(Window {
                    from,
                    last_written,
                    ..Window::default()
                });
            }
            (entry, Some(window)) => window.take(entry),
            (_, None) => {}
        }
    }
    windows
}

/// Waits up to two seconds for the log to be complete, since just after a crash the command may still be being killed.
pub(super) fn read_when_quiet(log: &Path) -> io::Result<Vec<Window>> {
    for _ in 0..40 {
        match read(log)? {
            windows
                if windows
                    .iter()
                    .all(|window| window.ended.is_some() || window.is_whole()) =>
            {
                return Ok(windows);
            }
            _ => std::thread::sleep(Duration::from_millis(50)),
        }
    }
    read(log)
}

/// The states and the versions of files that a log names.
pub(in crate::folder) fn needs(log: &Path) -> io::Result<(Vec<Checkpoint>, Vec<String>)> {
    let mut states = Vec::new();
    let mut versions = Vec::new();
    for window in read(log)? {
        states.extend(
            window
                .ended
                .map(|(to, _)| to)
                .into_iter()
                .chain([window.from]),
        );
        versions.extend(
            window
                .touched
                .into_values()
                .filter_map(|touch| touch.version),
        );
    }
    Ok((states, versions))
}
