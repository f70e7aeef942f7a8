//! Whether a reply's text makes a call, or only shows one.

use std::{borrow::Cow, sync::Arc};

use harness_core::model::{Call, Message, Request};
use serde_json::Value;

use super::syntax::{is_python_call, names_tool, read_calls, skip_markup, unfenced};
use crate::{
    names::ToolNames,
    think::{CLOSE, OPEN, ends_in_fence},
};

/// How many possible starts of a call are parsed. Each attempt may read to the end of the text.
const MAX_TRIES: usize = 64;

pub(super) enum Found<'a> {
    /// Calls that the model means to make, and the text before them.
    Calls { prose: &'a str, calls: Vec<Call> },
    /// A call to this tool that cannot be read, or that may not be meant.
    Unclear(Arc<str>),
}

/// Whether a call could begin with `first`, after the text `before`.
pub(super) fn may_open_call(before: &str, first: char) -> bool {
    if !matches!(first, '{' | '[' | '<' | '`') {
        return false;
    }
    let before = before.trim_end_matches([' ', '\t']);
    // A colon after a quote belongs to some other object.
    let is_value = before.ends_with("\":") || before.ends_with("':");
    before.is_empty() || (before.ends_with(['\n', ':', '.']) && !is_value)
}

pub(super) fn find<'a>(text: &'a str, request: &Request<'_>) -> Option<Found<'a>> {
    if request
        .answer_schema
        .is_some_and(|schema| is_typed_answer(text, schema))
    {
        return None;
    }
    let names = ToolNames::new(request.tools);
    let tools = || request.tools.iter().map(|tool| &tool.name);
    if let Some(tool) = tools().find(|tool| is_python_call(text, &names.sent(tool))) {
        let is_copied = user_side_texts(request).any(|seen| seen.contains(unfenced(text)));
        return (!is_copied).then(|| Found::Unclear(tool.clone()));
    }
    let mut follows_example = false;
    let starts = text
        .char_indices()
        .filter(|(at, first)| may_open_call(&text[..*at], *first));
    for (at, _) in starts.take(MAX_TRIES) {
        let (before, from) = text.split_at(at);
        let (mut calls, mut after) = read_calls(from);
        let mut copies: Vec<_> = calls.iter().flat_map(spellings).collect();
        calls
            .iter_mut()
            .for_each(|call| call.name = names.original(&call.name));
        let tool = if calls.is_empty() {
            tools().find(|tool| names_tool(from, &names.sent(tool)))
        } else {
            tools().find(|tool| calls.iter().any(|call| call.name == **tool))
        };
        let Some(tool) = tool else { continue };
        if is_in_reasoning(before, after) {
            continue;
        }
        if calls.is_empty() {
            // A call that cannot be read is taken to end at the last closing bracket after the tool's name.
            let end = from
                .rfind(['}', ']', '>'])
                .filter(|end| from[..*end].contains(&*names.sent(tool)));
            let (call, rest) = from.split_at(end.map_or(from.len(), |end| end + 1));
            copies.push(normalize(call));
            after = rest;
        }
        match intent(before, from, after) {
            Intent::Shown => follows_example = true,
            _ if was_read(request, &copies) => return None,
            Intent::Meant if !calls.is_empty() && !follows_example => {
                return Some(Found::Calls {
                    prose: before.trim_end(),
                    calls,
                });
            }
            _ => return Some(Found::Unclear(tool.clone())),
        }
    }
    None
}

/// Whether a `<think>` block is around the call, as in a reply from a client that leaves such blocks in the text.
fn is_in_reasoning(before: &str, after: &str) -> bool {
    let since_closed = before.rsplit(CLOSE).next().unwrap_or_default();
    after.contains(CLOSE)
        || since_closed
            .lines()
            .any(|line| line.trim_start().starts_with(OPEN))
}

enum Intent {
    Meant,
    Shown,
    Unclear,
}

/// What the text around a block of calls says about it. `from` is the block and all that follows.
fn intent(before: &str, from: &str, after: &str) -> Intent {
    let line = skip_markup(after.lines().next().unwrap_or_default());
    let continues_sentence = !line.is_empty() && !line.starts_with(char::is_uppercase);
    let is_fenced = from.starts_with("```") || ends_in_fence(before);
    let is_tagged = from.starts_with('<') || from.starts_with("[TOOL_CALLS]");
    if continues_sentence {
        Intent::Shown
    } else if skip_markup(after).is_empty() || (is_tagged && !is_fenced) {
        Intent::Meant
    } else if before.trim().is_empty() && !is_fenced {
        Intent::Unclear
    } else {
        Intent::Shown
    }
}

/// JSON is the typed answer, unless it is a call and the schema asks for nothing of that shape.
fn is_typed_answer(text: &str, schema: &Value) -> bool {
    let json = unfenced(text);
    serde_json::from_str::<Value>(json).is_ok()
        && (read_calls(json).0.is_empty() || schema["properties"].get("name").is_some())
}

/// The text of the messages and results that the model has read.
fn user_side_texts<'a>(request: &Request<'a>) -> impl Iterator<Item = Cow<'a, str>> {
    request
        .messages
        .iter()
        .filter(|message| !matches!(message, Message::Assistant(_)))
        .map(Message::text)
}

fn was_read(request: &Request<'_>, copies: &[String]) -> bool {
    user_side_texts(request)
        .map(|text| normalize(&text))
        .any(|text| copies.iter().any(|copy| text.contains(copy)))
}

/// A call as [`normalize`] text, with its two fields in either order.
fn spellings(
    Call {
        name, arguments, ..
    }: &Call,
) -> [String; 2] {
    [
        format!("name {name} arguments {arguments}"),
        format!("arguments {arguments} name {name}"),
    ]
    .map(|it| normalize(&it))
}

/// Normalizes text so that a copy of a call matches its source: without quotes, spacing, case and line numbers, and
/// with `parameters` spelled `arguments`.
fn normalize(text: &str) -> String {
    let lines = text.lines().map(|line| {
        line.trim_start()
            .trim_start_matches(|c: char| c.is_ascii_digit())
    });
    let letters: String = lines
        .flat_map(str::chars)
        .filter(|c| c.is_alphanumeric())
        .collect();
    letters.to_lowercase().replace("parameters", "arguments")
}
