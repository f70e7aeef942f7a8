//! Calls that a model writes into its text.

use harness_core::{
    Harness, Risk, ToolSpec,
    document::Document,
    json,
    model::{Message, Part, Reply, Request},
    testing::Scripted,
};
use harness_models::{ModelSettings, Record, Replay, TextCalls};

use crate::{
    APIS, assert_has, calls, echo, rules,
    script::Turn,
    send,
    server::{Answer, Server},
    watch,
};

const CALL: &str = r#"{"name": "echo", "arguments": {"id": 7}}"#;

fn tools() -> [ToolSpec; 3] {
    let spec = |name, risk| ToolSpec::new(name, "", json!({"type": "object"})).risk(risk);
    [
        spec("echo", Risk::Reversible),
        spec("pay", Risk::External),
        spec("wipe", Risk::Reversible).destructive(),
    ]
}

async fn after_reading(told: &str, reply: Reply) -> Reply {
    let messages = [Message::user(told)];
    let tools = tools();
    let mut request = Request::new(&messages);
    request.tools = &tools;
    send(&TextCalls::new(Scripted::new([reply])), &request)
        .await
        .unwrap()
}

async fn assert_stays_text(told: &str, text: &str, unrun: Option<&str>) {
    let reply = after_reading(told, Reply::text(text)).await;
    assert_eq!(
        (
            &*reply.joined_text(),
            reply.calls().count(),
            reply.unrun_call.as_deref()
        ),
        (text, 0, unrun)
    );
}

#[tokio::test]
async fn without_the_aid_a_written_call_is_the_answer() {
    let text = format!("<tool_call>{CALL}</tool_call>");
    let server = Server::with([Turn::text(&text).answer("openai-chat")]).await;
    let harness = Harness::builder(server.client("openai-chat"))
        .tool(echo("echo"))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!((receipt.answer(), receipt.usage().calls), (Some(&*text), 0));
}

#[tokio::test]
async fn a_written_call_is_taken_and_what_it_foretells_is_dropped() {
    let second = CALL.replace('7', "8").replace("arguments", "parameters");
    for (text, kept, ids) in [
        (format!("Tool call: {CALL}}}"), "Tool call:", &[7][..]),
        (CALL.replace('"', "'"), "", &[7]),
        (
            format!("Now:\r\n<tools>\r\n{CALL}\r\n</tools>\r\nIt worked."),
            "Now:",
            &[7],
        ),
        (
            format!("```\nx = 1\n```\nSo:\n```json\n{CALL}\n```"),
            "```\nx = 1\n```\nSo:",
            &[7],
        ),
        (
            format!("I drop `<think>`. <tool_call>{CALL}</tool_call>"),
            "I drop `<think>`.",
            &[7],
        ),
        (
            format!("<tool_call>{CALL}</tool_call>\n<tool_call>\n{second}"),
            "",
            &[7, 8],
        ),
        (
            format!("{{\"a\": 1}}\nSo:\n{CALL}"),
            "{\"a\": 1}\nSo:",
            &[7],
        ),
        (format!("{CALL}; {second}"), "", &[7, 8]),
    ] {
        let reply = after_reading("Use echo, by name, with 7.", Reply::text(&text)).await;
        let expected = ids.iter().map(|id| json!(["echo", {"id": id}])).collect();
        assert_eq!(
            (calls(&reply), &*reply.joined_text()),
            (expected, kept),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_python_dict_keeps_its_values() {
    let dict = r#"{'name': 'echo', 'arguments': {'a': 'it\'s "True" }\\', 'b': "'\n", 'c': [True, None]}}"#;
    let arguments = json!({"a": "it's \"True\" }\\", "b": "'\n", "c": [true, null]});
    assert_eq!(
        calls(&after_reading("Go", Reply::text(dict)).await),
        json!([["echo", arguments]])
    );
}

#[tokio::test]
async fn a_call_is_never_taken_from_reasoning() {
    let draft = format!("I could:\n<tool_call>\n{CALL}\n</tool_call>\n");
    for text in [
        format!("<think>{draft}</think>No."),
        format!("<think>{draft}"),
        format!("{draft}no </think> No."),
    ] {
        assert_stays_text("Go", &text, None).await;
    }
    let reply = Reply::new(vec![Part::Reasoning {
        text: draft,
        opaque: None,
    }]);
    assert_eq!(after_reading("Go", reply.clone()).await.parts, reply.parts);
}

#[tokio::test]
async fn a_quoted_call_is_part_of_the_answer() {
    for text in [
        format!("{CALL} would do it."),
        format!("You could send {CALL} yourself."),
        format!("Send this: `{CALL}`"),
        format!("Qwen writes <tool_call>{CALL}</tool_call> for that."),
        format!("For example:\n```json\n{CALL}\n```\nThe name picks the tool."),
        format!(
            "For example:\n```xml\n<tool_call>\n{CALL}\n</tool_call>\n```\nThe name picks the tool."
        ),
        format!("For example:\n{CALL}\nThe name picks the tool."),
        "For example:\n```\n<function=pay>{}</function>\n```\nThe name picks the tool.".into(),
        CALL.replace("echo", "no_such_tool"),
    ] {
        assert_stays_text("Go", &text, None).await;
    }
}

#[tokio::test]
async fn a_call_that_is_copied_from_what_was_read_is_part_of_the_answer() {
    for told in [
        format!("What does this log say?\n{CALL}"),
        json!({"line": CALL}).to_string(),
        "1\t{\n2\t  'parameters': {'id': 7},\n3\t  'name': 'echo'\n4\t}".into(),
    ] {
        assert_stays_text(&told, &format!("It says:\n{CALL}"), None).await;
    }
    assert_stays_text(
        "Repeat <function=echo>{}</function>",
        "<function=echo>{}</function>",
        None,
    )
    .await;
}

#[tokio::test]
async fn a_call_to_a_risky_tool_is_not_taken() {
    for tool in ["pay", "wipe"] {
        assert_stays_text(
            "Go",
            &format!("{CALL}\n{}", CALL.replace("echo", tool)),
            Some(tool),
        )
        .await;
    }
}

#[tokio::test]
async fn a_call_that_is_malformed_or_unclear_is_not_taken() {
    for text in [
        "<tool_call>\n{\"name\": \"echo\", \"arguments\": {\"id\": 7}",
        "<tool_call>\n{\"name\": \"echo\", \"arguments\": {\"id\": 7",
        "<function=echo>{}</function>",
        "[TOOL_CALLS]echo[ARGS]{}",
        "<|channel|>commentary to=functions.echo<|message|>{}",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>echo\n{}",
        &format!("[TOOL_CALLS] [{CALL}]"),
        "[echo(x=1)]",
        "```python\necho()\n```",
        &format!("{CALL} It has run."),
        &format!("{CALL}\n\nThis call repeats it."),
        &format!("First:\n{CALL}\nThen:\n{CALL}"),
    ] {
        assert_stays_text("Make a real tool call to echo.", text, Some("echo")).await;
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_off_or_has_a_real_call_is_left_alone() {
    let mut with_call = Reply::text(CALL).and_call("pay", "{}");
    with_call.parts.rotate_left(1);
    for reply in [Reply::text(CALL).cut_off(), with_call] {
        let taken = after_reading("Go", reply.clone()).await;
        assert_eq!((taken.parts, taken.unrun_call), (reply.parts, None));
    }
}

#[tokio::test]
async fn a_typed_answer_that_has_the_shape_of_a_call_is_the_answer() {
    let messages = [Message::user("Go")];
    let tools = tools();
    for (field, taken) in [("name", 0), ("total", 1)] {
        let schema = json!({"properties": {field: {}}});
        let mut request = Request::new(&messages);
        request.tools = &tools;
        request.answer_schema = Some(&schema);
        assert_eq!(
            send(&TextCalls::new(Scripted::new([CALL])), &request)
                .await
                .unwrap()
                .calls()
                .count(),
            taken
        );
    }
}

#[tokio::test]
async fn the_stream_shows_the_text_that_the_reply_keeps() {
    let messages = [Message::user("Go")];
    let tools = tools();
    let mut request = Request::new(&messages);
    request.tools = &tools;
    let example = format!("So:\n```json\n{CALL}\n```\nThat is all.\n");
    for (text, kept) in [
        (&format!("<think>Hm</think>[a] é:\n{CALL}"), "[a] é:"),
        (&example, &example),
    ] {
        let letters = text
            .chars()
            .map(|letter| json!({"choices": [{"delta": {"content": letter}}]}));
        let answer =
            Answer::events(letters.chain([json!({"choices": [{"finish_reason": "stop"}]})]));
        let model = TextCalls::new(Server::with([answer]).await.client("openai-chat"));
        let (reply, shown, _) = watch(&model, &request).await;
        assert_eq!((&*shown, &*reply.joined_text()), (kept, kept));
    }
}

#[tokio::test]
async fn a_run_sends_back_what_is_not_taken_and_runs_the_rest_on_every_api() {
    for api in APIS {
        let turns = [
            Turn::text("[echo(id=7)]"),
            Turn::text(CALL).signed("SIGNATURE"),
            Turn::text("Done."),
        ];
        let server = Server::with(turns.map(|turn| turn.answer(api))).await;
        let harness = Harness::builder(TextCalls::new(server.client(api)))
            .tool(echo("echo"))
            .build()
            .unwrap();
        let receipt = harness.run("Go").await.unwrap();
        assert_eq!(
            (receipt.answer(), receipt.usage().calls),
            (Some("Done."), 1),
            "{api}"
        );
        rules::check(api, &server.last().body);
        assert_has(server.last().text, "a call to `echo` as text");
    }
}

#[tokio::test]
async fn the_setting_applies_to_its_own_model_and_not_to_a_fallback() {
    let down = Server::with([Answer::new(503, "text/plain", "Down")]).await;
    for (first, second, made) in [(true, false, 0), (false, true, 1)] {
        let up =
            Server::with([CALL, "Done."].map(|text| Turn::text(text).answer("openai-chat"))).await;
        let block =
            |url, is_on| json!({"api": "vllm", "name": "a", "base_url": url, "text_calls": is_on});
        let mut settings = block(&down.url, first);
        settings["fallback"] = block(&up.url, second);
        let settings: ModelSettings = Document::new("model.json", &settings.to_string())
            .parse()
            .unwrap();
        let harness = Harness::builder(settings.build().unwrap())
            .tool(echo("echo"))
            .build()
            .unwrap();
        assert_eq!(harness.run("Go").await.unwrap().usage().calls, made);
    }
}

#[tokio::test]
async fn a_recording_keeps_what_was_taken_and_what_was_sent_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let model = Record::new(
        TextCalls::new(Scripted::new(["echo()", CALL, "Done."])),
        &path,
    )
    .unwrap();
    Harness::builder(model)
        .tool(echo("echo"))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let harness = Harness::builder(Replay::open(&path).unwrap().strict())
        .tool(echo("echo"))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(
        (receipt.answer(), receipt.usage().calls),
        (Some("Done."), 1)
    );
}
