//! Guards screen every message and the answer, and masking rules can be replaced.

use futures::StreamExt;
use harness_core::{
    Answer, Contract, Error, Guard, Harness, Live, Masking, Risk, Screening, ToolError, guard,
    json,
    model::Reply,
    testing::{self, Scripted},
    tool, tool_with,
};

use crate::support::*;

fn no_phone() -> impl Guard {
    guard(|text| Screening::Rewrite(text.replace("555-0100", "[phone]")))
}

fn no_pricing() -> impl Guard {
    guard(|text| {
        if text.contains("price") {
            Screening::Block("no pricing".into())
        } else {
            Screening::Pass
        }
    })
}

#[tokio::test]
async fn every_way_in_is_screened_before_it_is_stored() {
    let ask = tool_with("ask", "", |_: Order, cx| async move {
        cx.answer()
            .map(|answer| format!("{answer:?}"))
            .ok_or_else(|| ToolError::waiting("Which number?"))
    });
    let model = Scripted::new([call("ask", 1), done(), done()]);
    let harness = allowing(&model, ask.risk(Risk::Read))
        .guard_messages(no_phone())
        .build()
        .unwrap();
    let waiting = harness.run("Start 555-0100").id("r").await.unwrap();
    harness.steer("r", "Steer 555-0100").await.unwrap();
    answer(&harness, &waiting, Answer::reply("Reply 555-0100")).await;
    harness
        .send("r", "Send 555-0100")
        .amend(Contract::new("Amend 555-0100"))
        .await
        .unwrap();

    let journal = json!(harness.journal("r").await.unwrap()).to_string();
    assert!(!journal.contains("555-0100"), "{journal}");
    for way in ["Start", "Steer", "Reply", "Send", "Amend"] {
        assert_has(&journal, &format!("{way} [phone]"));
    }
}

#[tokio::test]
async fn a_blocked_message_is_an_error_and_leaves_no_trace() {
    let model = Scripted::new([done()]);
    let harness = Harness::builder(model.clone())
        .guard_messages(no_pricing())
        .build()
        .unwrap();
    assert!(
        matches!(harness.run("The price?").id("r").await, Err(Error::Blocked(why)) if why == "no pricing")
    );
    harness.run("Hello").id("r").await.unwrap();
    assert!(matches!(
        harness.send("r", "The price?").await,
        Err(Error::Blocked(_))
    ));
    assert!(!harness.is_due("r").await.unwrap());
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn only_the_cleared_answer_is_streamed_and_put_in_the_receipt() {
    let model = Scripted::new(["The price is 5.", "Call 555-0100 for it."]);
    let harness = Harness::builder(model.clone())
        .guard_answers(no_pricing())
        .guard_answers(no_phone());
    let harness = harness.build().unwrap();
    let events: Vec<_> = harness
        .run("Go")
        .id("r")
        .spawn()
        .await
        .unwrap()
        .collect()
        .await;
    let streamed: Vec<_> = events
        .into_iter()
        .filter(|event| matches!(event, Live::Text(_)))
        .collect();
    assert_eq!(streamed, [Live::Text("Call [phone] for it.".into())]);
    assert_eq!(
        harness.receipt("r").await.unwrap().answer(),
        Some("Call [phone] for it.")
    );
    assert_has(told(&model, 1), "no pricing");
}

#[tokio::test]
async fn an_answer_does_not_pass_a_guard_that_panics() {
    let builder = Harness::builder(Scripted::new([Reply::text("Unscreened")]));
    let harness = builder
        .guard_answers(guard(|_| panic!("oops")))
        .build()
        .unwrap();
    assert_has(
        harness.run("Go").id("r").await.unwrap_err(),
        "a guard panicked",
    );
    assert_eq!(harness.receipt("r").await.unwrap().answer(), None);
}

#[tokio::test]
async fn a_guard_never_sees_a_secret() {
    let blind = guard(|text| {
        if text.contains("hunter2!") {
            Screening::Block("seen".into())
        } else {
            Screening::Pass
        }
    });
    let harness = Harness::builder(Scripted::new([done()]))
        .secret("hunter2!")
        .guard_messages(blind)
        .build()
        .unwrap();
    assert_has(
        harness.run("Use hunter2!").await.unwrap().objective(),
        "[secret hidden]",
    );
}

#[tokio::test]
async fn an_applications_masking_rule_covers_results_and_the_stream() {
    let cards = Masking::default().rule(|text| {
        text.match_indices("4111 1111")
            .map(|(at, _)| at..at + 9)
            .collect()
    });
    let model = Scripted::new([call("t", 1), Reply::text("It is 4111 1111 now.")]);
    let card = tool("t", "", |_: Order| async { "card 4111 1111" });
    let harness = allowing(&model, card).masking(cards).build().unwrap();
    let events: Vec<_> = harness.run("Go").spawn().await.unwrap().collect().await;
    assert_has(told(&model, 1), "card [secret hidden]");
    assert_has(json!(events), "It is [secret hidden]");
}

#[test]
fn without_rules_only_declared_secrets_are_masked() {
    let key = format!("ghp_{}", "a1B2".repeat(9));
    assert_ne!(testing::builder().build().unwrap().mask(&key), key);
    let harness = testing::builder()
        .masking(Masking::none())
        .secret("hunter2!")
        .build()
        .unwrap();
    assert_eq!(harness.mask(&key), key);
    assert_has(harness.mask("hunter2!"), "[secret hidden]");
}
