//! A run that one process asks for, and others work on.

use std::time::Duration;

use harness_core::{
    Answer, Builder, Contract, Error, Harness, Limits, Risk, Status, Stop, approval::Need, check,
    journal::Event, json, model::Reply, store::MemoryStore, testing::Scripted, tool, tool::Settled,
};

use crate::support::*;

fn on(store: &MemoryStore, model: &Scripted, log: &Log, risk: Risk) -> Builder {
    Harness::builder(model.clone())
        .store(store.clone())
        .tool(log.tool("t", risk))
}

#[tokio::test]
async fn a_submitted_run_starts_in_the_workspace_of_its_first_worker() {
    let (store, files) = (MemoryStore::default(), Files::default());
    let model = Scripted::new([write("a", "1"), done(), done()]);
    let bare = || {
        Harness::builder(model.clone())
            .store(store.clone())
            .tool(files.tool())
    };
    let checked = || bare().verifier("ok", check(|(): ()| async { true }));
    let (client, worker) = (
        checked().build().unwrap(),
        checked().workspace(files.clone()).build().unwrap(),
    );

    let ask = || {
        client
            .run(Contract::new("Go").done_when("ok"))
            .id("r")
            .note("from", json!("web"))
            .submit()
    };
    ask().await.unwrap();
    assert!(matches!(ask().await, Err(Error::Exists(_))));
    client.steer("r", "Be quick").await.unwrap();
    assert!(model.requests().is_empty() && client.is_due("r").await.unwrap());
    assert_has(
        bare().build().unwrap().advance("r").await.unwrap_err(),
        "needs the verifier `ok`",
    );

    let receipt = worker.advance("r").await.unwrap();
    assert_eq!(
        (receipt.status(), told(&model, 0).as_str()),
        (Status::Verified, "Be quick")
    );
    assert_eq!(client.changes("r").await.unwrap().len(), 1);
    let journal = client.journal("r").await.unwrap();
    assert_eq!(worker.replay(&journal).await.unwrap(), None);
    let since_start = journal
        .rsplit(|record| matches!(record.event, Event::Started(_)))
        .next()
        .unwrap();
    assert!(
        since_start
            .iter()
            .any(|record| matches!(&record.event, Event::Noted { key, .. } if key == "from"))
    );

    // A client without the files can ask for more, but cannot do it.
    assert_has(
        client
            .send("r", "More")
            .limits(Limits::default().steps(1))
            .submit()
            .await
            .unwrap_err(),
        "no options",
    );
    client.send("r", "More").submit().await.unwrap();
    assert!(matches!(
        client.advance("r").await,
        Err(Error::Elsewhere(_))
    ));
    worker.advance("r").await.unwrap();
    assert_eq!(
        (told(&model, 2).as_str(), client.is_due("r").await.unwrap()),
        ("More", false)
    );
}

#[tokio::test]
async fn a_bad_contract_is_refused_as_it_is_submitted() {
    let harness = harness_core::testing::builder().build().unwrap();
    assert_has(
        harness.run(" ").id("r").submit().await.unwrap_err(),
        "objective: it is empty",
    );
    assert!(matches!(harness.is_due("r").await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn advancing_never_reopens_a_stopped_run_and_a_submitted_resume_does() {
    let (store, model, log) = (MemoryStore::default(), tireless("t"), Log::default());
    let harness = on(&store, &model, &log, Risk::Reversible).build().unwrap();
    harness.run("Go").id("r").submit().await.unwrap();
    for _ in 0..2 {
        harness.cancel("r").await.unwrap();
        for _ in 0..2 {
            assert_eq!(
                harness.advance("r").await.unwrap().stopped(),
                Some(&Stop::Cancelled)
            );
        }
    }
    assert!(model.requests().is_empty() && !harness.is_due("r").await.unwrap());

    harness
        .resume("r")
        .limits(Limits::default().steps(2))
        .submit()
        .await
        .unwrap();
    assert!(model.requests().is_empty());
    assert_eq!(
        (harness.advance("r").await.unwrap().status(), log.all()),
        (Status::Stopped, vec![1, 2])
    );

    harness.fork("r", 2).id("f").submit().await.unwrap();
    assert_eq!(log.all(), [1, 2]);
    assert_eq!(
        (harness.advance("f").await.unwrap().status(), log.all()),
        (Status::Stopped, vec![1, 2, 3, 4])
    );
}

#[tokio::test]
async fn a_waiting_run_is_due_once_it_has_an_answer() {
    let (model, log) = (Scripted::new([call("t", 1), done()]), Log::default());
    let harness = on(&MemoryStore::default(), &model, &log, Risk::External)
        .build()
        .unwrap();
    let request = harness.run("Go").id("r").await.unwrap().waiting_for()[0].id;
    assert!(!harness.is_due("r").await.unwrap());
    harness.answer("r", request, Answer::Approve).await.unwrap();
    assert!(harness.is_due("r").await.unwrap());
    assert_eq!(
        (harness.advance("r").await.unwrap().status(), log.all()),
        (Status::Unverified, vec![1])
    );
}

#[tokio::test]
async fn a_paused_run_leaves_nothing_to_repeat_and_nothing_in_doubt() {
    let (model, files) = (
        Scripted::new([write("a", "1"), write("b", "2"), done()]),
        Files::default(),
    );
    let harness = Harness::builder(model.clone())
        .workspace(files.clone())
        .tool(files.tool())
        .build()
        .unwrap();
    let seen = files.clone();
    let paused = harness
        .run("Go")
        .id("r")
        .pause_when(move || seen.get("a").is_some())
        .await
        .unwrap();
    assert_eq!(
        (paused.status(), model.requests().len(), files.get("b")),
        (Status::Running, 1, None)
    );

    assert_eq!(
        (
            harness.advance("r").await.unwrap().status(),
            model.requests().len()
        ),
        (Status::Unverified, 3)
    );
    assert_eq!(harness.undo("r").await.unwrap().restored, ["a", "b"]);
}

#[tokio::test]
async fn a_cancel_stops_the_turn_of_a_message_before_it_and_not_of_one_after_it() {
    let (store, log) = (MemoryStore::default(), Log::default());
    let model = Scripted::new([done(), call("t", 1), done(), done()]);
    let harness = on(&store, &model, &log, Risk::Reversible).build().unwrap();
    harness.run("Go").id("r").await.unwrap();

    harness.send("r", "Ship it").submit().await.unwrap();
    harness.cancel("r").await.unwrap();
    assert_eq!(
        harness.advance("r").await.unwrap().stopped(),
        Some(&Stop::Cancelled)
    );
    assert!(log.all().is_empty() && !harness.is_due("r").await.unwrap());
    assert_eq!(
        (harness.resume("r").await.unwrap().status(), log.all()),
        (Status::Unverified, vec![1])
    );

    harness.cancel("r").await.unwrap();
    assert_eq!(
        harness.send("r", "Thanks").await.unwrap().status(),
        Status::Unverified
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_worker_gave_up_is_not_run_again_on_its_tools_word_alone() {
    let slow =
        tool("t", "Never ends", |(): ()| std::future::pending::<()>()).risk(Risk::Reversible);
    let slow = slow.settle_with(|(), _| async { Settled::DidNotHappen });
    let harness = Harness::builder(Scripted::new([Reply::call("t", "{}")]))
        .tool(slow)
        .build()
        .unwrap();
    harness.run("Go").id("r").submit().await.unwrap();
    tokio::time::timeout(Duration::from_secs(1), harness.advance("r"))
        .await
        .unwrap_err();

    assert_eq!(
        harness.advance("r").await.unwrap().waiting_for()[0].kind,
        Need::Outcome
    );
    let journal = harness.journal("r").await.unwrap();
    assert_eq!(
        journal
            .iter()
            .filter(|record| matches!(record.event, Event::CallStarted { .. }))
            .count(),
        1
    );
}
