//! Ranks notes for a query: by BM25, by cosine similarity, or by both.

use std::collections::HashMap;

use rusqlite::ToSql;

use super::{Note, edits::NOTE};
use crate::{
    knowledge::{DbResult, Transaction},
    terms::terms,
};

/// The minimum number of candidates that each search method contributes.
const CANDIDATES: usize = 100;

/// Ids and scores, best first.
type Ranked = Vec<(u32, f32)>;

/// A text's terms as the index holds them. Each is prefixed with a hash of its scope, so that one scope's notes neither
/// slow nor affect another's search.
pub(super) fn indexed(scope: &str, text: &str) -> impl Iterator<Item = String> + use<> {
    let tag = xxhash_rust::xxh3::xxh3_64(scope.as_bytes()) >> 24;
    terms(text)
        .into_iter()
        .map(move |term| format!("{tag:010x}{term}"))
}

/// Quantizes a vector to one signed byte for each dimension, keeping its direction.
pub(super) fn quantize(vector: &[f32]) -> Vec<u8> {
    let largest = vector
        .iter()
        .fold(f32::MIN_POSITIVE, |largest, x| x.abs().max(largest));
    vector
        .iter()
        .map(|x| (x / largest * 127.0).round() as i8 as u8)
        .collect()
}

fn dot(a: &[u8], b: &[u8]) -> f32 {
    a.iter().zip(b).fold(0i32, |sum, (a, b)| {
        sum.wrapping_add(i32::from(*a as i8) * i32::from(*b as i8))
    }) as f32
}

/// Of equal scores, the newer note wins.
fn best(scores: impl IntoIterator<Item = (u32, f32)>, limit: usize) -> Ranked {
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    let mut ranked = Vec::from_iter(scores);
    if ranked.len() > limit {
        ranked.select_nth_unstable_by(limit, order);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(order);
    ranked
}

impl Transaction<'_> {
    /// The best notes for the text, the vector or both. Each score is scaled from 0 to 1, and the two are added.
    pub(super) fn rank(
        &self,
        text: Option<&str>,
        vector: Option<(String, Vec<u8>)>,
        limit: usize,
    ) -> DbResult<Vec<Note>> {
        let mut scores = HashMap::<u32, f32>::new();
        let candidates = limit.max(CANDIDATES);
        let mut add = |ranked: &Ranked, floor: f32| {
            let range = ranked
                .first()
                .map_or(1.0, |first| (first.1 - floor).max(f32::MIN_POSITIVE));
            ranked
                .iter()
                .for_each(|(id, score)| *scores.entry(*id).or_default() += (score - floor) / range);
        };
        if let Some(text) = text {
            add(&self.by_terms(text, candidates)?, 0.0);
        }
        if let Some((embedder, vector)) = vector {
            let ranked = self.by_meaning(&embedder, &vector, candidates)?;
            add(&ranked, ranked.last().map_or(0.0, |last| last.1));
        }
        Ok(self
            .notes_of(best(scores, limit))?
            .into_iter()
            .map(|(note, _)| note)
            .collect())
    }

    fn notes_of(&self, ranked: Ranked) -> DbResult<Vec<(Note, f32)>> {
        let each: Vec<[&dyn ToSql; 2]> = ranked
            .iter()
            .map(|(id, _)| [id as _, &self.scope as _])
            .collect();
        let notes = self.rows_for_each(NOTE, &each, |row| row.json(0))?;
        Ok(notes
            .into_iter()
            .zip(&ranked)
            .filter_map(|(mut note, (_, score))| Some((note.pop()?, *score)))
            .collect())
    }

    /// BM25 with its usual constants, counting each term once and within the scope.
    fn by_terms(&self, query: &str, limit: usize) -> DbResult<Ranked> {
        let all = self.count_notes()? as f32;
        let mut sums = HashMap::<u32, f32>::new();
        let terms = Vec::from_iter(indexed(self.scope, query));
        let each: Vec<[&dyn ToSql; 1]> = terms.iter().map(|term| [term as _]).collect();
        for ids in self.rows_for_each(self.dialect.notes_with_term, &each, |row| row.get(0))? {
            let idf = (1.0 + (all - ids.len() as f32 + 0.5) / (ids.len() as f32 + 0.5)).ln();
            ids.into_iter()
                .for_each(|id| *sums.entry(id).or_default() += idf);
        }
        let found = self.notes_of(best(sums, limit))?.into_iter();
        let found = Vec::from_iter(
            found.map(|(note, sum)| (note.id, sum, note.content().chars().count() as f32)),
        );
        let average_length =
            found.iter().map(|(.., length)| length).sum::<f32>() / found.len() as f32;
        Ok(best(
            found.iter().map(|(id, sum, length)| {
                (
                    *id,
                    sum / (1.0 + 1.2 * (0.25 + 0.75 * length / average_length)),
                )
            }),
            limit,
        ))
    }

    fn by_meaning(&self, embedder: &str, query: &[u8], limit: usize) -> DbResult<Ranked> {
        let mut scores = Vec::new();
        self.scan(
            "SELECT id, vector FROM notes WHERE scope = ? AND embedder = ?",
            &[&self.scope, &embedder],
            |row| {
                if let Some(vector) = row
                    .value(1)
                    .as_blob()
                    .ok()
                    .filter(|vector| vector.len() == query.len())
                {
                    scores.push((
                        row.get(0)?,
                        dot(vector, query) / dot(vector, vector).sqrt().max(1.0),
                    ));
                }
                Ok(())
            },
        )?;
        Ok(best(scores, limit))
    }

    /// Other notes that share most of this one's terms, and so may be what it replaces.
    pub(super) fn similar(&self, note: &Note) -> DbResult<Vec<Note>> {
        let ours = terms(&note.text);
        let is_similar = |other: &Note| {
            let theirs = terms(&other.text);
            other.id != note.id
                && 2 * ours.intersection(&theirs).count() > ours.len().max(theirs.len())
        };
        Ok(self
            .rank(Some(&note.text), None, 4)?
            .into_iter()
            .filter(is_similar)
            .collect())
    }
}
