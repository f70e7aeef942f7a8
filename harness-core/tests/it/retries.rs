//! A retry policy chooses what is tried again and when, within the run's promises.

use std::{future::ready, time::Duration};

use harness_core::{
    Harness, Limit, Limits, Money, RetryPolicy, Stop, Tool, ToolError, ToolSpec,
    model::{ModelError, ModelErrorKind, Price},
    testing::Scripted,
    tool,
};
use tokio::time::Instant;

use crate::support::*;

/// Retries everything this often, after this long.
struct Fixed(u32, Duration);

impl RetryPolicy for Fixed {
    fn model(&self, _: &ModelError, retries: u32) -> Option<Duration> {
        (retries < self.0).then_some(self.1)
    }

    fn tool(&self, _: &ToolSpec, _: &ToolError, retries: u32) -> Option<Duration> {
        (retries < self.0).then_some(self.1)
    }
}

fn down_for(requests: usize, kind: ModelErrorKind) -> Scripted {
    Scripted::from_fn(move |index, _| {
        if index < requests {
            Err(ModelError::new(kind, "down"))
        } else {
            Ok(done())
        }
    })
}

fn failing(log: &Log, error: ToolError) -> impl Tool + use<> {
    let log = log.clone();
    tool("t", "", move |order: Order| {
        log.push(order.id);
        ready(Err::<(), _>(error.clone()))
    })
}

#[tokio::test(start_paused = true)]
async fn a_policy_rides_out_a_longer_outage_than_the_default() {
    let default = Harness::builder(down_for(10, ModelErrorKind::Overloaded))
        .build()
        .unwrap();
    assert!(matches!(
        default.run("Go").await.unwrap().stopped(),
        Some(Stop::Model(_))
    ));

    let start = Instant::now();
    let patient = Harness::builder(down_for(10, ModelErrorKind::Overloaded))
        .retry_policy(Fixed(20, secs(30)));
    assert_eq!(
        patient.build().unwrap().run("Go").await.unwrap().answer(),
        Some("Done.")
    );
    assert_eq!(start.elapsed().as_secs(), 300);
}

#[tokio::test(start_paused = true)]
async fn endless_retries_meet_the_time_limit() {
    let harness = Harness::builder(down_for(usize::MAX, ModelErrorKind::Overloaded));
    let harness = harness
        .retry_policy(Fixed(u32::MAX, secs(7)))
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .limits(Limits::default().time(secs(60)))
        .await
        .unwrap();
    assert_eq!(receipt.stopped(), Some(&Stop::Limit(Limit::Time)));
}

#[tokio::test(start_paused = true)]
async fn endless_retries_that_cost_money_meet_the_money_limit() {
    let model =
        down_for(usize::MAX, ModelErrorKind::BrokenStream).price(Price::per_million(1.0, 1.0));
    let harness = Harness::builder(model)
        .retry_policy(Fixed(u32::MAX, Duration::ZERO))
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .limits(Limits::default().cost(Money::cents(5)))
        .await
        .unwrap();
    assert_eq!(receipt.stopped(), Some(&Stop::Limit(Limit::Cost)));
    assert!(receipt.usage().cost <= Money::cents(5));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_changed_nothing_is_retried_as_often_as_the_policy_says() {
    let log = Log::default();
    let builder = allowing(
        &Scripted::new([call("t", 1), done()]),
        failing(&log, ToolError::not_done("no")),
    );
    builder
        .retry_policy(Fixed(4, secs(1)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn no_policy_can_repeat_a_call_that_may_have_taken_effect() {
    let log = Log::default();
    let builder = allowing(
        &Scripted::new([call("t", 1), done()]),
        failing(&log, ToolError::maybe_done("lost")),
    );
    builder
        .retry_policy(Fixed(4, secs(1)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_panics_has_said_no() {
    struct Panics;
    impl RetryPolicy for Panics {
        fn model(&self, _: &ModelError, _: u32) -> Option<Duration> {
            panic!("oops")
        }
    }
    let model = down_for(1, ModelErrorKind::Overloaded);
    let receipt = Harness::builder(model)
        .retry_policy(Panics)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert!(matches!(receipt.stopped(), Some(Stop::Model(_))));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_from_another_process_ends_the_retries() {
    struct Forever;
    impl RetryPolicy for Forever {
        fn model(&self, _: &ModelError, _: u32) -> Option<Duration> {
            Some(secs(10))
        }
    }
    let model = Scripted::from_fn(|_, _| Err(ModelError::new(ModelErrorKind::Overloaded, "down")));
    let harness = Harness::builder(model.clone())
        .retry_policy(Forever)
        .build()
        .unwrap();
    let running = harness.run("Go").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(15)).await;
    harness.cancel("r").await.unwrap();
    assert_eq!(running.await.unwrap().stopped(), Some(&Stop::Cancelled));
    assert_eq!(model.requests().len(), 2);
}
