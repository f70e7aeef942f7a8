//! A harness keeps a conversation's state between messages, and the store still has the last word.

use std::time::Duration;

use harness_core::{Error, Harness, StateStore, model::Reply, testing::Scripted};

use crate::disk::Disk;

/// Its model answers with all that the user has said.
fn parrot(store: &Disk) -> Harness {
    let model = Scripted::from_fn(|_, request| {
        Ok(Reply::text(
            request
                .messages
                .iter()
                .step_by(2)
                .map(|said| said.text())
                .collect::<String>(),
        ))
    });
    Harness::builder(model)
        .store(store.clone())
        .build()
        .unwrap()
}

async fn say(harness: &Harness, message: &str) -> String {
    harness
        .send("chat", message)
        .await
        .unwrap()
        .answer()
        .unwrap()
        .into()
}

#[tokio::test]
async fn a_late_message_reads_no_more_than_an_early_one() {
    let store = Disk::default();
    let (harness, mut read) = (parrot(&store), Vec::new());
    harness.run("a").id("chat").await.unwrap();
    for _ in 0..30 {
        say(&harness, "b").await;
        read.push(std::mem::take(&mut store.gauges().records_read));
    }
    assert_eq!(
        read[1..],
        [4; 29],
        "the first and the last record, before the claim and after it"
    );

    let length = store.read(&"chat".into()).await.unwrap().len();
    store.gauges().records_read = 0;
    assert_eq!(
        say(&parrot(&store), "c").await,
        format!("a{}c", "b".repeat(30))
    );
    assert_eq!(
        store.gauges().records_read,
        length + 2,
        "another harness reads the journal once"
    );
}

#[tokio::test]
async fn turns_that_another_harness_took_are_not_missed() {
    let store = Disk::default();
    let (one, other) = (parrot(&store), parrot(&store));
    one.run("a").id("chat").await.unwrap();
    for (harness, message, all) in [
        (&one, "b", "ab"),
        (&other, "c", "abc"),
        (&one, "d", "abcd"),
        (&other, "e", "abcde"),
    ] {
        assert_eq!(say(harness, message).await, all);
    }
    assert_eq!(
        other.send("chat", "f").await.unwrap(),
        one.receipt("chat").await.unwrap()
    );
}

#[tokio::test]
async fn a_run_that_was_pruned_or_replaced_is_not_remembered() {
    let store = Disk::default();
    let (one, other) = (parrot(&store), parrot(&store));
    for first in ["a", "x", "y"] {
        other.run(first).id("chat").await.unwrap();
        say(&other, "b").await;
        assert_eq!(say(&one, "c").await, format!("{first}bc"));
        assert_eq!(other.prune(Duration::ZERO).await.unwrap().len(), 1);
    }
    assert!(matches!(
        one.send("chat", "d").await,
        Err(Error::NotFound(_))
    ));
}

#[tokio::test]
async fn a_kept_conversation_is_closed_to_another_scope() {
    let harness = parrot(&Disk::default());
    let (ours, theirs) = (harness.scoped("ours"), harness.scoped("theirs"));
    ours.run("a").id("chat").await.unwrap();
    say(&ours, "b").await;
    assert!(matches!(
        theirs.send("chat", "x").await,
        Err(Error::NotFound(_))
    ));
    assert!(matches!(
        theirs.start_of("chat").await,
        Err(Error::NotFound(_))
    ));
    assert_eq!(say(&ours, "c").await, "abc");
}
