//! Build products stay out of the receipt and the patch.

use harness_core::{json, workspace::Workspace};
use harness_tools::{Shell, plan::Plan};

use crate::{
    sandbox::needs_sandbox,
    scene::*,
    uncounted::{run, run_command},
};

#[tokio::test]
async fn ignored_files_that_commands_create_are_not_reported_but_are_undone() {
    needs_sandbox!();
    let scene = Scene::new(&[(".gitignore", "*.o\n*.db\n"), ("data.db", "mine")]);
    let before = scene.tree();
    let lines = ["echo 1 >a.c; echo 1 >a.o", "echo 2 >a.o; echo 2 >data.db"];
    let (harness, receipt) = run(&scene, &lines).await;
    assert_eq!(changed(&receipt), ["a.c", "data.db"]);
    let plan = Plan::of(&harness, receipt.run()).await.unwrap();
    let patch = String::from_utf8(plan.patch(&scene.folder).await.unwrap()).unwrap();
    assert!(patch.contains("a.c") && !patch.contains("a.o"), "{patch}");
    assert!(harness.undo(receipt.run()).await.unwrap().is_complete());
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn the_latest_ignore_rules_decide_what_is_a_product() {
    needs_sandbox!();
    let scene = Scene::new(&[(".gitignore", "*.txt\n")]);
    let (_, receipt) = run(&scene, &["touch a.o b.txt", "echo '*.o' >.gitignore"]).await;
    assert_eq!(changed(&receipt), [".gitignore", "b.txt"]);
}

#[tokio::test]
async fn an_ignored_file_that_a_file_tool_writes_is_work() {
    needs_sandbox!();
    let scene = Scene::new(&[(".gitignore", "*.local\n")]);
    let calls = [
        write("a.local", "x"),
        run_command("echo x >b.local; echo x >c.local"),
        ("append_file", json!({"path": "b.local", "content": "y"})),
    ];
    let harness = scene.builder(&calls).tool(Shell::default().tool());
    let receipt = harness.build().unwrap().run("Work").await.unwrap();
    assert_eq!(changed(&receipt), ["a.local", "b.local"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_ignored_file_is_no_product_once_git_tracks_it() {
    let scene = Scene::new(&[(".gitignore", "*.o\n"), ("a.o", "")]);
    scene.sh("git init -q && git add .gitignore && sleep 0.1");
    assert!(scene.folder.is_ignored("a.o").await);
    scene.sh("git add -f a.o && sleep 0.1");
    assert!(!scene.folder.is_ignored("a.o").await);
}
