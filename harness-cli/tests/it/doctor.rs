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

/// What `doctor` finds for each check, in the contract's order.
fn findings(project: &Project, flags: &str, code: i32) -> Value {
    let found = project
        .harness(&format!("doctor --json {flags}"), code)
        .json();
    let checks = found["checks"].as_array().unwrap();
    checks.iter().map(|check| check["found"].clone()).collect()
}

fn task(checks: &str) -> String {
    format!("objective: Finish\ndone_when: {checks}\n")
}

#[test]
fn a_check_that_cannot_start_is_told_from_one_that_fails() {
    needs_sandbox!();
    let project = Project::new("", []);
    project.write(
        "configure",
        "echo 'configure: error: no zlib found'; exit 1",
    );
    let fine = "{run: 'false', rung: types}, {run: 'true'}, {review: Is it tidy?}";
    project.write("task.yaml", &task(&format!("[{fine}]")));
    assert_eq!(
        findings(&project, "--offline", 0),
        json!(["fails", "passes"])
    );

    for broken in [
        "true && no-such-runner",
        ".venv/bin/pytest",
        "sh configure",
        "cargo test",
    ] {
        project.write("task.yaml", &task(&format!("[{fine}, {{run: {broken}}}]")));
        assert_eq!(
            findings(&project, "--offline", 1),
            json!(["fails", "passes", "cannot_start"]),
            "{broken}"
        );
    }
    project.write("task.yaml", &task("{run: sh configure}"));
    project
        .harness("doctor --offline", 1)
        .says("CANNOT START")
        .says("no zlib found");
    project.write("task.yaml", &task("{run: sleep 60, timeout: 0.1s}"));
    assert_eq!(findings(&project, "--offline", 1), json!(["cannot_decide"]));
}

#[test]
fn each_check_runs_once_after_the_setup_and_leaves_nothing() {
    needs_sandbox!();
    let project = Project::new("setup: echo true > runner.sh", [say("OK")]);
    project.write(
        "task.yaml",
        &task("{run: 'echo x >> count; . ./runner.sh; test $(wc -l < count) = 1'}"),
    );
    assert_eq!(findings(&project, "", 0), json!(["passes"]));
    assert!(!project.has("count") && !project.has("runner.sh"));
    assert_eq!(project.temporary_files(), 0);
    assert_eq!(project.harness("runs --json", 0).json(), json!([]));
}

#[test]
fn the_hint_for_a_check_that_lacks_its_setup_works() {
    needs_sandbox!();
    let project = Project::new("setup: echo true > runner; chmod +x runner", []);
    project.write("task.yaml", &task("{run: ./runner}"));
    project
        .harness("doctor --offline", 1)
        .says("`harness setup`");
    project.harness("setup", 0);
    project.harness("doctor --offline", 0);
}

#[test]
fn a_setup_that_fails_is_named() {
    let project = Project::new("setup: 'echo no registry; false'", [say("OK")]);
    project
        .harness("doctor", 1)
        .says("setup    FAILED")
        .says("no registry");
}

#[test]
fn doctor_runs_no_unverified_code_with_more_rights_than_its_run_had() {
    let script = [
        write("build.sh", "touch $OUTSIDE/planted"),
        say("Done."),
        say("OK"),
    ];
    let settings = "sandbox: {enabled: false, env: OUTSIDE}\nsetup: sh build.sh || true";
    let mut project = Project::new(settings, script);
    project
        .env
        .push(("OUTSIDE", project.path("").display().to_string()));
    project.write("task.yaml", &task("{run: . ./build.sh}"));
    project.harness("run", 4);
    project
        .harness("doctor", 1)
        .says("code that an unverified run has left");
    assert!(!project.has("planted"));
}
