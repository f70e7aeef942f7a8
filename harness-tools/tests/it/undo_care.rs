//! Undo and files that are open or have several names.

use std::{fs::File, os::unix::fs::MetadataExt};

use crate::scene::*;

#[tokio::test]
async fn undo_leaves_an_open_database_with_its_log_and_says_so() {
    let scene = Scene::new(&[("app.db", "old"), ("app.db-shm", ""), ("code", "old")]);
    let line = "echo new >app.db; echo log >app.db-wal; echo new >code";
    let harness = scene.builder(&[command(line)]).build().unwrap();
    let receipt = harness.run("Migrate").await.unwrap();
    let open = File::options().write(true).open(scene.at("app.db-shm"));

    let report = harness.undo(receipt.run()).await.unwrap();
    assert_eq!(report.left, ["app.db", "app.db-wal"]);
    assert!(report.notes[0].starts_with("app.db is open"), "{report}");
    assert_eq!(scene.read("app.db"), "new\n");
    assert_eq!(scene.read("code"), "old");

    drop(open.unwrap());
    assert!(harness.undo(receipt.run()).await.unwrap().is_complete());
    assert_eq!(scene.read("app.db"), "old");
    assert!(!scene.at("app.db-wal").exists());
}

#[tokio::test]
async fn hard_links_survive_undo() {
    let calls = [
        command("echo new >a"),
        command("rm b"),
        command("rm a b"),
        command("sed -i s/old/new/ a"),
        command("mv a c"),
    ];
    for call in calls {
        let scene = Scene::new(&[("a", "old")]);
        scene.sh("ln a b");
        let harness = scene.builder(std::slice::from_ref(&call)).build().unwrap();
        let receipt = harness.run("Work").await.unwrap();
        let report = harness.undo(receipt.run()).await.unwrap();
        let [a, b] = ["a", "b"].map(|name| scene.at(name).metadata().unwrap().ino());
        assert_eq!(a, b, "{call:?}");
        assert_eq!(scene.read("b"), "old");
        assert!(report.notes.is_empty(), "{call:?}: {report}");
    }
}

#[tokio::test]
async fn a_hard_link_that_undo_cannot_keep_is_named() {
    let scene = Scene::new(&[("a", "old")]);
    scene.sh("ln a ../elsewhere");
    let harness = scene.builder(&[command("echo new >a")]).build().unwrap();
    let receipt = harness.run("Work").await.unwrap();
    let report = harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.read("a"), "old");
    assert!(report.notes[0].starts_with("a was a hard link"), "{report}");
}
