//! Each hint is followed to the letter, and must get the run going.

use serde_json::json;

use crate::{project::Project, server::*};

fn look() -> Line {
    call("list_files", json!({}))
}

#[test]
fn a_higher_limit_is_high_enough_however_low_the_first_was() {
    for flags in [
        "--tokens 10",
        "--cost 0.000001",
        "--steps 0",
        "--steps 0 --tokens 1 --cost 0.000001",
    ] {
        let project = Project::new("", [say("Hi.")]);
        let stopped = project.harness(&format!("run -p Hi {flags}"), 5);
        project.sh(&stopped.suggested("resume")).exits(3);
    }
}

#[test]
fn a_higher_limit_is_above_what_was_spent() {
    let looks = (0..4).map(|n| call("search", json!({"pattern": n.to_string()})));
    let project = Project::new("", looks.chain([say("Done.")]));
    project.harness("run -p Look --steps 4", 5);
    let stopped = project.harness("resume last --steps 1", 5);
    project.sh(&stopped.suggested("--steps 8")).exits(3);
}

#[test]
fn a_limit_on_all_turns_is_named_with_its_new_value() {
    let project = Project::new("total_limits: {steps: 1}", [look(), say("Done.")]);
    let stopped = project
        .harness("run -p Look", 5)
        .says("set `steps: 2` under `total_limits`");
    project.settings("total_limits: {steps: 2}");
    project.sh(&stopped.suggested("resume")).exits(3);
}

#[test]
fn a_blocked_run_is_amended_from_its_own_task_file() {
    let blocked = || [say("Done."), say("It cannot be done.")];
    let project = Project::new("", blocked());
    project.write(
        "tasks/my other.yaml",
        "objective: Other\ndone_when: {run: 'false'}\n",
    );
    let stopped = project.harness("run 'tasks/my other.yaml'", 5);
    project.write(
        "tasks/my other.yaml",
        "objective: Other\ndone_when: {run: 'true'}\n",
    );
    project.server.script([say("Done.")]);
    project
        .sh(&stopped.suggested("--amend"))
        .says("Objective: Other")
        .says("amended the contract");

    let project = Project::new("", blocked());
    let stopped = project.harness("run -p Other --check false", 5);
    assert!(stopped.suggested("--amend").ends_with("YOUR-TASK.yaml"));
}

#[test]
fn a_run_that_loops_is_told_what_else_to_try() {
    let project = Project::new("", (0..5).map(|_| look()).chain([say("Done.")]));
    let stopped = project.harness("run -p Look", 5).says("kept repeating");
    project.sh(&stopped.suggested("send")).exits(3);
}

#[test]
fn a_finished_run_that_is_in_the_way_is_sent_a_message() {
    let script = [write("build.sh", "true"), say("Done."), say("It is fine.")];
    let project = Project::new("sandbox: {enabled: false}", script);
    project.harness("run -p Work", 3);
    let refused = project.harness("run", 2);
    project.sh(&refused.suggested("send")).says("It is fine.");
}

#[test]
fn settings_with_no_model_are_not_told_to_run_init() {
    let project = Project::empty();
    project.harness("run -p Hi", 2).says("`harness init`");
    project.write("harness.yaml", "limits: {steps: 5}\n");
    project
        .harness("run -p Hi", 2)
        .says("add a line such as `model: ");
}
