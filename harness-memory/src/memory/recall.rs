//! Finding notes, and keeping their vectors up to date.

use std::time::Duration;

use harness_core::{Error, Result};

use super::{Memory, Note, ranking::quantize};
use crate::Embedder;

const BATCH: u32 = 32;
/// How many batches of waiting notes one search embeds.
const BATCHES_IN_A_SEARCH: usize = 8;
const QUERY_BYTES: usize = 4000;
/// Recall goes on without vectors after this long, well inside a tool's timeout.
const EMBEDDING_TIMEOUT: Duration = Duration::from_secs(40);

/// A way to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchMethod {
    /// By the parts of words that query and note share.
    Text,
    /// By meaning. It needs an [`Embedder`].
    Vectors,
    /// By both. It needs an [`Embedder`].
    Hybrid,
}

/// What [`Memory::recall`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recalled {
    /// The notes, most relevant first.
    pub notes: Vec<Note>,
    /// Why the search was by text alone, if there is an embedder and it failed.
    pub embedder_failed: Option<String>,
}

impl Memory {
    /// Finds up to `limit` notes as an agent does: hybrid with a working embedder, otherwise by text.
    /// They count as useful, which keeps them from eviction.
    pub async fn recall(&self, query: &str, limit: usize) -> Result<Recalled> {
        let method = if self.embedder.is_some() {
            SearchMethod::Hybrid
        } else {
            SearchMethod::Text
        };
        let found =
            tokio::time::timeout(EMBEDDING_TIMEOUT, self.search(query, method, limit)).await;
        let (notes, embedder_failed) =
            match found.unwrap_or(Err(Error::Environment("the search took too long".into()))) {
                Err(Error::Environment(why)) => (
                    self.search(query, SearchMethod::Text, limit).await?,
                    Some(why),
                ),
                found => (found?, None),
            };
        let ids: Vec<_> = notes.iter().rev().map(|note| note.id).collect();
        self.db
            .write(move |tx| ids.into_iter().try_for_each(|id| tx.touch(id)))
            .await?;
        Ok(Recalled {
            notes,
            embedder_failed,
        })
    }

    /// Finds up to `limit` notes in one way, without counting them as useful. Only the query's first 4,000 bytes count.
    pub async fn search(
        &self,
        query: &str,
        method: SearchMethod,
        limit: usize,
    ) -> Result<Vec<Note>> {
        let query = query[..query.floor_char_boundary(QUERY_BYTES)]
            .trim()
            .to_owned();
        let mut vector = None;
        if method != SearchMethod::Text && !query.is_empty() {
            self.embed_batches(BATCHES_IN_A_SEARCH).await?;
            let embedder = self.require_embedder()?;
            vector = embed(embedder, std::slice::from_ref(&query))
                .await?
                .pop()
                .map(|found| (embedder.name(), found));
        }
        let text = (method != SearchMethod::Vectors).then_some(query);
        self.db
            .read(move |tx| tx.rank(text.as_deref(), vector, limit))
            .await
    }

    /// Embeds every note that has no vector from this embedder. A search does so for 256 notes by itself,
    /// so this is needed only after a large import or a change of model.
    pub async fn embed_all(&self) -> Result<()> {
        self.embed_batches(usize::MAX).await
    }

    fn require_embedder(&self) -> Result<&dyn Embedder> {
        self.embedder.as_deref().ok_or_else(|| {
            Error::Invalid("this memory has no embedder; add one, or search by text".into())
        })
    }

    async fn embed_batches(&self, limit: usize) -> Result<()> {
        // Two ranges use the index, where `<>` would read every note.
        const WAITING: &str = "SELECT note FROM notes WHERE scope = ?1 AND embedder < ?2
            UNION ALL SELECT note FROM notes WHERE scope = ?1 AND embedder > ?2 LIMIT ?3";
        let embedder = self.require_embedder()?;
        if embedder.name().is_empty() {
            return Err(Error::Invalid("the embedder needs a name".into()));
        }
        for _ in 0..limit {
            let name = embedder.name();
            let notes: Vec<Note> = self
                .db
                .read(move |tx| tx.values(WAITING, &[&tx.scope, &name, &BATCH]))
                .await?;
            if notes.is_empty() {
                break;
            }
            let vectors = embed(
                embedder,
                &notes.iter().map(Note::content).collect::<Vec<_>>(),
            )
            .await?;
            let name = embedder.name();
            let store = self.db.write(move |tx| {
                for (note, vector) in notes.iter().zip(vectors) {
                    // It may have been corrected meanwhile.
                    if tx.note(note.id)?.as_ref() == Some(note) {
                        tx.execute(
                            "UPDATE notes SET embedder = ?, vector = ? WHERE id = ?",
                            &[&name, &vector, &note.id],
                        )?;
                    }
                }
                Ok(())
            });
            store.await?;
        }
        Ok(())
    }
}

async fn embed(embedder: &dyn Embedder, texts: &[String]) -> Result<Vec<Vec<u8>>> {
    let failed = |why: String| {
        Error::Environment(format!("the embedder `{}` failed: {why}", embedder.name()))
    };
    let vectors = embedder
        .embed(texts)
        .await
        .map_err(|why| failed(harness_core::error::explain(&*why)))?;
    if vectors.len() != texts.len() {
        return Err(failed(format!(
            "it gave {} vectors for {} texts",
            vectors.len(),
            texts.len()
        )));
    }
    if vectors
        .iter()
        .any(|vector| vector.is_empty() || !vector.iter().all(|x| x.is_finite()))
    {
        return Err(failed(
            "a vector is empty or holds something that is not a number".into(),
        ));
    }
    Ok(vectors.iter().map(|vector| quantize(vector)).collect())
}
