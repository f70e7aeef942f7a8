//! A verifier as a tool's precondition or postcondition.

mod arguments;
mod settings;

use std::{sync::Arc, time::Duration};

use harness_core::{
    Criterion, Output, Proposal, Risk, Tool, ToolError, Value, Verdict, Verifier, async_trait,
    json,
    tool::{Effect, Failure, Hook},
    verify::{Candidate, Outcome, Plan, Rung},
};
pub use settings::GateSettings;

use crate::{Check, evidence::list, permission::PERMITTED};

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
/// Before `git_commit` or `git_push`, a gate refuses a call that would leave any of the run's changes uncommitted,
/// since its check would see other files than the commit has. A gate that only asks a person does not.
///
/// Gates hold for sub-agents too. Each gate that asks a person gets an answer of its own, and asks again if the
/// arguments are edited.
///
/// With no sandbox, a check's command needs the approval that the model's commands need. A gate cannot wait after a
/// call, so `after` asks before it. `after_with` does not know its command by then, and needs a policy that allows it.
#[derive(Clone, derive_more::Debug)]
#[debug("Gate({when:?} {tool})")]
pub struct Gate {
    tool: String,
    when: When,
    criterion: Arc<MakeCriterion>,
    bind: Arc<Bind>,
    /// That of the check, where it is known before a call.
    plan: Plan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    Before,
    After,
    /// After the call, with a criterion that is not known until then.
    AfterOutput,
}

/// Makes the criterion from a call's arguments and its output, which is empty before the call.
type MakeCriterion = dyn Fn(&Value, &Output) -> Criterion + Send + Sync;
/// Gives the check that proves such a criterion.
type Bind = dyn Fn(&Criterion) -> Result<Check, String> + Send + Sync;

impl Gate {
    /// Refuses a call to `tool`, before anyone is asked to approve it, unless `criterion` holds.
    pub fn before(tool: &str, verifier: impl Verifier, criterion: impl Into<Criterion>) -> Self {
        Self::fixed(tool, verifier, When::Before, criterion.into())
    }

    /// Like [`before`](Self::before), with a criterion made from the call's arguments, which the model wrote.
    /// One that is left out has its schema's default.
    pub fn before_with(
        tool: &str,
        verifier: impl Verifier,
        criterion: impl Fn(&Value) -> Criterion + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            tool,
            verifier,
            When::Before,
            Arc::new(move |args, _| criterion(args)),
        )
    }

    /// Reports a call to `tool` as failed, though it took effect, unless `criterion` holds afterwards.
    pub fn after(tool: &str, verifier: impl Verifier, criterion: impl Into<Criterion>) -> Self {
        Self::fixed(tool, verifier, When::After, criterion.into())
    }

    /// Like [`after`](Self::after), with a criterion made from the call's arguments and its output.
    pub fn after_with(
        tool: &str,
        verifier: impl Verifier,
        criterion: impl Fn(&Value, &Output) -> Criterion + Send + Sync + 'static,
    ) -> Self {
        Self::new(tool, verifier, When::AfterOutput, Arc::new(criterion))
    }

    fn fixed(tool: &str, verifier: impl Verifier, when: When, criterion: Criterion) -> Self {
        let plan = verifier.plan(&criterion).unwrap_or_default();
        Self {
            plan,
            ..Self::new(
                tool,
                verifier,
                when,
                Arc::new(move |_, _| criterion.clone()),
            )
        }
    }

    fn new(tool: &str, verifier: impl Verifier, when: When, criterion: Arc<MakeCriterion>) -> Self {
        let verifier = Arc::new(verifier);
        let bind = move |criterion: &Criterion| Ok(Check::new(verifier.clone(), criterion.clone()));
        Self {
            tool: tool.into(),
            when,
            criterion,
            bind: Arc::new(bind),
            plan: Plan::default(),
        }
    }

    /// The criterion for a call that has not run, if the gate holds that call at this time.
    fn criterion_for(&self, when: When, call: &Proposal<'_>) -> Option<Criterion> {
        let is_held = self.when == when && call.tool == self.tool;
        is_held.then(|| (self.criterion)(&call.args_with_defaults(), &Output::default()))
    }

    /// The evidence of a pass.
    async fn hold(&self, criterion: Criterion, call: &Proposal<'_>) -> Result<String, ToolError> {
        let checked = async {
            let check = (self.bind)(&criterion)?;
            check.prepare(&criterion, call.cx.workspace()).await?;
            Ok(check
                .on(&Candidate::new(criterion.clone(), call.cx), None)
                .await)
        };
        let verdict = checked
            .await
            .unwrap_or_else(|problem: String| Verdict::inconclusive(problem));
        outcome(&criterion, verdict, self.when == When::Before)
    }

    /// A check sees the working files, so it proves nothing about a commit or a push that leaves some of the work out.
    async fn refuse_partial(
        &self,
        criterion: &Criterion,
        call: &Proposal<'_>,
    ) -> Result<(), ToolError> {
        let left_out = harness_tools::git::left_out(call).await?;
        if left_out.is_empty() || self.plan.rung == Rung::Person {
            return Ok(());
        }
        let why = format!(
            "It would see changes that this call leaves out. Commit these too, or undo them:\n{}",
            list(left_out)
        );
        outcome(criterion, Verdict::inconclusive(why), true).map(drop)
    }

    /// Gets the permissions that the check after the call will need.
    async fn permit(&self, criterion: Criterion, call: &Proposal<'_>) -> Result<(), ToolError> {
        let work = Candidate::new(criterion.clone(), call.cx);
        for (tool, args) in self.calls(&criterion, call) {
            if let Err(verdict) = work.permit(&*tool, args).await {
                outcome(&criterion, verdict, true)?;
            }
        }
        Ok(())
    }

    /// A check needs no permission while neither the run nor this call has changed anything.
    fn calls(&self, criterion: &Criterion, call: &Proposal<'_>) -> Vec<(Arc<dyn Tool>, Value)> {
        let acts =
            call.risk != Risk::Read || Candidate::new(criterion.clone(), call.cx).has_acted();
        match (self.bind)(criterion) {
            Ok(check) if acts => check.calls(criterion),
            _ => Vec::new(),
        }
    }
}

/// The evidence of a pass, or else what becomes of the call.
fn outcome(criterion: &Criterion, verdict: Verdict, is_before: bool) -> Result<String, ToolError> {
    let how = match verdict.outcome {
        Outcome::Pass => return Ok(verdict.evidence),
        Outcome::Waiting if is_before => return Err(ToolError::needs_consent(verdict.evidence)),
        Outcome::Waiting => "waits for a person",
        Outcome::Fail => "fails",
        Outcome::Inconclusive => "could not be checked",
    };
    let lead = if is_before { "Not run: " } else { "" };
    let message = format!("{lead}`{}` {how}:\n{}", criterion.name(), verdict.evidence);
    Err(ToolError::new(Failure::CheckFailed, Effect::None, message))
}

#[async_trait]
impl Hook for Gate {
    fn guards(&self) -> Option<&str> {
        Some(&self.tool)
    }

    fn writes_directly(&self) -> bool {
        self.when != When::Before && self.plan.writes_directly
    }

    fn time_before(&self) -> Duration {
        if self.when == When::Before {
            self.plan.timeout
        } else {
            Duration::ZERO
        }
    }

    fn identity(&self, call: &Proposal<'_>) -> String {
        self.criterion_for(When::Before, call)
            .map(|criterion| json!(criterion).to_string())
            .unwrap_or_default()
    }

    async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
        if let Some(criterion) = self.criterion_for(When::Before, call) {
            self.refuse_partial(&criterion, call).await?;
            self.hold(criterion, call).await?;
        } else if let Some(criterion) = self.criterion_for(When::After, call) {
            self.permit(criterion, call).await?;
        }
        Ok(())
    }

    async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
        if self.when == When::Before || call.tool != self.tool {
            return Ok(());
        }
        let criterion = (self.criterion)(&call.args_with_defaults(), output);
        let asked = if self.when == When::After {
            self.calls(&criterion, call)
        } else {
            Vec::new()
        };
        let permitted = asked.into_iter().map(|(_, args)| args).collect();
        let evidence = PERMITTED
            .scope(permitted, self.hold(criterion, call))
            .await?;
        output.text += &format!("\nChecked: {evidence}");
        Ok(())
    }
}
