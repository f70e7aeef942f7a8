use harness_core::{
    Child, Context, Contract, Harness, Output, Risk, ToolError, ToolSpec, Value, tool::TypedTool,
};

/// A tool that gives a task to a child run, and returns its receipt.
#[derive(Debug)]
pub struct Delegate {
    spec: ToolSpec,
    worker: Option<Harness>,
}

/// A task for a child run.
#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
pub struct Task {
    objective: String,
}

impl Delegate {
    /// A delegate with its parent's model and tools.
    pub fn new(name: &str, description: &str) -> Self {
        Self {
            spec: ToolSpec::of::<Task>(name, description).delegating(),
            worker: None,
        }
    }

    /// Gives the tasks to `worker`. If it only has reads, the delegate is a read.
    pub fn harness(mut self, worker: Harness) -> Self {
        if worker
            .describe()
            .tools
            .iter()
            .all(|tool| tool.risk == Risk::Read)
        {
            self.spec.risk = Risk::Read;
        }
        self.worker = Some(worker);
        self
    }

    /// Lets its tasks run in parallel.
    pub fn side_by_side(mut self) -> Self {
        self.spec.side_by_side = true;
        self
    }

    fn child(&self, cx: &Context) -> Child {
        match &self.worker {
            Some(worker) => cx.child().harness(worker.clone()),
            None => cx.child(),
        }
    }
}

impl TypedTool for Delegate {
    type Args = Task;

    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, task: Task, cx: &Context) -> Result<Output, ToolError> {
        if std::iter::successors(cx.parent(), Context::parent)
            .nth(2)
            .is_some()
        {
            return Err(ToolError::denied("Tasks are handed on three deep at most."));
        }
        let contract = cx
            .contract()
            .constraints
            .into_iter()
            .fold(Contract::new(task.objective), Contract::constraint);
        let receipt = self.child(cx).run(contract).await?;
        Ok(Output::text(receipt.to_string()))
    }

    async fn undo(&self, _: Task, _: &Value, cx: &Context) -> Result<(), ToolError> {
        self.child(cx).undo().await
    }
}
