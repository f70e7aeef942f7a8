//! A tool calls tools and starts runs through its context, each through the gateway and on the same budget.

use std::{
    future::ready,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use harness_core::{
    Answer, Builder, Context, Contract, Decision, Harness, Limit, Limits, Risk, StateStore, Status,
    Stop, SubAgent, Tool, ToolError, ToolSpec, check, json,
    model::{Message, Reply},
    policy,
    store::{MemoryStore, Query},
    testing::Scripted,
    tool,
    tool::{Adapter, Failure, Undo},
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
        [.., last @ Message::Tool(_)] => Ok(Reply::text(last.text())),
        _ => Ok(Reply::call("batch", "{}")),
    });
    Harness::builder(model).tool(batch)
}

fn allow_all(builder: Builder) -> Builder {
    builder.policy(policy(|_| Decision::Allow))
}

#[tokio::test]
async fn nested_calls_are_in_the_receipt_and_the_trajectory() {
    let harness = allow_all(calling(batch()))
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!(receipt.answer(), Some("did 1, did 2, did 3"));
    assert_eq!(receipt.changed().len(), 3);
    assert_eq!(receipt.usage().destructive, 3);
    harness
        .trajectory("r")
        .await
        .unwrap()
        .assert_calls(["batch", "t", "t", "t"]);
}

#[tokio::test]
async fn a_policy_binds_nested_calls() {
    let log = Log::default();
    let not_two = policy(|call| {
        if call.args["id"] == 2 {
            Decision::deny("not 2")
        } else {
            Decision::Allow
        }
    });
    let harness = calling(batch())
        .tool(log.tool("t", Risk::External))
        .policy(not_two)
        .build()
        .unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!(log.all(), [1]);
    assert_has(receipt, "called t {\"id\":1}");
    harness
        .trajectory("r")
        .await
        .unwrap()
        .assert_failed("t", Failure::Denied);
}

#[tokio::test]
async fn each_nested_call_is_approved_in_the_parent_and_none_runs_twice() {
    let log = Log::default();
    let harness = calling(batch())
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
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
    let harness = allow_all(calling(batch()))
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
    let stopped = harness
        .run("Go")
        .id("r")
        .limits(Limits::default().destructive(2))
        .await
        .unwrap();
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
        assert_eq!(
            receipt.changed().len(),
            3,
            "after {appends} appends: {receipt}"
        );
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
    let harness = calling(fickle.with_spec(ToolSpec::delegating))
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
    let receipt = answer(&harness, &harness.run("Go").await.unwrap(), Answer::Approve).await;
    assert_has(receipt.answer().unwrap(), "not the one made before");
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_read_can_only_make_reads() {
    let log = Log::default();
    let read = Adapter::new(batch()).with_spec(|spec| spec.risk(Risk::Read));
    let harness = allow_all(calling(read))
        .tool(log.tool("t", Risk::Reversible))
        .build()
        .unwrap();
    assert_has(
        harness.run("Go").await.unwrap().answer().unwrap(),
        "may only read",
    );
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_nested_call_cannot_reach_a_tool_that_is_off_offer() {
    let log = Log::default();
    let harness = calling(batch())
        .tool_if(log.tool("t", Risk::Read), |_| false)
        .build()
        .unwrap();
    assert_has(
        harness.run("Go").await.unwrap().answer().unwrap(),
        "not available now",
    );
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_tool_that_calls_itself_is_stopped() {
    let again = tool_with("batch", "", |(): (), cx: Context| async move {
        cx.call_tool("batch", json!({})).await
    });
    let harness = calling(again.risk(Risk::Read)).build().unwrap();
    assert_has(
        harness.run("Go").await.unwrap().answer().unwrap(),
        "8 levels deep at most",
    );
}

#[tokio::test]
async fn undo_takes_nested_calls_back_last_first() {
    let voided = Log::default();
    let seen = voided.clone();
    let book =
        tool("t", "", |_: Order| async {}).undo_with(move |order, _, _| ready(seen.push(order.id)));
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
    let worker = Harness::builder(model)
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
    let both = tool_with("batch", "", move |(): (), cx: Context| {
        let worker = worker.clone();
        async move {
            for task in ["1", "2"] {
                cx.child()
                    .named(task)
                    .harness(worker.clone())
                    .run(task)
                    .await?;
            }
            Ok::<_, ToolError>(())
        }
    });
    let harness = calling(both.with_spec(ToolSpec::delegating))
        .build()
        .unwrap();
    let mut receipt = harness.run("Go").await.unwrap();
    for _ in 0..2 {
        receipt = answer(&harness, &receipt, Answer::Approve).await;
    }
    assert_eq!(log.all(), [1, 2]);
    assert_eq!(receipt.changed().len(), 2);
    assert_eq!(receipt.usage().steps, 6);
}

#[tokio::test]
async fn a_tool_that_is_not_delegating_cannot_keep_an_effect_out_of_the_receipt() {
    let log = Log::default();
    let only_files = Adapter::new(batch()).with_spec(|spec| spec.undo(Undo::Workspace));
    let builder = allow_all(calling(only_files)).workspace(Files::default());
    let harness = builder.tool(log.tool("t", Risk::External)).build().unwrap();
    assert_has(
        harness.run("Go").await.unwrap().answer().unwrap(),
        "may only read",
    );
    assert!(log.all().is_empty());
}

#[tokio::test]
async fn a_delegating_call_that_delegates_nothing_earns_no_pass() {
    let idle =
        tool("batch", "", |(): ()| async { "Nothing to do." }).with_spec(ToolSpec::delegating);
    let harness = calling(idle)
        .verifier("fine", check(|(): ()| async { true }))
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("fine"))
        .await
        .unwrap();
    assert_eq!(receipt.status(), Status::Unverified, "{receipt}");
    assert!(!receipt.to_string().contains("did not finish"), "{receipt}");
}

#[tokio::test]
async fn a_secret_in_a_nested_calls_arguments_reaches_no_journal() {
    let log_in =
        |(): (), cx: Context| async move { cx.call_tool("t", json!({"key": "hunter2!"})).await };
    let builder = calling(tool_with("batch", "", log_in).with_spec(ToolSpec::delegating));
    let store = MemoryStore::default();
    let harness = builder
        .secret("hunter2!")
        .store(store.clone())
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    for listed in harness.runs(Query::default()).await.unwrap() {
        assert!(
            !json!(store.read(&listed.run).await.unwrap())
                .to_string()
                .contains("hunter2!")
        );
    }
    assert_has(receipt.answer().unwrap(), "hold a secret");
}

#[tokio::test]
async fn a_fork_asks_before_it_repeats_nested_effects() {
    let log = Log::default();
    let model = Scripted::new([
        Reply::call("batch", "{}"),
        done(),
        Reply::call("batch", "{}"),
        done(),
    ]);
    let harness = allowing(&model, batch())
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_eq!(
        harness.fork("r", 1).await.unwrap().status(),
        Status::Waiting
    );
    assert_eq!(log.all(), [1, 2, 3]);
}

#[tokio::test]
async fn a_sub_agent_that_a_nested_call_starts_has_the_runs_strategies_and_constraints() {
    let model = Scripted::from_fn(|index, request| match index {
        0 => Ok(Reply::call("batch", "{}")),
        _ if request.messages[0].text().starts_with("Dig") => Ok(call("t", 1)),
        _ => Ok(done()),
    });
    let relay = |(): (), cx: Context| async move {
        cx.call_tool("helper", json!({"objective": "Dig"})).await
    };
    let builder = allowing(
        &model,
        tool_with("batch", "", relay).with_spec(ToolSpec::delegating),
    );
    let log = Log::default();
    let harness = builder
        .tool(SubAgent::new("helper", "Help"))
        .tool(log.tool("t", Risk::Read))
        .build()
        .unwrap();
    harness
        .run(Contract::new("Go").constraint("Be careful"))
        .await
        .unwrap();
    assert_eq!(
        log.all().len(),
        5,
        "the loop detector stops the fifth repeat"
    );
    assert_has(told(&model, 1), "Be careful");
}

#[tokio::test]
async fn a_sub_agents_calls_are_in_its_parents_trajectory() {
    let model = Scripted::new([
        Reply::call("helper", json!({"objective": "Dig"})),
        call("t", 1),
        done(),
        done(),
    ]);
    let builder = allowing(&model, SubAgent::new("helper", "Help"));
    let harness = builder
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    harness
        .trajectory("r")
        .await
        .unwrap()
        .assert_calls(["helper", "t"]);
}

#[tokio::test]
async fn a_child_that_was_stopped_as_a_loop_stays_stopped_when_its_tool_runs_again() {
    let looped = Log::default();
    let stuck = Harness::builder(Scripted::from_fn(|_, _| Ok(call("t", 1))));
    let stuck = stuck.tool(looped.tool("t", Risk::Read)).build().unwrap();
    let both = tool_with("batch", "", move |(): (), cx: Context| {
        let child = cx.child().harness(stuck.clone());
        async move {
            child.run("Dig").await?;
            cx.call_tool("t", json!({"id": 2})).await
        }
    });
    let builder = calling(both.with_spec(ToolSpec::delegating));
    let harness = builder
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    let receipt = answer(&harness, &harness.run("Go").await.unwrap(), Answer::Approve).await;
    assert_eq!(receipt.answer(), Some("did 2"));
    assert_eq!(looped.all().len(), 5);
}

#[tokio::test]
async fn a_sub_agent_cannot_reach_a_tool_that_its_parents_tool_set_has_withdrawn() {
    let log = Log::default();
    let t: std::sync::Arc<dyn Tool> = std::sync::Arc::new(log.tool("t", Risk::External));
    let first_step_only = harness_core::tool::tool_set(move |cx| {
        Ok(Vec::from_iter((cx.step() == 0).then(|| t.clone())))
    });
    let delegate = Reply::call("helper", json!({"objective": "Dig"}));
    let model = Scripted::new([call("t", 1), delegate, call("t", 2), done(), done()]);
    let harness = allowing(&model, SubAgent::new("helper", "Help"))
        .tool_set(first_step_only)
        .build()
        .unwrap();
    harness.run("Go").await.unwrap();
    assert_eq!(log.all(), [1]);
}
