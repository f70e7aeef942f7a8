//! The events of the four model APIs, the calls and reasoning in them, error bodies and recordings.
#![no_main]

// Only these two types of it are used here.
extern crate self as reqwest;
pub use {http::header, url::Url};

#[path = "../../../harness-models/src"]
mod models {
    pub mod api;
    pub mod failure;
    pub mod fingerprint;
    pub mod names;
    pub mod provider;
    pub mod record;
    pub mod replay;
    pub mod schema;
    pub mod text_calls;
    pub mod think;
}

use api::{Anthropic, Api, Chat, Draft, Gemini, Responses, Said, Target};
use fingerprint::Fingerprint;
use harness_core::{
    Model, Risk, ToolSpec, Value, json,
    model::{Delta, Finish, ModelError, Reply, Request},
    testing::Scripted,
};
use harness_fuzz::{block_on, pieces, texts};
use models::*;

const APIS: [&dyn Api; 4] = [&Chat, &Responses, &Anthropic, &Gemini];

/// The reply, and the text that was shown live.
fn decode(api: &dyn Api, events: &[Value]) -> Result<(Reply, String), ModelError> {
    let mut shown = String::new();
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(piece) = delta {
            shown += piece;
        }
    };
    let (mut decoder, mut draft) = (api.decoder(), Draft::new(&mut sink, 100));
    for event in events {
        if !draft.closed {
            decoder.event(event, &mut draft)?;
        }
    }
    decoder.end(&mut draft);
    Ok((draft.into_reply(&Default::default(), Fingerprint(0))?, shown))
}

/// Whatever is decoded can be stored, and sent back to any API.
fn any_events(events: &[Value]) {
    let (vendor, names) = (provider::Vendor::OpenAi, Default::default());
    let target = Target { id: "a:m".into(), name: "m".into(), vendor, official: true, cache_ttl: "5m".into() };
    for (mut reply, _) in APIS.iter().filter_map(|api| decode(*api, events).ok()) {
        reply.model = Some(target.id.clone());
        reply.usage.map(|usage| usage.all_input());
        assert_eq!(serde_json::from_str::<Reply>(&json!(reply).to_string()).unwrap(), reply);
        for api in APIS {
            api.said(&target, &Said::new(&reply, &target, &names, Fingerprint(0)));
        }
    }
}

/// However text and two calls are cut up, they come out whole.
fn any_cuts(text: &str, sizes: &[u8]) {
    let calls = [json!({"a": text, "b": {}}).to_string(), json!({text: [{}]}).to_string()];
    let (words, dialect) = (pieces(text, sizes), sizes.len());
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let mut chat: Vec<_> = words.iter().map(|piece| delta(json!({"content": piece}))).collect();
    let mut responses: Vec<_> =
        words.iter().map(|it| json!({"type": "response.output_text.delta", "delta": it})).collect();
    let block = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut anthropic = vec![block(2, json!({"type": "text"}))];
    anthropic.extend(words.iter().map(|piece| more(2, json!({"text": piece}))));
    for (index, call) in calls.iter().enumerate() {
        let (id, item) =
            (format!("c{index}"), json!({"type": "function_call", "name": "f", "id": format!("c{index}")}));
        anthropic.push(block(index, json!({"type": "tool_use", "name": "f", "input": {}})));
        responses.push(json!({"type": "response.output_item.added", "item": item}));
        for (at, piece) in pieces(call, sizes).into_iter().enumerate() {
            anthropic.push(more(index, json!({"partial_json": piece})));
            responses.push(json!({"type": "response.function_call_arguments.delta", "item_id": id, "delta": piece}));
            // Servers share or omit indexes, omit ids, and repeat ids and names.
            let index = [Some(index), Some(0), None][dialect % 3];
            let id = Some(&id).filter(|_| [at == 0, true, false][dialect / 3 % 3]);
            let function = json!({"name": (at == 0 || dialect / 9 % 2 == 1).then_some("f"), "arguments": piece});
            chat.push(delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]})));
        }
    }
    chat.push(json!({"choices": [{"finish_reason": "tool_calls"}]}));
    responses.push(json!({"type": "response.completed"}));
    anthropic
        .extend([json!({"type": "message_delta", "delta": {"stop_reason": "x"}}), json!({"type": "message_stop"})]);
    for (api, events) in APIS.into_iter().zip([chat, responses, anthropic]) {
        let (reply, shown) = decode(api, &events).unwrap();
        assert_eq!((&*reply.joined_text(), &*shown, reply.finish), (text, text, Finish::Complete));
        assert!(reply.calls().map(|call| &call.arguments).eq(&calls), "{events:?}");
        assert!(decode(api, &events[..events.len() - 1]).is_err(), "a stream that broke off gave a reply");
    }
}

/// However text is cut up, the stream sorts it into the same reasoning and answer.
fn any_thoughts(text: &str, sizes: &[u8]) {
    let sorted = |pieces: Vec<&str>| {
        let mut both = [String::new(), String::new()];
        let mut sink = |delta: Delta<'_>| match delta {
            Delta::Text(piece) => both[0] += piece,
            Delta::Reasoning(piece) => both[1] += piece,
            _ => {}
        };
        let mut splitter = think::Splitter::default();
        pieces.into_iter().for_each(|piece| splitter.push(Delta::Text(piece), &mut sink));
        splitter.flush(&mut sink);
        both
    };
    assert_eq!(sorted(pieces(text, sizes)), sorted(vec![text]));
    let mut reply = Reply::new(pieces(text, sizes).into_iter().flat_map(|piece| Reply::text(piece).parts).collect());
    think::separate(&mut reply);
    assert!(text.ends_with(&*reply.joined_text()));
}

/// Text becomes a call only to a harmless tool, and is otherwise kept whole.
fn any_written_calls(text: &str) {
    let tools = [("read", Risk::Read), ("pay", Risk::External)];
    let tools = tools.map(|(name, risk)| ToolSpec::new(name, "", json!({})).risk(risk));
    let mut request = Request::new(&[]);
    request.tools = &tools;
    let model = text_calls::TextCalls::new(Scripted::new([text]));
    let reply = block_on(model.reply(&request, &mut |_| {})).unwrap();
    assert!(reply.calls().all(|call| &*call.name == "read"));
    assert!(reply.calls().next().is_some() || reply.joined_text() == text);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, extra] = texts(input);
    let lines = text.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok());
    let events: Vec<Value> = lines.collect();
    any_events(&events);
    any_thoughts(&text, extra.as_bytes());
    any_written_calls(&text);
    any_cuts(
        &extra[..extra.floor_char_boundary(40)],
        &extra.as_bytes()[extra.len().saturating_sub(input.len() % 19)..],
    );

    events.iter().take(2).for_each(|event| drop(failure::midstream(event)));
    let name = header::HeaderName::from_static(["retry-after", "retry-after-ms", "x-should-retry"][input.len() % 3]);
    let headers = extra.parse().into_iter().map(|value| (name.clone(), value)).collect();
    let status = [400, 401, 403, 429, 500][input.len() % 5];
    assert!(failure::rejected(status, &headers, &text).message.starts_with(&format!("HTTP {status}: ")));
    drop(replay::Replay::parse(&text));
    if let Some(schema) = events.first() {
        assert!(schema::for_tool(schema)["properties"].is_object());
        schema::for_openai(schema);
    }
});
