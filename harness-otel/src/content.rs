//! Messages in the form that the GenAI conventions give them. Images are left out.

use std::collections::VecDeque;

use harness_core::{
    journal::Event,
    model::{Finish, Part, Reply},
    text::shorten,
};
use serde_json::{Value, json};

const MAX_BYTES: usize = 16 * 1024;
const MAX_MESSAGES: usize = 32;

/// The messages since the model's last reply. Sending the whole conversation with each request would make a late step
/// cost more than an early one.
#[derive(Default)]
pub(crate) struct NewMessages {
    pub instructions: Option<String>,
    messages: VecDeque<Value>,
}

impl NewMessages {
    pub(crate) fn observe(&mut self, event: &Event) {
        match event {
            Event::Configured(setup) => {
                self.instructions = Some(json!([text(&setup.instructions)]).to_string())
            }
            Event::Shown(excerpts) => excerpts
                .iter()
                .for_each(|excerpt| self.add("user", text(&excerpt.text))),
            Event::TaskSent(content) => self.add("user", text(&content.text)),
            Event::EnvironmentShown { text: said, .. }
            | Event::BudgetShown { text: said, .. }
            | Event::FeedbackSent { text: said, .. }
            | Event::Undone { text: said, .. } => self.add("user", text(said)),
            Event::Received { mail, .. } => {
                if let Some(message) = mail.message() {
                    self.add("user", text(&message.text));
                }
            }
            Event::CallFinished(end) => {
                let id = end.call.to_string();
                let response = clip(&end.content.text);
                self.add(
                    "tool",
                    json!({"type": "tool_call_response", "id": id, "response": response}),
                );
            }
            Event::Replied { .. } => *self = Self::default(),
            _ => {}
        }
    }

    fn add(&mut self, role: &str, part: Value) {
        if self.messages.len() == MAX_MESSAGES {
            self.messages.pop_front();
        }
        self.messages
            .push_back(json!({"role": role, "parts": [part]}));
    }

    pub(crate) fn messages(&self) -> String {
        json!(self.messages).to_string()
    }
}

pub(crate) fn clip(text: &str) -> String {
    shorten(text, MAX_BYTES).into()
}

fn text(content: &str) -> Value {
    json!({"type": "text", "content": clip(content)})
}

pub(crate) fn objective(objective: &str) -> String {
    json!([{"role": "user", "parts": [text(objective)]}]).to_string()
}

pub(crate) fn reply(reply: &Reply) -> String {
    let parts = reply.parts.iter().take(MAX_MESSAGES).map(|part| match part {
        Part::Text { text: said, .. } => text(said),
        Part::Reasoning { text, .. } => json!({"type": "reasoning", "content": clip(text)}),
        Part::Call(call) => {
            let written = clip(&call.arguments);
            let arguments = serde_json::from_str(&written).unwrap_or(Value::String(written));
            json!({"type": "tool_call", "id": call.id.to_string(), "name": clip(&call.name), "arguments": arguments})
        }
    });
    json!([{"role": "assistant", "parts": parts.collect::<Value>(), "finish_reason": finish_reason(reply)}]).to_string()
}

pub(crate) fn finish_reason(reply: &Reply) -> &'static str {
    match reply.finish {
        Finish::CutOff => "length",
        _ if reply.calls().next().is_some() => "tool_call",
        _ => "stop",
    }
}
