//! Assertions for tests. Each failure says what was expected, and lists the calls that were made.

use std::fmt::Arguments;

use serde_json::Value;

use super::{Invocation, Trajectory};
use crate::call::Failure;

impl Trajectory {
    /// Panics unless the calls that succeeded are exactly these, in this order.
    #[track_caller]
    pub fn assert_calls<const N: usize>(&self, tools: [&str; N]) -> &Self {
        self.expect(
            self.tools() == tools,
            format_args!("exactly the successful calls {tools:?}"),
        )
    }

    /// Panics unless calls to these tools succeeded in this order. Other calls may come between them.
    #[track_caller]
    pub fn assert_order<const N: usize>(&self, tools: [&str; N]) -> &Self {
        self.expect(
            self.has_order(tools),
            format_args!("successful calls in the order {tools:?}"),
        )
    }

    /// Panics unless a call to `tool` succeeded with arguments that include the fields of `args`.
    #[track_caller]
    pub fn assert_called_with(&self, tool: &str, args: Value) -> &Self {
        let is_match = |call: &Invocation| call.succeeded() && includes(&call.args(), &args);
        self.expect(
            self.any(tool, is_match),
            format_args!("a successful call to `{tool}` with {args}"),
        )
    }

    /// Panics unless a call to `tool` failed or was refused in this way.
    #[track_caller]
    pub fn assert_failed(&self, tool: &str, failure: Failure) -> &Self {
        let is_match = |call: &Invocation| call.failure == Some(failure);
        self.expect(
            self.any(tool, is_match),
            format_args!("a call to `{tool}` that failed as {failure:?}"),
        )
    }

    /// Panics if the model tried to call `tool`, even if the call was refused.
    #[track_caller]
    pub fn assert_not_called(&self, tool: &str) -> &Self {
        self.expect(
            !self.any(tool, |_| true),
            format_args!("no call to `{tool}`"),
        )
    }

    fn any(&self, tool: &str, is_match: impl Fn(&Invocation) -> bool) -> bool {
        self.calls()
            .into_iter()
            .any(|call| *call.tool == *tool && is_match(call))
    }

    #[track_caller]
    fn expect(&self, holds: bool, expected: Arguments<'_>) -> &Self {
        assert!(
            holds,
            "expected {expected}, but the run's calls were:\n{self}"
        );
        self
    }
}

fn includes(actual: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(fields) => fields
            .iter()
            .all(|(key, field)| includes(&actual[key], field)),
        None => actual == expected,
    }
}
