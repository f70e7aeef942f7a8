//! Long-term memory: what an agent learnt, for the runs that come after.

mod edits;
mod note;
mod ranking;
mod recall;
mod settings;
mod tools;

use std::{path::Path, sync::Arc};

use harness_core::Result;

pub use note::{Note, NoteKind};
pub use recall::{Recalled, SearchMethod};
pub use settings::MemorySettings;

use crate::{Embedder, knowledge::KnowledgeDb};

/// A project's facts, decisions and lessons, in a SQLite file or in PostgreSQL. Cheap to clone.
///
/// Added to a harness, it gives the agent the tools `remember`, `recall` and `forget`, and shows it the most
/// relevant notes at the start of each run.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
/// use harness_memory::Memory;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("memory.db");
///
/// let memory = Memory::open(&path)?;
/// memory.remember("Releases go out on Tuesdays").await?;
///
/// let model = Scripted::new(["On Tuesday."]);
/// Harness::builder(model.clone()).with(memory).build()?.run("When is the next release?").await?;
/// assert!(model.requests()[0].messages[0].text().contains("Tuesdays"));
/// # Ok(()) }
/// ```
///
/// # Notes
///
/// | Tool | What it does |
/// |---|---|
/// | `remember {text, kind, reason, replaces}` | Keeps a `fact`, a `decision` with its reason, or a `lesson`. `replaces` corrects a note. |
/// | `recall {query}` | Returns the five best notes. |
/// | `forget {id}` | Removes a note. |
///
/// - A run starts with the five notes that best match its objective and inputs. Spare places go to pinned notes, then
///   to those lately useful. They are quoted and dated, marked as notes and not instructions, and never in the system
///   prompt.
/// - Each note has its source run and time. Secrets are masked before a tool stores or embeds any text.
/// - Notes that differ only in case, spacing, Unicode form or a final stop merge. Notes that are merely alike do not,
///   since "50 connections" is not "60 connections": the agent is shown the older one and can forget it.
/// - At the cap, a new note takes the place of the least recently useful. A note is useful when it is written, repeated
///   or recalled. One write evicts one note at most, so lowering the cap deletes nothing.
/// - Only a person or the application can pin a note. No tool and no eviction touches a pinned one.
/// - `harness.undo(run)` takes a run's notes back, and restores what it corrected, forgot or evicted.
///
/// # Recall
///
/// Search by text needs no set-up. It is BM25 over each word's first three letters and its runs of four, and over pairs
/// of characters in Chinese, Japanese, Korean, Thai, Lao, Khmer, Burmese and Tibetan. Case and accents are ignored. It
/// finds other forms of a word, and no synonyms.
///
/// With an embedder, recall is hybrid: the text score and the cosine are each scaled from 0 to 1 and added. Notes are
/// embedded when they are next searched, and again after a change of model. If the embedder fails, recall goes on by
/// text and says so.
///
/// A search reads a query's first 4,000 bytes.
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("Memory({db:?})")]
pub struct Memory {
    db: KnowledgeDb,
    cap: u32,
    shown: usize,
    embedder: Option<Arc<dyn Embedder>>,
}

impl Memory {
    /// Opens the memory at `path`, which [`Tasks`](crate::Tasks) may share. A missing file is made, readable by its
    /// owner alone. One that is damaged, foreign or from a newer version is an error, and is left as it was.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        KnowledgeDb::open(path.as_ref()).map(Self::new)
    }

    /// The memory in the store's database, which every machine that uses it shares.
    #[cfg(feature = "postgres")]
    pub fn on(store: &crate::PostgresStore) -> Self {
        Self::new(KnowledgeDb::on(store))
    }

    fn new(db: KnowledgeDb) -> Self {
        let MemorySettings { cap, shown, .. } = MemorySettings::default();
        Self {
            db,
            cap,
            shown,
            embedder: None,
        }
    }

    /// How many notes each scope keeps: 100 by default, and at least 1. At the cap, a new note takes the place of
    /// the least recently useful one that is not pinned.
    pub fn cap(self, notes: u32) -> Self {
        Self {
            cap: notes.max(1),
            ..self
        }
    }

    /// How many notes a run is shown at its start. The default is 5.
    pub fn shown(self, notes: usize) -> Self {
        Self {
            shown: notes,
            ..self
        }
    }

    /// Makes recall hybrid: by meaning as well as by text.
    pub fn embedder(self, embedder: impl Embedder) -> Self {
        Self {
            embedder: Some(Arc::new(embedder)),
            ..self
        }
    }

    /// The notes that the runs of [a scoped harness](harness_core::Harness::scoped) have. No two scopes share any,
    /// and none shares those that have no scope.
    pub fn scoped(&self, scope: &str) -> Self {
        Self {
            db: self.db.scoped(scope),
            ..self.clone()
        }
    }

    /// Stores a note, or merges it with one that says the same, and returns it as stored.
    ///
    /// # Errors
    /// If the note is empty or too long, a decision has no reason, or every note at the cap is pinned.
    pub async fn remember(&self, note: impl Into<Note>) -> Result<Note> {
        let note = note.into();
        Ok(self
            .remember_all([note.clone()])
            .await?
            .pop()
            .unwrap_or(note))
    }

    /// Stores many notes in one write, or none of them.
    pub async fn remember_all(
        &self,
        notes: impl IntoIterator<Item = impl Into<Note>>,
    ) -> Result<Vec<Note>> {
        let notes: Vec<Note> = notes.into_iter().map(Into::into).collect();
        let cap = self.cap;
        let store = self.db.write(move |tx| {
            let mut count = tx.count_notes()?;
            let mut stored = Vec::new();
            for note in notes {
                stored.extend(
                    tx.add_note(note, &mut count, cap)?
                        .into_iter()
                        .filter_map(|edit| edit.after),
                );
            }
            Ok(stored)
        });
        store.await
    }

    /// Puts `note` in the place of note `id`, which stays pinned if it was.
    pub async fn correct(&self, id: u32, note: impl Into<Note>) -> Result<()> {
        let note = note.into();
        self.db
            .write(move |tx| tx.correct_note(tx.require_note(id)?, note).map(drop))
            .await
    }

    /// Removes a note, pinned or not.
    pub async fn forget(&self, id: u32) -> Result<()> {
        self.db
            .write(move |tx| tx.replace(Some(tx.require_note(id)?), None).map(drop))
            .await
    }

    /// Pins a note, or unpins it. No tool can do either.
    pub async fn pin(&self, id: u32, pinned: bool) -> Result<()> {
        let pin = self.db.write(move |tx| {
            let note = tx.require_note(id)?;
            tx.replace(Some(note.clone()), Some(Note { pinned, ..note }))
                .map(drop)
        });
        pin.await
    }

    /// Every note: the pinned ones, then the most recently useful.
    pub async fn notes(&self) -> Result<Vec<Note>> {
        self.first_notes(u32::MAX).await
    }

    async fn first_notes(&self, limit: u32) -> Result<Vec<Note>> {
        let sql = "SELECT note FROM notes WHERE scope = ? ORDER BY pinned DESC, used DESC LIMIT ?";
        self.db
            .read(move |tx| tx.values(sql, &[&tx.scope, &limit]))
            .await
    }
}
