//! An approval covers the preview that was shown, and the tool as it was defined.

use harness_core::{
    Answer, Harness, Pending, Risk, Status, Tool, json, store::MemoryStore, testing::Scripted, tool,
};

use crate::support::*;

/// Previews the file `main`, as a tool that deletes it would.
fn deletes(files: &Files, log: &Log) -> impl Tool + use<> {
    let (files, log) = (files.clone(), log.clone());
    let delete = tool("t", "Delete", move |order: Order| {
        std::future::ready(log.push(order.id))
    });
    delete.preview_with(move |order| format!("{} loses {:?}", order.id, files.get("main")))
}

#[tokio::test]
async fn a_preview_that_has_changed_is_asked_about_again() {
    for given in [Answer::Approve, Answer::ApproveWith(json!({"id": 8}))] {
        let (files, log) = (Files::default(), Log::default());
        let harness =
            Harness::builder(Scripted::new([call("t", 7), done()])).tool(deletes(&files, &log));
        let harness = harness.build().unwrap();
        let waiting = harness.run("Go").id("r").await.unwrap();
        files.set("main", "new work");
        let again = answer(&harness, &waiting, given).await;
        assert!(log.all().is_empty());
        assert_has(
            &again.waiting_for()[0],
            "its preview has changed since it was approved",
        );
        assert_has(&again.waiting_for()[0], "new work");

        answer(&harness, &again, Answer::Approve).await;
        assert_eq!(
            json!(log.all()),
            json!([again.waiting_for()[0].arguments["id"]])
        );
        assert_eq!(
            harness
                .replay(&harness.journal("r").await.unwrap())
                .await
                .unwrap(),
            None
        );
    }
}

#[tokio::test]
async fn edited_arguments_run_at_once_if_nothing_else_has_changed() {
    let log = Log::default();
    let harness = Harness::builder(Scripted::new([call("t", 7), done()]))
        .tool(deletes(&Files::default(), &log));
    let harness = harness.build().unwrap();
    answer(
        &harness,
        &harness.run("Go").await.unwrap(),
        Answer::ApproveWith(json!({"id": 8})),
    )
    .await;
    assert_eq!(log.all(), [8]);
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Wider {
    id: u64,
    #[serde(default = "yes")]
    all_regions: bool,
}

fn yes() -> bool {
    true
}

#[tokio::test]
async fn a_tool_whose_schema_has_changed_is_asked_about_again() {
    let (log, store) = (Log::default(), MemoryStore::default());
    let builder = |model| Harness::builder(Scripted::new([model])).store(store.clone());
    let before = builder(call("t", 7))
        .tool(log.tool("t", Risk::External))
        .build()
        .unwrap();
    let waiting = before.run("Go").await.unwrap();

    let ran = log.clone();
    let wider = tool("t", "Act on an order", move |order: Wider| {
        ran.push(order.id);
        std::future::ready(order.all_regions)
    });
    let after = builder(done()).tool(wider).build().unwrap();
    let again = answer(&after, &waiting, Answer::Approve).await;
    assert_eq!((again.status(), log.all()), (Status::Waiting, vec![]));
    assert_has(
        &again.waiting_for()[0],
        "the tool, or what the call touches, has changed",
    );
    answer(&after, &again, Answer::Approve).await;
    assert_eq!(log.all(), [7]);
}

#[tokio::test]
async fn a_preview_that_never_holds_still_ends_in_a_refusal() {
    let (log, clock, model) = (
        Log::default(),
        Log::default(),
        Scripted::new([call("t", 7), done()]),
    );
    let ran = log.clone();
    let restless = tool("t", "", move |order: Order| {
        std::future::ready(ran.push(order.id))
    });
    let harness = Harness::builder(model.clone())
        .tool(restless.preview_with(move |_| clock.push(0).to_string()));
    harness
        .approver(|_: Pending| async { Some(Answer::Approve) })
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert!(log.all().is_empty());
    assert_has(
        told(&model, 1),
        "its preview has changed after each of 3 approvals",
    );
}
