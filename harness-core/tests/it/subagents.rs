use harness_core::{
    Answer, Builder, Contract, Decision, Harness, Limit, Limits, Proposal, Risk, Status, Stop,
    journal::Event,
    json,
    model::{Message, Reply},
    policy,
    store::{MemoryStore, Query},
    testing::Scripted,
    tool,
};
use tokio::time::{Instant, timeout};

use super::SubAgent;
use crate::{disk::Disk, support::*};

fn delegate(orders: &[&str]) -> Reply {
    let ask =
        |reply: Reply, orders: &&str| reply.and_call("helper", json!({ "objective": orders }));
    orders.iter().fold(Reply::default(), ask)
}

fn replies(messages: &[Message]) -> usize {
    let is_reply = |message: &&Message| matches!(message, Message::Assistant(_));
    messages.iter().filter(is_reply).count()
}

/// Calls `t` on each number in its objective, then finishes.
fn worker() -> Scripted {
    Scripted::from_fn(|_, request| {
        let task = request.messages.iter().find(|it| !it.is_environment());
        let objective = task.unwrap().text();
        let next = objective
            .lines()
            .next()
            .unwrap()
            .split(' ')
            .nth(replies(request.messages));
        Ok(next.map_or_else(done, |id| call("t", id.parse().unwrap())))
    })
}

/// Delegates these tasks, then answers with all that it was told.
fn parent(tasks: &'static [&str], helper: SubAgent) -> Builder {
    let model = Scripted::from_fn(|_, request| match request.messages {
        told if replies(told) == 0 => Ok(delegate(tasks)),
        told => Ok(Reply::text(
            told.iter().map(Message::text).collect::<String>(),
        )),
    });
    Harness::builder(model).tool(helper)
}

fn helper(child: Builder) -> SubAgent {
    SubAgent::new("helper", "Hand a task over").harness(child.build().unwrap())
}

fn allow(_: &Proposal) -> Decision {
    Decision::Allow
}

#[tokio::test(start_paused = true)]
async fn readers_run_side_by_side_in_their_own_contexts_and_return_receipts() {
    let (log, model) = (Log::default(), worker());
    let child = Harness::builder(model.clone()).tool(log.slow_tool("t", Risk::Read, secs(10)));
    let start = Instant::now();
    let run = parent(&["1 2", "3 4"], helper(child))
        .build()
        .unwrap()
        .run(Contract::new("Go").constraint("Be kind"));
    let receipt = run.await.unwrap();
    assert_eq!(
        (start.elapsed().as_secs(), receipt.usage().steps),
        (20, 2 + 3 + 3)
    );
    assert_eq!(told(&model, 0), "1 2\n\nConstraints:\n- Be kind");
    assert_eq!(
        receipt
            .answer()
            .unwrap()
            .matches("Status: unverified")
            .count(),
        2
    );
}

#[tokio::test]
async fn a_pause_reaches_a_child_between_its_steps() {
    let (log, model) = (Log::default(), worker());
    let child = Harness::builder(model.clone()).tool(log.tool("t", Risk::Reversible));
    let (harness, seen) = (
        parent(&["1 2 3"], helper(child)).build().unwrap(),
        log.clone(),
    );
    let paused = harness
        .run("Go")
        .id("r")
        .pause_when(move || !seen.all().is_empty())
        .await
        .unwrap();
    assert_eq!((paused.status(), log.all()), (Status::Running, vec![1]));
    for listed in harness.runs(Query::default()).await.unwrap() {
        assert_eq!(
            harness.is_due(&listed.run).await.unwrap(),
            listed.run == "r".into()
        );
    }
    assert_eq!(
        harness.advance("r").await.unwrap().status(),
        Status::Unverified
    );
    assert_eq!((log.all(), model.requests().len()), (vec![1, 2, 3], 4));
}

#[tokio::test]
async fn a_child_has_no_more_permission_than_its_parent_and_its_approvals_surface_there() {
    let log = Log::default();
    let child = Harness::builder(worker())
        .tool(log.tool("t", Risk::External))
        .policy(policy(allow));
    let not_one = policy(|call| {
        if call.args["id"] == 1 {
            Decision::deny("no")
        } else {
            Decision::Abstain
        }
    });
    let harness = parent(&["1 2 3"], helper(child))
        .policy(not_one)
        .build()
        .unwrap();

    let first = harness.run("Go").id("r").await.unwrap();
    let request = &first.waiting_for()[0];
    assert_eq!(
        (&*request.subject, &request.arguments, log.all()),
        ("t", &json!({"id": 2}), vec![])
    );
    assert_eq!(&request.run, first.run());
    let (child, its_request) = request.origin.clone().unwrap();
    assert_has(
        harness
            .answer(&child, its_request, Answer::Approve)
            .await
            .unwrap_err(),
        "sub-agent of run `r`",
    );

    harness
        .answer("r", request.id, Answer::ApproveWith(json!({"id": 9})))
        .await
        .unwrap();
    let second = harness.resume("r").await.unwrap();
    harness
        .answer("r", second.waiting_for()[0].id, Answer::reject("enough"))
        .await
        .unwrap();
    let last = harness.resume("r").await.unwrap();
    assert_eq!((last.status(), log.all()), (Status::Unverified, vec![9]));
    assert_has(last, "Changed:\n  - called t {\"id\":9} (not undoable)");
}

#[tokio::test]
async fn children_share_one_budget_and_go_on_when_it_is_raised() {
    for (limits, limit) in [
        (Limits::default().steps(4), Limit::Steps),
        (Limits::default().destructive(3), Limit::Destructive),
    ] {
        let log = Log::default();
        let child = Harness::builder(worker()).tool(log.tool("t", Risk::External));
        let harness = parent(&["1 2 3", "4 5 6"], helper(child).side_by_side())
            .policy(policy(allow))
            .build()
            .unwrap();
        let receipt = harness.run("Go").id("r").limits(limits).await.unwrap();
        assert!(
            receipt.stopped() == Some(&Stop::Limit(limit)) && log.all().len() <= 3,
            "{receipt}"
        );

        let receipt = harness.resume("r").limits(Limits::default()).await.unwrap();
        let mut effects = log.all();
        effects.sort();
        assert_eq!(
            (receipt.status(), effects, receipt.usage().destructive),
            (Status::Unverified, vec![1, 2, 3, 4, 5, 6], 6)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_dropped_while_two_children_run_resumes_with_no_effect_repeated() {
    for millis in (250..3000).step_by(500) {
        let log = Log::default();
        let child = Harness::builder(worker()).tool(log.slow_tool("t", Risk::External, secs(1)));
        let harness = parent(&["1 2 3", "4 5 6"], helper(child).side_by_side())
            .policy(policy(allow))
            .build()
            .unwrap();
        timeout(secs(millis) / 1000, harness.run("Go").id("r"))
            .await
            .unwrap_err();
        let mut receipt = harness.resume("r").await.unwrap();
        assert_eq!(receipt.waiting_for().len(), 2);
        for request in receipt.waiting_for() {
            harness
                .answer("r", request.id, Answer::Happened)
                .await
                .unwrap();
        }
        receipt = harness.resume("r").await.unwrap();
        let mut effects = log.all();
        effects.sort();
        assert_eq!(
            (effects, receipt.usage().steps, receipt.changed().len()),
            (vec![1, 2, 3, 4, 5, 6], 10, 6)
        );
    }
}

#[tokio::test]
async fn a_child_like_its_parent_nests_to_a_bounded_depth() {
    let model = Scripted::from_fn(|_, request| match request.messages {
        [_] => Ok(delegate(&["Go"])),
        told => Ok(Reply::text(told.last().unwrap().text())),
    });
    let harness = Harness::builder(model)
        .tool(SubAgent::new("helper", "Hand a task over"))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_has(&receipt, "three deep at most");
    assert_eq!(
        (
            receipt.usage().steps,
            harness.runs(Query::default()).await.unwrap().len()
        ),
        (8, 4)
    );
    assert_eq!(harness.prune(secs(0)).await.unwrap().len(), 4);
}

#[tokio::test]
async fn undoing_the_parent_undoes_its_children() {
    let (files, voided) = (Files::default(), Log::default());
    let (written, seen) = (files.clone(), voided.clone());
    let book = tool("t", "", move |_: Order| {
        written.set("booking", "made");
        async {}
    });
    let book = book
        .risk(Risk::Reversible)
        .undo_with(move |order, _, _| std::future::ready(seen.push(order.id)));
    let harness = parent(&["1 2"], helper(Harness::builder(worker()).tool(book)))
        .workspace(files.clone())
        .build()
        .unwrap();
    assert_eq!(harness.run("Go").id("r").await.unwrap().changed().len(), 3);
    assert!(harness.undo("r").await.unwrap().is_complete());
    assert_eq!((voided.all(), files.get("booking")), (vec![2, 1], None));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_children_at_their_next_step_and_other_mail_arrives_once() {
    let log = Log::default();
    let child = Harness::builder(worker()).tool(log.slow_tool("t", Risk::Read, secs(2)));
    let harness = parent(&["1 2 3", "4 5 6"], helper(child)).build().unwrap();
    let run = harness.run("Go").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    harness.steer("r", "Hurry").await.unwrap();
    harness.cancel("r").await.unwrap();
    assert_eq!(
        (run.await.unwrap().stopped(), log.all()),
        (Some(&Stop::Cancelled), vec![1, 4])
    );
    let receipt = harness.resume("r").await.unwrap();
    assert_eq!(
        (
            receipt.answer().unwrap().matches("Hurry").count(),
            log.all().len()
        ),
        (1, 6)
    );
}

#[tokio::test]
async fn the_memory_store_keeps_a_child_for_as_long_as_its_parent() {
    let (log, store) = (Log::default(), MemoryStore::keeping(1, usize::MAX));
    let child = Harness::builder(worker()).tool(log.tool("t", Risk::Reversible));
    let harness = parent(&["1 2 3"], helper(child))
        .store(store)
        .build()
        .unwrap();
    harness
        .run("Go")
        .id("r")
        .limits(Limits::default().steps(3))
        .await
        .unwrap();
    harness.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(log.all(), [1, 2, 3]);
    harness.run("Go").await.unwrap();
    assert_eq!(harness.runs(Query::default()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn pruning_a_parent_takes_the_children_that_it_left_unfinished() {
    let child = Harness::builder(worker()).tool(Log::default().tool("t", Risk::External));
    let harness = parent(&["1"], helper(child)).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_eq!(harness.prune(secs(0)).await.unwrap(), []);
    harness.cancel("r").await.unwrap();
    assert_eq!(harness.prune(secs(0)).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_call_that_may_have_taken_effect_in_one_child_needs_approval_in_the_next() {
    let log = Log::default();
    let sent = log.clone();
    let lost = tool("t", "", move |order: Order| {
        sent.push(order.id);
        async {
            Err::<(), _>(harness_core::ToolError::maybe_done(
                "the connection was lost",
            ))
        }
    });
    let harness = parent(&["7", "7"], helper(Harness::builder(worker()).tool(lost)))
        .policy(policy(allow))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(log.all(), [7]);
    assert_has(&receipt.waiting_for()[0], "may have taken effect");
}

#[tokio::test(start_paused = true)]
async fn children_that_work_side_by_side_do_not_overlap_a_read() {
    let log = Log::default();
    let child = Harness::builder(worker()).tool(log.slow_tool("t", Risk::Reversible, secs(1)));
    let model = Scripted::new([
        call("look", 9).and_call("helper", json!({"objective": "1"})),
        done(),
    ]);
    let harness = allowing(&model, helper(child).side_by_side()).tool(log.slow_tool(
        "look",
        Risk::Read,
        secs(5),
    ));
    assert_eq!(
        harness
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap()
            .usage()
            .time_ms
            / 1000,
        6
    );
}

#[tokio::test]
async fn a_childs_destructive_action_is_on_its_parents_disk_before_it_starts() {
    let (disk, log) = (Disk::default(), Log::default());
    let (seen, counts) = (disk.clone(), log.clone());
    let act = move |_: Order| {
        std::future::ready(counts.push(seen.synced(|e| matches!(e, Event::ChildDestructive))))
    };
    let child = Harness::builder(worker()).tool(tool("t", "", act));
    parent(&["1 2"], helper(child))
        .policy(policy(allow))
        .store(disk)
        .build()
        .unwrap()
        .run("Go")
        .id("r")
        .await
        .unwrap();
    assert_eq!(log.all(), [1, 2]);
}

#[tokio::test]
async fn an_error_in_a_child_is_its_parents_and_the_model_is_not_asked_again() {
    let child = Harness::builder(worker()).tool(Log::default().tool("t", Risk::Reversible));
    let model = Scripted::new([delegate(&["1"]), done()]);
    let harness = allowing(
        &model,
        helper(child.source(Shows(Err("the index is gone")))),
    )
    .build()
    .unwrap();
    assert_has(harness.run("Go").await.unwrap_err(), "the index is gone");
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn a_child_that_is_left_half_way_may_have_taken_effect_and_can_be_undone() {
    let voided = Log::default();
    let seen = voided.clone();
    let book = tool("t", "", |_: Order| async {})
        .undo_with(move |order, _, _| std::future::ready(seen.push(order.id)));
    let harness = parent(&["1 2"], helper(Harness::builder(worker()).tool(book)))
        .build()
        .unwrap();
    answer(
        &harness,
        &harness.run("Go").id("r").await.unwrap(),
        Answer::Approve,
    )
    .await;
    harness.cancel("r").await.unwrap();
    assert_has(
        harness.send("r", "Well?").await.unwrap(),
        "The call may have taken effect",
    );
    assert_eq!(
        (harness.undo("r").await.unwrap().is_complete(), voided.all()),
        (true, vec![1])
    );
}

#[tokio::test]
async fn a_file_that_a_child_wrote_twice_is_undone_to_before_both() {
    let (files, model) = (
        Files::default(),
        Scripted::new([write("a", "one"), write("a", "two"), done()]),
    );
    let child = Harness::builder(model).tool(files.tool());
    let harness = parent(&["Write"], helper(child))
        .workspace(files.clone())
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_eq!(
        (harness.undo("r").await.unwrap().restored, files.get("a")),
        (vec!["a".into()], None)
    );
}
