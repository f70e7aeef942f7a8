//! One conversation with many senders, who disconnect and try again.

use futures::StreamExt;
use harness_core::{
    Error, Harness, Live, Risk, RunHandle, Status, Stop,
    model::{Message, Reply},
    store::Query,
    testing::Scripted,
};

use crate::support::*;

/// Acts on the order that a message names, which takes a second, and then says so.
async fn desk() -> (Harness, Log) {
    let model = Scripted::from_fn(|_, request| {
        let last = request.messages.last().unwrap();
        Ok(match (last, last.text().parse()) {
            (Message::User(_), Ok(order)) => call("act", order),
            _ => Reply::text(last.text()),
        })
    });
    let log = Log::default();
    let harness = Harness::builder(model)
        .tool(log.slow_tool("act", Risk::Reversible, secs(1)))
        .build()
        .unwrap();
    harness.run("Hello").id("chat").await.unwrap();
    (harness, log)
}

/// The text that a handle streams, with a full stop for each end of a turn.
async fn streamed(handle: RunHandle) -> String {
    let piece = |event| match event {
        Live::Text(text) => text,
        Live::Ended(_) => ".".into(),
        _ => String::new(),
    };
    handle.map(piece).collect().await
}

#[tokio::test(start_paused = true)]
async fn each_sender_watches_its_own_turn() {
    let (harness, log) = desk().await;
    let (began, mut handles) = (tokio::time::Instant::now(), Vec::new());
    for order in 1..=6 {
        handles.push(
            harness
                .send("chat", order.to_string())
                .spawn()
                .await
                .unwrap(),
        );
        tokio::time::sleep(secs(1) / 37).await;
    }
    assert!(
        began.elapsed() < secs(1),
        "a spawn does not wait for its turn"
    );
    for (handle, order) in handles.into_iter().zip(1..) {
        assert_eq!(streamed(handle).await, format!("did {order}."));
    }
    assert_eq!(log.all(), [1, 2, 3, 4, 5, 6]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_neither_shows_nor_cancels_the_turn_ahead_of_it() {
    let (harness, log) = desk().await;
    harness.send("chat", "1").submit().await.unwrap();
    let mut second = harness.send("chat", "2").spawn().await.unwrap();
    second.cancel();
    assert_eq!(
        second.next_event().await,
        Some(Live::Ended(Status::Stopped))
    );
    assert_eq!(second.await.unwrap().stopped(), Some(&Stop::Cancelled));
    assert_eq!(log.all(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_spawned_message_is_served_although_its_sender_has_gone() {
    let (harness, log) = desk().await;
    for order in ["1", "2"] {
        drop(harness.send("chat", order).spawn().await.unwrap());
    }
    tokio::time::sleep(secs(5)).await;
    assert_eq!(log.all(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_message_with_an_id_has_one_turn_however_often_it_is_sent() {
    let (harness, log) = desk().await;
    let send = |text| harness.send("chat", text).id("m1");
    send("1").submit().await.unwrap();
    let (first, second) = tokio::join!(send("1"), send("1"));
    harness.send("chat", "2").await.unwrap();
    for receipt in [first, second, send("1").await] {
        assert_eq!(receipt.unwrap().answer(), Some("did 1"));
    }
    assert_eq!(streamed(send("1").spawn().await.unwrap()).await, "did 1.");
    assert!(
        matches!(send("3").await, Err(Error::Invalid(why)) if why.contains("a different message"))
    );
    assert_eq!(
        (log.all(), harness.due(Query::default()).await.unwrap()),
        (vec![1, 2], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_reaches_the_inbox_all_the_same_gets_no_turn() {
    use harness_core::{
        StateStore,
        store::{Mail, MemoryStore},
    };
    let (store, model) = (
        MemoryStore::default(),
        Scripted::new(["Hi", "Once", "Twice"]),
    );
    let harness = Harness::builder(model)
        .store(store.clone())
        .build()
        .unwrap();
    harness.run("Hello").id("chat").await.unwrap();
    for _ in 0..2 {
        store
            .post(&"chat".into(), Mail::Named("m1".into(), "Again".into()))
            .await
            .unwrap();
    }
    assert_eq!(
        harness.advance("chat").await.unwrap().answer(),
        Some("Once")
    );
    let said = harness_core::inspect::transcript(&harness.journal("chat").await.unwrap());
    assert_eq!(
        said.iter().map(Message::text).collect::<Vec<_>>(),
        ["Hello", "Hi", "Again", "Once"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_finds_its_turn_in_a_fork() {
    let (harness, log) = desk().await;
    harness.send("chat", "one").await.unwrap();
    harness.send("chat", "two").await.unwrap();
    harness.fork("chat", 3).id("fork").await.unwrap();
    for _ in 0..2 {
        assert_eq!(
            harness.send("fork", "1").id("m1").await.unwrap().answer(),
            Some("did 1")
        );
    }
    assert_eq!(log.all(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_resume_can_wait_for_the_present_owner() {
    let (harness, _) = desk().await;
    let _busy = harness.send("chat", "1").spawn().await.unwrap();
    tokio::time::sleep(secs(1) / 2).await;
    assert!(matches!(harness.resume("chat").await, Err(Error::Busy(_))));
    assert_eq!(
        harness.resume("chat").when_free().await.unwrap().answer(),
        Some("did 1")
    );
}

#[tokio::test(start_paused = true)]
async fn a_queued_message_can_be_cancelled_whoever_comes_after_it() {
    let (harness, log) = desk().await;
    let mut handles = Vec::new();
    for order in 1..=6 {
        handles.push(
            harness
                .send("chat", order.to_string())
                .spawn()
                .await
                .unwrap(),
        );
        tokio::time::sleep(secs(1) / 37).await;
    }
    handles
        .iter()
        .skip(1)
        .step_by(2)
        .for_each(RunHandle::cancel);
    futures::future::join_all(handles.into_iter().map(streamed)).await;
    assert_eq!(log.all(), [1, 3, 5]);
}
