use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Child, Context, Contract, Criterion, Harness, Output, Risk, Status, ToolError, ToolSpec, Value,
    tool::TypedTool,
};

const MAX_DEPTH: usize = 3;

/// A tool that hands a task to a run of its own, with a fresh context, and returns that run's receipt.
///
/// That run is a [`Child`], so it shares its parent's budget, workspace, store and permissions. What it asks of a person
/// is asked by the parent, and it resumes when the parent does. Sub-agents nest three deep at most.
///
/// ```
/// # fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, SubAgent, testing::Scripted};
/// # let (small_model, model) = (Scripted::default(), Scripted::default());
///
/// let researcher = Harness::builder(small_model).instructions("Find facts, and cite them.").build()?;
/// let harness = Harness::builder(model)
///     .tool(SubAgent::new("research", "Have a question looked into").harness(researcher))
///     .build()?;
/// # Ok(()) }
/// ```
///
/// Its context is the objective and inputs that it was given, the parent's constraints, and any `done_when` of its own.
/// Its effects are in the parent's receipt once it has finished, and undoing the parent undoes them.
#[derive(Clone, Debug)]
#[must_use]
pub struct SubAgent {
    spec: ToolSpec,
    harness: Option<Harness>,
    criteria: Vec<Criterion>,
}

/// Hand over a task.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Delegation {
    /// The whole task. The sub-agent sees nothing of this conversation.
    objective: String,
    /// Files or other things to start from.
    #[serde(default)]
    inputs: Vec<String>,
}

impl SubAgent {
    /// A sub-agent with its parent's model, instructions and tools.
    pub fn new(name: &str, description: &str) -> Self {
        Self {
            spec: ToolSpec::of::<Delegation>(name, description).delegating(),
            harness: None,
            criteria: Vec::new(),
        }
    }

    /// Gives it this harness's model, instructions, tools and verifiers in place of its parent's.
    /// If all those tools are reads and nothing is to be checked, its calls are reads and run side by side.
    pub fn harness(mut self, harness: Harness) -> Self {
        self.harness = Some(harness);
        self
    }

    /// Adds a criterion to every contract that it is given.
    pub fn done_when(mut self, criterion: impl Into<Criterion>) -> Self {
        self.criteria.push(criterion.into());
        self
    }

    /// Declares that its tasks do not get in each other's way, so that they run side by side even if they write.
    pub fn side_by_side(mut self) -> Self {
        self.spec.side_by_side = true;
        self
    }

    fn child(&self, cx: &Context) -> Child {
        self.harness
            .iter()
            .cloned()
            .fold(cx.child(), Child::harness)
    }
}

impl TypedTool for SubAgent {
    type Args = Delegation;

    fn spec(&self) -> ToolSpec {
        let only_reads = |harness: &Harness| {
            let parts = harness.describe();
            parts.tool_sets == 0 && parts.tools.iter().all(|tool| tool.risk == Risk::Read)
        };
        let reads = self.criteria.is_empty() && self.harness.as_ref().is_some_and(only_reads);
        if reads {
            self.spec.clone().risk(Risk::Read)
        } else {
            self.spec.clone()
        }
    }

    async fn precondition(&self, _: Delegation, cx: &Context) -> Result<(), ToolError> {
        if std::iter::successors(cx.parent(), Context::parent).count() >= MAX_DEPTH {
            return Err(ToolError::denied(
                "Sub-agents nest three deep at most. Do this task yourself.",
            ));
        }
        Ok(())
    }

    async fn call(&self, task: Delegation, cx: &Context) -> Result<Output, ToolError> {
        let mut contract = Contract::new(task.objective);
        contract.inputs = task.inputs;
        contract.constraints = cx.contract().constraints;
        contract.done_when = self.criteria.clone();
        let receipt = self.child(cx).run(contract).await?;
        let output = Output::text(receipt.to_string());
        Ok(if receipt.status() == Status::Stopped {
            output.failed()
        } else {
            output
        })
    }

    async fn undo(&self, _: Delegation, _: &Value, cx: &Context) -> Result<(), ToolError> {
        self.child(cx).undo().await
    }

    fn secrets(&self) -> Vec<String> {
        self.harness.iter().flat_map(Harness::secrets).collect()
    }
}
