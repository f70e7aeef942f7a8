//! A blocked model, an amended contract and a fresh start, as the command shows them.

use serde_json::json;

use crate::{
    project::Project,
    server::{Line, call, say, write},
};

/// A task whose check wants `yes` in a file, and needs no command.
fn project(script: impl IntoIterator<Item = Line>) -> Project {
    let project = Project::new("", script);
    project.write("done.txt", "");
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when: [{name: it is done, require: 'yes', in: done.txt}]\n",
    );
    project
}

fn says_okay() -> [Line; 2] {
    [
        call("read_file", json!({"path": "done.txt"})),
        write("done.txt", "okay\n"),
    ]
}

fn accept_okay(project: &Project) {
    project.write(
        "task.yaml",
        &project.read("task.yaml").replace("yes", "okay"),
    );
}

#[test]
fn a_blocked_run_keeps_its_work_shows_why_and_goes_on_under_an_amended_task() {
    let project = project(says_okay().into_iter().chain([
        say("Done."),
        say("The check is out of date."),
        say("Done."),
    ]));
    let blocked = project
        .harness("run", 5)
        .says("the model is blocked, and says: The check is out of date.");
    assert_eq!(project.read("done.txt"), "okay\n");

    accept_okay(&project);
    let amended = project
        .sh(&blocked.says("answer was not accepted").suggested("--amend"))
        .exits(0);
    amended.says("ada amended the contract; changed: `it is done`");
}

#[test]
fn an_answer_or_a_message_can_amend_the_task() {
    let escalate = || call("escalate", json!({"question": "Is `okay` enough?"}));
    let ways = [
        ["approve last --reply Yes --amend task.yaml", "resume last"],
        ["reject last", "send last Yes --amend task.yaml"],
    ];
    for [answer, go_on] in ways {
        let project =
            project(
                says_okay()
                    .into_iter()
                    .chain([escalate(), say("Done."), say("Done.")]),
            );
        project.harness("run", 4);
        accept_okay(&project);
        project.harness(answer, 0);
        project.harness(go_on, 0).says("ada amended the contract");
    }
}

#[test]
fn a_mistake_in_an_amendment_names_its_line() {
    let project = project([say("Done."), say("Done.")]);
    project.harness("run", 5);
    project.write("new.yaml", "objective: Finish\ndone_when:\n  - reveiw\n");
    project
        .harness("resume last --amend new.yaml", 2)
        .says("new.yaml:3")
        .says("Did you mean `review`?");
}

#[test]
fn a_run_cannot_rewrite_its_task_file() {
    let project = project([
        call("delete_file", json!({"path": "task.yaml"})),
        say("Done."),
        say("Done."),
    ]);
    let task = project.read("task.yaml");
    project.harness("run", 5).says("denied");
    assert_eq!(project.read("task.yaml"), task);
}

#[test]
fn a_fresh_start_shows_in_the_progress_and_the_receipt() {
    let project = project(says_okay().into_iter().chain(["Done."; 4].map(say)));
    project.write(
        "task.yaml",
        &(project.read("task.yaml") + "fresh_starts: 1\n"),
    );
    let ran = project.harness("run", 5);
    assert!(
        ran.err.contains("Starting afresh") && ran.out.contains("started afresh 1 time(s)"),
        "{ran:?}"
    );
}
