//! Every change to the notes. Each returns the edits that undo needs.

use serde::{Deserialize, Serialize};

use super::{Note, NoteKind, ranking::indexed};
use crate::{
    knowledge::{DbResult, Transaction, invalid},
    terms::normalize,
};

const MAX_CHARACTERS: usize = 1000;

pub(super) const NOTE: &str = "SELECT note FROM notes WHERE id = ? AND scope = ?";

#[derive(Serialize, Deserialize)]
pub(super) struct Edit {
    pub(super) before: Option<Note>,
    pub(super) after: Option<Note>,
}

impl Transaction<'_> {
    pub(super) fn note(&self, id: u32) -> DbResult<Option<Note>> {
        Ok(self.values(NOTE, &[&id, &self.scope])?.pop())
    }

    pub(super) fn require_note(&self, id: u32) -> DbResult<Note> {
        self.note(id)?
            .map_or_else(|| invalid(format!("there is no note #{id}")), Ok)
    }

    fn duplicate(&self, text: &str) -> DbResult<Option<Note>> {
        Ok(self
            .values(
                "SELECT note FROM notes WHERE scope = ? AND plain = ?",
                &[&self.scope, &normalize(text)],
            )?
            .pop())
    }

    pub(super) fn count_notes(&self) -> DbResult<u32> {
        self.one("SELECT count(*) FROM notes WHERE scope = ?", &[&self.scope])
    }

    /// Makes a note the most recently useful.
    pub(super) fn touch(&self, id: u32) -> DbResult<()> {
        let sql = "UPDATE notes SET used = 1 + (SELECT max(used) FROM notes WHERE scope = ?2) WHERE id = ?1";
        self.execute(sql, &[&id, &self.scope])
    }

    /// Puts `after` in the place of `before`. A note with no id gets one.
    pub(super) fn replace(&self, before: Option<Note>, mut after: Option<Note>) -> DbResult<Edit> {
        if let Some(old) = &before {
            self.execute("DELETE FROM notes WHERE id = ?", &[&old.id])?;
            self.execute("DELETE FROM note_terms WHERE rowid = ?", &[&old.id])?;
        }
        if let Some(note) = &mut after {
            if note.id == 0 {
                note.id = self.one(self.dialect.next_note_id, &[])?;
            }
            self.execute(
                "INSERT INTO notes (id, scope, plain, pinned, used, note)
                 VALUES (?1, ?2, ?3, ?4, (SELECT 1 + coalesce(max(used), 0) FROM notes WHERE scope = ?2), ?5)",
                &[&note.id, &self.scope, &normalize(&note.text), &note.pinned, &serde_json::to_string(note)?],
            )?;
            let terms = indexed(self.scope, &note.content())
                .collect::<Vec<_>>()
                .join(" ");
            self.execute(
                "INSERT INTO note_terms (rowid, terms) VALUES (?, ?)",
                &[&note.id, &terms],
            )?;
        }
        Ok(Edit { before, after })
    }

    /// Adds a note, or merges it with its duplicate, and evicts one if the cap is exceeded. The first edit holds the
    /// result.
    ///
    /// `count` is how many notes there are. One write evicts one at most, so opening a large memory with a small
    /// cap does not empty it.
    pub(super) fn add_note(&self, note: Note, count: &mut u32, cap: u32) -> DbResult<Vec<Edit>> {
        let note = validated(Note { id: 0, ..note })?;
        if let Some(old) = self.duplicate(&note.text)? {
            return Ok(vec![self.merge(old, note)?]);
        }
        let oldest = "SELECT note FROM notes WHERE scope = ? AND NOT pinned ORDER BY used LIMIT 1";
        let evicted = if *count < cap {
            None
        } else {
            self.values(oldest, &[&self.scope])?.pop()
        };
        if *count >= cap && evicted.is_none() && !note.pinned {
            return invalid(format!(
                "memory is full: pinned notes take all of its {cap} places"
            ));
        }
        *count += u32::from(evicted.is_none());
        let mut edits = vec![self.replace(None, Some(note))?];
        edits.extend(
            evicted
                .map(|evicted| self.replace(Some(evicted), None))
                .transpose()?,
        );
        Ok(edits)
    }

    fn merge(&self, old: Note, new: Note) -> DbResult<Edit> {
        let merged = match new.reason {
            // An agent may not reword a pinned note.
            _ if old.pinned && new.run.is_some() => old.clone(),
            Some(_) => Note {
                id: old.id,
                pinned: old.pinned || new.pinned,
                ..new
            },
            None => Note {
                pinned: old.pinned || new.pinned,
                ..old.clone()
            },
        };
        if merged != old {
            return self.replace(Some(old), Some(merged));
        }
        self.touch(old.id)?;
        Ok(Edit {
            before: Some(old),
            after: Some(merged),
        })
    }

    /// Replaces the text of `old`. If another note has that text, the two merge. The first edit holds the result.
    pub(super) fn correct_note(&self, old: Note, new: Note) -> DbResult<Vec<Edit>> {
        let new = validated(Note {
            id: old.id,
            pinned: old.pinned || new.pinned,
            ..new
        })?;
        match self
            .duplicate(&new.text)?
            .filter(|duplicate| duplicate.id != old.id)
        {
            Some(duplicate) => Ok(vec![
                self.merge(duplicate, new)?,
                self.replace(Some(old), None)?,
            ]),
            None => Ok(vec![self.replace(Some(old), Some(new))?]),
        }
    }

    /// Undoes edits. It fails if one of their notes has changed since.
    pub(super) fn revert(&self, edits: Vec<Edit>) -> DbResult<()> {
        for Edit { before, after } in edits.into_iter().rev() {
            let Some(id) = before.as_ref().or(after.as_ref()).map(|note| note.id) else {
                continue;
            };
            let now = self.note(id)?;
            let duplicate = before
                .as_ref()
                .map(|note| self.duplicate(&note.text))
                .transpose()?
                .flatten();
            if before == after || now == before || (now.is_none() && duplicate.is_some()) {
                continue;
            }
            if now != after || duplicate.is_some_and(|duplicate| duplicate.id != id) {
                return invalid(format!(
                    "note #{id} has changed since, so it was left alone"
                ));
            }
            self.replace(after, before)?;
        }
        Ok(())
    }
}

fn validated(mut note: Note) -> DbResult<Note> {
    note.text = note.text.trim().into();
    note.reason = note
        .reason
        .map(|reason| reason.trim().to_owned())
        .filter(|reason| !reason.is_empty());
    if [&note.text]
        .into_iter()
        .chain(&note.reason)
        .any(|text| text.chars().nth(MAX_CHARACTERS).is_some())
    {
        return invalid(format!(
            "a note and its reason may have {MAX_CHARACTERS} characters each; keep to one point"
        ));
    }
    if normalize(&note.text).is_empty() {
        return invalid("the note is empty");
    }
    if note.kind == NoteKind::Decision && note.reason.is_none() {
        return invalid("a decision needs its `reason`");
    }
    Ok(note)
}
