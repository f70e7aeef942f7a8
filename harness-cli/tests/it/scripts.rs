//! `tools:`: scripts as tools.

use serde_json::json;

use crate::{project::Project, server::*};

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
    let (mut project, site) = (Project::new(&format!("{PUBLISH}{more}"), script), Server::start());
    let socket = site.url.replace("http://", "/dev/tcp/").replace(':', "/").replace("/v1", "");
    let request = r#"printf '%s /%s HTTP/1.1\r\nkey: %s\r\n\r\n' "$1" "$2" "$BLOG_TOKEN" >&3; read -r _ <&3"#;
    project.write("scripts/blog.sh", &format!("set -e\nexec 3<>{socket}\n{request}\necho \"$BLOG_TOKEN made 17\"\n"));
    project.env.push(("BLOG_TOKEN", "heron-by-the-weir".into()));
    (project, site)
}

fn heads(site: &Server) -> Vec<String> {
    site.requests().iter().map(|request| request["head"].as_str().unwrap().into()).collect()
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
    project.harness("run -p Publish --id a", 4).says("ARG_slug='spring'");
    assert!(heads(&site).is_empty());
    project.harness("approve a && harness resume a", 3);
    let heard = project.server.heard();
    assert!(heard.contains("token=.") && heard.contains("does not match"), "{heard}");
    assert!(heard.contains("[secret hidden] made 17") && !heard.contains("heron"), "{heard}");
    project.harness("undo a", 0).says("publish");
    let sent = |line: &str| format!("{line} HTTP/1.1\nkey: heron-by-the-weir");
    assert_eq!(heads(&site), [sent("PUT /spring"), sent("DELETE /spring/17")]);
    project.sh("cat .harness/runs.db* | grep -a heron-by").exits(1);
}

#[test]
fn the_model_cannot_change_a_script_that_has_grants() {
    needs_sandbox!();
    let edits =
        [write("scripts/new.sh", "true"), command("echo true >> scripts/blog.sh; mv scripts old"), say("Done.")];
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
    project.server.script([command("echo true >> scripts/blog.sh"), publish(), say("Done.")]);
    project.harness("run -p Edit", 3);
    assert!(heads(&site).is_empty() && project.server.heard().contains("this run has changed it"));
}

#[test]
fn arguments_are_variables_a_failure_is_one_and_path_rules_hold() {
    needs_sandbox!();
    let settings = r#"policy: {ask: held}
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
    let script =
        [note(json!({"text": odd})), note(json!({"text": "a\0"})), note(json!({"text": "a".repeat(128 << 10)}))];
    let project = Project::new(settings, script);
    project.server.script([note(json!({"text": "b", "file": "held", "count": 3})), say("Done.")]);
    project.harness("run -p Note --id a", 4).says("changes that need approval");
    assert!(project.read("notes") == format!("{odd}|0|[\"a\"]|") && !project.has("held"));
    project.harness("approve a && harness resume a", 3);
    let heard = project.server.heard();
    assert!(project.has("held") && heard.contains("[exit code 3]") && heard.matches("Checked: ").count() == 1);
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
    let (mut project, ..) = blog("", [call("publish", json!({"slug": "spring"})), say("Done.")]);
    project.env.pop();
    project.harness("run -p Publish", 3);
    assert!(project.server.heard().contains("needs the variable `BLOG_TOKEN`"));
}

#[test]
fn an_installed_package_needs_no_protection() {
    let tool = "tools:\n  t: {description: Do it, run: python3 .venv/lib/tool.py, network: true, protect: []}";
    let project = Project::new(tool, [say("Hello.")]);
    project.write(".venv/pyvenv.cfg", "");
    project.write(".venv/lib/tool.py", "");
    project.harness("run -p Hello", 3);
}

#[test]
fn a_wrong_script_is_refused_before_the_run() {
    let project = Project::new("", []);
    project.write("scripts/a.py", "");
    project.sh("ln -s scripts/a.py link").exits(0);
    for (keys, problem) in [
        ("run: make, network: true", "tools.t: it has grants"),
        ("run: make, protect: scirpts", "`scirpts`: No such file"),
        ("run: python3 scripts/a.py, env: K, protect: []", "the model could change `scripts/a.py`"),
        ("run: python3 scripts/a.py, env: K, protect: scripts/a.py", "Python imports"),
        ("run: python3 link, env: K, protect: scripts", "the model could change `link`"),
        ("run: make, env: $K, protect: []", "with no `$`"),
        ("run: echo $ARG_slgu, args: {slug: A post}", "Did you mean `slug`?"),
        ("run: make, args: {a-b: Text}", "`a-b` must be"),
        ("run: make, args: {a: {type: text}}", "its schema is wrong"),
        ("run: ''", "need a command"),
        ("run: make, netwrk: true", "Did you mean `network`?"),
    ] {
        project.settings(&format!("tools:\n  t: {{description: Do it, {keys}}}"));
        project.harness("run task.yaml", 2).says("harness.yaml:7: tools.t").says(problem);
    }
    assert!(project.server.requests().is_empty());
}
