use std::fmt;

use harness_core::RunId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::knowledge::{date, now, quoted};

/// One thing that is remembered. A bare string is a fact.
///
/// ```
/// use harness_memory::Note;
/// let note = Note::decision("Queues are SQS", "Nobody here can operate Kafka").pinned();
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Its number, which is never reused; 0 until it is stored.
    pub id: u32,
    /// What sort of thing it is.
    pub kind: NoteKind,
    /// What is remembered, in at most 1,000 characters.
    pub text: String,
    /// Why, in at most 1,000 characters. A decision must have one.
    pub reason: Option<String>,
    /// The run that wrote it; none if the application did.
    pub run: Option<RunId>,
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    /// Whether a person has pinned it. Then it is never evicted, and no agent can change it.
    pub pinned: bool,
}

/// The sorts of note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    /// Something that is true of the project.
    #[default]
    Fact,
    /// A choice that was made, with its reason.
    Decision,
    /// Something learnt from a mistake.
    Lesson,
}

impl Note {
    /// Something that is true of the project.
    pub fn fact(text: impl Into<String>) -> Self {
        Self {
            id: 0,
            kind: NoteKind::Fact,
            text: text.into(),
            reason: None,
            run: None,
            at: now(),
            pinned: false,
        }
    }

    /// A choice, and why it was made.
    pub fn decision(text: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            kind: NoteKind::Decision,
            reason: Some(reason.into()),
            ..Self::fact(text)
        }
    }

    /// Something learnt from a mistake.
    pub fn lesson(text: impl Into<String>) -> Self {
        Self {
            kind: NoteKind::Lesson,
            ..Self::fact(text)
        }
    }

    /// Keeps it whatever the cap, and out of agents' reach.
    #[must_use]
    pub fn pinned(self) -> Self {
        Self {
            pinned: true,
            ..self
        }
    }

    /// The text and the reason, for search.
    pub(super) fn content(&self) -> String {
        self.reason.as_ref().map_or_else(
            || self.text.clone(),
            |reason| format!("{} {reason}", self.text),
        )
    }
}

impl From<&str> for Note {
    fn from(text: &str) -> Self {
        Self::fact(text)
    }
}

impl From<String> for Note {
    fn from(text: String) -> Self {
        Self::fact(text)
    }
}

/// One line, safe for a terminal.
impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = format!("{:?}", self.kind).to_lowercase();
        let pinned = if self.pinned { ", pinned" } else { "" };
        write!(
            f,
            "#{} {kind}, {}{pinned}: {}",
            self.id,
            date(self.at),
            quoted(&self.text)
        )?;
        self.reason
            .iter()
            .try_for_each(|reason| write!(f, " because {}", quoted(reason)))
    }
}
