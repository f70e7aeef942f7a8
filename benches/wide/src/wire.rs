//! A reply as each API streams it.

use harness_core::{
    Value, json,
    model::{Part, Reply},
};

/// The events of a reply in ASCII, with `bytes` of its text or arguments in each.
pub fn events(api: &str, reply: &Reply, bytes: usize) -> Vec<Value> {
    let mut events = Vec::new();
    for (index, part) in reply.parts.iter().enumerate() {
        let (tool, whole) = match part {
            Part::Call(call) => (Some(&*call.name), &call.arguments),
            Part::Text { text, .. } | Part::Reasoning { text, .. } => (None, text),
        };
        let (id, pieces) = (
            format!("item_{index}"),
            whole.as_bytes().chunks(bytes).map(String::from_utf8_lossy),
        );
        match (api, tool) {
            ("openai-chat", _) => {
                let delta =
                    |delta| json!({"id": "chatcmpl-1", "choices": [{"index": 0, "delta": delta}]});
                let call = |id, function| {
                    delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
                };
                events.extend(tool.map(|name| call(Some(&id), json!({"name": name}))));
                events.extend(pieces.map(|piece| match tool {
                    Some(_) => call(None, json!({"arguments": piece})),
                    None => delta(json!({"content": piece})),
                }));
            }
            ("openai-responses", _) => {
                let call = |text| json!({"type": "function_call", "id": id, "name": tool, "arguments": text});
                let (kind, item) = match tool {
                    Some(_) => (
                        "response.function_call_arguments.delta",
                        call(whole.as_str()),
                    ),
                    None => (
                        "response.output_text.delta",
                        json!({"type": "message", "content": [{"text": whole}]}),
                    ),
                };
                events.extend(
                    tool.map(|_| json!({"type": "response.output_item.added", "item": call("")})),
                );
                events.extend(
                    pieces.map(|piece| json!({"type": kind, "item_id": id, "delta": piece})),
                );
                events.push(json!({"type": "response.output_item.done", "item": item}));
            }
            ("anthropic", _) => {
                let (block, kind, field) = match tool {
                    Some(name) => (
                        json!({"type": "tool_use", "name": name}),
                        "input_json_delta",
                        "partial_json",
                    ),
                    None => (json!({"type": "text"}), "text_delta", "text"),
                };
                events.push(
                    json!({"type": "content_block_start", "index": index, "content_block": block}),
                );
                let deltas = pieces.map(|piece| json!({"type": kind, field: piece}));
                events.extend(
                    deltas.map(
                        |it| json!({"type": "content_block_delta", "index": index, "delta": it}),
                    ),
                );
            }
            // Gemini sends a call whole.
            (_, Some(name)) => {
                let call =
                    json!({"name": name, "args": whole.parse::<Value>().unwrap_or_default()});
                events.push(
                    json!({"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}),
                );
            }
            (_, None) => events.extend(
                pieces.map(|it| json!({"candidates": [{"content": {"parts": [{"text": it}]}}]})),
            ),
        }
    }
    events.extend(match api {
        "openai-chat" => vec![json!({"choices": [{"finish_reason": "stop"}]})],
        "openai-responses" => {
            vec![json!({"type": "response.completed", "response": {"status": "completed"}})]
        }
        "anthropic" => {
            vec![
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
                json!({"type": "message_stop"}),
            ]
        }
        _ => vec![json!({"candidates": [{"finishReason": "STOP"}]})],
    });
    events
}
