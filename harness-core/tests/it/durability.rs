//! What is in the store, and what is on its disk, at each moment that a process may die.

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use harness_core::{
    Context, Error, Harness, Limits, Money, Risk, Status,
    journal::Event,
    json,
    model::{ModelError, ModelErrorKind, Price},
    testing::Scripted,
    tool, tool_with,
};

use crate::{disk::Disk, support::*};

#[tokio::test]
async fn no_effect_starts_before_its_intent_is_synced_whenever_the_store_fails() {
    let mut finished = 0;
    for appends in 0..14 {
        let (disk, log) = (Disk::default(), Log::default());
        disk.gauges().appends_left = Some(appends);
        let (seen, effects) = (disk.clone(), log.clone());
        let act = move |_: Order| {
            ready(effects.push(seen.synced(|event| matches!(event, Event::CallStarted { .. }))))
        };
        let model = Scripted::new([call("t", 1), call("t", 2), call("t", 3), done()]);
        match allowing(&model, tool("t", "", act))
            .store(disk)
            .build()
            .unwrap()
            .run("Go")
            .id("r")
            .await
        {
            Ok(_) => finished += 1,
            Err(error) => assert!(matches!(error, Error::Store(_)), "{error}"),
        }
        assert!([1, 2, 3].starts_with(&log.all()), "{:?}", log.all());
    }
    assert!((1..14).contains(&finished));
}

/// What `look` says at each request of a run that reads, edits twice in one step and ends, and then after it.
async fn at_each_request(limits: Limits, look: fn(&Disk) -> u64) -> Vec<u64> {
    let (disk, log, tools) = (Disk::default(), Log::default(), Log::default());
    let (seen, found) = (disk.clone(), log.clone());
    let replies = [
        call("read", 1),
        call("edit", 2).and_call("edit", json!({"id": 3})),
        done(),
    ];
    let model = Scripted::from_fn(move |index, _| {
        found.push(look(&seen));
        Ok(replies[index].clone())
    });
    let harness = allowing(
        &model.price(Price::per_million(1.0, 1.0)),
        tools.tool("read", Risk::Read),
    );
    let harness = harness
        .tool(tools.tool("edit", Risk::Reversible))
        .store(disk.clone())
        .limits(limits);
    harness.build().unwrap().run("Go").id("r").await.unwrap();
    [log.all(), vec![look(&disk)]].concat()
}

#[tokio::test]
async fn an_effects_result_is_synced_before_the_next_request_and_a_read_costs_no_sync() {
    let results = |disk: &Disk| disk.synced(|event| matches!(event, Event::CallFinished(_)));
    assert_eq!(
        at_each_request(Limits::default(), results).await,
        [0, 0, 3, 3]
    );
    assert_eq!(
        at_each_request(Limits::default(), |disk| disk.gauges().syncs).await,
        [0, 0, 3, 4]
    );
}

#[tokio::test]
async fn under_a_money_limit_each_reservation_is_synced_before_its_request() {
    let reserved = |disk: &Disk| disk.synced(|event| matches!(event, Event::Requested { .. }));
    assert_eq!(
        at_each_request(Limits::default().cost(Money::cents(50)), reserved).await,
        [1, 2, 3, 3]
    );
}

#[tokio::test]
async fn a_run_that_pauses_is_synced_first() {
    for risk in [Risk::Read, Risk::Reversible] {
        let (disk, log) = (Disk::default(), Log::default());
        let harness = allowing(&tireless("t"), log.tool("t", risk))
            .store(disk.clone())
            .build()
            .unwrap();
        harness
            .run("Go")
            .id("r")
            .pause_when(move || !log.all().is_empty())
            .await
            .unwrap();
        assert_eq!(
            disk.synced(|event| matches!(event, Event::CallFinished(_))),
            1
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_effects_result_is_kept_if_the_run_dies_before_the_next_call_starts() {
    let model = Scripted::new([call("t", 1).and_call("slow", json!({"id": 2})), done()]);
    let slow = tool("slow", "", |_: Order| async {}).require(|_, _| pending());
    let harness = allowing(&model, Log::default().tool("t", Risk::External))
        .tool(slow)
        .build()
        .unwrap();
    crash(harness.run("Go").id("r")).await;
    assert_eq!(
        harness.resume("r").await.unwrap().status(),
        Status::Unverified
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_request_costs_nothing_if_the_run_dies_before_the_retry() {
    let model = Scripted::from_fn(|_, _| {
        Err(ModelError::new(ModelErrorKind::RateLimit, "no").retry_after(secs(9)))
    });
    let harness = Harness::builder(model).build().unwrap();
    crash(harness.run("Go").id("r")).await;
    assert_eq!(harness.receipt("r").await.unwrap().usage().tokens, 0);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_keeps_its_context_keeps_neither_the_run_nor_its_stream_open() {
    for stalls in [false, true] {
        let (disk, kept) = (Disk::default(), Arc::new(Mutex::new(Vec::new())));
        let seen = disk.clone();
        let hoard = tool_with("t", "", move |_: Order, cx: Context| {
            kept.lock().unwrap().push(cx);
            seen.gauges().stalled = stalls;
            async {}
        });
        let model = Scripted::new([call("t", 1), done(), done()]);
        let harness = allowing(&model, hoard).store(disk.clone()).build().unwrap();
        if stalls {
            crash(harness.run("Go").id("r")).await;
            disk.gauges().stalled = false;
        } else {
            let stream = harness.run("Go").id("r").spawn().await.unwrap();
            tokio::time::timeout(secs(1), stream.count()).await.unwrap();
        }
        harness.resume("r").await.unwrap();
    }
}

#[tokio::test]
async fn an_undo_is_synced_before_it_starts() {
    let (disk, files, log) = (Disk::default(), Files::default(), Log::default());
    let (seen, found) = (disk.clone(), log.clone());
    let book = tool("book", "", |_: Order| async {}).undo_with(move |_, _, _| {
        ready(found.push(seen.synced(|event| matches!(event, Event::UndoStarted(_)))))
    });
    let harness = allowing(
        &Scripted::new([write("a", "new"), call("book", 1), done()]),
        book,
    )
    .tool(files.tool());
    let harness = harness
        .workspace(files.clone())
        .store(disk.clone())
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    harness.undo_from("r", 2).await.unwrap();
    assert_eq!(log.all(), [1]);

    disk.gauges().appends_left = Some(0);
    assert_has(
        harness.rewind("r", 1).await.unwrap_err(),
        "the disk is full",
    );
    assert_eq!(files.get("a").unwrap(), "new");
    disk.gauges().appends_left = Some(1);
    harness.rewind("r", 1).await.unwrap_err();
    assert_eq!(
        (
            disk.synced(|event| matches!(event, Event::Restoring)),
            files.get("a")
        ),
        (1, None)
    );
}
