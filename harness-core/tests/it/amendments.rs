//! A person can amend the contract, on the record.

use harness_core::{
    Amendment, Answer, BoxError, Context, Contract, Harness, Pending, Risk, Status, async_trait,
    json,
    model::Reply,
    source::{ContextSource, Excerpt, Opening},
    store::MemoryStore,
    testing::Scripted,
};

use crate::support::*;

fn escalating() -> Scripted {
    Scripted::new([
        write("main", "new"),
        Reply::call("escalate", json!({"question": "Is the check stale?"})),
        done(),
    ])
}

#[tokio::test]
async fn an_answer_amends_the_contract_and_the_receipt_says_who_and_what() {
    let model = escalating();
    let harness = editor(&model, &Files::default()).build().unwrap();
    let request = harness
        .run(main_says("old"))
        .id("r")
        .await
        .unwrap()
        .waiting_for()[0]
        .id;
    harness
        .answer(
            "r",
            request,
            Answer::reply("Yes.").by("qa").amending(main_says("new")),
        )
        .await
        .unwrap();
    let receipt = harness.resume("r").await.unwrap();
    assert_eq!(receipt.status(), Status::Verified);
    assert_eq!(
        receipt.risks(),
        ["qa amended the contract; dropped: `says old`; added: `says new`"]
    );
    assert_has(
        told(&model, 2),
        "amended the task. It is now:\n\nEdit main\n\nDone when:\n- says new",
    );
    assert_eq!(harness.receipt("r").await.unwrap(), receipt);
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn so_does_an_approver() {
    let approver = |_: Pending| async { Some(Answer::Approve.amending(main_says("new"))) };
    let harness = editor(&escalating(), &Files::default())
        .approver(approver)
        .build()
        .unwrap();
    assert_eq!(
        harness.run(main_says("old")).await.unwrap().status(),
        Status::Verified
    );
}

#[tokio::test]
async fn a_resume_amends_a_run_that_waits_or_is_blocked() {
    for model in [
        escalating(),
        Scripted::new([write("main", "new"), done(), done(), done()]),
    ] {
        let harness = editor(&model, &Files::default()).build().unwrap();
        assert_ne!(
            harness
                .run(main_says("old"))
                .id("r")
                .await
                .unwrap()
                .status(),
            Status::Verified
        );
        let receipt = harness
            .resume("r")
            .amend(Amendment::from(main_says("new")).by("qa"))
            .await
            .unwrap();
        assert_eq!(receipt.status(), Status::Verified);
        assert_has(&receipt.risks()[0], "qa amended");
    }
}

#[tokio::test]
async fn a_verified_run_must_prove_its_new_contract_by_resume_or_by_message() {
    for by_message in [false, true] {
        let model = Scripted::new([
            write("main", "old"),
            done(),
            done(),
            write("main", "new"),
            done(),
        ]);
        let harness = editor(&model, &Files::default()).build().unwrap();
        harness.run(main_says("old")).id("r").await.unwrap();
        let run = if by_message {
            harness.send("r", "It has changed")
        } else {
            harness.resume("r")
        };
        let receipt = run.amend(main_says("new")).await.unwrap();
        assert_eq!(
            (receipt.status(), &*receipt.verified()[0].name),
            (Status::Verified, "says new")
        );
        assert_has(told(&model, 3), "Not met: says new");
    }
}

#[tokio::test]
async fn a_submitted_amendment_takes_verified_away_at_once() {
    let harness = editor(
        &Scripted::new([write("main", "old"), done()]),
        &Files::default(),
    )
    .build()
    .unwrap();
    harness.run(main_says("old")).id("r").await.unwrap();
    harness
        .send("r", "It has changed")
        .amend(main_says("new"))
        .submit()
        .await
        .unwrap();
    assert_eq!(
        harness.receipt("r").await.unwrap().status(),
        Status::Unverified
    );
}

#[tokio::test]
async fn an_amendment_to_a_check_that_passes_already_earns_an_idle_run_nothing() {
    let files = Files::default();
    files.set("main", "old");
    let harness = editor(&Scripted::new([done(), done(), done()]), &files)
        .build()
        .unwrap();
    harness.run(main_says("new")).id("r").await.unwrap();
    assert_eq!(
        harness
            .resume("r")
            .amend(main_says("old"))
            .await
            .unwrap()
            .status(),
        Status::Unverified
    );
}

#[tokio::test]
async fn a_mistake_in_an_amendment_is_an_error_and_records_nothing() {
    let harness = editor(&escalating(), &Files::default()).build().unwrap();
    let waiting = harness.run(main_says("old")).id("r").await.unwrap();
    let wrong = || Contract::new("Go").done_when(("sayz", "new"));
    let answer = harness
        .answer(
            "r",
            waiting.waiting_for()[0].id,
            Answer::Approve.amending(wrong()),
        )
        .await;
    assert_has(answer.unwrap_err(), "no kind of check `sayz`");
    assert_has(
        harness.resume("r").amend(wrong()).await.unwrap_err(),
        "no kind of check `sayz`",
    );
    assert_has(
        harness.send("r", "Go on").amend(wrong()).await.unwrap_err(),
        "no kind of check `sayz`",
    );
    assert_has(
        harness
            .send("r", " ")
            .amend(main_says("new"))
            .await
            .unwrap_err(),
        "empty",
    );
    assert_has(
        harness.run("Go").amend(main_says("new")).await.unwrap_err(),
        "`amend` is for",
    );
    assert_eq!(harness.receipt("r").await.unwrap(), waiting);
}

struct HouseRule;

#[async_trait]
impl ContextSource for HouseRule {
    async fn provide(&self, _: &Context) -> Result<Vec<Excerpt>, BoxError> {
        Ok(Vec::new())
    }

    async fn prepare(&self, run: &mut Opening<'_>) -> Result<(), BoxError> {
        Ok(run.require("the house rule holds")?)
    }
}

#[tokio::test]
async fn the_criteria_that_a_source_added_outlast_an_amendment() {
    let harness = editor(&escalating(), &Files::default())
        .source(HouseRule)
        .build()
        .unwrap();
    harness.run(main_says("old")).id("r").await.unwrap();
    let receipt = harness.resume("r").amend(main_says("new")).await.unwrap();
    assert_eq!(
        (receipt.status(), &*receipt.not_verified()[0].name),
        (Status::Unverified, "the house rule holds")
    );
}

#[tokio::test]
async fn an_amendment_frees_a_run_whose_verifier_is_gone() {
    let (files, store) = (Files::default(), MemoryStore::default());
    editor(&escalating(), &files)
        .store(store.clone())
        .build()
        .unwrap()
        .run(main_says("old"))
        .id("r")
        .await
        .unwrap();
    let later = Harness::builder(Scripted::new([done()]))
        .workspace(files)
        .store(store)
        .build()
        .unwrap();
    assert_has(
        later.send("r", "Go on").await.unwrap_err(),
        "needs the verifier `says`",
    );
    assert_eq!(
        later
            .resume("r")
            .amend(Contract::new("Finish"))
            .await
            .unwrap()
            .answer(),
        Some("Done.")
    );
}

#[tokio::test(start_paused = true)]
async fn an_amendment_that_arrives_during_a_step_binds_the_calls_that_have_not_started() {
    let log = Log::default();
    let two = Reply::new([call("slow", 1).parts, call("t", 2).parts].concat());
    let builder = allowing(
        &Scripted::new([two, done(), done()]),
        log.slow_tool("slow", Risk::Read, secs(10)),
    );
    let harness = builder.tool(log.tool("t", Risk::External)).build().unwrap();
    let running = harness.run("Go").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    let mut stricter = Contract::new("Go");
    stricter.approval_required.push("t".into());
    harness
        .send("r", "Ask me first.")
        .amend(stricter)
        .submit()
        .await
        .unwrap();
    assert_eq!(running.await.unwrap().status(), Status::Waiting);
    assert_eq!(log.all(), [1]);
}
