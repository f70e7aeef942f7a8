//! What the built-in verifiers share: their typed [`Options`], and the macro that makes a `Verifier` of each.

use std::sync::Arc;

use harness_core::{
    Criterion, TimeSpan, Value, json,
    text::shorten,
    verify::{Plan, Rung},
    workspace::Workspace,
};
use harness_tools::{Folder, PathSet};
use serde::de::DeserializeOwned;

use crate::{protection::Protection, work::paths_now};

/// The arguments of a built-in criterion, and what is known from them before the check runs.
pub(crate) trait Options: DeserializeOwned {
    /// Validates the options, and gives the check's rung and timeout.
    fn plan(&self) -> Result<Plan, String>;

    /// What the model is told at the start. By default it is the criterion as written, unless its name says it all.
    fn describe(&self, criterion: &Criterion) -> Option<String> {
        let Value::Object(mut keys) = json!(criterion.clone().with_source(None)) else {
            return None;
        };
        let is_named = keys.contains_key("name");
        keys.retain(|key, _| !matches!(&**key, "name" | "rung" | "timeout"));
        let written = keys.iter().map(|(key, value)| {
            if value.is_null() {
                key.clone()
            } else {
                format!("{key}: {value}")
            }
        });
        (is_named || keys.len() > 1)
            .then(|| shorten(&written.collect::<Vec<_>>().join(", "), 1000).into_owned())
    }

    /// The options whose patterns must match files that exist at the start.
    fn existing_paths(&self) -> Vec<(&'static str, &PathSet)> {
        Vec::new()
    }

    /// The paths that the run may not change.
    fn protection(&self) -> Protection {
        Protection::default()
    }

    /// The command lines that the check runs.
    fn lines(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// A plan on the rung that the contract gives, or else on the `usual` one.
pub(crate) fn plan(usual: Rung, rung: Option<Rung>, timeout: Option<TimeSpan>) -> Plan {
    let plan = Plan::new(rung.unwrap_or(usual)).writes_directly(false);
    timeout.map_or(plan, |timeout| plan.timeout(timeout.0))
}

/// Refuses an option that is or lists an empty string, which every text contains and which names nothing.
pub(crate) fn refuse_empty(criterion: &Criterion) -> Result<(), String> {
    let is_empty = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
    let args: Value = criterion.args()?;
    // A tab is a valid pattern.
    let is_option =
        |key: &str| key != criterion.kind() && !matches!(key, "because" | "forbid" | "require");
    let mut options = args
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| is_option(key));
    match options.find(|(_, value)| {
        is_empty(value) || value.as_array().is_some_and(|all| all.iter().any(is_empty))
    }) {
        Some((key, _)) => Err(format!(
            "`{key}` has an empty value; fill it in or remove it"
        )),
        None => Ok(()),
    }
}

/// Refuses a pattern that should match existing files and matches none.
pub(crate) async fn prepare(
    options: impl Options,
    workspace: Option<&Arc<dyn Workspace>>,
) -> Result<(), String> {
    let options = options.existing_paths();
    let has_patterns = options.iter().any(|(_, patterns)| !patterns.is_empty());
    let Some(folder) = Folder::of(workspace).filter(|_| has_patterns) else {
        return Ok(());
    };
    let files = paths_now(&folder)
        .await
        .map_err(|error| format!("the workspace cannot be read: {error}"))?;
    let problem = options
        .iter()
        .find_map(|(key, set)| Some(format!("{key}: {}", set.explain_unmatched(&files).first()?)));
    problem.map_or(Ok(()), Err)
}

/// Implements `Verifier` for a type that has `async fn evaluate(&self, Args, &Candidate)`, where the module's `Args`
/// implements [`Options`]. A second argument names the field with the shell that runs the check's commands.
macro_rules! verifier {
    ($type:ty $(, $shell:ident)?) => {
        const _: () = {
            use std::sync::Arc;

            use harness_core::{Criterion, Policy, Verdict, verify::Outcome, workspace::Workspace};

            #[harness_core::async_trait]
            impl harness_core::Verifier for $type {
                async fn verify(&self, work: &Candidate) -> Verdict {
                    let mut verdict = match work.criterion().args::<Args>().and_then(|args| args.plan().map(|_| args)) {
                        Ok(args) => self.evaluate(args, work).await.unwrap_or_else(Into::into),
                        Err(problem) => Verdict::inconclusive(problem),
                    };
                    // A question is never shortened, since a person must see all that they approve.
                    if verdict.outcome != Outcome::Waiting {
                        verdict.evidence = crate::evidence::bounded(&work.cx().mask(&verdict.evidence));
                    }
                    verdict
                }

                fn plan(&self, criterion: &Criterion) -> Result<Plan, String> {
                    let plan = criterion.args::<Args>()?.plan()?;
                    crate::verifier::refuse_empty(criterion).map(|()| plan)
                }

                async fn prepare(
                    &self,
                    criterion: &Criterion,
                    workspace: Option<&Arc<dyn Workspace>>,
                ) -> Result<(), String> {
                    crate::verifier::prepare(criterion.args::<Args>()?, workspace).await
                }

                fn describe(&self, criterion: &Criterion) -> Option<String> {
                    criterion.args::<Args>().ok()?.describe(criterion)
                }

                fn policy(&self, criterion: &Criterion) -> Option<Arc<dyn Policy>> {
                    criterion.args::<Args>().ok()?.protection().into_policy(criterion)
                }

                $(fn calls(&self, criterion: &Criterion) -> Vec<(Arc<dyn harness_core::Tool>, harness_core::Value)> {
                    let Ok(args) = criterion.args::<Args>() else { return Vec::new() };
                    crate::permission::calls(&self.$shell, args.lines())
                })?
            }
        };
    };
}
pub(crate) use verifier;
