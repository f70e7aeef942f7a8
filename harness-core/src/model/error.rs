use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Usage;

/// Why one attempt at a reply failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{kind}: {message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What kind of failure it was.
    pub kind: ModelErrorKind,
    /// What the provider or the transport said.
    pub message: String,
    /// Whether another attempt may succeed.
    pub retry: bool,
    /// How long the server asked us to wait first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// What the attempt used. `None` means that nobody knows, and its whole reservation is charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// The classes of model failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// Too many requests for now. Retried.
    RateLimit,
    /// The account's credit or quota is used up.
    Quota,
    /// The key is missing, wrong or not allowed.
    Authentication,
    /// The server is overloaded or failed. Retried.
    Overloaded,
    /// The server could not be reached. Retried.
    Unreachable,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The model or its filter declined to answer.
    Refusal,
    /// The reply stalled, ended early or could not be read. Retried.
    BrokenStream,
    /// The server rejected the request as wrong.
    BadRequest,
    /// A limit of the run, or a cancel, kept the request from being sent or finished.
    Stopped,
    /// Anything else.
    Other,
}

impl ModelError {
    /// An error that is retried, and charged, as its kind usually is.
    ///
    /// A request that was turned away costs nothing; any other costs its whole reservation.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        use ModelErrorKind::*;
        let retry = matches!(kind, RateLimit | Overloaded | Unreachable | BrokenStream);
        let usage = (!matches!(kind, Refusal | BrokenStream | Other)).then(Usage::default);
        Self {
            kind,
            message: message.into(),
            retry,
            retry_after: None,
            usage,
        }
    }

    /// Sets the delay that the server asked for.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }
}

impl ModelErrorKind {
    /// Whether the provider or the account failed, whatever the request was.
    pub(crate) fn is_outage(self) -> bool {
        matches!(
            self,
            Self::RateLimit
                | Self::Quota
                | Self::Authentication
                | Self::Overloaded
                | Self::Unreachable
        )
    }
}

impl std::fmt::Display for ModelErrorKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::RateLimit => "rate limit",
            Self::Quota => "quota used up",
            Self::Authentication => "authentication failed",
            Self::Overloaded => "provider overloaded",
            Self::Unreachable => "provider unreachable",
            Self::ContextOverflow => "context overflow",
            Self::Refusal => "refusal",
            Self::BrokenStream => "broken stream",
            Self::BadRequest => "bad request",
            Self::Stopped => "run stopped",
            Self::Other => "model error",
        })
    }
}
