//! The real clients against servers on loopback.

mod cost;
mod environment;
mod errors;
mod history;
mod requests;
mod rules;
mod script;
mod server;
mod settings;
mod step_options;
mod streams;
mod text_calls;
mod think;
mod wire;
mod wrappers;

use std::time::Duration;

use harness_core::{
    Model, Risk, Tool, Value, async_trait, json,
    model::{Delta, Message, ModelError, ModelInfo, Reply, Request, Sink},
    tool,
};

const APIS: [&str; 4] = ["openai-chat", "openai-responses", "anthropic", "gemini"];

async fn send(model: &impl Model, request: &Request<'_>) -> Result<Reply, ModelError> {
    model.reply(request, &mut |_| {}).await
}

async fn ask(model: &impl Model) -> Result<Reply, ModelError> {
    send(model, &Request::new(&[Message::user("Hello")])).await
}

/// The reply, and the text and the reasoning that were streamed.
async fn watch(model: &impl Model, request: &Request<'_>) -> (Reply, String, String) {
    let mut text = String::new();
    let mut reasoning = String::new();
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(piece) => text.push_str(piece),
        Delta::Reasoning(piece) => reasoning.push_str(piece),
        _ => {}
    };
    (
        model.reply(request, &mut sink).await.unwrap(),
        text,
        reasoning,
    )
}

/// Each call as `[name, arguments]`. Arguments that are not JSON are a string.
fn calls(reply: &Reply) -> Value {
    let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    reply
        .calls()
        .map(|call| json!([call.name, parse(&call.arguments)]))
        .collect()
}

fn echo(name: &str) -> impl Tool {
    tool(
        name,
        "Repeats its arguments",
        |arguments: serde_json::Map<String, Value>| async { Value::from(arguments) },
    )
    .risk(Risk::Read)
}

/// Spares a test the harness's pause between attempts, since sockets need a real clock.
struct Hasty<M>(M);

#[async_trait]
impl<M: Model> Model for Hasty<M> {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        self.0
            .reply(request, sink)
            .await
            .map_err(|error| error.retry_after(Duration::ZERO))
    }

    fn info(&self) -> ModelInfo {
        self.0.info()
    }
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}
