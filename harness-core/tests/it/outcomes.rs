//! What the receipt, the model and the next call are told about a call that may or may not have taken effect.

use std::future::{pending, ready};

use harness_core::{
    Answer, Harness, Output, Pending, Risk, Status, Tool, ToolError,
    model::Reply,
    testing::{self, Scripted},
    tool,
    tool::{Effect, Failure, Settled},
};
use tokio::time::Instant;

use crate::{disk::Disk, support::*};

const MAYBE: &str = "may have taken effect";

/// A tool whose attempts end in these errors, and then in success.
fn failing(errors: Vec<ToolError>, risk: Risk, repeatable: bool) -> impl Tool {
    let errors = std::sync::Mutex::new(errors.into_iter());
    let flaky = tool("t", "", move |_: Order| {
        ready(errors.lock().unwrap().next().map_or(Ok("fine"), Err))
    })
    .risk(risk);
    if repeatable {
        flaky.repeatable()
    } else {
        flaky
    }
}

fn lost() -> ToolError {
    ToolError::new(Failure::Transient, Effect::Possible, "lost")
}

fn once() -> Scripted {
    Scripted::new([call("t", 7), done()])
}

#[tokio::test(start_paused = true)]
async fn a_retried_call_is_listed_once_and_a_doubt_about_one_attempt_outlasts_the_next() {
    for (errors, doubted) in [
        (vec![lost()], false),
        (vec![lost(), ToolError::not_done("no")], true),
    ] {
        let model = once();
        let receipt = allowing(&model, failing(errors, Risk::External, true))
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(
            (receipt.changed().len(), told(&model, 1).contains(MAYBE)),
            (1, doubted)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_a_retry_or_an_answer_is_listed_only_if_it_may_have_happened() {
    let question = || ToolError::waiting("Which?");
    let cases = [
        (vec![ToolError::transient("busy")], 0, 0),
        (vec![question()], 9, 0),
        (vec![lost(), question()], 9, 1),
    ];
    for (errors, seconds, listed) in cases {
        let harness = allowing(&once(), failing(errors, Risk::External, true))
            .build()
            .unwrap();
        let _ = tokio::time::timeout(secs(seconds), harness.run("Go").id("r")).await;
        let receipt = harness.receipt("r").await.unwrap();
        assert_eq!(
            (receipt.usage().calls, receipt.changed().len()),
            (1, listed)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_persons_word_on_an_outcome_stands_even_if_the_run_goes_no_further() {
    for (said, listed) in [(Answer::Happened, 1), (Answer::DidNotHappen, 0)] {
        let harness = allowing(&once(), tool("t", "", |_: Order| pending::<()>()))
            .build()
            .unwrap();
        let receipt = harness.run("Go").id("r").await.unwrap();
        harness
            .answer("r", receipt.waiting_for()[0].id, said)
            .await
            .unwrap();
        harness.cancel("r").await.unwrap();
        assert_eq!(harness.receipt("r").await.unwrap().changed().len(), listed);
    }
}

#[tokio::test]
async fn a_repeat_needs_a_person_only_while_an_external_effect_is_in_doubt() {
    let maybe = || ToolError::maybe_done("reset");
    let cases = [
        (vec![maybe()], Risk::External, false, 1),
        (
            vec![maybe(), ToolError::not_done("no")],
            Risk::External,
            false,
            2,
        ),
        (vec![ToolError::not_done("no")], Risk::External, false, 0),
        (vec![maybe()], Risk::External, true, 0),
        (vec![maybe()], Risk::Reversible, false, 0),
    ];
    for (errors, risk, repeatable, asks) in cases {
        let (asked, model) = (
            Log::default(),
            Scripted::new([vec![call("t", 7); 4], vec![done()]].concat()),
        );
        let seen = asked.clone();
        let approver = move |request: Pending| {
            ready((seen.push(request.id.0.into()) > 0).then_some(Answer::Approve))
        };
        let harness = allowing(&model, failing(errors, risk, repeatable))
            .approver(approver)
            .build()
            .unwrap();
        assert_eq!(
            (
                harness.run("Go").await.unwrap().usage().calls,
                asked.all().len()
            ),
            (4, asks)
        );
    }
}

#[tokio::test]
async fn an_error_leaves_no_doubt_if_the_tool_only_reads_or_can_tell() {
    let resets = || {
        tool("t", "", |(): ()| async {
            Err::<(), _>(ToolError::maybe_done("reset"))
        })
    };
    assert_eq!(
        testing::call(resets().risk(Risk::Read), "{}").await.text,
        "reset"
    );
    for (found, text) in [
        (Settled::DidNotHappen, "reset"),
        (Settled::Happened(Output::text("found")), "found"),
    ] {
        assert_eq!(
            testing::call(
                resets().settle_with(move |(), _| ready(found.clone())),
                "{}"
            )
            .await
            .text,
            text
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_known_not_to_have_happened_runs_again_at_once_after_a_crash_and_soon_after_a_timeout()
 {
    for crashes in [true, false] {
        let tries = Log::default();
        let hangs_once =
            move |_: Order| tokio::time::sleep(secs(if tries.push(0) == 1 { 99 } else { 0 }));
        let hangs_once =
            tool("t", "", hangs_once).settle_with(|_, _| async { Settled::DidNotHappen });
        let harness = allowing(&once(), hangs_once.timeout(secs(2)))
            .build()
            .unwrap();
        let start = Instant::now();
        let receipt = if crashes {
            crash(harness.run("Go").id("r")).await;
            harness.resume("r").await
        } else {
            harness
                .advance(harness.run("Go").submit().await.unwrap())
                .await
        };
        let millis = if crashes { 1000..1100 } else { 2300..2600 };
        assert_eq!(
            (
                receipt.unwrap().status(),
                millis.contains(&start.elapsed().as_millis())
            ),
            (Status::Unverified, true)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_that_its_tool_no_longer_takes_may_have_happened_unless_it_was_a_read()
{
    for (risk, doubted) in [(Risk::External, true), (Risk::Read, false)] {
        let (disk, model) = (
            Disk::default(),
            Scripted::new([call("t", 7), Reply::text("Ok")]),
        );
        let old = allowing(&model, Log::default().slow_tool("t", risk, secs(5)))
            .store(disk.clone())
            .build()
            .unwrap();
        crash(old.run("Go").id("r")).await;
        let new = Harness::builder(model.clone())
            .tool(tool("t", "", |(): ()| async {}))
            .store(disk)
            .build()
            .unwrap();
        new.resume("r").await.unwrap();
        assert_eq!(told(&model, 1).contains(MAYBE), doubted);
    }
}
