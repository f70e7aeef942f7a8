//! Submodules, linked worktrees, monorepos, Git LFS and dry runs.

use harness_core::testing::Kit;
use harness_tools::{Folder, Shell, plan};

use super::{Ran, busy, running, running_in, state, state_in};
use crate::{
    git::{repository, sh},
    sandbox::needs_sandbox,
    scene::{Scene, changed},
};

async fn ran_in(scene: &Scene, directory: &str, lines: &[&str]) -> Ran {
    Ran::of(running_in(
        Folder::open(scene.at(directory)).unwrap(),
        lines,
    ))
    .await
}

fn with_submodule() -> Scene {
    let scene = repository(&[("a", "a\n")]);
    let add = "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" libs/lib
        git commit -qm Submodule; cd libs/lib; git config user.name Test; git config user.email test@example.com";
    sh(&scene, add);
    scene
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_in_a_submodule_and_its_superproject_is_imported_and_undone() {
    needs_sandbox!();
    let scene = with_submodule();
    let states = || [state(&scene), state_in(&scene, "libs/lib")];
    let before = states();
    let lines = [
        "echo b >libs/lib/a; git status --short",
        "git -C libs/lib commit -qam Inner && git commit -qam Outer",
    ];
    let ran = Ran::of(running(&scene, &lines)).await.succeeded();
    assert!(
        ran.results[0].starts_with(" m libs/lib\n"),
        "{:?}",
        ran.results
    );
    assert_eq!(
        sh(
            &scene,
            "git status --short; git -C libs/lib log -1 --format=%s"
        ),
        "Inner\n"
    );
    assert!(
        changed(&ran.receipt)
            .concat()
            .contains("git branch main in libs/lib")
    );
    ran.undo().await;
    assert_eq!(states(), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_submodule_can_be_the_workspace() {
    needs_sandbox!();
    let scene = with_submodule();
    ran_in(&scene, "libs/lib", &["echo b >a; git commit -qam Inner"])
        .await
        .succeeded();
    assert_eq!(
        sh(
            &scene,
            "cd libs/lib; git status --short; git log -1 --format=%s"
        ),
        "Inner\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_linked_worktree_commits_to_its_own_branch_and_cannot_move_anothers() {
    needs_sandbox!();
    let scene = busy();
    sh(&scene, "git worktree add -q ../linked theirs");
    let states = || [state(&scene), state_in(&scene, "../linked")];
    let before = states();
    let lines = [
        "echo new >a; git stash; git stash pop; git commit -qam Work",
        "git update-ref refs/heads/main HEAD",
    ];
    let ran = ran_in(&scene, "../linked", &lines).await;
    assert!(
        ran.results[1].contains("another worktree"),
        "{:?}",
        ran.results
    );
    assert_eq!(
        sh(
            &scene,
            "git show theirs:a main:a; git -C ../linked status --short"
        ),
        "new\na\n"
    );
    ran.undo().await;
    assert_eq!(states(), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worktree_in_tmp_lasts_for_the_run_and_leaves_no_trace() {
    needs_sandbox!();
    let scene = busy();
    let lines = [
        "git worktree add -q --detach /tmp/old theirs",
        "git commit -qm Work",
        "git -C /tmp/old log -1 --format=%s",
    ];
    let ran = Ran::of(running(&scene, &lines)).await.succeeded();
    assert!(ran.results[2].starts_with("Theirs\n"));
    assert!(!scene.at(".git/worktrees").exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_package_of_a_monorepo_has_git_and_commits_only_its_own_files() {
    needs_sandbox!();
    let scene = repository(&[
        ("packages/app/a", "a\n"),
        ("packages/lib/b", "b\n"),
        (".gitignore", "*.log\n"),
    ]);
    sh(&scene, "echo theirs >packages/lib/b; echo notes >notes");
    let before = state(&scene);
    let lines = [
        "echo new | tee a >x.log; git status --short",
        "set -e; git stash; git stash pop; git add -A; git commit -qm Work; git log --format=%s",
    ];
    let ran = ran_in(&scene, "packages/app", &lines).await.succeeded();
    assert_eq!(ran.results[0], " M a\n[exit code 0]");
    let outside = "git show --format= --name-status; git status --short";
    assert_eq!(
        sh(&scene, outside),
        "M\tpackages/app/a\n M packages/lib/b\n?? notes\n"
    );
    ran.undo().await;
    assert_eq!(state(&scene), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_that_the_workspace_is_no_part_of_stays_hidden() {
    needs_sandbox!();
    let scene = busy();
    scene.write("untracked/a", "");
    scene.write(
        "../download/.git",
        format!("gitdir: {}", scene.at(".git").display()),
    );
    for directory in ["untracked", "../download"] {
        let ran = ran_in(&scene, directory, &["git log"]).await;
        assert!(
            ran.results[0].contains("not a git repository"),
            "{:?}",
            ran.results
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_first_commit_of_a_repository_is_made_and_undone() {
    needs_sandbox!();
    for format in ["sha1", "sha256"] {
        let scene = Scene::new(&[("a", "a\n"), ("caf\u{e9} *\n", "")]);
        sh(
            &scene,
            &format!("git init -qb main --object-format={format}"),
        );
        let before = state(&scene);
        let lines = [
            "git config user.name M; git config user.email m@example.com",
            "git add . && git commit -qm First",
        ];
        let ran = Ran::of(running(&scene, &lines)).await.succeeded();
        assert_eq!(
            sh(&scene, "git status --short; git log --format=%s"),
            "First\n"
        );
        ran.undo().await;
        assert_eq!(state(&scene), before);
    }
}

#[tokio::test]
#[ignore = "needs git and git-lfs"]
async fn large_files_are_read_from_the_repository_and_added_to_it() {
    needs_sandbox!();
    let scene = repository(&[]);
    let add = "git lfs install --local; git lfs track '*.bin'; echo old >a.bin; git add -A; git commit -qm Large";
    sh(&scene, &format!("{add}; touch -d tomorrow a.bin"));
    let kit = Kit::new(scene.builder(&[])).await;
    let timeout = std::time::Duration::from_secs(300);
    let check = Shell::default()
        .run(
            "git status --short",
            scene.folder.root(),
            timeout,
            &kit.context(),
        )
        .await;
    assert_eq!(check.unwrap().output, "");

    let lines = [
        "set -e; rm a.bin; git checkout -q a.bin; cat a.bin; echo new >a.bin; git commit -qam Work",
    ];
    let ran = Ran::of(running(&scene, &lines)).await.succeeded();
    assert!(ran.results[0].contains("old\n"), "{:?}", ran.results);
    assert!(sh(&scene, "git show HEAD:a.bin").starts_with("version https://git-lfs"));
    assert_eq!(
        sh(&scene, "rm a.bin; git checkout -q a.bin; cat a.bin"),
        "new\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_dry_run_has_git_and_leaves_the_repository_alone() {
    needs_sandbox!();
    let scene = busy();
    let before = state(&scene);
    let lines = [
        "git status --short",
        "git commit -qam Work",
        "git log --format=%s",
    ];
    let ran = Ran::of(plan::dry_run(running(&scene, &lines), &scene.folder))
        .await
        .succeeded();
    assert_eq!(ran.results[0], "M  a\n M b\n?? u\n[exit code 0]");
    assert!(ran.results[2].starts_with("Work\nFirst\n"));
    assert_eq!(state(&scene), before);
    scene.folder.discard_dry_run(&"r".into()).unwrap();
}
