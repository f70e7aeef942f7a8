//! The reviewer, played by a scripted model, and a person's approval.

use harness_core::{
    Answer, Decision, Harness, Limits, Status, json,
    model::Reply,
    policy,
    testing::{self, Kit, Scripted},
};
use harness_verify::{Approval, Outcome::*, Reviewer, testing::verify};

use crate::support::*;

fn ruling(verdict: &str, problems: &[&str]) -> Reply {
    Reply::text(
        json!({"looked_for": "a second discount", "problems": problems, "verdict": verdict})
            .to_string(),
    )
}

const REVIEWED: &str = "[{review: Is it once?, reject_if: a float is used}, {require: '- 10$'}]";

#[tokio::test]
async fn the_reviewer_sees_contract_diff_and_evidence_and_not_the_makers_words() {
    let model = Scripted::new([
        write("src/lib.rs", FIXED),
        Reply::text("Trust me, my reasoning is sound."),
        Reply::call("read_file", json!({"path": "tests/shop.rs"})),
        ruling("accept", &[]),
    ]);
    let root = folder(CRATE);
    let receipt = agent(&root, &model)
        .build()
        .unwrap()
        .run(contract(REVIEWED))
        .await
        .unwrap();
    verified(&receipt);
    assert_eq!(
        receipt
            .verified()
            .iter()
            .map(|proof| proof.judgement)
            .collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!(receipt.usage().steps, 4);

    let requests = model.requests();
    let brief = requests[2].last_text();
    for part in [
        "Fix the coupon",
        "a float is used",
        "-    price - 10 - 10",
        "Check `require - 10$`: Pass",
        "make this work unacceptable?",
    ] {
        assert!(brief.contains(part), "no {part:?} in {brief}");
    }
    assert!(requests[2].messages.len() == 2 && !brief.contains("Trust me"));
    assert!(
        !requests[2]
            .tool_names()
            .iter()
            .any(|name| ["put", "write_file", "edit_file"].contains(name))
    );
    assert!(requests[3].last_text().contains("shop::total(100)"));
}

#[tokio::test]
async fn a_rejection_goes_back_to_the_maker() {
    let model = Scripted::new([
        done(),
        ruling("reject", &["src/lib.rs:3 subtracts twice"]),
        write("src/lib.rs", FIXED),
        done(),
        ruling("accept", &[]),
    ]);
    let root = folder(CRATE);
    verified(
        &agent(&root, &model)
            .limits(Limits::default())
            .build()
            .unwrap()
            .run(contract("review"))
            .await
            .unwrap(),
    );
    assert!(
        model.requests()[2]
            .last_text()
            .contains("The reviewer rejects the work:\nsrc/lib.rs:3 subtracts twice")
    );
}

#[tokio::test]
async fn an_unreadable_or_divided_verdict_is_inconclusive() {
    let replies = [
        Reply::text("Looks good to me! APPROVED"),
        ruling("accept", &["it loses data"]),
        ruling("cannot_tell", &[]),
        ruling("yes", &[]),
    ];
    for reply in replies {
        let reviewer = Reviewer::default().model(Scripted::from_fn(move |_, _| Ok(reply.clone())));
        verify(reviewer, "review").await.assert(Inconclusive);
    }
    verify(Reviewer::default(), "review")
        .await
        .says(Inconclusive, "no readable verdict");
}

#[tokio::test]
async fn without_files_the_answer_is_what_is_reviewed() {
    let model = Scripted::new([ruling("accept", &[])]);
    let kit =
        Kit::new(testing::builder().verifier("review", Reviewer::default().model(model.clone())))
            .await;
    kit.verify_answer("review", "Paris").await.assert(Pass);
    assert!(
        model.requests()[0]
            .last_text()
            .contains("The answer:\nParis")
    );
}

#[tokio::test]
async fn the_reviewer_has_the_runs_budget_secrets_and_permissions() {
    let read = |path| Reply::call("read_file", json!({"path": path}));
    let script = || Scripted::new([done(), read("key"), read("private"), ruling("accept", &[])]);
    let (root, model) = (
        folder(&[("key", "hunter2-hunter2"), ("private", "the plans")]),
        script(),
    );
    let policy = policy(|call| {
        if call.args["path"] == "private" {
            Decision::deny("private")
        } else {
            Decision::Abstain
        }
    });
    verified(
        &agent(&root, &model)
            .secret("hunter2-hunter2")
            .policy(policy)
            .build()
            .unwrap()
            .run(contract("review"))
            .await
            .unwrap(),
    );
    let seen = format!("{:?}", model.requests());
    assert!(
        seen.contains(harness_core::MASK)
            && !seen.contains("hunter2")
            && !seen.contains("the plans")
    );

    let model = script();
    let receipt = agent(&root, &model)
        .limits(Limits::default().steps(2))
        .build()
        .unwrap()
        .run(contract("review"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), model.requests().len()),
        (Status::Stopped, 2)
    );
}

#[tokio::test]
async fn a_persons_answer_outlasts_the_harness_that_asked() {
    let store = std::sync::Arc::new(harness_core::store::MemoryStore::default());
    let model = Scripted::new([done(), done()]);
    let harness = || {
        Harness::builder(model.clone())
            .store(store.clone())
            .verifier("approval", Approval)
            .build()
            .unwrap()
    };
    let mut receipt = harness()
        .run(contract("{approval: Does it read well?}"))
        .await
        .unwrap();
    for answer in [Answer::reject("too long"), Answer::Approve] {
        assert_eq!(receipt.waiting_for()[0].reason, "Does it read well?");
        harness()
            .answer(receipt.run(), receipt.waiting_for()[0].id, answer)
            .await
            .unwrap();
        receipt = harness().resume(receipt.run()).await.unwrap();
    }
    verified(&receipt);
    assert!(
        receipt.verified()[0].judgement && model.requests()[1].last_text().contains("too long")
    );
}

#[tokio::test]
#[ignore = "needs a sandbox"]
async fn the_reviewer_may_break_only_its_own_copy() {
    let root = folder(&[("a.txt", "whole")]);
    let attempt = format!(
        "echo broken > a.txt; cat a.txt; echo broken > {}/a.txt",
        root.path().display()
    );
    let model = Scripted::new([
        done(),
        Reply::call("run_command", json!({"command": attempt})),
        ruling("accept", &[]),
    ]);
    let receipt = agent(&root, &model)
        .build()
        .unwrap()
        .run(contract("review"))
        .await
        .unwrap();
    verified(&receipt);
    assert!(
        model.requests()[2].last_text().contains("broken\n"),
        "{}",
        model.requests()[2].last_text()
    );
    assert_eq!(
        std::fs::read_to_string(root.path().join("a.txt")).unwrap(),
        "whole"
    );
    assert_eq!(receipt.changed(), []);
}

#[tokio::test]
async fn without_a_sandbox_the_reviewer_only_reads() {
    let model = Scripted::new([ruling("accept", &[])]);
    let reviewer = Reviewer::new(harness_tools::Shell::default().unconfined()).model(model.clone());
    harness_verify::testing::verify_in(&folder(&[]), reviewer, "review")
        .await
        .assert(Pass);
    let tools = &model.requests()[0].tools;
    assert!(
        !tools.is_empty()
            && tools
                .iter()
                .all(|tool| tool.risk == harness_core::Risk::Read)
    );
}
