//! What the built-in verifiers share: typed arguments, a place on the ladder, and an early verdict.

use std::io;

use harness_core::{
    Criterion, TimeSpan, Value, Verdict,
    verify::{Plan, Rung},
};

/// Why a check ends early.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The work is at fault.
    Fail(String),
    /// The check cannot tell.
    Unsure(String),
}

impl Halt {
    /// For trouble with something that the work only relies on, such as a source file.
    pub(crate) fn blameless(self) -> Self {
        let (Self::Fail(why) | Self::Unsure(why)) = self;
        Self::Unsure(why)
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Unsure(error.to_string())
    }
}

impl From<Halt> for Verdict {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Fail(why) => Self::fail(why),
            Halt::Unsure(why) => Self::inconclusive(why),
        }
    }
}

pub(crate) type Judged<T = Verdict> = Result<T, Halt>;

/// A plan on the contract's rung, or else on the `usual` one.
pub(crate) fn plan(usual: Rung, rung: Option<Rung>, timeout: Option<TimeSpan>) -> Plan {
    let plan = Plan::new(rung.unwrap_or(usual)).writes_directly(false);
    timeout.map_or(plan, |timeout| plan.timeout(timeout.0))
}

/// Refuses arguments with `problem` unless they are `fine`.
pub(crate) fn require(fine: bool, problem: &str) -> Result<(), String> {
    if fine { Ok(()) } else { Err(problem.into()) }
}

/// Refuses an option that is empty text, or lists some. Every text holds it, and it names nothing.
pub(crate) fn refuse_empty(criterion: &Criterion) -> Result<(), String> {
    let is_empty = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
    let args: Value = criterion.args()?;
    // A pattern may well be a tab.
    let is_option = |key: &str| key != criterion.kind() && !matches!(key, "because" | "forbid" | "require");
    let mut options = args.as_object().into_iter().flatten().filter(|(key, _)| is_option(key));
    match options.find(|(_, value)| is_empty(value) || value.as_array().is_some_and(|all| all.iter().any(is_empty))) {
        Some((key, _)) => Err(format!("`{key}` has an empty value; fill it in or remove it")),
        None => Ok(()),
    }
}

/// Runs work that would block the runtime's thread. A panic in it is the caller's.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Judged<T> + Send + 'static) -> Judged<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Halt::Unsure(format!("the check broke down: {error}")))?
}

/// Implements `Verifier` for a type with `async fn judge(&self, Args, &Candidate)`, where `Args` has `fn plan`.
macro_rules! verifier {
    ($type:ty, $args:ty) => {
        #[harness_core::async_trait]
        impl harness_core::Verifier for $type {
            async fn verify(&self, work: &harness_core::verify::Candidate) -> harness_core::Verdict {
                let mut verdict = match work.criterion().args::<$args>().and_then(|args| args.plan().map(|_| args)) {
                    Ok(args) => self.judge(args, work).await.unwrap_or_else(Into::into),
                    Err(problem) => harness_core::Verdict::inconclusive(problem),
                };
                verdict.evidence = crate::evidence::bounded(&work.cx().mask(&verdict.evidence));
                verdict
            }

            fn plan(&self, criterion: &harness_core::Criterion) -> Result<harness_core::verify::Plan, String> {
                let plan = criterion.args::<$args>()?.plan()?;
                crate::verifier::refuse_empty(criterion).map(|()| plan)
            }
        }
    };
}
pub(crate) use verifier;
