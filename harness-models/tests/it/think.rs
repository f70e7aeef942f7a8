//! Reasoning that arrives in the reply's text.

use harness_core::{
    Harness, json,
    model::{Finish, Message, Part, Reply, Request},
};

use crate::{
    APIS, ask, assert_has, echo, rules,
    script::Turn,
    server::{Answer, Server},
    watch,
};

fn reasoning(reply: &Reply) -> String {
    reply
        .parts
        .iter()
        .map(|part| {
            if let Part::Reasoning { text, .. } = part {
                text
            } else {
                ""
            }
        })
        .collect()
}

/// Checks the reply and its stream on every API, and with a chunk for each character.
async fn assert_split(text: &str, thought: &str, answer: &str) {
    let letters = text
        .chars()
        .map(|letter| json!({"choices": [{"delta": {"content": letter}}]}));
    let by_letter =
        Answer::events(letters.chain([json!({"choices": [{"finish_reason": "stop"}]})]));
    let whole = Answer::json(
        200,
        json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}),
    );
    let streams = APIS.map(|api| (api, Turn::text(text).answer(api)));
    for (api, sent) in streams
        .into_iter()
        .chain([("openai-chat", by_letter), ("openai-chat", whole)])
    {
        let model = Server::with([sent]).await.client(api);
        let (reply, shown, shown_thought) =
            watch(&model, &Request::new(&[Message::user("Go")])).await;
        assert_eq!(
            (&*reasoning(&reply), &*reply.joined_text()),
            (thought, answer),
            "{api}: {text}"
        );
        assert_eq!(
            (&*shown_thought, &*shown),
            (thought, answer),
            "{api}: {text}"
        );
    }
}

#[tokio::test]
async fn a_think_block_at_the_start_is_reasoning() {
    assert_split(
        "<think>Is 1 < 2? </th é</think>Yes.",
        "Is 1 < 2? </th é",
        "Yes.",
    )
    .await;
    assert_split("\n <think>\nHm\n</think>\n\nYes.", "\nHm\n", "Yes.").await;
    assert_split(
        "<think></think><think>Hm</think> <b>Yes</b>",
        "Hm",
        "<b>Yes</b>",
    )
    .await;
}

#[tokio::test]
async fn a_block_that_is_not_closed_is_reasoning_to_its_end() {
    assert_split("<think>I could </thi", "I could </thi", "").await;
    let cut = Turn {
        cut_off: true,
        ..Turn::text("<think>I could")
    };
    let reply = ask(&Server::with([cut.answer("openai-chat")])
        .await
        .client("openai-chat"))
    .await
    .unwrap();
    assert_eq!((&*reply.joined_text(), reply.finish), ("", Finish::CutOff));
}

#[tokio::test]
async fn a_tag_that_the_answer_mentions_stays_text() {
    for text in [
        "Qwen writes <think>this</think> first.",
        "`<think>` opens it.",
        "```\n<think>\nHm\n</think>\n```",
        "It ends so:\n```\nHm\n</think>\n```",
        "It ends with </think> and a blank line.",
        "Split at `.</think>` there.",
        r#"{"end": "Done.</think>"}"#,
        "  <thinker>",
        "\n<thi",
    ] {
        assert_split(text, "", text).await;
    }
    assert_split(
        "<think>Hm</think>Use <think>a</think>.",
        "Hm",
        "Use <think>a</think>.",
    )
    .await;
}

#[tokio::test]
async fn text_before_a_lone_closing_tag_is_reasoning() {
    for (text, thought) in [
        ("So it is.\n</think>\n\nYes.", "So it is.\n"),
        ("So it is.</think>Yes.", "So it is."),
    ] {
        for api in APIS {
            let reply = ask(&Server::with([Turn::text(text).answer(api)])
                .await
                .client(api))
            .await
            .unwrap();
            assert_eq!(
                (&*reasoning(&reply), &*reply.joined_text()),
                (thought, "Yes."),
                "{api}"
            );
        }
    }
}

#[tokio::test]
async fn the_history_goes_back_without_the_block_and_with_signed_reasoning() {
    for api in APIS {
        let turns = [
            Turn::text("<think>pondering</think>")
                .and_call("echo", "{}")
                .signed("SIGNATURE"),
            Turn::text("<think>pondering"),
            Turn::text("<think>pondering</think>Done."),
        ];
        let server = Server::with(turns.map(|turn| turn.answer(api))).await;
        let harness = Harness::builder(server.client(api))
            .tool(echo("echo"))
            .build()
            .unwrap();
        assert_eq!(
            harness.run("Go").await.unwrap().answer(),
            Some("Done."),
            "{api}"
        );
        let sent = server.last();
        rules::check(api, &sent.body);
        assert!(!sent.text.contains("pondering"), "{}", sent.text);
        assert_has(sent.text, "SIGNATURE");
    }
}
