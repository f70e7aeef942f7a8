//! A conversation as the bytes of a request, each message encoded once.

use std::sync::Arc;

use bytes::Bytes;
use harness_core::model::{Message, Request};
use serde_json::Value;

use crate::{
    api::{Api, AssistantTurn, Target, UserTurn},
    fingerprint::Fingerprint,
    names::ToolNames,
    order::in_order,
};

/// Encoded bytes are shared between requests in blocks of about this size, so only the newest bytes are copied.
const BLOCK_BYTES: usize = 32 << 10;

/// A request's body, from its start to the end of its last message.
pub(crate) struct Transcript {
    pub names: Arc<ToolNames>,
    blocks: Vec<Bytes>,
    recent: Vec<u8>,
    end: Position,
    /// The start of the last turn, if it is the user's. That turn is encoded again when a later message joins it.
    open: Option<Position>,
}

#[derive(Clone, Copy)]
struct Position {
    messages: usize,
    items: usize,
    recent: usize,
    prefix: Fingerprint,
}

impl Transcript {
    pub(crate) fn new(api: &dyn Api, target: &Target, request: &Request<'_>) -> Self {
        let tools = api.declared(target, request);
        let names = Arc::new(ToolNames::new(tools));
        let preamble = api.preamble(target, request.instructions, tools, &names);
        let mut recent = in_order(&preamble.fields).into_bytes();
        recent.pop();
        let comma = if recent.len() > 1 { "," } else { "" };
        recent.extend(format!("{comma}\"{}\":[", preamble.list).bytes());
        let prefix = Fingerprint::of(&*target.id).and(&recent);
        let end = Position {
            messages: 0,
            items: 0,
            recent: recent.len(),
            prefix,
        };
        let mut transcript = Self {
            names,
            blocks: Vec::new(),
            recent,
            end,
            open: None,
        };
        transcript.push(preamble.first);
        transcript
    }

    /// Encodes those of `messages` that are new.
    pub(crate) fn extend(&mut self, api: &dyn Api, target: &Target, messages: &[Message]) {
        let is_user_side = |message: &Message| !matches!(message, Message::Assistant(_));
        if let Some(open) = self
            .open
            .filter(|_| messages.get(self.end.messages).is_some_and(is_user_side))
        {
            self.recent.truncate(open.recent);
            self.end = open;
        }
        let new = messages.get(self.end.messages..).unwrap_or_default();
        for turn in new.chunk_by(|a, b| is_user_side(a) && is_user_side(b)) {
            if self.recent.len() >= BLOCK_BYTES {
                self.blocks
                    .push(std::mem::take(&mut self.recent).into_boxed_slice().into());
                self.end.recent = 0;
            }
            self.open = is_user_side(&turn[0]).then_some(self.end);
            let items = match turn {
                [Message::Assistant(reply)] => api.encode_assistant(
                    target,
                    &AssistantTurn::new(reply, target, &self.names, self.end.prefix),
                ),
                _ => api.encode_user(target, &UserTurn::new(turn, &self.names, api)),
            };
            self.push(items);
            self.end.messages += turn.len();
        }
    }

    /// A hash of the model and of every byte so far. Signed reasoning is valid only after the prefix that produced it.
    pub(crate) fn prefix(&self) -> Fingerprint {
        self.end.prefix
    }

    /// The whole body, which ends with the fields of `options`.
    pub(crate) fn body(&self, options: &Value) -> Vec<Bytes> {
        let options = in_order(options);
        let fields = options.strip_prefix('{').unwrap_or("}");
        let close: &[u8] = if fields == "}" { b"]" } else { b"]," };
        self.blocks
            .iter()
            .cloned()
            .chain([[&self.recent, close, fields.as_bytes()].concat().into()])
            .collect()
    }

    fn push(&mut self, items: impl IntoIterator<Item = Value>) {
        for item in items {
            if self.end.items > 0 {
                self.recent.push(b',');
            }
            serde_json::to_writer(&mut self.recent, &item)
                .expect("a JSON value can be written to memory");
            self.end.items += 1;
        }
        self.end.prefix = self.end.prefix.and(&self.recent[self.end.recent..]);
        self.end.recent = self.recent.len();
    }
}
