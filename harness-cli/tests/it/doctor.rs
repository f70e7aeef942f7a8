//! `doctor`.

use serde_json::{Value, json};

use crate::{project::Project, server::*};

/// The level, the questions whose answer is no, and the parts that failed. A machine may have no sandbox.
fn checked(project: &Project, flags: &str) -> Value {
    let found = project.sh(&format!("harness doctor --json {flags}")).json();
    let failing = |list: &str, holds: &str, name: &str| -> Vec<Value> {
        found[list]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it[holds] == false)
            .map(|it| it[name].clone())
            .collect()
    };
    assert_eq!(found["checklist"].as_array().unwrap().len(), 11);
    json!([
        found["level"],
        failing("checklist", "yes", "question"),
        failing("parts", "ok", "part")
    ])
}

#[test]
fn the_level_follows_the_settings_and_the_contract() {
    needs_sandbox!();
    let project = Project::new("", []);
    project.write(
        "vague.yaml",
        "objective: Finish\ndone_when: it looks good\n",
    );
    for (settings, task, expected) in [
        ("", "", json!([1, ["decisions"], []])),
        ("work_state: true", "", json!([3, [], []])),
        ("memory: true", "vague.yaml", json!([1, ["evidence"], []])),
        (
            "memory: true\nmap: false\nrules: false",
            "",
            json!([0, ["context", "learning"], []]),
        ),
        (
            "memory: true\nlimits: {steps: none}",
            "",
            json!([1, ["bounds"], []]),
        ),
        (
            "memory: true\ngit: write\npolicy: {tools: [git_*]}",
            "",
            json!([2, ["permissions", "undo"], []]),
        ),
    ] {
        project.settings(settings);
        assert_eq!(
            checked(&project, &format!("--offline {task}")),
            expected,
            "{settings}"
        );
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn each_broken_part_is_named_and_the_rest_is_still_judged() {
    needs_sandbox!();
    let project = Project::new(
        "work_state: true",
        [say("OK"), Line::Refusal(401, "a wrong key")],
    );
    let ran = project
        .harness("doctor", 0)
        .says("Level 3")
        .says("scripted answered");
    println!("{}", ran.out);
    project.settings("work_state: true\nmcp:\n  desk: {command: 'false'}");
    project.write(".harness/runs.db", &"not a database".repeat(100));
    assert_eq!(
        checked(&project, ""),
        json!([
            2,
            ["resume", "trace", "learning"],
            ["model", "mcp", "store"]
        ])
    );
    project.harness("doctor --offline", 1).says("desk");
}
