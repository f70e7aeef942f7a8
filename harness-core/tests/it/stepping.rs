//! An application drives a run one step at a time.

use harness_core::{Answer, Error, Harness, Limits, Risk, Status, testing::Scripted};

use crate::support::*;

#[tokio::test]
async fn each_step_asks_the_model_once_and_shows_what_followed() {
    let model = Scripted::new([
        write("main", "wrong"),
        done(),
        write("main", "right"),
        done(),
    ]);
    let harness = editor(&model, &Files::default()).build().unwrap();
    let mut run = harness.run(main_says("right")).stepwise().await.unwrap();
    assert!(model.requests().is_empty());
    let mut seen = Vec::new();
    while let Some(step) = run.step().await.unwrap() {
        seen.push((
            model.requests().len(),
            step.calls.len(),
            step.checks.len(),
            step.feedback.len(),
        ));
    }
    assert_eq!(
        seen,
        [(1, 1, 0, 0), (2, 0, 1, 1), (3, 1, 0, 0), (4, 0, 1, 0)]
    );
    assert_eq!(run.finish().await.unwrap().status(), Status::Verified);
}

#[tokio::test]
async fn a_stepper_owns_its_run_and_leaves_nothing_to_repeat_when_dropped() {
    let log = Log::default();
    let model = Scripted::new([call("t", 1), call("t", 2), done()]);
    let harness = allowing(&model, log.tool("t", Risk::External))
        .build()
        .unwrap();
    let mut run = harness.run("Go").id("r").stepwise().await.unwrap();
    run.step().await.unwrap();
    assert!(matches!(harness.resume("r").await, Err(Error::Busy(_))));
    drop(run);
    assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Done."));
    assert_eq!(log.all(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_time_between_steps_is_not_the_runs() {
    let builder = allowing(
        &Scripted::new([call("t", 1), done()]),
        Log::default().tool("t", Risk::Read),
    );
    let harness = builder
        .limits(Limits::default().time(secs(5)))
        .build()
        .unwrap();
    let mut run = harness.run("Go").stepwise().await.unwrap();
    run.step().await.unwrap();
    tokio::time::sleep(secs(60)).await;
    assert_eq!(run.finish().await.unwrap().answer(), Some("Done."));
}

#[tokio::test]
async fn an_edit_between_steps_is_someone_elses() {
    let files = Files::default();
    let harness = editor(&Scripted::new([write("main", "right"), done()]), &files)
        .build()
        .unwrap();
    let mut run = harness
        .run(main_says("right"))
        .id("r")
        .stepwise()
        .await
        .unwrap();
    run.step().await.unwrap();
    files.set("notes", "mine");
    run.finish().await.unwrap();
    harness.undo("r").await.unwrap();
    assert_eq!(files.get("main"), None);
    assert_eq!(files.get("notes").unwrap(), "mine");
}

#[tokio::test]
async fn a_step_that_waited_is_finished_before_the_model_is_asked_again() {
    let model = Scripted::new([call("t", 1), done()]);
    let harness = Harness::builder(model.clone())
        .tool(Log::default().tool("t", Risk::External))
        .build()
        .unwrap();
    let mut run = harness.run("Go").id("r").stepwise().await.unwrap();
    assert!(run.step().await.unwrap().unwrap().calls.is_empty());
    assert_eq!(run.step().await.unwrap(), None);
    let waiting = run.finish().await.unwrap();

    harness
        .answer("r", waiting.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    let mut run = harness.resume("r").stepwise().await.unwrap();
    assert_eq!(
        &*run.step().await.unwrap().unwrap().calls[0].result,
        "did 1"
    );
    assert_eq!(model.requests().len(), 1);
}
