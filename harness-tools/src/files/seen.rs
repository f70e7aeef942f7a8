//! Which version of each file the model knows, so that a write never replaces what it has not seen.
//!
//! The model knows a version that it was shown, whether by `read_file` or in any other result. It also knows one that
//! the run's own calls made from a version that it knew, or that its commands made from the file as the run found it.

use std::{collections::HashSet, sync::LazyLock};

use harness_core::{ToolError, Value, workspace::FileHistory};
use regex::Regex;
use tokio::runtime::Handle;

use super::{access::Access, text::Text, tmp::is_temporary};
use crate::folder::{checksum, checksum_in};

/// The note with the checksum of the version that a file tool last showed or wrote.
const SHOWN: &str = "seen:";
/// The note with the checksum of a version that a file tool made from one that the model did not know.
const BLIND: &str = "seen:blind:";
/// How many of the run's latest versions of a file are looked for in results, besides the first.
const MAX_VERSIONS: usize = 8;

/// What `cat -n`, `nl`, `grep -n` and `search` put before a line.
static LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[^\s:]+?[:-])??[ ]*[0-9]+(?:[\t:-]|$)").expect("the pattern is fixed")
});

pub(super) fn stale(real: &str) -> ToolError {
    ToolError::missing(format!(
        "`{real}` has changed since you saw it. Read it again with `read_file`, then retry."
    ))
}

/// Hashed, because keys are not masked.
fn key(kind: &str, real: &str) -> String {
    format!("{kind}{:.24}", checksum(real.as_bytes()))
}

impl Access {
    /// Journals the checksum of what the model now takes a file to hold.
    pub(super) fn mark_seen(&self, real: &str, bytes: Option<&[u8]>) {
        if !is_temporary(real) && (bytes.is_some() || self.note(SHOWN, real).is_some()) {
            self.cx
                .set_note(&key(SHOWN, real), bytes.map(checksum).into());
        }
    }

    /// Journals what the model knows once a file tool has changed a file and shown the diff.
    pub(super) fn mark_changed(&self, real: &str, before: Option<&[u8]>, after: Option<&[u8]>) {
        let (Some(old), Some(new), false) = (before, after, is_temporary(real)) else {
            return self.mark_seen(real, after);
        };
        if self.note(SHOWN, real).is_some() {
            if self.knows(real, before) {
                self.mark_seen(real, after);
            }
        } else if self.descends_from_known(real, Some(old), &self.lineage(real, Some(old))) {
            self.mark_seen(real, after);
        } else {
            // Results are searched only if the model goes on to replace the file.
            self.cx.set_note(&key(BLIND, real), checksum(new).into());
        }
    }

    /// A file's bytes, unless it has changed since a file tool showed it, in a way that the model does not know.
    pub(super) fn unchanged(&self, real: &str) -> Result<Option<Vec<u8>>, ToolError> {
        let bytes = self.bytes(real)?;
        if self.note(SHOWN, real).is_some() && !self.knows(real, bytes.as_deref()) {
            return Err(stale(real));
        }
        Ok(bytes)
    }

    /// Whether the model knows this version of a file. Nobody else works in `/tmp`, so there it may replace any.
    pub(super) fn knows(&self, real: &str, bytes: Option<&[u8]>) -> bool {
        let noted = self.note(SHOWN, real);
        if is_temporary(real) || (noted.is_some() && noted == bytes.map(checksum)) {
            return true;
        }
        let history = self.lineage(real, bytes);
        if self.descends_from_known(real, bytes, &history) {
            return true;
        }
        let was_shown = |bytes: &[u8]| self.was_shown(real, bytes, &history);
        let mut earlier = history.versions.iter().flatten();
        let first = earlier.next();
        let candidates = earlier.rev().take(MAX_VERSIONS).chain(first);
        bytes.is_some_and(was_shown)
            || candidates
                .filter_map(|version| self.saved(version))
                .any(|bytes| was_shown(&bytes))
    }

    fn note(&self, kind: &str, real: &str) -> Option<String> {
        match self.cx.note(&key(kind, real))? {
            Value::String(checksum) => Some(checksum),
            _ => None,
        }
    }

    /// The file's history, with only those versions from which the run's own calls led to `bytes`.
    fn lineage(&self, real: &str, bytes: Option<&[u8]>) -> FileHistory {
        let mut history = self.cx.file_history(real);
        let now = bytes.map(checksum);
        let is_now = |version: &Option<String>| self.checksum_of(version) == now;
        if !history.versions.last().is_some_and(is_now) {
            // Someone else has changed the file since the run last did.
            history.changed_by_others |= !history.versions.is_empty();
            history.versions.clear();
        } else if history.changed_by_others {
            // After `git stash` and `git stash pop`, what the model saw in between tells it nothing of their change.
            let first = history.versions.iter().position(is_now).unwrap_or(0);
            history.versions.truncate(first + 1);
        }
        history
    }

    /// Whether the run made the last version in `history` from nothing, from one that a file tool showed, or by a
    /// command from the one that it found.
    fn descends_from_known(&self, real: &str, bytes: Option<&[u8]>, history: &FileHistory) -> bool {
        if history.versions.is_empty() {
            return false;
        }
        let noted = self.note(SHOWN, real);
        let is_known = |version: &Option<String>| {
            version.is_none() || (noted.is_some() && self.checksum_of(version) == noted)
        };
        let is_blind = || self.note(BLIND, real) == bytes.map(checksum);
        history.versions.iter().rev().any(is_known)
            || (noted.is_none() && !history.changed_by_others && !is_blind())
    }

    /// Whether the results that the model has read since anyone else changed the file show all of `bytes`.
    fn was_shown(&self, real: &str, bytes: &[u8], history: &FileHistory) -> bool {
        let Ok(text) = Text::new(real, bytes, &self.cx) else {
            return false;
        };
        let file: Vec<_> = text.shown.trim_end().lines().map(str::trim_end).collect();
        let blank = file.iter().take_while(|line| line.is_empty()).count();
        let file = &file[blank..];
        let trajectory = self.cx.trajectory();
        // The model has not read the results of the step that is under way.
        let steps = trajectory.steps.iter().rev().skip(1);
        let mut results = steps
            .flat_map(|step| step.calls.iter().rev())
            .take_while(|call| call.id > history.current_after)
            .map(|call| &*call.result);
        if file.is_empty() {
            false
        } else if history.changed_by_others || self.note(SHOWN, real).is_some() {
            // Only the whole file in one piece shows which lines someone has removed or moved.
            results.any(|result| shows_whole(result, file))
        } else {
            let mut unseen: HashSet<_> = file.iter().copied().collect();
            unseen.remove("");
            results.flat_map(str::lines).any(|line| {
                for reading in readings(line) {
                    unseen.remove(reading);
                }
                unseen.is_empty()
            })
        }
    }

    fn checksum_of(&self, version: &Option<String>) -> Option<String> {
        let version = version.as_deref()?;
        // A workspace with checkpoints of its own has its own names for versions.
        let own = self.folder.is_mirror().then(|| self.saved(version));
        Some(match own.flatten() {
            Some(bytes) => checksum(&bytes),
            None => checksum_in(version).into(),
        })
    }

    fn saved(&self, version: &str) -> Option<Vec<u8>> {
        Handle::current().block_on(self.folder.saved(version)).ok()
    }
}

/// The two lines of a file that a line of a result can stand for: itself, and itself without a line number.
fn readings(line: &str) -> [&str; 2] {
    let line = line.trim_end().trim_start_matches('\u{feff}');
    let start = LINE_NUMBER.find(line).map_or(0, |number| number.end());
    [line, &line[start..]]
}

fn shows_whole(result: &str, file: &[&str]) -> bool {
    let shown: Vec<_> = result.lines().map(readings).collect();
    shown.windows(file.len()).any(|shown| {
        let mut pairs = shown.iter().zip(file);
        pairs.all(|(readings, line)| readings.contains(line))
    })
}
