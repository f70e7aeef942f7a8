use std::{marker::PhantomData, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{IntoOutput, Output, Risk, Settled, ToolError, ToolSpec, TypedTool, Undo};
use crate::Context;

/// Makes a tool of a closure that returns a future. The schema comes from the argument's type, and its fields' doc
/// comments become their descriptions.
///
/// Calls may overlap, so clone what the closure has captured before its `async move` block.
///
/// ```
/// use harness_core::{tool, Risk};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum { a: i64, b: i64 }
///
/// let add = tool("add", "Add two numbers", |sum: Sum| async move { sum.a + sum.b }).risk(Risk::Read);
/// ```
pub fn tool<A, F, Fut>(
    name: &str,
    description: &str,
    run: F,
) -> FnTool<A, impl Fn(A, &Context) -> Fut + use<A, F, Fut>>
where
    A: DeserializeOwned + JsonSchema,
    // The compiler quotes the line whose bound is not met, and so the hint beside it.
    F: Fn(A) -> Fut + Send + Sync + 'static, // `move |args: A| async move {…}`. None: `|(): ()|`. Two: `tool_with`.
    Fut: Future<Output: IntoOutput> + Send, // With `?`, end in `Ok::<_, ToolError>(…)`. Box errors as `BoxError`.
{
    FnTool::new(
        ToolSpec::of::<A>(name, description),
        move |args, _: &Context| run(args),
    )
}

/// Like [`tool()`], for a closure that also takes the [`Context`]: application state, the caller, the workspace.
///
/// ```
/// use harness_core::{tool_with, Context, Risk, ToolError};
///
/// struct Shop { name: String }
///
/// let name = tool_with("shop_name", "The shop's name", |(): (), cx: Context| async move {
///     Ok::<_, ToolError>(cx.state::<Shop>()?.name.clone())
/// })
/// .risk(Risk::Read);
/// ```
pub fn tool_with<A, F, Fut>(
    name: &str,
    description: &str,
    run: F,
) -> FnTool<A, impl Fn(A, &Context) -> Fut + use<A, F, Fut>>
where
    A: DeserializeOwned + JsonSchema,
    F: Fn(A, Context) -> Fut + Send + Sync + 'static, // `move |args: A, cx: Context| async move {…}`
    Fut: Future<Output: IntoOutput> + Send, // With `?`, end in `Ok::<_, ToolError>(…)`. Box errors as `BoxError`.
{
    FnTool::new(
        ToolSpec::of::<A>(name, description),
        move |args, cx: &Context| run(args, cx.clone()),
    )
}

type Extra<A, R> = Option<Box<dyn Fn(A, Context) -> BoxFuture<'static, R> + Send + Sync>>;

/// A tool made by [`tool()`] or [`tool_with`].
#[must_use]
pub struct FnTool<A, F> {
    spec: ToolSpec,
    run: F,
    precondition: Extra<A, Result<(), ToolError>>,
    preview: Option<Box<dyn Fn(A) -> String + Send + Sync>>,
    settle: Extra<A, Settled>,
    undo: Extra<(A, Value), Result<(), ToolError>>,
    args: PhantomData<fn(A)>,
}

crate::debug::debug!(FnTool<A, F>, spec);

impl<A, F> FnTool<A, F> {
    fn new(spec: ToolSpec, run: F) -> Self {
        Self {
            spec,
            run,
            precondition: None,
            preview: None,
            settle: None,
            undo: None,
            args: PhantomData,
        }
    }

    /// Sets how much harm a call can do. Without this it is [`Risk::External`].
    pub fn risk(self, risk: Risk) -> Self {
        self.with_spec(|spec| spec.risk(risk))
    }

    /// Sets how long one call may take. Without this it is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with_spec(|spec| spec.timeout(timeout))
    }

    /// Declares that running a call twice has the same effect as running it once.
    pub fn repeatable(self) -> Self {
        self.with_spec(ToolSpec::repeatable)
    }

    /// Declares that the model is meant to call it again and again until the result changes, which is then no loop.
    pub fn polls(self) -> Self {
        self.with_spec(ToolSpec::polls)
    }

    /// Changes anything else in the tool's contract.
    pub fn with_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }

    /// Refuses a call, before anyone is asked about it, when `check` returns an error.
    pub fn require<Fut>(mut self, check: impl Fn(A, Context) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.precondition = Some(Box::new(move |args, cx| check(args, cx).boxed()));
        self
    }

    /// Describes what a call will do, for the person who must approve it.
    pub fn preview_with(mut self, describe: impl Fn(A) -> String + Send + Sync + 'static) -> Self {
        self.preview = Some(Box::new(describe));
        self
    }

    /// Finds out what came of an interrupted call, so that no person has to.
    pub fn settle_with<Fut>(
        mut self,
        settle: impl Fn(A, Context) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Settled> + Send + 'static,
    {
        self.settle = Some(Box::new(move |args, cx| settle(args, cx).boxed()));
        self
    }

    /// Takes a call back, given its arguments and what its output [kept](Output::keep_for_undo).
    pub fn undo_with<Fut>(
        mut self,
        undo: impl Fn(A, Value, Context) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output: IntoOutput> + Send + 'static,
    {
        self.undo = Some(Box::new(move |(args, kept), cx| {
            undo(args, kept, cx)
                .map(|r| r.into_output().map(drop))
                .boxed()
        }));
        if self.spec.undo != Undo::Run {
            self.spec.undo = Undo::Tool;
        }
        self
    }
}

impl<A, F, Fut> TypedTool for FnTool<A, F>
where
    A: DeserializeOwned + Send + 'static,
    F: Fn(A, &Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output: IntoOutput> + Send,
{
    type Args = A;

    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, args: A, cx: &Context) -> Result<Output, ToolError> {
        (self.run)(args, cx).await.into_output()
    }

    async fn precondition(&self, args: A, cx: &Context) -> Result<(), ToolError> {
        let Some(check) = &self.precondition else {
            return Ok(());
        };
        check(args, cx.clone()).await
    }

    async fn preview(&self, args: A, _: &Context) -> Option<String> {
        self.preview.as_ref().map(|describe| describe(args))
    }

    async fn settle(&self, args: A, cx: &Context) -> Settled {
        let Some(settle) = &self.settle else {
            return Settled::Unknown;
        };
        settle(args, cx.clone()).await
    }

    async fn undo(&self, args: A, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        let Some(undo) = &self.undo else {
            return Err(ToolError::not_done("this tool has no undo"));
        };
        undo((args, kept.clone()), cx.clone()).await
    }
}
