use async_trait::async_trait;

use super::{Output, Proposal, ToolError};

/// Code that runs around every call, to make a rule automatic.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Output, Proposal, ToolError, async_trait, testing::{self, Kit}, tool, tool::Hook};
///
/// struct Reminder;
///
/// #[async_trait]
/// impl Hook for Reminder {
///     async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
///         if call.tool == "refund" {
///             output.text += " Now tell the customer.";
///         }
///         Ok(())
///     }
/// }
///
/// let kit = Kit::new(testing::builder().tool(tool("refund", "Refund", |(): ()| async {})).hook(Reminder)).await;
/// assert_eq!(kit.call("refund", "{}").await.text, "Done. Now tell the customer.");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// The tool that this hook guards, if it is only one. A harness without that tool is not built,
    /// since a misspelt name would leave the real tool unguarded.
    fn guards(&self) -> Option<&str> {
        None
    }

    /// Whether [`after`](Self::after) may change files by itself, and not only by commands that the workspace
    /// keeps track of. If so, what others change during a call is taken for
    /// the call's.
    fn writes_directly(&self) -> bool {
        true
    }

    /// How long [`before`](Self::before) may take on top of the timeout of the tool that it [guards](Self::guards).
    fn time_before(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    /// What tells this hook from the others, if it [asks a person](ToolError::waiting) about the call. An answer
    /// counts only for the hook that asked, even if hooks were added, removed or reordered while the run waited.
    /// The default is the name of its type, and hooks that are alike are told apart by their order.
    fn identity(&self, _call: &Proposal<'_>) -> String {
        std::any::type_name::<Self>().into()
    }

    /// Runs after the tool's own precondition. An error refuses the call. It must change nothing.
    /// What a person has told it, unless that was no, is withdrawn when the workspace changes before the call runs.
    async fn before(&self, _call: &Proposal<'_>) -> Result<(), ToolError> {
        Ok(())
    }

    /// Runs after a call that succeeded, and may change its output or [withhold](Output::withhold) it. What it writes
    /// to the workspace counts as the call's. An error is reported to the model as a failed check of a call that did
    /// take effect, and the other hooks still run.
    ///
    /// The hooks together get the tool's timeout again. If one panics or overruns it, the result is withheld.
    ///
    /// The result of a call that is not a read is journaled first. So after a crash or a cancel in a hook, the hooks
    /// run again and the tool does not.
    async fn after(&self, _call: &Proposal<'_>, _output: &mut Output) -> Result<(), ToolError> {
        Ok(())
    }
}
