//! What a call reports about itself once it knows: changes outside the workspace's files, and destructive actions.

use serde_json::Value;

use super::{Context, Entry};
use crate::{Decision, Result, ToolSpec, call::Target, workspace::Change};

impl Context {
    /// Durably records that this call is about to change things that are not the workspace's files, such as a git
    /// branch. It is for a tool of which only some calls do so. A later list replaces it.
    ///
    /// Each change has a name for its `path`, and short labels for its versions. The receipt lists what they come to
    /// over the run. Undo gives `kept` to the tool's [`undo`](crate::Tool::undo), whatever the tool's
    /// [`Undo`](crate::tool::Undo) and however the call ended. So that undo must be idempotent, and must cope with
    /// changes that were never made.
    ///
    /// The record is made at once, and is durable when the future is ready.
    pub fn intend_side_effects(
        &self,
        changes: &[Change],
        kept: Value,
    ) -> impl Future<Output = Result<()>> + use<'_> {
        if let Some(call) = self.call {
            self.host
                .keep(Entry::SideEffects(call, changes.into(), kept));
        }
        self.host.flush()
    }

    /// What would be decided about a call to another tool, for a call that has the same effect by its own means, as a
    /// command that commits has that of `git_commit`. The harness need not have that tool.
    ///
    /// The policies and the contract answer as they would for the model. If a hook [guards](crate::tool::Hook::guards)
    /// the tool, the answer is a denial, since only a real call can pass a gate.
    pub async fn decide_as(&self, tool: &ToolSpec, args: &Value, targets: Vec<Target>) -> Decision {
        if let Err(why) = self.host.validate_as(tool, args, targets.clone(), self) {
            return Decision::Deny(why);
        }
        let decision = self.host.decide(tool, args, tool.risk, targets, self).await;
        decision
            .unwrap_or_else(|| Decision::deny("the run stopped before the policies had answered"))
    }

    /// Whether this call was interrupted and its step has been undone since. To [settle](crate::Tool::settle) it
    /// must then not finish its work.
    pub fn is_undone(&self) -> bool {
        self.call.is_some_and(|call| self.host.is_undone(call))
    }

    /// Counts this call against the [limit on destructive actions](crate::Limits::destructive), for a tool that
    /// cannot tell beforehand. At the limit it returns `false` and the run stops, so the tool must take the action back.
    pub async fn count_as_destructive(&self) -> Result<bool> {
        self.host.count_as_destructive().await
    }
}
