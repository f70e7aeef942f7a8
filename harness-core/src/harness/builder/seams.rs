//! The ways to change the loop itself.

use std::sync::Arc;

use super::Builder;
use crate::{
    BoxError, Context, Guard, Masking, Model, RequestOptions, RetryPolicy, Strategy, Tool,
    tool::ToolSet,
};

impl Builder {
    /// Adds a strategy. It is asked after those added earlier, and before the default ones.
    pub fn strategy(mut self, strategy: impl Strategy) -> Self {
        self.ext.strategies.push(Arc::new(strategy));
        self
    }

    /// Leaves out [`FreshStarts`](crate::strategy::FreshStarts) and [`LoopDetector`](crate::strategy::LoopDetector).
    pub fn without_default_strategies(mut self) -> Self {
        self.default_strategies.clear();
        self
    }

    /// Replaces the default retry policy, which is [`Backoff`](crate::Backoff).
    pub fn retry_policy(mut self, policy: impl RetryPolicy) -> Self {
        self.retry_policy = Arc::new(policy);
        self
    }

    /// Adds a model that a request can [choose by name](RequestOptions::model).
    pub fn model(mut self, name: impl Into<String>, model: impl Model) -> Self {
        self.models.push((Some(name.into()), Arc::new(model)));
        self
    }

    /// Adds code that chooses the options of each request, before its cost is reserved. Hooks run in order.
    ///
    /// A hook may run more than once for a step, so it should only look at the run. If it fails or panics, no request
    /// is made: the run returns the error and can be resumed.
    ///
    /// ```
    /// # let builder = harness_core::testing::builder();
    /// builder.request_hook(|request, cx| {
    ///     if cx.step() == 0 {
    ///         request.forced_tool = Some("read_alert".into());
    ///     }
    ///     Ok(())
    /// });
    /// ```
    pub fn request_hook(
        mut self,
        hook: impl Fn(&mut RequestOptions, &Context) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.ext.request_hooks.push(Arc::new(hook));
        self
    }

    /// Adds a tool that is on offer only at the steps where `condition` holds, such as for some callers.
    /// At any other step, a call to it is refused.
    pub fn tool_if(
        self,
        tool: impl Tool,
        condition: impl Fn(&Context) -> bool + Send + Sync + 'static,
    ) -> Self {
        let name = tool.spec().name;
        self.tool(tool).request_hook(move |request, cx| {
            request
                .hidden_tools
                .extend((!condition(cx)).then(|| name.to_string()));
            Ok(())
        })
    }

    /// Adds tools that are not known until a run asks for them.
    pub fn tool_set(mut self, tools: impl ToolSet) -> Self {
        self.ext.tool_sets.push(Arc::new(tools));
        self
    }

    /// Adds a guard on what people and the application say to a run. It runs in the process that is given the message,
    /// so give it to every harness that takes messages for the run.
    pub fn guard_messages(mut self, guard: impl Guard) -> Self {
        self.ext.message_guards.push(Arc::new(guard));
        self
    }

    /// Adds a guard on the model's answer. The stream then has no text but the answers that it has cleared.
    ///
    /// The journal keeps each reply as it came, since the provider needs it back, so tracers still see it.
    pub fn guard_answers(mut self, guard: impl Guard) -> Self {
        self.ext.answer_guards.push(Arc::new(guard));
        self
    }

    /// Replaces the rules that find text to mask. Declared secrets and those of the workspace are masked all the same.
    pub fn masking(mut self, masking: Masking) -> Self {
        self.masking = masking;
        self
    }
}
