use harness_core::{
    Context, Decision, Harness, Output, Proposal, Risk, Status, ToolError, Value, async_trait,
    json,
    model::{Image, Message, Reply},
    policy,
    testing::{self, Kit, Scripted},
    tool,
    tool::{Failure, Hook},
    tool_with,
};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn a_bad_call_never_runs_and_the_model_is_told_exactly_why() {
    let cases = [
        (
            Reply::call("act", "{id: 7}"),
            "not valid JSON: key must be a string at line 1 column 2",
        ),
        (Reply::call("act", r#"{"id": 7"#), "probably cut off"),
        (call("act", 7).cut_off(), "cut off at the token limit"),
        (
            Reply::call("act", json!({"id": 7, "dry_run": true})),
            "undeclared field `dry_run` (the fields are: `id`)",
        ),
        (
            call("act", 1001),
            "`id`: 1001 is greater than the maximum of 1000",
        ),
        (
            Reply::call("act", json!({"id": "7"})),
            "is not of type \"integer\"",
        ),
        (Reply::call("act", ""), "\"id\" is a required property"),
        (Reply::call("act", "[7]"), "is not of type \"object\""),
        (Reply::call("act", "[".repeat(100_000)), "recursion limit"),
        (call("atc", 7), "no such tool. The tools are: `act`."),
        (call("Act", 7), "Did you mean `act`?"),
    ];
    for (reply, why) in cases {
        let (log, model) = (Log::default(), Scripted::new([reply, done()]));
        let harness = Harness::builder(model.clone())
            .tool(log.tool("act", Risk::Read))
            .build()
            .unwrap();
        harness.run("Act").await.unwrap();
        assert_eq!(log.all(), [0; 0], "{why}");
        assert_has(told(&model, 1), why);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_overlap_other_calls_run_alone_and_results_keep_their_order() {
    let wait = |name, risk| {
        let sleep = |order: Order| async move {
            tokio::time::sleep(secs(order.id)).await;
            order.id
        };
        tool(name, "", sleep).risk(risk)
    };
    let calls = [
        ("read", 2),
        ("write", 10),
        ("write", 20),
        ("read", 5),
        ("read", 4),
    ];
    let reply = calls.iter().fold(call("read", 3), |reply, (name, id)| {
        reply.and_call(name, json!({ "id": id }))
    });
    let model = Scripted::new([reply, done()]);
    let harness = Harness::builder(model.clone())
        .tool(wait("read", Risk::Read))
        .tool(wait("write", Risk::Reversible));
    let start = Instant::now();
    harness.build().unwrap().run("Go").await.unwrap();

    assert_eq!(start.elapsed().as_secs(), 3 + 10 + 20 + 5);
    let messages = &model.requests()[1].messages;
    assert_eq!(
        messages[2..].iter().map(Message::text).collect::<Vec<_>>(),
        ["3", "2", "10", "20", "5", "4"]
    );
    let Message::Assistant(reply) = &messages[1] else {
        panic!()
    };
    for (call, message) in reply.calls().zip(&messages[2..]) {
        assert!(matches!(message, Message::Tool(result) if result.call == call.id));
    }
}

#[tokio::test]
async fn one_reply_cannot_make_calls_without_end() {
    let log = Log::default();
    let flood = (2..=500).fold(call("act", 1), |reply, id| {
        reply.and_call("act", json!({ "id": id }))
    });
    let model = Scripted::new([flood, done()]);
    Harness::builder(model.clone())
        .tool(log.tool("act", Risk::Read))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all().len(), 128);
    assert_has(told(&model, 1), "128 calls at most");
}

#[tokio::test]
async fn results_are_text_json_or_images() {
    let text = tool("t", "", |(): ()| async {
        Ok::<_, ToolError>("a \"quoted\" word".to_owned())
    });
    assert_eq!(testing::call(text, "{}").await.text, "a \"quoted\" word");
    let data = tool("t", "", |order: Order| async { Ok::<_, ToolError>(order) });
    assert_eq!(
        testing::call(data, json!({"id": 3})).await.text,
        r#"{"id":3}"#
    );

    let shots = || {
        Output::text("shots")
            .image(Image::new("image/png", b"png"))
            .image(Image::new("image/tiff", b"x"))
    };
    let result = testing::call(tool("t", "", move |(): ()| async move { shots() }), "{}").await;
    assert_eq!(result.images, [Image::from_base64("image/png", "cG5n")]);
    assert_has(result.text, "1 image(s) left out");
}

#[tokio::test]
async fn an_error_or_a_panic_becomes_a_classified_result() {
    let missing = tool("t", "", |(): ()| async {
        Err::<(), _>(ToolError::missing("no order 8; list them first"))
    });
    let result = testing::call(missing, "{}").await;
    assert_eq!(
        (result.failure, &*result.text),
        (Some(Failure::MissingContext), "no order 8; list them first")
    );

    let plain = tool("t", "", |(): ()| async {
        Err::<(), _>(std::io::Error::other("reset"))
    });
    assert_has(
        testing::call(plain, "{}").await.text,
        "reset\nThe call may have taken effect",
    );

    let panics = tool("t", "", |order: Order| async move {
        assert_eq!(order.id, 0, "boom")
    });
    let result = testing::call(panics, json!({"id": 1})).await;
    assert_eq!(result.failure, Some(Failure::Panic));
    assert_has(result.text, "boom");
}

#[tokio::test]
async fn a_fifty_megabyte_result_is_shortened_to_its_head_and_tail() {
    let huge = tool("dump", "", |(): ()| async {
        format!("HEAD{}TAIL", "ж".repeat(25 << 20))
    })
    .risk(Risk::Read);
    let model = Scripted::new([Reply::call("dump", "{}"), done()]);
    Harness::builder(model.clone())
        .tool(huge)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let shown = told(&model, 1);
    assert!(shown.len() <= 16 * 1024 && shown.starts_with("HEAD") && shown.ends_with("TAIL"));
    assert_eq!(model.requests()[0].tool_names(), ["dump"]);
    assert_eq!(model.requests()[1].tool_names(), ["dump", "read_result"]);
}

#[tokio::test]
async fn the_model_can_page_through_all_of_a_shortened_result() {
    let whole: String = (0..2000).map(|n| format!("рядок {n};")).collect();
    let text = whole.clone();
    let dump = tool("dump", "", move |(): ()| std::future::ready(text.clone())).risk(Risk::Read);
    let kit = Kit::new(testing::builder().tool(dump).result_bytes(1000)).await;
    assert_has(
        kit.call("dump", "{}").await.text,
        r#"call read_result {"result": 1, "offset": "#,
    );

    let mut read = String::new();
    while read.len() < whole.len() {
        let page = kit
            .call("read_result", json!({"result": 1, "offset": read.len()}))
            .await
            .text;
        assert!(page.len() <= 1000);
        read += page.rsplit_once("\n[bytes").unwrap().0;
    }
    assert_eq!(read, whole);
    let past = kit
        .call("read_result", json!({"result": 1, "offset": u64::MAX}))
        .await;
    assert_eq!(past.failure, Some(Failure::InvalidArguments));
}

#[tokio::test]
async fn the_ladder_decides_when_policies_abstain_and_the_strictest_policy_wins() {
    let (log, args) = (Log::default(), json!({"id": 7}));
    let abstain = || policy(|_| Decision::Abstain);
    for risk in [Risk::Read, Risk::Reversible] {
        assert_eq!(
            testing::decide(abstain(), log.tool("t", risk), &args).await,
            Decision::Allow
        );
    }
    assert!(matches!(
        testing::decide(abstain(), log.tool("t", Risk::External), &args).await,
        Decision::Ask(_)
    ));
    assert!(matches!(
        testing::decide(abstain(), log.tool("t", Risk::Irreversible), &args).await,
        Decision::Deny(_)
    ));
    assert!(matches!(
        testing::decide(abstain(), tool("t", "", |(): ()| async {}), "{}").await,
        Decision::Ask(_)
    ));

    let small = policy(|call| match call.args_of::<Order>("t") {
        Some(order) if order.id < 20 => Decision::Allow,
        _ => Decision::Abstain,
    });
    let unlucky = policy(|call| {
        if call.args["id"] == 13 {
            Decision::deny("unlucky")
        } else {
            Decision::Abstain
        }
    });
    let kit = Kit::new(
        testing::builder()
            .tool(log.tool("t", Risk::External))
            .policy(unlucky)
            .policy(small),
    )
    .await;
    assert_eq!(kit.decide("t", json!({"id": 19})).await, Decision::Allow);
    assert!(matches!(
        kit.decide("t", json!({"id": 20})).await,
        Decision::Ask(_)
    ));
    assert_has(
        kit.call("t", json!({"id": 13})).await.text,
        "denied: unlucky\nThat is final",
    );
    assert_eq!(log.all(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_panics_or_hangs_has_said_no() {
    struct Hangs;
    #[async_trait]
    impl harness_core::Policy for Hangs {
        async fn decide(&self, _: &Proposal<'_>) -> Decision {
            std::future::pending().await
        }
    }
    let (log, args) = (Log::default(), json!({"id": 7}));
    let panics = policy(|_| -> Decision { panic!("bug") });
    assert_eq!(
        testing::decide(panics, log.tool("t", Risk::Read), &args).await,
        Decision::deny("a policy panicked: bug")
    );
    let hung = testing::decide(Hangs, log.tool("t", Risk::Read), &args).await;
    assert_eq!(hung, Decision::deny("a policy did not finish within 30s"));
}

#[tokio::test]
async fn a_failed_precondition_refuses_the_call_before_anyone_is_asked() {
    let never = tool("t", "", |_: Order| async { "ran" })
        .require(|_, _| async { Err(ToolError::missing("no such order")) });
    let result = testing::call(never, json!({"id": 7})).await;
    assert_eq!((&*result.text, result.asked), ("no such order", None));
}

#[tokio::test]
async fn hooks_refuse_before_a_call_and_add_to_it_after() {
    struct Lint;
    #[async_trait]
    impl Hook for Lint {
        async fn before(&self, call: &Proposal<'_>) -> Result<(), ToolError> {
            if call.args["id"] == 1 {
                Err(ToolError::denied("not one"))
            } else {
                Ok(())
            }
        }
        async fn after(&self, call: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
            output.text += " and formatted";
            if call.args["id"] == 3 {
                Err(ToolError::not_done("lint failed"))
            } else {
                Ok(())
            }
        }
    }
    let log = Log::default();
    let kit = Kit::new(
        testing::builder()
            .tool(log.tool("t", Risk::Reversible))
            .hook(Lint),
    )
    .await;
    assert_eq!(kit.call("t", json!({"id": 1})).await.text, "not one");
    assert_eq!(
        kit.call("t", json!({"id": 2})).await.text,
        "did 2 and formatted"
    );
    let linted = kit.call("t", json!({"id": 3})).await;
    assert_eq!(linted.failure, Some(Failure::CheckFailed));
    assert_has(
        linted.text,
        "took effect, but a check after it failed: lint failed",
    );
    assert_eq!((log.all(), kit.receipt().changed().len()), (vec![2, 3], 2));
}

#[tokio::test]
async fn tools_reach_application_state_and_the_caller_which_the_model_never_sees() {
    let who = tool_with("who", "", |(): (), cx: Context| async move {
        Ok::<_, ToolError>(cx.caller::<Value>()?["user"] == *cx.state::<String>()?)
    });
    let model = Scripted::new([Reply::call("who", "{}"), done()]);
    let harness = Harness::builder(model.clone())
        .tool(who.risk(Risk::Read))
        .state("u-4711".to_owned())
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .caller(json!({"user": "u-4711"}))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), &*told(&model, 1)),
        (Status::Unverified, "true")
    );
    assert!(!format!("{:?}", model.requests()).contains("u-4711"));
}
