//! A write whose future is dropped either never starts or is in the next checkpoint.

use std::{pin::pin, time::Duration};

use harness_core::{
    Harness, Receipt, json,
    workspace::{Change, Workspace},
};
use harness_tools::Folder;

use crate::scene::*;

/// Enough that the last is written long after the first.
const FILES: usize = 200;

async fn staged(scene: &Scene) -> Vec<Change> {
    scene
        .folder
        .stage(
            (0..FILES)
                .map(|n| (format!("{n:03}"), Some(b"new".to_vec())))
                .collect(),
        )
        .await
        .unwrap()
}

async fn first_write(scene: &Scene) {
    let began = std::time::Instant::now();
    while !scene.at("000").exists() {
        assert!(
            began.elapsed() < Duration::from_secs(300),
            "nothing was written"
        );
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn cancelled_at_first_write(scene: &Scene, harness: &Harness) -> Receipt {
    let run = harness.run("Write").id("r").spawn().await.unwrap();
    first_write(scene).await;
    run.cancel();
    run.await.unwrap()
}

#[tokio::test]
async fn a_checkpoint_waits_for_a_write_that_is_under_way() {
    let scene = Scene::new(&[]);
    let changes = staged(&scene).await;
    tokio::select! {
        _ = scene.folder.apply(&changes) => {}
        () = first_write(&scene) => {}
    }
    let reopened = Folder::open(scene.folder.root()).unwrap();
    assert_eq!(
        reopened
            .files_at(&reopened.checkpoint().await.unwrap())
            .await
            .unwrap()
            .len(),
        FILES
    );
}

#[test]
fn a_write_that_is_dropped_before_its_turn_never_starts() {
    let scene = Scene::new(&[]);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    runtime.block_on(async {
        let changes = staged(&scene).await;
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        assert!(futures::poll!(pin!(scene.folder.apply(&changes))).is_pending());
        drop(release);
        scene.folder.checkpoint().await.unwrap();
    });
    assert_eq!(scene.tree(), Tree::new());
}

#[tokio::test]
async fn a_file_tools_write_that_races_a_cancel_is_in_the_receipt_and_is_undone() {
    let scene = Scene::new(&[]);
    let patch: String = (0..FILES)
        .map(|n| format!("*** Add File: {n:03}\n+new\n"))
        .collect();
    let patch = format!("*** Begin Patch\n{patch}*** End Patch");
    let harness = scene
        .builder(&[("apply_patch", json!({"patch": patch}))])
        .build()
        .unwrap();
    let receipt = cancelled_at_first_write(&scene, &harness).await;
    assert_eq!(changed(&receipt).len(), FILES);
    assert!(harness.undo("r").await.unwrap().is_complete());
    assert_eq!(scene.tree(), Tree::new());
}

#[tokio::test]
async fn what_a_cancelled_command_wrote_last_is_undone() {
    let scene = Scene::new(&[]);
    let line = "echo >000; for job in 1 2 3; do (n=0; while :; do echo >$job-$((n+=1)); done) & done; wait";
    let builder = scene.builder(&[("run_command", json!({"command": line}))]);
    let builder = builder.tool(harness_tools::Shell::default().tool());
    let harness = builder
        .policy(harness_core::policy(|_| harness_core::Decision::Allow))
        .build()
        .unwrap();
    cancelled_at_first_write(&scene, &harness).await;
    harness.undo("r").await.unwrap();
    assert_eq!(scene.tree(), Tree::new());
}
