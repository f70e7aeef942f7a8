use harness_core::{
    BoxError, Context, Contract, Decision, Harness, Limit, Limits, Model, Money, Risk, Status,
    Stop, Verdict, async_trait, check_with,
    compaction::{Compaction, Compactor, Dropped},
    model::{Message, ModelError, ModelErrorKind, Price, Reply, Request, Usage},
    policy,
    testing::{Kit, Scripted},
    tool, tool_with,
    tracer::Alerts,
    verify::{Candidate, Rung},
};
use tokio::time::Instant;

use crate::{disk::Disk, support::*};

fn stopped_by(limit: Limit) -> Option<Stop> {
    Some(Stop::Limit(limit))
}

#[tokio::test]
async fn steps_are_limited_by_default_and_a_higher_limit_lets_the_run_go_on() {
    let (log, model) = (Log::default(), tireless("t"));
    let harness = Harness::builder(model.clone())
        .tool(log.tool("t", Risk::Read))
        .build()
        .unwrap();
    let receipt = harness.run("Go").id("r").await.unwrap();
    assert_eq!(
        (receipt.stopped().cloned(), model.requests().len()),
        (stopped_by(Limit::Steps), 200)
    );
    assert_has(
        harness.resume("r").await.unwrap(),
        "the limit on steps was reached",
    );
    assert_eq!(model.requests().len(), 200);
    harness
        .resume("r")
        .limits(Limits::default().steps(203))
        .await
        .unwrap();
    assert_eq!(log.all(), (1..=203).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_cuts_a_call_short() {
    let harness =
        Harness::builder(tireless("t")).tool(Log::default().slow_tool("t", Risk::Read, secs(7)));
    let start = Instant::now();
    let receipt = harness
        .limits(Limits::default().time(secs(30)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        (receipt.stopped().cloned(), start.elapsed().as_secs()),
        (stopped_by(Limit::Time), 30)
    );
}

#[tokio::test]
async fn the_destructive_limit_holds_before_the_action() {
    let log = Log::default();
    let harness = Harness::builder(tireless("t")).tool(log.tool("t", Risk::Irreversible));
    let harness = harness
        .policy(policy(|_| Decision::Allow))
        .limits(Limits::default().destructive(2))
        .build()
        .unwrap();
    assert_eq!(
        harness.run("Go").id("r").await.unwrap().stopped().cloned(),
        stopped_by(Limit::Destructive)
    );
    assert_eq!(log.all(), [1, 2]);
    harness
        .resume("r")
        .limits(Limits::default().destructive(3))
        .await
        .unwrap();
    assert_eq!(log.all(), [1, 2, 3]);
}

#[tokio::test]
async fn the_allowance_is_shortened_to_fit_the_money_that_is_left() {
    let greedy = Scripted::from_fn(|index, request| {
        let usage = Usage {
            input: request.input_bound(),
            output: request.max_output.into(),
            ..Usage::default()
        };
        Ok(call("t", index as u64 + 1).with_usage(usage))
    });
    let model = greedy.price(Price::per_million(3.0, 15.0));
    let harness = Harness::builder(model.clone()).tool(Log::default().tool("t", Risk::Read));
    let receipt = harness
        .limits(Limits::default().cost(Money::cents(1)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(receipt.stopped().cloned(), stopped_by(Limit::Cost));
    assert!((64..666).contains(&model.requests()[0].max_output));
    assert!((Money::dollars(0.0099)..=Money::cents(1)).contains(&receipt.usage().cost));
}

#[test]
fn a_money_limit_with_no_price_is_an_error_at_build_time() {
    let money = Limits::none().cost(Money::cents(5));
    assert_has(
        harness_core::testing::builder()
            .limits(money)
            .build()
            .unwrap_err(),
        "none is known for `scripted`",
    );
    assert_has(
        harness_core::testing::builder()
            .total_limits(money)
            .build()
            .unwrap_err(),
        "needs a price",
    );
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_costs_its_reservation_and_a_refused_request_nothing() {
    for (kind, charged) in [
        (ModelErrorKind::BrokenStream, true),
        (ModelErrorKind::RateLimit, false),
    ] {
        let free = done().with_usage(Usage::default());
        let model = Scripted::from_fn(move |n, _| {
            if n == 0 {
                Err(ModelError::new(kind, "no"))
            } else {
                Ok(free.clone())
            }
        });
        let receipt = Harness::builder(model.price(Price::per_million(1.0, 1.0)))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(
            (
                receipt.usage().cost > Money::dollars(0.008),
                receipt.usage().tokens > 8192
            ),
            (charged, charged)
        );
    }
}

async fn consult(cx: &Context) -> Result<Reply, ModelError> {
    cx.meter(Scripted::from_fn(|_, _| Ok(done())))
        .reply(&Request::new(&[Message::user("Well?")]), &mut |_| {})
        .await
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
    let harness = Harness::builder(tireless("t"))
        .tool(chatty.risk(Risk::Read))
        .limits(Limits::default().steps(4));
    let receipt = harness.build().unwrap().run("Go").await.unwrap();
    assert_eq!(
        (
            receipt.stopped().cloned(),
            receipt.usage().steps,
            log.all().len()
        ),
        (stopped_by(Limit::Steps), 4, 3)
    );
}

#[tokio::test]
async fn a_reviewer_that_meets_a_limit_stops_the_run_and_judges_after_a_resume() {
    let review = check_with(|(): (), work: Candidate| async move {
        consult(work.cx()).await.map(|_| Verdict::pass("good"))
    });
    let harness = Harness::builder(Scripted::new([done()]))
        .verifier("review", review.rung(Rung::Review))
        .build()
        .unwrap();
    let run = harness
        .run(Contract::new("Go").done_when("review"))
        .id("r")
        .limits(Limits::default().steps(1));
    assert_eq!(
        run.await.unwrap().stopped().cloned(),
        stopped_by(Limit::Steps)
    );
    let receipt = harness.resume("r").limits(Limits::default()).await.unwrap();
    assert!(receipt.status() == Status::Verified && receipt.verified()[0].judgement);
}

#[tokio::test]
async fn each_turn_has_fresh_limits_under_the_totals() {
    let model = tireless("t");
    let harness = Harness::builder(model.clone()).tool(Log::default().tool("t", Risk::Read));
    let harness = harness
        .limits(Limits::default().steps(2))
        .total_limits(Limits::none().steps(5))
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    for steps in [4, 5, 5] {
        assert_eq!(
            harness.send("r", "More").await.unwrap().usage().steps,
            steps
        );
    }
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test]
async fn a_tool_marked_destructive_counts_unless_it_only_reads() {
    for (risk, counted) in [(Risk::Reversible, 1), (Risk::Read, 0)] {
        let marked = tool("t", "", |_: Order| async {})
            .risk(risk)
            .with_spec(|spec| spec.destructive());
        let harness = allowing(&Scripted::new([call("t", 1), done()]), marked)
            .build()
            .unwrap();
        assert_eq!(
            harness.run("Go").await.unwrap().usage().destructive,
            counted
        );
    }
}

#[tokio::test]
async fn a_metered_request_costs_what_it_used_or_else_its_input_and_its_allowance() {
    let (kit, messages) = (
        Kit::new(harness_core::testing::builder()).await,
        [Message::user("Well?")],
    );
    let (cx, request) = (kit.context(), Request::new(&messages));
    let usage = Usage {
        input: 30,
        output: 4,
        ..Usage::default()
    };
    cx.meter(Scripted::new([done().with_usage(usage)]))
        .reply(&request, &mut |_| {})
        .await
        .unwrap();
    assert_eq!((cx.spent().tokens, cx.spent().usage), (34, usage));

    tokio::time::pause();
    crash(cx.meter(Silent).reply(&request, &mut |_| {})).await;
    assert_eq!(
        cx.spent().tokens,
        34 + request.input_bound() + u64::from(request.max_output)
    );
}

#[tokio::test(start_paused = true)]
async fn a_metered_model_that_has_retried_tells_its_caller_not_to() {
    let kit = Kit::new(harness_core::testing::builder()).await;
    let down = Scripted::from_fn(|_, _| Err(ModelError::new(ModelErrorKind::Overloaded, "no")));
    let error = kit
        .context()
        .meter(down.clone())
        .reply(&Request::new(&[]), &mut |_| {})
        .await
        .unwrap_err();
    assert_eq!((error.retry, down.requests().len()), (false, 5));
}

#[tokio::test(start_paused = true)]
async fn an_alert_on_tokens_leaves_out_reservations_of_this_turn_and_the_last() {
    let (disk, alerts) = (Disk::default(), Log::default());
    let limits = Limits::default().time(secs(1)).tokens(2000);
    let silent = Harness::builder(Silent)
        .store(disk.clone())
        .limits(limits)
        .build()
        .unwrap();
    assert_eq!(silent.run("Go").id("r").await.unwrap().usage().tokens, 2000);

    let (model, seen) = (
        Scripted::new([done().with_usage(Usage {
            input: 1200,
            ..Usage::default()
        })]),
        alerts.clone(),
    );
    let harness = Harness::builder(model)
        .store(disk)
        .tracer(Alerts::at(0.5, move |alert| _ = seen.push(alert.used)));
    harness.build().unwrap().send("r", "More").await.unwrap();
    assert_eq!(alerts.all(), [1200]);
}

#[tokio::test(start_paused = true)]
async fn no_request_follows_a_summary_that_ran_out_of_time() {
    struct Hangs;
    #[async_trait]
    impl Compactor for Hangs {
        async fn summarize(&self, _: &Dropped<'_>, _: &Context) -> Result<String, BoxError> {
            std::future::pending().await
        }
    }
    let model = tireless("t");
    let harness = allowing(&model, Log::default().tool("t", Risk::Read))
        .limits(Limits::default().time(secs(5)));
    let harness = harness
        .compaction(Compaction::default().every(4))
        .compactor(Hangs)
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(
        (receipt.stopped().cloned(), model.requests().len()),
        (stopped_by(Limit::Time), 4)
    );
}

#[tokio::test]
async fn calls_that_run_side_by_side_do_not_pass_the_destructive_limit() {
    let log = Log::default();
    let parallel =
        harness_core::tool::Adapter::new(log.tool("t", Risk::External)).with_spec(|mut spec| {
            spec.side_by_side = true;
            spec
        });
    let three = Reply::new((1..=3).flat_map(|id| call("t", id).parts).collect());
    let harness = allowing(&Scripted::new([three, done()]), parallel)
        .build()
        .unwrap();
    let receipt = harness
        .run("Go")
        .limits(Limits::default().destructive(2))
        .await
        .unwrap();
    assert_eq!(log.all(), [1, 2]);
    assert_eq!(receipt.stopped(), Some(&Stop::Limit(Limit::Destructive)));
}

/// A model that never finishes, and reads 10,000 tokens from its cache at each step.
fn caching() -> Scripted {
    Scripted::from_fn(|step, _| {
        let mut reply = Reply::call("t", harness_core::json!({"id": step + 1}));
        reply.usage = Some(Usage {
            cache_read: 10_000,
            ..Usage::default()
        });
        Ok(reply)
    })
}

#[tokio::test]
async fn cached_tokens_count_a_tenth_and_are_reserved_in_full() {
    let harness = allowing(&caching(), Log::default().tool("t", Risk::Read));
    let harness = harness
        .limits(Limits::none().tokens(50_000))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    let spent = receipt.usage();
    assert_eq!(receipt.stopped().cloned(), stopped_by(Limit::Tokens));
    // The 10,000 tokens that are left could not pay for a request that misses the cache.
    assert_eq!(
        (spent.steps, spent.tokens, spent.counted_tokens()),
        (40, 400_000, 40_000)
    );
}

#[tokio::test]
async fn a_run_that_was_stored_without_the_discount_goes_on_without_it() {
    use harness_core::{
        StateStore,
        journal::Record,
        store::{Durability, MemoryStore},
    };

    let build = || allowing(&caching(), Log::default().tool("t", Risk::Read));
    let first = build().limits(Limits::none().steps(2)).build().unwrap();
    first.run("Go").id("r").await.unwrap();
    let stored = serde_json::to_string(&first.journal("r").await.unwrap()).unwrap();
    let older = stored.replace(r#","discounts_cache":true"#, "");
    assert_ne!(older, stored);
    let records: Vec<Record> = serde_json::from_str(&older).unwrap();
    let store = MemoryStore::default();
    let lease = store.claim(&"r".into()).await.unwrap();
    store
        .append(&lease, records, Durability::Synced)
        .await
        .unwrap();
    drop(lease);

    let later = build().store(store).build().unwrap();
    let receipt = later
        .resume("r")
        .limits(Limits::none().tokens(50_000))
        .await
        .unwrap();
    assert_eq!(
        (receipt.stopped().cloned(), receipt.usage().steps),
        (stopped_by(Limit::Tokens), 4)
    );
}
