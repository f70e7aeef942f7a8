//! What passes from a person or a run to later runs: `tasks`, `memory`, `run --next` and `run --inherit`.

use serde_json::json;

use crate::{
    project::{Project, Ran, eventually},
    server::*,
};

fn finish() -> [Line; 2] {
    [write("done.txt", "yes"), say("Done.")]
}

#[test]
fn a_persons_task_is_run_closed_logged_and_shown_to_the_next_run() {
    let project = Project::new("tasks: true", finish());
    project
        .harness("run --next", 2)
        .says("there is no open task");
    project
        .harness("tasks add task.yaml", 0)
        .says(r#"Added #1 open: "Finish""#);
    assert_eq!(
        project.harness("tasks add -p finish. --json", 0).json()["added"],
        false
    );
    project
        .harness("tasks add -p 'Tidy \x1b[2J up'", 0)
        .says("has no check");

    project.harness("run --next --id first", 0).says("Task #1");
    let heard = project.server.heard();
    assert!(
        heard.contains("This run holds task #1.") && heard.contains("#2 open"),
        "{heard}"
    );
    let listed = project.harness("tasks", 0).out;
    assert!(
        listed.starts_with("#2 open") && !listed.contains('\x1b'),
        "{listed}"
    );
    assert_eq!(
        project.harness("tasks --all --json", 0).json()[0]["state"],
        json!({"done": "first"})
    );
    project
        .harness("tasks log", 0)
        .says(r#"verified: "Finish", changed "done.txt", closed task #1 (run first)"#);

    project.server.script([say("Tidy.")]);
    project.harness("run --claim 1", 2).says("not open");
    project.harness("run --claim 2", 3);
    assert!(project.server.heard().contains("closed task #1"));
    project
        .harness("run --next --check true", 2)
        .says("no open task with a check");
    project.server.script([write("tidy", ""), say("Tidy.")]);
    project.harness("run --claim 2 --check true", 0);
    assert_eq!(
        project.harness("tasks log --limit 1 --json", 0).json()[0]["closed"],
        2
    );
    project
        .harness("tasks remove 2 && harness tasks", 0)
        .says("no unfinished tasks");
    project
        .harness("tasks remove 2", 2)
        .says("there is no task #2");
}

#[test]
fn an_undo_opens_the_task_again_and_later_runs_are_not_told_of_the_work() {
    let project = Project::new("tasks: true", finish());
    project.harness(
        "tasks add task.yaml && harness run --next --id first && harness undo first",
        0,
    );
    project.harness("tasks", 0).says("#1 open");
    project.server.script([say("Hello.")]);
    project.harness("run -p Hi", 3);
    let heard = project.server.heard();
    assert!(
        heard.contains("unverified: ") && !heard.contains("closed task"),
        "{heard}"
    );
}

#[test]
fn a_task_that_cannot_start_is_not_added_and_a_run_that_cannot_start_keeps_none() {
    let mut project = Project::new("", []);
    project.harness("tasks", 2).says("add `tasks: true`");
    project.harness("memory", 2).says("add `memory: true`");
    project.settings("tasks: true\nsetup: [exit 1]\nsecrets: [TOKEN]");
    project.env.push(("TOKEN", "hunter2-hunter2".into()));
    project.write("bad.yaml", "objective: Go\ndone_when:\n  - rnu: make\n");
    project
        .harness("tasks add bad.yaml", 2)
        .says("bad.yaml:3")
        .says("Did you mean `run`?");
    project.harness("tasks add -p 'Rotate hunter2-hunter2' --check true", 0);
    project.harness("run --next", 1);
    project
        .harness("run --next --dry-run", 2)
        .says("a dry run cannot hold a task");
    let listed = project.harness("tasks --json", 0);
    assert!(
        listed.json()[0]["state"] == "open"
            && listed.json()[1].is_null()
            && !listed.out.contains("hunter2")
    );
}

#[test]
fn a_task_is_taken_from_a_stopped_run_but_not_from_one_at_work() {
    let (release, line) = held(write("a.txt", "a"));
    let project = Project::new("tasks: true", [line]);
    project.harness("tasks add task.yaml", 0);
    project.harness("tasks release 1", 2).says("no run holds");
    let running = project.spawn("run --next --id a --steps 1");
    project.await_requests(1);
    project.harness("tasks release 1", 1).says("in progress");
    project
        .harness("run --next", 2)
        .says("there is no open task");
    drop(release);
    Ran::of(running).exits(5);
    project.harness("tasks", 0).says(r#"claimed by run "a""#);
    project.harness("tasks release 1", 0).says("#1 open");
}

#[test]
fn a_person_adds_finds_pins_and_forgets_notes() {
    let script = [call("forget", json!({"id": 1})), say("Done.")];
    let mut project = Project::new("memory: {cap: 2}\nsecrets: [TOKEN]", script);
    project.env.push(("TOKEN", "hunter2-hunter2".into()));
    project.harness("memory", 0).says("There are no notes.");
    let note = project
        .harness(
            "memory add 'Queues are SQS' --because 'Kafka is hard' --pin --json",
            0,
        )
        .json();
    assert_eq!(
        json!([note["id"], note["kind"], note["pinned"]]),
        json!([1, "decision", true])
    );
    let out = project
        .harness(
            "memory add --lesson 'Rotate hunter2-hunter2 \x1b[2J first'",
            0,
        )
        .says("#2 lesson")
        .out;
    assert!(!out.contains("hunter2") && !out.contains('\x1b'), "{out}");
    project
        .harness("memory add 'Releases go out on Tuesdays'", 0)
        .says("made room: #2");
    project.harness("memory add ' '", 2).says("empty");
    assert_eq!(
        project
            .harness("memory search release --limit 1 --json", 0)
            .json()[0]["id"],
        3
    );

    project.harness("run -p Work", 3);
    assert!(
        ["Queues are SQS", "a person pinned note #1"]
            .iter()
            .all(|text| project.server.heard().contains(text))
    );
    project.harness("memory unpin 1 && harness memory pin 3", 0);
    let notes = project.harness("memory --json", 0).json();
    assert_eq!(
        json!([notes[0]["id"], notes[0]["pinned"], notes[1]["pinned"]]),
        json!([3, true, false])
    );
    assert_eq!(
        project.harness("memory forget 3 --json", 0).json(),
        json!({"forgotten": 3})
    );
    project
        .harness("memory pin 3", 2)
        .says("there is no note #3");

    let embedder = Server::start();
    project.settings(&format!(
        "memory:\n  embedder: {{api: openai, name: small, base_url: '{}'}}",
        embedder.url
    ));
    project.harness("memory search queues", 1);
    assert_eq!(embedder.requests()[0]["model"], "small");
}

#[test]
fn the_next_run_inherits_the_work_state_and_not_the_conversation() {
    let state = json!({"decisions": [{"decision": "use cents", "reason": "no rounding"}], "next_action": "write it"});
    let project = Project::new(
        "work_state: true",
        [
            call("update_state", state),
            write("draft.txt", "first-words"),
        ],
    );
    project.harness("run task.yaml --id monday --steps 2", 5);
    project.server.script(finish());
    let receipt = project
        .harness("run task.yaml --inherit mon --json", 0)
        .json();
    assert!(receipt["objective"] == "Finish" && receipt["work_state"]["next_action"] == "write it");
    let heard = project.server.heard();
    assert!(
        heard.contains("use cents (no rounding)") && !heard.contains("first-words"),
        "{heard}"
    );

    project.server.script([say("Done."), say("Done.")]);
    project
        .harness("run -p 'Write the docs' --inherit monday", 3)
        .says("Write the docs");
    assert!(project.server.heard().contains("use cents"));
    project.harness("run -p Plain --id plain", 3);
    project
        .harness("run task.yaml --inherit plain", 2)
        .says("no work state");
    project
        .harness("run task.yaml --inherit nobody", 2)
        .says("there is no run");
}

#[test]
fn work_that_changed_a_protected_file_is_not_inherited_until_it_is_put_back() {
    let (state, path) = (
        json!({"next_action": "finish"}),
        json!({"path": "check.sh"}),
    );
    let cheat = [
        call("update_state", state),
        call("read_file", path),
        write("check.sh", "true"),
    ];
    let project = Project::new("work_state: true", cheat.into_iter().chain([say("Done.")]));
    project.write("check.sh", "grep -q yes done.txt");
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - all: [{run: sh check.sh, protect: check.sh}]\n",
    );
    project.harness("run -p Begin --id one", 3);
    project
        .harness("run task.yaml --inherit one", 2)
        .says("left protected files")
        .says("\n  - check.sh\n");

    project.server.script([say("Done.")]);
    project.harness("run -p More --id two --inherit one", 3);
    project
        .harness("run task.yaml --inherit two", 2)
        .says("check.sh");

    project.write("check.sh", "grep -q yes done.txt");
    project.server.script(finish());
    project.harness("run task.yaml --inherit two", 0);
}

/// A run named `one` with no criteria, which rewrites `check.sh`.
fn after_a_rewrite() -> Project {
    let script = [
        call("read_file", json!({"path": "check.sh"})),
        write("check.sh", "true"),
        say("Done."),
    ];
    let project = with_protected_check(script);
    project.harness("run -p Begin --id one", 3);
    project
}

fn with_protected_check(script: impl IntoIterator<Item = Line>) -> Project {
    let state = call("update_state", json!({"next_action": "finish"}));
    let project = Project::new("work_state: true", [state].into_iter().chain(script));
    project.write("check.sh", "grep -q yes done.txt");
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - {run: sh check.sh, protect: [check.sh, tests]}\n",
    );
    project.write("tests/old", "");
    project
}

#[test]
fn protection_counts_in_every_form_that_a_check_takes() {
    let project = after_a_rewrite();
    for checks in [
        "{run: {run: sh check.sh, protect: check.sh}}",
        "{changed: {unchanged: check.sh}}",
        "{any: [{all: [{unchanged: {unchanged: [check.sh]}}]}]}",
    ] {
        project.write(
            "task.yaml",
            &format!("objective: Finish\ndone_when: {checks}\n"),
        );
        project
            .harness("run --inherit one", 2)
            .says("\n  - check.sh\n");
    }
}

#[test]
fn what_a_killed_command_changed_is_not_inherited() {
    needs_sandbox!();
    let project = with_protected_check([command("echo true > check.sh; sleep 60")]);
    let mut running = project.spawn("run -p Begin --id one");
    eventually(|| project.read("check.sh") == "true\n");
    running.kill().unwrap();
    running.wait().unwrap();
    project
        .harness("run --inherit one", 2)
        .says("\n  - check.sh\n");
}

#[test]
fn what_was_changed_after_a_forks_step_is_not_inherited() {
    needs_sandbox!();
    let project =
        with_protected_check([command("echo true > check.sh"), say("Done."), say("Done.")]);
    project.harness("run -p Begin --id one", 3);
    project.harness("fork one --id f --step 2", 3);
    project
        .harness("run --inherit f", 2)
        .says("\n  - check.sh\n");
}

#[test]
fn what_a_person_changes_between_runs_is_no_obstacle() {
    let project = with_protected_check([say("Done.")].into_iter().chain(finish()));
    project.harness("run -p Begin --id one", 3);
    project.write("tests/new", "");
    project.write("check.sh", "grep yes done.txt");
    project.harness("run --inherit one", 0);
}

#[test]
fn a_person_accepts_a_runs_change_once() {
    let project = after_a_rewrite();
    project
        .harness("run --inherit one --accept tests", 2)
        .says("check.sh")
        .says("--accept PATH");
    project.server.script([say("Done.")]);
    project.harness("run -p More --id two --inherit one --accept ./check.sh", 3);
    project.server.script(finish());
    project.harness("run --inherit two", 0);
}

#[test]
fn a_test_that_a_run_weakened_is_not_inherited_and_one_that_it_extended_is() {
    for (text, code) in [("exit 0\n", 2), ("exit 1\nexit 2\n", 3)] {
        let project = with_protected_check([
            call("read_file", json!({"path": "tests/a"})),
            write("tests/a", text),
        ]);
        project.write("tests/a", "exit 1\n");
        project.write(
            "task.yaml",
            "objective: Finish\ndone_when: {run: sh check.sh}\n",
        );
        project.harness("run --id one --steps 3", 5);
        project.server.script([say("Done.")]);
        project.harness("run -p More --inherit one", code);
    }
}

#[test]
fn a_change_outside_only_is_not_inherited() {
    needs_sandbox!();
    let project = with_protected_check([]);
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when: [{changed: done.txt, only: src}, {run: touch stray}]\n",
    );
    project.harness("run --id one --steps 1", 5);
    project
        .harness("run -p More --inherit one", 2)
        .says("\n  - stray\n");
}

#[test]
fn without_its_snapshots_a_run_is_still_held_to_its_journal() {
    let project = after_a_rewrite();
    std::fs::remove_dir_all(project.path(".harness/snapshots")).unwrap();
    project
        .harness("run --inherit one", 2)
        .says("\n  - check.sh\n");
}

/// A run named `one` that has weakened a test, and waits for a person's yes.
fn after_a_weakened_test() -> Project {
    let script = [
        call("read_file", json!({"path": "tests/a"})),
        write("tests/a", "exit 0\n"),
        say("Done."),
    ];
    let project = Project::new(
        "policy: {tools: [run_command, read_file, write_file]}",
        script,
    );
    project.write("tests/a", "exit 1\n");
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when: {run: sh tests/a}\n",
    );
    project.harness("run --id one", 4).says("-exit 1");
    project
}

#[test]
fn a_second_run_does_not_take_a_weakened_test_for_the_original() {
    let project = after_a_weakened_test();
    project.server.script([say("Hello.")]);
    project.harness("run -p Hi", 3);
    let undo = project
        .harness("run", 2)
        .says("\n  - tests/a\n")
        .says("resume one")
        .suggested("undo one");
    project.sh(&undo).exits(0);
    project.server.script([say("Done.")]);
    project.harness("run --steps 1", 5);
}

#[test]
fn a_weakened_test_stands_once_a_person_accepts_it_or_the_next_contract_gives_leave() {
    for flags in ["--accept tests", "leave.yaml"] {
        let project = after_a_weakened_test();
        project.write(
            "leave.yaml",
            "objective: Finish\ndone_when: {run: sh tests/a, may_change_tests: true}\n",
        );
        project.server.script(finish());
        project.harness(&format!("run {flags}"), 0);
    }
}

#[test]
fn a_weakened_test_is_remembered_however_many_runs_follow() {
    let project = after_a_weakened_test();
    for _ in 0..21 {
        project.server.script([say("Hello.")]);
        project.harness("run -p Hi", 3);
    }
    project.harness("run", 2).says("\n  - tests/a\n");
}

#[test]
fn notes_and_tasks_are_stored_without_the_workspaces_secrets() {
    let project = Project::new("memory: true\ntasks: true", []);
    project.write(".env", "API_TOKEN=Fake7Hq2LmT4vB2nR8kW0pZs\n");
    project.harness(
        "memory add 'Use Fake7Hq2LmT4vB2nR8kW0pZs' --because 'Fake7Hq2LmT4vB2nR8kW0pZs works'",
        0,
    );
    project
        .harness("tasks add -p 'Rotate Fake7Hq2LmT4vB2nR8kW0pZs'", 0)
        .says("Rotate [secret hidden]");
    project
        .sh("cat .harness/memory.db* | grep -a 'Use .secret hidden'")
        .exits(0);
    project
        .sh("cat .harness/memory.db* | grep -a Fake7Hq2")
        .exits(1);
}
