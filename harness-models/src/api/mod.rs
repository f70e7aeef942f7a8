//! The four wire formats. Each is an encoder and a decoder, with no I/O.

mod anthropic;
mod calls;
mod chat;
mod draft;
mod gemini;
mod responses;
mod turn;

use std::sync::Arc;

use harness_core::{
    ToolSpec,
    model::{ModelError, Request},
};
use serde_json::{Value, json};

pub(crate) use self::{
    anthropic::Anthropic,
    chat::Chat,
    draft::Draft,
    gemini::Gemini,
    responses::Responses,
    turn::{Said, Told},
};
use crate::{fingerprint::Fingerprint, names::Names, provider::Vendor, schema};

pub(crate) trait Api: Sync {
    /// What follows the base URL, and its query.
    fn path(&self, target: &Target) -> (String, Option<&'static str>);

    fn headers(&self, _target: &Target, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(bearer).into_iter().collect()
    }

    /// The part of the body that comes before the conversation, and stays the same as it grows.
    fn opening(&self, target: &Target, request: &Request<'_>, names: &Names) -> Opening;

    /// The items for everything between two replies.
    fn told(&self, target: &Target, turn: &Told<'_>) -> Vec<Value>;

    /// The items for one of the model's replies.
    fn said(&self, target: &Target, turn: &Said<'_>) -> Vec<Value>;

    /// The fields that follow the conversation, and may change with each request.
    fn options(&self, target: &Target, request: &Request<'_>) -> Value;

    /// Mends the options once the user's own fields are among them.
    fn reconcile(&self, _options: &mut Value) {}

    fn shows(&self, media_type: &str) -> bool {
        matches!(media_type, "image/png" | "image/jpeg" | "image/webp" | "image/gif")
    }

    /// Whether writes to the prompt cache cost extra, whatever the model.
    fn charges_cache_writes(&self) -> bool {
        false
    }

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Reads one reply's events.
pub(crate) trait Decoder: Send {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError>;

    /// Adds what was held until the stream's end.
    fn end(self: Box<Self>, _draft: &mut Draft<'_>) {}
}

pub(crate) struct Opening {
    pub fields: Value,
    /// The field that holds the conversation.
    pub list: &'static str,
    /// An item that goes before it.
    pub first: Option<Value>,
}

/// The model that requests are for.
pub(crate) struct Target {
    /// Such as `anthropic:claude-sonnet-5`.
    pub id: Arc<str>,
    pub name: String,
    pub vendor: Vendor,
    /// Whether the server is the vendor's own.
    pub official: bool,
    /// How long Anthropic keeps a cached prefix. Every breakpoint of a request must agree.
    pub cache_ttl: String,
}

impl Target {
    /// Whether OpenAI serves the model, itself or through a gateway, and not merely its API.
    fn is_openai(&self) -> bool {
        let mut letters = self.name.strip_prefix("gpt-").or(self.name.strip_prefix('o')).unwrap_or_default().chars();
        self.vendor == Vendor::OpenAi && (self.official || letters.next().is_some_and(|c| c.is_ascii_digit()))
    }

    /// The answer's schema as OpenAI's APIs take it. Other servers would apply it to calls too, and so forbid them.
    fn openai_format(&self, request: &Request<'_>) -> Option<Value> {
        let too_old = self.name == "gpt-4" || ["gpt-3", "gpt-4-"].iter().any(|old| self.name.starts_with(old));
        let usable = !too_old && (request.tools.is_empty() || self.is_openai());
        schema::for_openai(request.answer_schema.filter(|_| usable)?)
    }
}

fn bearer(key: &str) -> (&'static str, String) {
    ("authorization", format!("Bearer {key}"))
}

/// Sends a run's requests to the same cache without telling the provider the run's name.
fn cache_key(request: &Request<'_>) -> Option<String> {
    request.run.map(|run| Fingerprint::of(run.as_str()).to_string())
}

/// A tool's name, description and, under `schema_field`, schema.
fn declaration(tool: &ToolSpec, names: &Names, schema_field: &str) -> Value {
    json!({"name": names.sent(&tool.name), "description": tool.description, schema_field: schema::for_tool(&tool.schema)})
}

/// The object without its fields that are null or empty lists, which providers tend to reject.
fn present(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}

/// A field's text; empty if it has none.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first of a reply's alternatives, which a chunk need not hold.
fn first(choices: &Value) -> &Value {
    items(choices).iter().find(|choice| choice["index"].as_u64().unwrap_or(0) == 0).unwrap_or(&Value::Null)
}

/// A field's items; none if it is not a list.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
