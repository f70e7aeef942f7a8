//! What commands destroy in build directories can be undone.

use std::{fs, os::unix::fs::MetadataExt, time::Duration};

use harness_core::{
    Harness, Receipt, SubAgent, Value, json,
    model::Reply,
    testing::{Kit, Scripted},
};
use harness_tools::{Shell, folder::FolderSettings};

use crate::{sandbox::needs_sandbox, scene::*};

fn project() -> Scene {
    Scene::new(&[
        ("Makefile", ""),
        (".gitignore", "build\ndist\n"),
        ("build/notes.txt", "mine"),
        ("build/deep/more.txt", "also mine"),
        ("dist/release.tar.gz", "signed"),
    ])
}

pub fn run_command(line: &str) -> (&'static str, Value) {
    ("run_command", json!({"command": line}))
}

pub async fn run(scene: &Scene, lines: &[&str]) -> (Harness, Receipt) {
    let calls: Vec<_> = lines.iter().map(|line| run_command(line)).collect();
    let builder = scene.builder(&calls).tool(Shell::default().tool());
    let harness = builder.build().unwrap();
    let receipt = harness.run("Work").await.unwrap();
    (harness, receipt)
}

fn kept_bytes(scene: &Scene) -> u64 {
    let kept = fs::read_dir(scene.at(".harness/originals")).unwrap();
    let kept = kept.map(|entry| entry.unwrap().path());
    kept.filter(|path| !path.ends_with(".gitignore"))
        .map(|path| path.metadata().unwrap().len())
        .sum()
}

#[tokio::test]
async fn undo_and_redo_cover_whatever_a_command_does_in_a_build_directory() {
    needs_sandbox!();
    for line in [
        "rm -rf build dist",
        "echo new >build/notes.txt; echo more >>dist/release.tar.gz; chmod 600 build/deep/more.txt",
        "sed -i s/mine/ours/ build/notes.txt; mkdir -p build/a/b; echo x >build/a/b/c.o",
        "mv build/notes.txt build/moved.txt; echo more >>build/moved.txt",
        "mv build/notes.txt .; echo more >>notes.txt",
        "ln build/notes.txt dist/link; echo new >dist/link",
        "ln build/notes.txt link; echo new >link; rm link",
        "mv build old",
        "mv .gitignore dist/",
        "rm -r build/deep; echo x >build/deep; rm build/notes.txt; mkdir build/notes.txt",
        "rm -r build; ln -s dist build; rm dist/*; ln -s nowhere dist/release.tar.gz",
        "mkdir -p new/__pycache__; echo x >new/__pycache__/a.pyc; echo x >new/a.py",
        "mkdir venv; echo x >venv/early; touch venv/pyvenv.cfg; echo x >venv/late",
        "rm Makefile; rm -r build",
    ] {
        let scene = project();
        let before = scene.tree();
        let (harness, receipt) = run(&scene, &[line]).await;
        let after = scene.tree();
        assert_ne!(before, after, "{line}");
        for _ in 0..2 {
            let report = harness.undo(receipt.run()).await.unwrap();
            assert!(report.is_complete(), "{line}: {report}");
            assert_eq!(scene.tree(), before, "{line}");
            let report = harness.redo(receipt.run()).await.unwrap();
            assert!(report.is_complete(), "{line}: {report}");
            assert_eq!(scene.tree(), after, "{line}");
        }
    }
}

#[tokio::test]
async fn a_removed_file_comes_back_as_the_same_file_and_is_reported() {
    needs_sandbox!();
    let scene = project();
    let inode = || scene.at("build/notes.txt").metadata().unwrap().ino();
    let before = inode();
    let (harness, receipt) = run(&scene, &["rm build/notes.txt"]).await;
    let report = harness.undo(receipt.run()).await.unwrap();
    assert_eq!(report.restored, ["build/notes.txt"]);
    assert_eq!(inode(), before);
    assert_eq!(kept_bytes(&scene), 0);
}

#[tokio::test]
async fn an_undo_of_later_steps_brings_back_what_an_earlier_one_built() {
    needs_sandbox!();
    let scene = project();
    let (harness, receipt) = run(&scene, &["echo built >build/app", "rm -r build"]).await;
    harness.undo_from(receipt.run(), 2).await.unwrap();
    assert_eq!(scene.read("build/app"), "built\n");
    harness.undo(receipt.run()).await.unwrap();
    assert!(!scene.at("build/app").exists());
    assert_eq!(scene.read("build/notes.txt"), "mine");
}

#[tokio::test]
async fn undo_leaves_what_a_person_has_since_put_in_a_build_directory() {
    needs_sandbox!();
    let scene = project();
    let (harness, receipt) = run(&scene, &["rm build/notes.txt; echo x >build/app"]).await;
    scene.write("build/notes.txt", "written again");
    scene.write("build/app", "patched");
    let report = harness.undo(receipt.run()).await.unwrap();
    assert_eq!(report.left, ["build/notes.txt"]);
    assert_eq!(scene.read("build/notes.txt"), "written again");
    assert_eq!(scene.read("build/app"), "patched");
}

#[tokio::test]
async fn a_directory_that_comes_to_count_keeps_a_persons_files_through_undo() {
    needs_sandbox!();
    let scene = project();
    let before = scene.tree();
    let (harness, receipt) = run(&scene, &["echo x >build/app; : >.gitignore"]).await;
    assert_eq!(changed(&receipt), [".gitignore", "build/app"]);
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn rebuilds_keep_a_bounded_amount_and_prune_frees_it() {
    needs_sandbox!();
    let scene = project();
    // The files are sparse, so their size costs nothing.
    let rebuild = |n| format!("rm -f build/app build/notes.txt; truncate -s 100M build/app # {n}");
    let lines: Vec<_> = (0..6).map(rebuild).collect();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    let (harness, receipt) = run(&scene, &lines).await;
    assert_eq!(kept_bytes(&scene), (200 << 20) + 4);

    let report = harness.undo_from(receipt.run(), 6).await.unwrap();
    assert_eq!(report.left, ["build/app"]);
    assert!(report.to_string().contains("was not kept"), "{report}");
    scene.folder.prune(&harness, Duration::ZERO).await.unwrap();
    assert!(harness.undo(receipt.run()).await.unwrap().is_complete());
    assert_eq!(scene.read("build/notes.txt"), "mine");

    harness.prune(Duration::ZERO).await.unwrap();
    let freed = scene.folder.prune(&harness, Duration::ZERO).await.unwrap();
    assert!(freed >= 300 << 20);
    assert_eq!(kept_bytes(&scene), 0);
}

#[tokio::test]
async fn a_write_whose_original_cannot_be_kept_is_refused() {
    needs_sandbox!();
    let mut scene = project();
    scene.write("build/large", vec![b'x'; 2 << 20]);
    let mut settings = FolderSettings::default();
    settings.max_megabytes = 1;
    scene.folder = settings.open(scene.folder.root()).unwrap();
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    let (tool, args) = run_command("echo new >build/large; echo new >build/notes.txt");
    let text = kit.call(tool, args).await.text;
    assert!(text.contains("`build/large` may not be changed"), "{text}");
    assert_eq!(scene.read("build/large").len(), 2 << 20);
    assert_eq!(scene.read("build/notes.txt"), "new\n");
}

#[tokio::test]
async fn a_write_through_one_of_two_hard_links_is_undone_for_both() {
    needs_sandbox!();
    let scene = project();
    scene.sh("ln build/notes.txt dist/notes.txt");
    let (harness, receipt) = run(&scene, &["echo new >build/notes.txt"]).await;
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.read("dist/notes.txt"), "mine");
    assert_eq!(scene.at("build/notes.txt").metadata().unwrap().nlink(), 2);
}

#[tokio::test]
async fn what_a_sub_agent_removes_comes_back_with_its_parents_undo() {
    needs_sandbox!();
    let scene = project();
    let before = scene.tree();
    let (tool, args) = run_command("rm -r build");
    let model = Scripted::new([
        Reply::call("helper", json!({"task": "Clean"})),
        Reply::call(tool, args),
        Reply::text("Done."),
        Reply::text("Done."),
    ]);
    let harness = Harness::builder(model)
        .workspace(scene.folder.clone())
        .tool(Shell::default().tool())
        .tool(SubAgent::new("helper", ""))
        .build()
        .unwrap();
    let receipt = harness.run("Delegate").await.unwrap();
    assert!(!scene.at("build").exists());
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.tree(), before);
}
