use std::sync::Arc;

use async_trait::async_trait;

use super::Tool;
use crate::{BoxError, Context};

/// Tools that depend on the caller or change during a run, such as each tenant's own.
///
/// It is asked before every step, and when a run resumes or is undone. A tool that it stops returning is no longer
/// offered, and does not run. Return clones of the same `Arc`s while nothing has changed, so that asking costs little.
///
/// For a tool that is known when the harness is built, [`Builder::tool_if`](crate::Builder::tool_if) is simpler.
#[async_trait]
pub trait ToolSet: Send + Sync + 'static {
    /// The tools to offer now. On an error the run returns it, and can be resumed.
    async fn tools(&self, cx: &Context) -> Result<Vec<Arc<dyn Tool>>, BoxError>;
}

/// Makes a [`ToolSet`] of a closure.
///
/// ```
/// use std::{collections::HashMap, sync::Arc};
/// use harness_core::{Tool, tool::tool_set};
///
/// let by_tenant = HashMap::<String, Vec<Arc<dyn Tool>>>::new();
/// let tools = tool_set(move |cx| Ok(by_tenant.get(&cx.caller::<String>()?).cloned().unwrap_or_default()));
/// # let _ = harness_core::testing::builder().tool_set(tools);
/// ```
pub fn tool_set(
    tools: impl Fn(&Context) -> Result<Vec<Arc<dyn Tool>>, BoxError> + Send + Sync + 'static,
) -> impl ToolSet {
    struct Closure<F>(F);

    #[async_trait]
    impl<F: Fn(&Context) -> Result<Vec<Arc<dyn Tool>>, BoxError> + Send + Sync + 'static> ToolSet
        for Closure<F>
    {
        async fn tools(&self, cx: &Context) -> Result<Vec<Arc<dyn Tool>>, BoxError> {
            self.0(cx)
        }
    }
    Closure(tools)
}
