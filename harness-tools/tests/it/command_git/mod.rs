//! Git in the model's commands, on real repositories.

mod commits;
mod guards;
mod layouts;
mod rules;
mod stashes;
mod undo;
mod wrapped;

use harness_core::{Builder, Harness, Receipt, json, model::Reply, testing::Scripted};
use harness_tools::{Folder, Shell};

use crate::{
    git::{repository, sh},
    sandbox::needs_sandbox,
    scene::{Scene, changed},
};

/// A harness whose model runs these lines in `folder`, one a step.
fn running_in(folder: Folder, lines: &[&str]) -> Builder {
    let calls = lines
        .iter()
        .map(|line| Reply::call("run_command", json!({"command": line})));
    Harness::builder(Scripted::new(calls.chain([Reply::text("Done.")])))
        .workspace(folder)
        .tool(Shell::default().tool())
}

pub fn running(scene: &Scene, lines: &[&str]) -> Builder {
    running_in(scene.folder.clone(), lines)
}

/// Run `r`, once it has ended or waits.
pub struct Ran {
    pub harness: Harness,
    pub receipt: Receipt,
    pub results: Vec<String>,
}

impl Ran {
    pub async fn of(builder: Builder) -> Self {
        let harness = builder.build().unwrap();
        let receipt = harness.run("Work").id("r").await.unwrap();
        Self::with(harness, receipt).await
    }

    pub async fn with(harness: Harness, receipt: Receipt) -> Self {
        let calls = harness.trajectory("r").await.unwrap();
        let results = calls
            .calls()
            .iter()
            .map(|call| call.result.to_string())
            .collect();
        Self {
            harness,
            receipt,
            results,
        }
    }

    pub async fn answer(self, answer: harness_core::Answer) -> Self {
        let request = self.receipt.waiting_for()[0].id;
        self.harness.answer("r", request, answer).await.unwrap();
        let receipt = self.harness.resume("r").await.unwrap();
        Self::with(self.harness, receipt).await
    }

    #[track_caller]
    fn succeeded(self) -> Self {
        for result in &self.results {
            assert!(
                result.contains("[exit code 0]") && !result.contains("taken back"),
                "{result}"
            );
        }
        self
    }

    pub async fn undo(&self) {
        let report = self.harness.undo("r").await.unwrap();
        assert!(report.is_complete(), "{report}");
    }
}

/// All that a person can see of the state of the repository in `directory`, which must be sound.
fn state_in(scene: &Scene, directory: &str) -> String {
    let look =
        "git fsck --no-dangling; git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD
        git ls-files -s -v; git stash list --format='%H %gs'; git status; git diff";
    sh(scene, &format!("cd {directory}; {look}"))
}

fn state(scene: &Scene) -> String {
    state_in(scene, ".")
}

/// A person's repository with another branch, a stash, and staged, unstaged and untracked work.
fn busy() -> Scene {
    let scene = repository(&[("a", "a\n"), ("b", "b\n"), ("c", "c\n"), ("dir/d", "d\n")]);
    let work =
        "git checkout -qb theirs; echo theirs >c; git commit -qam Theirs; git checkout -q main
        git tag -am Release v1; git pack-refs --all; echo stashed >c; git stash -q
        echo staged >a; git add a; echo unstaged >b; echo untracked >u";
    sh(&scene, work);
    scene
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_line_ends_as_it_does_outside_the_sandbox_and_undo_takes_it_back() {
    needs_sandbox!();
    let conflict = "git stash -q; echo mine >c; git commit -qam Mine";
    let cases: &[&[&str]] = &[
        &["git stash", "git stash pop"],
        &["git stash -u"],
        &["git checkout -- b; git restore --staged a"],
        &["git mv dir moved; git rm -q c; git add -N u"],
        &[
            "git checkout -qb feature/x; git add -A",
            "git commit -qm Work",
            "git checkout -q -",
        ],
        &["git reset --hard theirs; git clean -fd"],
        &["git branch -m main main/new; git branch -D theirs; git tag -d v1; git tag v2"],
        &["git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now"],
        &["git stash -q; git checkout -q --detach theirs"],
        &[conflict, "! git merge theirs"],
        &[
            conflict,
            "! git merge theirs",
            "git checkout --theirs c; git commit -qam Merged",
        ],
        &[conflict, "! git rebase theirs"],
        &[
            conflict,
            "! git rebase theirs",
            "echo both >c; git add c; git rebase --continue",
        ],
        &[
            conflict,
            "! git cherry-pick theirs",
            "git cherry-pick --abort",
        ],
        &["git stash -q; git bisect start theirs main"],
    ];
    // Object names hold the time.
    let outline = "git for-each-ref --format='%(refname) %(subject)'; git status --short --branch; git ls-files -s
        git log --format=%s; git stash list | wc -l; ls .git | grep -E 'MERGE_HEAD|rebase-|BISECT_LOG' | cat";
    let outline = |scene: &Scene| {
        let hash = regex::Regex::new(r"\b[0-9a-f]{7,40}\b").unwrap();
        hash.replace_all(&sh(scene, outline), "HASH").into_owned()
    };
    for lines in cases {
        let bare = busy();
        sh(
            &bare,
            &format!("export GIT_EDITOR=true\n{}\n:", lines.join("\n")),
        );
        let scene = busy();
        let before = state(&scene);
        let strict: Vec<_> = lines.iter().map(|line| format!("set -e; {line}")).collect();
        let strict: Vec<_> = strict.iter().map(String::as_str).collect();
        let ran = Ran::of(running(&scene, &strict)).await.succeeded();
        assert_eq!(outline(&scene), outline(&bare), "{lines:?}");
        ran.undo().await;
        assert_eq!(state(&scene), before, "{lines:?}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_has_the_users_identity_and_is_in_the_receipt() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    // Commands cannot see this file, as they cannot see the one in the home directory.
    scene.write(
        "../identity",
        "[user]\nname = Ada \\\"A\\\" L\nemail = ada@example.com\n[commit]\ngpgSign = true\n",
    );
    sh(
        &scene,
        "git config --remove-section user; git config include.path ../../identity",
    );
    let ran = Ran::of(running(
        &scene,
        &["git checkout -qb fix; echo b >a; git commit -qam Fix"],
    ))
    .await
    .succeeded();
    assert_eq!(
        sh(&scene, "git log -1 --format='%an %ae %s'"),
        "Ada \"A\" L ada@example.com Fix\n"
    );
    let commit = sh(&scene, "git rev-parse --short=7 HEAD");
    let branch = format!("git branch fix (none -> {})", commit.trim());
    assert_eq!(
        changed(&ran.receipt)[..3],
        ["a", "git HEAD (main -> fix)", &branch]
    );
    assert!(sh(&scene, "git reflog").contains("commit: Fix"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stash_that_is_popped_again_leaves_nothing_in_the_receipt() {
    needs_sandbox!();
    let scene = busy();
    let ran = Ran::of(running(&scene, &["git stash", "git stash pop --index"]))
        .await
        .succeeded();
    assert_eq!(changed(&ran.receipt), [""; 0]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_command_sees_what_a_person_has_done_since_the_last_one() {
    needs_sandbox!();
    let scene = busy();
    let kit = harness_core::testing::Kit::new(running(&scene, &[])).await;
    let run = async |line| kit.call("run_command", json!({"command": line})).await.text;
    run("git commit -qm First").await;
    sh(
        &scene,
        "git commit -qam Person; git branch -D theirs; git gc -q",
    );
    let shown = run("git log -1 --format=%s; git branch; git status --short").await;
    assert_eq!(shown, "Person\n* main\n?? u\n[exit code 0]");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_person_can_finish_or_abort_what_a_command_began() {
    needs_sandbox!();
    for (begin, end) in [
        ("git merge theirs", "git merge --abort"),
        (
            "git rebase theirs",
            "git add c; GIT_EDITOR=true git rebase --continue",
        ),
        (
            "git rebase --apply theirs",
            "git add c; git rebase --continue",
        ),
        ("git cherry-pick theirs", "git cherry-pick --abort"),
    ] {
        let scene = busy();
        Ran::of(running(
            &scene,
            &["git stash -uq; echo mine >c; git commit -qam Mine", begin],
        ))
        .await;
        sh(&scene, end);
        assert_eq!(
            sh(&scene, "git status -sb; git log -1 --format=%s"),
            "## main\nMine\n",
            "{begin}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_users_hooks_run_inside_the_sandbox() {
    needs_sandbox!();
    let scene = busy();
    scene.write(
        ".git/hooks/pre-commit",
        "#!/bin/sh\ntouch ../escaped; echo the hook objects; exit 1\n",
    );
    sh(&scene, "chmod +x .git/hooks/pre-commit");
    let ran = Ran::of(running(&scene, &["git commit -m Work"])).await;
    assert!(
        ran.results[0].contains("the hook objects"),
        "{:?}",
        ran.results
    );
    assert!(!scene.at("../escaped").exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_reflog_remembers_a_command_whose_changes_cancel_out() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    let lines = [
        "git commit -q --allow-empty -m Work; git reset -q --hard HEAD~1",
        "git log -1 --format=%s HEAD@{1}",
    ];
    let ran = Ran::of(running(&scene, &lines)).await.succeeded();
    assert!(ran.results[1].starts_with("Work\n"), "{:?}", ran.results);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_of_everything_leaves_out_the_task() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n")]);
    sh(&scene, "echo 'objective: Work' >task.yaml");
    let line = "echo b >b; git add -A; git commit -qm Work";
    Ran::of(running(&scene, &[line])).await.succeeded();
    assert_eq!(sh(&scene, "git ls-files"), "a\nb\n");
}
