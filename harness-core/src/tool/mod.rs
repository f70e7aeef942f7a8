//! The [`Tool`] trait, and the ways to write one.

mod adapter;
mod closure;
mod hook;
mod proposal;
mod set;
mod typed;

use async_trait::async_trait;
use serde_json::Value;

pub use adapter::{Adapter, Inner};
pub use closure::{FnTool, tool, tool_with};
pub use hook::Hook;
pub use proposal::Proposal;
pub use set::{ToolSet, tool_set};
pub use typed::TypedTool;

use crate::Context;
pub use crate::{
    call::{CallError, Effect, Failure, IntoOutput, Output, Settled, Target, ToolError},
    spec::{Risk, ToolSpec, Undo},
};

/// Something that the model can propose to use.
///
/// Most tools are a closure ([`tool()`]) or a [`TypedTool`]. Implement this trait for one with a raw schema.
/// Every method is given arguments that have passed the schema.
///
/// ```
/// use harness_core::{async_trait, json, tool::*, Context, Value};
///
/// struct Shout;
///
/// #[async_trait]
/// impl Tool for Shout {
///     fn spec(&self) -> ToolSpec {
///         let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
///         ToolSpec::new("shout", "Say it loudly", schema).risk(Risk::Read)
///     }
///
///     async fn call(&self, args: &Value, _: &Context) -> Result<Output, ToolError> {
///         Ok(Output::text(args["text"].as_str().unwrap_or_default().to_uppercase()))
///     }
/// }
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "wrap a closure in `tool(name, description, closure)`, or implement `TypedTool` or `Tool`"
)]
pub trait Tool: Send + Sync + 'static {
    /// The tool's contract. A harness reads it once, when it is built.
    fn spec(&self) -> ToolSpec;

    /// Does the work. The future is dropped on a timeout or a cancel, so it must not block its thread.
    async fn call(&self, args: &Value, cx: &Context) -> Result<Output, ToolError>;

    /// Whether there is anything for the tool to do, as there is not for a search of an empty index.
    ///
    /// It is asked as a run starts, and at each later turn until it says yes. Until then the tool is not offered,
    /// unless a result [reveals](Output::reveal) it or a request forces it. This saves tokens and is no permission: a
    /// tool that panics or takes two minutes to answer is offered. The tools of a [`ToolSet`] are not asked.
    async fn has_work(&self, _cx: &Context) -> bool {
        true
    }

    /// Refuses a call that cannot succeed, before anyone is asked about it. It must change nothing.
    async fn precondition(&self, _args: &Value, _cx: &Context) -> Result<(), ToolError> {
        Ok(())
    }

    /// The risk of this one call, for a tool whose calls differ. `None` leaves it as the spec says.
    fn risk_of(&self, _args: &Value) -> Option<Risk> {
        None
    }

    /// What this call touches, so that one rule can cover every tool.
    fn targets(&self, _args: &Value, _cx: &Context) -> Vec<Target> {
        Vec::new()
    }

    /// What will happen, such as a diff or a command, for the person who must approve it.
    async fn preview(&self, _args: &Value, _cx: &Context) -> Option<String> {
        None
    }

    /// Finds out what came of a call that was interrupted, for example by [`Context::idempotency_key`].
    async fn settle(&self, _args: &Value, _cx: &Context) -> Settled {
        Settled::Unknown
    }

    /// Takes back a call, given what its output [kept for undo](Output::keep_for_undo).
    /// It is used when the spec says [`Undo::Tool`], and for [side effects](Context::intend_side_effects).
    async fn undo(&self, _args: &Value, _kept: &Value, _cx: &Context) -> Result<(), ToolError> {
        Err(ToolError::not_done("this tool has no undo"))
    }

    /// Values, such as a credential, that the harness must mask wherever they turn up.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}
