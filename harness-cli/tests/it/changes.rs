//! Undo, dry runs and patches.

use serde_json::json;

use crate::{project::Project, server::*};

fn two_changes() -> Project {
    let project = Project::new("", [write("new.txt", "new\n"), command("echo yes > done.txt"), say("Done.")]);
    project.write("done.txt", "no\n");
    project
}

#[test]
fn undo_goes_back_to_a_step_or_to_the_start_and_can_be_redone() {
    needs_sandbox!();
    let project = two_changes();
    project.harness("run task.yaml --id a", 0);
    assert_eq!(project.harness("undo a --step 2 --json", 0).json()["restored"], json!(["done.txt"]));
    assert!(project.has("new.txt") && project.read("done.txt") == "no\n");
    project.harness("show a", 0).says("Status: unverified");
    project.harness("undo a --redo", 0);
    assert_eq!(project.read("done.txt"), "yes\n");
    project.harness("undo a", 0);
    assert!(!project.has("new.txt") && project.read("done.txt") == "no\n");
}

#[test]
fn undo_leaves_a_later_edit_alone_and_says_so() {
    needs_sandbox!();
    let project = two_changes();
    project.harness("run task.yaml --id a", 0);
    project.write("new.txt", "mine\n");
    project.harness("undo a", 1).says("someone else may have changed them:\n  - new.txt");
    assert_eq!((project.read("new.txt"), project.read("done.txt")), ("mine\n".into(), "no\n".into()));
}

#[test]
fn a_dry_run_touches_nothing_until_it_is_applied_and_can_then_be_undone() {
    needs_sandbox!();
    let project = two_changes();
    project.settings("setup: echo ready > setup.txt");
    let ran =
        project.harness("run task.yaml --dry-run --id a --steps 1 --check 'test -e setup.txt'", 5).says("dry run");
    project.harness("resume a --steps 9", 0).says("dry run");
    project.sh(&ran.suggested("--patch")).exits(0).says("-no\n+yes\n");
    project.harness("apply a --check", 0).says("new.txt");
    assert!(!project.has("new.txt") && !project.has("setup.txt") && project.read("done.txt") == "no\n");

    project.write("done.txt", "mine\n");
    project.sh(&ran.suggested("apply")).exits(1).says("nothing was applied").says("done.txt");
    assert!(!project.has("new.txt"));
    project.write("done.txt", "no\n");
    assert_eq!(project.harness("apply a --json", 0).json()["files"], json!(["done.txt", "new.txt"]));
    assert!(project.has("new.txt") && project.read("done.txt") == "yes\n");
    assert!(!project.harness("show a", 0).err.contains("dry run"));
    project.harness("undo a", 0);
    assert!(!project.has("new.txt") && project.read("done.txt") == "no\n");
    project.harness("prune --older-than 0s", 0).says("Deleted 1 run ");
}

#[test]
fn a_dry_run_that_never_started_leaves_its_id_free() {
    needs_sandbox!();
    let project = two_changes();
    project.settings("setup: 'false'");
    project.harness("run task.yaml --dry-run --id a", 1).says("setup command `false` failed");
    project.settings("");
    project.harness("run task.yaml --id a", 0);
    assert!(project.has("new.txt"));
}

#[test]
#[ignore = "needs git"]
fn the_patch_of_a_stopped_run_applies_with_git() {
    let project = Project::new("", [write("a.txt", "one\r\n\x1b[1m\r\n")]);
    project.harness("run task.yaml --id a --steps 1", 5);
    project.harness("show a --patch > a.patch && rm a.txt && git apply a.patch", 0);
    assert_eq!(project.read("a.txt"), "one\r\n\x1b[1m\r\n");
    assert_eq!(project.harness("show a --patch --json", 0).json()["patch"], project.read("a.patch"));
}

#[test]
fn a_fork_rewinds_the_files_only_once_it_can_start() {
    needs_sandbox!();
    let project = two_changes();
    project.harness("run task.yaml --id a", 0);
    for flags in ["--step 2 --id a", "--step 9", "--step 2 --model unpriced --cost 1"] {
        project.harness(&format!("fork a --rewind {flags}"), 2);
        assert_eq!(project.read("done.txt"), "yes\n");
    }
    project.server.script([command("echo yes >> done.txt"), say("Done.")]);
    project.harness("fork a --rewind --step 2", 0);
    assert!(project.has("new.txt") && project.read("done.txt") == "no\nyes\n");
}
