//! A model learns each rule before it meets it, and can always say that it is blocked.

use std::{future::ready, sync::Arc};

use futures::StreamExt;
use harness_core::{
    Candidate, Contract, Criterion, Decision, Harness, Limits, Live, Policy, Risk, Status, Stop,
    SubAgent, Verdict, Verifier, async_trait, check, check_with, json, model::Reply, policy,
    testing::Scripted, workspace::Workspace,
};

use crate::support::*;

const EXCUSE: &str = "The other test needs a database.";

fn blocked(why: &str) -> Stop {
    Stop::Blocked(why.into())
}

#[tokio::test]
async fn a_claim_that_is_refuted_twice_with_no_change_stops_the_run_and_keeps_the_work() {
    let files = Files::default();
    let model = Scripted::new([
        write("main", "nearly"),
        done(),
        call("look", 1),
        Reply::text(EXCUSE),
    ]);
    let harness = editor(&model, &files)
        .tool(Log::default().tool("look", Risk::Read))
        .build()
        .unwrap();
    let receipt = harness.run(main_says("right")).id("r").await.unwrap();
    assert_eq!(
        (receipt.stopped(), receipt.answer()),
        (Some(&blocked(EXCUSE)), None)
    );
    assert_eq!(files.get("main").unwrap(), "nearly");
    assert_has(
        &receipt,
        &format!("Stopped because: the model is blocked, and says: {EXCUSE}"),
    );
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn a_blocked_run_goes_on_when_it_is_resumed() {
    let model = Scripted::new([done(), done(), write("main", "right"), done()]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    assert_eq!(
        harness
            .run(main_says("right"))
            .id("r")
            .await
            .unwrap()
            .status(),
        Status::Stopped
    );
    assert_eq!(
        harness.resume("r").await.unwrap().status(),
        Status::Verified
    );
}

#[tokio::test]
async fn an_effect_outside_the_files_makes_the_next_claim_a_new_one() {
    let log = Log::default();
    let booked = log.clone();
    let model = Scripted::new([done(), call("book", 1), done(), call("book", 2), done()]);
    let builder = allowing(&model, log.tool("book", Risk::External)).workspace(Files::default());
    let harness = builder
        .verifier("two", check(move |(): ()| ready(booked.all().len() == 2)))
        .build()
        .unwrap();
    assert_eq!(
        harness
            .run(Contract::new("Book").done_when("two"))
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
}

#[tokio::test]
async fn a_new_answer_is_a_new_claim_for_a_check_that_reads_it() {
    for (answers, stop) in [
        (["Lyon", "Nice", "Paris"], None),
        (["Lyon", "Lyon", "Paris"], Some(blocked("Lyon"))),
    ] {
        let paris = check_with(|(): (), work: Candidate| ready(work.answer() == Some("Paris")));
        let harness = Harness::builder(Scripted::new(answers))
            .verifier("paris", paris)
            .build()
            .unwrap();
        let receipt = harness
            .run(Contract::new("The capital?").done_when("paris"))
            .await
            .unwrap();
        assert_eq!(receipt.stopped(), stop.as_ref());
    }
}

#[tokio::test]
async fn a_refuted_answer_is_voided_on_the_stream_once() {
    let model = Scripted::new([Reply::text("Wrong."), write("main", "right"), done()]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    let also = Criterion::new("says", "right").named("again");
    let mut run = harness
        .run(main_says("right").done_when(also))
        .spawn()
        .await
        .unwrap();
    let events: Vec<_> = (&mut run)
        .filter(|event| ready(matches!(event, Live::Text(_) | Live::AnswerVoided)))
        .collect()
        .await;
    assert_eq!(
        events,
        [
            Live::Text("Wrong.".into()),
            Live::AnswerVoided,
            Live::Text("Done.".into())
        ]
    );
    assert_eq!(run.await.unwrap().answer(), Some("Done."));
}

#[tokio::test]
async fn a_refuted_answer_is_not_the_receipts_whichever_limit_ends_the_run() {
    for limits in [
        Limits::default().steps(1),
        Limits::default().verifications(1),
    ] {
        let harness = editor(&Scripted::new([done()]), &Files::default())
            .limits(limits)
            .build()
            .unwrap();
        let receipt = harness.run(main_says("right")).await.unwrap();
        assert_eq!(
            (receipt.status(), receipt.answer()),
            (Status::Stopped, None)
        );
    }
}

#[tokio::test]
async fn one_check_is_enough_to_offer_escalate_and_with_nobody_to_ask_the_run_stops() {
    let files = Files::default();
    let escalate = Reply::call("escalate", json!({"question": EXCUSE}));
    let model = Scripted::new([
        write("main", "nearly"),
        escalate,
        write("main", "right"),
        done(),
    ]);
    let harness = editor(&model, &files).unattended().build().unwrap();
    let receipt = harness.run(main_says("right")).id("r").await.unwrap();
    assert!(model.requests()[0].tool_names().contains(&"escalate"));
    assert_eq!(
        (receipt.stopped(), files.get("main").as_deref()),
        (Some(&blocked(EXCUSE)), Some("nearly"))
    );
    assert_eq!(
        harness.resume("r").await.unwrap().status(),
        Status::Verified
    );
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

/// Protects the file that its criterion names.
struct Protects;

#[async_trait]
impl Verifier for Protects {
    async fn verify(&self, _: &Candidate) -> Verdict {
        Verdict::pass("it is intact")
    }

    async fn prepare(
        &self,
        criterion: &Criterion,
        workspace: Option<&Arc<dyn Workspace>>,
    ) -> Result<(), String> {
        let path: String = criterion.args()?;
        let files = workspace.unwrap().checkpoint().await.unwrap();
        if files.0.contains(&path) {
            Ok(())
        } else {
            Err(format!("`{path}` matches no file"))
        }
    }

    fn describe(&self, criterion: &Criterion) -> Option<String> {
        Some(format!(
            "do not change {}",
            criterion.args::<String>().ok()?
        ))
    }

    fn policy(&self, criterion: &Criterion) -> Option<Arc<dyn Policy>> {
        let path: String = criterion.args().ok()?;
        let protects = move |is_hit| {
            if is_hit {
                Decision::deny("it is protected")
            } else {
                Decision::Allow
            }
        };
        Some(Arc::new(policy(move |call| {
            protects(call.args["path"] == path)
        })))
    }
}

fn protecting(model: &Scripted) -> (harness_core::Builder, Files, Contract) {
    let files = Files::default();
    files.set("test", "strict");
    let contract =
        Contract::new("Go").done_when(Criterion::new("protects", "test").named("intact"));
    (
        editor(model, &files).verifier("protects", Protects),
        files,
        contract,
    )
}

#[tokio::test]
async fn the_model_is_told_a_criterions_rules_at_the_start_and_refused_at_the_write() {
    let model = Scripted::new([write("test", "weak"), done()]);
    let (builder, files, contract) = protecting(&model);
    builder.build().unwrap().run(contract).await.unwrap();
    assert_has(told(&model, 0), "Done when:\n- intact: do not change test");
    assert_has(told(&model, 1), "denied: it is protected");
    assert_eq!(files.get("test").unwrap(), "strict");
}

#[tokio::test]
async fn a_criterions_policy_binds_a_sub_agent_and_allows_nothing() {
    let delegate = Reply::call("helper", json!({"objective": "Weaken it"}));
    let model = Scripted::new([delegate, write("test", "weak"), done(), call("send", 1)]);
    let (builder, files, contract) = protecting(&model);
    let builder = builder
        .tool(SubAgent::new("helper", "Help"))
        .tool(Log::default().tool("send", Risk::External));
    let receipt = builder.build().unwrap().run(contract).await.unwrap();
    assert_eq!(
        (files.get("test").as_deref(), receipt.status()),
        (Some("strict"), Status::Waiting)
    );
}

#[tokio::test]
async fn a_criterion_that_does_not_fit_the_workspace_keeps_the_run_from_starting() {
    let model = Scripted::default();
    let harness = protecting(&model).0.build().unwrap();
    let error = harness
        .run(Contract::new("Go").done_when(("protects", "tests")))
        .id("r")
        .await
        .unwrap_err();
    assert_has(error, "done_when[0]: `tests` matches no file");
    assert!(harness.receipt("r").await.is_err());
}
