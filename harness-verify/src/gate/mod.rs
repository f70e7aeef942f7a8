//! A verifier as a tool's precondition or postcondition.

mod arguments;
mod settings;

use std::{sync::Arc, time::Duration};

use harness_core::{
    Criterion, Output, Proposal, ToolError, Value, Verifier, async_trait, json,
    tool::{Effect, Failure, Hook},
    verify::{Candidate, Outcome, Plan, Rung},
};
pub use settings::GateSettings;

use crate::Check;

/// A [`Hook`] that holds every call of one tool to a check. Only a pass opens it.
///
/// ```
/// use harness_verify::{Draft, Gate, Json};
///
/// harness_core::testing::builder()
///     .hook(Gate::before("publish", Draft, ("draft", "posts/*.md")))
///     .hook(Gate::after_with("export", Json, |args, _output| ("json", &args["path"]).into()));
/// ```
///
/// `before_with` and `after_with` make the criterion from the call's arguments, which the model wrote. Never put one
/// into a `run` line, where it would be shell code; `GateSettings` passes them as variables.
///
/// With `Page` after `publish`, "published" means fetched and checked. `Page` fetches any address that it is given, so
/// build the address yourself and do not take it whole from the model.
///
/// Gates hold for sub-agents too. Each gate that asks a person gets an answer of its own, and asks again if the
/// arguments are edited.
#[derive(Clone)]
pub struct Gate {
    tool: String,
    verifier: Arc<dyn Verifier>,
    when: When,
    /// That of the check, where it is known before a call.
    plan: Plan,
}

#[derive(Clone)]
enum When {
    Before(Arc<dyn Fn(&Value) -> Criterion + Send + Sync>),
    After(Arc<FromResult>),
}

type FromResult = dyn Fn(&Value, &Output) -> Criterion + Send + Sync;

impl Gate {
    /// Refuses a call to `tool`, before anyone is asked to approve it, unless `criterion` holds.
    pub fn before(tool: &str, verifier: impl Verifier, criterion: impl Into<Criterion>) -> Self {
        let criterion = criterion.into();
        let plan = verifier.plan(&criterion).unwrap_or_default();
        Self { plan, ..Self::before_with(tool, verifier, move |_| criterion.clone()) }
    }

    /// Like [`before`](Self::before), with a criterion made from the call's arguments, which the model wrote.
    /// One that is left out has its schema's default.
    pub fn before_with(
        tool: &str,
        verifier: impl Verifier,
        criterion: impl Fn(&Value) -> Criterion + Send + Sync + 'static,
    ) -> Self {
        Self::new(tool, verifier, When::Before(Arc::new(criterion)))
    }

    /// Reports a call to `tool` as failed, though it took effect, unless `criterion` holds afterwards.
    pub fn after(tool: &str, verifier: impl Verifier, criterion: impl Into<Criterion>) -> Self {
        let criterion = criterion.into();
        let plan = verifier.plan(&criterion).unwrap_or_default();
        Self { plan, ..Self::after_with(tool, verifier, move |_, _| criterion.clone()) }
    }

    /// Like [`after`](Self::after), with a criterion made from the call's arguments and its output.
    pub fn after_with(
        tool: &str,
        verifier: impl Verifier,
        criterion: impl Fn(&Value, &Output) -> Criterion + Send + Sync + 'static,
    ) -> Self {
        Self::new(tool, verifier, When::After(Arc::new(criterion)))
    }

    fn new(tool: &str, verifier: impl Verifier, when: When) -> Self {
        Self { tool: tool.into(), verifier: Arc::new(verifier), when, plan: Plan::default() }
    }

    /// The evidence of a pass.
    async fn hold(&self, criterion: Criterion, call: &Proposal<'_>) -> Result<String, ToolError> {
        let (name, work) = (criterion.name(), Candidate::new(criterion.clone(), call.cx));
        let check = Check { verifier: self.verifier.clone(), criterion };
        let verdict = check.on(&work, None).await;
        let asks = matches!(self.when, When::Before(_)) && check.planned().is_ok_and(|plan| plan.rung == Rung::Person);
        let how = match verdict.outcome {
            Outcome::Pass => return Ok(verdict.evidence),
            Outcome::Waiting if asks => return Err(ToolError::needs_consent(verdict.evidence)),
            Outcome::Waiting => "waits for a person",
            Outcome::Fail => "fails",
            Outcome::Inconclusive => "could not be checked",
        };
        let lead = if matches!(self.when, When::Before(_)) { "Not run: " } else { "" };
        Err(ToolError::new(Failure::CheckFailed, Effect::None, format!("{lead}`{name}` {how}:\n{}", verdict.evidence)))
    }
}

#[async_trait]
impl Hook for Gate {
    fn guards(&self) -> Option<&str> {
        Some(&self.tool)
    }

    fn writes_directly(&self) -> bool {
        matches!(self.when, When::After(_)) && self.plan.writes_directly
    }

    fn time_before(&self) -> Duration {
        if matches!(self.when, When::Before(_)) { self.plan.timeout } else { Duration::ZERO }
    }

    fn identity(&self, call: &Proposal<'_>) -> String {
        match &self.when {
            When::Before(criterion) if call.tool == self.tool => {
                json!(criterion(&call.args_with_defaults())).to_string()
            }
            _ => String::new(),
        }
    }

    async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
        match &self.when {
            When::Before(criterion) if call.tool == self.tool => {
                self.hold(criterion(&call.args_with_defaults()), call).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
        if let When::After(criterion) = &self.when
            && call.tool == self.tool
        {
            let evidence = self.hold(criterion(&call.args_with_defaults(), output), call).await?;
            output.text += &format!("\nChecked: {evidence}");
        }
        Ok(())
    }
}

impl std::fmt::Debug for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Gate").field("tool", &self.tool).finish_non_exhaustive()
    }
}
