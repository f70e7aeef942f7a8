use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// Names a run. The harness makes one up unless the caller chooses it.
///
/// An id is 1 to 200 bytes with no control character.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(Arc<str>);

impl RunId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// An id that no other run has, for a caller that needs it before the run starts.
    pub fn random() -> Self {
        Self(nonce())
    }
}

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the operating system supplies random numbers")
}

/// Sixteen hex digits that no other run shares.
pub(crate) fn nonce() -> Arc<str> {
    format!("{:016x}", random()).into()
}

impl<T: AsRef<str>> From<T> for RunId {
    fn from(id: T) -> Self {
        Self(id.as_ref().into())
    }
}

impl From<&RunId> for RunId {
    fn from(id: &RunId) -> Self {
        id.clone()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Names a tool call within its run. The harness counts from 1, since providers omit and reuse their ids.
///
/// It displays as nine letters and digits, a form that every provider accepts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct CallId(pub u32);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{:08}", self.0)
    }
}

/// Names one request to a person within its run. An answer is good for that request alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RequestId(pub u32);

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
