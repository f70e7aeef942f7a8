use std::path::{Path, PathBuf};

use harness_core::{Error, Result};
use serde::Deserialize;

use super::Memory;
use crate::{embed::EmbedderSettings, knowledge::file};

/// [`Memory`] as a settings file describes it: `path`, [`cap`](Memory::cap), [`shown`](Memory::shown) and
/// [`embedder`](Memory::embedder).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    /// A file, from the project's root. Without one it is `.harness/memory.db`, or the store if that is PostgreSQL.
    pub path: Option<PathBuf>,
    pub(super) cap: u32,
    pub(super) shown: usize,
    embedder: Option<EmbedderSettings>,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            path: None,
            cap: 100,
            shown: 5,
            embedder: None,
        }
    }
}

impl MemorySettings {
    /// Opens the memory of the project at `root`, and loads its embedder.
    pub async fn open(&self, root: impl AsRef<Path>) -> Result<Memory> {
        self.apply(Memory::open(self.file(&root))?, root).await
    }

    /// The path of the file that [`open`](Self::open) uses for the project at `root`.
    pub fn file(&self, root: impl AsRef<Path>) -> PathBuf {
        file(root.as_ref(), self.path.as_deref())
    }

    /// Applies every setting but `path` to a memory that is already open, such as one in PostgreSQL, and loads the
    /// embedder. A local embedder's folder is relative to `root`.
    pub async fn apply(&self, memory: Memory, root: impl AsRef<Path>) -> Result<Memory> {
        if self.cap == 0 {
            return Err(Error::Invalid(
                "the memory's `cap` must be at least 1".into(),
            ));
        }
        let embedder = match &self.embedder {
            Some(settings) => Some(settings.open(root.as_ref()).await?),
            None => None,
        };
        Ok(Memory {
            embedder,
            ..memory.cap(self.cap).shown(self.shown)
        })
    }
}
