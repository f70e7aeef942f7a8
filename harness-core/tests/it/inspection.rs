use std::sync::{Arc, Mutex};

use harness_core::{
    Answer, Builder, Contract, Harness, Limits, Money, Pending, Risk, Verdict, check,
    compaction::Compaction,
    inspect::{StepView, Timeline},
    journal::Record,
    model::{ModelError, ModelErrorKind, Price, Reply, Usage},
    testing::Scripted,
    tracer::{Alerts, JsonLines},
};

use crate::support::*;

fn shop() -> (Builder, Contract, Scripted) {
    let replies = [
        call("look", 1),
        call("look", 0),
        done(),
        write("a", "fixed"),
        call("send", 2),
        Reply::text("Ok\x1b[2J"),
    ];
    let model = Scripted::from_fn(move |index, _| match index.checked_sub(1) {
        None => Err(ModelError::new(ModelErrorKind::RateLimit, "slow down").retry_after(secs(3))),
        Some(at) => Ok(replies[at].clone().with_usage(Usage {
            input: 100,
            cache_read: 900,
            cache_write: 0,
            output: 10,
        })),
    });
    let (model, files, log) = (
        model.price(Price::per_million(1.0, 5.0)),
        Files::default(),
        Log::default(),
    );
    let seen = files.clone();
    let fixed = check(move |(): ()| {
        std::future::ready(
            seen.get("a")
                .map_or(Verdict::fail("a is missing"), Verdict::pass),
        )
    });
    let builder = Harness::builder(model.clone())
        .workspace(files.clone())
        .tool(files.tool())
        .verifier("fixed", fixed);
    let builder = builder
        .tool(log.slow_tool("look", Risk::Read, secs(2)))
        .tool(log.tool("send", Risk::External));
    let builder = builder.approver(|_: Pending| async { Some(Answer::Approve.by("finance")) });
    (builder, Contract::new("Fix it").done_when("fixed"), model)
}

#[tokio::test(start_paused = true)]
async fn a_timeline_has_a_line_for_each_event() {
    let (builder, contract, _) = shop();
    let harness = builder.build().unwrap();
    harness.run(contract).id("r").await.unwrap();
    insta::assert_snapshot!(
        "timeline",
        Timeline::of(&harness.journal("r").await.unwrap()).unwrap()
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_shows_exactly_what_the_model_saw_even_after_compaction() {
    let (builder, contract, model) = shop();
    let harness = builder
        .compaction(Compaction::default().turns(2))
        .build()
        .unwrap();
    harness.run(contract).id("r").await.unwrap();
    let journal = harness.journal("r").await.unwrap();
    for (seen, step) in model.requests()[1..].iter().zip(1..) {
        let view = StepView::of(&journal, step).unwrap();
        let setup = view.setup.unwrap();
        assert_eq!(
            (&view.messages, &setup.instructions, &setup.tools),
            (&seen.messages, &seen.instructions, &seen.tools)
        );
    }
    assert_has(
        StepView::of(&journal, 6).unwrap(),
        "What it did\n\n[model]\n  | Ok\\u{1b}[2J\n\n[check fixed]\n  | Pass: fixed",
    );
    assert_has(
        StepView::of(&journal, 7).unwrap_err(),
        "no step 7; it has 6",
    );
}

#[tokio::test(start_paused = true)]
async fn json_lines_hold_the_whole_journal() {
    let ((builder, contract, _), folder) = (shop(), tempfile::tempdir().unwrap());
    let path = folder.path().join("trace.jsonl");
    let harness = builder
        .tracer(JsonLines::append(&path).unwrap())
        .build()
        .unwrap();
    harness.run(contract).id("r").await.unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let traced: Vec<Record> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(traced, harness.journal("r").await.unwrap());
    assert!(text.starts_with(r#"{"run":"r","seq":0,"#));
}

#[tokio::test(start_paused = true)]
async fn an_alert_comes_once_at_a_share_of_a_limit_and_not_for_a_reservation() {
    let ((builder, contract, _), alerts) = (shop(), Arc::new(Mutex::new(Vec::new())));
    let seen = alerts.clone();
    let builder = builder.tracer(Alerts::at(0.5, move |alert| {
        seen.lock().unwrap().push(alert.to_string())
    }));
    let builder = builder
        .limits(Limits::default().steps(6).cost(Money::cents(1)))
        .total_limits(Limits::none().time(secs(8)));
    builder
        .build()
        .unwrap()
        .run(contract)
        .id("r")
        .await
        .unwrap();
    let expected = [
        "run r has used 5s of its total limit on time, 8s",
        "run r has used 3 of its limit on steps, 6",
        "run r has used $0.00525 of its limit on cost, $0.01",
    ];
    assert_eq!(*alerts.lock().unwrap(), expected);
}
