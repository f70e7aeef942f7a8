//! OpenAI Chat Completions, and the many servers that copy it.

use harness_core::{
    ToolSpec,
    model::{Effort, Finish, ModelError, ModelErrorKind, Part, Request, Usage},
};
use serde_json::{Value, json};

use super::{
    Api, AssistantTurn, Choice, Decoder, Draft, Preamble, Target, UserTurn, cache_key,
    calls::Calls,
    declaration,
    draft::{Kind, MAX_PARTS, openai_usage, too_many_parts},
    first, items, non_blank,
    step::{forces_call, set, set_for_openai},
    text,
    turn::{Piece, arguments_text, content, data_url},
    without_empty,
};
use crate::{failure::midstream, names::ToolNames, vendor::Vendor};

pub(crate) struct Chat;

impl Api for Chat {
    fn path(&self, _: &Target) -> (String, Option<&'static str>) {
        ("chat/completions".into(), None)
    }

    fn preamble(
        &self,
        target: &Target,
        instructions: &str,
        tools: &[ToolSpec],
        names: &ToolNames,
    ) -> Preamble {
        let tool =
            |tool| json!({"type": "function", "function": declaration(tool, names, "parameters")});
        let tools: Value = tools.iter().map(tool).collect();
        let first = non_blank(instructions).map(|text| json!({"role": "system", "content": text}));
        Preamble {
            fields: without_empty(json!({"model": target.name, "tools": tools})),
            list: "messages",
            first,
        }
    }

    fn encode_user(&self, target: &Target, turn: &UserTurn<'_>) -> Vec<Value> {
        let results = turn.results.iter();
        let mut messages: Vec<_> = results
            .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": result.text()}))
            .collect();
        let rest = turn.after_results();
        if !rest.is_empty() {
            // Mistral rejects a user's message straight after a tool's.
            if target.vendor == Vendor::Mistral && !messages.is_empty() {
                messages.push(json!({"role": "assistant", "content": "I have the results."}));
            }
            let content = content(&rest, |piece| match piece {
                Piece::Text(text) => json!({"type": "text", "text": text}),
                Piece::Image(image) => {
                    json!({"type": "image_url", "image_url": {"url": data_url(image)}})
                }
            });
            messages.push(json!({"role": "user", "content": content}));
        }
        messages
    }

    fn encode_assistant(&self, target: &Target, turn: &AssistantTurn<'_>) -> Vec<Value> {
        let calls = turn.reply.calls().map(|call| {
            let mut sent = turn
                .signed(&call.opaque)
                .filter(Value::is_object)
                .unwrap_or_default();
            sent["id"] = call.id.to_string().into();
            sent["type"] = "function".into();
            sent["function"] = json!({"name": turn.name(call), "arguments": arguments_text(call)});
            sent
        });
        let calls: Value = calls.collect();
        let mut message =
            json!({"role": "assistant", "content": turn.reply.joined_text(), "tool_calls": calls});
        // DeepSeek wants the field even where the reasoning was another model's.
        if target.vendor == Vendor::DeepSeek {
            message["reasoning_content"] = "".into();
        }
        for part in &turn.reply.parts {
            let Part::Reasoning {
                text,
                opaque: opaque @ Some(_),
            } = part
            else {
                continue;
            };
            // Unsigned reasoning is sent back in the field that it came in, to the same model only.
            match turn.own(opaque) {
                Some(Value::String(field)) => message[field] = text.as_str().into(),
                _ => message["reasoning_details"] = turn.signed(opaque).unwrap_or_default(),
            }
        }
        vec![without_empty(message)]
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        // Some servers ignore the newer name, and with it the limit. OpenAI's reasoning models reject the older.
        let limit = if target.is_openai() {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let format = target
            .openai_format(request)
            .map(|format| match target.vendor {
                Vendor::DeepSeek | Vendor::Groq => json!({"type": "json_object"}),
                _ => json!({"type": "json_schema", "json_schema": format}),
            });
        let marks_cache = target.vendor == Vendor::OpenRouter && target.name.contains("claude");
        without_empty(json!({
            "stream": true,
            "stream_options": (target.vendor != Vendor::Mistral).then(|| json!({"include_usage": true})),
            limit: request.max_output,
            "response_format": format,
            "prompt_cache_key": cache_key(request).filter(|_| target.is_openai() || target.vendor == Vendor::Mistral),
            "cache_control": marks_cache.then(|| json!({"type": "ephemeral"})),
        }))
    }

    fn apply_step(
        &self,
        target: &Target,
        request: &Request<'_>,
        choice: Option<Choice>,
        options: &mut Value,
    ) {
        let choice = choice
            .map(|choice| choice.for_openai(|kind, fields| json!({"type": kind, kind: fields})));
        set(options, &["tool_choice"], choice);
        let effort: &[_] = if target.vendor == Vendor::OpenRouter {
            &["reasoning", "effort"]
        } else {
            &["reasoning_effort"]
        };
        set_for_openai(options, target, request, effort);
        match target.vendor {
            // Mistral has only these two levels.
            Vendor::Mistral => {
                set(
                    options,
                    effort,
                    request.effort.map(|it| {
                        if it == Effort::Minimal {
                            "none"
                        } else {
                            "high"
                        }
                    }),
                );
            }
            // DeepSeek thinks by default, and rejects a forced call while it does.
            Vendor::DeepSeek if forces_call(request) => {
                options["thinking"] = json!({"type": "disabled"})
            }
            _ => {}
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Chunks>::default()
    }
}

#[derive(Default)]
struct Chunks {
    text: Option<usize>,
    reasoning: Option<usize>,
    details: Vec<Value>,
    calls: Calls,
    refusal: String,
    /// A running total. It is final only if the stream was read to its end.
    usage: Option<Usage>,
}

impl Decoder for Chunks {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let choice = first(&event["choices"]);
        if !choice["error"].is_null() {
            return Err(midstream(choice));
        }
        self.delta(
            choice
                .get("delta")
                .filter(|delta| !delta.is_null())
                .unwrap_or(&choice["message"]),
            draft,
        )?;
        match text(&choice["finish_reason"]) {
            "" => {}
            _ if !self.refusal.is_empty() => draft.fail(ModelErrorKind::Refusal, &self.refusal),
            "content_filter" | "sensitive" => {
                draft.fail(ModelErrorKind::Refusal, "a content filter ended the reply")
            }
            why @ ("error" | "abort" | "network_error" | "insufficient_system_resource") => {
                draft.fail(
                    ModelErrorKind::Overloaded,
                    format!("the reply ended with `{why}`"),
                );
            }
            "length" | "model_length" | "max_tokens" => draft.outcome = Some(Ok(Finish::CutOff)),
            _ => drop(draft.outcome.get_or_insert(Ok(Finish::Complete))),
        }
        let positions = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]];
        if let Some(usage) = positions
            .into_iter()
            .find(|usage| usage.is_object())
            .and_then(|it| openai_usage(it, draft))
        {
            *if draft.outcome.is_some() {
                &mut draft.usage
            } else {
                &mut self.usage
            } = Some(usage);
        }
        Ok(())
    }

    fn end(self: Box<Self>, draft: &mut Draft<'_>) {
        draft.usage = draft.usage.or(self.usage.filter(|_| draft.closed));
        if let Some(at) = self.reasoning.filter(|_| !self.details.is_empty()) {
            draft.blocks[at].opaque = self.details.into();
        }
    }
}

impl Chunks {
    fn delta(&mut self, delta: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if let Some(field) = ["reasoning_content", "reasoning"]
            .into_iter()
            .find(|field| !text(&delta[field]).is_empty())
        {
            let at = write(
                &mut self.reasoning,
                Kind::Reasoning,
                text(&delta[field]),
                draft,
            )?;
            draft.blocks[at].opaque = field.into();
        }
        for detail in items(&delta["reasoning_details"]) {
            write(&mut self.reasoning, Kind::Reasoning, "", draft)?;
            self.detail(detail)?;
        }
        let content = &delta["content"];
        // Mistral sends a list of typed pieces when its model reasons.
        for piece in items(content).iter().chain([content]) {
            for thought in items(&piece["thinking"]) {
                write(
                    &mut self.reasoning,
                    Kind::Reasoning,
                    text(&thought["text"]),
                    draft,
                )?;
            }
            if let Some(words) = piece
                .as_str()
                .or(piece["text"].as_str())
                .filter(|words| !words.is_empty())
            {
                write(&mut self.text, Kind::Text, words, draft)?;
            }
        }
        self.refusal.push_str(text(&delta["refusal"]));
        let legacy = delta.get("function_call").filter(|call| call.is_object());
        items(&delta["tool_calls"])
            .iter()
            .chain(legacy)
            .try_for_each(|call| self.calls.add(call, draft))
    }

    /// OpenRouter streams each reasoning block in pieces, and needs it sent back in one piece.
    fn detail(&mut self, piece: &Value) -> Result<(), ModelError> {
        let continues = |block: &&mut Value| {
            let is_sealed = !text(&block["signature"]).is_empty() || !block["data"].is_null();
            !is_sealed && block["type"] == piece["type"] && block["index"] == piece["index"]
        };
        let Some(Value::Object(block)) = self.details.last_mut().filter(continues) else {
            self.details.push(piece.clone());
            return if self.details.len() > MAX_PARTS {
                Err(too_many_parts())
            } else {
                Ok(())
            };
        };
        for (field, value) in piece
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            match (field.as_str(), block.entry(field).or_insert(Value::Null)) {
                ("text" | "summary", Value::String(so_far)) => so_far.push_str(text(value)),
                (_, old) => *old = value.clone(),
            }
        }
        Ok(())
    }
}

/// Appends to the reply's only block of this kind, which is opened on first use.
fn write(
    place: &mut Option<usize>,
    kind: Kind,
    piece: &str,
    draft: &mut Draft<'_>,
) -> Result<usize, ModelError> {
    let at = *place.insert(place.map_or_else(|| draft.open(kind), Ok)?);
    draft.write(at, piece);
    Ok(at)
}
