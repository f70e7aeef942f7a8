//! Runs as OpenTelemetry spans and metrics, with the GenAI names, sent as OTLP/JSON over HTTP by `opentelemetry-otlp`.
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
//!
//! # Spans
//!
//! `gen_ai.conversation.id` ties a run's turns together.
//!
//! ```text
//! invoke_agent                    harness.run.status
//!   check run                     gen_ai.evaluation.name, gen_ai.evaluation.score.label
//!   chat claude-sonnet-5          gen_ai.provider.name, gen_ai.request.model, gen_ai.usage.*
//!   wait approval                 harness.wait.answer
//!   execute_tool research         gen_ai.tool.name, gen_ai.tool.call.id, harness.tool.risk
//!     invoke_agent                a sub-agent, with spans of its own
//! ```
//!
//! A span that failed has `error.type`. Each attempt at a model request is a span; the attempts at a call share one. A
//! turn's own span is sent when the turn ends, so a run that waits or has crashed has none yet. To put a turn inside
//! your request's trace, pass the header on: `.note(harness_otel::TRACEPARENT, json!(traceparent))`.
//!
//! With `content`, each text is cut at 16 KB, and a request carries only the messages that are new since the last
//! reply, 32 at most.
//!
//! # Metrics
//!
//! | Histogram | Unit | By |
//! |---|---|---|
//! | `gen_ai.client.token.usage` | tokens | provider, model, input or output |
//! | `gen_ai.client.operation.duration` | seconds | provider, model, error |
//! | `harness.request.cost` | dollars | provider, model, error |
//! | `harness.tool.duration` | seconds | tool, error |
//! | `harness.check.duration` | seconds | kind, outcome |
//! | `harness.turn.duration` | seconds, waits included | status, error |
//!
//! A sub-agent's tokens count once. Only reported usage is sent, so the receipt's total is higher when a provider
//! reported none.
//!
//! # Limits
//!
//! - A slow or absent receiver never holds up a run. A batch is tried three times, at most 32 MiB of spans wait, and
//!   `flush` reports what was lost. A receiver that answers 404 to metrics gets only traces.
//! - One tracer follows 16,384 runs at once. Past that it forgets the longest idle until they are next resumed.
//! - While a sub-agent waits for its model, a request by another tool of its parent is in the metrics but has no span.
//! - The tests send to the OpenTelemetry Collector's OTLP receiver, as otel-tui embeds it. They do not run Langfuse or
//!   Jaeger. The GenAI names are still in development; `.ci/see` holds them against the published list.

mod backlog;
mod config;
mod content;
mod export;
mod http;
mod metrics;
mod names;
mod otel;
mod pipeline;
mod run;
mod runs;
mod settings;
mod span;

pub use otel::Otel;
pub use settings::OtelSettings;

/// The key of a [note](harness_core::Run::note) that holds a W3C `traceparent`. The turn becomes a part of that trace.
pub const TRACEPARENT: &str = "traceparent";
