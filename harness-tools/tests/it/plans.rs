//! Dry runs, applying plans and exporting patches.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Contract, Harness, Limits, Risk, Status, Value, check_with, json, store::MemoryStore, testing,
    tool, verify::Candidate,
};
use harness_tools::plan::{self, ApplyError, Plan};

use crate::scene::*;

/// A harness for dry runs and one for real runs, on one store.
fn pair(scene: &Scene, calls: &[(&str, Value)]) -> (Harness, Harness) {
    let store = Arc::new(MemoryStore::default());
    let builder = || {
        let holds = check_with(|text: String, work: Candidate| async move {
            work.will_write("checked");
            sh_in(
                work.cx().workspace().unwrap().root(),
                &format!("echo ran > checked; grep {text} f"),
            )
        });
        let send = tool("send", "", |(): ()| async { "Sent." }).risk(Risk::External);
        scene
            .builder(calls)
            .verifier("holds", holds)
            .tool(send)
            .store(store.clone())
    };
    (
        plan::dry_run(builder(), &scene.folder).build().unwrap(),
        plan::real_run(builder(), &scene.folder).build().unwrap(),
    )
}

async fn clean_up(scene: &Scene) {
    scene
        .folder
        .prune(&testing::builder().build().unwrap(), Duration::ZERO)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_dry_run_works_and_checks_in_a_copy_and_its_plan_is_applied_and_undone() {
    let scene = Scene::new(&[("f", "broken\n"), ("gone/x", "x\n"), (".env", "KEY")]);
    let before = scene.tree();
    let absolute = scene.at("f").display().to_string();
    let (dry, real) = pair(
        &scene,
        &[
            edit(&absolute, "broken", "fixed"),
            command("rm -r gone"),
            ("send", json!({})),
        ],
    );
    let receipt = dry
        .run(Contract::new("Fix").done_when(("holds", "fixed")))
        .await
        .unwrap();
    assert_eq!(
        (receipt.status(), changed(&receipt)),
        (Status::Verified, vec!["checked", "f", "gone/x"])
    );
    assert_eq!(scene.tree(), before);

    let plan = Plan::of(&real, receipt.run()).await.unwrap();
    assert!(
        plan.diff(&scene.folder)
            .await
            .unwrap()
            .contains("--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-broken\n+fixed\n")
    );
    let copy = scene.folder.dry_run(receipt.run()).unwrap();
    assert!(copy.root().exists());
    for _ in 0..2 {
        plan.apply(&scene.folder).await.unwrap();
        assert!(
            scene.read("f") == "fixed\n"
                && !scene.at("gone").exists()
                && !copy.root().parent().unwrap().exists()
        );
    }
    assert!(real.undo(receipt.run()).await.unwrap().is_complete());
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn a_sandboxed_command_in_a_dry_run_cannot_reach_the_real_folder() {
    let (scene, shell) = (
        Scene::new(&[("f", "real\n")]),
        harness_tools::Shell::default(),
    );
    let line = format!("echo copy > f; echo copy > '{}'", scene.at("f").display());
    let builder = scene
        .builder(&[("run_command", json!({"command": line}))])
        .tool(shell.tool());
    let receipt = plan::dry_run(builder, &scene.folder)
        .build()
        .unwrap()
        .run("Write")
        .await
        .unwrap();
    match shell.why_unconfined() {
        None => assert_eq!(changed(&receipt), ["f"]),
        Some(_) => assert_eq!(receipt.status(), Status::Waiting),
    }
    assert_eq!(scene.read("f"), "real\n");
    clean_up(&scene).await;
}

#[tokio::test]
async fn a_plan_is_refused_whole_if_a_file_has_moved_on_or_it_changes_the_rules() {
    let scene = Scene::new(&[("f", "one"), ("g", "one")]);
    let (dry, _) = pair(&scene, &[edit("f", "one", "two"), edit("g", "one", "two")]);
    let plan = Plan::of(&dry, dry.run("Edit").await.unwrap().run())
        .await
        .unwrap();
    scene.write("g", "theirs");
    assert!(
        matches!(plan.apply(&scene.folder).await, Err(ApplyError::Conflicts(paths)) if paths == ["g"])
    );

    let (dry, _) = pair(&scene, &[command("echo two > f; echo obey > AGENTS.md")]);
    let plan = Plan::of(&dry, dry.run("Edit").await.unwrap().run())
        .await
        .unwrap();
    assert!(
        matches!(plan.apply(&scene.folder).await, Err(ApplyError::Protected(paths)) if paths == ["AGENTS.md"])
    );
    assert_eq!([scene.read("f"), scene.read("g")], ["one", "theirs"]);

    let left = plan.apply_partly(&scene.folder).await.unwrap();
    assert!(scene.read("f") == "two\n" && !scene.at("AGENTS.md").exists());
    scene.folder.export(&left, scene.at("aside")).await.unwrap();
    assert_eq!(
        (left.len(), scene.read("aside/after/AGENTS.md")),
        (1, "obey\n".into())
    );
    plan.revert(&scene.folder).await.unwrap();
    assert_eq!([scene.read("f"), scene.read("g")], ["one", "theirs"]);
    clean_up(&scene).await;
}

#[tokio::test]
async fn a_dry_run_stays_dry_when_it_is_resumed_even_if_its_copy_was_cleared() {
    let scene = Scene::new(&[("f", "0")]);
    let (dry, real) = pair(&scene, &[edit("f", "0", "1"), edit("f", "1", "2")]);
    assert_eq!(
        dry.run("Count")
            .id("run")
            .limits(Limits::default().steps(1))
            .await
            .unwrap()
            .status(),
        Status::Stopped
    );
    let copy = scene.folder.for_run(&"run".into()).unwrap();
    std::fs::remove_dir_all(copy.root().parent().unwrap()).unwrap();
    real.resume("run")
        .limits(Limits::default().steps(9))
        .await
        .unwrap();
    assert_eq!(
        (scene.read("f"), copy.read("f", 9).await.unwrap().unwrap()),
        ("0".into(), b"2".to_vec())
    );
    clean_up(&scene).await;
    assert!(!copy.root().exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stopped_runs_changes_export_as_a_patch_that_git_applies() {
    let files = [
        ("a b", "1\r\n2"),
        ("gone", "x\n"),
        ("run.sh", "x\n"),
        ("blob", "\0\n1"),
        ("was-file", "x"),
        ("e", ""),
    ];
    let (scene, elsewhere) = (Scene::new(&files), Scene::new(&files));
    let work = "printf '1\\r\\n3' > 'a b'; rm gone was-file e; chmod +x run.sh; printf '\\0\\377' > blob; \
        ln -s blob was-file; touch empty; mkdir d; echo é > 'd/é\"'; echo hunter2 > .env";
    let harness = scene.builder(&[command(work)]).build().unwrap();
    let receipt = harness
        .run("Work")
        .limits(Limits::default().steps(1))
        .await
        .unwrap();
    assert_eq!(receipt.status(), Status::Stopped);
    let plan = Plan::of(&harness, receipt.run()).await.unwrap();
    assert!(
        plan.diff(&scene.folder)
            .await
            .unwrap()
            .contains("Binary files a/blob and b/blob differ")
    );
    elsewhere.write("../run.patch", plan.patch(&scene.folder).await.unwrap());
    elsewhere.sh("git apply ../run.patch && ! grep hunter2 ../run.patch");
    scene.sh("rm .env");
    assert_eq!(elsewhere.tree(), scene.tree());
}

#[tokio::test]
async fn a_secret_beside_a_change_reaches_neither_the_diff_nor_a_patch() {
    let scene = Scene::new(&[("conf", "key = correct-horse\nport = 1\n")]);
    let calls = [edit("conf", "port = 1", "port = 2"), write("plain", "text")];
    let harness = scene
        .builder(&calls)
        .secret("correct-horse")
        .build()
        .unwrap();
    let plan = Plan::of(&harness, harness.run("Edit").await.unwrap().run())
        .await
        .unwrap();
    assert!(
        crate::untagged(plan.diff(&scene.folder).await.unwrap())
            .contains(" key = [secret hidden]\n-port = 1\n")
    );
    let refusal = plan.patch(&scene.folder).await.unwrap_err().to_string();
    assert!(refusal.contains("a secret from conf;"), "{refusal}");
}
