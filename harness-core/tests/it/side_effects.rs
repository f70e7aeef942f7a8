//! What a call says of itself while it runs: its changes outside files, and that it was destructive.

use std::future::ready;

use harness_core::{
    Context, Harness, Limit, Limits, Risk, Stop, ToolError, json, model::Reply, receipt::How,
    testing::Scripted, tool::Undo, tool_with, workspace::Change,
};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Turn {
    from: u64,
    to: u64,
}

/// The model turns a dial through these positions. The call fails when it reaches 9.
fn turning(positions: &[u64], undone: &Log) -> Harness {
    let undone = undone.clone();
    let turn = |turn: Turn, cx: Context| async move {
        let change = Change {
            path: "dial".into(),
            before: Some(turn.from.to_string()),
            after: Some(turn.to.to_string()),
        };
        cx.intend_side_effects(&[change], json!(turn.from)).await?;
        match turn.to {
            9 => Err(ToolError::not_done("it broke")),
            _ => Ok(()),
        }
    };
    let dial = tool_with("dial", "", turn)
        .risk(Risk::Reversible)
        .undo_with(move |_, kept, _| ready(undone.push(kept.as_u64().unwrap())))
        .with_spec(|spec| spec.undo(Undo::Workspace));
    let calls = positions
        .windows(2)
        .map(|pair| Reply::call("dial", json!({"from": pair[0], "to": pair[1]})));
    Harness::builder(Scripted::new(calls.chain([done()])))
        .tool(dial)
        .workspace(Files::default())
        .build()
        .unwrap()
}

#[tokio::test]
async fn side_effects_are_listed_net_and_undone_last_first_even_if_their_call_failed() {
    let undone = Log::default();
    let harness = turning(&[1, 2, 9], &undone);
    let receipt = harness.run("Go").id("r").await.unwrap();
    let [changed] = receipt.changed() else {
        panic!("{receipt}");
    };
    assert_eq!(changed.what, "dial (1 -> 9)");
    assert_eq!(changed.how, How::Changed);

    assert!(harness.undo("r").await.unwrap().is_complete());
    assert!(harness.undo("r").await.unwrap().undone.is_empty());
    assert_eq!(undone.all(), [2, 1]);
    assert_eq!(harness.receipt("r").await.unwrap().changed(), []);
}

#[tokio::test]
async fn side_effects_that_cancel_out_are_not_listed() {
    let harness = turning(&[1, 2, 1], &Log::default());
    assert_eq!(harness.run("Go").await.unwrap().changed(), []);
}

#[tokio::test]
async fn a_call_that_turns_out_destructive_counts_and_stops_the_run_at_the_limit() {
    let answers = Log::default();
    let log = answers.clone();
    let sweep = tool_with("sweep", "", move |_: Order, cx: Context| {
        let log = log.clone();
        async move { log.push(cx.count_as_destructive().await.unwrap().into()) }
    });
    let calls = (1..=3).map(|id| Reply::call("sweep", json!({"id": id})));
    let harness = Harness::builder(Scripted::new(calls))
        .tool(sweep.risk(Risk::Reversible))
        .limits(Limits::default().destructive(1))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(receipt.stopped(), Some(&Stop::Limit(Limit::Destructive)));
    assert_eq!(receipt.usage().destructive, 1);
    assert_eq!(answers.all(), [1, 0]);
}
