//! What the model is asked next, after mail, a stop or a change of tools or model.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use harness_core::{
    BoxError, Context, Contract, Harness, Limits, Output, Risk, StateStore, Status, async_trait,
    check_with,
    journal::Event,
    model::{Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request, Sink},
    source::{ContextSource, Excerpt},
    store::Mail,
    testing::Scripted,
    tool,
    verify::{Candidate, Pass},
};

use crate::{disk::Disk, support::*};

#[tokio::test]
async fn steering_that_comes_while_a_claim_is_checked_or_after_the_end_is_answered() {
    let (disk, model) = (Disk::default(), Scripted::new(["One", "Two", "Three"]));
    let inbox = disk.clone();
    let slow = check_with(move |(): (), work: Candidate| {
        let inbox = inbox.clone();
        async move {
            if work.pass() == Pass::Done && work.answer() == Some("One") {
                inbox
                    .post(work.cx().run(), Mail::Steer("Also this".into()))
                    .await
                    .unwrap();
            }
            true
        }
    });
    let harness = Harness::builder(model.clone())
        .verifier("slow", slow)
        .store(disk)
        .build()
        .unwrap();
    let receipt = harness
        .run(Contract::new("Go").done_when("slow"))
        .id("r")
        .await
        .unwrap();
    assert_eq!(
        (receipt.answer(), &*told(&model, 1)),
        (Some("Two"), "Also this")
    );
    harness.steer("r", "And this").await.unwrap();
    assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Three"));
}

#[tokio::test]
async fn a_reply_that_steering_has_overtaken_is_no_claim() {
    let (disk, model) = (Disk::default(), Scripted::new(["One", "Two"]));
    Harness::builder(model.clone())
        .store(disk.clone())
        .build()
        .unwrap()
        .run("Go")
        .id("r")
        .await
        .unwrap();
    let cut = disk
        .cut_after(|event| matches!(event, Event::Replied { .. }))
        .await;
    let harness = Harness::builder(model).store(cut.clone()).build().unwrap();
    harness.steer("r", "Also this").await.unwrap();
    assert_eq!(harness.resume("r").await.unwrap().answer(), Some("Two"));
    assert_eq!(
        cut.synced(|event| matches!(event, Event::Claimed { .. })),
        1
    );
}

#[tokio::test]
async fn a_message_to_a_run_that_stopped_before_its_briefing_comes_after_the_contract() {
    let model = Scripted::new([done()]);
    let harness = Harness::builder(model.clone()).build().unwrap();
    harness
        .run("Go")
        .id("r")
        .limits(Limits::default().time(secs(0)))
        .await
        .unwrap();
    harness
        .send("r", "Now")
        .limits(Limits::default())
        .await
        .unwrap();
    assert_eq!(
        model.requests()[0]
            .messages
            .iter()
            .map(|message| message.text())
            .collect::<Vec<_>>(),
        ["Go", "Now"]
    );
}

#[tokio::test]
async fn a_source_of_context_is_asked_once_a_step_even_if_the_step_is_taken_up_again() {
    struct Second(Log);
    #[async_trait]
    impl ContextSource for Second {
        async fn provide(&self, cx: &Context) -> Result<Vec<Excerpt>, BoxError> {
            Ok((self.0.push(cx.step()) > 1)
                .then(|| Excerpt::new("a.py", "x = 1"))
                .into_iter()
                .collect())
        }
    }
    let asked = Log::default();
    let harness = allowing(
        &Scripted::new([call("t", 1), done()]),
        Log::default().tool("t", Risk::Read),
    );
    let harness = harness.source(Second(asked.clone())).build().unwrap();
    harness
        .run("Go")
        .id("r")
        .limits(Limits::default().steps(1))
        .await
        .unwrap();
    harness.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(asked.all(), [0, 1]);
}

#[tokio::test]
async fn a_revealed_tool_is_offered_from_the_next_step_and_empties_the_memo() {
    let kept = Log::default();
    let seen = kept.clone();
    let model = Scripted::from_fn(move |index, request| {
        seen.push(
            request
                .memo
                .unwrap()
                .with(0, |kept: &mut u64| std::mem::replace(kept, 1)),
        );
        Ok(if index < 2 {
            call("find", index as u64 + 1)
        } else {
            done()
        })
    });
    let find = tool("find", "", |_: Order| async {
        Output::text("found").reveal("rare")
    });
    let rare = tool("rare", "", |(): ()| async {}).with_spec(|spec| spec.on_demand());
    allowing(&model, find)
        .tool(rare)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let offered: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.tool_names().join(" "))
        .collect();
    assert_eq!(
        (offered, kept.all()),
        (
            vec!["find".into(), "find rare".into(), "find rare".into()],
            vec![0, 0, 1]
        )
    );
}

#[tokio::test]
async fn the_size_that_one_model_refused_does_not_bind_the_next() {
    struct Larger(Scripted);
    #[async_trait]
    impl Model for Larger {
        async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
            self.0.reply(request, sink).await
        }

        fn info(&self) -> ModelInfo {
            ModelInfo::new("larger")
        }
    }
    let (disk, log, model) = (Disk::default(), Log::default(), tireless("t"));
    let small =
        Scripted::from_fn(|_, _| Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long")));
    allowing(&small, log.tool("t", Risk::Read))
        .store(disk.clone())
        .build()
        .unwrap()
        .run("Go")
        .id("r")
        .await
        .unwrap();
    let larger = Harness::builder(Larger(model.clone()))
        .tool(log.tool("t", Risk::Read))
        .store(disk)
        .build()
        .unwrap();
    larger.resume("r").await.unwrap();
    assert_eq!(model.requests()[20].messages.len(), 41);
}

#[tokio::test]
async fn a_model_that_is_always_ready_lets_other_tasks_run() {
    let ran = Arc::new(AtomicBool::new(false));
    let other = ran.clone();
    tokio::spawn(async move { other.store(true, Relaxed) });
    let harness = allowing(&tireless("t"), Log::default().tool("t", Risk::Read))
        .build()
        .unwrap();
    let run = harness
        .run("Go")
        .limits(Limits::none().steps(300))
        .pause_when(move || ran.load(Relaxed));
    assert_eq!(run.await.unwrap().status(), Status::Running);
}
