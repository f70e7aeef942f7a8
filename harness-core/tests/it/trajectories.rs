//! Verifiers and tests see what happened.

use std::{
    future::ready,
    panic::{AssertUnwindSafe, catch_unwind},
};

use harness_core::{
    Candidate, Contract, Receipt, Risk, Status, Trajectory, Verdict, check_with, json,
    model::Reply, testing::Scripted, tool::Failure,
};

use crate::support::*;

async fn looks_before_acting(replies: impl IntoIterator<Item = Reply>) -> (Receipt, Trajectory) {
    let log = Log::default();
    let in_order =
        check_with(|(): (), work: Candidate| {
            let trajectory = work.trajectory();
            let verdict = if trajectory.has_order(["look", "act"]) {
                Verdict::pass("ok")
            } else {
                Verdict::fail("no")
            };
            ready(verdict.data(
                json!(trajectory.calls().iter().map(|call| &call.result).collect::<Vec<_>>()),
            ))
        });
    let builder = allowing(&Scripted::new(replies), log.tool("look", Risk::Read))
        .tool(log.tool("act", Risk::Read));
    let harness = builder
        .verifier("in_order", in_order)
        .secret("hunter2!")
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("in_order"))
        .id("r")
        .await
        .unwrap();
    (receipt, harness.trajectory("r").await.unwrap())
}

#[tokio::test]
async fn a_verifier_sees_the_calls_in_order_and_its_data_is_in_the_receipt() {
    let (receipt, _) = looks_before_acting([call("look", 1), call("act", 2), done()]).await;
    assert_eq!(receipt.status(), Status::Verified);
    assert_eq!(
        json!(receipt)["verified"][0]["data"],
        json!(["did 1", "did 2"])
    );
}

#[tokio::test]
async fn calls_in_another_order_are_refuted() {
    let (receipt, _) = looks_before_acting([call("act", 2), call("look", 1), done(), done()]).await;
    assert_eq!(receipt.status(), Status::Stopped);
    assert_eq!(receipt.not_verified()[0].data, json!(["did 2", "did 1"]));
}

#[tokio::test]
async fn each_assertion_holds_or_fails_with_the_list_of_calls() {
    let leak = Reply::call("act", json!({"id": "hunter2!"}));
    let (_, trajectory) =
        looks_before_acting([call("look", 1), leak, call("act", 2), done()]).await;
    trajectory
        .assert_calls(["look", "act"])
        .assert_order(["look", "act"])
        .assert_called_with("act", json!({"id": 2}))
        .assert_failed("act", Failure::InvalidArguments)
        .assert_not_called("other");

    let wrong: [fn(&Trajectory) -> &Trajectory; 5] = [
        |it| it.assert_calls(["look"]),
        |it| it.assert_order(["act", "look"]),
        |it| it.assert_called_with("act", json!({"id": 3})),
        |it| it.assert_failed("look", Failure::Denied),
        |it| it.assert_not_called("act"),
    ];
    for assertion in wrong {
        let panic = catch_unwind(AssertUnwindSafe(|| assertion(&trajectory))).unwrap_err();
        let message = panic.downcast_ref::<String>().unwrap();
        assert_has(
            message,
            "1. look {\"id\":1} -> did 1\n2. act {\"id\":\"[secret hidden]",
        );
    }
}
