//! Undo leaves what a person has built on, and holds after a cancel or a crash.

use std::sync::atomic::{AtomicBool, Ordering};

use harness_core::{
    Harness,
    journal::{Event, Record},
    store::MemoryStore,
};

use super::{Ran, busy, running, state};
use crate::{
    commands::started,
    git::sh,
    sandbox::needs_sandbox,
    scene::{Scene, Tapped, changed},
};

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_stays_once_a_person_has_built_on_it() {
    needs_sandbox!();
    for (person, why) in [
        ("git commit -qam Person", "someone has committed"),
        ("git push -q origin main", "refs/remotes/origin/main"),
        ("git branch keep", "refs/heads/keep"),
        (
            "git checkout -qf theirs; git worktree add -q ../other main",
            "another worktree",
        ),
    ] {
        let scene = busy();
        let ran = Ran::of(running(&scene, &["git commit -qm Work"]))
            .await
            .succeeded();
        sh(&scene, person);
        let before = state(&scene);
        let report = ran.harness.undo("r").await.unwrap();
        assert!(
            report.not_undone.concat().contains(why),
            "{person}: {report}"
        );
        assert_eq!(state(&scene), before, "{person}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn undo_leaves_what_a_person_has_staged_since() {
    needs_sandbox!();
    let scene = busy();
    let ran = Ran::of(running(&scene, &["git add b u"])).await.succeeded();
    sh(&scene, "echo later >b; git add b");
    ran.undo().await;
    assert_eq!(
        sh(&scene, "git status --short; git show :b"),
        "M  a\nM  b\n?? u\nlater\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_a_command_dropped_comes_back_even_after_the_users_own_gc() {
    needs_sandbox!();
    let scene = busy();
    let before = state(&scene);
    let ran = Ran::of(running(
        &scene,
        &["git stash clear; git branch -D theirs; git reset --hard"],
    ))
    .await
    .succeeded();
    sh(
        &scene,
        "git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    ran.undo().await;
    assert_eq!(state(&scene), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_persons_commit_during_a_command_wins() {
    needs_sandbox!();
    let scene = busy();
    let line = "git commit -qm Model; touch started; until [ -e go ]; do sleep 0.01; done";
    let person = async {
        started(&scene).await;
        sh(&scene, "git commit -qm Person; touch go");
    };
    let (ran, ()) = tokio::join!(
        Ran::of(running(&scene, &[line, "git log -1 --format=%s"])),
        person
    );
    assert!(
        ran.results[0].contains("someone else has moved `refs/heads/main`"),
        "{:?}",
        ran.results
    );
    assert!(ran.results[1].starts_with("Person\n"), "{:?}", ran.results);
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_stash_of_a_cancelled_command_reaches_the_repository_and_is_undone() {
    needs_sandbox!();
    let scene = busy();
    let before = state(&scene);
    let harness = running(
        &scene,
        &["git stash; touch started; sleep 1000; git stash pop"],
    )
    .build()
    .unwrap();
    let run = harness.run("Work").id("r").spawn().await.unwrap();
    started(&scene).await;
    run.cancel();
    let receipt = run.await.unwrap();
    assert!(
        changed(&receipt).concat().contains("git stash (1 up to"),
        "{receipt}"
    );
    assert_eq!(sh(&scene, "git show stash:b"), "unstaged\n");
    assert!(harness.undo("r").await.unwrap().is_complete());
    assert_eq!(state(&scene), before);
}

/// A run that has died before the first record that is `fatal` was written.
async fn crashed(scene: &Scene, fatal: fn(&Event) -> bool) -> Harness {
    let has_crashed = AtomicBool::new(false);
    let tap = move |records: &[Record]| {
        !records.iter().any(|record| fatal(&record.event))
            || has_crashed.swap(true, Ordering::SeqCst)
    };
    let builder = running(
        scene,
        &["git stash; git checkout -qb new; git commit --allow-empty -m Work"],
    );
    let harness = builder
        .store(Tapped(MemoryStore::default(), tap))
        .build()
        .unwrap();
    harness.run("Work").id("r").await.unwrap_err();
    harness
}

const BEFORE_IMPORT: fn(&Event) -> bool = |event| matches!(event, Event::SideEffects { .. });
const AFTER_IMPORT: fn(&Event) -> bool = |event| matches!(event, Event::CallFinished(_));

#[tokio::test]
#[ignore = "needs git"]
async fn a_resumed_run_has_its_crashed_commands_commit_and_can_undo_it() {
    needs_sandbox!();
    for fatal in [BEFORE_IMPORT, AFTER_IMPORT] {
        let scene = busy();
        let before = state(&scene);
        let harness = crashed(&scene, fatal).await;
        let receipt = harness.resume("r").await.unwrap();
        assert!(
            changed(&receipt).contains(&"git HEAD (main -> new)"),
            "{receipt}"
        );
        assert_eq!(sh(&scene, "git log --format=%s"), "Work\nFirst\n");
        assert!(harness.undo("r").await.unwrap().is_complete());
        assert_eq!(state(&scene), before);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_crashed_command_that_was_undone_stays_undone_when_the_run_goes_on() {
    needs_sandbox!();
    for fatal in [BEFORE_IMPORT, AFTER_IMPORT] {
        let scene = busy();
        let before = state(&scene);
        let harness = crashed(&scene, fatal).await;
        assert!(harness.undo("r").await.unwrap().is_complete());
        assert_eq!(state(&scene), before);
        harness.resume("r").await.unwrap();
        assert_eq!(state(&scene), before);
    }
}
