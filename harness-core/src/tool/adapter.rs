use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;

use super::{IntoOutput, Output, Risk, Settled, Target, Tool, ToolError, ToolSpec};
use crate::Context;

type Around = dyn Fn(Inner) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;
type HasWork = dyn Fn(Context) -> BoxFuture<'static, bool> + Send + Sync;

/// Wraps any tool, to change its contract or to run code around its calls. Everything else is forwarded: its
/// precondition, targets, preview, recovery, undo and secrets.
///
/// ```
/// use harness_core::{ToolError, tool, tool::Adapter};
///
/// let logs = tool("logs", "Read the logs", |(): ()| async { "a very long log" });
/// let short_logs = Adapter::new(logs).named("recent_logs").around(|call| async move {
///     let output = call.run().await?;
///     Ok::<_, ToolError>(harness_core::text::clip(&output.text, 6))
/// });
/// ```
#[must_use]
pub struct Adapter {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
    around: Option<Box<Around>>,
    has_work: Option<Box<HasWork>>,
}

crate::debug::debug!(Adapter, spec);

/// A call of the tool inside an [`Adapter`]. Its arguments are the ones that were authorized, and cannot be changed.
pub struct Inner {
    tool: Arc<dyn Tool>,
    args: Value,
    cx: Context,
}

crate::debug::debug!(Inner, args);

impl Inner {
    /// The call's arguments.
    pub fn args(&self) -> &Value {
        &self.args
    }

    /// The run.
    pub fn cx(&self) -> &Context {
        &self.cx
    }

    /// Runs the wrapped tool. This takes the call, so that it cannot run twice.
    pub async fn run(self) -> Result<Output, ToolError> {
        self.tool.call(&self.args, &self.cx).await
    }
}

impl Adapter {
    /// An adapter that changes nothing yet. An `Arc<dyn Tool>` converts into one with `from`.
    pub fn new(tool: impl Tool) -> Self {
        Self::from(Arc::new(tool) as Arc<dyn Tool>)
    }

    /// Offers the tool under another name.
    pub fn named(mut self, name: &str) -> Self {
        self.spec.name = name.into();
        self
    }

    /// Changes anything else in the tool's contract.
    pub fn with_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }

    /// Answers [`Tool::has_work`] in place of the wrapped tool.
    pub fn has_work_if<Fut>(
        mut self,
        condition: impl Fn(Context) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = bool> + Send + 'static,
    {
        self.has_work = Some(Box::new(move |cx| condition(cx).boxed()));
        self
    }

    /// Runs `around` in place of each call. A second use wraps the first.
    ///
    /// Return the wrapped tool's own [`Output`], changed or not, if the tool keeps something in it for its undo.
    pub fn around<Fut>(self, around: impl Fn(Inner) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output: IntoOutput> + Send + 'static,
    {
        let around = move |call| around(call).map(IntoOutput::into_output).boxed();
        Self {
            around: Some(Box::new(around)),
            ..Self::new(self)
        }
    }
}

impl From<Arc<dyn Tool>> for Adapter {
    fn from(tool: Arc<dyn Tool>) -> Self {
        Self {
            spec: tool.spec(),
            tool,
            around: None,
            has_work: None,
        }
    }
}

#[async_trait]
impl Tool for Adapter {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, args: &Value, cx: &Context) -> Result<Output, ToolError> {
        match &self.around {
            Some(around) => {
                around(Inner {
                    tool: self.tool.clone(),
                    args: args.clone(),
                    cx: cx.clone(),
                })
                .await
            }
            None => self.tool.call(args, cx).await,
        }
    }

    async fn has_work(&self, cx: &Context) -> bool {
        match &self.has_work {
            Some(condition) => condition(cx.clone()).await,
            None => self.tool.has_work(cx).await,
        }
    }

    async fn precondition(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        self.tool.precondition(args, cx).await
    }

    /// A risk that the adapter has raised is a floor for every call.
    fn risk_of(&self, args: &Value) -> Option<Risk> {
        let risk = self.tool.risk_of(args)?;
        Some(if self.spec.risk > self.tool.spec().risk {
            risk.max(self.spec.risk)
        } else {
            risk
        })
    }

    fn targets(&self, args: &Value, cx: &Context) -> Vec<Target> {
        self.tool.targets(args, cx)
    }

    async fn preview(&self, args: &Value, cx: &Context) -> Option<String> {
        self.tool.preview(args, cx).await
    }

    async fn settle(&self, args: &Value, cx: &Context) -> Settled {
        self.tool.settle(args, cx).await
    }

    async fn undo(&self, args: &Value, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        self.tool.undo(args, kept, cx).await
    }

    fn secrets(&self) -> Vec<String> {
        self.tool.secrets()
    }
}
