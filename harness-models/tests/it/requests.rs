use harness_core::{
    Contract, Harness, Risk, ToolSpec, Value, json,
    model::{Image, Message, Request},
    tool,
};

use crate::{
    APIS, ask, assert_has, calls, echo,
    script::Turn,
    send,
    server::{KEY, Received, Server},
};

async fn sent(
    api: &str,
    model: &str,
    tools: &[ToolSpec],
    answer_schema: Option<&Value>,
) -> Received {
    let server = Server::with([Turn::text("Hi").answer(api)]).await;
    let messages = [Message::user("Hi")];
    let run = "run".into();
    let mut request = Request::new(&messages);
    request.instructions = "Be brief.";
    request.tools = tools;
    request.answer_schema = answer_schema;
    request.run = Some(&run);
    send(&server.client(model), &request).await.unwrap();
    server.last()
}

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "Does it", json!({"type": "object"}))
}

#[tokio::test]
async fn each_api_gets_its_own_path_key_and_body_with_caching_on() {
    let tools = [spec("f")];
    let schema = json!({"type": "object", "properties": {}});
    let bearer = format!("Bearer {KEY}");
    let chat = sent("openai-chat", "openai-chat:gpt-5", &tools, None).await;
    let cache_key = &chat.body["prompt_cache_key"];
    assert!(cache_key.is_string());
    assert_eq!(
        (&*chat.target, &chat.headers["authorization"]),
        ("/v1/chat/completions", &bearer)
    );
    assert_eq!(
        chat.body,
        json!({"model": "gpt-5", "stream": true, "stream_options": {"include_usage": true},
        "max_completion_tokens": 4096, "prompt_cache_key": cache_key,
        "tools": [{"type": "function", "function": {"name": "f", "description": "Does it", "parameters": schema}}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]})
    );

    let responses = sent("openai-responses", "openai:gpt-5", &tools, None).await;
    assert_eq!(
        (&*responses.target, &responses.headers["authorization"]),
        ("/v1/responses", &bearer)
    );
    assert_eq!(
        responses.body,
        json!({"model": "gpt-5", "stream": true, "store": false, "max_output_tokens": 4096,
        "include": ["reasoning.encrypted_content"], "prompt_cache_key": cache_key, "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "f", "description": "Does it", "parameters": schema, "strict": false}],
        "input": [{"role": "user", "content": "Hi"}]})
    );

    let anthropic = sent("anthropic", "anthropic:claude", &tools, None).await;
    assert_eq!(
        (&*anthropic.target, &anthropic.headers["authorization"]),
        ("/v1/messages", &bearer)
    );
    assert_eq!(anthropic.headers["anthropic-version"], "2026-10-21");
    assert_eq!(
        anthropic.body,
        json!({"model": "claude", "stream": true, "max_tokens": 4096, "cache_control": {"type": "ephemeral"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "5m"}}],
        "tools": [{"name": "f", "description": "Does it", "input_schema": schema}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]})
    );

    let gemini = sent("gemini", "gemini:g?#", &tools, None).await;
    assert_eq!(
        (&*gemini.target, &*gemini.headers["x-goog-api-key"]),
        ("/v1/models/g%3F%23:streamGenerateContent?alt=sse", KEY)
    );
    assert_eq!(
        gemini.body,
        json!({"generationConfig": {"maxOutputTokens": 4096}, "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "f", "description": "Does it", "parametersJsonSchema": schema}]}],
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}]})
    );
}

#[tokio::test]
async fn compatible_servers_get_their_own_dialect() {
    let body = async |model| sent("openai-chat", model, &[], None).await.body;
    let local = body("ollama:qwen3:8b").await;
    assert_eq!(
        (
            &local["model"],
            &local["max_tokens"],
            local.get("prompt_cache_key")
        ),
        (&json!("qwen3:8b"), &json!(4096), None)
    );
    assert_eq!(body("mistral:m").await.get("stream_options"), None);
    assert_eq!(
        body("openrouter:anthropic/claude-opus-5").await["cache_control"],
        json!({"type": "ephemeral"})
    );

    let look = tool("look", "", |(): ()| async {
        harness_core::Output::text("A").image(Image::new("image/png", b"a"))
    });
    let server = Server::with(
        [Turn::call("look", "{}"), Turn::text("Done.")].map(|it| it.answer("openai-chat")),
    )
    .await;
    Harness::builder(server.client("mistral"))
        .tool(look.risk(Risk::Read))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let roles: Value = server.last().body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["role"].clone())
        .collect();
    assert_eq!(
        roles,
        json!(["system", "user", "assistant", "tool", "assistant", "user"])
    );
}

#[tokio::test]
async fn a_prompt_can_hold_an_image() {
    let paths = [
        "/messages/0/content/1/image_url/url",
        "/input/0/content/1/image_url",
        "/messages/0/content/1/source/data",
        "/contents/0/parts/1/inlineData/data",
    ];
    for (api, path) in APIS.into_iter().zip(paths) {
        let server = Server::with([Turn::text("A cat.").answer(api)]).await;
        let contract = Contract::new("What is it?").image(Image::new("image/png", b"pixels"));
        Harness::builder(server.client(api))
            .build()
            .unwrap()
            .run(contract)
            .await
            .unwrap();
        assert_has(server.last().body.pointer(path).unwrap(), "cGl4ZWxz");
    }
}

#[tokio::test]
async fn extra_fields_merge_replace_and_remove() {
    let server = Server::with([Turn::text("Hi").answer("gemini")]).await;
    let model = server
        .client("gemini")
        .base_url(format!("{}/?v=2", server.url))
        .header("X-Team", "a");
    ask(&model
        .extra("generationConfig", json!({"temperature": 0}))
        .extra("labels", json!({"a": "b"})))
    .await
    .unwrap();
    let Received {
        body,
        headers,
        target,
        ..
    } = server.last();
    assert_eq!(
        body["generationConfig"],
        json!({"maxOutputTokens": 4096, "temperature": 0})
    );
    assert_eq!(
        (&body["labels"]["a"], &*headers["x-team"]),
        (&json!("b"), "a")
    );
    assert_eq!(target, "/v1/models/test:streamGenerateContent?v=2&alt=sse");

    let server = Server::with([Turn::text("Hi").answer("anthropic")]).await;
    let thinking = json!({"type": "enabled", "budget_tokens": 6000});
    ask(&server
        .client("anthropic")
        .api_key("")
        .extra("cache_control", Value::Null)
        .extra("thinking", thinking))
    .await
    .unwrap();
    let Received { body, headers, .. } = server.last();
    assert_eq!(
        (body.get("cache_control"), headers.get("authorization")),
        (None, None)
    );
    assert_eq!(
        body["thinking"]["budget_tokens"], 2048,
        "a budget for thinking stays below the allowance"
    );
}

#[tokio::test]
async fn illegal_names_get_aliases_that_cannot_collide() {
    let long = "x".repeat(70);
    let mut tools: Vec<_> = [
        "a.b",
        "a/b",
        "a_b",
        "7up",
        "größe",
        &long,
        &format!("{long}y"),
    ]
    .map(spec)
    .into();
    let alias = sent("anthropic", "anthropic", &tools, None).await.body["tools"][0]["name"].clone();
    tools.push(spec(alias.as_str().unwrap()));
    let server = Server::new(|_, request| {
        let names = request.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap());
        names
            .fold(Turn::default(), |turn, name| turn.and_call(name, "{}"))
            .answer("anthropic")
    })
    .await;
    let messages = [Message::user("Hi")];
    let mut request = Request::new(&messages);
    request.tools = &tools;
    let reply = send(&server.client("anthropic"), &request).await.unwrap();
    assert_eq!(
        calls(&reply),
        tools
            .iter()
            .map(|tool| json!([tool.name, {}]))
            .collect::<Value>()
    );
    server.last().body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|tool| crate::rules::legal(&tool["name"]));
}

#[tokio::test]
async fn a_schema_is_adapted_and_arguments_still_meet_the_original() {
    let schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "oneOf": [
        {"$ref": "#/$defs/ById"},
        {"type": "object", "properties": {"tags": {"type": "array"}, "any": true, "a b": {}}, "required": ["tags"]},
    ], "$defs": {"ById": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}}});
    let turns = [
        Turn::call("find", json!({"id": 1, "tags": []})).and_call("find", json!({"id": 1})),
        Turn::text("Done."),
    ];
    let server = Server::with(turns.map(|turn| turn.answer("anthropic"))).await;
    let find = tool("find", "", |_: Value| async {})
        .with_spec(|_| ToolSpec::new("find", "", schema).risk(Risk::Read));
    let harness = Harness::builder(server.client("anthropic"))
        .tool(find)
        .tool(echo("echo"))
        .build()
        .unwrap();
    assert_eq!(harness.run("Go").await.unwrap().usage().calls, 1);
    let shown = &server.last().body["tools"][0]["input_schema"];
    assert_eq!(
        (&shown["type"], shown.get("oneOf"), shown.get("$schema")),
        (&json!("object"), None, None)
    );
    assert_eq!(
        shown["properties"],
        json!({"id": {"type": "integer"}, "tags": {"type": "array", "items": {}}, "any": {}})
    );
    assert_has(&shown["description"], "oneOf");
    assert_has(server.last().text, "The arguments are wrong");
}

#[tokio::test]
async fn an_answer_is_constrained_only_where_calls_stay_possible() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]});
    let closed = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": false});
    let cases = [
        (
            "openai-chat",
            "gpt-5",
            "smollm3",
            "/response_format/json_schema/schema",
        ),
        (
            "openai-responses",
            "gpt-5",
            "smollm3",
            "/text/format/schema",
        ),
        (
            "anthropic",
            "claude-opus-5",
            "smollm3",
            "/output_config/format/schema",
        ),
        (
            "gemini",
            "gemini-3.8-flash",
            "gemini-2.5-flash",
            "/generationConfig/responseJsonSchema",
        ),
    ];
    for (api, able, unable, path) in cases {
        let format = async |name, tools: &[ToolSpec], schema| {
            sent(api, &format!("{api}:{name}"), tools, Some(schema))
                .await
                .body
                .pointer(path)
                .cloned()
        };
        assert_eq!(
            format(able, &[spec("f")], &schema).await.as_ref(),
            Some(&closed),
            "{api}"
        );
        assert_eq!(
            format(unable, &[], &schema).await.as_ref(),
            Some(&closed),
            "{api}"
        );
        assert_eq!(format(unable, &[spec("f")], &schema).await, None, "{api}");
    }
    // Closing a map would leave only the empty one.
    let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    assert_eq!(
        sent("anthropic", "anthropic", &[], Some(&map))
            .await
            .body
            .get("output_config"),
        None
    );
    assert_eq!(
        sent("openai-responses", "openai", &[], Some(&map))
            .await
            .body["text"]["format"]["strict"],
        false
    );
}
