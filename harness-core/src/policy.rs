//! Who may do what: the [`Policy`] trait and the risk ladder.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Context, Risk,
    source::Opening,
    tool::{Target, Tool},
};

/// Answers one question about a call: allow, ask, deny or abstain, and why?
///
/// Every policy is asked and the strictest answer wins. When all abstain, the call's [`Risk`] decides.
/// A policy that panics, or takes over 30 seconds, has denied the call. Most are a closure: see [`policy()`].
///
/// ```
/// use harness_core::{Decision, policy};
///
/// #[derive(serde::Deserialize)]
/// struct Refund { cents: u64 }
///
/// let small_refunds = policy(|call| match call.args_of::<Refund>("refund") {
///     Some(refund) if refund.cents < 2000 => Decision::Allow,
///     _ => Decision::Abstain,
/// });
/// # let _ = harness_core::testing::builder().policy(small_refunds);
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a policy",
    note = "wrap a closure in `policy(closure)`, or implement `Policy` under `#[async_trait]`"
)]
pub trait Policy: Send + Sync + 'static {
    /// Judges one valid call.
    async fn decide(&self, call: &Proposal<'_>) -> Decision;

    /// Judges one thing that a tool comes upon as it works, such as a file that a search finds or that a command
    /// has changed. Tools ask through [`Context::judge`], perhaps for every file, so it must be quick.
    fn judge(&self, _target: &Target, _cx: &Context) -> Decision {
        Decision::Abstain
    }

    /// Refuses arguments that the model can put right, such as a commit message of the wrong form. Unlike a denial,
    /// the error asks it to call again. This comes before the call's preconditions.
    fn validate(&self, _call: &Proposal<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Keeps a new run from starting under a rule that would hold nothing, such as one whose tool is misspelt.
    fn check_rules(&self, _run: &Opening<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Whether it denies every call to this tool, so that the model is not told of it. The answer must not change.
    fn hides(&self, _tool: &str) -> bool {
        false
    }

    /// Whether its answer about a call counts only where it is stricter than that of the other policies and the
    /// ladder. Such a policy cannot allow anything, and its asking does not lift the ladder's denial.
    fn only_tightens(&self) -> bool {
        false
    }
}

/// Makes a [`Policy`] of a closure.
pub fn policy(decide: impl Fn(&Proposal<'_>) -> Decision + Send + Sync + 'static) -> impl Policy {
    struct Closure<F>(F);

    #[async_trait]
    impl<F: Fn(&Proposal<'_>) -> Decision + Send + Sync + 'static> Policy for Closure<F> {
        async fn decide(&self, call: &Proposal<'_>) -> Decision {
            self.0(call)
        }
    }
    Closure(decide)
}

/// A call that has passed validation.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// The arguments.
    pub args: &'a Value,
    /// How much harm this call can do.
    pub risk: Risk,
    /// The run, its caller and the application's state.
    pub cx: &'a Context,
    pub(crate) misread: &'a std::sync::OnceLock<String>,
    pub(crate) implementation: &'a dyn Tool,
}

crate::debug::debug!(Proposal<'a>, tool, args, risk);

impl Proposal<'_> {
    /// The arguments as `A`, if this is a call to `tool`.
    ///
    /// If they are not an `A`, the call is denied whatever the policy answers, so that a mistake in `A` cannot
    /// switch a rule off. `A` may leave out the fields that it does not need.
    pub fn args_of<A: DeserializeOwned>(&self, tool: &str) -> Option<A> {
        let read = (self.tool == tool).then(|| crate::schema::typed(self.args))?;
        let name = std::any::type_name::<A>();
        read.map_err(|why| self.misread.set(format!("a policy cannot read the arguments as `{name}`: {why}"))).ok()
    }

    /// The arguments, with the schema's default for each that is left out.
    pub fn args_with_defaults(&self) -> Value {
        let (mut args, schema) = (self.args.clone(), self.implementation.spec().schema);
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if let (Some(given), Some(default)) = (args.as_object_mut(), field.get("default")) {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
        args
    }

    /// How the call's effect would be taken back.
    pub fn undo(&self) -> crate::tool::Undo {
        self.implementation.spec().undo
    }

    /// The paths, commands and hosts that the tool says this call touches.
    pub fn targets(&self) -> Vec<Target> {
        self.implementation.targets(self.args, self.cx)
    }
}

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
        if other.strictness() > self.strictness() { other } else { self }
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
            Risk::Irreversible => Self::deny("it cannot be undone, and no policy allows asking about it"),
        }
    }
}

/// Who makes the change that a policy is asked to [judge](Policy::judge).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Actor {
    /// The model, through a call or a hook that runs for one.
    #[default]
    Model,
    /// A check's command, which writes reports and lock files of its own.
    Check,
}
