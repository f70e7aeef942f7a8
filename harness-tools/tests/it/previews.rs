//! An approval is bound to its preview, so a preview changes exactly when what the call would do changes.

use harness_core::{Answer, Contract, Decision, Status, Value, json, policy};
use harness_tools::git;

use crate::{
    git::{repository, sh},
    scene::*,
};

/// Whether a call needs approval again after a person has approved it and then run `line`.
async fn asks_again(scene: &Scene, call: (&str, Value), line: &str) -> bool {
    let builder = scene
        .builder(&[call])
        .tools(git::tools())
        .policy(policy(|_| Decision::ask("it is a test")));
    let harness = builder.build().unwrap();
    let waiting = harness.run(Contract::new("Work")).id("r").await.unwrap();
    let request = &waiting.waiting_for()[0];
    assert!(request.preview.is_some());
    harness
        .answer("r", request.id, Answer::Approve)
        .await
        .unwrap();
    sh(scene, line);
    harness.resume("r").await.unwrap().status() == Status::Waiting
}

#[tokio::test]
async fn a_removal_is_asked_about_again_if_its_file_has_changed() {
    for (content, line, expected) in [
        ("text", "echo other >g", false),
        ("text", "echo more >>f", true),
        ("\0binary", "printf '\\0other' >f", true),
    ] {
        let scene = Scene::new(&[("f", content)]);
        assert_eq!(
            asks_again(&scene, ("delete_file", json!({"path": "f"})), line).await,
            expected,
            "{line}"
        );
        assert_eq!(scene.at("f").exists(), expected, "{line}");
    }
}

#[tokio::test]
async fn a_removal_is_asked_about_again_if_the_change_lies_where_its_preview_is_shortened() {
    let half = "A line of text that is repeated.\n".repeat(20_000);
    let scene = Scene::new(&[
        ("f", &format!("{half}old\n{half}")),
        ("next", &format!("{half}new\n{half}")),
    ]);
    assert!(asks_again(&scene, ("delete_file", json!({"path": "f"})), "mv next f").await);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_is_asked_about_again_if_its_content_files_or_branch_have_changed() {
    for (line, expected) in [
        ("echo unrelated >other", false),
        ("echo newer >d/a", true),
        ("chmod +x d/a", true),
        ("echo added >d/b", true),
        ("git switch -qc release", true),
    ] {
        let scene = repository(&[("d/a", "old")]);
        scene.write("d/a", "new");
        let call = ("git_commit", json!({"message": "Change", "paths": ["d"]}));
        assert_eq!(asks_again(&scene, call, line).await, expected, "{line}");
        assert_eq!(
            sh(&scene, "git log -1 --format=%s") == "First\n",
            expected,
            "{line}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_is_asked_about_again_if_its_commits_or_address_have_changed() {
    for (line, expected) in [
        ("echo uncommitted >a", false),
        ("git commit -q --allow-empty -m Second", true),
        ("echo new >a; git commit -qa --amend --no-edit", true),
        (
            "git init -q --bare ../other; git remote set-url origin ../other",
            true,
        ),
    ] {
        let scene = repository(&[("a", "old")]);
        assert_eq!(
            asks_again(&scene, ("git_push", json!({"branch": "main"})), line).await,
            expected,
            "{line}"
        );
        assert_eq!(
            sh(&scene, "git -C ../remote branch").is_empty(),
            expected,
            "{line}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_pushs_preview_shows_the_repository_on_its_host_and_no_login() {
    let scene = repository(&[]);
    sh(
        &scene,
        "git remote set-url origin https://user:token@forge.invalid/team/app",
    );
    let harness = scene
        .builder(&[("git_push", json!({"branch": "main"}))])
        .tools(git::tools())
        .build()
        .unwrap();
    let waiting = harness.run("Push").await.unwrap();
    let preview = waiting.waiting_for()[0].preview.as_deref().unwrap();
    assert!(
        preview.contains("(https://forge.invalid/team/app)"),
        "{preview}"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_branch_is_asked_about_again_if_it_would_start_elsewhere() {
    let call = ("git_branch", json!({"name": "release"}));
    assert!(
        asks_again(
            &repository(&[]),
            call,
            "git commit -q --allow-empty -m Second"
        )
        .await
    );
}
