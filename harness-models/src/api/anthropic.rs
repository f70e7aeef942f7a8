//! Anthropic Messages.

use std::collections::HashMap;

use harness_core::{
    ToolSpec,
    model::{Finish, ModelError, ModelErrorKind, Part, Request, Usage},
};
use serde_json::{Value, json};

use super::{
    Api, AssistantTurn, Choice, Decoder, Draft, Preamble, Target, UserTurn, bearer, declaration,
    draft::{Kind, as_text},
    items, non_blank,
    step::{effort_level, forces_call, remove, set, set_sampling},
    text,
    turn::{Piece, arguments, content},
    without_empty,
};
use crate::{names::ToolNames, schema};

const VERSION: &str = "2026-10-21";
const MIN_THINKING_TOKENS: u64 = 1024;
const WITHOUT_SCHEMAS: [&str; 6] = [
    "claude-3",
    "claude-opus-4-0",
    "claude-opus-4-1",
    "claude-opus-4-2025",
    "claude-sonnet-4-0",
    "claude-sonnet-4-2025",
];
/// These have structured output, and reject `effort` as the older models do.
const WITHOUT_EFFORT: [&str; 2] = ["claude-sonnet-4-5", "claude-haiku-4-5"];

pub(crate) struct Anthropic;

impl Api for Anthropic {
    fn path(&self, _: &Target) -> (String, Option<&'static str>) {
        ("messages".into(), None)
    }

    fn headers(&self, target: &Target, key: Option<&str>) -> Vec<(&'static str, String)> {
        // Servers that copy this API may know only the older header.
        let older = key
            .filter(|_| !target.official)
            .map(|key| ("x-api-key", key.into()));
        [
            Some(("anthropic-version", VERSION.into())),
            key.map(bearer),
            older,
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn has_allow_list(&self, _: &Target) -> bool {
        false
    }

    fn preamble(
        &self,
        target: &Target,
        instructions: &str,
        tools: &[ToolSpec],
        names: &ToolNames,
    ) -> Preamble {
        let tools: Value = tools
            .iter()
            .map(|tool| declaration(tool, names, "input_schema"))
            .collect();
        // This cache breakpoint lets runs share the tools and instructions. The one in `options` caches the
        // conversation.
        let system = non_blank(instructions)
            .map(|text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": target.cache_ttl}}]));
        let fields = without_empty(json!({"model": target.name, "system": system, "tools": tools}));
        Preamble {
            fields,
            list: "messages",
            first: None,
        }
    }

    fn encode_user(&self, _: &Target, turn: &UserTurn<'_>) -> Vec<Value> {
        let results = turn.results.iter().map(|result| {
            let content = content(&result.pieces, block);
            let is_error = result.is_error.then_some(true);
            without_empty(
                json!({"type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": is_error}),
            )
        });
        vec![
            json!({"role": "user", "content": results.chain(turn.user.iter().map(block)).collect::<Value>()}),
        ]
    }

    fn encode_assistant(&self, _: &Target, turn: &AssistantTurn<'_>) -> Vec<Value> {
        let blocks = turn.parts().iter().filter_map(|part| match part {
            Part::Text { text, .. } => non_blank(text).map(|text| json!({"type": "text", "text": text})),
            Part::Reasoning { text, opaque } => turn.signed(opaque).map(|kept| match kept {
                Value::String(signature) => json!({"type": "thinking", "thinking": text, "signature": signature}),
                redacted => redacted,
            }),
            Part::Call(call) => {
                Some(json!({"type": "tool_use", "id": call.id.to_string(), "name": turn.name(call), "input": arguments(call)}))
            }
        });
        vec![json!({"role": "assistant", "content": blocks.collect::<Value>()})]
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let has_schemas = !target.is_one_of(&WITHOUT_SCHEMAS);
        let usable = has_schemas && (request.tools.is_empty() || target.name.contains("claude"));
        let schema = request
            .answer_schema
            .filter(|_| usable)
            .and_then(schema::closed);
        without_empty(json!({
            "stream": true,
            "max_tokens": request.max_output,
            "cache_control": {"type": "ephemeral"},
            "output_config": schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
        }))
    }

    fn apply_step(
        &self,
        target: &Target,
        request: &Request<'_>,
        choice: Option<Choice>,
        options: &mut Value,
    ) {
        let choice = choice.map(|choice| match choice {
            Choice::None => json!({"type": "none"}),
            Choice::Tool(name) => json!({"type": "tool", "name": name}),
            Choice::Any { .. } => json!({"type": "any"}),
        });
        set(options, &["tool_choice"], choice);
        if !target.is_one_of(&WITHOUT_SCHEMAS) && !target.is_one_of(&WITHOUT_EFFORT) {
            set(options, &["output_config", "effort"], effort_level(request));
        }
        // This version of the API has no sampling parameters. Other servers that speak it still take them.
        if !target.name.contains("claude") {
            set_sampling(options, request);
        }
        // A request that both forces a call and turns thinking on is rejected.
        if forces_call(request) {
            remove(options, "thinking");
        }
        // A limit can lower `max_tokens`, and the thinking budget must stay below it.
        let max_tokens = options["max_tokens"].as_u64().unwrap_or_default();
        if options["thinking"]["budget_tokens"]
            .as_u64()
            .is_some_and(|budget| budget >= max_tokens)
        {
            if max_tokens > MIN_THINKING_TOKENS {
                options["thinking"]["budget_tokens"] =
                    (max_tokens / 2).max(MIN_THINKING_TOKENS).into();
            } else {
                options["thinking"] = json!({"type": "disabled"});
            }
        }
    }

    fn charges_cache_writes(&self) -> bool {
        true
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Events>::default()
    }
}

fn block(piece: &Piece<'_>) -> Value {
    match piece {
        Piece::Text(text) => json!({"type": "text", "text": text}),
        Piece::Image(image) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
        }
    }
}

#[derive(Default)]
struct Events {
    /// Maps the stream's block index to the block's position in the draft.
    positions: HashMap<Option<u64>, usize>,
    /// Arguments that came in a call's start event. They are used if no others are streamed.
    inputs: Vec<(usize, String)>,
    usage: Usage,
    stop: Value,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let index = event["index"].as_u64();
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(index, &event["content_block"], draft)?,
            "content_block_delta" => {
                let Some(&at) = self.positions.get(&index) else {
                    return Ok(());
                };
                draft.write(
                    at,
                    ["text", "thinking", "partial_json"]
                        .iter()
                        .find_map(|it| delta[it].as_str())
                        .unwrap_or(""),
                );
                if let Value::String(signature) = &mut draft.blocks[at].opaque {
                    signature.push_str(text(&delta["signature"]));
                }
            }
            "message_delta" => self.report(delta, &event["usage"], draft),
            "message_stop" => self.stop(draft),
            "message" => {
                items(&event["content"])
                    .iter()
                    .try_for_each(|block| self.start(None, block, draft))?;
                self.report(event, &event["usage"], draft);
                self.stop(draft);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn start(
        &mut self,
        index: Option<u64>,
        block: &Value,
        draft: &mut Draft<'_>,
    ) -> Result<(), ModelError> {
        let (kind, first, opaque) = match text(&block["type"]) {
            "text" => (Kind::Text, text(&block["text"]), Value::Null),
            "thinking" => (
                Kind::Reasoning,
                text(&block["thinking"]),
                text(&block["signature"]).into(),
            ),
            "redacted_thinking" => (Kind::Reasoning, "", block.clone()),
            "tool_use" => (Kind::Call, "", Value::Null),
            _ => {
                self.positions.remove(&index);
                return Ok(());
            }
        };
        let at = draft.open(kind)?;
        self.positions.insert(index, at);
        draft.write(at, first);
        draft.blocks[at].name = text(&block["name"]).into();
        draft.blocks[at].opaque = opaque;
        self.inputs
            .extend(block.get("input").map(|input| (at, as_text(input))));
        Ok(())
    }

    /// Each count is a running total.
    fn count(&mut self, reported: &Value) {
        let Usage {
            input,
            cache_read,
            cache_write,
            output,
        } = &mut self.usage;
        let fields = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        ];
        for (count, field) in [input, cache_read, cache_write, output]
            .into_iter()
            .zip(fields)
        {
            *count = reported[field].as_u64().unwrap_or(*count);
        }
    }

    fn report(&mut self, stop: &Value, usage: &Value, draft: &mut Draft<'_>) {
        self.count(usage);
        if usage["output_tokens"].is_u64() {
            draft.usage = Some(self.usage);
        }
        if stop["stop_reason"].is_string() {
            self.stop = stop.clone();
        }
    }

    fn stop(&mut self, draft: &mut Draft<'_>) {
        draft.closed = true;
        match text(&self.stop["stop_reason"]) {
            "" => {}
            "refusal" => {
                let why = self.stop["stop_details"]["explanation"].as_str();
                draft.fail(
                    ModelErrorKind::Refusal,
                    why.unwrap_or("the model declined to answer"),
                );
            }
            "schema_enforcement_failed" => {
                draft.fail(ModelErrorKind::BrokenStream, "the reply broke its schema")
            }
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => {
                draft.outcome = Some(Ok(Finish::CutOff))
            }
            _ => {
                draft.outcome = Some(Ok(Finish::Complete));
                for (at, input) in self.inputs.drain(..) {
                    if draft.blocks[at].text.is_empty() {
                        draft.blocks[at].text = input;
                    }
                }
            }
        }
    }
}
