//! Asks a person about a command's changes, without running the command again.

use std::io;

use harness_core::{
    Answer, CallId, Context, Output, ToolError, Value, text::shorten, tool::Effect,
    workspace::Change,
};
use serde::{Deserialize, Serialize};

use super::{
    enforce::{Objection, changes_of, reasons, roll_back, with_conflicts},
    git_changes::{self, Held},
    removals::AT_LIMIT,
};
use crate::{Folder, workspace};

const NOTE: &str = "run_command:held";

/// A call whose command has run. It is kept in a note while the call waits for a person.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) call: Option<CallId>,
    pub(super) text: String,
    pub(super) denied: bool,
    #[serde(default)]
    pub(super) ending: Ending,
    /// Changes that seem to be someone else's, and stay unless a person refuses them.
    pub(super) unclaimed: Option<Question>,
    /// Changes that are rolled back until a person approves them.
    pub(super) held: Option<Question>,
}

/// How the command itself ended, whatever becomes of its changes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ending {
    /// Whether the call has failed, and so only may have taken effect.
    pub(super) failed: bool,
    /// For its undo.
    pub(super) kept: Value,
}

impl Ending {
    fn mark(self, mut error: ToolError) -> ToolError {
        error.effect = if self.failed {
            Effect::Possible
        } else {
            Effect::Happened
        };
        error.keep_for_undo(self.kept)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Question {
    text: String,
    changes: Vec<Change>,
    /// The names of the changes to git's state that wait with them.
    #[serde(default)]
    git: Vec<String>,
    /// Whether making the changes counts as a destructive action.
    #[serde(default)]
    pub(super) is_destructive: bool,
}

impl Question {
    /// There is no question if there are no objections.
    pub(super) async fn about(
        opening: &str,
        objections: &[Objection],
        folder: &Folder,
    ) -> io::Result<Option<Self>> {
        if objections.is_empty() {
            return Ok(None);
        }
        let changes = changes_of(objections);
        let text = format!(
            "{opening}\n{}\n\n{}",
            reasons(objections),
            folder.diff(&changes).await?
        );
        Ok(Some(Self {
            text,
            changes,
            ..Self::default()
        }))
    }

    /// Adds changes to git's state to a question, or asks about them alone.
    pub(super) fn with_git(
        question: Option<Self>,
        opening: &str,
        held: Option<Held>,
    ) -> Option<Self> {
        let Some(held) = held else {
            return question;
        };
        let mut question = question.unwrap_or_else(|| Self {
            text: opening.into(),
            ..Self::default()
        });
        question.text += &format!("\n{}", held.text);
        question.git = held.names;
        Some(question)
    }
}

impl Outcome {
    /// Asks the next question, or gives the call's result if there is none.
    pub(super) fn ask(mut self, cx: &Context) -> Result<Output, ToolError> {
        let Some(next) = self.unclaimed.as_mut().or(self.held.as_mut()) else {
            return self.result();
        };
        let question = std::mem::take(&mut next.text);
        self.text = shorten(&self.text, 64 << 10).into();
        cx.set_note(NOTE, serde_json::to_value(&self)?);
        Err(self.ending.mark(ToolError::needs_consent(question)))
    }

    fn result(self) -> Result<Output, ToolError> {
        if self.denied {
            Err(self.ending.mark(ToolError::denied(self.text)))
        } else if self.ending.failed {
            Err(ToolError::maybe_done(self.text))
        } else {
            Ok(Output::text(self.text).keep_for_undo(self.ending.kept))
        }
    }

    async fn take_answer(mut self, cx: &Context) -> Result<Output, ToolError> {
        let is_unclaimed = self.unclaimed.is_some();
        let approved = cx.answer() == Some(&Answer::Approve);
        let asked = self.unclaimed.take().or_else(|| self.held.take());
        let Question {
            changes,
            git,
            is_destructive,
            ..
        } = asked.unwrap_or_default();
        if approved && is_destructive && !cx.count_as_destructive().await? {
            self.text = format!(
                "The command ran, but its held changes were not made: {AT_LIMIT}.\n\n{}",
                self.text
            );
            self.denied = true;
            return self.ask(cx);
        }
        if is_unclaimed {
            // Whatever the answer, they are not the run's to undo.
            workspace(cx)?.intend(&[], cx).await?;
        }
        if !approved {
            let why = if let Some(Answer::Reject(why) | Answer::Reply(why)) = cx.answer() {
                why
            } else {
                ""
            };
            let paths = changes
                .iter()
                .map(|change| &*change.path)
                .chain(git.iter().map(String::as_str))
                .collect::<Vec<_>>()
                .join(", ");
            self.text = format!(
                "The command ran, but a person refused its changes to {paths}. {why}\n\n{}",
                self.text
            );
            self.denied = true;
        }
        let left = match (is_unclaimed, approved) {
            (true, false) => roll_back(&changes, cx).await?.1,
            (false, true) => workspace(cx)?.apply(&changes).await?,
            _ => Vec::new(),
        };
        if approved && !git.is_empty() {
            let imported = git_changes::approve(cx).await?;
            self.text.insert_str(0, &imported.text);
            self.denied |= imported.is_denied;
        }
        self.text = with_conflicts(self.text, &left);
        self.ask(cx)
    }
}

/// The result of a call that has run already, and has waited for a person's word on its changes.
pub(super) async fn answered(cx: &Context) -> Option<Result<Output, ToolError>> {
    let held = Outcome::deserialize(cx.note(NOTE)?)
        .ok()
        .filter(|held| held.call == cx.call())?;
    // The note stays, so that a crash from here on cannot make the command run again.
    Some(held.take_answer(cx).await)
}
