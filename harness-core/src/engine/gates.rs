//! A gate is a hook that checks the workspace before a call. If the workspace changes before the call starts, what the
//! gate found and what a person told it no longer count.

use super::session::Session;
use crate::{
    Result, ToolError,
    journal::{Event, Stage},
    state::calls::{Progress, Slot},
    tool::{Effect, Failure},
};

/// How often a call's gates run before we accept that the workspace will not hold still.
const MAX_RUNS: u8 = 3;
const KEPT_CHANGING: &str = "Not run: the workspace changed again while the checks before this call ran, so nothing that \
    they found holds. If a check writes a file, such as a report, that belongs in a build folder or one that the \
    workspace skips.";

impl Session {
    /// Whether a hook that guards this call's tool, such as a gate, will look at the workspace before it runs.
    pub(super) fn is_gated(&self, slot: &Slot) -> bool {
        let guards = |hook: &std::sync::Arc<dyn crate::tool::Hook>| {
            hook.guards() == Some(&*slot.call().name)
        };
        self.workspace.is_some() && slot.acted.is_none() && self.shared.ext.hooks.iter().any(guards)
    }

    /// Marks the workspace's state before the gates run, and returns the call as that leaves it.
    pub(super) async fn begin_gates(&self, slot: Slot) -> Result<Slot> {
        let call = slot.call().id;
        self.observe().await?;
        self.record(Event::GatesStarted(call));
        self.flush().await?;
        Ok(self
            .read(|state| state.calls.get(call).cloned())
            .unwrap_or(slot))
    }

    /// Whether someone changed the workspace while the gates ran. They then run again, or the call is refused.
    pub(super) async fn are_gates_stale(&self, admitted: &Slot) -> Result<bool> {
        self.observe().await?;
        let stale_runs = self.read(|state| {
            state
                .calls
                .get(admitted.call().id)
                .map_or(0, |slot| slot.stale_gates)
        });
        let is_stale = stale_runs > admitted.stale_gates;
        if is_stale && stale_runs >= MAX_RUNS {
            self.refuse_as_unstable(admitted);
        }
        Ok(is_stale)
    }

    /// Whether a change made while the hooks ran has withdrawn a person's answer, so that the call must ask again.
    /// The second time, the call is refused: a hook most likely makes the change itself, and asking would never end.
    pub(super) fn hold_back_if_outdated(&self, admitted: &Slot) -> bool {
        let left = self.read(|state| {
            let slot = state
                .calls
                .get(admitted.call().id)
                .filter(|slot| matches!(slot.progress, Progress::Ready));
            slot.map(Slot::hooks_answers)
        });
        let has_lost = left.is_some_and(|left| left < admitted.hooks_answers());
        if has_lost && admitted.is_outdated() {
            self.refuse_as_unstable(admitted);
        }
        has_lost
    }

    fn refuse_as_unstable(&self, slot: &Slot) {
        self.refuse(
            slot,
            Stage::Precondition,
            ToolError::new(Failure::CheckFailed, Effect::None, KEPT_CHANGING),
        );
    }
}
