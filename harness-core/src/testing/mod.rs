//! For your own tests: a scripted model, and short ways to try a tool, a policy or a verifier on the real engine.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! use harness_core::{json, testing, tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Order { id: u64 }
//!
//! let refund = tool("refund", "Refund an order", |order: Order| async move { format!("refunded {}", order.id) });
//! let result = testing::call(refund, json!({"id": 7, "dry_run": true})).await;
//! assert!(result.text.contains("undeclared field `dry_run`"));
//! # }
//! ```

pub mod conformance;
mod kit;
mod scripted;

pub use kit::{Called, Kit};
pub use scripted::{Scripted, Seen};

use crate::{Builder, Criterion, Decision, Harness, Policy, Tool, Verdict, Verifier};

/// A builder whose model has nothing to say, for a [`Kit`].
pub fn builder() -> Builder {
    Harness::builder(Scripted::default())
}

/// Calls `tool` through the real gateway. A request for approval is granted; a denial stands.
///
/// # Panics
/// If the tool's contract is wrong.
pub async fn call(tool: impl Tool, args: impl ToString) -> Called {
    let name = tool.spec().name;
    Kit::new(builder().tool(tool)).await.call(&name, args).await
}

/// What the gateway decides about a call to `tool`, given `policy` and the risk ladder. The tool does not run.
///
/// # Panics
/// If the tool's contract is wrong, or the arguments do not fit it.
pub async fn decide(policy: impl Policy, tool: impl Tool, args: impl ToString) -> Decision {
    let name = tool.spec().name;
    Kit::new(builder().tool(tool).policy(policy))
        .await
        .decide(&name, args)
        .await
}

/// Runs `verifier` on a criterion, such as `("refunded", Order { id: 7 })`, as a run would.
///
/// # Panics
/// If the verifier does not take the criterion's arguments.
pub async fn verify(verifier: impl Verifier, criterion: impl Into<Criterion>) -> Verdict {
    let criterion = criterion.into();
    Kit::new(builder().verifier(criterion.kind(), verifier))
        .await
        .verify(criterion)
        .await
}
