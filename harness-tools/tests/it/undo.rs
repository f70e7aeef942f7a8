//! Undo, redo and rewinding, on real folders.

use std::sync::atomic::{AtomicBool, Ordering};

use harness_core::{
    Harness, Status,
    journal::{Event, Record},
    json,
    model::Reply,
    store::MemoryStore,
    testing::Scripted,
};

use crate::scene::*;

#[tokio::test]
async fn undo_restores_whatever_a_command_did_and_can_itself_be_undone() {
    let scene = Scene::new(&[
        ("a", "a"),
        ("d/b", "b"),
        ("e/c", "c"),
        ("file", "f"),
        ("locked/x", "x"),
    ]);
    scene.sh("mkdir empty keep; chmod 700 d; ln -s a link");
    let before = scene.tree();
    let havoc = "rm -r d empty file link e; echo x > d; mkdir -p file/deep new/empty; ln -s ../file e; echo y > link; \
        chmod +x a; echo z > keep/z; echo y > locked/x; chmod 500 locked; printf '\\0\\377' > \"$(printf 'odd\\377\\nname')\"";
    let harness = scene
        .builder(&[command(havoc), write("made/by/tool", "x")])
        .build()
        .unwrap();
    let receipt = harness.run("Wreck it").await.unwrap();
    assert!(
        changed(&receipt).contains(&"d/b")
            && changed(&receipt).iter().all(|path| !path.ends_with('/'))
    );
    let after = scene.tree();
    for _ in 0..2 {
        assert!(harness.undo(receipt.run()).await.unwrap().is_complete());
        assert_eq!(scene.tree(), before);
        assert!(harness.redo(receipt.run()).await.unwrap().is_complete());
        assert_eq!(scene.tree(), after);
    }
    scene.sh("chmod 700 locked");
}

#[tokio::test]
async fn undo_leaves_a_persons_later_edits_new_files_and_commits_alone() {
    let scene = Scene::new(&[("a", "a"), ("b", "b"), (".git/HEAD", "first")]);
    let harness = scene
        .builder(&[
            edit("a", "a", "A"),
            edit("b", "b", "B"),
            write("new/ours", "x"),
        ])
        .build()
        .unwrap();
    let receipt = harness.run("Edit").await.unwrap();
    scene.sh("printf theirs > b; printf theirs > new/theirs; printf second > .git/HEAD");
    let report = harness.undo(receipt.run()).await.unwrap();
    assert_eq!(
        (report.restored, report.left),
        (vec!["a".into(), "new/ours".into()], vec!["b".into()])
    );
    assert_eq!(
        ["a", "b", "new/theirs", ".git/HEAD"].map(|path| scene.read(path)),
        ["a", "theirs", "theirs", "second"]
    );
}

#[tokio::test]
async fn the_model_is_told_of_an_undo_and_then_of_a_redo() {
    for (undoes, notices) in [(true, 2), (false, 0)] {
        let (scene, (tool, args)) = (Scene::new(&[]), write("a", "a"));
        let model = Scripted::new([
            Reply::call(tool, args),
            Reply::text("Done."),
            Reply::text("Done."),
        ]);
        let builder = Harness::builder(model.clone()).workspace(scene.folder.clone());
        let harness = builder
            .tools(harness_tools::files::tools())
            .build()
            .unwrap();
        harness.run("Write").id("run").await.unwrap();
        if undoes {
            harness.undo("run").await.unwrap();
        }
        harness.redo("run").await.unwrap();
        harness.send("run", "Go on").await.unwrap();
        let seen = model.requests().pop().unwrap();
        let told = seen
            .messages
            .iter()
            .map(|message| message.text().to_string())
            .collect::<Vec<_>>()
            .join("\n");
        let places: Vec<_> = ["undid your changes", "took that undo back"]
            .iter()
            .filter_map(|it| told.find(*it))
            .collect();
        assert!(
            places.len() == notices && places.is_sorted() && told.contains("Go on"),
            "{told}"
        );
    }
}

/// A harness that calls `interfere` when the model's write is about to be made, and crashes after it if told to.
fn appending(scene: &Scene, crash: bool, interfere: impl Fn() + Send + Sync + 'static) -> Harness {
    let crash = AtomicBool::new(crash);
    let tap = move |records: &[Record]| {
        if records.iter().any(|record| matches!(&record.event, Event::Intended { changes, .. } if !changes.is_empty()))
        {
            interfere();
        }
        !(records
            .iter()
            .any(|record| matches!(record.event, Event::CallFinished(_)))
            && crash.swap(false, Ordering::SeqCst))
    };
    let builder = scene.builder(&[("append_file", json!({"path": "log", "content": "two\n"}))]);
    builder
        .store(Tapped(MemoryStore::default(), tap))
        .build()
        .unwrap()
}

#[tokio::test]
async fn an_interrupted_write_is_not_repeated_asks_nobody_and_is_undone() {
    let scene = Scene::new(&[("log", "one\n")]);
    let harness = appending(&scene, true, || {});
    harness.run("Log").id("run").await.unwrap_err();
    scene.write("theirs", "meanwhile");
    let receipt = harness.resume("run").await.unwrap();
    assert_eq!(
        (receipt.status(), changed(&receipt), scene.read("log")),
        (Status::Unverified, vec!["log"], "one\ntwo\n".into())
    );
    assert!(harness.undo("run").await.unwrap().is_complete());
    assert_eq!(
        [scene.read("log"), scene.read("theirs")],
        ["one\n", "meanwhile"]
    );
}

#[tokio::test]
async fn a_persons_write_during_the_call_is_neither_overwritten_nor_put_down_to_the_run() {
    for (path, ours) in [("log", vec![]), ("other", vec!["log"])] {
        let scene = Scene::new(&[("log", "one\n")]);
        let theirs = scene.at(path);
        let harness = appending(&scene, false, move || {
            std::fs::write(&theirs, "theirs").unwrap()
        });
        let receipt = harness.run("Log").await.unwrap();
        assert_eq!(changed(&receipt), ours);
        harness.undo(receipt.run()).await.unwrap();
        assert_eq!(scene.read(path), "theirs");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_that_share_a_folder_each_own_only_their_writes() {
    let scene = Scene::new(&[]);
    let harnesses = ["a", "b", "c"].map(|name| {
        let calls: Vec<_> = (0..4).map(|n| write(&format!("{name}{n}"), name)).collect();
        scene
            .builder(&calls)
            .workspace(harness_tools::Folder::open(scene.folder.root()).unwrap())
            .build()
            .unwrap()
    });
    let receipts =
        futures::future::try_join_all(harnesses.iter().map(|harness| harness.run("Write")))
            .await
            .unwrap();
    assert_eq!(
        harnesses[1].undo(receipts[1].run()).await.unwrap().restored,
        ["b0", "b1", "b2", "b3"]
    );
    assert_eq!(scene.tree().len(), 8);
}

#[tokio::test]
async fn a_fork_can_start_from_the_files_of_its_step() {
    let scene = Scene::new(&[("f", "0")]);
    let store = std::sync::Arc::new(MemoryStore::default());
    let first = scene
        .builder(&[
            read("f"),
            edit("f", "0", "1"),
            edit("f", "1", "2"),
            write("g", "x"),
        ])
        .store(store.clone());
    let first = first.build().unwrap();
    first.run("Count").id("run").await.unwrap();
    assert!(
        first
            .rewind("run", 0)
            .await
            .unwrap_err()
            .to_string()
            .contains("its steps are 1 to 5")
    );
    assert_eq!(first.rewind("run", 3).await.unwrap().restored, ["f", "g"]);
    assert_eq!(scene.read("f"), "1");

    let second = scene
        .builder(&[edit("f", "1", "other")])
        .store(store)
        .build()
        .unwrap();
    let fork = second.fork("run", 3).await.unwrap();
    assert_eq!(
        (changed(&fork), scene.read("f")),
        (vec!["f"], "other".into())
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_edit_and_its_undo_keep_a_files_extended_attributes() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    let scene = Scene::new(&[("f", "old")]);
    if let Err(why) = setxattr(scene.at("f"), "user.tag", b"red", XattrFlags::empty()) {
        return eprintln!("skipped: this file system has no extended attributes ({why})");
    }
    let harness = scene.builder(&[edit("f", "old", "new")]).build().unwrap();
    harness.run("Edit").id("r").await.unwrap();
    assert_eq!(harness.undo("r").await.unwrap().restored, ["f"]);
    let mut tag = [0; 3];
    getxattr(scene.at("f"), "user.tag", &mut tag).unwrap();
    assert_eq!(&tag, b"red");
}
