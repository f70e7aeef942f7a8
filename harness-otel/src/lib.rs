//! Runs as OpenTelemetry spans and metrics, with the GenAI names, sent as OTLP/JSON over HTTP.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
//! # let model = harness_core::testing::Scripted::new(["Hello"]);
//! let otel = harness_otel::Otel::from_env()?;
//! let harness = harness_core::Harness::builder(model).tracer(otel.tracer()).build()?;
//! harness.run("Say hello").await?;
//! otel.flush()?;
//! # Ok(()) }
//! ```
//!
//! Each turn of a run is a trace. Spans are worked out from the journal's records, ids included, so a run that
//! another process resumes goes on in the same trace. Prompts, replies, arguments and results are left out unless
//! [`OtelSettings::content`] is set. The crate has no features.

mod config;
mod content;
mod export;
mod metrics;
mod names;
mod otel;
mod outbox;
mod run;
mod runs;
mod settings;
mod span;

pub use otel::Otel;
pub use settings::OtelSettings;

/// The key of a [note](harness_core::Run::note) that holds a W3C `traceparent`. The turn becomes a part of that trace.
pub const TRACEPARENT: &str = "traceparent";
