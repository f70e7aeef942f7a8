//! Undo, dry runs and patches.

use serde_json::json;

use crate::{project::Project, server::*};

fn two_changes() -> Project {
    let project = Project::new(
        "",
        [
            write("new.txt", "new\n"),
            command("echo yes > done.txt"),
            say("Done."),
        ],
    );
    project.write("done.txt", "no\n");
    project
}

#[test]
fn undo_goes_back_to_a_step_or_to_the_start_and_can_be_redone() {
    needs_sandbox!();
    let project = two_changes();
    project.harness("run task.yaml --id a", 0);
    assert_eq!(
        project.harness("undo a --step 2 --json", 0).json()["restored"],
        json!(["done.txt"])
    );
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
    project
        .harness("undo a", 1)
        .says("someone else may have changed them:\n  - new.txt");
    assert_eq!(
        (project.read("new.txt"), project.read("done.txt")),
        ("mine\n".into(), "no\n".into())
    );
}

#[test]
fn a_dry_run_touches_nothing_until_it_is_applied_and_can_then_be_undone() {
    needs_sandbox!();
    let project = two_changes();
    project.settings("setup: echo ready > setup.txt");
    let ran = project
        .harness(
            "run task.yaml --dry-run --id a --steps 1 --check 'test -e setup.txt'",
            5,
        )
        .says("dry run");
    project.harness("resume a --steps 9", 0).says("dry run");
    project
        .sh(&ran.suggested("--patch"))
        .exits(0)
        .says("-no\n+yes\n");
    project.harness("apply a --check", 0).says("new.txt");
    assert!(
        !project.has("new.txt") && !project.has("setup.txt") && project.read("done.txt") == "no\n"
    );

    project.write("done.txt", "mine\n");
    project
        .sh(&ran.suggested("apply"))
        .exits(1)
        .says("nothing was applied")
        .says("done.txt");
    assert!(!project.has("new.txt"));
    project.write("done.txt", "no\n");
    project
        .harness("undo a && harness undo a --redo", 0)
        .says("changes its plan and none of your files");
    assert_eq!(
        project.harness("apply a --json", 0).json()["files"],
        json!(["done.txt", "new.txt"])
    );
    assert!(project.has("new.txt") && project.read("done.txt") == "yes\n");
    assert!(!project.harness("show a", 0).err.contains("dry run"));
    project.harness("undo a", 0);
    assert!(!project.has("new.txt") && project.read("done.txt") == "no\n");
    project
        .harness("prune --older-than 0.001", 2)
        .says("give its unit");
    project
        .harness("prune --older-than 0M", 2)
        .says("minutes or months");
    project
        .harness("prune --older-than 0s", 0)
        .says("Deleted 1 run ");
}

#[test]
fn a_dry_run_that_never_started_leaves_its_id_free() {
    needs_sandbox!();
    let project = two_changes();
    project.settings("setup: 'false'");
    project
        .harness("run task.yaml --dry-run --id a", 1)
        .says("setup command `false` failed");
    assert_eq!(project.temporary_files(), 0);
    project.settings("setup: 'true'\nrules: {strict: true}");
    project
        .harness("run task.yaml --dry-run --id a", 2)
        .says("the rules are strict");
    assert_eq!(project.temporary_files(), 0);
    project.settings("");
    project.harness("run task.yaml --id a", 0);
    assert!(project.has("new.txt"));
}

#[test]
#[ignore = "needs git"]
fn the_patch_of_a_stopped_run_applies_with_git() {
    let project = Project::new("", [write("a.txt", "one\r\n\x1b[1m\r\n")]);
    project.harness("run task.yaml --id a --steps 1", 5);
    project.harness(
        "show a --patch > a.patch && rm a.txt && git apply a.patch",
        0,
    );
    assert_eq!(project.read("a.txt"), "one\r\n\x1b[1m\r\n");
    assert_eq!(
        project.harness("show a --patch --json", 0).json()["patch"],
        project.read("a.patch")
    );
}

#[test]
fn a_fork_rewinds_the_files_only_once_it_can_start() {
    needs_sandbox!();
    let project = two_changes();
    project.harness("run task.yaml --id a", 0);
    for flags in [
        "--step 2 --id a",
        "--step 9",
        "--step 2 --model unpriced --cost 1",
    ] {
        project.harness(&format!("fork a --rewind {flags}"), 2);
        assert_eq!(project.read("done.txt"), "yes\n");
    }
    project
        .server
        .script([command("echo yes >> done.txt"), say("Done.")]);
    project.harness("fork a --rewind --step 2", 0);
    assert!(project.has("new.txt") && project.read("done.txt") == "no\nyes\n");
}

#[test]
fn the_settings_can_make_every_new_run_a_dry_run() {
    let project = Project::new("", [write("a.txt", "a"), write("b.txt", "b"), say("Done.")]);
    project.harness("run -p Work --id real --steps 1", 5);
    project.settings("dry_run: true");
    project.harness("resume real --steps 9", 3);
    project.server.script([write("c.txt", "c"), say("Done.")]);
    project.harness("run -p Work --id dry", 3).says("dry run");
    assert!(project.has("b.txt") && !project.has("c.txt"));
    assert_eq!(project.temporary_files(), 1);
    project.harness("apply dry", 0);
    assert!(project.has("c.txt") && project.temporary_files() == 0);
}

/// A dry run changes the first line of a file, and a person then changes its last.
fn refused_plan() -> (Project, crate::project::Ran) {
    let edit = call(
        "edit_file",
        json!({"path": "my notes", "old": "one", "new": "ONE"}),
    );
    let project = Project::new(
        "",
        [
            edit,
            write("new.txt", "new"),
            write("both.txt", "run"),
            say("Done."),
        ],
    );
    project.write("my notes", "one\n2\n3\nfour\n");
    project.harness("run -p Work --id a --dry-run", 3);
    project.write("my notes", "one\n2\n3\nFOUR\n");
    project.write("both.txt", "mine");
    let partly = project.harness("apply a", 1).suggested("--partly");
    let ran = project.sh(&partly).exits(1);
    (project, ran)
}

#[test]
fn a_refused_plan_is_applied_in_part_and_the_rest_is_set_aside() {
    let (project, ran) = refused_plan();
    ran.says("Applied:\n  - new.txt\nLeft both.txt; the run's version is ");
    assert_eq!(
        ["new.txt", "both.txt"].map(|name| project.read(name)),
        ["new", "mine"]
    );
    let again = project.harness("apply a --partly --json", 1).json();
    assert_eq!(
        (&again["files"], &again["left"]),
        (&json!(["new.txt"]), &json!(["both.txt", "my notes"]))
    );
    assert_eq!(
        project.read(&format!(
            "{}/after/both.txt",
            again["aside"].as_str().unwrap()
        )),
        "run"
    );
    project.harness("undo a", 1).says("my notes");
    assert!(!project.has("new.txt") && project.read("both.txt") == "mine");
    assert_eq!(project.read("my notes"), "one\n2\n3\nFOUR\n");
}

#[test]
#[ignore = "needs git"]
fn the_printed_command_merges_a_file_that_was_left() {
    let (project, ran) = refused_plan();
    project
        .sh(ran
            .out
            .lines()
            .find(|line| line.starts_with("  git merge-file"))
            .unwrap())
        .exits(0);
    assert_eq!(project.read("my notes"), "ONE\n2\n3\nFOUR\n");
}
