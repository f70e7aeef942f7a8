//! A tool calls tools and starts runs through its context, each through the gateway and on the same budget.

use std::{
    future::ready,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use harness_core::{
    Answer, Builder, Context, Decision, Harness, Limit, Limits, Risk, Status, Stop, Tool, ToolError, ToolSpec, json,
    model::Reply,
    policy,
    testing::Scripted,
    tool,
    tool::{Adapter, Failure},
    tool_with,
};

use crate::{disk::Disk, support::*};

/// Calls `t` on orders 1 to 3.
fn batch() -> impl Tool {
    let all = |(): (), cx: Context| async move {
        let mut results = Vec::new();
        for id in 1..=3 {
            results.push(cx.call_tool("t", json!({"id": id})).await?.text);
        }
        Ok::<_, ToolError>(results.join(", "))
    };
    tool_with("batch", "", all)
        .with_spec(ToolSpec::delegating)
        .undo_with(|(), _, cx| async move { cx.undo_calls().await })
}

/// Its model calls `batch`, and answers with the result.
fn calling(batch: impl Tool) -> Builder {
    let model = Scripted::from_fn(|_, request| match request.messages {
        [.., _, last] => Ok(Reply::text(last.text())),
        _ => Ok(Reply::call("batch", "{}")),
    });
    Harness::builder(model).tool(batch)
}

fn allow_all(builder: Builder) -> Builder {
    builder.policy(policy(|_| Decision::Allow))
}

#[tokio::test]
async fn nested_calls_are_in_the_receipt_and_the_trajectory() {
    let harness = allow_all(calling(batch())).tool(Log::default().tool("t", Risk::External)).build().unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!(receipt.answer(), Some("did 1, did 2, did 3"));
    assert_eq!(receipt.changed().len(), 3);
    assert_eq!(receipt.usage().destructive, 3);
    harness.trajectory("r").await.unwrap().assert_calls(["batch", "t", "t", "t"]);
}

#[tokio::test]
async fn a_policy_binds_nested_calls() {
    let log = Log::default();
    let not_two = policy(|call| if call.args["id"] == 2 { Decision::deny("not 2") } else { Decision::Allow });
    let harness = calling(batch()).tool(log.tool("t", Risk::External)).policy(not_two).build().unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!(log.all(), [1]);
    assert_has(receipt, "called t {\"id\":1}");
    harness.trajectory("r").await.unwrap().assert_failed("t", Failure::Denied);
}

#[tokio::test]
async fn each_nested_call_is_approved_in_the_parent_and_none_runs_twice() {
    let log = Log::default();
    let harness = calling(batch()).tool(log.tool("t", Risk::External)).build().unwrap();
    let mut receipt = harness.run("Go").await.unwrap();
    for id in 1..=3 {
        assert_eq!(receipt.waiting_for()[0].arguments, json!({"id": id}));
        receipt = answer(&harness, &receipt, Answer::Approve).await;
    }
    assert_eq!(receipt.answer(), Some("did 1, did 2, did 3"));
    assert_eq!(log.all(), [1, 2, 3]);
}

#[tokio::test]
async fn nested_calls_meet_the_parents_limit_and_go_on_when_it_is_raised() {
    let log = Log::default();
    let harness = allow_all(calling(batch())).tool(log.tool("t", Risk::External)).build().unwrap();
    let stopped = harness.run("Go").id("r").limits(Limits::default().destructive(2)).await.unwrap();
    assert_eq!(stopped.stopped(), Some(&Stop::Limit(Limit::Destructive)));
    assert_eq!(log.all(), [1, 2]);
    harness.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(log.all(), [1, 2, 3]);
}

#[tokio::test]
async fn no_nested_call_runs_twice_wherever_the_store_fails() {
    for appends in 1..40 {
        let log = Log::default();
        let disk = Disk::default();
        disk.gauges().appends_left = Some(appends);
        let builder = allow_all(calling(batch())).tool(log.tool("t", Risk::External));
        let harness = builder.store(disk.clone()).build().unwrap();
        let _ = harness.run("Go").id("r").await;
        disk.gauges().appends_left = None;
        let mut receipt = harness.resume("r").await.unwrap();
        if receipt.status() == Status::Waiting {
            receipt = answer(&harness, &receipt, Answer::Happened).await;
        }
        assert_eq!(log.all(), [1, 2, 3], "after {appends} appends: {receipt}");
        assert_eq!(receipt.changed().len(), 3, "after {appends} appends: {receipt}");
    }
}

#[tokio::test]
async fn a_tool_that_makes_other_calls_when_it_runs_again_is_refused() {
    let log = Log::default();
    let attempts = AtomicU64::new(1);
    let fickle = tool_with("batch", "", move |(): (), cx: Context| {
        let id = attempts.fetch_add(1, Relaxed);
        async move { cx.call_tool("t", json!({"id": id})).await }
    });
    let harness = calling(fickle.with_spec(ToolSpec::delegating)).tool(log.tool("t", Risk::External)).build().unwrap();
    let receipt = answer(&harness, &harness.run("Go").await.unwrap(), Answer::Approve).await;
    assert_has(receipt.answer().unwrap(), "not the one made before");
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_read_can_only_make_reads() {
    let log = Log::default();
    let read = Adapter::new(batch()).with_spec(|spec| spec.risk(Risk::Read));
    let harness = allow_all(calling(read)).tool(log.tool("t", Risk::Reversible)).build().unwrap();
    assert_has(harness.run("Go").await.unwrap().answer().unwrap(), "may only read");
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_nested_call_cannot_reach_a_tool_that_is_off_offer() {
    let log = Log::default();
    let harness = calling(batch()).tool_if(log.tool("t", Risk::Read), |_| false).build().unwrap();
    assert_has(harness.run("Go").await.unwrap().answer().unwrap(), "not available now");
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_tool_that_calls_itself_is_stopped() {
    let again = tool_with("batch", "", |(): (), cx: Context| async move { cx.call_tool("batch", json!({})).await });
    let harness = calling(again.risk(Risk::Read)).build().unwrap();
    assert_has(harness.run("Go").await.unwrap().answer().unwrap(), "8 levels deep at most");
}

#[tokio::test]
async fn undo_takes_nested_calls_back_last_first() {
    let voided = Log::default();
    let seen = voided.clone();
    let book = tool("t", "", |_: Order| async {}).undo_with(move |order, _, _| ready(seen.push(order.id)));
    let harness = allow_all(calling(batch())).tool(book).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert!(harness.undo("r").await.unwrap().is_complete());
    assert_eq!(voided.all(), [3, 2, 1]);
}

#[tokio::test]
async fn a_call_can_have_several_children_that_each_wait_and_go_on() {
    let log = Log::default();
    let model = Scripted::from_fn(|_, request| match request.messages {
        [task] => Ok(call("t", task.text().parse().unwrap())),
        _ => Ok(done()),
    });
    let worker = Harness::builder(model).tool(log.tool("t", Risk::External)).build().unwrap();
    let both = tool_with("batch", "", move |(): (), cx: Context| {
        let worker = worker.clone();
        async move {
            for task in ["1", "2"] {
                cx.child().named(task).harness(worker.clone()).run(task).await?;
            }
            Ok::<_, ToolError>(())
        }
    });
    let harness = calling(both.with_spec(ToolSpec::delegating)).build().unwrap();
    let mut receipt = harness.run("Go").await.unwrap();
    for _ in 0..2 {
        receipt = answer(&harness, &receipt, Answer::Approve).await;
    }
    assert_eq!(log.all(), [1, 2]);
    assert_eq!(receipt.changed().len(), 2);
    assert_eq!(receipt.usage().steps, 6);
}
