//! Model clients for the agent harness.
//!
//! ```no_run
//! use harness_core::Harness;
//! use harness_models::Client;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
//! // The key comes from ANTHROPIC_API_KEY.
//! let harness = Harness::builder(Client::new("anthropic:claude-sonnet-5")?).build()?;
//! println!("{}", harness.run("Name three prime numbers").await?);
//! # Ok(()) }
//! ```
//!
//! | Type | Its job |
//! |---|---|
//! | [`Client`] | Speaks OpenAI Chat Completions, OpenAI Responses, Anthropic Messages or Gemini. |
//! | [`Fallback`] | Moves to another model while one is down. |
//! | [`Throttle`] | Keeps many runs within one account's rates. |
//! | [`TextCalls`] | Runs the calls that a small model writes as text. |
//! | [`Record`], [`Replay`] | Save a model's replies, and play them back in tests. |
//! | [`ModelSettings`] | The `model` block of a settings file. |
//!
//! The crate has no features.

mod api;
mod assemble;
mod client;
mod failure;
mod fallback;
mod fingerprint;
mod names;
mod order;
mod prices;
mod provider;
mod record;
mod replay;
mod schema;
mod settings;
mod text_calls;
mod think;
mod throttle;
mod transcript;
mod transport;
mod vendor;

pub use client::Client;
pub use fallback::Fallback;
pub use record::Record;
pub use replay::Replay;
pub use settings::ModelSettings;
pub use text_calls::TextCalls;
pub use throttle::{Rates, Throttle};
