//! Branch rules and path rules judge what a command has done to git.

use harness_core::Answer;
use harness_tools::{Rules, rules::RuleSettings};

use super::{Ran, busy, running, state};
use crate::{git::sh, sandbox::needs_sandbox, scene::Scene};

async fn under(rules: RuleSettings, scene: &Scene, lines: &[&str]) -> Ran {
    Ran::of(running(scene, lines).policy(rules.build().unwrap())).await
}

fn branches(scene: &Scene) -> String {
    sh(scene, "git symbolic-ref HEAD; git for-each-ref refs/heads")
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_change_to_a_denied_branch_is_taken_back_however_it_is_made() {
    needs_sandbox!();
    for line in [
        "git commit -qm Work",
        "git checkout -qb other; git commit -qm Work",
        "git branch -D theirs",
        "git branch -m main other",
        "git rev-parse theirs >.git/refs/heads/main",
        "git update-ref refs/heads/main theirs; git pack-refs --all",
        "git symbolic-ref refs/heads/feature/x refs/heads/main",
    ] {
        let scene = busy();
        let before = branches(&scene);
        let rules = Rules::builder().allow_branches(["feature/*"]);
        let ran = under(
            rules,
            &scene,
            &[line, "git symbolic-ref HEAD; git for-each-ref refs/heads"],
        )
        .await;
        assert!(
            ran.results[0].contains("were taken back"),
            "{line}: {:?}",
            ran.results
        );
        assert_eq!(branches(&scene), before, "{line}");
        assert!(
            ran.results[1].starts_with(&before),
            "{line}: {:?}",
            ran.results
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_work_of_a_denied_commit_can_go_to_an_allowed_branch() {
    needs_sandbox!();
    let scene = busy();
    let lines = [
        "git commit -qam Work",
        "git checkout -qb feature/x; git commit -qm Work",
    ];
    under(
        Rules::builder().allow_branches(["feature/*"]),
        &scene,
        &lines,
    )
    .await;
    assert_eq!(
        sh(&scene, "git show feature/x:b; git show main:b"),
        "unstaged\nb\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_to_a_branch_that_rules_ask_about_waits_for_approval() {
    needs_sandbox!();
    for (answer, log) in [
        (Answer::Approve, "Work\nFirst\n"),
        (Answer::Reject("no".into()), "First\n"),
    ] {
        let scene = busy();
        let before = state(&scene);
        let ran = under(
            Rules::builder().ask_branches(["main"]),
            &scene,
            &["git commit -qam Work"],
        )
        .await;
        let question = &ran.receipt.waiting_for()[0].reason;
        assert!(
            question.contains("git branch main") && question.contains("Work"),
            "{question}"
        );
        assert_eq!(sh(&scene, "git log --format=%s"), "First\n");
        let ran = ran.answer(answer).await;
        assert_eq!(sh(&scene, "git log --format=%s"), log);
        ran.undo().await;
        assert_eq!(state(&scene), before);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_shares_the_fate_of_the_files_that_its_command_changed() {
    needs_sandbox!();
    let lines = ["echo new >c; git commit -qam Work"];
    let scene = busy();
    let before = state(&scene);
    under(Rules::builder().append_only(["c"]), &scene, &lines).await;
    assert_eq!(state(&scene), before);

    let ran = under(Rules::builder().ask(["c"]), &scene, &lines).await;
    assert_eq!(state(&scene), before);
    ran.answer(Answer::Approve).await;
    assert_eq!(
        sh(&scene, "git show HEAD:c; git status --short"),
        "new\n?? u\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_stash_is_kept_even_if_a_change_to_a_file_is_taken_back() {
    needs_sandbox!();
    let scene = busy();
    under(Rules::builder().append_only(["a"]), &scene, &["git stash"]).await;
    assert_eq!(sh(&scene, "cat a; git show stash:b"), "staged\nunstaged\n");
}
