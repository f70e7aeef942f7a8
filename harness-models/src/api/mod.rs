//! The four wire formats. Each is an encoder and a decoder, with no I/O.

mod anthropic;
mod calls;
mod chat;
mod draft;
mod gemini;
mod responses;
mod step;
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
    step::Choice,
    turn::{AssistantTurn, UserTurn},
};
use crate::{fingerprint::Fingerprint, names::ToolNames, schema, vendor::Vendor};

pub(crate) trait Api: Sync {
    /// The path after the base URL, and the query string.
    fn path(&self, target: &Target) -> (String, Option<&'static str>);

    fn headers(&self, _target: &Target, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(bearer).into_iter().collect()
    }

    /// The tools to declare. An API with an allow-list gets withdrawn ones too, which keeps its prompt cache valid.
    fn declared<'a>(&self, target: &Target, request: &Request<'a>) -> &'a [ToolSpec] {
        if self.has_allow_list(target) && !request.declared_tools.is_empty() {
            request.declared_tools
        } else {
            request.tools
        }
    }

    /// Whether a request can limit calls to some of the declared tools. Compatible servers may ignore such a limit.
    fn has_allow_list(&self, target: &Target) -> bool {
        target.is_openai()
    }

    /// The part of the body that comes before the conversation, and stays the same as it grows.
    fn preamble(
        &self,
        target: &Target,
        instructions: &str,
        tools: &[ToolSpec],
        names: &ToolNames,
    ) -> Preamble;

    /// Encodes the tool results and user messages between two replies, as items of the conversation.
    fn encode_user(&self, target: &Target, turn: &UserTurn<'_>) -> Vec<Value>;

    /// Encodes one of the model's replies, as items of the conversation.
    fn encode_assistant(&self, target: &Target, turn: &AssistantTurn<'_>) -> Vec<Value>;

    /// The client's default fields. They follow the conversation in the body, and may change with each request.
    fn options(&self, target: &Target, request: &Request<'_>) -> Value;

    /// Applies the request's own options over the client's, and resolves combinations that the provider rejects.
    fn apply_step(
        &self,
        target: &Target,
        request: &Request<'_>,
        choice: Option<Choice>,
        options: &mut Value,
    );

    fn accepts_image(&self, media_type: &str) -> bool {
        matches!(
            media_type,
            "image/png" | "image/jpeg" | "image/webp" | "image/gif"
        )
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

    /// Adds the data that is known only once the stream has ended.
    fn end(self: Box<Self>, _draft: &mut Draft<'_>) {}
}

pub(crate) struct Preamble {
    pub fields: Value,
    /// The field that holds the conversation.
    pub list: &'static str,
    /// An item that precedes the conversation, such as a system message.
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
    /// Whether the model is OpenAI's own, directly or through a gateway. It is false for a server that only copies the
    /// API.
    fn is_openai(&self) -> bool {
        let mut letters = self
            .name
            .strip_prefix("gpt-")
            .or(self.name.strip_prefix('o'))
            .unwrap_or_default()
            .chars();
        self.vendor == Vendor::OpenAi
            && (self.official || letters.next().is_some_and(|c| c.is_ascii_digit()))
    }

    /// False for OpenAI's models that reject the fields for reasoning.
    fn can_reason(&self) -> bool {
        !self.is_one_of(&["gpt-3", "gpt-4"])
    }

    fn is_one_of(&self, families: &[&str]) -> bool {
        families.iter().any(|family| self.name.starts_with(family))
    }

    /// The answer's schema in OpenAI's format. Other servers get it only when there are no tools, because they
    /// constrain the whole reply to it, which rules out calls.
    fn openai_format(&self, request: &Request<'_>) -> Option<Value> {
        let too_old = self.name == "gpt-4" || self.is_one_of(&["gpt-3", "gpt-4-"]);
        let usable = !too_old && (request.tools.is_empty() || self.is_openai());
        schema::for_openai(request.answer_schema.filter(|_| usable)?)
    }
}

fn bearer(key: &str) -> (&'static str, String) {
    ("authorization", format!("Bearer {key}"))
}

/// Sends a run's requests to the same cache without telling the provider the run's name.
fn cache_key(request: &Request<'_>) -> Option<String> {
    request
        .run
        .map(|run| Fingerprint::of(run.as_str()).to_string())
}

/// A tool's name, description and, under `schema_field`, schema.
fn declaration(tool: &ToolSpec, names: &ToolNames, schema_field: &str) -> Value {
    json!({"name": names.sent(&tool.name), "description": tool.description, schema_field: schema::for_tool(&tool.schema)})
}

/// The object without its fields that are null or empty lists, which providers tend to reject.
fn without_empty(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
        });
    }
    object
}

fn non_blank(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}

/// A field's text; empty if it has none.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The choice with index 0, or null if this chunk does not hold it.
fn first(choices: &Value) -> &Value {
    items(choices)
        .iter()
        .find(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
        .unwrap_or(&Value::Null)
}

/// A field's items; none if it is not a list.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
