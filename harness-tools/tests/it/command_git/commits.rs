//! A command's commit meets the gates and rules of `git_commit`, and holds nothing that the command could not write.

use harness_core::{
    Answer, Contract, Harness, async_trait, json, model::Reply, testing::Scripted, tool::Hook,
};
use harness_tools::{Rules, Shell, git, rules::RuleSettings};

use super::{Ran, busy, running, state};
use crate::{
    git::{repository, sh},
    sandbox::needs_sandbox,
    scene::Scene,
};

fn rules(settings: harness_core::Value) -> Rules {
    let settings: RuleSettings = serde_json::from_value(settings).unwrap();
    settings.build().unwrap()
}

fn log(scene: &Scene) -> String {
    sh(scene, "git log --branches --tags HEAD --format=%s")
}

struct Gate;

#[async_trait]
impl Hook for Gate {
    fn guards(&self) -> Option<&str> {
        Some("git_commit")
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn behind_a_gate_only_the_tool_can_commit() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    let lines = [
        "git checkout -qb fix; echo b >a; git stash; git stash apply",
        "git commit -qam Command",
        "git reset -q --soft stash",
        "git tag t $(git commit-tree -m Tagged HEAD^{tree})",
    ];
    let calls = lines.map(|line| Reply::call("run_command", json!({"command": line})));
    let last = [
        Reply::call("git_commit", json!({"message": "Tool"})),
        Reply::text("Done."),
    ];
    let builder = Harness::builder(Scripted::new(calls.into_iter().chain(last)))
        .workspace(scene.folder.clone())
        .tool(Shell::default().tool());
    let ran = Ran::of(builder.tools(git::tools()).hook(Gate)).await;
    let is_refused = |result: &String| result.contains("a gate checks each `git_commit`");
    let refused: Vec<_> = ran.results.iter().map(is_refused).collect();
    assert_eq!(
        refused,
        [false, true, true, true, false],
        "{:?}",
        ran.results
    );
    assert_eq!(log(&scene), "Tool\nFirst\n");
    assert_eq!(sh(&scene, "git show fix:a"), "b\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn rules_about_git_commit_hold_for_a_command_even_without_that_tool() {
    needs_sandbox!();
    let lines = [
        "echo b >a; git commit -qam Work",
        "git commit -qm '#1 Work'",
    ];
    for (settings, why, expected) in [
        (
            json!({"arguments": {"git_commit": {"message": "^#\\d+ "}}}),
            "`message` must match",
            "#1 Work\nFirst\n",
        ),
        (
            json!({"tools": {"deny": ["git_commit"]}}),
            "git_commit",
            "First\n",
        ),
    ] {
        let scene = repository(&[("a", "a\n")]);
        let ran = Ran::of(running(&scene, &lines).policy(rules(settings))).await;
        assert!(ran.results[0].contains(why), "{:?}", ran.results);
        assert_eq!(log(&scene), expected);
        assert_eq!(sh(&scene, "git show :a"), "b\n");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_waits_when_the_contract_has_git_commit_approved() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    let lines = ["git branch other", "echo b >a; git commit -qam Work"];
    let harness = running(&scene, &lines).tools(git::tools()).build().unwrap();
    let contract = Contract::new("Work").approval_required("git_commit");
    let receipt = harness.run(contract).id("r").await.unwrap();
    assert!(
        receipt.waiting_for()[0].reason.contains("Work"),
        "{receipt}"
    );
    assert_eq!(log(&scene), "First\n");
    Ran::with(harness, receipt)
        .await
        .answer(Answer::Approve)
        .await;
    assert_eq!(log(&scene), "Work\nFirst\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_whose_commit_is_refused_is_still_in_progress() {
    needs_sandbox!();
    let scene = busy();
    sh(&scene, "git commit -qam Mine");
    let lines = [
        "git merge --no-commit theirs",
        "git commit -qm Merged",
        "git commit -qm '#1 Merged'",
    ];
    let rule = json!({"arguments": {"git_commit": {"message": "^#"}}});
    Ran::of(running(&scene, &lines).policy(rules(rule))).await;
    assert_eq!(sh(&scene, "git log --merges --format=%s"), "#1 Merged\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_credential_file_is_not_committed_whoever_staged_it() {
    needs_sandbox!();
    for (person, line) in [
        ("echo KEY=1 >.env; git add .env", "git commit -qam Work"),
        ("", "echo KEY=1 >.env; git add -A; git commit -qm Work"),
    ] {
        let scene = repository(&[("a", "a\n")]);
        sh(&scene, &format!("echo b >a; {person}"));
        let ran = Ran::of(running(&scene, &[line, "git commit -qm Work a"])).await;
        assert!(
            ran.results[0].contains("a commit holds `.env`"),
            "{:?}",
            ran.results
        );
        assert_eq!(
            sh(&scene, "git log --format=%s --name-only"),
            "Work\n\na\nFirst\n\na\n"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_persons_commit_of_a_hidden_file_can_be_amended() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n"), (".env", "A=1\n")]);
    sh(&scene, "echo A=2 >.env; git commit -qam Person");
    let lines = ["echo b >a; git commit -qa --amend -m Both"];
    Ran::of(running(&scene, &lines)).await.succeeded();
    assert_eq!(sh(&scene, "git show HEAD:.env HEAD:a"), "A=2\nb\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_file_that_is_shown_without_its_token_is_not_committed_so() {
    needs_sandbox!();
    let settings = "fund=false\n//registry.example.com/:_authToken=q8Zr3VbX1mN7q8Zr\n";
    let scene = repository(&[("a", "a\n"), (".npmrc", settings)]);
    let lines = ["set -e; echo b >a; git stash; git stash pop; git add -A; git commit -qm Work"];
    Ran::of(running(&scene, &lines)).await.succeeded();
    assert_eq!(
        sh(&scene, "git show HEAD:.npmrc HEAD:a"),
        format!("{settings}b\n")
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_hook_or_a_rule_cannot_wait_in_git_for_a_persons_checkout() {
    needs_sandbox!();
    for path in ["githooks/pre-commit", "AGENTS.md", "generated/x"] {
        let stage = format!(
            "git update-index --add --cacheinfo 100755,$(echo new | git hash-object -w --stdin),{path}"
        );
        let hide = "$(git commit-tree -p HEAD -m Work $(git write-tree)); git read-tree HEAD";
        for rest in [
            String::new(),
            format!("git branch other {hide}"),
            format!("git update-ref --create-reflog refs/stash {hide}"),
        ] {
            let scene = repository(&[("githooks/pre-commit", ""), ("generated/x", "")]);
            sh(&scene, "git config core.hooksPath githooks");
            let before = state(&scene);
            let builder = running(&scene, &[&format!("{stage}; {rest}")]);
            let ran = Ran::of(builder.policy(rules(json!({"read_only": ["generated"]})))).await;
            assert!(
                ran.results[0].contains("new content for"),
                "{path} {rest}: {:?}",
                ran.results
            );
            assert_eq!(state(&scene), before);
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_persons_edit_of_a_rule_file_can_be_committed() {
    needs_sandbox!();
    let scene = repository(&[("AGENTS.md", "old\n")]);
    sh(&scene, "echo new >AGENTS.md; ln -s AGENTS.md CLAUDE.md");
    let lines = ["git add -A; git commit -qm Work"];
    Ran::of(running(&scene, &lines)).await.succeeded();
    assert_eq!(
        sh(&scene, "git status --short; git show HEAD:AGENTS.md"),
        "new\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_needs_no_configured_identity() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    sh(
        &scene,
        "git config --remove-section user; git config user.useConfigOnly true",
    );
    Ran::of(running(&scene, &["echo b >a; git commit -qam Work"]))
        .await
        .succeeded();
    assert_eq!(log(&scene), "Work\nFirst\n");
}
