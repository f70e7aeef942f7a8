use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Limit, model::ModelError};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every criterion is proved.
    Verified,
    /// The model finished and nothing failed, but a criterion has no evidence, there is none, or the run changed
    /// nothing and every check passed before.
    Unverified,
    /// A person must approve, answer or settle an unknown outcome.
    Waiting,
    /// A limit, a loop, a cancel, a provider's outage, checks that kept failing, or a model that is blocked.
    Stopped,
    /// In progress, or interrupted and ready to resume. Awaiting a run gives this only if it was told to pause.
    Running,
}

impl Status {
    /// The name that receipts and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unverified => "unverified",
            Self::Waiting => "waiting",
            Self::Stopped => "stopped",
            Self::Running => "running",
        }
    }

    /// The exit code of a command that ends with this status.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Verified => 0,
            Self::Unverified => 3,
            Self::Waiting => 4,
            Self::Stopped | Self::Running => 5,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Status {
    type Err = String;
    fn from_str(name: &str) -> Result<Self, String> {
        let all = [
            Self::Verified,
            Self::Unverified,
            Self::Waiting,
            Self::Stopped,
            Self::Running,
        ];
        let found = all
            .into_iter()
            .find(|status| status.as_str().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            format!(
                "`{name}` is not a status; they are {}",
                crate::text::listed(all)
            )
        })
    }
}

/// Why a run stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It reached this limit. Resuming with a higher one goes on.
    Limit(Limit),
    /// The model kept repeating itself after a warning.
    Loop,
    /// The model could not meet the contract, for the reason that it gives here. It had nobody to ask, or the same
    /// claim was refuted twice with no change between. Its work is kept.
    Blocked(Arc<str>),
    /// A [strategy](crate::Strategy) stopped it, for this reason.
    Strategy(Arc<str>),
    /// It was cancelled.
    Cancelled,
    /// The model failed, and retries did not help or could not.
    Model(Box<ModelError>),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit(limit) => limit.fmt(f),
            Self::Loop => {
                f.write_str("the model kept repeating the same steps with the same results")
            }
            Self::Blocked(why) => write!(
                f,
                "the model is blocked, and says: {}",
                crate::text::shorten(why, 4000)
            ),
            Self::Strategy(why) => f.write_str(&crate::text::shorten(why, 4000)),
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::Model(error) => error.fmt(f),
        }
    }
}
