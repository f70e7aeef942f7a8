//! The history as alternating user and assistant turns, without the content that an API would reject.

use std::borrow::Cow;

use harness_core::model::{Call, Content, Image, Message, Part, Reply};
use serde_json::{Value, json};

use super::{Api, Target, non_blank};
use crate::{fingerprint::Fingerprint, names::ToolNames};

/// Text that is not blank, or an image.
#[derive(Clone)]
pub(crate) enum Piece<'a> {
    Text(Cow<'a, str>),
    Image(&'a Image),
}

/// Everything between two replies: the results of the first reply's calls, and then the user's messages.
pub(crate) struct UserTurn<'a> {
    pub results: Vec<CallResult<'a>>,
    pub user: Vec<Piece<'a>>,
}

pub(crate) struct CallResult<'a> {
    pub id: String,
    pub name: Cow<'a, str>,
    pub pieces: Vec<Piece<'a>>,
    pub is_error: bool,
}

impl<'a> UserTurn<'a> {
    pub(crate) fn new(messages: &'a [Message], names: &'a ToolNames, api: &dyn Api) -> Self {
        let pieces = |content: &'a Content, blank: &'static str| {
            // One image that the API rejects would fail every later request.
            let images =
                content
                    .images
                    .iter()
                    .map(|image| match api.accepts_image(&image.media_type) {
                        true if !image.base64.is_empty() => Piece::Image(image),
                        _ => Piece::Text(
                            format!("[An image of type {} cannot be shown.]", image.media_type)
                                .into(),
                        ),
                    });
            let text = non_blank(&content.text).or(content.images.is_empty().then_some(blank));
            text.map(|text| Piece::Text(text.into()))
                .into_iter()
                .chain(images)
        };
        let mut turn = Self {
            results: Vec::new(),
            user: Vec::new(),
        };
        for message in messages {
            match message {
                Message::Tool(result) => turn.results.push(CallResult {
                    id: result.call.to_string(),
                    name: names.sent(&result.tool),
                    pieces: pieces(&result.content, "(no output)").collect(),
                    is_error: result.is_error,
                }),
                Message::User(content) => turn.user.extend(pieces(content, "(empty)")),
                Message::Assistant(_) => {}
            }
        }
        turn
    }

    /// For APIs whose tool results hold only text: the results' images, each with a label, and then the user's content.
    pub(crate) fn after_results(&self) -> Vec<Piece<'a>> {
        let images = self.results.iter().flat_map(|result| {
            let label = || {
                Piece::Text(format!("An image from call {} to {}:", result.id, result.name).into())
            };
            result
                .pieces
                .iter()
                .filter(|piece| piece.text().is_none())
                .flat_map(move |image| [label(), image.clone()])
        });
        images.chain(self.user.iter().cloned()).collect()
    }
}

impl CallResult<'_> {
    pub(crate) fn text(&self) -> String {
        non_blank(&joined(&self.pieces))
            .unwrap_or("(The result is the image that follows.)")
            .into()
    }
}

impl Piece<'_> {
    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

fn joined(pieces: &[Piece<'_>]) -> String {
    pieces
        .iter()
        .filter_map(Piece::text)
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// One string if there is no image, since some servers take nothing else, and otherwise a list.
pub(super) fn content(pieces: &[Piece<'_>], encode: impl Fn(&Piece<'_>) -> Value) -> Value {
    if pieces.iter().all(|piece| piece.text().is_some()) {
        joined(pieces).into()
    } else {
        pieces.iter().map(encode).collect()
    }
}

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// One of the model's replies.
pub(crate) struct AssistantTurn<'a> {
    pub reply: &'a Reply,
    names: &'a ToolNames,
    is_own: bool,
    prefix: String,
}

impl<'a> AssistantTurn<'a> {
    pub(crate) fn new(
        reply: &'a Reply,
        target: &Target,
        names: &'a ToolNames,
        prefix: Fingerprint,
    ) -> Self {
        Self {
            reply,
            names,
            is_own: reply.model.as_ref() == Some(&target.id),
            prefix: prefix.to_string(),
        }
    }

    /// The parts up to the last text or call. APIs reject a reply that ends with reasoning.
    pub(crate) fn parts(&self) -> &'a [Part] {
        let last = self.reply.parts.iter().rposition(|part| match part {
            Part::Text { text, .. } => non_blank(text).is_some(),
            Part::Reasoning { .. } => false,
            Part::Call(_) => true,
        });
        &self.reply.parts[..last.map_or(0, |at| at + 1)]
    }

    /// A part's opaque data, if this model wrote it.
    pub(crate) fn own(&self, opaque: &Option<String>) -> Option<Value> {
        serde_json::from_str(
            opaque
                .as_ref()
                .filter(|_| self.is_own)?
                .get(Fingerprint::WIDTH..)?,
        )
        .ok()
    }

    /// A part's opaque data, if this model wrote it and the conversation before it is unchanged.
    pub(crate) fn signed(&self, opaque: &Option<String>) -> Option<Value> {
        opaque
            .as_ref()
            .filter(|opaque| opaque.starts_with(&self.prefix))
            .and_then(|_| self.own(opaque))
    }

    pub(crate) fn name(&self, call: &'a Call) -> Cow<'a, str> {
        self.names.sent(&call.name)
    }
}

/// A call's arguments, or `{}` if they are not an object, which servers reject. The call's result explains the error.
pub(super) fn arguments(call: &Call) -> Value {
    serde_json::from_str(&call.arguments)
        .ok()
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}))
}

/// Like [`arguments`], but as the exact text that the model wrote.
pub(super) fn arguments_text(call: &Call) -> &str {
    if arguments(call) == json!({}) {
        "{}"
    } else {
        &call.arguments
    }
}
