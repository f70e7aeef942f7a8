//! No command harms the history, or leaves anything that git would run outside the sandbox.

use harness_core::testing::Kit;
use harness_tools::{Rules, Shell};

use super::{Ran, busy, running, state};
use crate::{
    git::{repository, sh},
    sandbox::needs_sandbox,
    scene::{Scene, tree},
};

#[tokio::test]
#[ignore = "needs git"]
async fn a_wrecked_git_directory_leaves_the_real_one_as_it_was_and_is_mended() {
    needs_sandbox!();
    let missing = "1".repeat(40);
    for line in [
        "rm -rf .git/objects",
        "rm -rf .git/refs",
        "rm -rf .git; git init -q",
        "mv .git elsewhere",
        "rm -rf $(cat .git/objects/info/alternates)/*",
        "echo junk >.git/index",
        "echo junk >.git/HEAD",
        &format!("echo {missing} >.git/refs/heads/main"),
        &format!("git update-index --cacheinfo 100644,{missing},a"),
        "git rev-parse HEAD^{tree} >.git/refs/heads/main",
        "git replace main theirs",
        "rm -rf .git/logs .git/refs; ln -s $PWD/dir .git/logs; ln -s $PWD/dir .git/refs",
    ] {
        let scene = busy();
        let before = state(&scene);
        let ran = Ran::of(running(&scene, &[line, "git log --format=%s theirs"])).await;
        assert_eq!(state(&scene), before, "{line}");
        assert!(
            ran.results[1].starts_with("Theirs\nFirst\n"),
            "{line}: {:?}",
            ran.results
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn settings_hooks_and_redirections_never_reach_the_repository() {
    needs_sandbox!();
    let scene = busy();
    let before = tree(&scene.at(".git"));
    let lines = [
        "git config core.fsmonitor ./evil; git config core.fsmonitor",
        "echo evil >.git/hooks/pre-commit",
        "cd .git; mkdir -p modules/m worktrees/w; for f in commondir gitdir config.worktree modules/m/config \
         worktrees/w/commondir info/attributes info/grafts objects/info/http-alternates; do echo ../dir >$f; done",
    ];
    let ran = Ran::of(running(&scene, &lines)).await;
    assert!(
        ran.results[0].contains("only for your commands"),
        "{:?}",
        ran.results
    );
    assert!(
        !ran.results[1].contains("[exit code 0]"),
        "{:?}",
        ran.results
    );
    assert!(tree(&scene.at(".git")) == before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn hooks_and_settings_that_lie_in_the_work_tree_cannot_be_changed_or_made() {
    needs_sandbox!();
    let scene = repository(&[("githooks/pre-commit", ""), ("shared.gitconfig", "")]);
    let settings = "git config core.hooksPath githooks; git config include.path ../shared.gitconfig
        git config --add include.path ../local.gitconfig";
    sh(&scene, settings);
    let line = "for f in githooks/pre-commit githooks/pre-push shared.gitconfig local.gitconfig; do echo '#' >$f; done";
    Ran::of(running(&scene, &[line])).await;
    assert_eq!(sh(&scene, "cat githooks/* *.gitconfig"), "");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rebase_that_a_person_continues_runs_nothing_of_the_commands() {
    needs_sandbox!();
    let scene = busy();
    let lines = [
        "git stash -uq; echo mine >c; git commit -qam Mine; git rebase --exec 'touch ../ran' theirs",
        "echo evil >.git/rebase-merge/strategy; printf '\\t x touch ../ran\\n' >>.git/rebase-merge/git-rebase-todo",
        "grep -c touch .git/rebase-merge/git-rebase-todo",
    ];
    let ran = Ran::of(running(&scene, &lines)).await;
    assert!(ran.results[2].starts_with("2\n"), "{:?}", ran.results);
    assert!(!scene.at(".git/rebase-merge/strategy").exists());
    sh(&scene, "git add c; GIT_EDITOR=true git rebase --continue");
    assert!(!scene.at("../ran").exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_command_cannot_make_a_repository_of_its_own_a_submodule() {
    needs_sandbox!();
    let add = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),__pycache__/inner";
    for line in [
        add,
        &format!("git checkout -qb x; {add}; git commit -qm Add; git checkout -q main"),
    ] {
        let scene = repository(&[("a", "")]);
        let before = state(&scene);
        let ran = Ran::of(running(&scene, &[line])).await;
        assert!(
            ran.results[0].contains("as a submodule"),
            "{:?}",
            ran.results
        );
        assert_eq!(state(&scene), before);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_object_cannot_be_planted_under_anothers_name() {
    needs_sandbox!();
    let scene = repository(&[("a", "")]);
    let line = "set -e; at() { echo .git/objects/${1:0:2}/${1:2}; }
        good=$(echo good | git hash-object --stdin); evil=$(echo evil | git hash-object -w --stdin)
        mkdir -p $(dirname $(at $good)); mv $(at $evil) $(at $good); git branch x";
    Ran::of(running(&scene, &[line])).await;
    assert_eq!(
        sh(
            &scene,
            "git cat-file -p $(echo good | git hash-object -w --stdin)"
        ),
        "good\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn importing_runs_no_filter_outside_the_sandbox() {
    needs_sandbox!();
    let scene = repository(&[("a", "a\n"), ("clean.sh", "cat\n")]);
    sh(
        &scene,
        "git config filter.tidy.clean 'sh clean.sh'; git config filter.tidy.required true",
    );
    let line = "echo 'touch ../ran 2>/dev/null; cat' >clean.sh; echo '* filter=tidy' >.gitattributes; git commit -qam Work";
    let ran = Ran::of(running(&scene, &[line])).await.succeeded();
    assert_eq!(sh(&scene, "git log -1 --format=%s"), "Work\n");
    ran.undo().await;
    assert!(!scene.at("../ran").exists());
}

fn with_hidden_files() -> Scene {
    let scene = repository(&[
        ("a", "a\n"),
        (".env", "A=1\n"),
        ("secrets/key", "k\n"),
        ("mine", ""),
    ]);
    sh(
        &scene,
        "echo A=2 >.env; echo B=1 >.env.local; git update-index --assume-unchanged mine",
    );
    scene
}

async fn hiding(scene: &Scene, lines: &[&str]) -> Ran {
    Ran::of(running(scene, lines).policy(Rules::builder().deny(["secrets"]).build().unwrap())).await
}

#[tokio::test]
#[ignore = "needs git"]
async fn hidden_files_stay_out_of_commits_and_their_marks_out_of_the_users_index() {
    needs_sandbox!();
    let scene = with_hidden_files();
    let lines = [
        "set -e; echo b >a; git stash -u; git stash pop; git add -A; git commit -qm Work",
        "set -e; git reset -q --hard; git clean -fd; git update-index --assume-unchanged a",
        "git read-tree HEAD",
        "git status --short",
    ];
    let ran = hiding(&scene, &lines).await.succeeded();
    assert_eq!(ran.results[3], "[exit code 0]");
    assert_eq!(sh(&scene, "git show --format= --name-status"), "M\ta\n");
    assert_eq!(
        sh(&scene, "git ls-files -v"),
        "H .env\nH a\nh mine\nH secrets/key\n"
    );
    assert_eq!(sh(&scene, "git status --short"), " M .env\n?? .env.local\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_that_deletes_a_hidden_file_is_refused() {
    needs_sandbox!();
    let scene = with_hidden_files();
    let before = state(&scene);
    let ran = hiding(
        &scene,
        &["git read-tree --empty; git add a mine; git commit -qm Work"],
    )
    .await;
    assert!(
        ran.results[0].contains("a commit deletes `.env`"),
        "{:?}",
        ran.results
    );
    assert_eq!(state(&scene), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn checks_and_a_shell_that_protects_git_can_only_read_it() {
    needs_sandbox!();
    let scene = busy();
    let before = state(&scene);
    let line = "git log -1 --format=%s; git commit -qm Work || echo refused";
    let protecting = scene
        .builder(&[])
        .tool(Shell::default().protect(".git").tool());
    let kit = Kit::new(protecting).await;
    let called = kit
        .call("run_command", harness_core::json!({"command": line}))
        .await;
    let timeout = std::time::Duration::from_secs(300);
    let check = Shell::default()
        .run(line, scene.folder.root(), timeout, &kit.context())
        .await
        .unwrap();
    for output in [called.text, check.output] {
        assert!(
            output.starts_with("First\n") && output.contains("refused"),
            "{output}"
        );
    }
    assert_eq!(state(&scene), before);
}
