//! What a call reports about itself once it knows: changes outside the workspace's files, and destructive actions.

use serde_json::Value;

use super::{Context, Entry};
use crate::{Result, workspace::Change};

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
