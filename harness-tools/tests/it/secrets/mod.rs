//! What a run learns from its folder, and what becomes of placeholders.

mod detector;
mod learning;
mod placeholders;

use harness_core::{Builder, Decision, Value, json, policy, testing::Kit};
use harness_tools::Shell;

use crate::scene::Scene;

const SECRET: &str = "Fake7Hq2LmT4vB2nR8kW0pZs";

fn with_shell(scene: &Scene, calls: &[(&str, Value)]) -> Builder {
    scene
        .builder(calls)
        .tool(Shell::default().tool())
        .policy(policy(|_| Decision::Allow))
}

async fn kit(scene: &Scene) -> Kit {
    Kit::new(with_shell(scene, &[])).await
}

fn run(command: &str) -> (&'static str, Value) {
    ("run_command", json!({"command": command}))
}

#[track_caller]
fn assert_masked(shown: &str) {
    assert!(
        shown.contains(harness_core::MASK) && !shown.contains(SECRET),
        "{shown}"
    );
}
