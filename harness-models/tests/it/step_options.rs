//! The options of one request: tool choice, effort, sampling and withdrawn tools.

use harness_core::{
    Model, Risk, ToolSpec, Value, json,
    model::{Effort, Memo, Message, ModelErrorKind, Request, ToolChoice},
    testing::Scripted,
};
use harness_models::{Client, Record, Replay, TextCalls};

use crate::{assert_has, script::Turn, send, server::Server};

/// A model of each API, and where that API keeps the tool choice.
const MODELS: [(&str, &str); 4] = [
    ("openai-chat:gpt-5", "/tool_choice"),
    ("openai-responses:gpt-5", "/tool_choice"),
    ("anthropic:claude-sonnet-5", "/tool_choice"),
    (
        "gemini:gemini-3.8-flash",
        "/toolConfig/functionCallingConfig",
    ),
];

fn tools() -> [ToolSpec; 2] {
    ["look", "pay"].map(|name| ToolSpec::new(name, "", json!({"type": "object"})).risk(Risk::Read))
}

fn request(tools: &[ToolSpec]) -> Request<'_> {
    let mut request = Request::new(&[]);
    request.tools = tools;
    request
}

async fn server_for(model: &str) -> Server {
    let api = match model.split(':').next().unwrap() {
        api @ ("openai-responses" | "anthropic" | "gemini") => api,
        _ => "openai-chat",
    };
    Server::with([Turn::text("Hi").answer(api)]).await
}

/// The body that a client with these extra fields sends.
async fn body(model: &str, extra: Value, request: &Request<'_>) -> Value {
    let server = server_for(model).await;
    let with_field =
        |client: Client, (field, value): (&String, &Value)| client.extra(field, value.clone());
    let client = extra
        .as_object()
        .unwrap()
        .iter()
        .fold(server.client(model), with_field);
    send(&client, request).await.unwrap();
    server.last().body
}

/// The tool choice that each of `MODELS` is sent.
async fn choices(request: &Request<'_>) -> Value {
    let mut sent = Vec::new();
    for (model, path) in MODELS {
        sent.push(body(model, json!({}), request).await.pointer(path).cloned());
    }
    json!(sent)
}

#[tokio::test]
async fn each_tool_choice_is_sent_in_the_form_of_each_api() {
    let tools = tools();
    let forced = json!([
        {"type": "function", "function": {"name": "pay"}},
        {"type": "function", "name": "pay"},
        {"type": "tool", "name": "pay"},
        {"mode": "ANY", "allowedFunctionNames": ["pay"]},
    ]);
    for (choice, expected) in [
        (ToolChoice::Auto, json!([null, null, null, null])),
        (
            ToolChoice::None,
            json!(["none", "none", {"type": "none"}, {"mode": "NONE"}]),
        ),
        (
            ToolChoice::Required,
            json!(["required", "required", {"type": "any"}, {"mode": "ANY"}]),
        ),
        (ToolChoice::Tool("pay"), forced),
    ] {
        let mut request = request(&tools);
        request.tool_choice = choice;
        assert_eq!(choices(&request).await, expected);
    }
}

#[tokio::test]
async fn no_choice_is_sent_without_tools() {
    let mut request = request(&[]);
    request.tool_choice = ToolChoice::None;
    assert_eq!(choices(&request).await, json!([null, null, null, null]));
}

#[tokio::test]
async fn a_forced_tool_is_named_by_its_alias() {
    let tools = [ToolSpec::new("files.read", "", json!({"type": "object"}))];
    let mut request = request(&tools);
    request.tool_choice = ToolChoice::Tool("files.read");
    let sent = body("anthropic:claude", json!({}), &request).await;
    assert_has(&sent["tool_choice"]["name"], "files_read_");
    assert_eq!(sent["tool_choice"]["name"], sent["tools"][0]["name"]);
}

#[tokio::test]
async fn forcing_a_tool_that_is_not_on_offer_sends_nothing() {
    let tools = tools();
    let server = server_for("openai-chat").await;
    for (offered, choice) in [
        (&tools[..1], ToolChoice::Tool("pay")),
        (&[], ToolChoice::Required),
    ] {
        let mut request = request(offered);
        request.declared_tools = &tools;
        request.tool_choice = choice;
        let error = send(&server.client("openai-chat:gpt-5"), &request)
            .await
            .unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::BadRequest);
        assert_has(error, "on offer");
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn an_allow_list_leaves_out_a_withdrawn_tool() {
    let tools = tools();
    let mut request = request(&tools[..1]);
    request.declared_tools = &tools;
    let expected = |openai: &str, anthropic: Value, gemini: &str| {
        let chat =
            json!({"mode": openai, "tools": [{"type": "function", "function": {"name": "look"}}]});
        json!([
            {"type": "allowed_tools", "allowed_tools": chat},
            {"type": "allowed_tools", "mode": openai, "tools": [{"type": "function", "name": "look"}]},
            anthropic,
            {"mode": gemini, "allowedFunctionNames": ["look"]},
        ])
    };
    assert_eq!(
        choices(&request).await,
        expected("auto", Value::Null, "VALIDATED")
    );
    request.tool_choice = ToolChoice::Required;
    assert_eq!(
        choices(&request).await,
        expected("required", json!({"type": "any"}), "ANY")
    );
    request.tool_choice = ToolChoice::Auto;
    request.tools = &[];
    assert_eq!(
        choices(&request).await,
        json!(["none", "none", null, {"mode": "NONE"}])
    );
}

#[tokio::test]
async fn withdrawing_a_tool_keeps_the_prefix_only_where_there_is_an_allow_list() {
    let tools = tools();
    let messages = [Message::user("Hello")];
    for (model, has_allow_list) in [
        ("openai-chat:gpt-5", true),
        ("openai-responses:gpt-5", true),
        ("gemini:gemini-3.8-flash", true),
        ("anthropic:claude-sonnet-5", false),
        ("openai-chat:smollm3", false),
        ("openai-responses:smollm3", false),
        ("groq:openai/gpt-oss-120b", false),
    ] {
        let server = server_for(model).await;
        let client = server.client(model);
        let memo = Memo::default();
        for offered in [&tools[..], &tools[..1]] {
            let mut request = request(offered);
            request.messages = &messages;
            request.declared_tools = &tools;
            request.memo = Some(&memo);
            send(&client, &request).await.unwrap();
        }
        let [before, after] = &server.received()[..] else {
            panic!("{model}")
        };
        assert_eq!(
            before.text.split("Hello").next() == after.text.split("Hello").next(),
            has_allow_list,
            "{model}"
        );
        assert_eq!(
            after.body["tools"].to_string().contains("pay"),
            has_allow_list,
            "{model}"
        );
    }
}

#[tokio::test]
async fn an_option_does_not_outlast_its_request_in_the_memo() {
    let tools = tools();
    for (model, _) in MODELS {
        let server = server_for(model).await;
        let client = server.client(model);
        let memo = Memo::default();
        let mut plain = request(&tools);
        plain.memo = Some(&memo);
        let mut special = plain;
        special.tool_choice = ToolChoice::Required;
        special.effort = Some(Effort::High);
        for request in [special, plain, special] {
            send(&client, &request).await.unwrap();
        }
        let sent = server.received();
        assert_eq!(sent[1].body, body(model, json!({}), &request(&tools)).await);
        assert_eq!(sent[0].text, sent[2].text);
        assert_ne!(sent[0].text, sent[1].text);
    }
}

#[tokio::test]
async fn effort_is_sent_as_the_nearest_setting_of_the_model() {
    let gemini = "/generationConfig/thinkingConfig";
    for (model, path, expected) in [
        (
            "openai-chat:gpt-5.6",
            "/reasoning_effort",
            json!(["low", "high"]),
        ),
        (
            "openai-chat:gpt-4o",
            "/reasoning_effort",
            json!([null, null]),
        ),
        (
            "openai-responses:gpt-5.6",
            "/reasoning/effort",
            json!(["low", "high"]),
        ),
        (
            "openrouter:qwen/qwen3",
            "/reasoning/effort",
            json!(["low", "high"]),
        ),
        (
            "mistral:mistral-medium",
            "/reasoning_effort",
            json!(["none", "high"]),
        ),
        (
            "anthropic:claude-sonnet-5",
            "/output_config/effort",
            json!(["low", "high"]),
        ),
        (
            "anthropic:claude-haiku-4-5",
            "/output_config",
            json!([null, null]),
        ),
        (
            "gemini:gemini-3.8-flash",
            gemini,
            json!([{"thinkingLevel": "low"}, {"thinkingLevel": "high"}]),
        ),
        (
            "gemini:gemini-2.5-pro",
            gemini,
            json!([{"thinkingBudget": 512}, {"thinkingBudget": 24576}]),
        ),
        ("gemini:gemini-2.0-flash", gemini, json!([null, null])),
    ] {
        let mut sent = Vec::new();
        for effort in [Effort::Minimal, Effort::High] {
            let mut request = request(&[]);
            request.effort = Some(effort);
            sent.push(
                body(model, json!({}), &request)
                    .await
                    .pointer(path)
                    .cloned(),
            );
        }
        assert_eq!(json!(sent), expected, "{model}");
    }
}

#[tokio::test]
async fn sampling_is_sent_only_to_models_that_take_it() {
    let mut request = request(&[]);
    request.temperature = Some(0.5);
    request.top_p = Some(0.25);
    for (model, extra, is_taken) in [
        ("openai-chat:gpt-4o", json!({}), true),
        ("openai-chat:gpt-5.6", json!({}), false),
        ("openai-responses:gpt-5.6", json!({}), false),
        (
            "openai-responses:gpt-5.6",
            json!({"reasoning": {"effort": "none"}}),
            true,
        ),
        ("llamacpp:smollm3", json!({}), true),
        ("anthropic:smollm3", json!({}), true),
        (
            "anthropic:claude-sonnet-5",
            json!({"thinking": {"type": "adaptive"}}),
            false,
        ),
    ] {
        let sent = body(model, extra, &request).await;
        let expected = if is_taken {
            json!([0.5, 0.25])
        } else {
            json!([null, null])
        };
        assert_eq!(
            json!([sent["temperature"], sent["top_p"]]),
            expected,
            "{model}"
        );
    }
}

#[tokio::test]
async fn a_requests_option_overrides_the_clients_and_keeps_its_other_fields() {
    let mut request = request(&[]);
    request.temperature = Some(0.5);
    request.effort = Some(Effort::Medium);
    let own = json!({"temperature": 1, "topP": 0.25, "thinkingConfig": {"thinkingBudget": 9, "includeThoughts": true}});
    let sent = body(
        "gemini:gemini-3.8-flash",
        json!({"generationConfig": own}),
        &request,
    )
    .await;
    let thinking = json!({"thinkingLevel": "medium", "includeThoughts": true});
    let expected = json!({"maxOutputTokens": 4096, "temperature": 0.5, "topP": 0.25, "thinkingConfig": thinking});
    assert_eq!(sent["generationConfig"], expected);

    let sent = body(
        "openai-responses:gpt-5.2",
        json!({"temperature": 0, "reasoning": "odd"}),
        &request,
    )
    .await;
    assert_eq!(
        json!([sent["reasoning"], sent["temperature"]]),
        json!([{"effort": "medium"}, null])
    );
}

#[tokio::test]
async fn a_forced_call_goes_without_what_the_provider_rejects_beside_it() {
    let tools = tools();
    let schema = json!({"type": "object", "properties": {}});
    let thinking = json!({"thinking": {"type": "enabled", "budget_tokens": 2000}});
    for (model, extra, path, when_forced) in [
        ("anthropic:claude-sonnet-4-6", thinking, "/thinking", None),
        (
            "deepseek:deepseek-flash",
            json!({"thinking": {"type": "enabled"}}),
            "/thinking/type",
            Some(json!("disabled")),
        ),
        (
            "gemini:gemini-3.8-flash",
            json!({}),
            "/generationConfig/responseMimeType",
            None,
        ),
    ] {
        let mut request = request(&tools);
        request.answer_schema = Some(&schema);
        assert_ne!(
            body(model, extra.clone(), &request).await.pointer(path),
            when_forced.as_ref(),
            "{model}"
        );
        request.tool_choice = ToolChoice::Tool("pay");
        assert_eq!(
            body(model, extra, &request).await.pointer(path),
            when_forced.as_ref(),
            "{model}"
        );
    }
}

#[tokio::test]
async fn text_does_not_become_a_call_when_calls_are_turned_off() {
    let tools = tools();
    for (choice, calls) in [(ToolChoice::Auto, 1), (ToolChoice::None, 0)] {
        let mut request = request(&tools);
        request.tool_choice = choice;
        let model = TextCalls::new(Scripted::new([r#"{"name": "look", "arguments": {}}"#]));
        assert_eq!(send(&model, &request).await.unwrap().calls().count(), calls);
    }
}

#[tokio::test]
async fn a_strict_replay_tells_requests_apart_by_each_option() {
    let tools = tools();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let mut requests = [request(&tools[..1]); 6];
    requests[1].tool_choice = ToolChoice::Tool("look");
    requests[2].effort = Some(Effort::Low);
    requests[3].temperature = Some(0.5);
    requests[4].top_p = Some(0.5);
    requests[5].declared_tools = &tools;
    for (recorded, original) in requests.iter().enumerate() {
        send(
            &Record::new(Scripted::new(["Hi"]), &path).unwrap(),
            original,
        )
        .await
        .unwrap();
        for (replayed, request) in requests.iter().enumerate() {
            let outcome = send(&Replay::open(&path).unwrap().strict(), request).await;
            assert_eq!(
                outcome.is_ok(),
                replayed == recorded,
                "{recorded} as {replayed}"
            );
        }
    }
}

#[tokio::test]
async fn a_recording_from_before_the_options_still_replays_strictly() {
    let tools = tools();
    let mut request = request(&tools[..1]);
    request.declared_tools = &tools[..1];
    let line = json!({"replied": {"request": "0b760fdb0cb9228c", "reply": {"parts": [{"text": {"text": "Hi"}}]}}});
    let replay = Replay::parse(&line.to_string()).unwrap().strict();
    assert_eq!(
        replay
            .reply(&request, &mut |_| {})
            .await
            .unwrap()
            .joined_text(),
        "Hi"
    );
}
