//! A tool that has nothing to do is not offered.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use harness_core::{
    Builder, Harness, Output, RequestOptions, Risk, json, model::Reply, testing::Scripted, tool,
    tool::Adapter,
};

/// `search` has work while `has_work` is set, and `add` reveals it.
fn builder(model: &Scripted, has_work: &Arc<AtomicBool>) -> Builder {
    let has_work = has_work.clone();
    let search = tool("search", "Search", |(): ()| async { "found" }).risk(Risk::Read);
    let add = tool("add", "Add", |(): ()| async {
        Output::text("added").reveal("search")
    });
    Harness::builder(model.clone())
        .tool(add.risk(Risk::Read))
        .tool(Adapter::new(search).has_work_if(move |_| std::future::ready(has_work.load(Relaxed))))
}

fn offers(model: &Scripted) -> Vec<String> {
    let requests = model.requests();
    requests
        .iter()
        .map(|it| it.tool_names().join(" "))
        .collect()
}

#[tokio::test]
async fn it_is_offered_from_the_turn_in_which_it_has_work_and_never_withdrawn() {
    let model = Scripted::new(["One", "Two", "Three"]);
    let has_work = Arc::default();
    let harness = builder(&model, &has_work).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    for now in [true, false] {
        has_work.store(now, Relaxed);
        harness.send("r", "Again").await.unwrap();
    }
    assert_eq!(offers(&model), ["add", "add search", "add search"]);
}

#[tokio::test]
async fn a_result_can_reveal_it() {
    let model = Scripted::new([Reply::call("add", json!({})), Reply::text("Done.")]);
    builder(&model, &Arc::default())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(offers(&model), ["add", "add search"]);
}

#[tokio::test]
async fn a_request_can_force_it() {
    let model = Scripted::new([Reply::call("search", json!({}))]);
    let mut options = RequestOptions::default();
    options.forced_tool = Some("search".into());
    let harness = builder(&model, &Arc::default()).build().unwrap();
    harness.run("Go").request_options(options).await.unwrap();
    assert_eq!(model.requests()[1].last_text(), "found");
}

#[tokio::test]
async fn a_replay_takes_the_answer_from_the_journal() {
    let has_work = Arc::default();
    let harness = builder(&Scripted::new(["Done."]), &has_work)
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    has_work.store(true, Relaxed);
    assert_eq!(
        harness
            .replay(&harness.journal("r").await.unwrap())
            .await
            .unwrap(),
        None
    );
}

#[tokio::test]
async fn a_tool_that_panics_when_asked_is_offered() {
    let model = Scripted::new(["Done."]);
    let search = Adapter::new(tool("search", "Search", |(): ()| async {}))
        .has_work_if(|_| async { panic!("oops") });
    Harness::builder(model.clone())
        .tool(search)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(offers(&model), ["search"]);
}
