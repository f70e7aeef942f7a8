use harness_core::{
    Context, Contract, Decision, Harness, Limit, Limits, Model, Money, Risk, Status, Stop, Verdict, check_with,
    model::{Message, ModelError, ModelErrorKind, Price, Reply, Request, Usage},
    policy,
    testing::Scripted,
    tool_with,
    verify::{Candidate, Rung},
};
use tokio::time::Instant;

use crate::support::*;

fn stopped_by(limit: Limit) -> Option<Stop> {
    Some(Stop::Limit(limit))
}

#[tokio::test]
async fn steps_are_limited_by_default_and_a_higher_limit_lets_the_run_go_on() {
    let (log, model) = (Log::default(), tireless("t"));
    let harness = Harness::builder(model.clone()).tool(log.tool("t", Risk::Read)).build().unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!((receipt.stopped().cloned(), model.requests().len()), (stopped_by(Limit::Steps), 50));
    harness.resume("r").await.unwrap();
    assert_eq!(model.requests().len(), 50);
    harness.resume("r").limits(Limits::default().steps(53)).await.unwrap();
    assert_eq!(log.all(), (1..=53).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_cuts_a_call_short() {
    let harness = Harness::builder(tireless("t")).tool(Log::default().slow_tool("t", Risk::Read, secs(7)));
    let start = Instant::now();
    let receipt = harness.limits(Limits::default().time(secs(30))).build().unwrap().run("Go").await.unwrap();
    assert_eq!((receipt.stopped().cloned(), start.elapsed().as_secs()), (stopped_by(Limit::Time), 30));
}

#[tokio::test]
async fn the_destructive_limit_holds_before_the_action() {
    let log = Log::default();
    let harness = Harness::builder(tireless("t")).tool(log.tool("t", Risk::Irreversible));
    let harness = harness.policy(policy(|_| Decision::Allow)).limits(Limits::default().destructive(2)).build().unwrap();
    assert_eq!(harness.run("Go").id("r").await.unwrap().stopped().cloned(), stopped_by(Limit::Destructive));
    assert_eq!(log.all(), [1, 2]);
    harness.resume("r").limits(Limits::default().destructive(3)).await.unwrap();
    assert_eq!(log.all(), [1, 2, 3]);
}

#[tokio::test]
async fn the_allowance_is_shortened_to_fit_the_money_that_is_left() {
    let greedy = Scripted::from_fn(|index, request| {
        let usage = Usage { input: request.input_bound(), output: request.max_output.into(), ..Usage::default() };
        Ok(call("t", index as u64 + 1).with_usage(usage))
    });
    let model = greedy.price(Price::per_million(3.0, 15.0));
    let harness = Harness::builder(model.clone()).tool(Log::default().tool("t", Risk::Read));
    let receipt = harness.limits(Limits::default().cost(Money::cents(1))).build().unwrap().run("Go").await.unwrap();
    assert_eq!(receipt.stopped().cloned(), stopped_by(Limit::Cost));
    assert!((64..666).contains(&model.requests()[0].max_output));
    assert!((Money::dollars(0.0099)..=Money::cents(1)).contains(&receipt.usage().cost));
}

#[test]
fn a_money_limit_with_no_price_is_an_error_at_build_time() {
    let money = Limits::none().cost(Money::cents(5));
    assert_has(harness_core::testing::builder().limits(money).build().unwrap_err(), "none is known for `scripted`");
    assert_has(harness_core::testing::builder().total_limits(money).build().unwrap_err(), "needs a price");
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_costs_its_reservation_and_a_refused_request_nothing() {
    for (kind, charged) in [(ModelErrorKind::BrokenStream, true), (ModelErrorKind::RateLimit, false)] {
        let free = done().with_usage(Usage::default());
        let model =
            Scripted::from_fn(move |n, _| if n == 0 { Err(ModelError::new(kind, "no")) } else { Ok(free.clone()) });
        let receipt =
            Harness::builder(model.price(Price::per_million(1.0, 1.0))).build().unwrap().run("Go").await.unwrap();
        assert_eq!((receipt.usage().cost > Money::dollars(0.008), receipt.usage().tokens > 8192), (charged, charged));
    }
}

async fn consult(cx: &Context) -> Result<Reply, ModelError> {
    cx.meter(Scripted::from_fn(|_, _| Ok(done()))).reply(&Request::new(&[Message::user("Well?")]), &mut |_| {}).await
}

#[tokio::test]
async fn a_tools_metered_model_draws_on_the_same_budget() {
    let log = Log::default();
    let replies = log.clone();
    let chatty = tool_with("t", "", move |_: Order, cx: Context| {
        let replies = replies.clone();
        async move {
            while consult(&cx).await.is_ok() {
                replies.push(0);
            }
        }
    });
    let harness = Harness::builder(tireless("t")).tool(chatty.risk(Risk::Read)).limits(Limits::default().steps(4));
    let receipt = harness.build().unwrap().run("Go").await.unwrap();
    assert_eq!((receipt.stopped().cloned(), receipt.usage().steps, log.all().len()), (stopped_by(Limit::Steps), 4, 3));
}

#[tokio::test]
async fn a_reviewer_that_meets_a_limit_stops_the_run_and_judges_after_a_resume() {
    let review =
        check_with(|(): (), work: Candidate| async move { consult(work.cx()).await.map(|_| Verdict::pass("good")) });
    let harness =
        Harness::builder(Scripted::new([done()])).verifier("review", review.rung(Rung::Review)).build().unwrap();
    let run = harness.run(Contract::new("Go").done_when("review")).id("r").limits(Limits::default().steps(1));
    assert_eq!(run.await.unwrap().stopped().cloned(), stopped_by(Limit::Steps));
    let receipt = harness.resume("r").limits(Limits::default()).await.unwrap();
    assert!(receipt.status() == Status::Verified && receipt.verified()[0].judgement);
}

#[tokio::test]
async fn each_turn_has_fresh_limits_under_the_totals() {
    let model = tireless("t");
    let harness = Harness::builder(model.clone()).tool(Log::default().tool("t", Risk::Read));
    let harness = harness.limits(Limits::default().steps(2)).total_limits(Limits::none().steps(5)).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    for steps in [4, 5, 5] {
        assert_eq!(harness.send("r", "More").await.unwrap().usage().steps, steps);
    }
    assert_eq!(model.requests().len(), 5);
}
