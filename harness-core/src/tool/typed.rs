use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Output, Risk, Settled, Target, Tool, ToolError, ToolSpec};
use crate::Context;

/// A tool as a struct with typed arguments. Its methods mean what [`Tool`]'s do.
///
/// ```
/// use harness_core::{tool::*, Context};
///
/// /// Look up the price of a product.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Lookup {
///     /// The product's code, like "A-1".
///     code: String,
/// }
///
/// struct Prices(std::collections::HashMap<String, u32>);
///
/// impl TypedTool for Prices {
///     type Args = Lookup;
///
///     fn spec(&self) -> ToolSpec {
///         ToolSpec::of::<Lookup>("price", "").risk(Risk::Read)
///     }
///
///     async fn call(&self, args: Lookup, _: &Context) -> Result<Output, ToolError> {
///         Output::json(self.0.get(&args.code).ok_or(ToolError::missing("no such product"))?)
///     }
/// }
/// ```
pub trait TypedTool: Send + Sync + 'static {
    /// The arguments.
    type Args: DeserializeOwned + Send;

    /// See [`Tool::spec`]. Build it with [`ToolSpec::of`].
    fn spec(&self) -> ToolSpec;

    /// See [`Tool::call`].
    fn call(
        &self,
        args: Self::Args,
        cx: &Context,
    ) -> impl Future<Output = Result<Output, ToolError>> + Send;

    /// See [`Tool::has_work`].
    fn has_work(&self, _cx: &Context) -> impl Future<Output = bool> + Send {
        async { true }
    }

    /// See [`Tool::precondition`].
    fn precondition(
        &self,
        _args: Self::Args,
        _cx: &Context,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        async { Ok(()) }
    }

    /// See [`Tool::risk_of`].
    fn risk_of(&self, _args: Self::Args) -> Option<Risk> {
        None
    }

    /// See [`Tool::targets`].
    fn targets(&self, _args: Self::Args, _cx: &Context) -> Vec<Target> {
        Vec::new()
    }

    /// See [`Tool::preview`].
    fn preview(
        &self,
        _args: Self::Args,
        _cx: &Context,
    ) -> impl Future<Output = Option<String>> + Send {
        async { None }
    }

    /// See [`Tool::settle`].
    fn settle(&self, _args: Self::Args, _cx: &Context) -> impl Future<Output = Settled> + Send {
        async { Settled::Unknown }
    }

    /// See [`Tool::undo`].
    fn undo(
        &self,
        _args: Self::Args,
        _kept: &Value,
        _cx: &Context,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        async { Err(ToolError::not_done("this tool has no undo")) }
    }

    /// See [`Tool::secrets`].
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

fn parse<A: DeserializeOwned>(args: &Value) -> Result<A, ToolError> {
    crate::schema::typed(args).map_err(ToolError::invalid)
}

#[async_trait]
impl<T: TypedTool> Tool for T {
    fn spec(&self) -> ToolSpec {
        TypedTool::spec(self)
    }

    async fn call(&self, args: &Value, cx: &Context) -> Result<Output, ToolError> {
        TypedTool::call(self, parse(args)?, cx).await
    }

    async fn has_work(&self, cx: &Context) -> bool {
        TypedTool::has_work(self, cx).await
    }

    async fn precondition(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        TypedTool::precondition(self, parse(args)?, cx).await
    }

    fn risk_of(&self, args: &Value) -> Option<Risk> {
        TypedTool::risk_of(self, parse(args).ok()?)
    }

    fn targets(&self, args: &Value, cx: &Context) -> Vec<Target> {
        parse(args)
            .map(|args| TypedTool::targets(self, args, cx))
            .unwrap_or_default()
    }

    async fn preview(&self, args: &Value, cx: &Context) -> Option<String> {
        TypedTool::preview(self, parse(args).ok()?, cx).await
    }

    async fn settle(&self, args: &Value, cx: &Context) -> Settled {
        let Ok(args) = parse(args) else {
            return Settled::Unknown;
        };
        TypedTool::settle(self, args, cx).await
    }

    async fn undo(&self, args: &Value, kept: &Value, cx: &Context) -> Result<(), ToolError> {
        TypedTool::undo(self, parse(args)?, kept, cx).await
    }

    fn secrets(&self) -> Vec<String> {
        TypedTool::secrets(self)
    }
}
