//! With no sandbox, a check that may run the model's code needs the approval that a command needs.

use harness_core::{Answer, Builder, Receipt, Status, model::Reply, testing::Scripted};
use harness_tools::{Rules, Shell};
use harness_verify::{Command, Gate};
use tempfile::TempDir;

use crate::support::*;

const QUESTION: &str = "the approval that `run_command` needs";

/// A harness with no sandbox, whose model takes `steps`.
fn unconfined(root: &TempDir, steps: impl IntoIterator<Item = Reply>) -> Builder {
    let model = Scripted::new(steps.into_iter().chain([done()]));
    bare_agent(root, &model).verifiers(harness_verify::all(Shell::default().unconfined()))
}

/// A step that writes a script, which leaves a mark in `outside` when it runs.
fn marking(outside: &TempDir) -> Reply {
    write("work", &format!("touch {}/ran", outside.path().display()))
}

fn has_run(outside: &TempDir) -> bool {
    outside.path().join("ran").exists()
}

#[tokio::test]
async fn the_models_code_runs_only_after_a_yes() {
    for (answer, is_allowed) in [(Answer::Approve, true), (Answer::reject("no"), false)] {
        let (root, outside) = (folder(&[]), folder(&[]));
        let harness = unconfined(&root, [marking(&outside)]).build().unwrap();
        let waiting = harness.run(contract("{run: sh work}")).await.unwrap();
        asks(&waiting, QUESTION);
        assert!(!has_run(&outside));
        let receipt = answered(&harness, &waiting, answer).await;
        assert_eq!(
            (receipt.status() == Status::Verified, has_run(&outside)),
            (is_allowed, is_allowed),
            "{receipt}"
        );
    }
}

#[tokio::test]
async fn a_rule_that_allows_the_command_covers_the_check() {
    let (root, outside) = (folder(&[]), folder(&[]));
    let rules = Rules::builder()
        .allow_commands(["sh work"])
        .build()
        .unwrap();
    let harness = unconfined(&root, [marking(&outside)])
        .policy(rules)
        .build()
        .unwrap();
    verified(&harness.run(contract("{run: sh work}")).await.unwrap());
}

#[tokio::test]
async fn one_yes_covers_the_runs_in_copies_and_is_not_taken_for_another_question() {
    let root = folder(&[("tests/t", "exit 1")]);
    let harness = unconfined(&root, [write("tests/t", "exit 0")])
        .build()
        .unwrap();
    let mut receipt = harness
        .run(contract("{all: [{run: sh tests/t}, {approval: Ship it?}]}"))
        .await
        .unwrap();
    for question in [QUESTION, "changes to the tests", "Ship it?"] {
        asks(&receipt, question);
        receipt = answered(&harness, &receipt, Answer::Approve).await;
    }
    verified(&receipt);
}

#[tokio::test]
async fn a_migration_runs_nothing_until_each_of_its_lines_is_allowed() {
    let (root, outside) = (folder(&[("db", "a\n"), ("work", "")]), folder(&[]));
    let harness = unconfined(&root, [marking(&outside)]).build().unwrap();
    let steps = "{migration: {copy: sh work, dump: cat db, up: echo b >>db, down: echo a >db}}";
    let mut receipt: Receipt = harness.run(contract(steps)).await.unwrap();
    for _ in 0..4 {
        assert!(!has_run(&outside));
        receipt = answered(&harness, &receipt, Answer::Approve).await;
    }
    verified(&receipt);
}

#[tokio::test]
async fn a_gate_before_a_call_asks_once_the_model_has_acted() {
    let (root, outside) = (folder(&[("work", "")]), folder(&[]));
    let gate = Gate::before(
        "put",
        Command::new(Shell::default().unconfined()),
        ("run", "sh work"),
    );
    let harness = unconfined(&root, [marking(&outside), write("next", "")])
        .hook(gate)
        .build()
        .unwrap();
    let waiting = harness.run("Work").await.unwrap();
    asks(&waiting, QUESTION);
    assert!(root.path().join("work").metadata().unwrap().len() > 0 && !has_run(&outside));
    answered(&harness, &waiting, Answer::Approve).await;
    assert!(has_run(&outside) && root.path().join("next").exists());
}

#[tokio::test]
async fn a_gate_after_a_call_asks_before_it() {
    let (root, outside) = (folder(&[]), folder(&[]));
    let gate = Gate::after(
        "put",
        Command::new(Shell::default().unconfined()),
        ("run", "sh work"),
    );
    let harness = unconfined(&root, [marking(&outside)])
        .hook(gate)
        .build()
        .unwrap();
    let waiting = harness.run("Work").await.unwrap();
    asks(&waiting, QUESTION);
    assert!(!root.path().join("work").exists());
    assert_eq!(
        answered(&harness, &waiting, Answer::Approve).await.status(),
        Status::Unverified
    );
    assert!(has_run(&outside));
}

#[tokio::test]
async fn a_gate_that_learns_its_command_only_after_the_call_stays_shut() {
    let (root, outside) = (folder(&[]), folder(&[]));
    let gate = Gate::after_with(
        "put",
        Command::new(Shell::default().unconfined()),
        |_, _| ("run", "sh work").into(),
    );
    unconfined(&root, [marking(&outside)])
        .hook(gate)
        .build()
        .unwrap()
        .run("Work")
        .await
        .unwrap();
    assert!(!has_run(&outside));
}
