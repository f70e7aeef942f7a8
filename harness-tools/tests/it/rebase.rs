//! What someone else changes joins the run's baseline, and what the run changed does not.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_core::{
    Contract, Harness, Limits, Status, check_with,
    verify::Candidate,
    workspace::{Change, Checkpoint, Workspace},
};
use proptest::prelude::*;

use crate::scene::*;

async fn all_changes(scene: &Scene, from: &Checkpoint) -> Vec<Change> {
    let to = scene.folder.checkpoint().await.unwrap();
    [
        scene.folder.changes(from, &to).await.unwrap(),
        scene.folder.folder_changes(from, &to).await.unwrap(),
    ]
    .concat()
}

/// The baseline after the run's command line and then a person's.
async fn rebased(scene: &Scene, run: &str, person: &str) -> Checkpoint {
    let baseline = scene.folder.checkpoint().await.unwrap();
    scene.sh(run);
    let worked = scene.folder.checkpoint().await.unwrap();
    scene.sh(person);
    scene
        .folder
        .rebase(&baseline, &all_changes(scene, &worked).await)
        .await
        .unwrap()
}

/// The baseline of a file that the run and then a person have changed. Each letter is a line.
async fn merged([baseline, run, person]: [&str; 3]) -> String {
    let put = |letters: &str| {
        format!(
            "printf '{}' >f",
            letters.chars().flat_map(|c| [c, '\n']).collect::<String>()
        )
    };
    let scene = Scene::in_memory(&[]);
    scene.sh(&put(baseline));
    let state = rebased(&scene, &put(run), &put(person)).await;
    let (_, version) = scene.folder.files_at(&state).await.unwrap().remove(0);
    String::from_utf8(scene.folder.saved(&version).await.unwrap())
        .unwrap()
        .replace('\n', "")
}

#[tokio::test]
async fn a_file_that_both_changed_gets_the_persons_lines_and_not_the_runs() {
    for (what, versions, expected) in [
        ("apart", ["abcde", "Abcde", "AbcdE"], "abcdE"),
        ("next to each other", ["abc", "aBc", "aBC"], "abC"),
        (
            "added just below the run's change",
            ["ab", "aB", "aBx"],
            "abx",
        ),
        ("added below the run's addition", ["a", "axy", "axyz"], "az"),
        ("added where the run removed", ["abc", "a", "ax"], "abcx"),
        ("inside the run's addition", ["a", "axyz", "axYz"], "a"),
        ("the run's removal put back", ["abc", "ac", "abc"], "abc"),
        ("put back and added to", ["abc", "a", "abcx"], "abcx"),
        ("put back in part", ["abc", "a", "ab"], "abc"),
        ("one of the run's lines", ["abc", "ABC", "AxC"], "axc"),
        (
            "a block that the run rewrote",
            ["abcd", "XYZcD", "XyZcD"],
            "XyZcd",
        ),
    ] {
        assert_eq!(merged(versions).await, expected, "{what}");
    }
}

#[test]
fn a_person_who_takes_the_runs_edit_back_leaves_the_baseline_as_it_was() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config = ProptestConfig {
        cases: 64,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    };
    proptest!(config, |(baseline in "[a-d]{0,9}", run in "[a-d]{0,9}", person in "[a-d]{0,9}")| {
        prop_assert_eq!(&runtime.block_on(merged([&baseline, &run, &baseline])), &baseline);
        let any = runtime.block_on(merged([&baseline, &run, &person]));
        prop_assert!(any.chars().all(|line| baseline.contains(line) || person.contains(line)));
    });
}

#[tokio::test]
async fn every_kind_of_change_joins_the_baseline_only_as_far_as_it_must() {
    let files = [
        ("f", "one\ntwo"),
        ("blob", "\0"),
        ("d/a", "a\n"),
        ("d/b", "b\n"),
    ];
    let theirs = "rm f; mkdir -p e/hollow; echo x >e/x; ln -s e link; chmod 700 d; chmod +x d/a";
    // What the run does, what a person then does, and what that comes to without the run.
    for (run, person, alone) in [
        ("echo run >d/b", theirs, theirs),
        ("echo run >new", "echo person >>new", ":"),
        ("echo run >new", "rm new", ":"),
        (
            "mkdir new; echo run >new/a",
            "echo person >new/b",
            "mkdir -m 755 new; echo person >new/b",
        ),
        ("rm f", "echo person >f", "echo person >f"),
        ("echo run >f", "rm f", "rm f"),
        (
            "printf '\\0run' >blob",
            "printf '\\0person' >blob",
            "printf '\\0person' >blob",
        ),
        ("printf '\\0run' >blob", "chmod +x blob", "chmod +x blob"),
        ("chmod +x f", "echo person >f", "echo person >f"),
        (
            "printf 'one\\nrun' >f",
            "printf '\\n\\351\\n' >>f",
            "printf '\\n\\351\\n' >>f",
        ),
        ("rm d/a", "rm -r d", "rm d/b"),
        (
            "rm d/a",
            "rm -r d; echo person >d",
            "rm -r d; echo person >d",
        ),
        (
            "rm f; mkdir f",
            "echo person >f/x",
            "rm f; mkdir -m 755 f; echo person >f/x",
        ),
    ] {
        let (scene, expected) = (Scene::in_memory(&files), Scene::in_memory(&files));
        expected.sh(alone);
        let state = rebased(&scene, run, person).await;
        assert_eq!(
            state,
            expected.folder.checkpoint().await.unwrap(),
            "{run}, then {person}"
        );
    }
}

#[tokio::test]
async fn several_changes_to_one_file_are_merged_in_order() {
    let scene = Scene::new(&[("f", "a\nb\nc\n")]);
    let baseline = scene.folder.checkpoint().await.unwrap();
    scene.write("f", "A\nb\nc\n");
    let mut changes = Vec::new();
    for line in ["sed -i.x s/b/B/ f; rm f.x", "chmod +x f", "echo d >>f"] {
        let before = scene.folder.checkpoint().await.unwrap();
        scene.sh(line);
        changes.extend(all_changes(&scene, &before).await);
    }
    let state = scene.folder.rebase(&baseline, &changes).await.unwrap();
    scene.write("f", "a\nB\nc\nd\n");
    assert_eq!(state, scene.folder.checkpoint().await.unwrap());
}

/// A harness whose model edits the first line of `f`, and the diff from the baseline that its check last saw.
fn editor(scene: &Scene) -> (Harness, Arc<Mutex<String>>) {
    let seen = Arc::new(Mutex::new(String::new()));
    let (folder, diff) = (scene.folder.clone(), seen.clone());
    let look = check_with(move |_: bool, work: Candidate| {
        let (folder, diff) = (folder.clone(), diff.clone());
        async move {
            let now = folder.checkpoint().await.unwrap();
            let changes = folder
                .changes(&work.cx().baseline().unwrap(), &now)
                .await
                .unwrap();
            let text = folder.diff(&changes).await.unwrap();
            *diff.lock().unwrap() = text;
            !changes.is_empty()
        }
    });
    (
        scene
            .builder(&[edit("f", "one", "run")])
            .verifier("look", look)
            .build()
            .unwrap(),
        seen,
    )
}

const ONLY_THE_RUNS: &str =
    "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n-one\n+run\n person\n";

#[tokio::test]
async fn a_check_sees_only_the_runs_work_after_a_persons_edits_between_steps() {
    let scene = Scene::new(&[("f", "one\n"), ("other", "old\n")]);
    let (harness, seen) = editor(&scene);
    let contract = Contract::new("Edit").done_when(("look", true));
    harness
        .run(contract)
        .id("r")
        .limits(Limits::default().steps(1))
        .await
        .unwrap();
    scene.sh("echo person >>f; echo person >other; echo person >added");
    assert_eq!(
        harness
            .resume("r")
            .limits(Limits::default().steps(9))
            .await
            .unwrap()
            .status(),
        Status::Verified
    );
    assert_eq!(*seen.lock().unwrap(), ONLY_THE_RUNS);
}

#[tokio::test]
async fn a_baseline_that_moved_between_turns_outlives_pruning() {
    let scene = Scene::new(&[("f", "one\n")]);
    let (harness, seen) = editor(&scene);
    harness
        .run(Contract::new("Edit").done_when(("look", true)))
        .id("r")
        .await
        .unwrap();
    scene.sh("echo person >>f");
    harness.send("r", "Look again").await.unwrap();
    scene.folder.prune(&harness, Duration::ZERO).await.unwrap();
    scene.write("added", "person");
    seen.lock().unwrap().clear();
    harness.send("r", "And again").await.unwrap();
    assert_eq!(*seen.lock().unwrap(), ONLY_THE_RUNS);
}

#[tokio::test]
async fn ignore_rules_hold_without_git_and_are_read_again_after_a_checkpoint() {
    let scene = Scene::new(&[
        (".gitignore", "*.log\n!keep.log\nout/\n"),
        ("d/.gitignore", "/cache\n"),
        (".ignore", "a"),
    ]);
    for (path, expected) in [
        ("a.log", true),
        ("keep.log", false),
        ("d/out/x", true),
        ("d/cache", true),
        ("cache", false),
        ("a", false),
    ] {
        assert_eq!(scene.folder.is_ignored(path).await, expected, "{path}");
    }
    scene.write(".gitignore", "");
    scene.folder.checkpoint().await.unwrap();
    assert!(!scene.folder.is_ignored("a.log").await);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_tracked_file_is_not_ignored_and_the_rules_reach_up_to_the_repositorys_root() {
    let scene = Scene::new(&[
        ("../.gitignore", "*"),
        (".gitignore", "*.log"),
        ("app/tracked.log", ""),
    ]);
    scene.sh("git init -q && git add -f app/tracked.log");
    let app = harness_tools::Folder::open(scene.at("app")).unwrap();
    for (path, expected) in [("new.log", true), ("tracked.log", false), ("source", false)] {
        assert_eq!(app.is_ignored(path).await, expected, "{path}");
    }
}
