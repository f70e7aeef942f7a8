//! Every change to the notes, each with what is needed to take it back.

use serde::{Deserialize, Serialize};

use super::{Note, NoteKind, ranking::indexed};
use crate::{
    notebook::{Outcome, Page, refuse},
    terms::plain,
};

const MOST_CHARACTERS: usize = 1000;

pub(super) const NOTE: &str = "SELECT note FROM notes WHERE id = ? AND scope = ?";

#[derive(Serialize, Deserialize)]
pub(super) struct Edit {
    pub(super) before: Option<Note>,
    pub(super) after: Option<Note>,
}

impl Page<'_> {
    pub(super) fn note(&self, id: u32) -> Outcome<Option<Note>> {
        Ok(self.values(NOTE, &[&id, &self.scope])?.pop())
    }

    pub(super) fn known_note(&self, id: u32) -> Outcome<Note> {
        self.note(id)?.map_or_else(|| refuse(format!("there is no note #{id}")), Ok)
    }

    fn twin(&self, text: &str) -> Outcome<Option<Note>> {
        Ok(self.values("SELECT note FROM notes WHERE scope = ? AND plain = ?", &[&self.scope, &plain(text)])?.pop())
    }

    pub(super) fn count_notes(&self) -> Outcome<u32> {
        self.one("SELECT count(*) FROM notes WHERE scope = ?", &[&self.scope])
    }

    /// Makes a note the most recently useful.
    pub(super) fn touch(&self, id: u32) -> Outcome<()> {
        let sql = "UPDATE notes SET used = 1 + (SELECT max(used) FROM notes WHERE scope = ?2) WHERE id = ?1";
        self.execute(sql, &[&id, &self.scope])
    }

    /// Puts `after` in the place of `before`. A note with no id gets one.
    pub(super) fn replace(&self, before: Option<Note>, mut after: Option<Note>) -> Outcome<Edit> {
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
                &[&note.id, &self.scope, &plain(&note.text), &note.pinned, &serde_json::to_string(note)?],
            )?;
            let terms = indexed(self.scope, &note.content()).collect::<Vec<_>>().join(" ");
            self.execute("INSERT INTO note_terms (rowid, terms) VALUES (?, ?)", &[&note.id, &terms])?;
        }
        Ok(Edit { before, after })
    }

    /// Adds a note or merges it with its twin, which is the first edit, and evicts one if that passes the cap.
    ///
    /// `count` is how many notes there are. One write evicts one at most, so opening a large memory with a small
    /// cap does not empty it.
    pub(super) fn add_note(&self, note: Note, count: &mut u32, cap: u32) -> Outcome<Vec<Edit>> {
        let note = checked(Note { id: 0, ..note })?;
        if let Some(old) = self.twin(&note.text)? {
            return Ok(vec![self.merge(old, note)?]);
        }
        let oldest = "SELECT note FROM notes WHERE scope = ? AND NOT pinned ORDER BY used LIMIT 1";
        let evicted = if *count < cap { None } else { self.values(oldest, &[&self.scope])?.pop() };
        if *count >= cap && evicted.is_none() && !note.pinned {
            return refuse(format!("memory is full: pinned notes take all of its {cap} places"));
        }
        *count += u32::from(evicted.is_none());
        let mut edits = vec![self.replace(None, Some(note))?];
        edits.extend(evicted.map(|evicted| self.replace(Some(evicted), None)).transpose()?);
        Ok(edits)
    }

    fn merge(&self, old: Note, new: Note) -> Outcome<Edit> {
        let merged = match new.reason {
            // What a person pinned is not an agent's to reword.
            _ if old.pinned && new.run.is_some() => old.clone(),
            Some(_) => Note { id: old.id, pinned: old.pinned || new.pinned, ..new },
            None => Note { pinned: old.pinned || new.pinned, ..old.clone() },
        };
        if merged != old {
            return self.replace(Some(old), Some(merged));
        }
        self.touch(old.id)?;
        Ok(Edit { before: Some(old), after: Some(merged) })
    }

    /// Gives `old` new words. If another note has them, the two merge. The first edit holds the result.
    pub(super) fn correct_note(&self, old: Note, new: Note) -> Outcome<Vec<Edit>> {
        let new = checked(Note { id: old.id, pinned: old.pinned || new.pinned, ..new })?;
        match self.twin(&new.text)?.filter(|twin| twin.id != old.id) {
            Some(twin) => Ok(vec![self.merge(twin, new)?, self.replace(Some(old), None)?]),
            None => Ok(vec![self.replace(Some(old), Some(new))?]),
        }
    }

    /// Takes edits back, unless someone has changed one of their notes since.
    pub(super) fn revert(&self, edits: Vec<Edit>) -> Outcome<()> {
        for Edit { before, after } in edits.into_iter().rev() {
            let Some(id) = before.as_ref().or(after.as_ref()).map(|note| note.id) else { continue };
            let now = self.note(id)?;
            let twin = before.as_ref().map(|note| self.twin(&note.text)).transpose()?.flatten();
            if before == after || now == before || (now.is_none() && twin.is_some()) {
                continue;
            }
            if now != after || twin.is_some_and(|twin| twin.id != id) {
                return refuse(format!("note #{id} has changed since, so it was left alone"));
            }
            self.replace(after, before)?;
        }
        Ok(())
    }
}

fn checked(mut note: Note) -> Outcome<Note> {
    note.text = note.text.trim().into();
    note.reason = note.reason.map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    if [&note.text].into_iter().chain(&note.reason).any(|text| text.chars().nth(MOST_CHARACTERS).is_some()) {
        return refuse(format!("a note and its reason may have {MOST_CHARACTERS} characters each; keep to one point"));
    }
    if plain(&note.text).is_empty() {
        return refuse("the note is empty");
    }
    if note.kind == NoteKind::Decision && note.reason.is_none() {
        return refuse("a decision needs its `reason`");
    }
    Ok(note)
}
