//! What the built-in verifiers share: typed arguments, a place on the ladder, and an early verdict.

use std::{io, sync::Arc};

use harness_core::{
    Criterion, TimeSpan, Tool, Value, Verdict, json,
    text::shorten,
    verify::{Plan, Rung},
    workspace::Workspace,
};
use harness_tools::{Folder, Shell};

use crate::{globs::Globs, protection::Protection};

/// Why a check ends early.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The work is at fault.
    Fail(String),
    /// The check cannot tell.
    Unsure(String),
    /// The check needs a person's answer or a permission that it does not have, as the engine's verdict says.
    Held(Box<Verdict>),
}

impl Halt {
    /// For trouble with something that the work only relies on, such as a source file.
    pub(crate) fn blameless(self) -> Self {
        match self {
            Self::Fail(why) => Self::Unsure(why),
            other => other,
        }
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Unsure(error.to_string())
    }
}

impl From<Verdict> for Halt {
    fn from(verdict: Verdict) -> Self {
        Self::Held(Box::new(verdict))
    }
}

impl From<Halt> for Verdict {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Fail(why) => Self::fail(why),
            Halt::Unsure(why) => Self::inconclusive(why),
            Halt::Held(verdict) => *verdict,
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

/// What the arguments of a criterion say ahead of its check.
pub(crate) trait Declared {
    /// What the model is told at the start. By default it is the criterion as written, if its name is not all of that.
    fn describe(&self, criterion: &Criterion) -> Option<String> {
        let Value::Object(mut keys) = json!(criterion) else { return None };
        let is_named = keys.contains_key("name");
        keys.retain(|key, _| !matches!(&**key, "name" | "rung" | "timeout"));
        let written =
            keys.iter().map(|(key, value)| if value.is_null() { key.clone() } else { format!("{key}: {value}") });
        (is_named || keys.len() > 1).then(|| shorten(&written.collect::<Vec<_>>().join(", "), 1000).into_owned())
    }

    /// The options whose globs name files that are there at the start.
    fn existing_paths(&self) -> Vec<(&'static str, &Globs)> {
        Vec::new()
    }

    fn protection(&self) -> Protection {
        Protection::default()
    }

    /// The command lines that the check runs.
    fn lines(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// Refuses a glob that should name existing files and matches none.
pub(crate) async fn prepare(
    options: Vec<(&'static str, &Globs)>,
    workspace: Option<&Arc<dyn Workspace>>,
) -> Result<(), String> {
    let folder = Folder::of(workspace);
    let Some(folder) = folder.filter(|_| options.iter().any(|(_, globs)| !globs.is_empty())) else { return Ok(()) };
    let files = async { folder.files_at(&folder.checkpoint().await?).await };
    let files = files.await.map_err(|error| format!("the workspace cannot be read: {error}"))?;
    let files: Vec<_> = files.into_iter().map(|(path, _)| path).collect();
    options.iter().try_for_each(|(key, globs)| globs.require_matches(key, &files))
}

/// The calls whose permission `lines` need where `shell` has no sandbox.
pub(crate) fn calls(shell: &Shell, lines: Vec<&str>) -> Vec<(Arc<dyn Tool>, Value)> {
    let lines = lines.into_iter().filter(|_| shell.why_unconfined().is_some());
    lines.map(|line| (Arc::new(shell.tool()) as Arc<dyn Tool>, json!({"command": line}))).collect()
}

/// Implements `Verifier` for a type with `async fn judge(&self, Args, &Candidate)`, where `Args` has `fn plan`.
///
/// With `declared`, `Args` has its own impl of [`Declared`]. The field that may follow holds the type's shell.
macro_rules! verifier {
    ($type:ty, $args:ty) => {
        impl crate::verifier::Declared for $args {}
        verifier!($type, $args, declared);
    };
    ($type:ty, $args:ty, declared $(, $shell:ident)?) => {
        #[harness_core::async_trait]
        impl harness_core::Verifier for $type {
            async fn verify(&self, work: &harness_core::verify::Candidate) -> harness_core::Verdict {
                let mut verdict = match work.criterion().args::<$args>().and_then(|args| args.plan().map(|_| args)) {
                    Ok(args) => self.judge(args, work).await.unwrap_or_else(Into::into),
                    Err(problem) => harness_core::Verdict::inconclusive(problem),
                };
                // A person must see all that they are asked about.
                if verdict.outcome != harness_core::verify::Outcome::Waiting {
                    verdict.evidence = crate::evidence::bounded(&work.cx().mask(&verdict.evidence));
                }
                verdict
            }

            fn plan(&self, criterion: &harness_core::Criterion) -> Result<harness_core::verify::Plan, String> {
                let plan = criterion.args::<$args>()?.plan()?;
                crate::verifier::refuse_empty(criterion).map(|()| plan)
            }

            async fn prepare(
                &self,
                criterion: &harness_core::Criterion,
                workspace: Option<&std::sync::Arc<dyn harness_core::workspace::Workspace>>,
            ) -> Result<(), String> {
                let args = criterion.args::<$args>()?;
                crate::verifier::prepare(crate::verifier::Declared::existing_paths(&args), workspace).await
            }

            fn describe(&self, criterion: &harness_core::Criterion) -> Option<String> {
                crate::verifier::Declared::describe(&criterion.args::<$args>().ok()?, criterion)
            }

            fn policy(&self, criterion: &harness_core::Criterion) -> Option<std::sync::Arc<dyn harness_core::Policy>> {
                crate::verifier::Declared::protection(&criterion.args::<$args>().ok()?).into_policy(criterion)
            }

            $(fn calls(
                &self,
                criterion: &harness_core::Criterion,
            ) -> Vec<(std::sync::Arc<dyn harness_core::Tool>, harness_core::Value)> {
                let Ok(args) = criterion.args::<$args>() else { return Vec::new() };
                crate::verifier::calls(&self.$shell, crate::verifier::Declared::lines(&args))
            })?
        }
    };
}
pub(crate) use verifier;
