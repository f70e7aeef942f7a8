//! What an undo takes back, what it leaves, and what is said of it afterwards.

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use harness_core::{
    Context, Contract, Harness, Risk, Tool, check,
    journal::Event,
    model::Reply,
    testing::{self, Kit, Scripted},
    tool,
    tool::Undo,
    tool_with,
    workspace::Change,
};

use crate::{disk::Disk, support::*};

/// Its undo logs the order.
fn book(voided: &Log) -> impl Tool + use<> {
    let voided = voided.clone();
    tool("book", "", |_: Order| async {}).undo_with(move |order, _, _| ready(voided.push(order.id)))
}

/// Takes run `r` through these replies, and then has the model say that it is done whenever it is asked.
async fn after(files: &Files, other: impl Tool, replies: Vec<Reply>) -> (Harness, Scripted) {
    let model =
        Scripted::from_fn(move |index, _| Ok(replies.get(index).cloned().unwrap_or_else(done)));
    let harness = allowing(&model, other)
        .tool(files.tool())
        .workspace(files.clone())
        .build()
        .unwrap();
    harness.run("Go").id("r").await.unwrap();
    (harness, model)
}

async fn changed(harness: &Harness) -> Vec<String> {
    harness
        .changes("r")
        .await
        .unwrap()
        .into_iter()
        .map(|change| change.path)
        .collect()
}

#[tokio::test]
async fn undo_and_redo_take_turns_over_files_and_folders() {
    let files = Files::default();
    let (harness, _) = after(
        &files,
        book(&Log::default()),
        vec![write("dir/", ""), write("dir/a", "new")],
    )
    .await;
    for _ in 0..2 {
        assert_eq!(
            harness.undo("r").await.unwrap().to_string(),
            "Restored:\n  - dir/a\n"
        );
        assert_eq!((files.get("dir/"), changed(&harness).await), (None, vec![]));
        assert_eq!(
            harness.undo("r").await.unwrap().to_string(),
            "There was nothing to put back.\n"
        );
        harness.redo("r").await.unwrap();
        assert_eq!(
            (files.get("dir/"), changed(&harness).await),
            (Some("".into()), vec!["dir/".into(), "dir/a".into()])
        );
    }
    files.set("dir/a", "a person's");
    assert!(!harness.undo("r").await.unwrap().is_complete());
}

#[tokio::test]
async fn the_model_is_told_of_an_undo_or_a_redo_that_did_something() {
    for (reply, expected) in [
        (write("a", "new"), [1, 1]),
        (call("book", 1), [1, 0]),
        (done(), [0, 0]),
    ] {
        let (harness, model) = after(&Files::default(), book(&Log::default()), vec![reply]).await;
        harness.undo("r").await.unwrap();
        harness.redo("r").await.unwrap();
        harness.send("r", "Go on").await.unwrap();
        let seen = format!("{:?}", model.requests().last());
        assert_eq!(
            ["undid your changes", "took that undo back"].map(|words| seen.matches(words).count()),
            expected
        );
    }
}

#[tokio::test]
async fn what_changed_while_the_run_was_dead_is_left_alone() {
    let (disk, files) = (Disk::default(), Files::default());
    let on = |disk| {
        allowing(&Scripted::new([write("a", "new")]), files.tool())
            .workspace(files.clone())
            .store(disk)
    };
    on(disk.clone())
        .build()
        .unwrap()
        .run("Go")
        .id("r")
        .await
        .unwrap();
    files.set("a", "perhaps a person's");
    let cut = disk
        .cut_after(|event| matches!(event, Event::CallStarted { .. }))
        .await;
    let report = on(cut).build().unwrap().rewind("r", 1).await.unwrap();
    assert_eq!(
        (report.left, files.get("a").unwrap()),
        (vec!["a".into()], "perhaps a person's".into())
    );
}

#[tokio::test]
async fn a_call_that_declares_its_changes_answers_for_those_alone() {
    let files = Files::default();
    let written = files.clone();
    let careful = tool_with("t", "", move |_: Order, cx: Context| {
        let files = written.clone();
        async move {
            let added = |path: &str| Change {
                path: path.into(),
                before: None,
                after: Some("ours".into()),
            };
            cx.intend(&[added("a"), added("b")]).await.unwrap();
            // Someone else overwrites `b` and adds `c` before the call returns.
            [("a", "ours"), ("b", "theirs"), ("c", "theirs")]
                .iter()
                .for_each(|(path, text)| files.set(path, text));
        }
    });
    let (harness, _) = after(
        &files,
        careful.with_spec(|spec| spec.undo(Undo::Workspace)),
        vec![call("t", 1)],
    )
    .await;
    let report = harness.undo("r").await.unwrap();
    assert_eq!(
        (report.restored, report.left),
        (vec!["a".into()], vec!["b".into()])
    );
    assert_eq!(
        [files.get("b").unwrap(), files.get("c").unwrap()],
        ["theirs"; 2]
    );
}

#[tokio::test]
async fn a_fork_undoes_the_files_that_it_inherits_and_none_of_the_effects() {
    let (files, voided) = (Files::default(), Log::default());
    let (harness, _) = after(
        &files,
        book(&voided),
        vec![write("a", "new"), call("book", 1)],
    )
    .await;
    harness.fork("r", 3).id("f").await.unwrap();
    let report = harness.undo("f").await.unwrap();
    assert_eq!(
        (report.is_complete(), report.not_undone),
        (false, vec![r#"book {"id":1}: it has no undo"#.into()])
    );
    assert_eq!((files.get("a"), voided.all()), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_undo_has_a_key_of_its_own_makes_evidence_stale_and_is_not_repeated_after_a_crash() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let (called, undone) = (keys.clone(), keys.clone());
    let pay = tool_with("t", "", move |_: Order, cx: Context| {
        called.lock().unwrap().push(cx.idempotency_key());
        async {}
    });
    let pay = pay.undo_with(move |_, _, cx| {
        undone.lock().unwrap().push(cx.idempotency_key());
        pending::<()>()
    });
    let harness = allowing(&Scripted::new([call("t", 1), done()]), pay)
        .verifier("ok", check(|(): ()| async { true }));
    let harness = harness.build().unwrap();
    harness
        .run(Contract::new("Go").done_when("ok"))
        .id("r")
        .await
        .unwrap();
    crash(harness.undo("r")).await;
    assert_eq!(harness.receipt("r").await.unwrap().verified(), []);
    assert_has(
        harness.undo("r").await.unwrap(),
        "an earlier undo of it may have taken effect",
    );
    let keys = keys.lock().unwrap();
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
}

#[tokio::test]
async fn a_call_that_may_not_have_happened_is_not_undone() {
    let lossy =
        tool("t", "", |_: Order| async { Err::<(), _>("reset") }).undo_with(|_, _, _| async {});
    let (harness, _) = after(&Files::default(), lossy, vec![call("t", 1)]).await;
    assert_has(
        harness.undo("r").await.unwrap(),
        "nobody knows whether it took effect",
    );
}

#[tokio::test]
async fn each_call_has_a_stretch_of_its_own_and_the_baseline_has_none_of_its_changes() {
    let files = Files::default();
    let place = tool_with("t", "", |(): (), cx: Context| async move {
        cx.interval().unwrap().number
    });
    let kit = Kit::new(
        testing::builder()
            .workspace(files.clone())
            .tool(files.tool())
            .tool(place.risk(Risk::Reversible)),
    );
    let kit = kit.await;
    assert_ne!(
        kit.call("t", "{}").await.text,
        kit.call("t", "{}").await.text
    );
    files.set("a", "theirs");
    kit.call("write", r#"{"path": "b", "text": "ours"}"#).await;
    assert_eq!(&*kit.context().baseline().unwrap().0, r#"{"a":"theirs"}"#);
}

#[tokio::test(start_paused = true)]
async fn what_a_tools_undo_writes_is_not_put_down_to_a_call_that_died() {
    let files = Files::default();
    let ledger = files.clone();
    let book = tool("book", "", |_: Order| async {}).undo_with(move |_, _, _| {
        ledger.set("voided", "1");
        ready(())
    });
    let hang = tool("hang", "", |_: Order| pending::<()>()).risk(Risk::Reversible);
    let model = Scripted::new([call("book", 1), call("hang", 1)]);
    let harness = allowing(&model, book)
        .tool(hang)
        .workspace(files.clone())
        .build()
        .unwrap();
    crash(harness.run("Go").id("r")).await;
    let report = harness.undo("r").await.unwrap();
    assert_eq!(
        (report.undone.len(), report.left, changed(&harness).await),
        (1, vec![], vec![])
    );
}
