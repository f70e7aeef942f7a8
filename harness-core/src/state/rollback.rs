//! Tracks whether the run can go back to its task and lose nothing but the model's own work.

use std::collections::HashMap;

use serde_json::Value;

use super::State;
use crate::{
    Prompt, Risk,
    compaction::Compacted,
    journal::{Cause, Event},
    tool::Undo,
    verify::Pass,
    workspace::Overlap,
};

/// Notes with such keys say what the model has been shown, so they go back when the conversation does.
const SEEN: &str = "seen:";

/// The run since its start, or since its last rollback.
#[derive(Default)]
pub(crate) struct Attempt {
    /// The number of steps before it.
    pub(crate) began: u64,
    /// Whether the files of the attempt before are still to be restored.
    pub(crate) restoring: bool,
    /// How many attempts were rolled back before it.
    pub(crate) earlier: u32,
    /// `None` once anything has happened that a rollback would lose or could not take back.
    savepoint: Option<Savepoint>,
}

struct Savepoint {
    messages: usize,
    notes: HashMap<String, Value>,
}

impl State {
    pub(super) fn can_roll_back(&self) -> bool {
        self.attempt.savepoint.is_some() && self.inbox.steering.is_empty()
    }

    /// Takes in `event` before the rest of the state does.
    pub(super) fn apply_to_attempt(&mut self, event: &Event) {
        let can_go_back = match event {
            Event::TaskSent(_) => {
                let messages = self.history.messages.len() + 1;
                self.attempt.savepoint = Some(Savepoint {
                    messages,
                    notes: self.notes.clone(),
                });
                true
            }
            Event::FeedbackSent {
                prompt: Prompt::FreshStart,
                ..
            } => {
                self.roll_back();
                true
            }
            Event::Undone { left, text, .. } => {
                std::mem::take(&mut self.attempt.restoring) && left.is_empty() && text.is_empty()
            }
            Event::CallStarted { risk, undo, .. } => {
                *risk == Risk::Read || (*undo == Undo::Workspace && self.start.workspace.is_some())
            }
            Event::Noted { key, .. } => key.starts_with(SEEN),
            Event::Observed(found) => self.files.current.as_ref() == Some(found),
            Event::Changed {
                cause,
                changes,
                after_crash,
                overlap,
                ..
            } => {
                let is_runs_own = !after_crash || changes.is_empty() || *cause == Cause::Restore;
                is_runs_own && matches!(overlap, None | Some(Overlap::RunLast))
            }
            Event::Rebased { paths, .. } => paths.is_empty(),
            Event::Checked(found) => found.pass != Pass::Done || found.rung.is_automatic(),
            Event::Shown(_) | Event::Delivered | Event::Compacted(_) | Event::Worked(_) => false,
            Event::Asked { .. }
            | Event::Forked { .. }
            | Event::SideEffects { .. }
            | Event::Redone { .. }
            | Event::Unsaved(_) => false,
            _ => true,
        };
        if !can_go_back {
            self.attempt.savepoint = None;
        }
    }

    /// Drops the attempt from the conversation. The feedback that comes next becomes part of the savepoint.
    fn roll_back(&mut self) {
        let Some(mut savepoint) = self.attempt.savepoint.take() else {
            return;
        };
        let cut = self.history.messages.len();
        self.history.compact(&Compacted {
            cut,
            kept: (0..savepoint.messages).collect(),
            ..Compacted::default()
        });
        self.notes.clone_from(&savepoint.notes);
        savepoint.messages += 1;
        let earlier = self.attempt.earlier + 1;
        self.attempt = Attempt {
            began: self.step,
            restoring: true,
            earlier,
            savepoint: Some(savepoint),
        };
        self.answer = None;
        self.forget_recent_steps();
        self.gate.new_round();
    }
}
