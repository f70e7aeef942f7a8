use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use fastrand::Rng;
use harness_core::{
    Builder, Cancel, Harness, Limits, Output, Risk,
    compaction::Compaction,
    journal::Event,
    json,
    model::{Content, Image, Memo, Message, Request},
    store::MemoryStore,
    tool,
};

use crate::{
    APIS, Hasty, assert_has, echo, rules,
    script::Turn,
    send,
    server::{Answer, Server},
};

const SIGNATURE: &str = "Ab+/9=é";

fn picture() -> Image {
    Image::new("image/png", b"pixels")
}

fn with_tools(builder: Builder) -> Builder {
    let gives = |name, output: Output| {
        tool(name, "", move |(): ()| std::future::ready(output.clone())).risk(Risk::Read)
    };
    builder
        .tool(echo("echo"))
        .tool(echo("files/read.text"))
        .tool(gives("blank", Output::text(" ")))
        .tool(gives("long", Output::text("word ".repeat(2500))))
        .tool(gives(
            "look",
            Output::default()
                .image(picture())
                .image(Image::new("image/gif", b"frames")),
        ))
        .tool(
            tool("fail", "", |(): ()| async {
                Err::<(), _>(std::io::Error::other(""))
            })
            .risk(Risk::Read),
        )
        .tool(tool("denied", "", |(): ()| async {}).risk(Risk::Irreversible))
        .tool(tool("waits", "", |(): ()| async {}))
}

fn random_turn(rng: &mut Rng) -> Turn {
    let names = [
        "echo",
        "files/read.text",
        "blank",
        "long",
        "look",
        "look",
        "fail",
        "denied",
        "waits",
        "cancel",
        "9 é?",
    ];
    let mut turn = Turn::text(
        rng.choice([
            "",
            "",
            " \n",
            "Done.",
            "<think>Hm",
            "<think>Hm</think>Done.",
        ])
        .unwrap(),
    );
    for _ in 0..rng.usize(0..4) {
        let arguments = rng
            .choice([
                "{}",
                "{}",
                "{}",
                "{}",
                "",
                "{\"a\": ",
                "[1]",
                "{\"a\": \"\\ud800\"}",
            ])
            .unwrap();
        turn = turn.and_call(rng.choice(names).unwrap(), arguments);
    }
    turn.cut_off = rng.u8(..8) == 0;
    if rng.bool() {
        turn.signed(SIGNATURE)
    } else {
        turn
    }
}

/// The real engine makes the histories: with failures, cancels, limits, waits, compaction, forks and changes of API.
#[tokio::test]
async fn every_history_that_the_engine_makes_obeys_each_apis_rules() {
    let mut happened = BTreeSet::new();
    let mut requests = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let store = MemoryStore::default();
        let mut servers = Vec::new();
        for api in APIS {
            let mut rng = rng.fork();
            let script = move |_, _: &_| match rng.u8(..16) {
                0 => Answer::events(random_turn(&mut rng).events(api).into_iter().take(2)),
                1 => Answer::json(400, json!({"error": {"code": "context_length_exceeded"}})),
                _ => random_turn(&mut rng).answer(api),
            };
            servers.push(Server::new(script).await);
        }
        let mut run = None;
        for _ in 0..5 {
            let at = rng.usize(..APIS.len());
            let canceller = Arc::new(OnceLock::<Cancel>::new());
            let slot = canceller.clone();
            let cancel = tool("cancel", "", move |(): ()| {
                slot.get().inspect(|run| run.cancel());
                std::future::ready(())
            });
            let harness = with_tools(Harness::builder(Hasty(servers[at].client(APIS[at]))))
                .tool(cancel.risk(Risk::Reversible))
                .store(store.clone())
                .compaction(Compaction::default().window(rng.u32(5000..40_000)))
                .limits(Limits::default().steps(rng.u64(1..8)))
                .build()
                .unwrap();
            let message = [
                Content::from("More"),
                Content::from("See").image(picture()),
                Content::default().image(picture()),
            ];
            let handle = match &run {
                None => harness.run("Go"),
                Some(run) if rng.u8(..5) == 0 => harness.fork(run, 1),
                Some(run) => harness.send(run, rng.choice(message).unwrap()),
            };
            let handle = handle.spawn().await.unwrap();
            canceller.get_or_init(|| handle.canceller());
            let mut receipt = handle.await.unwrap();
            while let Some(pending) = receipt.waiting_for().first() {
                harness
                    .answer(receipt.run(), pending.id, harness_core::Answer::Approve)
                    .await
                    .unwrap();
                harness.steer(receipt.run(), "Mind the gap").await.unwrap();
                receipt = harness.resume(receipt.run()).await.unwrap();
            }
            happened.extend(
                harness
                    .journal(receipt.run())
                    .await
                    .unwrap()
                    .iter()
                    .filter_map(|it| match &it.event {
                        Event::Compacted(_) => Some("compacted"),
                        Event::FeedbackSent { .. } => Some("nudged"),
                        Event::Asked { .. } => Some("waited"),
                        Event::Forked { .. } => Some("forked"),
                        Event::Stopping(harness_core::Stop::Cancelled) => Some("cancelled"),
                        _ => None,
                    }),
            );
            run = Some(receipt.run().clone());
        }
        for (api, request) in APIS
            .iter()
            .zip(&servers)
            .flat_map(|(api, it)| it.received().into_iter().map(move |it| (api, it)))
        {
            requests += 1;
            let checked = std::panic::catch_unwind(|| rules::check(api, &request.body));
            assert!(checked.is_ok(), "seed {seed}, {api}: {}", request.text);
        }
    }
    assert_eq!(
        happened,
        BTreeSet::from(["cancelled", "compacted", "forked", "nudged", "waited"])
    );
    assert!(requests > 500, "only {requests} requests");
}

#[tokio::test]
async fn images_come_after_all_the_results_and_are_labelled() {
    for (api, image) in [
        ("openai-chat", "data:image/png;base64,cGl4ZWxz"),
        ("gemini", "\"data\":\"cGl4ZWxz\""),
    ] {
        let turns = [
            Turn::call("look", "{}").and_call("echo", r#"{"last":1}"#),
            Turn::text("Done."),
        ];
        let server = Server::with(turns.map(|turn| turn.answer(api))).await;
        with_tools(Harness::builder(server.client(api)))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        let text = server.last().text;
        let places =
            ["last", "An image from call c00000001 to look", image].map(|it| text.find(it));
        assert!(
            places[0].is_some() && places.is_sorted(),
            "{places:?} in {text}"
        );
        assert_eq!(text.contains("image/gif cannot be shown"), api == "gemini");
    }
    for (api, path) in [
        ("anthropic", "/messages/2/content/0/content"),
        ("openai-responses", "/input/2/output"),
    ] {
        let server = Server::with([
            Turn::call("look", "{}").answer(api),
            Turn::text("Done.").answer(api),
        ])
        .await;
        with_tools(Harness::builder(server.client(api)))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_has(&server.last().body.pointer(path).unwrap()[0], "cGl4ZWxz");
    }
}

#[tokio::test]
async fn signed_reasoning_survives_a_resume_and_is_dropped_when_stale() {
    for api in APIS {
        let signed = Turn::call("echo", "{}").signed(SIGNATURE);
        let same = format!("{api}:test");
        let other = format!("{api}:other");
        for (model, instructions, tool, is_kept) in [
            (&same, "A", "old", true),
            (&other, "A", "old", false),
            (&same, "B", "old", false),
            (&same, "A", "new", false),
        ] {
            let server = Server::with([signed.answer(api), Turn::text("Done.").answer(api)]).await;
            let store = MemoryStore::default();
            let harness = |model: &str, instructions, tool| {
                let builder = Harness::builder(server.client(model)).store(store.clone());
                let builder = if tool == "new" {
                    builder.tool(echo(tool))
                } else {
                    builder
                };
                builder
                    .instructions(instructions)
                    .tool(echo("echo"))
                    .build()
                    .unwrap()
            };
            let first = harness(&same, "A", "old").run("Go").await.unwrap();
            assert_has(server.last().text, SIGNATURE);
            harness(model, instructions, tool)
                .send(first.run(), "More")
                .await
                .unwrap();
            let last = server.last();
            assert_eq!(
                last.text.matches(SIGNATURE).count(),
                usize::from(is_kept),
                "{}",
                last.text
            );
            assert_eq!(
                last.text.contains(" Let me\\nthink… "),
                is_kept && api != "gemini",
                "{}",
                last.text
            );
            assert_eq!(
                last.text.contains("skip_thought_signature_validator"),
                !is_kept && api == "gemini"
            );
            rules::check(api, &last.body);
            assert_eq!(
                last.text.contains("commentary"),
                api == "openai-responses" && *model == same,
                "the phase is kept"
            );
        }
    }
}

#[tokio::test]
async fn signed_reasoning_is_the_same_once_saved_and_goes_with_an_earlier_message() {
    for api in APIS {
        let server = Server::with([Turn::text("Hello.").signed(SIGNATURE).answer(api)]).await;
        let model = server.client(api);
        let mut messages = vec![Message::user("Hi")];
        let reply = send(&model, &Request::new(&messages)).await.unwrap();
        messages.extend([Message::Assistant(reply.into()), Message::user("More")]);
        let mut loaded: Vec<Message> =
            serde_json::from_str(&serde_json::to_string(&messages).unwrap()).unwrap();
        send(&model, &Request::new(&messages)).await.unwrap();
        send(&server.client(api), &Request::new(&loaded))
            .await
            .unwrap();
        loaded[0] = Message::user("A summary");
        send(&model, &Request::new(&loaded)).await.unwrap();
        let texts: Vec<_> = server
            .received()
            .into_iter()
            .map(|request| request.text)
            .collect();
        assert_eq!(texts[1], texts[2]);
        assert_eq!(
            (texts[2].contains(SIGNATURE), texts[3].contains(SIGNATURE)),
            (true, false),
            "{api}"
        );
    }
}

#[tokio::test]
async fn redacted_and_plain_reasoning_go_back_as_they_came() {
    let redacted = json!({"type": "redacted_thinking", "data": "xyz"});
    let start = json!({"type": "content_block_start", "index": 7, "content_block": redacted});
    let plain = json!({"choices": [{"delta": {"reasoning_content": "Hm."}}]});
    for (api, event, path, sent) in [
        (
            "anthropic",
            start,
            "/messages/1/content/0",
            redacted.clone(),
        ),
        (
            "openai-chat",
            plain,
            "/messages/2/reasoning_content",
            json!("Hm."),
        ),
    ] {
        let first = Answer::events(
            [event]
                .into_iter()
                .chain(Turn::call("echo", "{}").events(api)),
        );
        let server = Server::with([first, Turn::text("Done.").answer(api)]).await;
        Harness::builder(server.client(api))
            .tool(echo("echo"))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(server.last().body.pointer(path), Some(&sent));
    }
}

#[tokio::test]
async fn each_request_starts_with_the_bytes_of_the_last() {
    for api in APIS {
        let step = move |index: usize, _: &_| {
            Turn::call("echo", json!({"x": index.to_string().repeat(3000)}))
                .signed("s")
                .answer(api)
        };
        let server = Server::new(step).await;
        let builder = Harness::builder(server.client(api))
            .tool(echo("echo"))
            .limits(Limits::default().steps(12));
        builder.build().unwrap().run("Go").await.unwrap();
        let received = server.received();
        assert_eq!(received.len(), 12);
        for pair in received.windows(2) {
            let last = rules::conversation(&pair[0].body)
                .last()
                .unwrap()
                .to_string();
            let end = pair[0].text.rfind(&last).unwrap() + last.len();
            assert!(pair[1].text.starts_with(&pair[0].text[..end]), "{api}");
        }
    }
}

#[tokio::test]
async fn a_message_is_encoded_once() {
    for api in APIS {
        let server = Server::with([Turn::text("Hello.").answer(api)]).await;
        let model = server.client(api);
        let memo = Memo::default();
        let body = async |messages: &[Message], memo| {
            let mut request = Request::new(messages);
            request.memo = memo;
            send(&model, &request).await.unwrap();
            server.last().text
        };
        let said =
            || Message::Assistant(harness_core::model::Reply::text("x".repeat(20_000)).into());
        let mut messages = Vec::new();
        for next in [
            vec![],
            vec![],
            vec![said()],
            vec![said()],
            vec![],
            vec![said()],
            vec![],
        ] {
            messages.extend(next.into_iter().chain([Message::user("First")]));
            assert_eq!(
                body(&messages, Some(&memo)).await,
                body(&messages, None).await
            );
        }
        // A caller breaks its promise here, which shows that what was encoded is not looked at again.
        messages[0] = Message::user("Changed");
        messages.extend([said(), Message::user("Last")]);
        let text = body(&messages, Some(&memo)).await;
        assert!(text.contains("Last") && !text.contains("Changed"));
    }
}

#[tokio::test]
async fn an_overflow_is_compacted_away_or_stops_the_run() {
    let overflow = || Answer::json(400, json!({"error": {"message": "prompt is too long"}}));
    let server = Server::new(move |index, request| match index {
        _ if request.text.len() > 12_000 => overflow(),
        0..8 => {
            Turn::call("echo", json!({"x": index.to_string().repeat(1000)})).answer("anthropic")
        }
        _ => Turn::text("Done.").answer("anthropic"),
    });
    for (server, answer) in [
        (server.await, Some("Done.")),
        (Server::with([overflow()]).await, None),
    ] {
        let harness = Harness::builder(server.client("anthropic"))
            .tool(echo("echo"))
            .build()
            .unwrap();
        assert_eq!(harness.run("Go").await.unwrap().answer(), answer);
        let sizes: Vec<_> = server
            .received()
            .iter()
            .map(|request| request.text.len())
            .collect();
        assert!(
            if answer.is_some() {
                sizes.iter().any(|size| *size > 12_000)
            } else {
                sizes.len() == 1
            },
            "{sizes:?}"
        );
    }
}
