//! Makes what commands do in build directories undoable, although checkpoints leave those directories out.
//!
//! Before a command removes or overwrites a file there, its [`Keeper`] puts the [original](originals) aside and the
//! write log notes the path. Afterwards the notes become a record of each path before and after, which the journal
//! names. Nothing is hashed, and only a file that is overwritten in place is copied.

mod keeper;
mod originals;
mod restore;
mod version;

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use harness_core::workspace::Interval;
use serde::{Deserialize, Serialize};

use super::{Folder, authors::log, disk, invalid, parents, with_path};
pub(super) use {
    keeper::{Keeper, Note, Products},
    version::Version,
};

/// The directory of the store that holds the records.
const RECORDS: &str = "uncounted";

/// What one call or check did to one path.
#[derive(Serialize, Deserialize)]
struct Step {
    path: String,
    before: Option<Version>,
    after: Option<Version>,
}

impl Folder {
    /// Turns the notes in an interval's log into a record, and returns its name if anything changed.
    pub(super) fn record_uncounted(&self, interval: &Interval) -> io::Result<Option<String>> {
        let (notes, last_written) = log::notes(&log::path(self, interval))?;
        if notes.is_empty() || self.origin().is_some() {
            return Ok(None);
        }
        let name = format!("{}-{}", log::folder_name(&interval.nonce), interval.number);
        let record = self.0.store.part(RECORDS)?.join(&name);
        if record.exists() {
            return Ok(Some(name));
        }
        let mut directories = HashMap::new();
        let mut counts = |path: &str| {
            *directories
                .entry(path.to_owned())
                .or_insert_with(|| self.counts_directory(path))
        };
        let mut seen = HashSet::new();
        let mut unneeded = HashSet::new();
        let mut steps = Vec::new();
        for note in notes {
            let found = self.metadata(&note.path);
            let is_directory = found.as_ref().is_some_and(fs::Metadata::is_dir);
            // The log ends when the last command has. After a crash, much may have happened since.
            let is_later = found.as_ref().is_some_and(|found| {
                !is_directory && (found.ctime(), found.ctime_nsec()) > last_written
            });
            let after = found.as_ref().and_then(Version::of);
            let is_in_checkpoint = note.before.is_none()
                && parents(&note.path).all(&mut counts)
                && (!is_directory || counts(&note.path));
            if !seen.insert(note.path.clone()) || is_in_checkpoint {
                continue;
            }
            if note.before == after {
                unneeded.extend(after.filter(|_| note.is_new_link));
            } else if note.before.is_some() || !is_later {
                steps.push(Step {
                    path: note.path,
                    before: note.before,
                    after: after.filter(|_| !is_later),
                });
            }
        }
        let originals: HashSet<_> = steps.iter().filter_map(|step| step.before).collect();
        // The command tried to remove these and failed, as on a read-only mount.
        for version in unneeded.difference(&originals) {
            self.originals().release(version);
        }
        if steps.is_empty() {
            return Ok(None);
        }
        let made = steps
            .iter()
            .filter_map(|step| Some((step.after?, step.before)));
        let made = made.filter(|(version, _)| !originals.contains(version));
        self.0.store.products.add(&interval.nonce, made);
        let staging = self.0.store.part("staged")?;
        disk::write_durably(&serde_json::to_vec(&steps)?, &staging, &record)?;
        Ok(Some(name))
    }

    fn record_path_of(&self, name: &str) -> io::Result<PathBuf> {
        if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            Ok(self.0.store.dir.join(RECORDS).join(name))
        } else {
            Err(invalid(format!("{name:?} is not the name of a record")))
        }
    }

    /// Removes the records that are old and not `needed`, and the originals that no remaining record or log names.
    /// It returns the size of those.
    pub(super) fn prune_uncounted(
        &self,
        needed: &HashSet<String>,
        mut versions: Vec<Version>,
        is_old: impl Fn(&Path) -> bool,
    ) -> io::Result<u64> {
        for record in disk::children(&self.0.store.part(RECORDS)?)? {
            let name = record.file_name().unwrap_or_default().to_string_lossy();
            if is_old(&record) && !needed.contains(&*name) {
                fs::remove_file(&record)?;
                continue;
            }
            for step in read(&record)? {
                versions.extend(step.before.into_iter().chain(step.after));
            }
        }
        self.originals().keep_only(&versions)
    }
}

fn read(record: &Path) -> io::Result<Vec<Step>> {
    let bytes = fs::read(record).map_err(with_path(record.display()))?;
    serde_json::from_slice(&bytes).map_err(with_path(record.display()))
}
