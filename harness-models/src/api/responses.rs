//! OpenAI Responses, with nothing stored at the provider.

use std::collections::HashMap;

use harness_core::{
    ToolSpec,
    model::{Finish, ModelError, ModelErrorKind, Part, Request},
};
use serde_json::{Value, json};

use super::{
    Api, AssistantTurn, Choice, Decoder, Draft, Preamble, Target, UserTurn, cache_key, declaration,
    draft::{Kind, as_text, openai_usage},
    items, non_blank,
    step::{set, set_for_openai},
    text,
    turn::{Piece, arguments_text, content, data_url},
    without_empty,
};
use crate::{failure::midstream, names::ToolNames, vendor::Vendor};

pub(crate) struct Responses;

impl Api for Responses {
    fn path(&self, _: &Target) -> (String, Option<&'static str>) {
        ("responses".into(), None)
    }

    fn preamble(
        &self,
        target: &Target,
        instructions: &str,
        tools: &[ToolSpec],
        names: &ToolNames,
    ) -> Preamble {
        let tools = tools.iter().map(|tool| {
            let mut tool = tagged("function", declaration(tool, names, "parameters"));
            // Strict is the default here, and would make every optional argument required.
            tool["strict"] = false.into();
            tool
        });
        let tools: Value = tools.collect();
        let fields =
            json!({"model": target.name, "instructions": non_blank(instructions), "tools": tools});
        Preamble {
            fields: without_empty(fields),
            list: "input",
            first: None,
        }
    }

    fn encode_user(&self, _: &Target, turn: &UserTurn<'_>) -> Vec<Value> {
        let encode = |piece: &Piece<'_>| match piece {
            Piece::Text(text) => json!({"type": "input_text", "text": text}),
            Piece::Image(image) => {
                json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
            }
        };
        let results = turn.results.iter().map(|result| {
            json!({"type": "function_call_output", "call_id": result.id, "output": content(&result.pieces, encode)})
        });
        let user = (!turn.user.is_empty())
            .then(|| json!({"role": "user", "content": content(&turn.user, encode)}));
        results.chain(user).collect()
    }

    fn encode_assistant(&self, _: &Target, turn: &AssistantTurn<'_>) -> Vec<Value> {
        let is_kept = |part: &Part| matches!(part, Part::Reasoning { opaque, .. } if turn.signed(opaque).is_some());
        // The API rejects an item id without its reasoning item, and a reasoning item without the ids that follow it.
        let has_reasoning = turn.parts().iter().any(is_kept);
        let id = |opaque| {
            turn.signed(opaque)
                .filter(|_| has_reasoning)
                .map(|kept| kept["id"].clone())
        };
        let items = turn.parts().iter().filter_map(|part| match part {
            Part::Reasoning { opaque, .. } => turn.signed(opaque),
            Part::Text { text, .. } if non_blank(text).is_none() && !has_reasoning => None,
            Part::Text { text, opaque } => {
                let mut message = match id(opaque).filter(Value::is_string) {
                    Some(id) => {
                        let content =
                            json!([{"type": "output_text", "text": text, "annotations": []}]);
                        json!({"id": id, "status": "completed", "content": content})
                    }
                    None => json!({"content": text}),
                };
                message["type"] = "message".into();
                message["role"] = "assistant".into();
                message["phase"] = turn.own(opaque).map(|kept| kept["phase"].clone()).into();
                Some(without_empty(message))
            }
            Part::Call(call) => Some(without_empty(json!({
                "type": "function_call",
                "id": id(&call.opaque),
                "call_id": call.id.to_string(),
                "name": turn.name(call),
                "arguments": arguments_text(call),
            }))),
        });
        items.collect()
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let format = target
            .openai_format(request)
            .map(|format| json!({"format": tagged("json_schema", format)}));
        without_empty(json!({
            "stream": true,
            "store": false,
            "include": target.can_reason().then_some(["reasoning.encrypted_content"]),
            "max_output_tokens": request.max_output,
            "text": format,
            "prompt_cache_key": cache_key(request).filter(|_| target.is_openai() || target.vendor == Vendor::Xai),
        }))
    }

    fn apply_step(
        &self,
        target: &Target,
        request: &Request<'_>,
        choice: Option<Choice>,
        options: &mut Value,
    ) {
        set(
            options,
            &["tool_choice"],
            choice.map(|choice| choice.for_openai(tagged)),
        );
        set_for_openai(options, target, request, &["reasoning", "effort"]);
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Events>::default()
    }
}

/// This API puts an object's type among its fields.
fn tagged(kind: &str, mut fields: Value) -> Value {
    fields["type"] = kind.into();
    fields
}

/// Deltas are streamed as they arrive. The reply is built from the completed items, since some servers do not say which
/// item a delta belongs to.
#[derive(Default)]
struct Events {
    done: Vec<Value>,
    /// Maps a call's item id to its position in the draft.
    calls: HashMap<String, usize>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let kind = match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" => Kind::Text,
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                Kind::Reasoning
            }
            "function_call_arguments.delta" => Kind::Call,
            "output_item.added" if event["item"]["type"] == "function_call" => {
                let at = draft.open(Kind::Call)?;
                draft.blocks[at].name = text(&event["item"]["name"]).into();
                self.calls.insert(text(&event["item"]["id"]).into(), at);
                return Ok(());
            }
            "output_item.done" => {
                self.done.push(event["item"].clone());
                return Ok(());
            }
            "completed" | "incomplete" | "failed" | "done" => {
                return self.finish(&event["response"], event, draft);
            }
            "" if event["object"] == "response" => return self.finish(event, event, draft),
            _ => return Ok(()),
        };
        let last = draft
            .blocks
            .len()
            .checked_sub(1)
            .filter(|at| draft.blocks[*at].kind == kind);
        let call = self
            .calls
            .get(text(&event["item_id"]))
            .filter(|_| kind == Kind::Call);
        let at = call
            .copied()
            .or(last)
            .map_or_else(|| draft.open(kind), Ok)?;
        draft.write(at, text(&event["delta"]));
        Ok(())
    }
}

impl Events {
    fn finish(
        &mut self,
        response: &Value,
        event: &Value,
        draft: &mut Draft<'_>,
    ) -> Result<(), ModelError> {
        draft.closed = true;
        draft.usage = openai_usage(&response["usage"], draft);
        let is =
            |status: &str| response["status"] == status || text(&event["type"]).ends_with(status);
        let is_spent = draft
            .usage
            .is_some_and(|usage| usage.output == draft.max_output);
        draft.outcome = Some(match text(&response["incomplete_details"]["reason"]) {
            _ if is("failed") || is("cancelled") => {
                Err(midstream(&json!({"error": response["error"]})))
            }
            "content_filter" => Err(ModelError::new(
                ModelErrorKind::Refusal,
                "a content filter ended the reply",
            )),
            // llama.cpp marks every reply as completed, even one that ran out of tokens.
            _ if is("incomplete") || (is_spent && response.get("incomplete_details").is_none()) => {
                Ok(Finish::CutOff)
            }
            _ => Ok(Finish::Complete),
        });
        let listed = items(&response["output"]);
        let output = if listed.len() > self.done.len() {
            listed
        } else {
            &self.done
        };
        if output.is_empty() {
            return Ok(());
        }
        let streamed = std::mem::take(&mut draft.blocks);
        let was_shown = streamed.iter().any(|block| block.kind != Kind::Call);
        let mut calls = streamed
            .into_iter()
            .filter(|block| block.kind == Kind::Call && !block.name.is_empty());
        for item in output {
            let words = |field: &str, gap| {
                items(&item[field])
                    .iter()
                    .map(|it| text(&it["text"]))
                    .collect::<Vec<_>>()
                    .join(gap)
            };
            let ids = || {
                Some(without_empty(
                    json!({"id": item["id"], "phase": item["phase"]}),
                ))
                .filter(|ids| *ids != json!({}))
            };
            let (kind, whole, opaque) = match text(&item["type"]) {
                "message" => (Kind::Text, words("content", ""), ids()),
                "function_call" => {
                    let whole = as_text(&item["arguments"]);
                    let pieces = calls.next().map(|call| call.text);
                    (
                        Kind::Call,
                        pieces.filter(|_| whole.is_empty()).unwrap_or(whole),
                        ids(),
                    )
                }
                "reasoning" => (
                    Kind::Reasoning,
                    words("summary", "\n\n") + &words("content", "\n\n"),
                    replayable(item),
                ),
                _ => continue,
            };
            if let Some(refusal) = items(&item["content"])
                .iter()
                .find_map(|part| part["refusal"].as_str())
            {
                draft.fail(ModelErrorKind::Refusal, refusal);
            }
            if kind == Kind::Call
                && item["status"] == "incomplete"
                && matches!(draft.outcome, Some(Ok(_)))
            {
                draft.outcome = Some(Ok(Finish::CutOff));
            }
            let at = draft.open(kind)?;
            if !was_shown {
                draft.write(at, &whole);
            }
            let block = &mut draft.blocks[at];
            block.text = whole;
            block.name = text(&item["name"]).into();
            block.opaque = opaque.into();
        }
        draft.blocks.extend(calls);
        Ok(())
    }
}

/// The reasoning item, if it can be sent back. One with only an id cannot, since nothing is stored at the provider.
fn replayable(item: &Value) -> Option<Value> {
    let mut item = item
        .as_object()
        .filter(|_| {
            !text(&item["encrypted_content"]).is_empty() || !items(&item["content"]).is_empty()
        })?
        .clone();
    item.remove("status");
    Some(item.into())
}
