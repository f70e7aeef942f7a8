//! With no sandbox, a check's command needs the permission that the model's `run_command` would need.

use std::sync::Arc;

use harness_core::{Tool, Value, json};
use harness_tools::Shell;

tokio::task_local! {
    /// The arguments of the commands that a gate got permission for before the call, since it cannot ask afterwards.
    pub(crate) static PERMITTED: Vec<Value>;
}

/// The calls that must be permitted before `shell` may run these command lines.
pub(crate) fn calls(shell: &Shell, lines: Vec<&str>) -> Vec<(Arc<dyn Tool>, Value)> {
    let lines = lines
        .into_iter()
        .filter(|_| shell.why_unconfined().is_some());
    lines
        .map(|line| {
            (
                Arc::new(shell.tool()) as Arc<dyn Tool>,
                json!({"command": line}),
            )
        })
        .collect()
}
