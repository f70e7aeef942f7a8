//! Who may do what: the [`Policy`] trait and the risk ladder.

use async_trait::async_trait;

use crate::{Context, Decision, Proposal, call::Target, source::Opening};

/// Answers one question about a call: allow, ask, deny or abstain, and why?
///
/// Every policy is asked and the strictest answer wins. When all abstain, the call's [`Risk`](crate::Risk) decides.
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
