//! The [`Model`] trait and what passes through it.

mod admission;
mod error;
mod message;
mod metered;
mod options;
mod reply;
mod request;
mod usage;

use std::sync::Arc;

use async_trait::async_trait;

pub(crate) use admission::Reserved;
pub use admission::admit;
pub use error::{ModelError, ModelErrorKind};
pub use message::{Content, Image, Message, ToolResult};
pub(crate) use metered::Meter;
pub use metered::Metered;
pub use options::RequestOptions;
pub use reply::{Call, Finish, Part, Reply};
pub use request::{Effort, Memo, Request, ToolChoice};
pub use usage::{Price, Usage};

/// Answers one question: given this request, what is the reply?
///
/// A model makes one attempt. The harness reserves its cost first, and retries it when the error allows.
///
/// A model that wraps another must pass the request on as it is, at most once: see [`admit`]. To change requests, use
/// a [request hook](crate::Builder::request_hook).
///
/// ```
/// use harness_core::{async_trait, model::*};
///
/// struct Echo;
///
/// #[async_trait]
/// impl Model for Echo {
///     async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
///         let text = format!("I have {} messages.", request.messages.len());
///         sink(Delta::Text(&text));
///         Ok(Reply::text(text))
///     }
/// }
/// ```
#[async_trait]
#[auto_impl::auto_impl(Arc, Box)]
pub trait Model: Send + Sync + 'static {
    /// Produces the whole reply, passing pieces of it to `sink` as they arrive.
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError>;

    /// The model's name, price and sizes. A harness reads them once, when it is built.
    fn info(&self) -> ModelInfo {
        ModelInfo::new("model")
    }

    /// Values, such as an API key, that the harness must mask wherever they turn up.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Takes the pieces of a reply while it streams.
pub type Sink<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);

/// A piece of a reply. Pieces are shown live and never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// Part of the reply's text.
    Text(&'a str),
    /// Part of the model's reasoning.
    Reasoning(&'a str),
}

/// What the harness needs to know about a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The name that the journal records.
    pub name: Arc<str>,
    /// The most that the model can charge. A money limit needs it.
    pub price: Option<Price>,
    /// The most output tokens to ask for in one reply.
    pub max_output: u32,
    /// How many tokens a request and its reply may hold together, if that is known.
    pub context_window: Option<u32>,
    /// Whether the next reply may come from another model, to which the last reply's token count does not apply.
    pub may_switch: bool,
}

impl ModelInfo {
    /// A model with no known price or window, and replies of up to 8,192 tokens.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self {
            name: name.into(),
            price: None,
            max_output: 8192,
            context_window: None,
            may_switch: false,
        }
    }
}

pub(crate) struct NoModel;

#[async_trait]
impl Model for NoModel {
    async fn reply(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        Err(ModelError::new(
            ModelErrorKind::BadRequest,
            "this harness has no model; resume the run with one that has",
        ))
    }

    fn info(&self) -> ModelInfo {
        ModelInfo::new("none")
    }
}
