//! `verified` is earned by the run's own work, and others' changes are the baseline.

use std::{
    future::ready,
    sync::{Arc, Mutex},
};

use harness_core::{
    Candidate, Contract, Criterion, Harness, Risk, Status, SubAgent, check, check_with, json,
    model::Reply, receipt::Unproved, testing::Scripted, workspace::Author,
};

use crate::support::*;

fn already_right() -> Files {
    let files = Files::default();
    files.set("main", "right");
    files
}

#[tokio::test]
async fn a_run_that_changes_nothing_is_unverified_if_every_check_passed_before() {
    let written_back = vec![write("main", "other"), write("main", "right"), done()];
    for replies in [vec![Reply::text("I could not do this.")], written_back] {
        let harness = editor(&Scripted::new(replies), &already_right())
            .build()
            .unwrap();
        let receipt = harness.run(main_says("right")).await.unwrap();
        assert_eq!(receipt.status(), Status::Unverified);
        assert_has(receipt.risks().join("\n"), "the run changed nothing");
    }
}

#[tokio::test]
async fn with_skip_if_done_it_is_verified() {
    let harness = editor(&Scripted::default(), &already_right())
        .build()
        .unwrap();
    let receipt = harness
        .run(main_says("right").skip_if_done())
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.risks()),
        (Status::Verified, &[][..])
    );
}

#[tokio::test]
async fn with_changes_it_is_verified_and_the_risks_say_that_the_checks_passed_before() {
    for change in [write("other", "x"), call("book", 1)] {
        let builder = editor(&Scripted::new([change, done()]), &already_right());
        let harness = builder
            .tool(Log::default().tool("book", Risk::Reversible))
            .build()
            .unwrap();
        let receipt = harness.run(main_says("right")).await.unwrap();
        assert_eq!(receipt.status(), Status::Verified);
        assert_has(
            &json!(receipt)["risks"],
            "every check passed before any work",
        );
    }
}

#[tokio::test]
async fn neither_a_checks_output_nor_an_idle_sub_agent_counts_as_work() {
    let files = already_right();
    let written = files.clone();
    let locks = check(move |(): ()| {
        written.set_by(Author::Run, "lock", "x");
        ready(true)
    });
    let model = Scripted::new([
        Reply::call("helper", json!({"objective": "Look"})),
        done(),
        done(),
    ]);
    let builder = editor(&model, &files)
        .verifier("locks", locks)
        .tool(SubAgent::new("helper", "Help"));
    let receipt = builder
        .build()
        .unwrap()
        .run(main_says("right").done_when("locks"))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), receipt.changed().len()),
        (Status::Unverified, 1)
    );
}

#[tokio::test]
async fn a_persons_fix_does_not_earn_the_run_a_pass() {
    let files = Files::default();
    let theirs = files.clone();
    let model = meddling(vec![done()], 0, move || theirs.set("main", "right"));
    let harness = editor(&model, &files).build().unwrap();
    let receipt = harness.run(main_says("right")).id("r").await.unwrap();
    assert_eq!(receipt.status(), Status::Unverified);
    assert_has(receipt.risks().join("\n"), "the run changed nothing");
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn an_answer_earns_a_pass_though_a_person_edits_meanwhile() {
    let files = Files::default();
    let theirs = files.clone();
    let model = meddling(vec![Reply::text("Paris")], 0, move || {
        theirs.set("notes", "x")
    });
    let paris = check_with(|(): (), work: Candidate| ready(work.answer() == Some("Paris")));
    let harness = editor(&model, &files)
        .verifier("paris", paris)
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("The capital?").done_when("paris"))
        .await
        .unwrap();
    assert_eq!(receipt.status(), Status::Verified);
}

/// A harness whose check `changes` keeps the paths that it was last shown as changed.
fn listing(model: &Scripted, files: &Files) -> (Harness, Arc<Mutex<Vec<String>>>) {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let shown = paths.clone();
    let changes = check_with(move |(): (), work: Candidate| {
        let shown = shown.clone();
        async move {
            let changes = work.changes().await.unwrap();
            *shown.lock().unwrap() = changes.into_iter().map(|change| change.path).collect();
            true
        }
    });
    (
        editor(model, files)
            .verifier("changes", changes)
            .build()
            .unwrap(),
        paths,
    )
}

#[tokio::test]
async fn a_change_between_steps_or_turns_is_not_among_the_runs_changes() {
    let files = Files::default();
    let theirs = files.clone();
    let replies = vec![write("main", "ours"), done(), write("more", "ours"), done()];
    let model = meddling(replies, 1, move || theirs.set("between steps", "theirs"));
    let (harness, changed) = listing(&model, &files);
    harness
        .run(Contract::new("Go").done_when("changes"))
        .id("r")
        .await
        .unwrap();
    assert_eq!(*changed.lock().unwrap(), ["main"]);

    files.set("between turns", "theirs");
    let receipt = harness.send("r", "More").await.unwrap();
    assert_eq!(*changed.lock().unwrap(), ["main", "more"]);
    assert_has(
        receipt.risks().join("\n"),
        "someone else changed `between steps`, `between turns`",
    );
}

#[tokio::test]
async fn what_the_first_run_changed_later_is_not_a_forks_baseline() {
    let files = Files::default();
    let model = Scripted::new([
        write("main", "ours"),
        write("test", "weakened"),
        done(),
        done(),
    ]);
    let (harness, changed) = listing(&model, &files);
    harness
        .run(Contract::new("Go").done_when("changes"))
        .id("r")
        .await
        .unwrap();
    files.set("notes", "theirs");
    harness.fork("r", 2).await.unwrap();
    assert_eq!(*changed.lock().unwrap(), ["main", "test"]);
}

#[tokio::test]
async fn one_word_that_names_no_verifier_is_an_error_unless_it_is_optional() {
    let model = Scripted::new([write("main", "right"), done()]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    let error = harness
        .run(Contract::new("Go").done_when("sayz"))
        .await
        .unwrap_err();
    assert_has(&error, "`sayz` names no verifier");
    assert_has(&error, "Did you mean `says`?");
    assert!(model.requests().is_empty());

    let receipt = harness
        .run(main_says("right").done_when(Criterion::optional("reviewed")))
        .await
        .unwrap();
    let gap = &receipt.not_verified()[0];
    assert_eq!(
        (receipt.status(), &*gap.name, gap.reason),
        (Status::Unverified, "reviewed", Unproved::NoVerifier)
    );
}

#[tokio::test]
async fn an_optional_criterion_is_checked_where_there_is_a_verifier() {
    let builder = Harness::builder(Scripted::new([done(), done()]))
        .verifier("never", check(|(): ()| ready(false)));
    let contract =
        Contract::from_json(r#"{"objective": "Go", "done_when": [{"optional": "never"}]}"#)
            .unwrap();
    let receipt = builder.build().unwrap().run(contract).await.unwrap();
    assert_eq!(receipt.not_verified()[0].reason, Unproved::Failed);
}

#[tokio::test]
async fn a_flaky_check_earns_nothing_for_a_run_that_changed_nothing() {
    let runs = Log::default();
    let flaky = check(move |(): ()| ready(runs.push(0) > 1));
    let harness = Harness::builder(Scripted::new([done()]))
        .verifier("flaky", flaky)
        .build()
        .unwrap();
    assert_eq!(
        harness
            .run(Contract::new("Fix it").done_when("flaky"))
            .await
            .unwrap()
            .status(),
        Status::Unverified
    );
}
