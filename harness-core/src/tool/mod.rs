//! The [`Tool`] trait, and the ways to write one.

pub(crate) mod builtin;
mod closure;
mod error;
mod hook;
mod output;
mod spec;
mod typed;

use async_trait::async_trait;
use serde_json::Value;

pub use closure::{FnTool, tool, tool_with};
pub(crate) use error::Pause;
pub use error::{CallError, Effect, Failure, ToolError};
pub use hook::Hook;
pub use output::{IntoOutput, Output};
pub use spec::{Risk, ToolSpec, Undo};
pub use typed::TypedTool;

use crate::Context;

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
    /// It is used when the spec says [`Undo::Tool`].
    async fn undo(&self, _args: &Value, _kept: &Value, _cx: &Context) -> Result<(), ToolError> {
        Err(ToolError::not_done("this tool has no undo"))
    }

    /// Values, such as a credential, that the harness must mask wherever they turn up.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a tool found out about an interrupted call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Settled {
    /// It took effect, with this result.
    Happened(Output),
    /// It did not and no longer can, so it is run again.
    DidNotHappen,
    /// The tool cannot tell, so a person is asked.
    Unknown,
}

/// Something that a call touches. Paths are relative to the workspace, with `/` between their parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// A path that is read.
    Read(String),
    /// A path that is created or changed.
    Write(String),
    /// A path that is only added to.
    Append(String),
    /// A path that is removed.
    Delete(String),
    /// A shell command line.
    Command(String),
    /// A host on the network.
    Host(String),
    /// A git branch that is made, committed to or pushed.
    Branch(String),
}
