//! Starting, stopping and looking at runs.

use rustix::process::Signal;
use serde_json::json;

use crate::{
    project::{Project, Ran, eventually, signal},
    server::*,
};

fn finishing() -> [Line; 2] {
    [write("done.txt", "yes\n"), say("Done.")]
}

#[test]
fn a_model_alone_gets_file_tools_commands_and_the_inputs() {
    needs_sandbox!();
    let project = Project::new("", [command("echo yes > done.txt"), say("Done.")]);
    project.write("notes.txt", "the owl is grey\n");
    project.write(
        "task.yaml",
        &(project.read("task.yaml") + "inputs: notes.txt\n"),
    );
    let ran = project
        .harness("run task.yaml --json --unattended", 0)
        .says("→ run_command")
        .says("✓ passed: it is done");

    let first = &project.server.requests()[0];
    assert!(first["messages"].to_string().contains("the owl is grey"));
    for tool in
        "read_file list_files search edit_file apply_patch write_file delete_file run_command"
            .split(' ')
    {
        assert!(
            first["tools"]
                .as_array()
                .unwrap()
                .iter()
                .any(|offered| offered["function"]["name"] == tool),
            "{tool}"
        );
    }
    let receipt = ran.json();
    assert_eq!(
        (&receipt["status"], &receipt["answer"]),
        (&json!("verified"), &json!("Done."))
    );
    assert_eq!(
        (&receipt["changed"][0]["what"], &receipt["usage"]["cost"]),
        (&json!("done.txt"), &json!(0.009))
    );
    for key in [
        "run",
        "objective",
        "verified",
        "not_verified",
        "risks",
        "waiting_for",
    ] {
        assert!(!receipt[key].is_null(), "{key}");
    }
    assert_eq!(
        project
            .harness(&format!("show {} --json", receipt["run"]), 0)
            .json(),
        receipt
    );
}

#[test]
fn the_exit_code_is_the_status() {
    let project = Project::new(
        "limits: {verifications: 1}",
        [say("Hi."), say("Done."), Line::Refusal(401, "bad key")],
    );
    project
        .harness("run -p Greet", 3)
        .says("Status: unverified");
    project
        .harness("run -p Finish --check false", 5)
        .says("Status: stopped")
        .says("--verifications 2");
    project.harness("run task.yaml", 5).says("bad key");
    project.harness("run nothing.yaml", 2).says("nothing.yaml");
    project.harness("run 'fix the bug'", 2).says("--prompt");
    project
        .harness("run task.yaml --steps many", 2)
        .says("write a whole number");
    assert_eq!(
        project.harness("show zz --json", 2).json(),
        json!({"error": "there is no run `zz`"})
    );
}

#[test]
fn an_id_is_used_once_and_a_unique_start_of_it_serves() {
    let project = Project::new("", [say("One."), say("Two."), say("Three.")]);
    for id in ["fix", "fix-1", "other"] {
        project.harness(&format!("run -p Greet --id {id}"), 3);
    }
    project
        .harness("run -p Greet --id fix", 2)
        .says("already exists");
    project.harness("show o", 0).says("Three.");
    project.harness("show fix", 0).says("One.");
    project.harness("show fi", 2).says("2 runs start with `fi`");
    project.harness("show ''", 2);
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn runs_are_listed_by_status_and_pruned_by_age_unless_they_wait() {
    let project = Project::guarded([say("Hi."), write("done.txt", "yes")]);
    assert_eq!(project.harness("runs --json", 0).json(), json!([]));
    assert!(!project.has(".harness"));
    project.harness("run -p Greet --id old", 3);
    project.harness("run task.yaml --id open", 4);
    project
        .harness("runs", 0)
        .says("open  waiting")
        .says("old   unverified");
    let waiting = project.harness("runs --status waiting --json", 0).json();
    assert_eq!(
        (waiting[0]["run"].as_str(), waiting[0]["status"].as_str()),
        (Some("open"), Some("waiting"))
    );
    assert!(waiting.get(1).is_none());
    assert_eq!(
        project.harness("prune --json", 0).json()["pruned"],
        json!([])
    );
    assert_eq!(
        project.harness("prune --older-than 0s --json", 0).json()["pruned"],
        json!(["old"])
    );
    project.harness("show old", 2);
}

#[test]
fn a_signal_leaves_a_resumable_run() {
    needs_sandbox!();
    for (sent, code) in [
        (Signal::INT, Some(5)),
        (Signal::TERM, Some(5)),
        (Signal::KILL, None),
    ] {
        let (_release, line) = held(say("Never seen."));
        let project = Project::new("", [command("echo yes >> done.txt"), line, say("Done.")]);
        let child = project.spawn("run task.yaml --id a");
        project.await_requests(2);
        project.harness("resume a", 1).says("in progress");
        signal(&child, sent);
        assert_eq!(Ran::of(child).code, code);
        project.harness("resume a", 0);
        assert_eq!(project.read("done.txt"), "yes\n");
    }
}

#[test]
fn ctrl_c_during_a_command_does_not_run_it_twice() {
    needs_sandbox!();
    let project = Project::new(
        "",
        [command("echo yes >> done.txt; sleep 600"), say("Done.")],
    );
    let child = project.spawn("run task.yaml --id a");
    eventually(|| project.has("done.txt") && project.read("done.txt") == "yes\n");
    signal(&child, Signal::INT);
    let stopped = Ran::of(child).exits(5).says("cancelled");
    let resumed = project.sh(&stopped.suggested("resume"));
    assert!(matches!(resumed.code, Some(0 | 4)), "{resumed:?}");
    assert_eq!(project.read("done.txt"), "yes\n");
}

#[test]
fn a_limit_is_raised_by_a_flag_or_by_editing_the_settings() {
    let project = Project::new(
        "limits: {steps: 1}",
        [write("a", "a"), write("b", "b")]
            .into_iter()
            .chain(finishing()),
    );
    let stopped = project
        .harness("run task.yaml --id a", 5)
        .says("limit on steps");
    project.sh(&stopped.suggested("--steps 2")).exits(5);
    project.harness("resume a", 5).says("limits: 2 steps");
    assert_eq!(project.server.requests().len(), 2);
    project.settings("limits: {steps: 9}");
    project.harness("resume a", 0).says("limits: 9 steps");
}

#[test]
fn a_money_limit_stays_until_it_is_lifted_by_name() {
    let project = Project::new("limits: {cost: 0.001}", finishing());
    project
        .harness("run task.yaml --id file", 5)
        .says("limit on cost");
    project.settings("limits: {steps: 60}");
    project.harness("run task.yaml --id flag --cost 0.001", 5);
    for id in ["file", "flag"] {
        let receipt = project
            .harness(&format!("resume {id} --time 1h --json"), 5)
            .says("$0.001")
            .json();
        assert_eq!(receipt["limits"]["cost"], 0.001);
        project
            .harness(&format!("resume {id} --model unpriced"), 2)
            .says("price");
    }
    project.settings("limits:\n  cost:");
    project.harness("resume file", 5);
    assert!(project.server.requests().is_empty());
    project
        .harness("resume file --cost none", 0)
        .says("no money limit");
}

#[test]
fn total_limits_hold_over_the_turns_of_a_conversation() {
    let project = Project::new(
        "total_limits: {steps: 2}",
        [say("One."), say("Two."), say("Three.")],
    );
    project.harness("run -p Count --id a", 3);
    project.harness("send a 'Go on'", 3).says("Two.");
    assert!(project.server.heard().contains("One.") && project.server.heard().contains("Go on"));
    project.harness("send a 'And on'", 5).says("total_limits");
    project.settings("total_limits: {steps: 3}");
    project.harness("resume a", 3).says("Three.");
}

#[test]
fn another_process_steers_and_cancels_a_run() {
    let ((first, one), (second, two)) = (held(write("a", "a")), held(write("b", "b")));
    let project = Project::new("", [one, two]);
    let child = project.spawn("run task.yaml --id a");
    project.await_requests(1);
    project
        .harness("steer a 'Mind the owl'", 0)
        .says("next step");
    drop(first);
    project.await_requests(2);
    assert_eq!(project.server.heard().matches("Mind the owl").count(), 1);
    project.harness("cancel a", 0);
    drop(second);
    Ran::of(child).exits(5).says("cancelled");
    project.harness("cancel a", 2).says("nothing to cancel");
}

#[test]
fn a_fork_takes_another_model_and_instruction_and_keeps_them_when_resumed() {
    needs_sandbox!();
    let project = Project::new(
        "",
        [
            command("echo a >> log"),
            say("First."),
            write("b", "b"),
            say("Second."),
        ],
    );
    project.harness("run -p Work --id a --model big", 3);
    project
        .harness("show a --timeline", 0)
        .says("2  model   said: First.");
    project.harness("show a --step 2", 0).says("echo a >> log");
    project.harness("fork a --step 7", 2).says("1 to 2");
    let fork = project.harness(
        "fork a --step 2 --id b --model small --instructions 'Be brief' --steps 1 --json",
        5,
    );
    assert_eq!(fork.json()["usage"]["steps"], 1);
    project.harness("resume b --steps 5", 3).says("Second.");
    let models: Vec<_> = project
        .server
        .requests()
        .iter()
        .map(|request| request["model"].clone())
        .collect();
    assert_eq!(models, ["big", "big", "small", "small"]);
    assert!(
        project.server.heard().contains("Be brief") && !project.server.heard().contains("First.")
    );
    assert_eq!(project.read("log"), "a\n");
}

#[test]
fn replay_finds_what_the_settings_now_do_differently() {
    let project = Project::new("", finishing());
    project.harness("run task.yaml --id a", 0);
    project.harness("show a --journal > a.json && rm done.txt", 0);
    project.harness("replay a", 0).says("No difference");
    project.settings("instructions: Speak French");
    let found = project.harness("replay --journal a.json --json", 1).json();
    assert_eq!(found["difference"]["about"], "the instructions");
    assert!(project.server.requests().len() == 2 && !project.has("done.txt"));
}

#[test]
fn ask_gives_one_reply_and_runs_no_tool() {
    let cut = Line::Reply(json!({"content": "Par"}), "length");
    let project = Project::new(
        "",
        [
            write("a.txt", "a"),
            say("Paris."),
            cut,
            Line::Refusal(401, "bad key"),
        ],
    );
    let expected = json!({
        "text": "", "calls": [{"name": "write_file", "arguments": {"path": "a.txt", "content": "a"}}], "cut_off": false,
        "usage": {"input": 600, "cache_read": 400, "cache_write": 0, "output": 100}, "cost": 0.0045,
    });
    assert_eq!(
        project.harness("ask Write --tools --json", 0).json(),
        expected
    );
    assert_eq!(
        project.sh("echo Capital? | harness ask -").exits(0).out,
        "Paris.\n"
    );
    assert!(
        project.server.requests()[0]["tools"].is_array()
            && project.server.requests()[1]["tools"].is_null()
    );
    assert_eq!(
        project.harness("ask Capital? --json", 0).json()["cut_off"],
        true
    );
    project.harness("ask Capital?", 1).says("bad key");
    assert!(!project.has("a.txt") && !project.has(".harness"));
}

#[test]
fn nothing_from_a_model_or_a_tool_steers_the_terminal() {
    needs_sandbox!();
    let nasty = "a\x1b]0;x\x07\u{9b}2J\u{202e}\r\x7fz";
    let script = [
        call(nasty, json!({})),
        command(&format!("echo '{nasty}'; false")),
        write(nasty, nasty),
        say(nasty),
    ];
    let project = Project::new("", script.into_iter().chain([say(nasty)]));
    let views = [
        "show a",
        "show a --markdown",
        "show a --timeline",
        "show a --step 4",
        "show a --journal",
        "runs",
        "undo a",
        "ask Hi",
    ];
    let ran = project.harness(&format!("run -p '{nasty}' --id a"), 3);
    for ran in views
        .into_iter()
        .map(|args| project.harness(args, 0))
        .chain([ran])
    {
        assert!(
            !(ran.out + &ran.err).contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r', '\x7f'])
        );
    }
    assert_eq!(project.harness("show a --json", 0).json()["answer"], nasty);
}

#[test]
fn a_closed_pipe_changes_neither_the_run_nor_its_exit_code() {
    let project = Project::new("", finishing());
    for args in [
        "run task.yaml --id a",
        "show a --json",
        "show a --patch",
        "runs",
        "--help",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = project.command(&format!("exec harness {args}"));
        assert_eq!(
            command
                .stdout(closed.try_clone().unwrap())
                .stderr(closed)
                .status()
                .unwrap()
                .code(),
            Some(0)
        );
    }
}
