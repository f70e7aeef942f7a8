//! What each API demands of a request's history, written apart from the encoders.

use std::collections::HashSet;

use harness_core::Value;

#[derive(Debug, PartialEq)]
enum Item {
    User,
    Assistant,
    Call(String),
    Result(String),
}

pub fn conversation(body: &Value) -> &[Value] {
    ["messages", "input", "contents"]
        .iter()
        .find_map(|field| body[field].as_array())
        .unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn filled(text: &Value) {
    assert!(
        !list(text).is_empty() || !text.as_str().unwrap().trim().is_empty(),
        "blank content"
    );
}

pub fn legal(name: &Value) {
    let name = name.as_str().unwrap();
    assert!(
        name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'),
        "name {name:?}"
    );
    assert!(
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'),
        "name {name:?}"
    );
}

fn call(id: &Value, name: &Value, arguments: &Value, as_text: bool) -> Item {
    legal(name);
    let parsed = if as_text {
        &serde_json::from_str(arguments.as_str().unwrap()).unwrap()
    } else {
        arguments
    };
    assert!(parsed.is_object(), "arguments {arguments}");
    let id = id.as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        "id {id}"
    );
    Item::Call(id.into())
}

fn result(id: &Value, content: &Value) -> Item {
    filled(content);
    Item::Result(id.as_str().unwrap().into())
}

fn words(role: &Value, content: &Value) -> Item {
    filled(content);
    if role == "user" {
        Item::User
    } else {
        Item::Assistant
    }
}

fn chat(messages: &[Value]) -> Vec<Item> {
    let mut items = Vec::new();
    let messages = &messages[usize::from(messages[0]["role"] == "system")..];
    for pair in messages.windows(2) {
        assert!(
            pair[0]["role"] != pair[1]["role"] || pair[0]["role"] == "tool",
            "roles do not alternate"
        );
    }
    for message in messages {
        match (message["role"].as_str().unwrap(), message.get("tool_calls")) {
            ("tool", _) => {
                assert!(
                    message["content"].is_string(),
                    "a tool's message is not text"
                );
                items.push(result(&message["tool_call_id"], &message["content"]));
            }
            ("assistant", Some(calls)) => {
                filled(calls);
                let calls = list(calls).iter().map(|it| (&it["id"], &it["function"]));
                items.extend(calls.map(|(id, it)| call(id, &it["name"], &it["arguments"], true)));
            }
            _ => items.push(words(&message["role"], &message["content"])),
        }
    }
    items
}

fn responses(input: &[Value]) -> Vec<Item> {
    let mut has_reasoning = false;
    let items = input.iter().enumerate().filter_map(|(at, item)| {
        has_reasoning = item["type"] == "reasoning" || (has_reasoning && item["id"].is_string());
        assert!(
            has_reasoning || item["id"].is_null(),
            "an item has an id without its reasoning"
        );
        match item["type"].as_str() {
            Some("reasoning") => {
                filled(&item["encrypted_content"]);
                assert!(
                    input[at + 1]["id"].is_string(),
                    "reasoning lacks the item that followed it"
                );
                None
            }
            Some("function_call") => Some(call(
                &item["call_id"],
                &item["name"],
                &item["arguments"],
                true,
            )),
            Some("function_call_output") => Some(result(&item["call_id"], &item["output"])),
            _ => Some(words(&item["role"], &item["content"])),
        }
    });
    items.collect()
}

/// Anthropic's and Gemini's turns alternate strictly, and none is empty.
fn blocks<'a>(
    turns: &'a [Value],
    model: &'a str,
    field: &'a str,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    turns.iter().enumerate().flat_map(move |(at, turn)| {
        assert_eq!(turn["role"], ["user", model][at % 2]);
        filled(&turn[field]);
        assert!(
            list(&turn[field]).last().unwrap()["type"] != "thinking",
            "a turn ends with thinking"
        );
        list(&turn[field])
            .iter()
            .map(|block| (&turn["role"], block))
    })
}

fn anthropic(messages: &[Value]) -> Vec<Item> {
    let items = blocks(messages, "assistant", "content").map(|(role, block)| {
        match block["type"].as_str().unwrap() {
            "tool_use" => call(&block["id"], &block["name"], &block["input"], false),
            "tool_result" => result(&block["tool_use_id"], &block["content"]),
            "thinking" => words(role, &block["signature"]),
            "image" => words(role, &block["source"]["data"]),
            _ => words(role, &block["text"]),
        }
    });
    items.collect()
}

fn gemini(contents: &[Value]) -> Vec<Item> {
    for turn in contents {
        let first = list(&turn["parts"])
            .iter()
            .find(|part| part["functionCall"].is_object());
        assert!(
            first.is_none_or(|part| part["thoughtSignature"].is_string()),
            "a turn's first call is not signed"
        );
    }
    let items = blocks(contents, "model", "parts").map(|(role, part)| {
        if let Some(it) = part.get("functionCall") {
            call(&it["id"], &it["name"], &it["args"], false)
        } else if let Some(it) = part.get("functionResponse") {
            legal(&it["name"]);
            result(
                &it["id"],
                it["response"].as_object().unwrap().values().next().unwrap(),
            )
        } else {
            assert!(
                part["text"] != "" || part["thoughtSignature"].is_string(),
                "an empty part"
            );
            if role == "user" {
                Item::User
            } else {
                Item::Assistant
            }
        }
    });
    items.collect()
}

/// Panics unless each call has one result, at once and in order, in a history that the user begins and ends.
pub fn check(api: &str, body: &Value) {
    let read = match api {
        "openai-chat" => chat,
        "openai-responses" => responses,
        "anthropic" => anthropic,
        _ => gemini,
    };
    let items = read(conversation(body));
    assert_eq!(items[0], Item::User);
    assert!(
        matches!(items.last(), Some(Item::User | Item::Result(_))),
        "the model has the last word"
    );
    let mut seen = HashSet::new();
    let mut owed = Vec::new();
    for turn in items.chunk_by(|a, b| is_models(a) == is_models(b)) {
        if is_models(&turn[0]) {
            owed = turn
                .iter()
                .filter_map(|item| {
                    if let Item::Call(id) = item {
                        Some(id)
                    } else {
                        None
                    }
                })
                .collect();
            assert!(
                owed.iter().all(|id| seen.insert(*id)),
                "an id is used twice"
            );
        } else {
            let results: Vec<_> = owed.drain(..).map(|id| Item::Result(id.clone())).collect();
            let rest = turn
                .strip_prefix(results.as_slice())
                .unwrap_or_else(|| panic!("unpaired calls in {items:?}"));
            assert!(
                rest.iter().all(|item| *item == Item::User),
                "a result without a call in {items:?}"
            );
        }
    }
}

fn is_models(item: &Item) -> bool {
    matches!(item, Item::Assistant | Item::Call(_))
}
