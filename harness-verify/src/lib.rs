//! Verifiers that turn an agent's claims into evidence. Each works in code, in a contract file, and
//! [alone in your own test](testing).
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use harness_core::{Contract, Harness, Status};
//! use harness_tools::{Folder, Shell, files};
//! # use harness_core::{json, model::Reply, testing::Scripted};
//! # let write = Reply::call("write_file", json!({"path": "NEWS.md", "content": "Coupons apply once."}));
//! # let (project, model) = (tempfile::tempdir()?, Scripted::new([write, Reply::text("Done.")]));
//!
//! let harness = Harness::builder(model)
//!     .workspace(Folder::open(&project)?)
//!     .tools(files::tools())
//!     .verifiers(harness_verify::all(Shell::default()))
//!     .build()?;
//! let contract = Contract::new("Announce the coupon fix").done_when(("run", "grep Coupons NEWS.md"));
//! assert_eq!(harness.run(contract).await?.status(), Status::Verified);
//! # Ok(()) }
//! ```
//!
//! | Claim | Kind | Verifier | Feature |
//! |---|---|---|---|
//! | It builds, it passes | `run` | [`Command`] | |
//! | The bug is fixed | `fixes` | [`Fixes`] | |
//! | I changed X, and only X | `changed`, `unchanged` | [`Changed`] | |
//! | The data is right | `json`, `data` | [`Json`], [`Data`] | |
//! | The migration is safe | `migration` | [`Migration`] | |
//! | | `sqlite_migration` | `SqliteMigration` | `sqlite` |
//! | The page is published | `page` | `Page` | `web` |
//! | The page works | `flow` | `Flow` | `browser` |
//! | The draft is complete | `draft` | [`Draft`] | |
//! | The architecture holds | `forbid`, `require` | [`Pattern`] | |
//! | It is good | `review` | [`Reviewer`] | |
//! | A person accepts it | `approval` | [`Approval`] | |
//! | Several claims, or one of them | `all`, `any` | [`all_of`], [`any_of`] | |
//!
//! A [`Gate`] makes any verifier a tool's precondition or postcondition. No feature is on by default, and `sqlite`
//! compiles SQLite in. The crate needs Unix.
#![cfg(unix)]

mod approval;
mod changed;
mod check;
mod command;
mod data;
mod definition;
mod draft;
mod evidence;
mod fixes;
#[cfg(feature = "browser")]
mod flow;
mod gate;
mod group;
mod halt;
mod inherit;
mod json;
mod kinds;
mod log;
mod migration;
#[cfg(feature = "web")]
mod page;
mod pattern;
mod permission;
mod protection;
mod report;
mod review;
mod scratch;
#[cfg(any(feature = "web", feature = "browser"))]
mod selector;
mod test_files;
pub mod testing;
mod verifier;
mod work;

pub use approval::Approval;
pub use changed::Changed;
pub use check::Check;
pub use command::Command;
pub use data::Data;
pub use draft::Draft;
pub use fixes::Fixes;
#[cfg(feature = "browser")]
pub use flow::{DevTools, Flow};
pub use gate::{Gate, GateSettings};
pub use group::{Group, Kinds, all_of, any_of, with_groups};
pub use harness_core::verify::{Candidate, Outcome, Rung, Verdict, Verifier, check, check_with};
pub use inherit::forbidden_changes;
pub use json::Json;
pub use kinds::all;
pub use migration::Migration;
#[cfg(feature = "sqlite")]
pub use migration::SqliteMigration;
#[cfg(feature = "web")]
pub use page::Page;
pub use pattern::Pattern;
pub use review::Reviewer;
