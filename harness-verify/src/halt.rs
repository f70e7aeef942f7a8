//! [`Halt`], the error with which a check returns early.

use std::io;

use harness_core::Verdict;

/// Why a check ends early.
#[derive(Debug, derive_more::From)]
pub(crate) enum Halt {
    /// The work is at fault.
    Fail(String),
    /// The check cannot tell.
    Inconclusive(String),
    /// The check needs a person's answer or a permission that it does not have, as the engine's verdict says.
    #[from(Verdict)]
    Held(Box<Verdict>),
}

impl Halt {
    /// For trouble with something that the work only relies on, such as a source file.
    pub(crate) fn into_inconclusive(self) -> Self {
        match self {
            Self::Fail(why) => Self::Inconclusive(why),
            other => other,
        }
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Inconclusive(error.to_string())
    }
}

impl From<Halt> for Verdict {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Fail(why) => Self::fail(why),
            Halt::Inconclusive(why) => Self::inconclusive(why),
            Halt::Held(verdict) => *verdict,
        }
    }
}

pub(crate) type CheckResult<T = Verdict> = Result<T, Halt>;

/// Refuses arguments with `problem` unless they are `fine`.
pub(crate) fn require(fine: bool, problem: &str) -> Result<(), String> {
    if fine { Ok(()) } else { Err(problem.into()) }
}

/// Runs work that would block the runtime's thread. A panic in it is the caller's.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> CheckResult<T> + Send + 'static,
) -> CheckResult<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Halt::Inconclusive(format!("the check broke down: {error}")))?
}
