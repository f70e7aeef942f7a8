//! A new entry of the stash may be the only copy of a person's work.

use harness_tools::folder::FolderSettings;

use super::{Ran, busy, running, running_in};
use crate::{commands::started, git::sh, sandbox::needs_sandbox};

#[tokio::test]
#[ignore = "needs git"]
async fn a_stash_is_kept_when_the_rest_of_its_command_is_refused() {
    needs_sandbox!();
    for (person, rest) in [
        ("", "echo junk >.git/index"),
        (
            "",
            "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),inner",
        ),
        ("touch .git/index.lock", ""),
        (
            "git worktree add -q ../other theirs",
            "git update-ref refs/heads/theirs main",
        ),
    ] {
        let scene = busy();
        sh(&scene, person);
        let ran = Ran::of(running(&scene, &[&format!("git stash -u; {rest}")])).await;
        assert!(ran.results[0].contains("taken back"), "{:?}", ran.results);
        assert_eq!(
            sh(&scene, "git show stash:b stash^3:u"),
            "unstaged\nuntracked\n",
            "{person}{rest}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stash_goes_on_top_of_one_that_a_person_made_meanwhile() {
    needs_sandbox!();
    let scene = busy();
    let line = "git stash push -m Model b; touch started; until [ -e go ]; do sleep 0.01; done";
    let person = async {
        started(&scene).await;
        sh(&scene, "git stash push -qum Person u; touch go");
    };
    let (ran, ()) = tokio::join!(Ran::of(running(&scene, &[line])), person);
    let newest = "git stash list -2 --format=%gs";
    assert_eq!(sh(&scene, newest), "On main: Model\nOn main: Person\n");
    ran.undo().await;
    assert!(sh(&scene, newest).starts_with("On main: Person\n"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn undo_keeps_a_stash_whose_file_it_cannot_put_back_unless_the_run_had_popped_it() {
    needs_sandbox!();
    for (lines, entries) in [
        (&["git stash"][..], "2\n"),
        (&["git stash", "git stash pop"], "1\n"),
    ] {
        let scene = busy();
        let ran = Ran::of(running(&scene, lines)).await.succeeded();
        sh(&scene, "echo later >>b");
        let report = ran.harness.undo("r").await.unwrap();
        assert_eq!(sh(&scene, "git stash list | wc -l"), entries, "{report}");
        assert!(sh(&scene, "cat b; git show stash:b").contains("unstaged"));
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn undo_keeps_a_stash_of_files_that_no_checkpoint_has() {
    needs_sandbox!();
    let scene = busy();
    sh(&scene, "mkdir data; echo only >data/set");
    let mut settings = FolderSettings::default();
    settings.skip.push("data".into());
    let folder = settings.open(scene.folder.root()).unwrap();
    let ran = Ran::of(running_in(folder, &["git stash -u"]))
        .await
        .succeeded();
    let report = ran.harness.undo("r").await.unwrap();
    assert!(!report.is_complete(), "{report}");
    assert_eq!(sh(&scene, "git show stash^3:data/set"), "only\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stash_that_fails_at_a_read_only_file_says_how_to_get_the_work_back() {
    needs_sandbox!();
    let scene = busy();
    sh(&scene, "echo rules >CLAUDE.md");
    let remedy = "git restore -s stash^3 -- u; cat u";
    let ran = Ran::of(running(&scene, &["git stash -u", remedy])).await;
    assert!(ran.results[0].contains("`-s stash^3`"), "{:?}", ran.results);
    assert!(
        ran.results[1].starts_with("untracked\n"),
        "{:?}",
        ran.results
    );
}
