//! Runs on many machines: a shared store keeps the journals, and [Temporal](https://temporal.io) hands out the work.
//!
//! A [`Queue`] writes each request to the store and then signals the run's workflow. That has a [`Worker`] drive the
//! ordinary engine in a heartbeating activity. Temporal is told only ids, so the journal stays the one source of truth.
//!
//! ```no_run
//! # async fn example(harness: harness_core::Harness) -> harness_core::Result<()> {
//! use harness_temporal::Queue;
//!
//! let queue = Queue::connect(harness.clone(), "agents").await?;
//!
//! // In each worker:
//! queue.worker().run_until(tokio::signal::ctrl_c()).await?;
//!
//! // In a client:
//! let run = queue.submit(harness.run("Refund order 7").id("order-7")).await?;
//! println!("{}", queue.wait(run).await?);
//! # Ok(()) }
//! ```
//!
//! The crate has no features. [`Queue::new`] takes a type of [`temporalio_client`], so it follows that crate's version.

mod activity;
mod job;
mod queue;
mod worker;
mod workflow;

pub use queue::Queue;
/// The version of Temporal's client that [`Queue::new`] takes.
pub use temporalio_client;
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
