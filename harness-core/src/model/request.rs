use std::any::Any;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Message, message::FRAMING_TOKENS};
use crate::{RunId, ToolSpec};

/// Providers explain tool use to the model in a hidden prompt, and charge for it.
const TOOL_PROMPT_TOKENS: u64 = 400;

/// Everything that a model is given for one reply. It borrows the run's history and copies nothing.
///
/// ```
/// use harness_core::model::{Message, Request};
/// let messages = [Message::user("Hello")];
/// let mut request = Request::new(&messages);
/// request.instructions = "Be brief.";
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt, which may be empty.
    pub instructions: &'a str,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// Every tool that the run has offered so far, in a stable order. Empty means the same as `tools`.
    ///
    /// A client whose API takes an allow-list sends these and allows only `tools`, so that withdrawing a tool keeps the
    /// provider's prompt cache.
    pub declared_tools: &'a [ToolSpec],
    /// Whether the model must call a tool, and which.
    pub tool_choice: ToolChoice<'a>,
    /// How hard the model should think. `None` leaves it to the client.
    pub effort: Option<Effort>,
    /// The sampling temperature. `None` leaves it to the client.
    pub temperature: Option<f64>,
    /// The probability mass for nucleus sampling. `None` leaves it to the client.
    pub top_p: Option<f64>,
    /// The most tokens that the reply may take, reasoning included. Limits rely on the model obeying it.
    pub max_output: u32,
    /// The JSON Schema of the final answer, when one is asked for. The instructions state it too.
    pub answer_schema: Option<&'a Value>,
    /// The run that asks, which makes a stable cache key.
    pub run: Option<&'a RunId>,
    /// Room for work that carries over to the next request of the same conversation.
    pub memo: Option<&'a Memo>,
    pub(crate) known_bound: Option<u64>,
}

impl<'a> Request<'a> {
    /// A request with no instructions or tools, for up to 4,096 tokens.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            instructions: "",
            messages,
            tools: &[],
            declared_tools: &[],
            tool_choice: ToolChoice::Auto,
            effort: None,
            temperature: None,
            top_p: None,
            max_output: 4096,
            answer_schema: None,
            run: None,
            memo: None,
            known_bound: None,
        }
    }

    /// The most input tokens that the request can take. Within a run this costs nothing to ask.
    pub fn input_bound(&self) -> u64 {
        self.known_bound.unwrap_or_else(|| {
            let tools = Self::declared_bound(self.declared_tools)
                .max(self.tools.iter().map(ToolSpec::token_bound).sum());
            Self::prefix_bound(self.instructions, tools)
                + self.messages.iter().map(Message::token_bound).sum::<u64>()
        })
    }

    /// A declared tool's name is sent again in the allow-list.
    pub(crate) fn declared_bound(tools: &[ToolSpec]) -> u64 {
        tools
            .iter()
            .map(|tool| tool.token_bound() + tool.name.len() as u64 + FRAMING_TOKENS)
            .sum()
    }

    pub(crate) fn prefix_bound(instructions: &str, tools: u64) -> u64 {
        FRAMING_TOKENS
            + instructions.len() as u64
            + if tools > 0 {
                tools + TOOL_PROMPT_TOKENS
            } else {
                0
            }
    }
}

/// Whether a reply must call a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice<'a> {
    /// The model decides.
    #[default]
    Auto,
    /// It must answer in text.
    None,
    /// It must call one of the tools on offer.
    Required,
    /// It must call this tool.
    Tool(&'a str),
}

/// How much a reasoning model thinks before it replies. Each client maps this to its API's nearest setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    /// As little as the model allows.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// A lot.
    High,
}

/// Lets a client encode each message once.
///
/// While requests carry the same memo's contents, their instructions and tools are the same and their
/// messages have only been added to. The harness empties it whenever that stops being true. The other fields, such
/// as [`tool_choice`](Request::tool_choice), can differ from one request to the next.
#[derive(Debug, Default)]
pub struct Memo(Mutex<Vec<(u64, Box<dyn Any + Send>)>>);

impl Memo {
    /// Gives `work` the value kept under `key`, a default one at first. Each client picks a key of its own.
    pub fn with<T: Default + Send + 'static, R>(
        &self,
        key: u64,
        work: impl FnOnce(&mut T) -> R,
    ) -> R {
        let mut slots = self.0.lock();
        let kept = slots
            .iter()
            .position(|(owner, value)| *owner == key && value.is::<T>());
        let mut value: Box<T> = kept
            .and_then(|at| slots.swap_remove(at).1.downcast().ok())
            .unwrap_or_default();
        let result = work(&mut value);
        slots.push((key, value));
        result
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}
