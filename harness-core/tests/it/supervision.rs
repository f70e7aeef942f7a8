//! A service that lists, answers and cancels its runs' requests, and restarts in between.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Answer, Context, Decision, Error, Harness, RequestId, Risk, RunId, Status, Stop, SubAgent,
    ToolError,
    approval::Need,
    json,
    model::Reply,
    policy,
    store::Query,
    testing::{self, Kit, Scripted},
    tool, tool_with,
};

use crate::{disk::Disk, support::*};

async fn waiting_refund() -> (Harness, Log) {
    let (log, model) = (Log::default(), Scripted::new([call("refund", 7), done()]));
    let harness = Harness::builder(model)
        .tool(log.tool("refund", Risk::External))
        .build()
        .unwrap();
    harness.run("Refund").id("r").await.unwrap();
    (harness, log)
}

async fn open_requests(harness: &Harness) -> Vec<u32> {
    harness
        .requests(Query::default())
        .await
        .unwrap()
        .iter()
        .map(|request| request.id.0)
        .collect()
}

#[tokio::test]
async fn an_answered_run_is_due_and_its_request_is_no_longer_listed() {
    let (harness, log) = waiting_refund().await;
    let due = || harness.due(Query::default());
    assert_eq!(
        (open_requests(&harness).await, due().await.unwrap()),
        (vec![1], vec![])
    );
    assert_eq!(open_requests(&harness.scoped("other")).await, [0; 0]);

    harness
        .answer("r", RequestId(1), Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        (open_requests(&harness).await, due().await.unwrap()),
        (vec![], vec![RunId::from("r")])
    );
    assert_eq!(harness.receipt("r").await.unwrap().waiting_for(), []);
    for request in [1, 2] {
        assert!(matches!(
            harness
                .answer("r", RequestId(request), Answer::Approve)
                .await,
            Err(Error::NotOpen(..))
        ));
    }
    harness.advance("r").await.unwrap();
    assert_eq!((log.all(), due().await.unwrap()), (vec![7], vec![]));
}

#[tokio::test]
async fn a_cancel_stops_a_waiting_run_and_withdraws_its_approval() {
    for approved in [false, true] {
        let (harness, log) = waiting_refund().await;
        if approved {
            harness
                .answer("r", RequestId(1), Answer::ApproveWith(json!({"id": 8})))
                .await
                .unwrap();
        }
        harness.cancel("r").await.unwrap();
        assert_eq!(
            harness.receipt("r").await.unwrap().stopped(),
            Some(&Stop::Cancelled)
        );
        assert!(matches!(
            harness.answer("r", RequestId(1), Answer::Approve).await,
            Err(Error::NotOpen(..))
        ));
        for _ in 0..2 {
            let again = harness.resume("r").await.unwrap().waiting_for()[0].clone();
            assert_eq!((again.id.0, again.arguments), (2, json!({"id": 7})));
        }
        assert_eq!(log.all(), [0; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_stops_a_run_at_whatever_moment_of_its_way_to_a_wait() {
    for moment in (5..150).step_by(10).map(Duration::from_millis) {
        let (disk, model) = (Disk::default(), Scripted::new([call("refund", 7)]));
        let refund = Log::default().tool("refund", Risk::External);
        let harness = Harness::builder(model)
            .tool(refund)
            .store(disk.clone())
            .build()
            .unwrap();
        harness.run("Refund").id("r").submit().await.unwrap();
        disk.gauges().lag = Duration::from_millis(10);
        let cancel = async {
            tokio::time::sleep(moment).await;
            harness.cancel("r").await
        };
        tokio::try_join!(harness.advance("r"), cancel).unwrap();
        assert_eq!(
            harness.receipt("r").await.unwrap().stopped(),
            Some(&Stop::Cancelled),
            "at {moment:?}"
        );
    }
}

#[tokio::test]
async fn a_cancel_withdraws_an_approval_that_was_meant_for_a_sub_agent() {
    let model = Scripted::new([
        Reply::call("helper", json!({"objective": "Refund"})),
        call("refund", 7),
        done(),
        done(),
    ]);
    let log = Log::default();
    let harness = Harness::builder(model)
        .tool(log.tool("refund", Risk::External))
        .tool(SubAgent::new("helper", "Helps"));
    let harness = harness.build().unwrap();
    harness.run("Refund").id("r").await.unwrap();
    assert_eq!(open_requests(&harness).await, [1]);
    harness
        .answer("r", RequestId(1), Answer::Approve)
        .await
        .unwrap();
    harness.cancel("r").await.unwrap();
    assert_eq!(
        (harness.resume("r").await.unwrap().status(), log.all()),
        (Status::Waiting, vec![])
    );

    harness
        .answer("r", RequestId(2), Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        (harness.resume("r").await.unwrap().status(), log.all()),
        (Status::Unverified, vec![7])
    );
}

/// A run whose sub-agent has refunded order 7, and waits for approval to refund order 8.
async fn half_done_by_a_sub_agent() -> (Harness, Log) {
    let delegate = Reply::call("helper", json!({"objective": "Refund"}));
    let (log, model) = (
        Log::default(),
        Scripted::new([
            delegate,
            call("refund", 7),
            call("refund", 8),
            done(),
            done(),
        ]),
    );
    let harness = Harness::builder(model)
        .tool(log.tool("refund", Risk::External))
        .tool(SubAgent::new("helper", "Helps"));
    let harness = harness.build().unwrap();
    harness.run("Refund").id("r").await.unwrap();
    harness
        .answer("r", RequestId(1), Answer::Approve)
        .await
        .unwrap();
    harness.resume("r").await.unwrap();
    (harness, log)
}

#[tokio::test]
async fn a_cancel_withdraws_an_approval_that_has_reached_the_sub_agent() {
    let (harness, log) = half_done_by_a_sub_agent().await;
    harness
        .answer("r", RequestId(2), Answer::Approve)
        .await
        .unwrap();
    // The parent starts the call and passes the answer on, and then the child is paused.
    let asked = std::sync::atomic::AtomicBool::new(false);
    let paused = harness
        .resume("r")
        .pause_when(move || asked.swap(true, std::sync::atomic::Ordering::SeqCst));
    assert_eq!(paused.await.unwrap().status(), Status::Running);
    harness.cancel("r").await.unwrap();
    assert_eq!(
        harness.advance("r").await.unwrap().stopped(),
        Some(&Stop::Cancelled)
    );
    assert_eq!(
        (harness.resume("r").await.unwrap().status(), log.all()),
        (Status::Waiting, vec![7])
    );
}

#[tokio::test]
async fn what_a_cancelled_sub_agent_did_stays_in_the_receipt() {
    let (harness, _) = half_done_by_a_sub_agent().await;
    harness.cancel("r").await.unwrap();
    assert_has(
        harness
            .send("r", "Never mind")
            .await
            .unwrap()
            .risks()
            .join("\n"),
        "only its own receipt lists",
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_its_own_effect_refuses_is_put_to_a_person() {
    for (answer, effects, told_part) in [
        (Answer::Happened, 1, "confirmed"),
        (Answer::DidNotHappen, 0, "already refunded"),
    ] {
        let (log, model) = (Log::default(), Scripted::new([call("refund", 7), done()]));
        let refund = tool_with("refund", "Refund", |order: Order, cx: Context| async move {
            cx.state::<Log>().unwrap().push(order.id);
            std::future::pending::<()>().await
        });
        let refund = refund.repeatable().require(|_, cx| async move {
            if cx.state::<Log>()?.all().is_empty() {
                Ok(())
            } else {
                Err(ToolError::not_done("already refunded"))
            }
        });
        let harness = Harness::builder(model.clone())
            .state(Arc::new(log.clone()))
            .tool(refund);
        let harness = harness.policy(policy(|_| Decision::Allow)).build().unwrap();
        let request = harness.run("Refund").id("r").await.unwrap().waiting_for()[0].clone();
        assert_eq!(request.kind, Need::Outcome);
        assert_has(&request.reason, "already refunded");

        harness.answer("r", request.id, answer).await.unwrap();
        let receipt = harness.resume("r").await.unwrap();
        assert_eq!(
            (receipt.changed().len(), receipt.risks(), log.all()),
            (effects, &[][..], vec![7])
        );
        assert_has(told(&model, 1), told_part);
    }
}

#[tokio::test]
async fn a_policy_that_cannot_read_the_arguments_denies_the_call() {
    #[derive(serde::Deserialize)]
    struct Misspelt {
        order_id: u64,
    }
    let not_seven = policy(|call| match call.args_of::<Misspelt>("refund") {
        Some(order) if order.order_id == 7 => Decision::deny("not that one"),
        _ => Decision::Allow,
    });
    let tools = testing::builder().tool(Log::default().tool("refund", Risk::Reversible));
    let kit = Kit::new(
        tools
            .tool(tool("other", "Other", |(): ()| async {}))
            .policy(not_seven),
    )
    .await;
    let Decision::Deny(why) = kit.decide("refund", json!({"id": 7})).await else {
        panic!("it was not denied")
    };
    assert_has(why, "missing field `order_id`");
    assert_eq!(kit.decide("other", "{}").await, Decision::Allow);
}

#[tokio::test]
async fn a_scope_cannot_be_left() {
    let harness = Harness::builder(Scripted::new(["Hi", "Hi"]))
        .build()
        .unwrap();
    harness
        .scoped("acme")
        .run("Hello")
        .id("theirs")
        .await
        .unwrap();
    let inner = harness.scoped("bolt").scoped("acme");
    assert!(matches!(
        inner.receipt("theirs").await,
        Err(Error::NotFound(_))
    ));
    inner.run("Hello").id("ours").await.unwrap();
    assert!(harness.scoped("bolt/acme").receipt("ours").await.is_ok());
}

#[test]
#[should_panic = "timers are disabled"]
fn a_runtime_with_no_timer_is_refused_before_anything_runs() {
    let harness = Harness::builder(Scripted::new(["Hi"])).build().unwrap();
    let _ = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(harness.run("Hello"));
}

#[tokio::test]
async fn a_sub_agent_that_a_new_turn_overtakes_while_it_asks_may_have_had_its_effect() {
    let (delegate, asking) = (
        Reply::call("helper", json!({"objective": "Refund"})),
        json!({"id": 7}),
    );
    let model = Scripted::new([delegate, Reply::call("ask", asking), done()]);
    let ask = tool("ask", "", |_: Order| async {
        Err::<(), _>(ToolError::waiting("Which account?"))
    });
    let harness = allowing(&model, ask)
        .tool(SubAgent::new("helper", "Helps"))
        .build()
        .unwrap();
    harness.run("Refund").id("r").await.unwrap();
    harness.cancel("r").await.unwrap();
    harness.send("r", "Never mind").await.unwrap();
    assert_has(
        format!("{:?}", model.requests()[2].messages),
        "may have taken effect",
    );
}
