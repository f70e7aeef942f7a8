//! `eval`: settings files are compared, and the project stays as it was.

use rustix::process::Signal;
use serde_json::json;

use crate::{
    project::{Project, Ran, signal},
    server::*,
};

/// A project with a second settings file.
fn with_candidate(settings: &str, script: impl IntoIterator<Item = Line>) -> Project {
    let project = Project::new(settings, script);
    project.write(
        "new.yaml",
        &(project.read("harness.yaml") + "instructions: Write it down.\n"),
    );
    project
}

#[test]
fn each_trial_has_a_copy_of_its_own_and_leaves_nothing_behind() {
    let round = || {
        [
            call("remember", json!({"text": "Skip it"})),
            say("Done."),
            write("done.txt", "yes"),
            say("Done."),
        ]
    };
    let settings = "limits: {verifications: 1}\nmemory: true\ntasks: true\nsetup: [touch ready]";
    let project = with_candidate(settings, round().into_iter().chain(round()));
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when: {run: test -e ready && grep -q yes done.txt}\n",
    );
    project.harness(
        "memory add 'Finish on Tuesdays' && harness memory add 'Prices are cents'",
        0,
    );
    let notes = project.harness("memory", 0).out;

    let eval = "eval task.yaml -s harness.yaml -s new.yaml --trials 2 --log scores.jsonl";
    let report = project
        .harness(&format!("{eval} --pages .harness/pages --json"), 0)
        .says("trial 2: passed")
        .json();
    let arms: Vec<_> = report["arms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| [&it["arm"], &it["passed"]])
        .collect();
    assert_eq!(json!(arms), json!([["harness.yaml", 0], ["new.yaml", 2]]));
    let told = |at: usize, text: &str| project.server.requests()[at].to_string().contains(text);
    assert!(
        !told(0, "Write it down.") && told(2, "Write it down.") && told(0, "Finish on Tuesdays")
    );
    assert!(
        project
            .read(&format!(
                ".harness/pages/{}.html",
                report["scores"][1]["run"].as_str().unwrap()
            ))
            .contains("done.txt")
    );

    assert!(!project.has("done.txt") && !project.has("ready"));
    assert_eq!(project.temporary_files(), 0);
    assert_eq!(project.harness("memory", 0).out, notes);
    project
        .harness("runs && harness tasks log", 0)
        .says("There are no runs.")
        .says("The change log is empty.");
    project
        .harness(eval, 0)
        .says("| new.yaml | 2 of 2 |")
        .says("did better than harness.yaml: 1");
    assert_eq!(project.server.requests().len(), 8);
}

#[test]
fn the_logged_scores_of_a_file_that_was_edited_are_not_reused() {
    let project = with_candidate("limits: {verifications: 1}", (0..5).map(|_| say("Done.")));
    let eval = "eval task.yaml -s harness.yaml -s new.yaml --trials 1 --log scores.jsonl";
    project.harness(eval, 0);
    for (file, requests) in [("new.yaml", 3), ("task.yaml", 5)] {
        project.write(file, &(project.read(file) + "\n# Edited.\n"));
        project.harness(eval, 0).says("| new.yaml | 0 of 1 |");
        assert_eq!(project.server.requests().len(), requests, "{file}");
    }
}

#[test]
fn a_trial_runs_no_command_that_has_the_network_even_if_the_settings_allow_it() {
    needs_sandbox!();
    let settings = "limits: {verifications: 1}\nsandbox: {network: true}\npolicy: {commands: [cp]}";
    let script = || [command("cp answer done.txt"), say("Done.")];
    let project = with_candidate(settings, script().into_iter().chain(script()));
    project.write("answer", "yes");
    project
        .harness("eval task.yaml -s new.yaml --trials 1", 0)
        .says("trial 1: failed");
    assert!(
        project.server.heard().contains("this is a trial"),
        "{}",
        project.server.heard()
    );
    project.harness("run task.yaml --unattended", 0);
}

#[test]
fn a_mistake_in_any_file_is_found_before_the_first_trial() {
    let project = with_candidate("", []);
    project.write(
        "bad.yaml",
        &(project.read("harness.yaml") + "memory: {cap: 0}\n"),
    );
    project.write("mine.json", r#"{"mine": 1}"#);
    project.write("vague.yaml", "objective: Improve it\n");
    project.write("wrong.yaml", "objective: Go\ndone_when: {rnu: make}\n");
    for (args, problem) in [
        (
            "task.yaml -s harness.yaml -s bad.yaml",
            "bad.yaml:7: memory",
        ),
        ("task.yaml -s harness.yaml -s gone.yaml", "gone.yaml"),
        ("task.yaml -s new.yaml -s new.yaml", "named `new.yaml"),
        (
            "task.yaml vague.yaml -s new.yaml",
            "vague.yaml: it has no `done_when`",
        ),
        (
            "task.yaml -s new.yaml --pages pages",
            "later trials could read",
        ),
        (
            "task.yaml -s new.yaml --log mine.json",
            "not a log of scores",
        ),
        ("task.yaml wrong.yaml -s new.yaml", "wrong.yaml:2"),
    ] {
        project.harness(&format!("eval {args}"), 2).says(problem);
    }
    assert!(project.server.requests().is_empty() && project.read("mine.json") == r#"{"mine": 1}"#);
}

#[test]
fn an_interrupt_or_an_outage_scores_nothing_and_leaves_no_copy() {
    let (_release, line) = held(say("Done."));
    let project = with_candidate("", [line, Line::Refusal(401, "no such key")]);
    let eval = "eval task.yaml -s harness.yaml -s new.yaml --log scores.jsonl";
    let running = project.spawn(eval);
    project.await_requests(1);
    assert!(project.temporary_files() > 0);
    signal(&running, Signal::INT);
    Ran::of(running).exits(130);
    project.harness(eval, 1).says("authentication failed");
    assert!(project.temporary_files() == 0 && project.read("scores.jsonl").is_empty());
}

#[test]
fn a_dry_run_is_held_to_the_checks_of_the_rule_files() {
    let project = Project::new(
        "rules: {strict: true}\nmap: {file: MAP.md}",
        [write("done.txt", "yes"), say("Done.")],
    );
    project.write(
        "AGENTS.md",
        "---\ndone_when: [{name: it is formatted, run: 'false'}]\n---\nFormat it.\n",
    );
    project.write("MAP.md", "All is here.");
    project
        .harness("run task.yaml --dry-run --verifications 1", 5)
        .says("it is formatted");
    project.harness("prune --older-than 0s", 0);
}
