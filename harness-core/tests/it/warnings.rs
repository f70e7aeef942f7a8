//! The model is warned once before each limit.

use harness_core::{
    Builder, Harness, Limit, Limits, Money, Prompt, Risk, Stop, SubAgent,
    compaction::Compaction,
    json,
    model::{Price, Reply, Usage},
    testing::{Scripted, Seen},
};

use crate::support::*;

const WARNING: &str = "This run is near a limit";

fn worker(model: &Scripted, limits: Limits) -> Builder {
    allowing(model, Log::default().tool("t", Risk::Read)).limits(limits)
}

fn warnings(request: &Seen) -> Vec<String> {
    let texts = request.messages.iter().map(|it| it.text().into_owned());
    texts.filter(|text| text.starts_with(WARNING)).collect()
}

/// How many requests were made with a warning, and the warnings in the last.
fn warned(model: &Scripted) -> (usize, Vec<String>) {
    let requests = model.requests();
    let warned = requests.iter().filter(|it| !warnings(it).is_empty());
    (warned.count(), warnings(requests.last().unwrap()))
}

#[tokio::test]
async fn a_warning_leaves_a_tenth_of_the_steps_and_at_least_three() {
    for (limit, left) in [(200, 20), (10, 3), (4, 2)] {
        let model = tireless("t");
        let harness = worker(&model, Limits::none().steps(limit)).build().unwrap();
        harness.run("Go").await.unwrap();
        let (count, warnings) = warned(&model);
        assert_eq!((count, warnings.len()), (left, 1));
        assert_has(&warnings[0], &format!("What is left: {left} steps."));
    }
}

#[tokio::test]
async fn a_warning_of_tokens_or_money_allows_for_what_a_request_reserves() {
    for (limits, limit, left) in [
        (
            Limits::none().tokens(100_000),
            Limit::Tokens,
            "40000 tokens (about 2 steps)",
        ),
        (Limits::none().cost(Money::cents(10)), Limit::Cost, "$0.04"),
    ] {
        let model = Scripted::from_fn(|step, _| {
            let mut reply = Reply::call("t", json!({"id": step + 1}));
            reply.usage = Some(Usage {
                input: 10_000,
                ..Usage::default()
            });
            Ok(reply)
        });
        let model = model.price(Price::per_million(1.0, 1.0));
        let harness = worker(&model, limits).build().unwrap();
        let receipt = harness.run("Go").await.unwrap();
        assert_eq!(receipt.stopped(), Some(&Stop::Limit(limit)));
        let (count, warnings) = warned(&model);
        assert_eq!((count, warnings.len()), (3, 1));
        assert_has(&warnings[0], left);
    }
}

#[tokio::test(start_paused = true)]
async fn each_limit_has_its_own_warning() {
    let model = tireless("t");
    let harness = allowing(&model, Log::default().slow_tool("t", Risk::Read, secs(50)));
    let limits = Limits::none().time(secs(1000)).steps(21);
    harness
        .limits(limits)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let (_, warnings) = warned(&model);
    assert_eq!(warnings.len(), 2);
    assert_has(&warnings[0], "What is left: 3m.");
    assert_has(&warnings[1], "What is left: 3 steps, 100s.");
}

#[tokio::test(start_paused = true)]
async fn a_warning_is_not_repeated_after_a_crash_and_replays() {
    let model = tireless("t");
    let pause = std::time::Duration::from_millis(120);
    let harness = allowing(&model, Log::default().slow_tool("t", Risk::Read, pause));
    let harness = harness.limits(Limits::none().steps(10)).build().unwrap();
    crash(harness.run("Go").id("r")).await;
    assert_eq!(warned(&model).0, 2);
    harness.resume("r").await.unwrap();
    assert_eq!(warned(&model).1.len(), 1);

    let journal = harness.journal("r").await.unwrap();
    assert_eq!(harness.replay(&journal).await.unwrap(), None);
    let reworded = worker(&model, Limits::none()).prompt(Prompt::LimitNear, "Hurry: {}");
    let difference = reworded.build().unwrap().replay(&journal).await.unwrap();
    assert_has(difference.unwrap(), "Hurry");
}

#[tokio::test]
async fn compaction_keeps_the_warning() {
    let model = tireless("t");
    let harness =
        worker(&model, Limits::none().steps(100)).compaction(Compaction::default().turns(2));
    harness.build().unwrap().run("Go").await.unwrap();
    assert_eq!(warned(&model).0, 10);
}

#[tokio::test]
async fn a_higher_limit_withdraws_the_warning_and_gets_its_own() {
    let model = tireless("t");
    let harness = worker(&model, Limits::none().steps(10)).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    harness
        .resume("r")
        .limits(Limits::none().steps(30))
        .await
        .unwrap();
    assert_has(
        model.requests()[10].last_text(),
        "no longer applies. What is left now: 20 steps.",
    );
    assert_eq!(warned(&model).1.len(), 2);
}

#[tokio::test]
async fn a_new_turn_withdraws_the_warning() {
    let call = |id: u64| Reply::call("t", json!({ "id": id }));
    let model = Scripted::new([call(1), call(2), Reply::text("Half."), Reply::text("Done.")]);
    let harness = worker(&model, Limits::none().steps(4)).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    harness.send("r", "Go on").await.unwrap();
    assert_has(
        model.requests()[3].last_text(),
        "no longer applies. What is left now: 4 steps.",
    );
}

#[tokio::test]
async fn a_sub_agent_is_warned_of_its_parents_limit() {
    let child = tireless("t");
    let helper =
        SubAgent::new("helper", "Helps").harness(worker(&child, Limits::none()).build().unwrap());
    let parent = Scripted::new([Reply::call("helper", json!({"objective": "Go"}))]);
    let harness = Harness::builder(parent)
        .tool(helper)
        .limits(Limits::none().steps(10));
    harness.build().unwrap().run("Go").await.unwrap();
    assert_eq!(warned(&child).0, 3);
}

#[tokio::test]
async fn an_empty_prompt_turns_warnings_off() {
    let model = tireless("t");
    let harness = worker(&model, Limits::none().steps(10)).prompt(Prompt::LimitNear, "");
    harness.build().unwrap().run("Go").await.unwrap();
    assert_eq!(model.requests()[9].messages.len(), 1 + 2 * 9);
}
