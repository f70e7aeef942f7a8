//! What calls have changed outside the workspace's files, by their own record.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::State;
use crate::{
    CallId,
    journal::Event,
    tool::{Effect, Undo},
    workspace::Change,
};

/// Those that still stand.
#[derive(Default)]
pub(crate) struct SideEffects(BTreeMap<CallId, Recorded>);

#[derive(Clone)]
pub(crate) struct Recorded {
    step: u64,
    pub(crate) changes: Arc<[Change]>,
    pub(crate) kept: Value,
}

impl SideEffects {
    pub(crate) fn of(&self, call: CallId) -> Option<&Recorded> {
        self.0.get(&call)
    }

    /// What those from `step` on come to.
    pub(crate) fn net(&self, step: u64) -> Vec<Change> {
        let recorded = self.0.values().filter(|recorded| recorded.step >= step);
        Change::net(recorded.flat_map(|recorded| recorded.changes.iter()))
    }
}

/// For example `git branch main (1a2b3c4 -> 5d6e7f8)`.
pub(crate) fn label(change: &Change) -> String {
    let before = change.before.as_deref().unwrap_or("none");
    let after = change.after.as_deref().unwrap_or("none");
    format!("{} ({before} -> {after})", change.path)
}

impl State {
    pub(super) fn apply_to_side_effects(&mut self, event: &Event) {
        match event {
            Event::SideEffects { call, changes, .. } if changes.is_empty() => {
                self.side_effects.0.remove(call);
                self.gate.invalidate();
            }
            Event::SideEffects {
                call,
                changes,
                kept,
            } => {
                let recorded = Recorded {
                    step: self.step,
                    changes: changes.clone(),
                    kept: kept.clone(),
                };
                self.side_effects.0.insert(*call, recorded);
            }
            Event::Undone { step, .. } => {
                // Only the calls of the latest step can be unfinished.
                let latest = self.effects.calls.iter_mut().rev();
                let latest = latest.take_while(|entry| entry.step >= self.step.max(*step));
                for entry in latest {
                    if entry.undo == Undo::Workspace && entry.effect == Effect::Possible {
                        entry.undone = Effect::Happened;
                    }
                }
            }
            // They are the first run's to undo.
            Event::Forked { .. } => self.side_effects.0.clear(),
            _ => {}
        }
    }
}
