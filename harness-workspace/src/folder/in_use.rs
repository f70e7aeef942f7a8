//! Finds the files that an undo must not replace, since a process would go on writing to the old ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::Duration,
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::Folder;

/// SQLite keeps a database in several files, and putting back only some of them would corrupt it.
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
/// A process that is being started holds its parent's files for a moment.
const SECOND_LOOK: Duration = Duration::from_millis(100);

impl Folder {
    /// Those of `paths` that a process has open for writing, or that belong to a database which one has.
    pub(super) fn open_elsewhere<'a>(
        &self,
        paths: impl Iterator<Item = &'a str>,
    ) -> BTreeSet<String> {
        let mut databases = BTreeMap::<_, Vec<_>>::new();
        for path in paths {
            let main = COMPANIONS.iter().find_map(|end| path.strip_suffix(end));
            databases
                .entry(main.unwrap_or(path))
                .or_default()
                .push(path);
        }
        let is_open = |main: &str| {
            self.is_open(main)
                || COMPANIONS
                    .iter()
                    .any(|end| self.is_open(&format!("{main}{end}")))
        };
        databases.retain(|main, _| is_open(main));
        if !databases.is_empty() {
            thread::sleep(SECOND_LOOK);
            databases.retain(|main, _| is_open(main));
        }
        databases
            .into_values()
            .flatten()
            .map(String::from)
            .collect()
    }

    /// Where the system will not say who has a file open, a lock on it shows that someone has.
    fn is_open(&self, path: &str) -> bool {
        self.has_writer(path).unwrap_or_else(|| {
            let Ok(Some(file)) = self.open_file(path) else {
                return false;
            };
            let whole = Flock::from(FlockType::WriteLock);
            fcntl_getlk(file, &whole).is_ok_and(|blocker| blocker.is_some())
        })
    }
}
