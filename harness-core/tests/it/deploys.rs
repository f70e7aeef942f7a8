//! Stored runs go on after their tools have changed, and a fork knows what has already happened.

use harness_core::{
    Answer, Contract, Harness, Risk, Status, receipt::How, store::MemoryStore, testing::Scripted,
};

use crate::support::*;

fn with_tools(
    names: &[&str],
    risk: Risk,
    model: &Scripted,
    log: &Log,
    store: &MemoryStore,
) -> Harness {
    let builder = Harness::builder(model.clone()).store(store.clone());
    names
        .iter()
        .fold(builder, |builder, name| builder.tool(log.tool(name, risk)))
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_conversation_goes_on_when_a_tool_is_removed_or_renamed() {
    let (log, store) = (Log::default(), MemoryStore::default());
    let model = Scripted::new([
        call("look", 1),
        done(),
        call("look", 2),
        call("find", 3),
        done(),
    ]);
    with_tools(&["look", "unused"], Risk::Read, &model, &log, &store)
        .run("Go")
        .id("r")
        .await
        .unwrap();
    let receipt = with_tools(&["find"], Risk::Read, &model, &log, &store)
        .send("r", "More")
        .await
        .unwrap();
    assert_eq!((receipt.answer(), log.all()), (Some("Done."), vec![1, 3]));
    assert_eq!(model.requests()[2].tool_names(), ["find"]);
    assert_has(told(&model, 3), "no such tool. The tools are: `find`");
    assert_paired(&model.requests()[4].messages);
}

#[tokio::test]
async fn an_approved_call_to_a_tool_that_is_gone_is_not_run_and_the_model_is_told() {
    let (log, store, model) = (
        Log::default(),
        MemoryStore::default(),
        Scripted::new([call("send", 1), done()]),
    );
    let waiting = with_tools(&["send"], Risk::External, &model, &log, &store)
        .run("Go")
        .await
        .unwrap();
    let receipt = answer(
        &with_tools(&["post"], Risk::External, &model, &log, &store),
        &waiting,
        Answer::Approve,
    )
    .await;
    assert_eq!((receipt.changed(), log.all()), (&[][..], vec![]));
    assert_has(told(&model, 1), "The tools are: `post`");
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_to_a_tool_that_is_gone_may_have_happened() {
    let (log, store, model) = (
        Log::default(),
        MemoryStore::default(),
        Scripted::new([call("send", 1), done()]),
    );
    let before =
        allowing(&model, log.slow_tool("send", Risk::External, secs(5))).store(store.clone());
    crash(before.build().unwrap().run("Go").id("r")).await;
    let receipt = with_tools(&[], Risk::Read, &model, &log, &store)
        .resume("r")
        .await
        .unwrap();
    assert_eq!(receipt.changed()[0].how, How::MaybeCalled);
    assert_has(told(&model, 1), "The call may have taken effect");
}

#[tokio::test]
async fn a_rename_does_not_shed_the_approval_that_the_contract_requires() {
    let (log, store) = (Log::default(), MemoryStore::default());
    let model = Scripted::new([done(), call("note", 1), call("remove", 2)]);
    let before = with_tools(&["note", "delete"], Risk::Reversible, &model, &log, &store);
    before
        .run(Contract::new("Go").approval_required("delete"))
        .id("r")
        .await
        .unwrap();
    let after = with_tools(&["note", "remove"], Risk::Reversible, &model, &log, &store);
    let receipt = after.send("r", "Tidy up").await.unwrap();
    assert_eq!((receipt.status(), log.all()), (Status::Waiting, vec![1]));
    assert_has(&receipt.waiting_for()[0], "requires approval for `delete`");
}

#[tokio::test]
async fn a_fork_is_told_what_happened_after_its_step_and_does_not_repeat_it_unasked() {
    let (log, files) = (Log::default(), Files::default());
    let model = Scripted::new([
        call("send", 1),
        call("send", 2),
        write("main", "x"),
        done(),
        call("send", 2),
    ]);
    let harness = allowing(&model, log.tool("send", Risk::External))
        .workspace(files.clone())
        .tool(files.tool());
    let harness = harness.build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    let fork = harness.fork("r", 2).await.unwrap();
    assert_has(
        told(&model, 4),
        "Do not repeat them:\n- added main\n- called send {\"id\":2}",
    );
    assert_has(
        fork.risks().join("\n"),
        "the first run had already called send {\"id\":2}",
    );
    assert_eq!((fork.status(), log.all()), (Status::Waiting, vec![1, 2]));
}

#[tokio::test]
async fn a_fork_is_not_told_of_what_was_undone() {
    let (files, model) = (
        Files::default(),
        Scripted::new([write("main", "x"), done(), done()]),
    );
    let harness = editor(&model, &files).build().unwrap();
    harness.run("Go").id("r").await.unwrap();
    harness.rewind("r", 1).await.unwrap();
    assert_eq!(harness.fork("r", 1).await.unwrap().risks(), [""; 0]);
    assert_eq!(told(&model, 2), "Go");
}
