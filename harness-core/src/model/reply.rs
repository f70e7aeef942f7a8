use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Usage, message::FRAMING_TOKENS};
use crate::{CallId, Money, mask::Masker};

/// What a model said. A reply with no call asks to finish.
///
/// ```
/// use harness_core::{json, model::Reply};
/// let reply = Reply::call("read_file", json!({"path": "a"})).and_call("read_file", json!({"path": "b"}));
/// assert_eq!(reply.calls().count(), 2);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Text, reasoning and calls, in the order that they came.
    pub parts: Vec<Part>,
    /// Why the reply ended.
    #[serde(default, skip_serializing_if = "Finish::is_complete")]
    pub finish: Finish,
    /// What the provider counted. With `None`, the request's whole reservation is charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the reply cost, from a model that knows better than its flat price does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// Which model wrote it, so that a client can tell its own opaque data from another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// The name of a tool that the text calls, from a client that looks for such calls and did not take this one.
    /// The reply is then no answer, and the model is asked to make a real call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrun_call: Option<Arc<str>>,
}

/// One piece of a reply.
///
/// `opaque` belongs to the client that made the part: a signature, say, or a provider's own id.
/// The harness keeps it byte for byte and never reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Words for the user.
    Text {
        /// The words.
        text: String,
        /// The client's own data.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<String>,
    },
    /// The model's thinking.
    Reasoning {
        /// As much of it as the provider shows.
        text: String,
        /// The client's own data.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<String>,
    },
    /// A proposal to use a tool.
    Call(Call),
}

/// A call as the model wrote it, before any validation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Set by the harness when the reply arrives.
    #[serde(default)]
    pub id: CallId,
    /// The tool's name.
    pub name: Arc<str>,
    /// The arguments, which may not be valid JSON.
    pub arguments: String,
    /// The client's own data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<String>,
}

impl Call {
    /// A call with these arguments, as JSON or as raw text.
    pub fn new(name: impl Into<Arc<str>>, arguments: impl ToString) -> Self {
        Self {
            id: CallId::default(),
            name: name.into(),
            arguments: arguments.to_string(),
            opaque: None,
        }
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    #[default]
    Complete,
    /// It ran out of tokens. None of its calls runs, and its text is not an answer.
    CutOff,
}

impl Finish {
    fn is_complete(&self) -> bool {
        *self == Self::Complete
    }
}

impl Reply {
    /// A reply made of these parts.
    pub fn new(parts: Vec<Part>) -> Self {
        Self {
            parts,
            ..Self::default()
        }
    }

    /// A reply that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Part::Text {
            text: text.into(),
            opaque: None,
        }])
    }

    /// A reply that is one call.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::new(vec![Part::Call(Call::new(name, arguments))])
    }

    /// Adds a call.
    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.parts.push(Part::Call(Call::new(name, arguments)));
        self
    }

    /// Marks the reply as having run out of tokens.
    pub fn cut_off(mut self) -> Self {
        self.finish = Finish::CutOff;
        self
    }

    /// Sets what the provider counted.
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// The calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(|part| {
            if let Part::Call(call) = part {
                Some(call)
            } else {
                None
            }
        })
    }

    /// All the text parts as one, without reasoning.
    pub fn joined_text(&self) -> Cow<'_, str> {
        self.parts
            .iter()
            .fold(Cow::Borrowed(""), |joined, part| match part {
                Part::Text { text, .. } => joined + text.as_str(),
                _ => joined,
            })
    }

    /// The reply with its secrets masked, and without the provider's opaque data.
    pub(crate) fn masked(&self, masker: &Masker) -> Self {
        let mut reply = self.clone();
        for part in &mut reply.parts {
            let (text, opaque) = match part {
                Part::Text { text, opaque } | Part::Reasoning { text, opaque } => (text, opaque),
                Part::Call(call) => {
                    call.name = masker.text(&call.name).into();
                    (&mut call.arguments, &mut call.opaque)
                }
            };
            *text = masker.text(text).into_owned();
            *opaque = None;
        }
        reply
    }

    pub(crate) fn token_bound(&self) -> u64 {
        let size = |text: &str, opaque: &Option<String>| {
            (text.len() + opaque.as_ref().map_or(0, String::len)) as u64
        };
        let sizes = self.parts.iter().map(|part| match part {
            Part::Text { text, opaque } | Part::Reasoning { text, opaque } => size(text, opaque),
            Part::Call(call) => {
                size(&call.arguments, &call.opaque) + call.name.len() as u64 + FRAMING_TOKENS
            }
        });
        sizes.sum()
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
