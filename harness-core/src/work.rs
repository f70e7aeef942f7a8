use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// The doc comments below are also what the model reads in the tool's schema.

/// Where the work stands, kept apart from the conversation. These are the model's own words, never evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct WorkState {
    /// The stage of the work, in a word or two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// What is being done now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_step: Option<String>,
    /// Steps that are finished. Added to the earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub completed: Vec<String>,
    /// Choices made. Added to the earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Choice>,
    /// Files or other things produced. Added to the earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<String>,
    /// Every risk that is still open. Replaces the earlier list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_risks: Option<Vec<String>>,
    /// What to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_action: Option<String>,
}

/// A decision and its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    /// What was chosen.
    pub decision: String,
    /// Why.
    pub reason: String,
}

impl WorkState {
    pub(crate) const MAX_BYTES: usize = 32 * 1024;

    /// Applying the same update twice changes nothing more, so the tool is safe to repeat.
    pub(crate) fn merge(&mut self, update: &Self) {
        fn set<T: Clone>(old: &mut Option<T>, new: &Option<T>) {
            *old = new.clone().or(old.take());
        }
        fn add<T: Clone + PartialEq>(old: &mut Vec<T>, new: &[T]) {
            for item in new {
                if !old.contains(item) {
                    old.push(item.clone());
                }
            }
        }
        set(&mut self.status, &update.status);
        set(&mut self.current_step, &update.current_step);
        set(&mut self.open_risks, &update.open_risks);
        set(&mut self.next_action, &update.next_action);
        add(&mut self.completed, &update.completed);
        add(&mut self.decisions, &update.decisions);
        add(&mut self.artifacts, &update.artifacts);
    }

    /// Whether nothing has been recorded.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for WorkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decisions: Vec<_> = self
            .decisions
            .iter()
            .map(|c| format!("{} ({})", c.decision, c.reason))
            .collect();
        let rows = [
            ("Stage", self.status.as_slice()),
            ("Current step", self.current_step.as_slice()),
            ("Completed", &self.completed),
            ("Decisions", &decisions),
            ("Artifacts", &self.artifacts),
            ("Open risks", self.open_risks.as_deref().unwrap_or_default()),
            ("Next action", self.next_action.as_slice()),
        ];
        let mut rows = rows.iter().filter(|(_, items)| !items.is_empty());
        rows.try_for_each(|(label, items)| writeln!(f, "{label}: {}", items.join("; ")))
    }
}
