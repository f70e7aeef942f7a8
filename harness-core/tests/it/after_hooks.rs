//! A call's result is journaled before the hooks after it run, and a hook can withhold it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use harness_core::{
    Output, Proposal, Risk, ToolError, async_trait,
    journal::Event,
    json,
    receipt::How,
    testing::Scripted,
    tool,
    tool::{Hook, Settled},
    tracer,
};

use crate::{disk::Disk, support::*};

/// Takes this long, and then does this to the output.
struct After<F>(Duration, F);

#[async_trait]
impl<F: Fn(&mut Output) -> Result<(), ToolError> + Send + Sync + 'static> Hook for After<F> {
    async fn after(&self, _: &Proposal<'_>, output: &mut Output) -> Result<(), ToolError> {
        tokio::time::sleep(self.0).await;
        self.1(output)
    }
}

fn withholds(delay: Duration) -> impl Hook {
    After(delay, |output: &mut Output| {
        output.withhold("it is private");
        Ok(())
    })
}

fn marks(delay: Duration) -> impl Hook {
    After(delay, |output: &mut Output| {
        output.text += ", checked";
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_in_a_hook_the_hook_runs_again_and_the_tool_does_not() {
    let (log, disk, model) = (
        Log::default(),
        Disk::default(),
        Scripted::new([call("t", 7), done()]),
    );
    let harness = allowing(&model, log.tool("t", Risk::External))
        .hook(marks(secs(5)))
        .store(disk.clone());
    let harness = harness.build().unwrap();
    crash(harness.run("Go").id("r")).await;
    assert_eq!(
        disk.synced(|event| matches!(event, Event::CallReturned { .. })),
        1
    );
    assert_eq!(
        harness.receipt("r").await.unwrap().changed()[0].how,
        How::Called
    );

    harness.resume("r").await.unwrap();
    assert_eq!((log.all(), &*told(&model, 1)), (vec![7], "did 7, checked"));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_in_a_hook_leaves_no_unknown_outcome() {
    let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
    let harness = allowing(&model, log.tool("t", Risk::External))
        .hook(marks(secs(5)))
        .build()
        .unwrap();
    let run = harness.run("Go").id("r").spawn().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    run.cancel();
    assert_eq!(run.await.unwrap().risks(), [""; 0]);
    harness.send("r", "Go on").await.unwrap();
    assert_eq!(
        (log.all(), &*model.requests()[1].messages[2].text()),
        (vec![7], "did 7, checked")
    );
}

#[tokio::test(start_paused = true)]
async fn a_withheld_result_reaches_neither_the_model_nor_the_stream_nor_a_tracer() {
    for risk in [Risk::Read, Risk::External] {
        let (model, traced) = (
            Scripted::new([call("t", 7), done()]),
            Arc::new(Mutex::new(String::new())),
        );
        let records = traced.clone();
        let harness = allowing(&model, Log::default().tool("t", risk))
            .hook(After(Duration::ZERO, |_: &mut Output| {
                Err(ToolError::not_done("an earlier hook fails"))
            }))
            .hook(withholds(Duration::ZERO))
            .tracer(tracer(move |_, record| {
                *records.lock().unwrap() += &json!(record).to_string()
            }));
        let mut run = harness.build().unwrap().run("Go").spawn().await.unwrap();
        let events: Vec<_> = (&mut run).collect().await;
        run.await.unwrap();
        assert_eq!(
            told(&model, 1),
            "The call ran, and its result is withheld: it is private"
        );
        for seen in [json!(events).to_string(), traced.lock().unwrap().clone()] {
            assert!(
                seen.contains("it is private") && !seen.contains("did 7"),
                "{seen}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_overruns_withholds_the_result_of_a_call_that_still_took_effect() {
    let (log, model) = (Log::default(), Scripted::new([call("t", 7), done()]));
    let harness = allowing(&model, log.tool("t", Risk::External))
        .hook(withholds(secs(600)))
        .build()
        .unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(
        (log.all(), receipt.changed()[0].how),
        (vec![7], How::Called)
    );
    assert_has(
        told(&model, 1),
        "withheld: a hook after it did not finish within 1m",
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_that_the_tool_settles_passes_the_hooks_too() {
    let model = Scripted::new([call("t", 7), done()]);
    let lost = tool("t", "", |_: Order| async {
        Err::<(), _>(ToolError::maybe_done("the reply was lost"))
    });
    let lost = lost.settle_with(|_, _| async { Settled::Happened(Output::text("did 7")) });
    allowing(&model, lost)
        .hook(withholds(Duration::ZERO))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_has(told(&model, 1), "withheld");
}
