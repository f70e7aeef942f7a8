//! The undo record: an append-only file of JSON lines beside the plan.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Edit, plan::invalid};
use crate::folder::directory_of;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Resource(String),
    /// Durable before the item is written.
    Intent(Edit),
    /// The resource stored something other than what it was given.
    Stored(Edit),
    /// The item is written and has passed its checks.
    Done(String),
    /// Durable before the item is put back, so that it no longer counts as done.
    Undoing(String),
    /// The item holds nothing of ours: it was never written, or was put back.
    Clear(String),
}

pub(super) struct Entry {
    pub(super) planned: Edit,
    stored: Option<Edit>,
    pub(super) done: bool,
    pub(super) order: usize,
}

impl Entry {
    pub(super) fn edit(&self) -> &Edit {
        self.stored.as_ref().unwrap_or(&self.planned)
    }
}

pub(super) struct Record {
    path: PathBuf,
    /// Locked, or `None` in a trial.
    file: Option<File>,
    resource: Option<String>,
    lines: usize,
    /// The items that hold, or may hold, an edit of ours.
    pub(super) entries: BTreeMap<String, Entry>,
}

impl Record {
    pub(super) fn path(plan: &Path) -> PathBuf {
        plan.with_added_extension("undo")
    }

    fn empty(plan: &Path) -> Self {
        Self {
            path: Self::path(plan),
            file: None,
            resource: None,
            lines: 0,
            entries: BTreeMap::new(),
        }
    }

    /// Reads the record, if there is one, and writes nothing.
    pub(super) fn read(plan: &Path, resource: &str) -> Result<Self> {
        let mut record = Self::empty(plan);
        match File::open(&record.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => _ = record.load(&opened.map_err(|error| record.failed(error))?, resource)?,
        }
        Ok(record)
    }

    /// Opens or makes the record, and becomes its one writer.
    pub(super) async fn lock(plan: &Path, resource: &str) -> Result<Self> {
        let mut record = Self::empty(plan);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&record.path);
        let file = file.map_err(|error| record.failed(error))?;
        // The lock of work that was just cancelled can linger for a moment.
        let mut attempts = 0..20;
        while let Err(error) = file.try_lock() {
            if attempts.next().is_none() {
                return Err(record.failed(format!(
                    "the plan is being applied or undone elsewhere ({error})"
                )));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let whole = record.load(&file, resource)?;
        file.set_len(whole)
            .and_then(|()| File::open(directory_of(plan))?.sync_all())
            .map_err(|e| record.failed(e))?;
        record.file = Some(file);
        if record.resource.is_none() {
            record.add(Line::Resource(resource.into()))?;
        }
        Ok(record)
    }

    /// Returns the length of the whole lines. A crash may have left part of one more.
    fn load(&mut self, mut file: &File, resource: &str) -> Result<u64> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .map_err(|error| self.failed(error))?;
        bytes.truncate(
            bytes
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |at| at + 1),
        );
        for line in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            self.fold(line.map_err(|error| {
                invalid(&self.path, format!("the undo record is damaged: {error}"))
            })?);
        }
        match &self.resource {
            Some(other) if other != resource => Err(invalid(
                &self.path,
                format!("it is for {other}, not {resource}"),
            )),
            _ => Ok(bytes.len() as u64),
        }
    }

    fn fold(&mut self, line: Line) {
        self.lines += 1;
        match line {
            Line::Resource(name) => self.resource = Some(name),
            Line::Intent(planned) => {
                self.entries.insert(
                    planned.id.clone(),
                    Entry {
                        planned,
                        stored: None,
                        done: false,
                        order: self.lines,
                    },
                );
            }
            Line::Stored(edit) => {
                _ = self
                    .entries
                    .entry(edit.id.clone())
                    .and_modify(|entry| entry.stored = Some(edit))
            }
            Line::Done(id) => _ = self.entries.entry(id).and_modify(|entry| entry.done = true),
            Line::Undoing(id) => {
                _ = self
                    .entries
                    .entry(id)
                    .and_modify(|entry| entry.done = false)
            }
            Line::Clear(id) => _ = self.entries.remove(&id),
        }
    }

    pub(super) fn add(&mut self, line: Line) -> Result<()> {
        if let Some(mut file) = self.file.as_ref() {
            let json = serde_json::to_string(&line).map_err(|error| self.failed(error))? + "\n";
            file.write_all(json.as_bytes())
                .map_err(|error| self.failed(error))?;
        }
        self.fold(line);
        Ok(())
    }

    /// Makes every item one that must be looked at before it counts as done.
    pub(super) fn mark_all_in_doubt(&mut self) -> Result<()> {
        let done: Vec<_> = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.done)
            .map(|(id, _)| id.clone())
            .collect();
        done.into_iter()
            .try_for_each(|id| self.add(Line::Undoing(id)))
    }

    pub(super) async fn sync(&self) -> Result<()> {
        let Some(file) = self.file.as_ref().map(File::try_clone) else {
            return Ok(());
        };
        let synced = tokio::task::spawn_blocking(move || file?.sync_data()).await;
        synced
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| self.failed(error))
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::Environment(format!("{}: {error}", self.path.display()))
    }
}
