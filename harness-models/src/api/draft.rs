//! A reply that is still being streamed.

use harness_core::{
    Money,
    model::{Call, Delta, Finish, ModelError, ModelErrorKind, Part, Reply, Sink, Usage},
};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{failure::broken, fingerprint::Fingerprint, names::ToolNames};

/// Decoders search the earlier parts for each new one, so the number of parts is bounded.
pub(super) const MAX_PARTS: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Reasoning,
    Call,
}

/// Text, reasoning, or a call's arguments.
pub(crate) struct Block {
    pub kind: Kind,
    pub text: String,
    pub name: String,
    /// Data that must be sent back to the provider with this block, such as a signature.
    pub opaque: Value,
}

pub(crate) struct Draft<'a> {
    sink: Sink<'a>,
    pub blocks: Vec<Block>,
    /// How the reply ended, according to the provider. If this is never set, the stream was cut off.
    pub outcome: Option<Result<Finish, ModelError>>,
    /// Whether the stream's final event has arrived.
    pub closed: bool,
    /// The final counts.
    pub usage: Option<Usage>,
    /// What the provider says that it charged.
    pub cost: Option<Money>,
    pub max_output: u64,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(sink: Sink<'a>, max_output: u32) -> Self {
        Self {
            sink,
            blocks: Vec::new(),
            outcome: None,
            closed: false,
            usage: None,
            cost: None,
            max_output: max_output.into(),
        }
    }

    /// Starts a block, and returns its position.
    pub(crate) fn open(&mut self, kind: Kind) -> Result<usize, ModelError> {
        if self.blocks.len() == MAX_PARTS {
            return Err(too_many_parts());
        }
        self.blocks.push(Block {
            kind,
            text: String::new(),
            name: String::new(),
            opaque: Value::Null,
        });
        Ok(self.blocks.len() - 1)
    }

    /// Appends to a block, and streams the piece to the sink.
    pub(crate) fn write(&mut self, at: usize, piece: &str) {
        let block = &mut self.blocks[at];
        block.text.push_str(piece);
        match block.kind {
            Kind::Text if !piece.is_empty() => (self.sink)(Delta::Text(piece)),
            Kind::Reasoning if !piece.is_empty() => (self.sink)(Delta::Reasoning(piece)),
            _ => {}
        }
    }

    /// Ends the reply as a failure. The stream is still read, for the usage.
    pub(crate) fn fail(&mut self, kind: ModelErrorKind, message: impl Into<String>) {
        self.outcome = Some(Err(ModelError::new(kind, message)));
    }

    /// The reply, with its opaque data stamped with the `prefix` that it answers.
    pub(crate) fn into_reply(
        self,
        names: &ToolNames,
        prefix: Fingerprint,
    ) -> Result<Reply, ModelError> {
        // Every request has input tokens, so a count of zero means that the server does not report usage.
        let usage = self.usage.filter(|usage| usage.all_input() > 0);
        let outcome = self
            .outcome
            .ok_or_else(|| broken("the stream ended before the reply did"))?;
        let mut finish = outcome.map_err(|mut error| {
            error.usage = usage;
            error
        })?;
        // Some servers label a call that ran out of tokens as complete.
        let is_unfinished = |call: &Block| {
            serde_json::from_str::<IgnoredAny>(&call.text).is_err_and(|e| e.is_eof())
        };
        if usage.is_some_and(|usage| usage.output >= self.max_output)
            && self
                .blocks
                .iter()
                .any(|block| block.kind == Kind::Call && is_unfinished(block))
        {
            finish = Finish::CutOff;
        }
        let parts = self.blocks.into_iter().filter_map(
            |Block {
                 kind,
                 text,
                 name,
                 opaque,
             }| {
                let opaque = (!opaque.is_null()).then(|| format!("{prefix}{opaque}"));
                Some(match kind {
                    Kind::Call => {
                        let arguments = if finish == Finish::CutOff {
                            text
                        } else {
                            normalize_arguments(text)
                        };
                        let mut call = Call::new(names.original(&name), arguments);
                        call.opaque = opaque;
                        Part::Call(call)
                    }
                    _ if text.is_empty() && opaque.is_none() => return None,
                    Kind::Text => Part::Text { text, opaque },
                    Kind::Reasoning => Part::Reasoning { text, opaque },
                })
            },
        );
        let mut reply = Reply::new(parts.collect());
        reply.finish = finish;
        reply.usage = usage;
        Ok(reply)
    }
}

pub(super) fn too_many_parts() -> ModelError {
    crate::failure::oversized(format!(
        "the reply has more than the limit of {MAX_PARTS} parts"
    ))
}

/// Arguments as text, whether they came as text or as JSON.
pub(super) fn as_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Turns empty arguments into `{}`, and decodes an object that was encoded as a JSON string.
fn normalize_arguments(arguments: String) -> String {
    if matches!(arguments.trim(), "" | "[]" | "\"\"") {
        return "{}".into();
    }
    let inner = serde_json::from_str::<String>(&arguments).ok();
    inner
        .filter(|inner| serde_json::from_str(inner).is_ok_and(|inner: Value| inner.is_object()))
        .unwrap_or(arguments)
}

/// Reads the usage of either OpenAI API. Their input count includes cached tokens.
pub(super) fn openai_usage(usage: &Value, draft: &mut Draft<'_>) -> Option<Usage> {
    let count = |paths: &[&str]| {
        paths
            .iter()
            .filter_map(|path| usage.pointer(path)?.as_u64())
            .max()
    };
    let input = count(&["/prompt_tokens", "/input_tokens"])?;
    let output = count(&["/completion_tokens", "/output_tokens"])?;
    let read = count(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cache_read_input_tokens",
        "/cached_tokens",
        "/num_cached_tokens",
    ]);
    let written = count(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_input_tokens",
        "/cache_creation_input_tokens",
    ]);
    let cache_read = read.unwrap_or(0);
    let cache_write = written.unwrap_or(0);
    // If the cached tokens exceed the input, the server counted them separately, as some gateways to Anthropic do.
    let input = input
        .checked_sub(cache_read.saturating_add(cache_write))
        .unwrap_or(input);
    let mut counts = Usage {
        input,
        cache_read,
        cache_write,
        output,
    };
    // Some servers count reasoning in the total alone.
    counts.output = output.max(
        count(&["/total_tokens"])
            .unwrap_or(0)
            .saturating_sub(counts.all_input()),
    );
    draft.cost = usage["cost"]
        .as_f64()
        .filter(|_| usage["is_byok"] != true)
        .map(Money::dollars);
    Some(counts)
}
