//! Approvals and answers from outside the process that asked.

use rustix::process::Signal;
use serde_json::json;

use crate::{
    project::{Project, Ran, eventually, signal},
    server::*,
};

#[test]
fn the_printed_commands_work_as_typed_whatever_the_id_and_folder() {
    for id in [r#"'it'\''s $(touch pwned) `x`'"#, "-a"] {
        let project = Project::guarded([write("done.txt", "yes\n"), say("Done.")]);
        project.sh("mkdir 'my app' && mv *.yaml 'my app'");
        let waiting = project
            .harness(&format!("-C 'my app' run task.yaml --id={id}"), 4)
            .says("+yes");
        project.sh(&waiting.suggested("resume")).exits(4);
        project
            .sh(&waiting.suggested("approve"))
            .exits(0)
            .says("ada");
        assert!(!project.has("my app/done.txt"));
        project.sh(&waiting.suggested("resume")).exits(0);
        assert!(project.has("my app/done.txt") && !project.has("pwned"));
    }
}

#[test]
fn an_answer_reaches_only_the_request_that_it_was_for() {
    let project = Project::guarded([write("a.txt", "a"), write("b.txt", "b")]);
    let approve = project
        .harness("run task.yaml --id a", 4)
        .suggested("approve");
    project.sh(&approve).exits(0);
    project.harness("reject a", 2).says("already answered");
    project.harness("resume a", 4);
    project
        .sh(&approve)
        .exits(2)
        .says("request 1 of run `a` is not open")
        .says("b.txt");
    // As when a script is run again.
    project
        .harness("approve a", 2)
        .says("nothing is recorded without --request")
        .says("b.txt")
        .says("--request 2");
    project.harness("resume a", 4);
    assert!(project.has("a.txt") && !project.has("b.txt"));
}

#[test]
fn a_person_rejects_with_a_reason_and_approves_with_other_arguments() {
    let project = Project::guarded([write("a.txt", "a"), write("done.txt", "no"), say("Done.")]);
    project.harness("run task.yaml --id a", 4);
    project.harness(
        "reject a --reason 'Wrong file' --by grace && harness resume a",
        4,
    );
    assert!(project.server.heard().contains("Wrong file"));
    project
        .harness("approve a --args '{path'", 2)
        .says("not JSON");
    project
        .harness("approve a", 2)
        .says("without --request")
        .says("--request 2");
    project
        .harness(r#"approve a --request 2 --args '{"pth": "x"}'"#, 2)
        .says("pth");
    project
        .harness("approve a --happened", 2)
        .says("--request 2");
    project.harness(r#"approve a --request 2 --args '{"path": "done.txt", "content": "yes"}' && harness resume a"#, 0);
    project
        .harness("show a --timeline", 0)
        .says("[1] grace")
        .says("[2] ada");
    project.harness("approve a", 2).says("waits for nothing");
}

#[test]
fn a_question_takes_a_reply() {
    let project = Project::new(
        "",
        [
            call("escalate", json!({"question": "Which one?"})),
            say("Done."),
        ],
    );
    project.write("task.yaml", "objective: Choose\nconstraints: [Ask first]\n");
    project
        .harness("run --id a", 4)
        .says("Which one?")
        .says("--reply");
    project.harness("approve a --reply 'The blue one' && harness resume a", 3);
    assert!(project.server.heard().contains("The blue one"));
}

#[test]
fn an_unknown_outcome_is_settled_only_in_so_many_words() {
    for (flag, code, log) in [("--happened", 3, "x\n"), ("--did-not-happen", 3, "x\nx\n")] {
        let slow = command("echo x >> log; test -e go || sleep 600");
        let project = Project::new("sandbox: {enabled: false}", [slow, say("Done.")]);
        project.harness("run -p Work --id a", 4);
        project.harness("approve a", 0);
        let child = project.spawn("resume a");
        eventually(|| project.has("log") && project.read("log") == "x\n");
        signal(&child, Signal::KILL);
        Ran::of(child);
        project.write("go", "");
        let waiting = project.harness("resume a --unattended", 4);
        project.harness("approve a", 2).says("--did-not-happen");
        project.harness("reject a", 2);
        project.sh(&waiting.suggested(flag)).exits(0);
        let resumed = project.sh("harness resume a");
        if resumed.code == Some(4) {
            project.sh(&resumed.suggested("approve")).exits(0);
        }
        project.harness("resume a", code);
        assert_eq!(project.read("log"), log);
    }
}

#[test]
fn an_unattended_run_denies_what_it_would_ask() {
    needs_sandbox!();
    let project = Project::guarded([
        write("a.txt", "a"),
        command("echo yes > done.txt"),
        say("Done."),
    ]);
    project.harness("run task.yaml --unattended", 0);
    assert!(!project.has("a.txt") && project.server.heard().contains("unattended"));
}

#[test]
fn a_reply_is_not_taken_for_the_rejection_of_a_review() {
    let project = Project::new("", [say("Done.")]);
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - approval: Does it read well?\n",
    );
    project.harness("run", 4);
    project
        .harness("approve last --reply 'looks good'", 2)
        .says("nothing was recorded")
        .says("To reject [1]");
    project.harness("approve last && harness resume last", 0);
}
