use harness_core::{
    Harness, Model, Value,
    journal::Event,
    json,
    model::{Delta, Finish, Message, ModelErrorKind, Request, Usage},
};

use crate::{
    APIS, Hasty, ask, assert_has, calls, echo,
    script::Turn,
    server::{Answer, End, Server},
};

async fn assembled(fragments: Value) -> Value {
    let deltas = fragments.as_array().unwrap().iter().map(|it| {
        let call =
            json!({"index": it[0], "id": it[1], "function": {"name": it[2], "arguments": it[3]}});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    });
    let server = Server::with([Answer::events(
        deltas.chain([json!({"choices": [{"finish_reason": "stop"}]})]),
    )])
    .await;
    calls(&ask(&server.client("openai-chat")).await.unwrap())
}

#[tokio::test]
async fn text_reasoning_and_parallel_calls_stream_however_the_bytes_are_split() {
    let turn = Turn::text("Grüße, 世界 🌍")
        .signed("sig")
        .and_call("a", json!({"x": "é}"}))
        .and_call("b", json!({}));
    for (api, line_end) in APIS
        .into_iter()
        .flat_map(|api| ["\n", "\r\n", "\r"].map(|end| (api, end)))
    {
        let body = String::from_utf8(turn.answer(api).chunks.concat()).unwrap();
        let body = format!(": comment\n\n{}", body.trim_end()).replace('\n', line_end);
        let server =
            Server::with([Answer::new(200, "text/event-stream", body)
                .split(&mut fastrand::Rng::with_seed(1), 3)]);
        let mut text = Vec::new();
        let mut reasoning = String::new();
        let mut sink = |delta: Delta<'_>| match delta {
            Delta::Reasoning(piece) => reasoning.push_str(piece),
            Delta::Text(piece) => text.push(piece.to_owned()),
            _ => {}
        };
        let reply = server
            .await
            .client(api)
            .reply(&Request::new(&[Message::user("Hi")]), &mut sink)
            .await
            .unwrap();
        assert_eq!(
            calls(&reply),
            json!([["a", {"x": "é}"}], ["b", {}]]),
            "{api}"
        );
        assert_eq!(
            (text.len(), text.concat(), &*reply.joined_text()),
            (2, turn.text.clone(), &*turn.text),
            "{api}"
        );
        assert_eq!(reasoning, turn.reasoning.clone().unwrap().0, "{api}");
    }
}

#[tokio::test]
async fn parallel_calls_are_assembled_whatever_their_indexes_and_ids() {
    let one = r#"{"x":1}"#;
    let two = r#"{"x":2}"#;
    let ways = json!({
        "interleaved": [[0, "p", "f", "{\"x\""], [1, "q", "f", "{\"x\""], [0, null, null, ":1}"], [1, null, null, ":2}"]],
        "one index": [[0, "p", "f", ""], [0, null, null, one], [0, "q", "f", ""], [0, null, null, two]],
        "no index": [[null, "p", "f", "{\"x\""], [null, null, null, ":1}"], [null, "q", "f", two]],
        "ids alone": [[null, "p", "f", ""], [null, "q", "f", ""], [null, "p", null, one], [null, "q", null, two]],
        "neither": [[null, null, "f", one], [null, null, "f", ""], [null, null, null, two]],
        "one id": [[0, "p", "f", one], [1, "p", "f", two]],
        "one id and index": [[0, "p", "f", one], [0, "p", "f", two]],
        "one id and index, streamed": [[0, "p", "f", ""], [0, null, null, one], [0, "p", "f", ""], [0, null, null, two]],
        "repeated names": [[0, "p", "f", "{\"x\""], [0, "p", "f", ":1}"], [0, "p", "f", ""], [1, "q", "f", two]],
        "repeated whole": [[0, "p", "f", "{\"x\""], [0, null, null, ":1}"], [0, "p", "f", one], [1, "q", "f", two]],
        "an id for each fragment": [[0, "p", "f", "{\"x\""], [0, "r", "", ":1}"], [1, "q", "f", two]],
        "an index for each fragment": [[0, "p", "f", "{\"x\""], [1, null, null, ":1}"], [2, "q", "f", two]],
        "a placeholder": [[0, "p", "f", "{}"], [0, null, null, one], [1, "q", "f", two]],
        "a late name": [[0, "p", null, one], [0, null, "f", ""], [7, "q", "f", two]],
    });
    for (way, fragments) in ways.as_object().unwrap() {
        assert_eq!(
            assembled(fragments.clone()).await,
            json!([["f", {"x": 1}], ["f", {"x": 2}]]),
            "{way}"
        );
    }
    let split_name = json!([[0, "p", "read_", null], [0, null, "file", "{}"]]);
    assert_eq!(assembled(split_name).await, json!([["read_file", {}]]));
    let bare = json!([[null, null, "f", null], [null, null, "g", null]]);
    assert_eq!(assembled(bare).await, json!([["f", {}], ["g", {}]]));
    let nested = json!([
        [0, "p", "f", "{\"a\":\"}\\\"\",\"b\":"],
        [0, "p", "f", "{}"],
        [0, "p", "f", "}"]
    ]);
    assert_eq!(
        assembled(nested).await,
        json!([["f", {"a": "}\"", "b": {}}]])
    );
}

#[tokio::test]
async fn calls_whose_items_are_empty_or_missing_are_read_from_their_deltas() {
    let item = |stage: &str, id: &str| json!({"type": format!("response.output_item.{stage}"), "item": {"type": "function_call", "id": id, "name": id}});
    let delta = |id, piece| json!({"type": "response.function_call_arguments.delta", "item_id": id, "delta": piece});
    let events = [
        item("added", "f"),
        item("added", "g"),
        delta("f", "{\"x\""),
        delta("g", "{\"x\":2}"),
        delta("f", ":1}"),
        item("done", "f"),
        json!({"type": "response.completed"}),
    ];
    let reply = ask(&Server::with([Answer::events(events)])
        .await
        .client("openai"))
    .await
    .unwrap();
    assert_eq!(calls(&reply), json!([["f", {"x": 1}], ["g", {"x": 2}]]));
}

#[tokio::test]
async fn arguments_are_read_where_they_are_unambiguous_and_never_mended() {
    let cases = json!([[null, {}], ["", {}], [{"x": 1}, {"x": 1}], ["\"{\\\"x\\\":1}\"", {"x": 1}],
        ["{\"x\": 1", "{\"x\": 1"], ["[1]", [1]]]);
    for case in cases.as_array().unwrap() {
        assert_eq!(
            assembled(json!([[0, "p", "f", case[0]]])).await,
            json!([["f", case[1]]])
        );
    }
    for api in APIS {
        let server = Server::with([Turn::call("f", "").answer(api)]).await;
        assert_eq!(
            calls(&ask(&server.client(api)).await.unwrap()),
            json!([["f", {}]]),
            "{api}"
        );
        let server = Server::with([
            Turn::call("echo", "null").answer(api),
            Turn::text("Done.").answer(api),
        ])
        .await;
        let harness = Harness::builder(server.client(api))
            .tool(echo("echo"))
            .build()
            .unwrap();
        assert_eq!(harness.run("Go").await.unwrap().usage().calls, 1, "{api}");
    }
}

#[tokio::test]
async fn a_stream_without_its_last_event_is_broken_and_charged_in_full() {
    for (api, end) in APIS
        .into_iter()
        .flat_map(|api| [(api, End::Clean), (api, End::Hangup)])
    {
        let events = Turn::text("Hello").and_call("f", "{}").events(api);
        for count in 0..events.len() {
            let server = Server::with([Answer::events(events[..count].to_vec()).ending(end)]).await;
            let error = ask(&server.client(api)).await.unwrap_err();
            assert_eq!(
                (error.kind, error.retry, error.usage),
                (ModelErrorKind::BrokenStream, true, None),
                "{api}"
            );
        }
        let server = Server::with([Answer::events(events).ending(end)]).await;
        assert_eq!(
            ask(&server.client(api)).await.unwrap().calls().count(),
            1,
            "{api}"
        );
    }
}

#[tokio::test]
async fn no_call_from_a_failed_attempt_runs() {
    for api in APIS {
        let mut events = Turn::call("echo", json!({"x": 1})).events(api);
        *events.last_mut().unwrap() =
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
        let server = Server::with([Answer::events(events), Turn::text("Done.").answer(api)]).await;
        let harness = Harness::builder(Hasty(server.client(api)))
            .tool(echo("echo"))
            .build()
            .unwrap();
        let receipt = harness.run("Go").await.unwrap();
        assert_eq!(
            (receipt.answer(), receipt.usage().calls),
            (Some("Done."), 0),
            "{api}"
        );
        let journal = harness.journal(receipt.run()).await.unwrap();
        let reasons = journal.iter().filter_map(|record| match &record.event {
            Event::ModelFailed { error, .. } => Some(error.to_string()),
            _ => None,
        });
        assert_eq!(reasons.collect::<Vec<_>>(), ["provider overloaded: Busy"]);
    }
}

#[tokio::test]
async fn a_call_that_is_cut_off_never_runs_and_the_model_is_told_why() {
    for api in APIS {
        let cut = Turn {
            cut_off: true,
            ..Turn::call("echo", "{}").and_call("echo", r#"{"x": "lo"#)
        };
        // llama.cpp does not say that the limit was reached, but its count does.
        let unlabelled = Turn {
            cut_off: false,
            usage: Some(Usage {
                input: 9,
                output: 99,
                ..Usage::default()
            }),
            ..cut.clone()
        };
        for turn in [cut, unlabelled] {
            let server = Server::with([turn.answer(api), Turn::text("Done.").answer(api)]).await;
            let harness = Harness::builder(server.client(api).max_output(99))
                .tool(echo("echo"))
                .build()
                .unwrap();
            assert_eq!(harness.run("Go").await.unwrap().usage().calls, 0, "{api}");
            assert_has(server.last().text, "cut off at the token limit");
        }
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_read_too() {
    let bodies = [
        json!({"choices": [{"message": {"content": "Hi", "tool_calls": [{"id": "p", "function": {"name": "f", "arguments": "{\"x\":1}"}}]}, "finish_reason": "tool_calls"}]}),
        json!({"object": "response", "status": "completed", "error": null, "output": [{"type": "message", "content": [{"text": "Hi"}]}, {"type": "function_call", "name": "f", "arguments": "{\"x\":1}"}]}),
        json!({"type": "message", "stop_reason": "tool_use", "content": [{"type": "text", "text": "Hi"}, {"type": "tool_use", "name": "f", "input": {"x": 1}}]}),
        json!([{"candidates": [{"content": {"parts": [{"text": "Hi"}, {"functionCall": {"name": "f", "args": {"x": 1}}}]}, "finishReason": "STOP"}]}]),
    ];
    for (api, body) in APIS.into_iter().zip(bodies) {
        let reply = ask(&Server::with([Answer::json(200, body)]).await.client(api))
            .await
            .unwrap();
        assert_eq!(
            (&*reply.joined_text(), calls(&reply), reply.finish),
            ("Hi", json!([["f", {"x": 1}]]), Finish::Complete)
        );
    }
}

#[tokio::test]
async fn what_a_server_runs_itself_is_not_a_call() {
    let mut events = Turn::text("Hi").events("anthropic");
    let block = json!({"type": "server_tool_use", "name": "web_search", "input": {}});
    events.insert(
        1,
        json!({"type": "content_block_start", "index": 9, "content_block": block}),
    );
    events.insert(
        4,
        json!({"type": "content_block_delta", "index": 9, "delta": {"partial_json": "{}"}}),
    );
    let reply = ask(&Server::with([Answer::events(events)])
        .await
        .client("anthropic"))
    .await
    .unwrap();
    assert_eq!((&*reply.joined_text(), reply.calls().count()), ("Hi", 0));
}
