//! What one call has done to git, kept on disk for its approval and its undo.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use harness_core::{Context, workspace::Change};
use serde::{Deserialize, Serialize};

use super::transition::Transition;
use crate::folder::{checksum, write_durably};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// In the order in which they were made, or are about to be.
    made: Vec<Transition>,
    /// These wait for a person's approval.
    pub(crate) held: Vec<Transition>,
    /// How many were made before the approval, once it has been given.
    before_approval: Option<usize>,
    #[serde(skip)]
    file: PathBuf,
}

impl Record {
    pub(crate) fn new(workspace: &Path, key: &str) -> Self {
        Self {
            file: super::directory(workspace)
                .join("undo")
                .join(checksum(key.as_bytes())),
            ..Self::default()
        }
    }

    pub(crate) fn load(workspace: &Path, key: &str) -> io::Result<Self> {
        let file = Self::new(workspace, key).file;
        let bytes = fs::read(&file).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("its record in .harness/git cannot be read: {error}"),
            )
        })?;
        let mut record = Self {
            file,
            ..serde_json::from_slice(&bytes)?
        };
        // The workspace may have been moved since.
        for transition in record.made.iter_mut().chain(&mut record.held) {
            let repository = &mut transition.repository;
            let old = std::mem::replace(&mut repository.workspace, workspace.into());
            for path in [&mut repository.root, &mut repository.common] {
                if let Ok(inside) = path.strip_prefix(&old) {
                    *path = workspace.iter().chain(inside).collect();
                }
            }
        }
        Ok(record)
    }

    pub(crate) fn save(&self) -> io::Result<()> {
        let directory = crate::folder::directory_of(&self.file);
        crate::folder::create_private_dir(directory)?;
        write_durably(&serde_json::to_vec(self)?, directory, &self.file)
    }

    fn pack(&self, at: usize) -> PathBuf {
        self.file.with_extension(format!("{at}.pack"))
    }

    /// Adds a transition that is about to be made, unless the repository is no longer as it expects.
    pub(crate) fn add(&mut self, mut transition: Transition) -> io::Result<()> {
        if !transition.is_empty() {
            crate::folder::create_private_dir(crate::folder::directory_of(&self.file))?;
            transition.prepare(&self.pack(self.made.len()))?;
            self.made.push(transition);
        }
        Ok(())
    }

    /// Returns the held transitions, to be [added](Self::add) in place of those of an interrupted attempt.
    pub(crate) fn approve(&mut self) -> Vec<Transition> {
        let before = *self.before_approval.get_or_insert(self.made.len());
        self.made.truncate(before);
        self.held.clone()
    }

    pub(crate) fn summary(&self) -> Vec<Change> {
        self.made.iter().flat_map(Transition::summary).collect()
    }

    /// Makes the transitions that were just added. One that fails is emptied, and its error is returned.
    pub(crate) fn apply(&mut self) -> Vec<io::Error> {
        let mut errors = Vec::new();
        for transition in self.made.iter_mut().skip(self.before_approval.unwrap_or(0)) {
            if let Err(error) = transition.apply() {
                *transition = Transition::new(transition.repository.clone());
                errors.push(error);
            }
        }
        errors
    }

    pub(crate) fn undo(&self, cx: &Context) -> io::Result<()> {
        let refs = self.made.iter().flat_map(|transition| &transition.refs);
        let own: BTreeSet<_> = refs.map(|change| &change.path).collect();
        let made = self.made.iter().enumerate().rev();
        made.filter(|(_, transition)| !transition.is_empty())
            .try_for_each(|(at, transition)| {
                transition.check_unstashing(cx)?;
                transition.undo(&own, &self.pack(at))
            })
    }
}
