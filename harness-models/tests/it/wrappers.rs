use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use harness_core::{
    Harness, Model, Money, Status, async_trait, json,
    model::{ModelError, ModelErrorKind, Price, Reply, Request, Sink, Usage},
    testing::Scripted,
};
use harness_models::{Fallback, Rates, Record, Replay, Throttle};
use tokio::time::{Instant, sleep};

use crate::{
    Hasty, ask, assert_has, echo,
    script::Turn,
    server::{Answer, KEY, Server},
};

fn failing(kind: ModelErrorKind, times: usize) -> Scripted {
    Scripted::from_fn(move |index, _| {
        if index < times {
            Err(ModelError::new(kind, "no"))
        } else {
            Ok(Reply::text("first"))
        }
    })
}

fn second() -> Scripted {
    Scripted::from_fn(|_, _| {
        Ok(Reply::text("second").with_usage(Usage {
            input: 10,
            output: 10,
            ..Usage::default()
        }))
    })
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_at_once_at_its_own_price_and_hands_back_later() {
    for kind in [ModelErrorKind::Quota, ModelErrorKind::Overloaded] {
        let first = failing(kind, 1).price(Price::per_million(10.0, 1.0));
        let model = Fallback::new(first.clone()).or(second().price(Price::per_million(1.0, 2.0)));
        let harness = Harness::builder(model).build().unwrap();
        let start = Instant::now();
        for _ in 0..2 {
            let receipt = harness.run("Go").await.unwrap();
            assert_eq!(
                (receipt.answer(), receipt.usage().cost),
                (Some("second"), Money::nanos(30_000))
            );
        }
        assert_eq!(
            (start.elapsed().as_millis() / 100, first.requests().len()),
            (0, 1)
        );
        sleep(Duration::from_secs(61)).await;
        assert_eq!(harness.run("Go").await.unwrap().answer(), Some("first"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_makes_one_attempt_and_gives_up_when_all_is_lost() {
    let backup = second();
    ask(&Fallback::new(failing(ModelErrorKind::BrokenStream, 1)).or(backup.clone()))
        .await
        .unwrap_err();
    let wrong = Fallback::new(failing(ModelErrorKind::BadRequest, 1)).or(backup.clone());
    assert!(!ask(&wrong).await.unwrap_err().retry);
    assert_eq!(
        (
            &*ask(&wrong).await.unwrap().joined_text(),
            backup.requests().len()
        ),
        ("first", 0)
    );

    for (kind, answer, attempts) in [
        (ModelErrorKind::Overloaded, Some("first"), 3),
        (ModelErrorKind::Quota, None, 1),
    ] {
        let first = failing(kind, 2);
        let spent = failing(ModelErrorKind::Quota, 9);
        let harness = Harness::builder(Fallback::new(first.clone()).or(spent.clone()))
            .build()
            .unwrap();
        assert_eq!(harness.run("Go").await.unwrap().answer(), answer);
        assert_eq!(
            (first.requests().len(), spent.requests().len()),
            (attempts, 1)
        );
    }
    assert_eq!(
        Fallback::new(second().price(Price::default()))
            .or(second())
            .info()
            .price,
        None
    );
}

/// Takes a second over each reply, uses 100 tokens, and notes when each began.
#[derive(Clone, Default)]
struct Slow(Arc<Mutex<Vec<Instant>>>);

#[async_trait]
impl Model for Slow {
    async fn reply(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        self.0.lock().unwrap().push(Instant::now());
        sleep(Duration::from_secs(1)).await;
        Ok(Reply::text("Done.").with_usage(Usage {
            input: 100,
            ..Usage::default()
        }))
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttle_is_shared_between_runs_and_models() {
    let rates = Rates::default();
    // A request is held at a little over 8,192 tokens until it is known to have used 100.
    for (rates, seconds) in [
        (rates, [0, 0, 0, 0, 0]),
        (rates.concurrency(2), [0, 0, 1, 1, 2]),
        (rates.requests_per_minute(2), [0, 0, 60, 60, 120]),
        (rates.tokens_per_minute(8500), [0, 1, 2, 60, 61]),
        (rates.tokens_per_minute(10), [0, 60, 120, 180, 240]),
    ] {
        let slow = Slow::default();
        let start = Instant::now();
        let throttle = Throttle::new(slow.clone(), rates);
        let harnesses = [throttle.share(slow.clone()), throttle]
            .map(|model| Harness::builder(model).build().unwrap());
        join_all((0..5).map(|index| harnesses[index % 2].run("Go").into_future())).await;
        let began: Vec<_> = slow
            .0
            .lock()
            .unwrap()
            .iter()
            .map(|at| (*at - start).as_secs())
            .collect();
        assert_eq!(began, seconds, "{rates:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_rate_limit_pauses_everyone_and_a_dropped_request_frees_its_place() {
    let limited =
        ModelError::new(ModelErrorKind::RateLimit, "no").retry_after(Duration::from_secs(20));
    let throttle = Throttle::new(
        Scripted::from_fn(move |_, _| Err(limited.clone())),
        Rates::default().concurrency(1),
    );
    let other = throttle.share(second());
    let start = Instant::now();
    ask(&throttle).await.unwrap_err();
    tokio::time::timeout(Duration::from_secs(1), ask(&other))
        .await
        .unwrap_err();
    ask(&other).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 20);
}

#[tokio::test]
async fn a_recording_replays_the_run_and_holds_no_key_or_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/run.jsonl");
    let turns = [
        Turn::call("echo", "{}").signed("sig"),
        Turn::text(&format!("Done, {KEY}.")),
    ]
    .map(|it| it.answer("anthropic"));
    let server = Server::with([&[Answer::new(529, "text/plain", KEY)], &turns[..]].concat()).await;
    async fn run(model: impl Model, objective: &str) -> harness_core::Receipt {
        Harness::builder(Hasty(model))
            .tool(echo("echo"))
            .build()
            .unwrap()
            .run(objective)
            .await
            .unwrap()
    }
    let client = server
        .client("anthropic")
        .price(Price::per_million(3.0, 15.0));
    let live = run(Record::new(client, &path).unwrap(), "Open /home/me").await;
    let text = fs::read_to_string(&path).unwrap();
    assert!(
        text.lines().count() == 4 && !text.contains(KEY) && !text.contains("/home/me"),
        "{text}"
    );

    let replay = Replay::parse(&format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    let again = run(replay.clone(), "Another task").await;
    assert_eq!(
        (again.usage().cost, again.usage().calls, replay.remaining()),
        (live.usage().cost, 1, 0)
    );
    assert_has(
        ask(&replay).await.unwrap_err(),
        "request 4 is past the end of the recording",
    );
    for (objective, status) in [
        ("Open /home/me", Status::Unverified),
        ("Another task", Status::Stopped),
    ] {
        assert_eq!(
            run(Replay::open(&path).unwrap().strict(), objective)
                .await
                .status(),
            status
        );
    }
    assert_eq!(server.received().len(), 3);

    ask(&Record::new(failing(ModelErrorKind::Authentication, 1), &path).unwrap())
        .await
        .unwrap_err();
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        text,
        "an attempt that never began keeps the old recording"
    );
    ask(&Record::new(second(), &path).unwrap()).await.unwrap();
    assert_eq!(Replay::open(&path).unwrap().remaining(), 1);
    assert_has(
        Replay::parse(&format!("{text}{}", json!({"a": 1})))
            .err()
            .unwrap(),
        "line 5",
    );
}
