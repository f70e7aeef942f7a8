//! An agent is a model plus a harness. The model proposes; the harness decides what it sees, what it may do,
//! what is remembered and what counts as done.
//!
//! ```
//! use harness_core::{Answer, Contract, Harness, Risk, Status, check, json, model::Reply, testing::Scripted, tool};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! # mod shop {
//! #     static REFUNDED: std::sync::Mutex<Vec<u64>> = std::sync::Mutex::new(Vec::new());
//! #     pub async fn refund(id: u64) -> std::io::Result<()> { Ok(REFUNDED.lock().unwrap().push(id)) }
//! #     pub async fn is_refunded(id: u64) -> bool { REFUNDED.lock().unwrap().contains(&id) }
//! # }
//!
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Order { id: u64 }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> harness_core::Result<()> {
//!     let model = Scripted::new([Reply::call("refund", json!({"id": 7})), Reply::text("Refunded.")]);
//!     let refund = tool("refund", "Refund an order", |order: Order| async move { shop::refund(order.id).await })
//!         .risk(Risk::External);
//!     let harness = Harness::builder(model)
//!         .tool(refund)
//!         .verifier("refunded", check(|order: Order| async move { shop::is_refunded(order.id).await }))
//!         .approver(|_| async { Some(Answer::Approve) })
//!         .build()?;
//!
//!     let receipt = harness.run(Contract::new("Refund order 7").done_when(("refunded", Order { id: 7 }))).await?;
//!     assert_eq!(receipt.status(), Status::Verified);
//!     Ok(())
//! }
//! ```
//!
//! | Trait | The question that it answers |
//! |---|---|
//! | [`Model`] | Given this request, what is the reply? |
//! | [`Tool`] | What is my contract, and what came of this call? |
//! | [`Policy`] | Allow, ask, deny or abstain, and why? |
//! | [`Verifier`] | Pass, fail or inconclusive, and on what evidence? |
//! | [`StateStore`] | Where does the journal live, and who owns the run? |
//! | [`Tracer`] | What just happened? |
//! | [`Strategy`] | Go on, give feedback, roll back or stop? |
//! | [`Guard`] | May this message or answer pass? |
//! | [`RetryPolicy`] | Should this be tried again, and when? |
//!
//! A tool, a policy, a verifier and a tracer can each be a closure: see [`tool()`], [`policy()`], [`check()`] and
//! [`tracer()`]. To implement a trait that has `async` methods, put [`macro@async_trait`] on the `impl`; only
//! [`TypedTool`](tool::TypedTool) needs none.
//!
//! Start at [`Harness`] and [`Contract`], and see [`testing`] for your own tests. Runs need a Tokio runtime with
//! its timer on. The `yaml` feature reads contracts from YAML.

pub mod approval;
pub mod audit;
mod budget;
mod call;
pub mod checkup;
pub mod compaction;
mod context;
mod contract;
mod debug;
pub mod document;
mod engine;
pub mod error;
pub mod evaluation;
mod guard;
mod harness;
mod ids;
pub mod inspect;
pub mod journal;
mod live;
mod mask;
pub mod model;
mod money;
mod policy;
mod prompts;
pub mod receipt;
mod retry;
pub mod schema;
pub mod source;
mod span;
mod spec;
mod state;
mod status;
pub mod store;
pub mod strategy;
mod subagent;
pub mod testing;
pub mod text;
pub mod tool;
pub mod tracer;
pub mod trajectory;
mod unwind;
mod update_state;
mod verdict;
pub mod verify;
mod work;
pub mod workspace;

pub use approval::{Answer, Approver, Pending};
pub use async_trait::async_trait;
pub use budget::{Limit, Limits, Spent};
pub use call::{Actor, CallError, Decision, Output, ToolError};
pub use context::{Context, Local};
pub use contract::{Amendment, Contract, Criterion, CriterionSource};
pub use engine::undo::UndoReport;
pub use error::{BoxError, Error, Result};
pub use guard::{Guard, Guarded, Screening, guard};
pub use harness::{Builder, Bundle, Child, Harness, Run, Stepper};
pub use ids::{CallId, RequestId, RunId};
pub use live::{Cancel, Live, RunHandle};
pub use mask::{MASK, Masking};
pub use model::{Model, RequestOptions};
pub use money::Money;
pub use policy::{Policy, policy};
pub use prompts::Prompt;
pub use receipt::Receipt;
pub use retry::{Backoff, RetryPolicy};
pub use serde_json::{Value, json};
pub use span::TimeSpan;
pub use spec::{Risk, ToolSpec};
pub use status::{Status, Stop};
pub use store::StateStore;
pub use strategy::Strategy;
pub use subagent::{Delegation, SubAgent};
pub use tool::{Proposal, Tool, tool, tool_with};
pub use tracer::{Tracer, tracer};
pub use trajectory::Trajectory;
pub use verdict::Verdict;
pub use verify::{Candidate, Verifier, check, check_with};
pub use work::{Choice, WorkState};
