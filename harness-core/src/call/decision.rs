use crate::Risk;

/// A policy's answer, from least to most strict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// No view. Other policies, or the risk ladder, decide.
    Abstain,
    /// Run it without asking, whatever its risk, unless another policy is stricter.
    Allow,
    /// A person must approve it, for this reason.
    Ask(String),
    /// Never run it. The model is given the reason.
    Deny(String),
}

impl Decision {
    /// A person must approve the call.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::Ask(reason.into())
    }

    /// The call must not run.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny(reason.into())
    }

    /// The stricter of the two, or `self` if they are equally strict.
    pub fn strictest(self, other: Self) -> Self {
        if other.strictness() > self.strictness() {
            other
        } else {
            self
        }
    }

    fn strictness(&self) -> u8 {
        match self {
            Self::Abstain => 0,
            Self::Allow => 1,
            Self::Ask(_) => 2,
            Self::Deny(_) => 3,
        }
    }

    /// What the risk ladder answers.
    pub fn for_risk(risk: Risk) -> Self {
        match risk {
            Risk::Read | Risk::Reversible => Self::Allow,
            Risk::External => Self::ask("it has an effect outside the workspace"),
            Risk::Irreversible => {
                Self::deny("it cannot be undone, and no policy allows asking about it")
            }
        }
    }
}

/// Who makes the change that a policy is asked to [judge](crate::Policy::judge).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Actor {
    /// The model, through a call or a hook that runs for one.
    #[default]
    Model,
    /// A check's command, which writes reports and lock files of its own.
    Check,
}
