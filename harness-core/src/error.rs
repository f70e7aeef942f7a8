//! The harness's [`Error`], and helpers for reporting any error with its causes.

use crate::{RequestId, RunId};

/// A result whose error is, by default, the harness's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, so that `?` works in a tool, a check, a source of context or a compactor.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why the harness could not do what was asked. A limit or a wait is a [`Status`](crate::Status), not an error.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A harness, contract, file or answer is wrong. The text says where, and how to fix it.
    #[error("{0}")]
    Invalid(String),
    /// No such run exists in this store and scope.
    #[error("there is no run `{0}`")]
    NotFound(RunId),
    /// The chosen id is taken.
    #[error("run `{0}` already exists: resume it, send it a message, or choose another id")]
    Exists(RunId),
    /// Another task or process owns the run. Nothing was done.
    #[error("run `{0}` is in progress in another task or process")]
    Busy(RunId),
    /// The request was answered or withdrawn, or was never made.
    #[error(
        "request {1} of run `{0}` is not open: it was answered or withdrawn, or was never made"
    )]
    NotOpen(RunId, RequestId),
    /// The run works on files that this harness does not have, such as another machine's. Nothing was done.
    #[error("{0}")]
    Elsewhere(String),
    /// A [guard](crate::Guard) blocked the message, for this reason. Nothing was stored.
    #[error("the message was blocked: {0}")]
    Blocked(String),
    /// The store failed. The run stopped before its next effect and can be resumed.
    #[error("the store failed: {0}")]
    Store(StoreError),
    /// The workspace, a source of context or another service failed. The run can be resumed.
    #[error("{0}")]
    Environment(String),
}

impl Error {
    /// The exit code of a command that ends with this error: 2 for bad usage or a bad file, otherwise 1.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Invalid(_)
            | Self::NotFound(_)
            | Self::Exists(_)
            | Self::NotOpen(..)
            | Self::Elsewhere(_)
            | Self::Blocked(_) => 2,
            Self::Busy(_) | Self::Store(_) | Self::Environment(_) => 1,
        }
    }

    pub(crate) fn workspace(error: std::io::Error) -> Self {
        Self::Environment(format!("the workspace failed: {error}"))
    }
}

/// Why a store could not do what was asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The run has a live owner.
    #[error("run `{0}` has another owner")]
    Busy(RunId),
    /// Mail was posted to a run that does not exist.
    #[error("there is no run `{0}`")]
    NotFound(RunId),
    /// The append was not at the journal's end, or its lease has been superseded.
    #[error("run `{0}` was written to by another owner")]
    Conflict(RunId),
    /// The stored data is damaged, or comes from a newer version.
    #[error("{0}")]
    Unreadable(String),
    /// The disk, the network or the database failed.
    #[error("{0}")]
    Failed(String),
}

impl RunId {
    /// Fails if no run can have this id.
    pub fn check(&self) -> Result<()> {
        let id = self.as_str();
        if id.is_empty() || id.len() > 200 || id.contains(char::is_control) {
            let shown = crate::text::shorten(id, 80);
            return Err(Error::Invalid(format!(
                "{shown:?} cannot be a run id: use 1 to 200 bytes with no control character"
            )));
        }
        Ok(())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Busy(run) => Self::Busy(run),
            StoreError::NotFound(run) => Self::NotFound(run),
            other => Self::Store(other),
        }
    }
}

/// `main` prints an error with `Debug`, and the sentence is what its reader needs.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// An error and then its causes, the deepest last.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error's message, followed by each cause that it does not already give.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error)
        .map(ToString::to_string)
        .fold(error.to_string(), |message, cause| {
            match message.contains(&cause) {
                true => message,
                false => format!("{message}: {cause}"),
            }
        })
}
