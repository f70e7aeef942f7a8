//! A command's removals count as `delete_file`'s do.

use harness_core::{Answer, Contract, Limit, Limits, Status, Stop, json};
use harness_tools::{Shell, files};

use crate::{
    command_git::{Ran, running},
    sandbox::needs_sandbox,
    scene::{Scene, write},
};

async fn needing_approval(scene: &Scene, lines: &[&str]) -> Ran {
    let harness = running(scene, lines).tools(files::tools()).build().unwrap();
    let contract = Contract::new("Tidy").approval_required("delete_file");
    let receipt = harness.run(contract).id("r").await.unwrap();
    Ran::with(harness, receipt).await
}

#[tokio::test]
async fn a_removal_waits_when_the_contract_has_delete_file_approved() {
    needs_sandbox!();
    for (answer, is_removed) in [
        (Answer::Approve, true),
        (Answer::Reject("no".into()), false),
    ] {
        let scene = Scene::new(&[("a", "a")]);
        let ran = needing_approval(&scene, &["rm a; echo b >b"]).await;
        assert!(
            ran.receipt.waiting_for()[0]
                .reason
                .contains("it removes `a`")
        );
        assert_eq!([scene.read("a"), scene.read("b")], ["a", "b\n"]);
        let ran = ran.answer(answer).await;
        assert_eq!(scene.at("a").exists(), !is_removed);
        assert_eq!(ran.receipt.usage().destructive, u64::from(is_removed));
    }
}

#[tokio::test]
async fn removing_the_runs_own_files_or_build_products_neither_asks_nor_counts() {
    needs_sandbox!();
    let scene = Scene::new(&[("__pycache__/a.pyc", "")]);
    let ran = needing_approval(&scene, &["echo x >repro.py", "rm -r repro.py __pycache__"]).await;
    assert_eq!(ran.receipt.status(), Status::Unverified);
    assert_eq!(ran.receipt.usage().destructive, 0);
    assert!(!scene.at("repro.py").exists());
}

#[tokio::test]
async fn a_command_that_removes_files_is_one_destructive_action_and_is_taken_back_at_the_limit() {
    needs_sandbox!();
    let scene = Scene::new(&[("a", "a"), ("b", "b"), ("c", "c"), ("d", "d")]);
    let builder = running(&scene, &["mv d e", "rm a b", "rm c"]);
    let ran = Ran::of(builder.limits(Limits::default().destructive(1))).await;
    assert_eq!(
        ran.receipt.stopped(),
        Some(&Stop::Limit(Limit::Destructive))
    );
    assert_eq!(
        ["a", "b", "c", "d"].map(|file| scene.at(file).exists()),
        [false, false, true, false]
    );
}

#[tokio::test]
async fn a_file_that_the_run_has_made_anew_counts_once_and_its_own_never() {
    needs_sandbox!();
    let scene = Scene::new(&[("a.out", "old")]);
    let run = |line| ("run_command", json!({"command": line}));
    let delete = |path| ("delete_file", json!({"path": path}));
    let calls = [
        run("rm a.out"),
        run("echo 1 >a.out"),
        run("rm a.out"),
        write("repro.py", "x"),
        delete("repro.py"),
    ];
    let builder = scene.builder(&calls).tool(Shell::default().tool());
    let ran = Ran::of(builder).await;
    assert!(!scene.at("a.out").exists() && !scene.at("repro.py").exists());
    assert_eq!(ran.receipt.usage().destructive, 1);
}
