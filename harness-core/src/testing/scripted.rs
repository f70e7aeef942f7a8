use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    ToolSpec,
    model::{
        Delta, Effort, Message, Model, ModelError, ModelErrorKind, ModelInfo, Price, Reply,
        Request, Sink, ToolChoice, Usage, admit,
    },
};

type Script = dyn Fn(usize, &Request<'_>) -> Result<Reply, ModelError> + Send + Sync;

/// A model that follows a script and keeps the requests that it got. Clones share both.
///
/// A reply with no usage of its own is given one token for every four bytes.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, testing::Scripted};
///
/// let model = Scripted::new(["Hello"]);
/// Harness::builder(model.clone()).instructions("Be brief.").build()?.run("Say hello").await?;
/// assert_eq!(model.requests()[0].instructions, "Be brief.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Scripted {
    script: Arc<Script>,
    price: Option<Price>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

crate::debug::debug!(Scripted);

/// A request that a [`Scripted`] model got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Seen {
    /// The system prompt.
    pub instructions: String,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The tool that the model was told to call.
    pub forced_tool: Option<String>,
    /// The reasoning effort.
    pub effort: Option<Effort>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The reply's allowance.
    pub max_output: u32,
    /// The schema of the final answer.
    pub answer_schema: Option<Value>,
}

impl Seen {
    /// The text of the last message: usually a result or feedback.
    pub fn last_text(&self) -> String {
        self.messages
            .last()
            .map(|message| message.text().into_owned())
            .unwrap_or_default()
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| &*tool.name).collect()
    }
}

impl Scripted {
    /// Gives these replies in order, and then fails.
    pub fn new(replies: impl IntoIterator<Item = impl Into<Reply>>) -> Self {
        let replies: Vec<Reply> = replies.into_iter().map(Into::into).collect();
        Self::from_fn(move |index, _| {
            let over = || {
                ModelError::new(
                    ModelErrorKind::BadRequest,
                    format!("the script has only {} replies", replies.len()),
                )
            };
            replies.get(index).cloned().ok_or_else(over)
        })
    }

    /// Works each reply out from the request and its number, counted from 0.
    pub fn from_fn(
        script: impl Fn(usize, &Request<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            script: Arc::new(script),
            price: None,
            seen: Arc::default(),
        }
    }

    /// Gives the model a price, which a money limit needs.
    pub fn price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }
}

impl Default for Scripted {
    fn default() -> Self {
        Self::new([""; 0])
    }
}

#[async_trait]
impl Model for Scripted {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        admit(self, request, async { self.next_reply(request, sink) }).await
    }

    fn info(&self) -> ModelInfo {
        ModelInfo {
            price: self.price,
            ..ModelInfo::new("scripted")
        }
    }
}

impl Scripted {
    fn next_reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let index = {
            let mut seen = self.seen.lock();
            seen.push(Seen {
                instructions: request.instructions.into(),
                messages: request.messages.to_vec(),
                tools: request.tools.to_vec(),
                forced_tool: if let ToolChoice::Tool(tool) = request.tool_choice {
                    Some(tool.into())
                } else {
                    None
                },
                effort: request.effort,
                temperature: request.temperature,
                max_output: request.max_output,
                answer_schema: request.answer_schema.cloned(),
            });
            seen.len() - 1
        };
        let mut reply = (self.script)(index, request)?;
        reply
            .joined_text()
            .split_inclusive(' ')
            .for_each(|word| sink(Delta::Text(word)));
        let input = Request {
            known_bound: None,
            ..*request
        }
        .input_bound()
        .div_ceil(4);
        let output = reply
            .token_bound()
            .div_ceil(4)
            .min(request.max_output.into());
        reply.usage.get_or_insert(Usage {
            input,
            output,
            ..Usage::default()
        });
        Ok(reply)
    }
}
