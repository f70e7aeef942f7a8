//! Notices an approach that is exhausted, for as long as the run can still go back to its opening and lose little.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::State;
use crate::{
    Prompt, Risk,
    compaction::Compacted,
    journal::{Cause, Event},
    schema::quick_hash,
    tool::Undo,
    verify::{Outcome, Pass},
};

/// An attempt of more steps holds too much to be given up.
const MOST_STEPS: u64 = 12;
/// Notes with such keys say what the model has been shown, so they go back when the conversation does.
const SEEN: &str = "seen:";

#[derive(Default)]
pub(crate) struct Attempt {
    /// The number of steps before it.
    pub(crate) began: u64,
    /// Whether the files of the attempt before are still to be put back.
    pub(crate) restoring: bool,
    /// How many attempts were given up before it.
    pub(crate) earlier: u32,
    /// `None` once anything has happened that going back would lose or could not take back.
    opening: Option<Opening>,
    /// The failures that the model has been shown, and whether it has had a claim refuted.
    shown: HashSet<u64>,
    refuted: bool,
}

struct Opening {
    messages: usize,
    notes: HashMap<String, Value>,
    failures: u64,
}

impl State {
    pub(super) fn may_start_afresh(&self) -> bool {
        let attempt = &self.attempt;
        attempt.opening.is_some()
            && attempt.earlier < self.start.contract.fresh_starts.unwrap_or(0)
            && self.files.changed_by_others.is_empty()
            && self.deeds.edits.iter().all(|edit| !edit.doubtful)
            && self.step - attempt.began <= MOST_STEPS
            && self.inbox.steering.is_empty()
            // With a criterion newly met, the attempt has got somewhere.
            && !self.gate.has_gained()
    }

    /// Whether a repair has led to a failure that the model has seen before.
    pub(super) fn is_exhausted(&self) -> bool {
        self.attempt.refuted && self.attempt.shown.contains(&self.failures())
    }

    /// A signature of the fresh failing evidence, or 0 if there is none.
    fn failures(&self) -> u64 {
        let failed = self.gate.fresh().filter(|found| found.verdict.outcome == Outcome::Fail);
        failed.fold(0, |hash, found| quick_hash((hash, found.index, &found.verdict.evidence)))
    }

    /// Takes in `event` before the rest of the state does.
    pub(super) fn apply_to_attempt(&mut self, event: &Event) {
        let can_go_back = match event {
            Event::Briefed(_) => {
                let (messages, failures) = (self.history.messages.len() + 1, self.failures());
                self.attempt.shown = HashSet::from([failures]);
                self.attempt.opening = (failures != 0 && self.start.workspace.is_some()).then(|| Opening {
                    messages,
                    notes: self.notes.clone(),
                    failures,
                });
                true
            }
            Event::Nudged { prompt: Prompt::FreshStart, .. } => {
                self.go_back();
                true
            }
            Event::Undone { left, text, .. } => {
                std::mem::take(&mut self.attempt.restoring) && left.is_empty() && text.is_empty()
            }
            _ if self.attempt.opening.is_none() => return,
            Event::Nudged { prompt: Prompt::ChecksFailed, .. } => {
                let failures = self.failures();
                self.attempt.shown.insert(failures);
                self.attempt.refuted = true;
                true
            }
            Event::CallStarted { risk, undo, .. } => *risk == Risk::Read || *undo == Undo::Workspace,
            Event::Noted { key, .. } => key.starts_with(SEEN),
            Event::Observed(found) => self.files.current.as_ref() == Some(found),
            Event::Changed { cause, after_crash, .. } => !after_crash || *cause == Cause::Restore,
            Event::Checked(found) => found.pass != Pass::Done || found.rung.is_automatic(),
            Event::Shown(_) | Event::Delivered | Event::Compacted(_) | Event::Worked(_) => false,
            Event::Asked { .. } | Event::Forked { .. } | Event::Redone { .. } => false,
            _ => true,
        };
        if !can_go_back {
            self.attempt.opening = None;
        }
    }

    /// Drops the attempt from the conversation. The lesson that comes next joins the opening.
    fn go_back(&mut self) {
        let Some(mut opening) = self.attempt.opening.take() else { return };
        let (cut, kept) = (self.history.messages.len(), (0..opening.messages).collect());
        self.history.compact(&Compacted { cut, kept, ..Compacted::default() });
        self.notes.clone_from(&opening.notes);
        opening.messages += 1;
        self.attempt = Attempt {
            began: self.step,
            restoring: true,
            earlier: self.attempt.earlier + 1,
            shown: HashSet::from([opening.failures]),
            opening: Some(opening),
            refuted: false,
        };
        (self.loops, self.answer) = (Default::default(), None);
        self.gate.new_round();
    }
}
