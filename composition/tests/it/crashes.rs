//! The built-in parts and this crate's own go through the same crashes: a store that fails at each append in turn, and
//! an owner that dies at each moment in turn.

use std::time::Duration;

use harness_composition::{Delegate, Steady, StopRepeats};
use harness_core::{
    Answer, Builder, Decision, Harness, Prompt, Receipt, Risk, Status, Stop, ToolError, json,
    model::{Message, ModelError, ModelErrorKind, Reply},
    policy,
    testing::Scripted,
    tool,
};

use crate::{
    disk::Disk, fresh_starts::FreshStarts, loops::LoopDetector, subagent, support::*, update_state,
};

#[derive(Clone, Copy, Debug)]
enum Parts {
    BuiltIn,
    Own,
}

impl Parts {
    fn around(self, model: Scripted) -> Builder {
        let builder = Harness::builder(model)
            .without_default_strategies()
            .policy(policy(|_| Decision::Allow));
        match self {
            Self::BuiltIn => builder
                .tool(subagent::SubAgent::new("helper", ""))
                .strategy(FreshStarts)
                .strategy(LoopDetector),
            Self::Own => builder
                .tool(Delegate::new("helper", ""))
                .strategy(StopRepeats)
                .retry_policy(Steady),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Crash {
    AfterAppends(usize),
    AfterMillis(u64),
}

/// Crashes run `r`, and then takes it to its end. `None` means that it ended before the crash.
///
/// Each tool here takes effect before it awaits anything, so a call with an unknown outcome has happened.
async fn survive(
    builder: Builder,
    run: impl Fn(&Harness) -> harness_core::Run,
    crash: Crash,
) -> Option<Harness> {
    let disk = Disk::default();
    let harness = builder.store(disk.clone()).build().unwrap();
    match crash {
        Crash::AfterAppends(appends) => {
            disk.gauges().appends_left = Some(appends);
            run(&harness).id("r").await.err()?;
            disk.gauges().appends_left = None;
        }
        Crash::AfterMillis(millis) => {
            tokio::time::timeout(Duration::from_millis(millis), run(&harness).id("r"))
                .await
                .err()?;
        }
    }
    let mut receipt = harness.resume("r").await.unwrap();
    while receipt.status() == Status::Waiting {
        receipt = answer(&harness, &receipt, Answer::Happened).await;
    }
    Some(harness)
}

/// Calls `case` for both sets of parts with ever later crashes, until the run ends before the crash.
async fn sweep(case: impl AsyncFn(Parts, Crash) -> Option<()>) {
    let kinds: [fn(usize) -> Crash; 2] = [Crash::AfterAppends, |nth| {
        Crash::AfterMillis(nth as u64 * 300 - 50)
    }];
    for parts in [Parts::BuiltIn, Parts::Own] {
        for kind in kinds {
            let mut nth = 1;
            while case(parts, kind(nth)).await.is_some() {
                println!("{parts:?} survived {:?}", kind(nth));
                nth += 1;
            }
            assert!(nth > 3, "the run is too short to test");
        }
    }
}

fn go(harness: &Harness) -> harness_core::Run {
    harness.run("Go")
}

async fn receipt(harness: &Harness) -> Receipt {
    harness.receipt("r").await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_effects_each_happen_once_and_are_in_the_receipt() {
    sweep(async |parts, crash| {
        let log = Log::default();
        let model = Scripted::from_fn(|_, request| {
            match (&*request.messages[0].text(), request.messages.len()) {
                ("Go", 1) => Ok(Reply::call("helper", json!({"objective": "Work"}))),
                ("Work", length @ ..=5) => Ok(call("t", length.div_ceil(2) as u64)),
                _ => Ok(done()),
            }
        });
        let harness = survive(
            parts
                .around(model)
                .tool(log.slow_tool("t", Risk::External, secs(1))),
            go,
            crash,
        )
        .await?;
        assert_eq!(log.all(), [1, 2, 3]);
        assert_eq!(receipt(&harness).await.changed().len(), 3);
        Some(())
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_loop_gets_one_warning_and_is_stopped_at_its_fifth_step() {
    sweep(async |parts, crash| {
        let model = Scripted::from_fn(|_, _| Ok(call("t", 1)));
        let builder = parts
            .around(model)
            .tool(Log::default().slow_tool("t", Risk::Read, secs(1)));
        let harness = survive(builder, go, crash).await?;
        assert_eq!(receipt(&harness).await.stopped(), Some(&Stop::Loop));
        let steps = harness.trajectory("r").await.unwrap().steps;
        assert_eq!(
            steps
                .iter()
                .map(|step| step.feedback.len())
                .collect::<Vec<_>>(),
            [0, 0, 1, 0, 0]
        );
        Some(())
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_retried_through_an_outage_takes_effect_once() {
    sweep(async |parts, crash| {
        let log = Log::default();
        let effects = log.clone();
        let attempts = Log::default();
        let flaky = tool("t", "", move |order: Order| {
            let outcome = (attempts.push(0) > 2).then(|| effects.push(order.id));
            std::future::ready(outcome.ok_or(ToolError::transient("restarting")))
        });
        let settled = log.clone();
        let flaky = flaky.settle_with(move |_, _| {
            let settled = match settled.all().len() {
                0 => tool::Settled::DidNotHappen,
                _ => tool::Settled::Happened(Default::default()),
            };
            std::future::ready(settled)
        });
        let model = Scripted::from_fn(|index, request| match request.messages.last() {
            _ if index < 2 => Err(ModelError::new(ModelErrorKind::Overloaded, "down")),
            Some(Message::Tool(result)) if !result.is_error => Ok(done()),
            _ => Ok(call("t", 1)),
        });
        let harness = survive(parts.around(model).tool(flaky), go, crash).await?;
        assert_eq!(log.all(), [1]);
        assert_eq!(receipt(&harness).await.answer(), Some("Done."));
        Some(())
    })
    .await;
}

#[tokio::test]
async fn a_fresh_start_happens_once_and_the_work_state_is_kept() {
    let mut appends = 1;
    loop {
        let files = Files::default();
        let model = Scripted::from_fn(|_, request| {
            let is_afresh = request
                .messages
                .iter()
                .any(|message| message.text().contains("An earlier attempt"));
            Ok(match (is_afresh, request.messages.len()) {
                (false, 2) => write("wrong", "x"),
                (true, 3) => write("main", "right")
                    .and_call(update_state::UPDATE_STATE, json!({"status": "fixed"})),
                _ => done(),
            })
        });
        let builder = editor(&model, &files)
            .without_default_strategies()
            .strategy(FreshStarts);
        let builder = builder.tool(update_state::update_state("Keep notes"));
        let run = |harness: &Harness| harness.run(main_says("right").fresh_starts(1));
        let Some(harness) = survive(builder, run, Crash::AfterAppends(appends)).await else {
            break;
        };
        let receipt = receipt(&harness).await;
        let steps = harness.trajectory("r").await.unwrap().steps;
        let restarts = steps
            .iter()
            .flat_map(|step| &step.feedback)
            .filter(|(prompt, _)| *prompt == Prompt::FreshStart);
        if restarts.count() == 1 {
            assert_eq!(receipt.status(), Status::Verified, "{receipt}");
            assert_eq!(receipt.work_state().status.as_deref(), Some("fixed"));
            assert_eq!(files.get("wrong"), None);
        } else {
            // A file that changed around the crash may be someone else's, so it is not rolled back.
            assert_has(
                receipt.risks().join("\n"),
                "wrong changed while the run was interrupted",
            );
            assert_eq!(files.get("wrong").unwrap(), "x");
        }
        appends += 1;
    }
    assert!(appends > 10, "the run is too short to test");
}
