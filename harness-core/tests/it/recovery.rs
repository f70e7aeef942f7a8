use std::sync::{Arc, Mutex};

use harness_core::{
    Answer, Context, Harness, Output, Risk, Status, Stop, ToolError,
    approval::Need,
    model::{ModelError, ModelErrorKind, Reply},
    testing::Scripted,
    tool,
    tool::Settled,
    tool_with,
};
use tokio::time::{Instant, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_hung_read_times_out_and_the_model_is_told() {
    let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
    let start = Instant::now();
    allowing(&model, log.slow_tool("t", Risk::Read, secs(9999)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!((log.all(), start.elapsed().as_secs()), (vec![7, 7], 120));
    assert_has(told(&model, 1), "did not finish within 1m");
}

#[tokio::test(start_paused = true)]
async fn a_hung_effect_is_never_repeated_until_a_person_says_that_it_did_not_happen() {
    for (answer, runs) in [(Answer::Happened, 1), (Answer::DidNotHappen, 2)] {
        let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
        let harness = allowing(&model, log.slow_tool("t", Risk::External, secs(9999)))
            .build()
            .unwrap();
        let receipt = harness.run("Go").id("r").await.unwrap();
        assert_eq!(
            (receipt.waiting_for()[0].kind, log.all().len()),
            (Need::Outcome, 1)
        );
        assert_has(&receipt, "nobody knows whether t {\"id\":7} is in effect");
        harness
            .answer("r", receipt.waiting_for()[0].id, answer)
            .await
            .unwrap();
        harness.resume("r").await.unwrap();
        assert_eq!(log.all().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_dropped_after_an_effect_resumes_without_repeating_it() {
    let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
    let harness = allowing(&model, log.slow_tool("t", Risk::External, secs(5)))
        .build()
        .unwrap();
    timeout(secs(1), harness.run("Go").id("r"))
        .await
        .unwrap_err();
    assert_eq!(
        harness.receipt("r").await.unwrap().status(),
        Status::Running
    );
    let receipt = harness.resume("r").await.unwrap();
    assert_eq!(
        (receipt.waiting_for()[0].kind, log.all()),
        (Need::Outcome, vec![7])
    );
}

#[tokio::test(start_paused = true)]
async fn a_repeatable_call_runs_again_with_the_same_key() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let seen = keys.clone();
    let pay = tool_with("t", "", move |_: Order, cx: Context| {
        seen.lock().unwrap().push(cx.idempotency_key());
        tokio::time::sleep(secs(5))
    });
    let model = Scripted::new([call("t", 7), call("t", 8), done()]);
    let harness = allowing(&model, pay.repeatable()).build().unwrap();
    timeout(secs(1), harness.run("Go").id("r"))
        .await
        .unwrap_err();
    assert_eq!(
        harness.resume("r").await.unwrap().status(),
        Status::Unverified
    );
    let keys = keys.lock().unwrap();
    assert!(
        keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2],
        "{keys:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_can_tell_settles_its_own_unknown_outcome() {
    let model = Scripted::new([call("t", 7), done()]);
    let hangs = tool("t", "", |_: Order| std::future::pending::<()>());
    let hangs = hangs.settle_with(|order, _| async move {
        Settled::Happened(Output::text(format!("found {}", order.id)))
    });
    let receipt = allowing(&model, hangs)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), &*told(&model, 1)),
        (Status::Unverified, "found 7")
    );
}

#[tokio::test(start_paused = true)]
async fn a_transient_failure_backs_off_and_retries_a_bounded_number_of_times() {
    for (failures, told_last, attempts) in [(2, "fine", 3), (99, "busy", 3)] {
        let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
        let tries = log.clone();
        let flaky = tool("t", "", move |order: Order| {
            std::future::ready(if tries.push(order.id) > failures {
                Ok("fine")
            } else {
                Err(ToolError::transient("busy"))
            })
        });
        let start = Instant::now();
        allowing(&model, flaky)
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(
            (
                &*told(&model, 1),
                log.all().len(),
                start.elapsed().as_secs()
            ),
            (told_last, attempts, 1)
        );
    }
}

#[tokio::test]
async fn an_external_call_that_may_have_happened_needs_a_person_to_run_again() {
    let log = Log::default();
    let tries = log.clone();
    let lossy = tool("t", "", move |order: Order| {
        tries.push(order.id);
        async { Err::<(), _>("connection reset") }
    });
    let model = Scripted::new([call("t", 7), Reply::call("t", "{ \"id\" : 7 }")]);
    let receipt = allowing(&model, lossy)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(log.all(), [7]);
    assert_has(&receipt.waiting_for()[0], "may have taken effect");
}

#[tokio::test]
async fn a_call_that_is_quoted_in_an_answer_is_part_of_the_answer() {
    let answer = "Call it like this:\n<tool_call>\n{\"name\": \"t\", \"arguments\": {\"id\": 7}}\n</tool_call>";
    let log = Log::default();
    let receipt = allowing(&Scripted::new([answer]), log.tool("t", Risk::Read))
        .build()
        .unwrap()
        .run("How?")
        .await;
    assert_eq!(
        (receipt.unwrap().answer(), log.all()),
        (Some(answer), vec![])
    );
}

#[tokio::test]
async fn an_empty_cut_off_or_prose_reply_is_not_an_answer() {
    let mut unrun = Reply::text("t(id=7)");
    unrun.unrun_call = Some("t".into());
    let cases = [
        (Reply::default(), "empty"),
        (Reply::text(" \n"), "empty"),
        (Reply::text("The answer is").cut_off(), "cut off"),
        (unrun, "call to `t` as text"),
    ];
    for (reply, why) in cases {
        let model = Scripted::new([reply, Reply::text("I called t (twice).")]);
        let receipt = allowing(&model, Log::default().tool("t", Risk::Read))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(receipt.answer(), Some("I called t (twice)."));
        assert_has(told(&model, 1), why);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_is_retried_after_the_delay_that_its_server_asks_for() {
    let limited = ModelError::new(ModelErrorKind::RateLimit, "slow down").retry_after(secs(120));
    let too_long = limited.clone().retry_after(secs(121));
    let model = Scripted::from_fn(move |index, _| {
        if index == 0 {
            Err(limited.clone())
        } else {
            Ok(done())
        }
    });
    let start = Instant::now();
    let receipt = Harness::builder(model)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        (
            receipt.answer(),
            receipt.usage().steps,
            start.elapsed().as_secs()
        ),
        (Some("Done."), 1, 120)
    );

    let model = Scripted::from_fn(move |_, _| Err(too_long.clone()));
    let receipt = Harness::builder(model.clone())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), model.requests().len()),
        (Status::Stopped, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_stops_the_run_and_it_can_be_resumed() {
    for (kind, attempts) in [(ModelErrorKind::Overloaded, 5), (ModelErrorKind::Quota, 1)] {
        let model = Scripted::from_fn(move |n, _| {
            if n < attempts {
                Err(ModelError::new(kind, "no"))
            } else {
                Ok(done())
            }
        });
        let harness = Harness::builder(model.clone()).build().unwrap();
        let receipt = harness.run("Go").id("r").await.unwrap();
        assert!(matches!(receipt.stopped(), Some(Stop::Model(error)) if error.kind == kind));
        assert_eq!(model.requests().len(), attempts);
        assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Done."));
    }
}

#[tokio::test]
async fn a_model_that_panics_stops_the_run() {
    let harness = Harness::builder(Scripted::from_fn(|_, _| panic!("bug")))
        .build()
        .unwrap();
    assert_has(harness.run("Go").await.unwrap(), "it panicked: bug");
}

#[tokio::test]
async fn an_undo_with_no_workspace_lists_the_writes_that_stand() {
    let model = Scripted::new([write("main", "new"), done()]);
    let harness = Harness::builder(model)
        .tool(Files::default().tool())
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_has(harness.undo("r").await.unwrap(), "the run has no workspace");
}

#[tokio::test]
async fn an_undo_gets_the_arguments_that_its_call_got() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Book {
        seats: Option<u8>,
    }
    let book = tool("book", "", |book: Book| async move { book.seats.is_some() })
        .undo_with(|_, _, _| async {});
    let harness = allowing(&Scripted::new([Reply::call("book", "null"), done()]), book)
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    assert_eq!(harness.undo("r").await.unwrap().undone.len(), 1);
}
