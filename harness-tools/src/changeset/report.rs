//! The result of a trial, an apply or an undo.

use std::{borrow::Cow, fmt};

use harness_core::text::{printable, shorten};
use serde::{Deserialize, Serialize};

const MAX_SHOWN: usize = 20;

/// An item, and why it was not changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// The item.
    pub id: String,
    /// Why.
    pub reason: String,
}

impl Note {
    pub(super) fn new(id: &str, reason: impl fmt::Display) -> Self {
        Self {
            id: id.into(),
            reason: reason.to_string(),
        }
    }

    /// The first few notes under a title, or nothing if there are none.
    pub(super) fn list(title: &str, notes: &[Self], mask: impl Fn(&str) -> Cow<'_, str>) -> String {
        if notes.is_empty() {
            return String::new();
        }
        let mut text = format!("{title}: {}\n", notes.len());
        for Self { id, reason } in notes.iter().take(MAX_SHOWN) {
            let line = format!("{id}: {}", shorten(&mask(reason), 400));
            text += &format!("  - {}\n", printable(&line).replace('\n', " "));
        }
        if notes.len() > MAX_SHOWN {
            text += &format!("  and {} more\n", notes.len() - MAX_SHOWN);
        }
        text
    }
}

/// Where each item ended up. Every item is in exactly one list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether this was a trial, in which nothing was written.
    pub trial: bool,
    /// Written, or in a trial ready to be.
    pub changed: Vec<String>,
    /// Needed no write, usually because an earlier attempt made it.
    pub already: Vec<String>,
    /// Left alone because someone else changed or removed them.
    pub skipped: Vec<Note>,
    /// Kept out by a rule.
    pub blocked: Vec<Note>,
    /// Could not be read or written, or failed a check. The next attempt tries them again.
    pub failed: Vec<Note>,
    /// Not reached, because a batch failed.
    pub untried: Vec<String>,
}

impl Report {
    /// Whether no item was skipped, blocked, failed or left untried.
    pub fn is_complete(&self) -> bool {
        self.skipped.is_empty()
            && self.blocked.is_empty()
            && self.failed.is_empty()
            && self.untried.is_empty()
    }

    /// The report as text. Reasons are masked before they are cut.
    pub(super) fn text(&self, mask: impl Fn(&str) -> Cow<'_, str>) -> String {
        let mut text = match self.trial {
            true => format!(
                "Trial, nothing was written. Would change: {}\n",
                self.changed.len()
            ),
            false => format!("Changed: {}\n", self.changed.len()),
        };
        for (title, ids) in [
            ("Already so", &self.already),
            ("Not tried, since a batch failed", &self.untried),
        ] {
            text.extend((!ids.is_empty()).then(|| format!("{title}: {}\n", ids.len())));
        }
        for (title, notes) in [
            ("Skipped", &self.skipped),
            ("Blocked", &self.blocked),
            ("Failed", &self.failed),
        ] {
            text += &Note::list(title, notes, &mask);
        }
        text
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(|text| text.into()))
    }
}
