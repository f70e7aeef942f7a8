//! The events of the four model APIs, the calls and reasoning in them, error bodies and recordings.
#![no_main]

use std::sync::LazyLock;

use harness_core::{
    Model, Risk, ToolSpec, Value, json,
    model::{Delta, Finish, Message, ModelError, Reply, Request},
    testing::Scripted,
};
use harness_fuzz::{Response, Server, block_on, pieces, texts};
use harness_models::{Client, Replay, TextCalls};

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);
static CLIENTS: LazyLock<[Client; 4]> = LazyLock::new(|| {
    let client = |api| {
        Client::new(&format!("{api}:gpt-5"))
            .unwrap()
            .base_url(SERVER.url())
    };
    ["openai-chat", "openai-responses", "anthropic", "gemini"].map(client)
});

/// The reply, and the text and the reasoning that were streamed.
fn send(client: &Client, request: &Request<'_>) -> Result<(Reply, [String; 2]), ModelError> {
    let mut streamed = [String::new(), String::new()];
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(piece) => streamed[0] += piece,
        Delta::Reasoning(piece) => streamed[1] += piece,
        _ => {}
    };
    Ok((block_on(client.reply(request, &mut sink))?, streamed))
}

fn decode(client: &Client, events: &[Value]) -> Result<(Reply, [String; 2]), ModelError> {
    let stream: String = events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect();
    SERVER.answer(Response::new("text/event-stream", stream));
    send(client, &Request::new(&[]))
}

/// Whatever is decoded can be stored, and sent back to any API.
fn any_events(events: &[Value]) {
    for (reply, _) in CLIENTS
        .iter()
        .filter_map(|client| decode(client, events).ok())
    {
        assert_eq!(
            serde_json::from_str::<Reply>(&json!(reply).to_string()).unwrap(),
            reply
        );
        let messages = [Message::Assistant(reply.into())];
        CLIENTS
            .iter()
            .for_each(|client| drop(send(client, &Request::new(&messages))));
    }
}

/// Any schema can be sent, for a tool and for the answer.
fn any_schema(schema: &Value) {
    let tools = [ToolSpec::new("t", "", schema.clone())];
    let mut request = Request::new(&[]);
    request.tools = &tools;
    request.answer_schema = Some(schema);
    CLIENTS
        .iter()
        .for_each(|client| drop(send(client, &request)));
}

fn any_failure(status: u16, header: &str, value: &str, body: &str) {
    let mut response = Response::new("application/json", body).header(header, value);
    response.status = status;
    SERVER.answer(response);
    let error = send(&CLIENTS[0], &Request::new(&[])).unwrap_err();
    assert!(
        error.message.starts_with(&format!("HTTP {status}: ")),
        "{error}"
    );
}

/// However text and two calls are cut up, they come out whole.
fn any_cuts(text: &str, sizes: &[u8]) {
    let calls = [
        json!({"a": text, "b": {}}).to_string(),
        json!({text: [{}]}).to_string(),
    ];
    let words = pieces(text, sizes);
    let dialect = sizes.len();
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let mut chat: Vec<_> = words
        .iter()
        .map(|piece| delta(json!({"content": piece})))
        .collect();
    let mut responses: Vec<_> = words
        .iter()
        .map(|it| json!({"type": "response.output_text.delta", "delta": it}))
        .collect();
    let block = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let more =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut anthropic = vec![block(2, json!({"type": "text"}))];
    anthropic.extend(words.iter().map(|piece| more(2, json!({"text": piece}))));
    for (index, call) in calls.iter().enumerate() {
        let id = format!("c{index}");
        let item = json!({"type": "function_call", "name": "f", "id": format!("c{index}")});
        anthropic.push(block(
            index,
            json!({"type": "tool_use", "name": "f", "input": {}}),
        ));
        responses.push(json!({"type": "response.output_item.added", "item": item}));
        for (at, piece) in pieces(call, sizes).into_iter().enumerate() {
            anthropic.push(more(index, json!({"partial_json": piece})));
            responses.push(json!({"type": "response.function_call_arguments.delta", "item_id": id, "delta": piece}));
            // Servers share or omit indexes, omit ids, and repeat ids and names.
            let index = [Some(index), Some(0), None][dialect % 3];
            let id = Some(&id).filter(|_| [at == 0, true, false][dialect / 3 % 3]);
            let function = json!({"name": (at == 0 || dialect / 9 % 2 == 1).then_some("f"), "arguments": piece});
            chat.push(delta(
                json!({"tool_calls": [{"index": index, "id": id, "function": function}]}),
            ));
        }
    }
    chat.push(json!({"choices": [{"finish_reason": "tool_calls"}]}));
    responses.push(json!({"type": "response.completed"}));
    anthropic.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": "x"}}),
        json!({"type": "message_stop"}),
    ]);
    for (client, events) in CLIENTS.iter().zip([chat, responses, anthropic]) {
        let (reply, [shown, _]) = decode(client, &events).unwrap();
        assert_eq!(reply.finish, Finish::Complete);
        assert!(
            text.contains("think>") || (reply.joined_text() == text && shown == text),
            "{text:?}"
        );
        assert!(
            reply.calls().map(|call| &call.arguments).eq(&calls),
            "{events:?}"
        );
        assert!(
            decode(client, &events[..events.len() - 1]).is_err(),
            "a stream that broke off gave a reply"
        );
    }
}

/// However text is cut up, the stream sorts it into the same reasoning and answer.
fn any_thoughts(text: &str, sizes: &[u8]) {
    let split = |pieces: Vec<&str>| {
        let mut events: Vec<_> = pieces
            .iter()
            .map(|piece| json!({"choices": [{"delta": {"content": piece}}]}))
            .collect();
        events.push(json!({"choices": [{"finish_reason": "stop"}]}));
        decode(&CLIENTS[0], &events).unwrap()
    };
    let whole = split(vec![text]);
    assert_eq!(split(pieces(text, sizes)), whole);
    assert!(text.ends_with(&*whole.0.joined_text()));
}

/// Text becomes a call only to a harmless tool, and is otherwise kept whole.
fn any_written_calls(text: &str) {
    let tools = [("read", Risk::Read), ("pay", Risk::External)];
    let tools = tools.map(|(name, risk)| ToolSpec::new(name, "", json!({})).risk(risk));
    let mut request = Request::new(&[]);
    request.tools = &tools;
    let model = TextCalls::new(Scripted::new([text]));
    let reply = block_on(model.reply(&request, &mut |_| {})).unwrap();
    assert!(reply.calls().all(|call| &*call.name == "read"));
    assert!(reply.calls().next().is_some() || reply.joined_text() == text);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text, extra] = texts(input);
    let lines = text
        .lines()
        .filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok());
    let events: Vec<Value> = lines.collect();
    any_events(&events);
    any_thoughts(&text, extra.as_bytes());
    any_written_calls(&text);
    any_cuts(
        &extra[..extra.floor_char_boundary(40)],
        &extra.as_bytes()[extra.len().saturating_sub(input.len() % 19)..],
    );

    events.iter().take(1).for_each(any_schema);
    let header = ["retry-after", "retry-after-ms", "x-should-retry"][input.len() % 3];
    any_failure(
        [400, 401, 403, 429, 500][input.len() % 5],
        header,
        &extra,
        &text,
    );
    drop(Replay::parse(&text));
});
