//! A call suspends with a request and saved state, and is resumed with an answer.

use harness_core::{
    Answer, Builder, Context, Risk, Status, ToolError, approval::Need, json, store::MemoryStore,
    testing::Scripted, tool_with,
};

use crate::support::*;

/// Starts a deploy, and waits for its webhook with the deploy's number saved.
fn deployer(model: &Scripted, log: &Log) -> Builder {
    let log = log.clone();
    let deploy = tool_with("deploy", "", move |order: Order, cx: Context| {
        let log = log.clone();
        async move {
            if let (Some(Answer::Reply(event)), Some(saved)) = (cx.answer(), cx.saved()) {
                return Ok(format!("deploy {saved}: {event}"));
            }
            Err(ToolError::awaiting_event("the deploy's webhook").saving(json!(log.push(order.id))))
        }
    });
    allowing(model, deploy.risk(Risk::Reversible))
}

#[tokio::test]
async fn a_call_gets_its_saved_state_back_with_the_event_in_another_harness() {
    let log = Log::default();
    let store = MemoryStore::default();
    let model = Scripted::new([call("deploy", 7), done()]);
    let harness = || deployer(&model, &log).store(store.clone()).build().unwrap();
    let waiting = harness().run("Go").await.unwrap();
    assert_eq!(waiting.waiting_for()[0].kind, Need::Event);
    answer(&harness(), &waiting, Answer::reply("live")).await;
    assert_eq!(told(&model, 1), "deploy 1: live");
    assert_eq!(log.all(), [7]);
}

#[tokio::test]
async fn an_approver_is_not_asked_about_an_event() {
    let builder = deployer(&Scripted::new([call("deploy", 7), done()]), &Log::default());
    let harness = builder
        .approver(|_| async { Some(Answer::reply("made up")) })
        .build()
        .unwrap();
    assert_eq!(harness.run("Go").await.unwrap().status(), Status::Waiting);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_acted_before_it_waited_stays_in_the_receipt_while_it_is_retried() {
    let deploy = tool_with("deploy", "", |_: Order, cx: Context| async move {
        if cx.answer().is_some() {
            return Err::<(), _>(ToolError::transient("the status page is down"));
        }
        let mut waiting = ToolError::awaiting_event("the deploy's webhook");
        waiting.effect = harness_core::tool::Effect::Happened;
        Err(waiting)
    });
    let builder = allowing(&Scripted::new([call("deploy", 7)]), deploy);
    let harness = builder
        .limits(harness_core::Limits::default().time(secs(1) / 4))
        .build()
        .unwrap();
    let stopped = answer(
        &harness,
        &harness.run("Go").await.unwrap(),
        Answer::reply("live"),
    )
    .await;
    assert_eq!(stopped.status(), Status::Stopped);
    assert_eq!(stopped.changed().len(), 1, "{stopped}");
}
