//! What a model is told about a folder and its repository.

use std::{path::Path, process::Command};

use harness_core::{Builder, Harness, testing::Scripted};
use harness_tools::{Folder, Rules, plan};

fn sh(directory: &Path, line: &str) {
    let identity = "git() { command git -c user.name=T -c user.email=t@example.invalid \"$@\"; }";
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{identity}; {line}")]);
    assert!(shell.current_dir(directory).status().unwrap().success());
}

fn repository() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let files = "mkdir app; echo a > a.txt; echo b > 'app/b c.txt'";
    sh(
        directory.path(),
        &format!("git init -qb main; {files}; git add .; git commit -qm start"),
    );
    directory
}

/// The descriptions of the environment in the model's latest request.
fn shown(model: &Scripted) -> Vec<String> {
    let messages = model.requests().pop().unwrap().messages;
    let shown = messages.iter().filter(|it| it.is_environment());
    shown.map(|it| it.text().into_owned()).collect()
}

async fn opening_with(root: &Path, more: impl FnOnce(Builder, &Folder) -> Builder) -> String {
    let model = Scripted::new(["Done."]);
    let folder = Folder::open(root).unwrap();
    let builder = Harness::builder(model.clone()).workspace(folder.clone());
    more(builder, &folder)
        .build()
        .unwrap()
        .run("Look")
        .await
        .unwrap();
    shown(&model).concat()
}

async fn opening(root: &Path) -> String {
    opening_with(root, |builder, _| builder).await
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[tokio::test]
async fn the_opening_gives_the_branch_the_commit_and_the_uncommitted_files() {
    let directory = repository();
    let root = &directory.path().canonicalize().unwrap();
    let commit = std::fs::read_to_string(root.join(".git/refs/heads/main")).unwrap();
    let clean = opening(root).await;
    assert_has(&clean, &format!("Directory: {}\n", root.display()));
    assert_has(
        &clean,
        &format!("Git: on branch main, at commit {}\n", &commit[..10]),
    );
    assert_has(&clean, "Uncommitted changes: none\n");
    sh(
        root,
        "echo more >> 'app/b c.txt'; git rm -q a.txt; touch new.txt; git checkout -q --detach",
    );
    let dirty = opening(root).await;
    assert_has(&dirty, "Git: on no branch");
    assert_has(&dirty, "\n  D  a.txt\n   M app/b c.txt\n  ?? new.txt\n");
    let below = opening(&root.join("app")).await;
    assert_has(
        &below,
        "is app/ in the repository\nUncommitted changes:\n   M b c.txt\nPlatform",
    );
}

#[tokio::test]
async fn the_opening_says_when_there_is_no_repository_no_commit_or_no_telling() {
    let directory = tempfile::tempdir().unwrap();
    assert_has(&opening(directory.path()).await, "Git: not a repository");
    sh(directory.path(), "git init -qb trunk");
    assert_has(
        &opening(directory.path()).await,
        "on branch trunk, with no commit yet",
    );
    sh(directory.path(), "echo '[broken' > .git/config");
    assert_has(&opening(directory.path()).await, "could not be read");
}

#[tokio::test]
async fn the_opening_names_few_files_and_none_that_the_model_may_not_read() {
    let directory = repository();
    sh(
        directory.path(),
        "touch .env hidden.txt 'i\nj'; for n in $(seq 20); do touch n$n; done",
    );
    let rules = Rules::builder().deny(["hidden.txt"]).build().unwrap();
    let text = opening_with(directory.path(), |builder, _| builder.policy(rules)).await;
    assert_has(&text, "Uncommitted changes:\n  ?? i\\nj\n");
    assert_has(&text, "  8 not listed\n");
}

#[tokio::test]
async fn the_opening_runs_no_program_that_the_repository_names() {
    let directory = repository();
    let root = directory.path();
    sh(
        root,
        "git config core.fsmonitor 'touch .git/ran'
        git config 'filter.a=b.clean' 'touch .git/ran; cat'; git config 'filter.a=b.required' true
        git config filter.long.process 'touch .git/ran'
        printf 'a.txt filter=a=b\\napp/* filter=long\\n' > .git/info/attributes
        echo x > a.txt; echo y > 'app/b c.txt'",
    );
    assert_has(&opening(root).await, " M a.txt");
    assert!(!root.join(".git/ran").exists());
    sh(
        root,
        "git -c core.fsmonitor=false add a.txt > /dev/null 2>&1 || true; test -e .git/ran",
    );
}

#[tokio::test]
async fn a_dry_run_is_told_that_it_is_one() {
    let directory = repository();
    let text = opening_with(directory.path(), plan::dry_run).await;
    assert_has(&text, "This is a dry run");
    assert_has(&text, "on branch main");
    assert!(!opening(directory.path()).await.contains("dry run"));
}

#[tokio::test]
async fn a_later_turn_is_told_only_if_something_has_changed() {
    let directory = repository();
    let model = Scripted::new(["One", "Two", "Three"]);
    let builder = Harness::builder(model.clone()).workspace(Folder::open(&directory).unwrap());
    let harness = builder.build().unwrap();
    harness.run("Look").id("r").await.unwrap();
    harness.send("r", "Again").await.unwrap();
    assert_eq!(shown(&model).len(), 1);
    sh(directory.path(), "git checkout -qb other");
    harness.send("r", "And now?").await.unwrap();
    assert_has(&shown(&model)[1], "on branch other");
    assert_eq!(model.requests()[2].last_text(), "And now?");
}
