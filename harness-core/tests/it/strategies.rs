//! A strategy steers a run between its steps, and cannot weaken a promise.

use harness_core::{
    Harness, Limit, Limits, Risk, Status, Stop,
    journal::Event,
    strategy::{Move, RunView, strategy},
    testing::Scripted,
    tool,
};

use crate::support::*;

/// Makes `wanted` after the first step, and never again.
fn after_first_step(wanted: Move) -> impl Fn(&RunView<'_>) -> Move {
    move |run| {
        if run.trajectory.steps.len() == 1 {
            wanted.clone()
        } else {
            Move::Continue
        }
    }
}

#[tokio::test]
async fn feedback_reaches_the_model_once_however_often_the_strategy_gives_it() {
    let model = Scripted::new([call("t", 1), done()]);
    let builder = allowing(&model, Log::default().tool("t", Risk::Read));
    let harness = builder
        .strategy(strategy(|_| Move::Feedback("Wrap up.".into())))
        .build()
        .unwrap();
    harness.run("Go").await.unwrap();
    let messages = &model.requests()[1].messages;
    assert_eq!(
        messages
            .iter()
            .filter(|message| message.text() == "Wrap up.")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_stop_gives_its_reason_masked_and_the_run_can_be_resumed() {
    let model = Scripted::new([call("t", 1), done()]);
    let builder = allowing(&model, Log::default().tool("t", Risk::Read)).secret("hunter2!");
    let harness = builder
        .strategy(strategy(after_first_step(Move::stop("saw hunter2!"))))
        .build()
        .unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_has(receipt.stopped().unwrap(), "saw [secret hidden]");
    assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Done."));
}

#[tokio::test]
async fn a_strategy_that_panics_stops_the_run() {
    let builder = allowing(&tireless("t"), Log::default().tool("t", Risk::Read));
    let receipt = builder
        .strategy(strategy(|_| panic!("oops")))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_has(receipt.stopped().unwrap(), "a strategy panicked");
}

#[tokio::test]
async fn a_rollback_restores_the_files_and_takes_the_conversation_back_to_the_task() {
    let files = Files::default();
    let model = Scripted::new([write("wrong", "x"), write("main", "right"), done()]);
    let builder = editor(&model, &files)
        .strategy(strategy(after_first_step(Move::RollBack("a guess".into()))));
    let receipt = builder
        .build()
        .unwrap()
        .run(main_says("right"))
        .await
        .unwrap();
    assert_eq!(receipt.status(), Status::Verified);
    assert_eq!(files.get("wrong"), None);
    assert_eq!(model.requests()[1].messages.len(), 3);
    assert_has(told(&model, 1), "a guess");
    assert_has(receipt.risks().join("\n"), "started afresh 1 time(s)");
}

#[tokio::test]
async fn a_rollback_has_no_effect_after_an_external_call() {
    let model = Scripted::new([call("t", 1), done()]);
    let builder = allowing(&model, Log::default().tool("t", Risk::External));
    builder
        .strategy(strategy(|_| Move::RollBack("all".into())))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(told(&model, 1), "did 1");
}

#[tokio::test]
async fn a_rollback_has_no_effect_once_someone_else_has_changed_a_file() {
    let files = Files::default();
    let theirs = files.clone();
    let model = meddling(vec![write("main", "right"), done()], 0, move || {
        theirs.set("notes", "mine")
    });
    let builder = editor(&model, &files).strategy(strategy(|_| Move::RollBack("all".into())));
    assert_eq!(
        builder
            .build()
            .unwrap()
            .run(main_says("right"))
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
    assert_eq!(files.get("notes").unwrap(), "mine");
}

#[tokio::test]
async fn rolling_back_at_every_step_still_meets_the_limit() {
    let builder = allowing(&tireless("t"), Log::default().tool("t", Risk::Read));
    let harness = builder
        .strategy(strategy(|_| Move::RollBack(String::new())))
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .limits(Limits::default().steps(4))
        .await
        .unwrap();
    assert_eq!(receipt.stopped(), Some(&Stop::Limit(Limit::Steps)));
}

#[tokio::test]
async fn a_strategy_can_have_the_checks_run_and_then_sees_their_evidence() {
    let model = Scripted::new([write("main", "right"), done()]);
    let finish_early = strategy(|run| match run.evidence.first() {
        None => Move::Check,
        Some(found) => Move::Feedback(format!("{:?}", found.verdict.outcome)),
    });
    let harness = editor(&model, &Files::default())
        .strategy(finish_early)
        .build()
        .unwrap();
    harness.run(main_says("right")).await.unwrap();
    assert_eq!(told(&model, 1), "Pass");
}

#[tokio::test]
async fn a_stored_run_folds_without_its_strategy_and_a_replay_notices_the_difference() {
    let model = Scripted::new([call("t", 1), done()]);
    let store = harness_core::store::MemoryStore::default();
    let plain = || allowing(&model, Log::default().tool("t", Risk::Read)).store(store.clone());
    let steered = plain()
        .strategy(strategy(after_first_step(Move::Feedback("Hurry.".into()))))
        .build()
        .unwrap();
    let receipt = steered.run("Go").id("r").await.unwrap();
    let journal = steered.journal("r").await.unwrap();
    assert!(
        journal
            .iter()
            .any(|record| matches!(record.event, Event::FeedbackSent { .. }))
    );

    let plain = plain().build().unwrap();
    assert_eq!(plain.receipt("r").await.unwrap(), receipt);
    assert_eq!(steered.replay(&journal).await.unwrap(), None);
    assert_eq!(
        plain.replay(&journal).await.unwrap().unwrap().recorded,
        "Hurry."
    );
}

fn asks_eight_times() -> Scripted {
    Scripted::new(std::iter::repeat_n(call("status", 1), 8).chain([done()]))
}

#[tokio::test]
async fn a_tool_that_polls_is_no_loop() {
    let status = || tool("status", "", |_: Order| async { "deploying" }).risk(Risk::Read);
    let looping = allowing(&asks_eight_times(), status())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(looping.stopped(), Some(&Stop::Loop));
    let polling = allowing(&asks_eight_times(), status().polls())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(polling.answer(), Some("Done."));
}

#[tokio::test]
async fn the_default_strategies_can_be_left_out() {
    let builder =
        Harness::builder(asks_eight_times()).tool(Log::default().tool("status", Risk::Read));
    let receipt = builder
        .without_default_strategies()
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(receipt.answer(), Some("Done."));
}
