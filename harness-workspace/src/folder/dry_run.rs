//! The copy in which a dry run works. It is made at the run's first checkpoint, and made again from its
//! latest one if the system has cleared its temporary files.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use blake3::Hash;
use harness_core::RunId;
use serde::{Deserialize, Serialize};

use super::{Folder, Inner, checksum, disk, invalid, tree, with_path};

/// Begins the name of the private directory that holds a dry run's copy.
pub(super) const PREFIX: &str = "harness-dry-";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) run: RunId,
    /// The private folder that holds the copy.
    pub(super) place: PathBuf,
    /// The copy's name in it, which stays if the real folder is renamed.
    #[serde(default)]
    name: Option<String>,
    pub(super) state: String,
    applied: bool,
}

impl Folder {
    /// The copy of this folder in which dry run `run` works, for setting it up before the run starts.
    /// It takes [`plan::dry_run`](crate::plan::dry_run) to keep a run inside its copy.
    pub fn dry_run(&self, run: &RunId) -> io::Result<Folder> {
        let root = match self.record(run)? {
            Some(Record {
                place,
                name: Some(name),
                ..
            }) => place.join(name),
            Some(record) => self.place_in(&record.place),
            None => self.place_in(
                &std::env::temp_dir()
                    .canonicalize()?
                    .join(format!("{PREFIX}{}", disk::unique()?)),
            ),
        };
        Ok(Inner {
            dry: Some(run.clone()),
            ..self.copy_at(root)
        }
        .into())
    }

    /// Where a run works: in its copy if it is a dry run whose plan has not been applied, and otherwise here.
    /// [`plan::real_run`](crate::plan::real_run) places each run of a harness so.
    pub fn for_run(&self, run: &RunId) -> io::Result<Folder> {
        match self.record(run)? {
            None => Ok(self.clone()),
            Some(Record { applied: false, .. }) => self.dry_run(run),
            Some(_) => Ok(Inner {
                dry: Some(run.clone()),
                origin: None,
                ..self.copy_at(self.root().into())
            }
            .into()),
        }
    }

    /// Removes the copy that was prepared for a dry run that never started, so that its id is free again.
    pub fn discard_dry_run(&self, run: &RunId) -> io::Result<()> {
        let Some(record) = self.record(run)? else {
            return Ok(());
        };
        record
            .remove_copy()
            .and_then(|()| fs::remove_file(self.record_path(run)))
    }

    /// Whether this is a dry run's copy.
    pub fn is_dry_run(&self) -> bool {
        self.0.dry.is_some() && self.0.origin.is_some()
    }

    fn record_path(&self, run: &RunId) -> PathBuf {
        self.0
            .store
            .dir
            .join("dry")
            .join(checksum(run.as_str().as_bytes()))
    }

    fn record(&self, run: &RunId) -> io::Result<Option<Record>> {
        match Record::read(&self.record_path(run)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            record => record.map(Some),
        }
    }

    fn keep(&self, record: &Record) -> io::Result<()> {
        self.0.store.part("dry")?;
        disk::write_durably(
            &serde_json::to_vec(record)?,
            &self.0.store.part("staged")?,
            &self.record_path(&record.run),
        )
    }

    /// From now on the run works, and is undone, in the real folder.
    pub(crate) fn mark_applied(&self, run: &RunId) -> io::Result<()> {
        self.record(run)?.map_or(Ok(()), |record| {
            self.keep(&Record {
                applied: true,
                ..record
            })
        })
    }

    /// Frees the copy of a run that was applied. If it is asked for again, it is made from its latest checkpoint.
    pub(crate) fn remove_copy_of(&self, run: &RunId) -> io::Result<()> {
        self.record(run)?
            .map_or(Ok(()), |record| record.remove_copy())
    }

    /// Takes a checkpoint. For a dry run, it first creates the copy if that is missing, and then records the new state.
    pub(super) fn save(&self) -> io::Result<Hash> {
        let (Some(run), Some(origin), Some(place)) =
            (&self.0.dry, self.origin(), self.root().parent())
        else {
            return self.save_state();
        };
        let record = self.record(run)?;
        let last = record
            .as_ref()
            .map(|record| tree::hash(&record.state))
            .transpose()?;
        match DirBuilder::new().mode(0o700).create(place) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && is_ours(place) => {}
            made => made.map_err(with_path(place.display()))?,
        }
        if !self.root().exists() {
            // The copy is renamed into place when it is complete. A partial one would look as if files had been deleted.
            let partial = tempfile::tempdir_in(place)?;
            fs::rename(
                origin.copy_into(
                    last.map_or_else(|| origin.save_state(), Ok)?,
                    partial.path(),
                )?,
                self.root(),
            )?;
        }
        let state = self.save_state()?;
        if last != Some(state) {
            let applied = record.is_some_and(|record| record.applied);
            let name = self
                .root()
                .file_name()
                .and_then(|name| name.to_str())
                .map(String::from);
            self.keep(&Record {
                run: run.clone(),
                place: place.into(),
                name,
                state: state.to_string(),
                applied,
            })?;
        }
        Ok(state)
    }
}

fn is_ours(place: &Path) -> bool {
    place
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
}

impl Record {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let record: Self =
            serde_json::from_slice(&fs::read(path)?).map_err(with_path(path.display()))?;
        let is_a_copy = record
            .place
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        let is_inside = record
            .name
            .as_deref()
            .is_none_or(|name| Path::new(name).file_name() == Some(name.as_ref()));
        if is_a_copy && is_inside {
            Ok(record)
        } else {
            Err(invalid(format!("{} is damaged", path.display())))
        }
    }

    pub(super) fn remove_copy(&self) -> io::Result<()> {
        if is_ours(&self.place) {
            fs::remove_dir_all(&self.place).map_err(with_path(self.place.display()))
        } else {
            Ok(())
        }
    }
}
