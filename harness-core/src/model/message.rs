use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{CallId, mask::Masker};

/// The most tokens that one image is taken to cost when money is reserved.
const IMAGE_TOKENS: u64 = 5000;
/// The most tokens that a provider is taken to add around one message or call.
pub(super) const FRAMING_TOKENS: u64 = 24;

/// Opens the message that says where a run works.
const ENVIRONMENT_TAG: &str = "<environment>\n";

/// One entry of a conversation.
///
/// The results of a reply's calls follow it at once, one for each call and in the same order.
/// User messages can follow one another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// From a person, or from the harness.
    User(Content),
    /// From the model.
    Assistant(Arc<Reply>),
    /// The result of one call.
    Tool(ToolResult),
}

impl Message {
    /// A user message.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(content.into())
    }

    pub(crate) fn environment(text: &str) -> Self {
        Self::user(format!("{ENVIRONMENT_TAG}{text}\n</environment>"))
    }

    /// Whether this is the harness's [description](crate::Prompt::Environment) of where the run works.
    ///
    /// It has the directory and the date, so code that compares the requests of two runs should pass over it.
    pub fn is_environment(&self) -> bool {
        matches!(self, Self::User(content) if content.text.starts_with(ENVIRONMENT_TAG))
    }

    /// The message's text, without reasoning or calls.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::User(content) | Self::Tool(ToolResult { content, .. }) => (*content.text).into(),
            Self::Assistant(reply) => reply.joined_text(),
        }
    }

    /// A reply stays as it came, since the provider may have signed it.
    pub(crate) fn masked(&self, masker: &Masker) -> Self {
        let mut message = self.clone();
        if let Self::User(content) | Self::Tool(ToolResult { content, .. }) = &mut message {
            content.text = masker.text(&content.text).into();
        }
        message
    }

    /// The most tokens that the message can take. No tokenizer makes more than one token of a byte.
    pub fn token_bound(&self) -> u64 {
        FRAMING_TOKENS
            + match self {
                Self::User(content) => content.token_bound(),
                Self::Assistant(reply) => reply.token_bound(),
                Self::Tool(result) => result.content.token_bound() + result.tool.len() as u64,
            }
    }
}

/// What the model is told about one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call that this answers.
    pub call: CallId,
    /// The name that the model called.
    pub tool: Arc<str>,
    /// The result, or the reason why there is none.
    pub content: Content,
    /// Whether the call failed or was refused.
    pub is_error: bool,
}

/// Text, and any images that go with it. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// The text, which may be empty.
    pub text: Arc<str>,
    /// The images, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Content {
    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    fn token_bound(&self) -> u64 {
        self.text.len() as u64 + self.images.len() as u64 * IMAGE_TOKENS
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + Image::bytes(&self.images)
    }
}

impl<T: AsRef<str>> From<T> for Content {
    fn from(text: T) -> Self {
        Self {
            text: text.as_ref().into(),
            images: Vec::new(),
        }
    }
}

/// An image, held in the base64 form that every provider takes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: Arc<str>,
    /// The file's bytes, in standard base64.
    pub base64: Arc<str>,
}

impl Image {
    // Providers refuse anything else, and then every later request of the run would fail.
    pub(crate) const MAX_COUNT: usize = 20;
    pub(crate) const RULE: &str = "send at most 20, as PNG, JPEG, GIF or WebP of up to 3.75 MiB";

    pub(crate) fn is_sendable(&self) -> bool {
        matches!(
            &*self.media_type,
            "image/png" | "image/jpeg" | "image/gif" | "image/webp"
        ) && (1..=5 << 20).contains(&self.base64.len())
    }

    pub(crate) fn bytes(images: &[Self]) -> usize {
        images.iter().map(|image| image.base64.len()).sum()
    }

    pub(crate) fn all_sendable(images: &[Self]) -> bool {
        images.len() <= Self::MAX_COUNT && images.iter().all(Self::is_sendable)
    }

    /// An image from the bytes of its file.
    pub fn new(media_type: &str, bytes: &[u8]) -> Self {
        Self::from_base64(media_type, data_encoding::BASE64.encode(bytes))
    }

    /// An image that is already encoded.
    pub fn from_base64(media_type: &str, base64: impl Into<Arc<str>>) -> Self {
        Self {
            media_type: media_type.into(),
            base64: base64.into(),
        }
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Image({}, {} bytes)",
            self.media_type,
            self.base64.len() / 4 * 3
        )
    }
}
