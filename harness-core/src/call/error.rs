use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::approval::{Need, Pending};

/// Why a call failed, and whether it may have taken effect all the same.
///
/// Any error converts into one with `?`. Such an error says nothing about the effect, so the effect is
/// taken as possible. Use the constructors to say more.
///
/// No type can both take every error and be one, so a function that is also called outside tools returns a
/// [`CallError`].
///
/// ```
/// use harness_core::ToolError;
/// let gone = ToolError::missing("there is no order 8; list the orders first");
/// let busy = ToolError::transient("the shop is restarting");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolError {
    /// The class of failure, which picks the recovery.
    pub failure: Failure,
    /// Whether the effect happened.
    pub effect: Effect,
    /// What the model is told. Say what to do next.
    pub message: String,
    pub(crate) suspend: Option<Box<Suspend>>,
    pub(crate) kept: Option<Box<Value>>,
}

/// A [`ToolError`] that is a [`std::error::Error`], for functions that are called both in tools and outside them.
///
/// Outside a tool, `?` takes it into a boxed error, `anyhow` or your own type. In a tool, `?` gives the `ToolError`
/// back with its class and effect. Inside another error it has neither, since that code may have done more.
///
/// ```
/// use harness_core::{CallError, ToolError, tool::Failure};
///
/// fn find_order() -> Result<u64, CallError> {
///     Err(ToolError::missing("there is no order 8"))?
/// }
/// let in_main = || -> Result<u64, Box<dyn std::error::Error + Send + Sync>> { Ok(find_order()?) };
/// let in_a_tool = || -> Result<u64, ToolError> { Ok(find_order()?) };
///
/// assert_eq!(in_main().unwrap_err().to_string(), "there is no order 8");
/// assert_eq!(in_a_tool().unwrap_err().failure, Failure::MissingContext);
/// ```
#[derive(Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct CallError(ToolError);

/// Why a call is not over yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Suspend {
    /// The tool needs an answer, or the hook with this fingerprint does. It gets `saved` back with the answer.
    Ask {
        need: Need,
        hook: Option<u64>,
        saved: Value,
    },
    /// One of its child runs needs an answer.
    Relay(Pending),
    /// One of its child runs was stopped with the run, and goes on when the run does.
    Interrupted,
}

/// The classes of failed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// There is no such tool.
    UnknownTool,
    /// The arguments are cut off, malformed or break the schema.
    InvalidArguments,
    /// Something that the call needs does not exist.
    MissingContext,
    /// A policy or a person said no.
    Denied,
    /// A check before or after the call failed.
    CheckFailed,
    /// The call took too long.
    Timeout,
    /// It may work if tried again.
    Transient,
    /// The tool panicked.
    Panic,
    /// The run moved on before the call was made.
    Skipped,
    /// Anything else.
    Other,
}

/// Whether a call changed anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It did not.
    #[default]
    None,
    /// It may have. The same external call then needs a person's approval before it runs again.
    Possible,
    /// It did.
    Happened,
}

impl ToolError {
    /// An error of any class.
    pub fn new(failure: Failure, effect: Effect, message: impl fmt::Display) -> Self {
        Self {
            failure,
            effect,
            message: message.to_string(),
            suspend: None,
            kept: None,
        }
    }

    /// The call failed and changed nothing.
    pub fn not_done(message: impl fmt::Display) -> Self {
        Self::new(Failure::Other, Effect::None, message)
    }

    /// The call failed, and may have taken effect.
    pub fn maybe_done(message: impl fmt::Display) -> Self {
        Self::new(Failure::Other, Effect::Possible, message)
    }

    /// The arguments are wrong in a way that the schema cannot say. Nothing changed.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Failure::InvalidArguments, Effect::None, message)
    }

    /// Something is missing: say what, and where to look. Nothing changed.
    pub fn missing(message: impl fmt::Display) -> Self {
        Self::new(Failure::MissingContext, Effect::None, message)
    }

    /// The call is not permitted. Nothing changed.
    pub fn denied(message: impl fmt::Display) -> Self {
        Self::new(Failure::Denied, Effect::None, message)
    }

    /// Nothing changed, and the call may work in a moment. The harness backs off and tries again.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(Failure::Transient, Effect::None, message)
    }

    /// A person must answer `question` first. The run waits, and then makes the same call again with
    /// [`Context::answer`](crate::Context::answer) set.
    ///
    /// Nothing has changed, so preconditions and policies are checked again first. A tool that has acted already sets
    /// [`effect`](Self::effect): that stays on record whatever follows, and the call goes on without those checks.
    pub fn waiting(question: impl fmt::Display) -> Self {
        Self::asking(Need::Question, question)
    }

    /// Like [`waiting`](Self::waiting), for a question whose only answers are `Approve` and `Reject`.
    pub fn needs_consent(question: impl fmt::Display) -> Self {
        Self::asking(Need::Consent, question)
    }

    /// Like [`waiting`](Self::waiting), for an outside event such as a webhook. Approvers are not asked. The
    /// application passes the event to [`Harness::answer`](crate::Harness::answer) as a `Reply`.
    pub fn awaiting_event(what: impl fmt::Display) -> Self {
        Self::asking(Need::Event, what)
    }

    fn asking(need: Need, reason: impl fmt::Display) -> Self {
        Self::suspended(
            Suspend::Ask {
                need,
                hook: None,
                saved: Value::Null,
            },
            reason,
        )
    }

    /// Journals `state` with a call that waits. The call gets it back from [`Context::saved`](crate::Context::saved),
    /// also in another process, and so can go on from where it was.
    #[must_use]
    pub fn saving(mut self, state: Value) -> Self {
        if let Some(Suspend::Ask { saved, .. }) = self.suspend.as_deref_mut() {
            *saved = state;
        }
        self
    }

    /// Whether the call waits, and has not failed. A tool that gets such an error from a
    /// [nested call](crate::Context::call_tool) or a child run must return it.
    pub fn is_suspended(&self) -> bool {
        self.suspend.is_some()
    }

    /// Journals what the tool's undo will need, for a call that took effect before it failed or asked.
    #[must_use]
    pub fn keep_for_undo(self, kept: Value) -> Self {
        Self {
            kept: Some(kept.into()),
            ..self
        }
    }

    pub(crate) fn suspended(suspend: Suspend, reason: impl fmt::Display) -> Self {
        Self {
            suspend: Some(Box::new(suspend)),
            ..Self::not_done(reason)
        }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        match error.into().downcast::<CallError>() {
            Ok(classified) => classified.0,
            Err(error) => Self::maybe_done(crate::error::explain(&*error)),
        }
    }
}

/// For code that uses a tool's parts outside a call.
impl From<ToolError> for crate::Error {
    fn from(error: ToolError) -> Self {
        Self::Environment(error.message)
    }
}

impl From<ToolError> for Box<dyn std::error::Error> {
    fn from(error: ToolError) -> Self {
        error.message.into()
    }
}

impl From<ToolError> for CallError {
    fn from(error: ToolError) -> Self {
        Self(error)
    }
}

impl From<CallError> for crate::Error {
    fn from(error: CallError) -> Self {
        error.0.into()
    }
}

impl std::ops::Deref for CallError {
    type Target = ToolError;

    fn deref(&self) -> &ToolError {
        &self.0
    }
}

/// `main` prints an error with `Debug`, and the sentence is what its reader needs.
impl fmt::Debug for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
