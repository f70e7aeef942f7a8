//! Scripted replies, written as each API streams them.

use harness_core::{Value, json, model::Usage};

use crate::server::Answer;

#[derive(Clone, Default)]
pub struct Turn {
    /// Its text and signature.
    pub reasoning: Option<(String, String)>,
    pub text: String,
    /// Names and arguments.
    pub calls: Vec<(String, String)>,
    pub cut_off: bool,
    pub usage: Option<Usage>,
}

impl Turn {
    pub fn text(text: &str) -> Self {
        Self {
            text: text.into(),
            usage: Some(Usage {
                input: 10,
                output: 5,
                ..Usage::default()
            }),
            ..Self::default()
        }
    }

    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::text("").and_call(name, arguments)
    }

    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    pub fn signed(self, signature: &str) -> Self {
        Self {
            reasoning: Some((" Let me\nthink… ".into(), signature.into())),
            ..self
        }
    }

    pub fn answer(&self, api: &str) -> Answer {
        Answer::events(self.events(api))
    }

    pub fn events(&self, api: &str) -> Vec<Value> {
        match api {
            "openai-chat" => self.chat(),
            "openai-responses" => self.responses(),
            "anthropic" => self.anthropic(),
            _ => self.gemini(),
        }
    }

    fn chat(&self) -> Vec<Value> {
        let thoughts = self.reasoning.iter().flat_map(|(text, signature)| {
            let details =
                |field: &str, value| json!([{"type": "reasoning.text", "index": 0, field: value}]);
            let pieces = halves(text)
                .map(|it| json!({"reasoning": it, "reasoning_details": details("text", it)}));
            pieces
                .into_iter()
                .chain([json!({"reasoning_details": details("signature", signature)})])
        });
        let calls = self.calls.iter().enumerate().flat_map(|(index, (name, arguments))| {
            let [first, second] = halves(arguments);
            [
                json!({"tool_calls": [{"index": index, "id": format!("id{index}"), "function": {"name": name, "arguments": first}}]}),
                json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}),
            ]
        });
        let deltas = thoughts
            .chain(halves(&self.text).map(|piece| json!({"content": piece})))
            .chain(calls);
        let usage = self
            .usage
            .map(|usage| openai_usage(usage, "prompt", "completion"));
        let end = json!({"choices": [{"finish_reason": if self.cut_off { "length" } else { "stop" }}], "usage": usage});
        deltas
            .map(|delta| json!({"choices": [{"delta": delta}]}))
            .chain([end])
            .collect()
    }

    fn responses(&self) -> Vec<Value> {
        let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
        let mut item = |kind: &str, text: &str, item: Value| {
            events.extend(
                halves(text)
                    .map(|it| json!({"type": format!("response.{kind}.delta"), "delta": it})),
            );
            events.push(json!({"type": "response.output_item.done", "item": item}));
        };
        if let Some((text, signature)) = &self.reasoning {
            let summary = json!([{"type": "summary_text", "text": text}]);
            let whole = json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature});
            item("reasoning_summary_text", text, whole);
        }
        if !self.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.text}]);
            item(
                "output_text",
                &self.text,
                json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": content}),
            );
        }
        for (name, text) in &self.calls {
            item(
                "function_call_arguments",
                text,
                json!({"type": "function_call", "id": "fc_1", "name": name, "arguments": text}),
            );
        }
        let status = if self.cut_off {
            "incomplete"
        } else {
            "completed"
        };
        let usage = self
            .usage
            .map(|usage| openai_usage(usage, "input", "output"));
        let response = json!({"status": status, "usage": usage, "incomplete_details": null});
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        events
    }

    fn anthropic(&self) -> Vec<Value> {
        let usage = self.usage.map(|Usage { input, cache_read, cache_write, .. }| {
            json!({"input_tokens": input, "cache_read_input_tokens": cache_read, "cache_creation_input_tokens": cache_write, "output_tokens": 1})
        });
        let pieces = |field: &str, text| halves(text).map(|piece| json!({field: piece})).to_vec();
        let thoughts = self.reasoning.iter().map(|(text, signature)| {
            (
                json!({"type": "thinking"}),
                [pieces("thinking", text), pieces("signature", signature)].concat(),
            )
        });
        let calls = self.calls.iter().map(|(name, arguments)| {
            (
                json!({"type": "tool_use", "name": name, "input": {}}),
                pieces("partial_json", arguments),
            )
        });
        let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
        let blocks = thoughts
            .chain([(json!({"type": "text"}), pieces("text", &self.text))])
            .chain(calls);
        for (index, (block, deltas)) in blocks.enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            events.extend(
                deltas
                    .iter()
                    .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
            );
        }
        let why = if self.cut_off {
            "max_tokens"
        } else {
            "end_turn"
        };
        let output = self.usage.map(|it| it.output);
        events
            .push(json!({"type": "message_delta", "delta": {"stop_reason": why}, "usage": {"output_tokens": output}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn gemini(&self) -> Vec<Value> {
        let mut parts = halves(&self.text)
            .map(|piece| json!({"text": piece}))
            .to_vec();
        parts.extend(self.calls.iter().map(|(name, arguments)| {
            json!({"functionCall": {"name": name, "args": serde_json::from_str(arguments).unwrap_or(json!(arguments))}})
        }));
        if let Some((text, signature)) = &self.reasoning {
            parts[if self.calls.is_empty() { 1 } else { 2 }]["thoughtSignature"] = json!(signature);
            parts.insert(0, json!({"text": text, "thought": true}));
        }
        let usage = |output: fn(u64) -> u64| {
            self.usage.map(|it| {
                let all = it.all_input();
                let read = it.cache_read;
                let output = output(it.output);
                json!({"promptTokenCount": all, "cachedContentTokenCount": read, "candidatesTokenCount": output - output / 2, "thoughtsTokenCount": output / 2})
            })
        };
        let why = if self.cut_off { "MAX_TOKENS" } else { "STOP" };
        let chunks =
            parts.iter().map(|it| json!({"candidates": [{"content": {"parts": [it]}}], "usageMetadata": usage(|_| 1)}));
        chunks
            .chain([
                json!({"candidates": [{"finishReason": why}], "usageMetadata": usage(|all| all)}),
            ])
            .collect()
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn openai_usage(usage: Usage, input: &str, output: &str) -> Value {
    json!({
        format!("{input}_tokens"): usage.all_input(),
        format!("{input}_tokens_details"): {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        format!("{output}_tokens"): usage.output,
    })
}
