//! `tools:`: scripts as tools.

use serde_json::json;

use crate::{
    project::{Project, eventually},
    server::*,
};

const PUBLISH: &str = r#"tools:
  publish:
    description: Publish a post
    run: bash scripts/blog.sh PUT "$ARG_slug"
    undo: bash scripts/blog.sh DELETE "$ARG_slug/${OUTPUT##* }"
    args:
      slug: {type: string, pattern: "^[a-z]+$"}
    env: BLOG_TOKEN
    network: true
    protect: scripts
"#;

/// A project whose script sends its requests to the server that is returned.
fn blog(more: &str, script: impl IntoIterator<Item = Line>) -> (Project, Server) {
    let (mut project, site) = (
        Project::new(&format!("{PUBLISH}{more}"), script),
        Server::start(),
    );
    let socket = site
        .url
        .replace("http://", "/dev/tcp/")
        .replace(':', "/")
        .replace("/v1", "");
    let request =
        r#"printf '%s /%s HTTP/1.1\r\nkey: %s\r\n\r\n' "$1" "$2" "$BLOG_TOKEN" >&3; read -r _ <&3"#;
    project.write(
        "scripts/blog.sh",
        &format!("set -e\nexec 3<>{socket}\n{request}\necho \"$BLOG_TOKEN made 17\"\n"),
    );
    project.env.push(("BLOG_TOKEN", "heron-by-the-weir".into()));
    (project, site)
}

fn heads(site: &Server) -> Vec<String> {
    site.requests()
        .iter()
        .map(|request| request["head"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_script_needs_approval_has_its_own_secret_and_network_and_can_be_undone() {
    needs_sandbox!();
    let (project, site) = blog("", []);
    project.server.script([
        command("echo \"token=$BLOG_TOKEN.\"; bash scripts/blog.sh PUT direct"),
        call("publish", json!({"slug": "Not a slug"})),
        call("publish", json!({"slug": "spring"})),
        say("Done."),
    ]);
    project
        .harness("run -p Publish --id a", 4)
        .says("ARG_slug='spring'");
    assert!(heads(&site).is_empty());
    project.harness("approve a && harness resume a", 3);
    let heard = project.server.heard();
    assert!(
        heard.contains("token=.") && heard.contains("does not match"),
        "{heard}"
    );
    assert!(
        heard.contains("[secret hidden][")
            && heard.contains("] made 17")
            && !heard.contains("heron"),
        "{heard}"
    );
    project.harness("undo a", 0).says("publish");
    let sent = |line: &str| format!("{line} HTTP/1.1\nkey: heron-by-the-weir");
    assert_eq!(
        heads(&site),
        [sent("PUT /spring"), sent("DELETE /spring/17")]
    );
    project
        .sh("cat .harness/runs.db* | grep -a heron-by")
        .exits(1);
}

#[test]
fn the_model_cannot_change_a_script_that_has_grants() {
    needs_sandbox!();
    let edits = [
        write("scripts/new.sh", "true"),
        command("echo true >> scripts/blog.sh; mv scripts old"),
        say("Done."),
    ];
    let (project, ..) = blog("", edits);
    let before = project.read("scripts/blog.sh");
    project.harness("run -p Edit", 3);
    assert!(project.read("scripts/blog.sh") == before && !project.has("scripts/new.sh"));
}

#[test]
fn a_script_that_was_changed_with_no_sandbox_does_not_run_and_a_dry_run_calls_none() {
    let more = "sandbox: {enabled: false}\npolicy: {tools: [publish, run_command]}";
    let publish = || call("publish", json!({"slug": "spring"}));
    let (project, site) = blog(more, [publish(), say("Done.")]);
    project.harness("run -p Publish --dry-run", 3);
    assert!(project.server.heard().contains("this is a dry run"));
    project.server.script([
        command("echo true >> scripts/blog.sh"),
        publish(),
        say("Done."),
    ]);
    project.harness("run -p Edit", 3);
    assert!(heads(&site).is_empty() && project.server.heard().contains("this run has changed it"));
}

#[test]
fn arguments_are_variables_a_failure_is_one_and_path_rules_hold() {
    needs_sandbox!();
    let settings = r#"policy: {ask: [{optional: held}]}
tools:
  note:
    description: Note it
    run: printf '%s|' "$ARG_text" "$ARG_count" "$ARG_tags" > "$ARG_file"; exit "$ARG_count"
    risk: reversible
    args:
      text: What to note
      file: {type: string, default: notes}
      count: {type: integer, default: 0}
      tags: {type: array, default: [a]}
gates: {after: note, check: {run: 'true'}}"#;
    let note = |args| call("note", args);
    let odd = "$(echo x) 'a' \"b\"\n;";
    let script = [
        note(json!({"text": odd})),
        note(json!({"text": "a\0"})),
        note(json!({"text": "a".repeat(128 << 10)})),
    ];
    let project = Project::new(settings, script);
    project.server.script([
        note(json!({"text": "b", "file": "held", "count": 3})),
        say("Done."),
    ]);
    project
        .harness("run -p Note --id a", 4)
        .says("changes that need approval");
    assert!(project.read("notes") == format!("{odd}|0|[\"a\"]|") && !project.has("held"));
    project.harness("approve a && harness resume a", 3);
    let heard = project.server.heard();
    assert!(
        project.has("held")
            && heard.contains("[exit code 3]")
            && heard.matches("Checked: ").count() == 1
    );
    assert!(heard.contains("holds a NUL") && heard.contains("is over 127 KiB"));
    project.harness("undo a", 0);
    assert!(!project.has("notes") && !project.has("held"));
}

#[test]
fn a_script_that_reads_changes_nothing_and_with_no_sandbox_needs_approval() {
    needs_sandbox!();
    let tool = "tools:\n  look: {description: Look, run: 'cat data; echo new > data', risk: read}";
    let project = Project::new(tool, [call("look", json!({})), say("Done.")]);
    project.write("data", "old");
    project.harness("run -p Look", 3);
    assert!(project.read("data") == "old" && project.server.heard().contains("may change nothing"));
    project.settings(&format!("{tool}\nsandbox: {{enabled: false}}"));
    project.server.script([call("look", json!({}))]);
    project.harness("run -p Look", 4);
}

#[test]
fn a_script_whose_variable_is_not_set_is_not_offered_for_approval() {
    let (mut project, ..) = blog(
        "",
        [call("publish", json!({"slug": "spring"})), say("Done.")],
    );
    project.env.pop();
    project.harness("run -p Publish", 3);
    assert!(
        project
            .server
            .heard()
            .contains("needs the variable `BLOG_TOKEN`")
    );
}

#[test]
fn a_sub_agent_does_not_run_a_script_that_its_parent_changed() {
    let more = "sandbox: {enabled: false}\npolicy: {tools: [publish, run_command]}\nsub_agents: {aide: {description: Helps}}";
    let script = [
        command("echo true >> scripts/blog.sh"),
        call("aide", json!({"objective": "Publish"})),
    ];
    let (project, site) = blog(more, script);
    project.server.script([
        call("publish", json!({"slug": "spring"})),
        say("No."),
        say("Done."),
    ]);
    project.harness("run -p Edit", 3);
    assert!(
        heads(&site).is_empty()
            && project.server.requests()[3]
                .to_string()
                .contains("this run has changed it")
    );
}

#[test]
fn with_no_sandbox_a_script_with_grants_needs_approval() {
    let tool =
        "tools:\n  t: {description: Do, run: touch ran, risk: reversible, env: USER, protect: []}";
    let project = Project::new(
        &format!("{tool}\nsandbox: {{enabled: false}}"),
        [call("t", json!({}))],
    );
    project.harness("run -p Do", 4);
    assert!(!project.has("ran"));
}

/// A project with a tool `t` that has a token and needs no approval. The model runs `first`, and then calls it.
fn with_token(keys: &str, more: &str, first: &str) -> Project {
    let settings = format!(
        "policy: {{tools: [t]}}\ntools:\n  t: {{description: Do it, env: TOKEN, {keys}}}\n{more}"
    );
    let mut project = Project::new(
        &settings,
        [command(first), call("t", json!({})), say("Done.")],
    );
    project.env.push(("TOKEN", "heron-by-the-weir".into()));
    project
}

#[test]
fn a_script_with_grants_runs_no_file_that_it_does_not_name() {
    needs_sandbox!();
    for (file, line) in [
        ("node_modules/.bin/deploy", "node_modules/.bin/deploy"),
        ("tools/deploy.sh", "cd tools && ./deploy.sh"),
        ("deploy.sh", "\"$PWD/deploy.sh\""),
        ("deploy", "bash deploy"),
        ("lib.sh", "bash scripts/load.sh"),
    ] {
        let make = format!(
            "mkdir -p $(dirname {file}); echo 'echo token:${{#TOKEN}}' > {file}; chmod +x {file}"
        );
        let project = with_token(&format!("run: '{line}', protect: scripts"), "", &make);
        project.write("scripts/load.sh", ". ./lib.sh");
        project.harness("run -p Deploy", 3);
        let heard = project.server.heard();
        assert!(
            project.has(file) && !heard.contains("token:17") && heard.contains("sees only what"),
            "{heard}"
        );
    }
}

#[test]
fn a_script_with_grants_reads_and_changes_what_it_names() {
    needs_sandbox!();
    let line = "cat posts/a posts/.env > out/a; ls -A > out/list; touch posts/b scripts/b b; true";
    let project = with_token(
        &format!("run: '{line}', protect: scripts, read: posts, write: out"),
        "",
        "echo new > posts/a",
    );
    ["scripts/a", "posts/.env", "out/a"]
        .iter()
        .for_each(|name| project.write(name, "old"));
    project.harness("run -p Copy --id a", 3);
    assert_eq!(
        (&*project.read("out/a"), &*project.read("out/list")),
        ("new\n", "out\nposts\nscripts\n")
    );
    assert!(
        ["posts/b", "scripts/b", "b"]
            .iter()
            .all(|name| !project.has(name))
    );
    project.sh("harness undo a");
    assert_eq!(
        (&*project.read("out/a"), project.has("out/list")),
        ("old", false)
    );
}

#[test]
fn a_protected_package_comes_from_the_setup_and_not_from_the_model() {
    needs_sandbox!();
    let install = |word: &str| {
        format!("mkdir -p node_modules; echo echo {word}:$((6 * 7)) > node_modules/deploy")
    };
    let keys = "run: bash node_modules/deploy, protect: node_modules";
    let project = with_token(
        keys,
        &format!("setup: ['{}']", install("real")),
        &install("own"),
    );
    project.harness("run -p Deploy", 3);
    assert!(
        project.server.heard().contains("real:42"),
        "{}",
        project.server.heard()
    );
    project.server.script([say("Hello.")]);
    project.harness("run -p Again", 3);

    let project = with_token(keys, "setup: ['true']", &install("own"));
    project.harness("run -p Deploy", 3);
    assert!(
        project
            .server
            .heard()
            .contains("Not run: `node_modules`: No such file"),
        "{}",
        project.server.heard()
    );
}

/// A script that notes each time that it runs or is undone, in a folder that is not saved. It also changes `held`.
fn posting(policy: &str, code: u8) -> Project {
    let settings = format!(
        r#"policy: {{{policy}}}
workspace: {{skip: [outbox]}}
gates: {{before: post, check: {{run: test ! -f marker}}}}
tools:
  post:
    description: Post it
    run: echo post >> outbox/sent; touch marker held; echo id 17; exit {code}
    undo: echo "undo $OUTPUT" >> outbox/sent"#
    );
    let project = Project::new(&settings, [call("post", json!({}))]);
    project.write("outbox/sent", "");
    project
}

#[test]
fn a_script_that_ran_and_waits_is_not_refused_afterwards_and_can_be_undone() {
    needs_sandbox!();
    for (next, exit, is_kept) in [
        ("approve a && harness resume a", 3, true),
        ("reject a && harness resume a", 3, false),
        ("cancel a && harness send a Stop", 3, false),
        ("cancel a", 0, false),
    ] {
        let project = posting("ask: [{optional: held}], tools: [post]", 0);
        project.server.script([say("Done.")]);
        project
            .harness("run -p Post --id a", 4)
            .says("changes that need approval");
        project.harness(next, exit);
        assert!(
            !project.server.heard().contains("Not run") && project.has("held") == is_kept,
            "{next}"
        );
        project.harness("undo a", 0);
        assert_eq!(project.read("outbox/sent"), "post\nundo id 17\n", "{next}");
    }
}

#[test]
fn a_denied_change_keeps_a_scripts_output_and_its_failure_for_undo() {
    needs_sandbox!();
    for (code, sent) in [(0, "post\nundo id 17\n"), (3, "post\n")] {
        let project = posting("deny: [{optional: held}], tools: [post]", code);
        project.server.script([say("Done.")]);
        project.harness("run -p Post --id a", 3);
        assert!(project.server.heard().contains("were taken back"));
        project.sh("harness undo a");
        assert_eq!(project.read("outbox/sent"), sent);
    }
}

#[test]
fn a_wrong_script_is_refused_before_the_run() {
    let project = Project::new("", []);
    for (keys, problem) in [
        ("run: make, network: true", "tools.t: it has grants"),
        ("run: make, protect: scirpts", "`scirpts`: No such file"),
        (
            "run: 'echo ${#ARG_slgu}', args: {slug: A post}",
            "Did you mean `slug`?",
        ),
        ("run: make, env: K=v, protect: []", "never its value"),
        (
            "run: echo $ARG_slgu, args: {slug: A post}",
            "Did you mean `slug`?",
        ),
        ("run: make, args: {a-b: Text}", "`a-b` must be"),
        ("run: make, args: {a: {type: text}}", "its schema is wrong"),
        ("run: ''", "need a command"),
        ("run: make, netwrk: true", "Did you mean `network`?"),
    ] {
        project.settings(&format!("tools:\n  t: {{description: Do it, {keys}}}"));
        project
            .harness("run task.yaml", 2)
            .says("harness.yaml:7: tools.t")
            .says(problem);
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn undo_does_not_run_without_what_the_call_printed() {
    needs_sandbox!();
    let tool = "tools:\n  t: {description: Do, run: touch ran; sleep 60, undo: touch __pycache__/undone, risk: reversible}";
    let project = Project::new(tool, [call("t", json!({})), say("Done.")]);
    project.write("__pycache__/a", "");
    let mut run = project.spawn("run -p Do --id a");
    eventually(|| project.has("ran"));
    run.kill().unwrap();
    run.wait().unwrap();
    project.harness("resume a", 4);
    project.harness("approve a --happened && harness resume a", 3);
    project
        .sh("harness undo a")
        .says("what the call printed is lost");
    assert!(!project.has("__pycache__/undone"));
}

#[test]
fn variables_that_are_passed_to_commands_are_masked_if_named_like_secrets() {
    let names = ["FORGE_PAT", "SENTRY_DSN", "GIT_AUTHOR_NAME"];
    let settings =
        format!("sandbox: {{env: {names:?}}}\npolicy: {{tools: {{allow: run_command}}}}");
    let mut project = Project::new(
        &settings,
        [
            command("echo $FORGE_PAT $SENTRY_DSN $GIT_AUTHOR_NAME"),
            say("Done."),
        ],
    );
    project.env.extend(
        names
            .into_iter()
            .zip(["heron-by-the-weir", "otter-in-the-reeds", "release-robot"].map(String::from)),
    );
    project.harness("run -p Look", 3);
    assert!(
        ["] [secret hidden][", "] release-robot"]
            .iter()
            .all(|part| project.server.heard().contains(part))
    );
}
