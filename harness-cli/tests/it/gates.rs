//! `gates:`, `reviewer:` and `trace.notify`.

use std::net::TcpListener;

use serde_json::json;

use crate::{
    project::{Project, Ran, eventually},
    server::*,
};

/// A tool that notes each post that it is called for.
const PUBLISH: &str = r#"tools:
  publish: {description: Publish, run: 'printf "%s\n" "$ARG_slug" >> published', args: {slug: A post}, risk: reversible}
"#;

fn publish(slug: &str) -> Line {
    call("publish", json!({"slug": slug}))
}

#[test]
#[ignore = "needs git"]
fn work_that_fails_its_check_is_not_committed_and_a_message_of_the_wrong_form_can_be_repaired() {
    let settings = "git: write\npolicy:\n  arguments: {git_commit: {message: '^#\\d+ '}}\n\
        gates:\n  - before: [git_commit, git_push]\n    check: {name: tidy, run: 'test -z \"$(grep ugly a.txt)\"'}";
    let commit = |message: &str| call("git_commit", json!({"message": message}));
    let script = [
        write("a.txt", "ugly"),
        commit("#1 Ugly"),
        write("a.txt", "neat"),
        commit("Neat"),
        commit("#1 Neat"),
    ];
    let mut project = Project::new(settings, script.into_iter().chain([say("Done.")]));
    let bot = [
        ("GIT_AUTHOR_NAME", "Bot"),
        ("GIT_COMMITTER_NAME", "Bot"),
        ("EMAIL", "bot@example.com"),
    ];
    project
        .env
        .extend(bot.map(|(name, value)| (name, value.into())));
    project.sh("git init -q").exits(0);
    project.harness("run -p Commit", 3);
    assert_eq!(
        project
            .sh("git log --format='%an: %s' && git show HEAD:a.txt")
            .out,
        "Bot: #1 Neat\nneat"
    );
    let heard = project.server.heard();
    assert!(
        heard.contains("Not run: `tidy` fails") && heard.contains("`message` must match"),
        "{heard}"
    );
}

#[test]
fn a_check_gets_arguments_as_variables_and_never_as_code() {
    needs_sandbox!();
    let gate = r#"gates: {before: publish, check: {run: 'grep -qxF -- "$ARG_slug" ready'}}"#;
    let odd = "it's \"$(echo x)\" `echo y`; true";
    let project = Project::new(
        &format!("{PUBLISH}{gate}"),
        [publish("a\"; true \""), publish(odd), say("Done.")],
    );
    project.write("ready", &format!("{odd}\n"));
    project.harness("run -p Publish", 3);
    assert_eq!(project.read("published"), format!("{odd}\n"));

    project.settings(&format!(
        "{PUBLISH}{}",
        gate.replace("ARG_slug", "ARG_SLUG")
            .replace("grep", "! grep")
    ));
    project.server.script([publish("b"), say("Done.")]);
    project.harness("run -p Publish", 3);
    assert!(
        project
            .server
            .heard()
            .contains("the call has no argument `SLUG`")
            && !project.read("published").ends_with("b\n")
    );
}

#[test]
fn a_check_gets_the_value_that_the_tool_gets_or_stays_shut() {
    needs_sandbox!();
    let tool = "tools:\n  t: {description: Do, run: touch ran, risk: reversible, args: {to: {default: live}}}";
    for (line, runs) in [
        ("test ${#ARG_to} = 4", true),
        ("test ${#ARG_to} -lt 3", false),
        ("test \"${ARG_to:-}\" != live", false),
        ("test -z \"${ARG_other%x}\"", false),
        ("test -z \"${ARG_other:-}\"", true),
    ] {
        let settings = format!("{tool}\ngates: {{before: t, check: {{run: '{line}'}}}}");
        let project = Project::new(&settings, [call("t", json!({})), say("Done.")]);
        project.harness("run -p Do", 3);
        assert_eq!(
            project.has("ran"),
            runs,
            "{line}: {}",
            project.server.heard()
        );
    }
}

#[test]
fn a_check_before_a_call_removes_no_report_that_is_part_of_the_work() {
    needs_sandbox!();
    let report = "<testsuite><testcase name='a'/></testsuite>";
    for (path, runs) in [("kept/r.xml", false), (".tox/r.xml", true)] {
        let gate =
            format!("gates: {{before: publish, check: {{run: cp made {path}, report: {path}}}}}");
        let project = Project::new(&format!("{PUBLISH}{gate}"), [publish("a"), say("Done.")]);
        ["made", path]
            .iter()
            .for_each(|name| project.write(name, report));
        project.harness("run -p Publish", 3);
        assert_eq!(
            (project.has("published"), &*project.read(path)),
            (runs, report)
        );
        assert_eq!(
            project
                .server
                .heard()
                .contains("put reports in a build folder"),
            !runs
        );
    }
}

#[test]
fn each_gate_that_asks_gets_its_own_answer() {
    let gates = "gates:\n  - {before: write_file, check: {approval: Legal agrees}}\n  \
        - {before: write_file, check: {approval: Sales agrees}}";
    for (second, is_written) in [("approve", true), ("reject", false)] {
        let project = Project::new(gates, [write("a.txt", "a"), say("Done.")]);
        project
            .harness("run -p Write --id a", 4)
            .says("Legal agrees")
            .says("To approve [1]");
        project
            .harness("approve a --reply yes", 2)
            .says("cannot take that answer");
        project
            .harness("approve a >/dev/null && harness resume a", 4)
            .says("Sales agrees");
        project.harness(&format!("{second} a --request 2 && harness resume a"), 3);
        assert_eq!(project.has("a.txt"), is_written);
    }
}

#[test]
fn an_edit_withdraws_a_gates_approval() {
    let settings = "policy: {ask: [{optional: a.txt}]}\ngates: [{before: write_file, check: {approval: Legal agrees}}]";
    let project = Project::new(settings, [write("a.txt", "a"), say("Done.")]);
    project
        .harness("run -p Write --id a", 4)
        .says("Legal agrees");
    project
        .harness("approve a >/dev/null && harness resume a", 4)
        .says("policy.ask");
    project.write("post.md", "Edited since.");
    project
        .harness("approve a --request 2 >/dev/null && harness resume a", 4)
        .says("Legal agrees");
    project.harness("approve a --request 3 && harness resume a", 3);
    assert!(project.has("a.txt"));
}

#[test]
fn a_draft_with_placeholders_is_not_published_and_a_published_page_is_checked_live() {
    needs_sandbox!();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = listener.local_addr().unwrap();
    serve(listener, |request| {
        match request["head"]
            .as_str()
            .unwrap()
            .starts_with("GET /posts/live ")
        {
            true => (200, "text/html", "<h1>live</h1>".into()),
            false => (404, "text/html", String::new()),
        }
    });
    let gates = format!(
        "gates:\n  - before: publish\n    check:\n      draft: posts/${{ARG_slug}}.md\n  - after: publish\n    check:\n      \
         page: http://{site}/posts/${{ARG_slug}}\n      contains: ${{ARG_slug}}\n      skip: [description, structured_data]"
    );
    let script = ["open", "l*", "lost", "live"]
        .map(publish)
        .into_iter()
        .chain([say("Done.")]);
    let project = Project::new(&format!("{PUBLISH}{gates}"), script);
    for (slug, text) in [
        ("open", "[TODO: my own test]"),
        ("lost", "Whole."),
        ("live", "Whole."),
    ] {
        project.write(&format!("posts/{slug}.md"), text);
    }
    project.harness("run -p Publish", 3);
    assert_eq!(project.read("published"), "lost\nlive\n");
    let heard = project.server.heard();
    for said in [
        "posts/open.md:1: [TODO",
        "must be a plain name",
        "posts/lost answers 404",
        "posts/live answers 200",
    ] {
        assert!(heard.contains(said), "no {said} in {heard}");
    }
}

#[test]
fn a_check_before_a_call_leaves_nothing_and_one_after_it_is_held_to_the_rules() {
    needs_sandbox!();
    let cases = [
        ("before", "echo new > made", true, "exit code 0"),
        ("before", "echo new > kept", false, "may change nothing"),
        ("after", "echo new > kept", true, "were taken back"),
    ];
    for (when, line, runs, said) in cases {
        let settings = format!(
            "{PUBLISH}policy: {{ask: kept}}\ngates: {{{when}: publish, check: {{run: '{line}'}}}}"
        );
        let project = Project::new(&settings, [publish("a"), say("Done.")]);
        project.write("kept", "old");
        project.harness("run -p Publish", 3);
        assert_eq!(
            (
                project.has("published"),
                project.has("made"),
                &*project.read("kept")
            ),
            (runs, false, "old")
        );
        assert!(
            project.server.heard().contains(said),
            "{}",
            project.server.heard()
        );
    }
}

#[test]
fn what_a_person_changes_during_a_check_stays() {
    needs_sandbox!();
    let gate = "gates: {before: write_file, check: {run: 'touch started; until grep -q mine notes; do sleep 0.1; done'}}";
    let project = Project::new(gate, [write("a.txt", "a"), say("Done.")]);
    project.write("notes", "old");
    let run = project.spawn("run -p Write --id a");
    eventually(|| project.has("started"));
    project.write("notes", "mine");
    Ran::of(run).exits(3);
    assert!(project.has("a.txt") && !project.has("started"));
    project.harness("undo a", 0);
    assert_eq!(project.read("notes"), "mine");
}

#[test]
fn a_gate_is_checked_before_a_person_is_asked_and_again_afterwards() {
    let gate = "policy: {ask: [{optional: a.txt}]}\ngates: {before: write_file, check: [{run: test -f one}, {run: test -f two}]}";
    let project = Project::new(gate, [write("a.txt", "a"), say("Done.")]);
    project.harness("run -p Write", 3);
    project.server.script([write("a.txt", "a"), say("Done.")]);
    project
        .sh("touch one two && harness run -p Write --id a")
        .exits(4);
    project.harness("approve a && rm two && harness resume a", 3);
    assert!(!project.has("a.txt") && project.server.heard().contains("test -f two"));
}

#[test]
fn a_wrong_gate_is_refused_before_the_run() {
    let project = Project::new("", []);
    for (gate, problem) in [
        (
            "{check: {run: make}}",
            "harness.yaml:7: gates[0]: a gate needs a tool",
        ),
        ("{before: write_file}", "missing field `check`"),
        (
            "{before: write_file, check: {rnu: make}}",
            "Did you mean `run`?",
        ),
        (
            "{before: write_file, check: make test}",
            "no kind of check `make test`",
        ),
        (
            "{before: wirte_file, check: {run: make}}",
            "Did you mean `write_file`?",
        ),
        ("{after: write_file, check: approval}", "only `before`"),
        (
            "{before: write_file, check: {forbid: '${ARG_path}'}}",
            "`forbid` cannot take",
        ),
        (
            "{after: write_file, check: {page: 'http://localhost${ARG_path}'}}",
            "could choose the host",
        ),
    ] {
        project.settings(&format!("gates:\n  - {gate}"));
        project.harness("run task.yaml", 2).says(problem);
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn the_reviewer_can_be_another_model_whose_key_is_masked() {
    let other = Server::start();
    other.script([say(
        &json!({"looked_for": "slips", "problems": [], "verdict": "accept"}).to_string(),
    )]);
    let reviewer = format!(
        "reviewer:\n  model: {{api: openai-chat, name: critic, base_url: '{}', api_key_env: K}}",
        other.url
    );
    let mut project = Project::new(
        &reviewer,
        [call("read_file", json!({"path": "notes"})), say("Done.")],
    );
    project.write(
        "task.yaml",
        "objective: Finish\ndone_when:\n  - all: [review]\n",
    );
    project.write("notes", "fox-in-the-yard");
    project
        .harness("run task.yaml", 2)
        .says("harness.yaml:7: reviewer.model:");
    project.env.push(("K", "fox-in-the-yard".into()));
    project
        .harness("run task.yaml --cost 1", 2)
        .says("reviewer.model: a money limit needs a price");
    project.harness("run task.yaml", 0);
    assert_eq!(
        (
            &other.requests()[0]["model"],
            project.server.requests().len()
        ),
        (&json!("critic"), 2)
    );
    assert!(project.server.heard().contains("[secret hidden]"));
}

#[test]
fn a_notifier_hears_of_alerts_and_of_a_stop_at_a_limit_before_the_command_ends() {
    let (inbox, script) = (tempfile::NamedTempFile::new().unwrap(), || {
        [write("a", "a"), write("b", "b")]
    });
    let settings =
        |line: &str| format!("limits: {{steps: 2}}\ntrace:\n  alerts: 0.5\n  notify: {line}");
    let mut project = Project::new(
        &settings(r#"sleep 2; echo "$ALERT_RUN in $PWD, $ALERT" >> "$INBOX""#),
        script(),
    );
    project
        .env
        .push(("INBOX", inbox.path().display().to_string()));
    project.harness("run -p Write --id a", 5);
    let heard = std::fs::read_to_string(&inbox).unwrap();
    assert!(
        heard.contains("a in /, run a has used 1 of its limit on steps, 2\n"),
        "{heard}"
    );
    assert!(
        heard.contains("run a has stopped: the limit on steps was reached\n"),
        "{heard}"
    );

    project.settings(&settings("exit 7"));
    project.server.script(script());
    project
        .harness("run -p Write", 5)
        .says("warning: trace.notify failed: exit status: 7");
}

#[test]
fn the_manuals_example_is_valid() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../docs/integrations.md"
    ))
    .unwrap();
    let project = Project::new(
        manual
            .split("```yaml\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
        [say("Hi.")],
    );
    project.write("scripts/publish.sh", "");
    project.harness("run -p Hello", 3);
    assert!(
        project.server.requests()[0]["tools"]
            .to_string()
            .contains("Publish a post")
    );
}
