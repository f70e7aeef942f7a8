//! The forms in which models write calls.

use harness_core::model::Call;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The tags that chat templates put just before a tool's name.
const TAGS: [&str; 9] = [
    "<tool_call>",
    "<function=",
    "[TOOL_CALLS]",
    "<invoke name=\"",
    "to=functions.",
    "<|tool_call_begin|>functions.",
    "<|tool_call_start|>[",
    "<｜tool▁sep｜>",
    "<｜tool▁call▁begin｜>",
];
/// How far into a call the tool's name is looked for.
const HEAD_BYTES: usize = 400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written<'a> {
    name: String,
    #[serde(borrow, alias = "parameters")]
    arguments: &'a RawValue,
}

/// The calls that `text` begins with, and the text after them.
pub(super) fn read_calls(mut text: &str) -> (Vec<Call>, &str) {
    let mut calls = Vec::new();
    while let Some((json, after)) = first_object(skip_markup(text.trim_start_matches([',', ';'])))
        && let Ok(Written { name, arguments }) = serde_json::from_str(&json)
    {
        calls.push(Call::new(name, arguments));
        text = after.trim_start_matches('}');
    }
    (calls, text)
}

/// Whether `text` begins like a call to `tool`, in a form that some chat template teaches.
pub(super) fn names_tool(text: &str, tool: &str) -> bool {
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let object = skip_markup(head)
        .trim_start_matches("[TOOL_CALLS]")
        .trim_start_matches(['[', ' ', '\n']);
    if object.starts_with('{') {
        let length = object.len() - first_object(object).map_or(0, |(_, after)| after.len());
        let json: String = object[..length]
            .replace('\'', "\"")
            .split_whitespace()
            .collect();
        let has_arguments = ["\"arguments\":", "\"parameters\":"]
            .iter()
            .any(|key| json.contains(key));
        return json.contains(&format!("\"name\":\"{tool}\""))
            && (has_arguments || text.starts_with("<tool"));
    }
    let line = head
        .lines()
        .next()
        .filter(|line| line.starts_with(['<', '[']))
        .unwrap_or_default();
    line.match_indices(tool).any(|(at, _)| {
        let is_whole =
            !line[at + tool.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
        is_whole && TAGS.iter().any(|tag| line[..at].trim_end().ends_with(tag))
    })
}

/// Whether all of `text` is like `tool(x=1)`.
pub(super) fn is_python_call(text: &str, tool: &str) -> bool {
    let arguments = unfenced(text).trim_matches(['[', ']']).strip_prefix(tool);
    arguments.is_some_and(|it| it.starts_with('(') && it.ends_with(')'))
}

/// The inside of a reply that is one fenced block of code.
pub(super) fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inside = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, code)| code.trim())
}

/// The JSON object or Python dict that `text` begins with, as JSON, and the text after it.
fn first_object(text: &str) -> Option<(String, &str)> {
    let mut json = String::from("{");
    let mut rest = text.strip_prefix('{')?.chars();
    let mut depth = 1;
    let mut quote = None;
    while depth > 0 {
        let words = [("True", "true"), ("False", "false"), ("None", "null")]
            .into_iter()
            .filter(|_| quote.is_none());
        if let Some((word, after)) = words
            .filter_map(|(from, to)| Some((to, rest.as_str().strip_prefix(from)?)))
            .next()
        {
            json.push_str(word);
            rest = after.chars();
        }
        match (quote, rest.next()?) {
            (None, c @ ('"' | '\'')) => {
                quote = Some(c);
                json.push('"');
            }
            (None, c) => {
                depth += i32::from(c == '{') - i32::from(c == '}');
                json.push(c);
            }
            (Some(open), c) if c == open => {
                quote = None;
                json.push('"');
            }
            (Some(_), '\\') => match rest.next()? {
                '\'' => json.push('\''),
                escaped => json.extend(['\\', escaped]),
            },
            (Some(_), '"') => json.push_str("\\\""),
            (Some(_), '\n') => json.push_str("\\n"),
            (Some(_), c) => json.push(c),
        }
    }
    Some((json, rest.as_str()))
}

/// Skips space, code fences and tags such as `<tool_call>`.
pub(super) fn skip_markup(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let tag = text.strip_prefix("</tool").or(text.strip_prefix("<tool"));
        let after_tag = tag.and_then(|rest| {
            rest.trim_start_matches(|c: char| c.is_alphabetic() || c == '_')
                .strip_prefix('>')
        });
        match after_tag
            .or(text.strip_prefix("```json"))
            .or(text.strip_prefix("```"))
        {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}
