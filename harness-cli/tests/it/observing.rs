use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::{
    project::Project,
    server::{Line, Server, say, write},
};

fn script() -> [Line; 2] {
    [write("done.txt", "yes\n"), say("Finished.")]
}

#[test]
fn show_prints_a_trace_and_writes_a_page() {
    let project = Project::new("", script());
    project.harness("run task.yaml --id a", 0);
    project
        .harness("show a --trace", 0)
        .says("proposed write_file");
    assert_eq!(
        project.harness("show a --trace --json", 0).json()["lines"][0]["topic"],
        "run"
    );

    project
        .harness("show a --html run.html", 0)
        .says("Wrote run.html");
    assert!(project.read("run.html").contains("<ins>+yes</ins>"));
    assert_eq!(
        project
            .path("run.html")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
    let written = project.harness("show a --html run.html --json", 0).json();
    assert_eq!(
        written,
        json!({"run": "a", "file": "run.html", "bytes": project.read("run.html").len()})
    );
    assert!(
        project
            .harness("show a --html -", 0)
            .out
            .starts_with("<!doctype html>")
    );
    project
        .harness("show a --html nowhere/run.html", 2)
        .says("nowhere/run.html: No such file");
}

#[test]
fn a_page_replaces_only_a_page() {
    let project = Project::new("", script());
    project.harness("run task.yaml --id a", 0);
    project.write(
        "index.html",
        &format!(
            "<!doctype html>\n<html lang=\"en\">{}",
            "<p>Mine</p>".repeat(20)
        ),
    );
    project.sh("touch empty && ln -s task.yaml link && ln -s gone dangling && mkdir folder && mkfifo pipe").exits(0);
    let contents = || ["index.html", "task.yaml", "empty"].map(|name| project.read(name));
    let before = contents();
    for name in [
        "index.html",
        "task.yaml",
        "empty",
        "link",
        "dangling",
        "folder",
        "pipe",
    ] {
        project
            .harness(&format!("show a --html {name}"), 2)
            .says("not a page that this command wrote");
    }
    assert!(contents() == before && !project.has("gone"));
    project.harness(
        "show a --html run.html && echo longer >> run.html && harness show a --html run.html",
        0,
    );
    assert!(project.read("run.html").ends_with("</html>\n"));
}

#[test]
fn runs_can_be_read_with_broken_settings_and_their_secrets_stay_masked() {
    let http = "http:\n  hosts: a.test\n  credentials: {url: 'https://a.test/', user: a, password: 'wren in the hedge'}";
    let sound = format!("secrets: [DEPLOY]\n{http}");
    let mut project = Project::new(
        &sound,
        [say("It is owl-in-the-barn, and wren in the hedge.")],
    );
    project.env.push(("DEPLOY", "owl-in-the-barn".into()));
    project.harness("run -p Tell --id a", 3);
    for (right, wrong) in [
        ("secrets", "secerts"),
        ("[DEPLOY]", "[DEPLOY"),
        ("DEPLOY", "DEPLOY=x"),
        ("hosts", "host"),
    ] {
        project.settings(&sound.replace(right, wrong));
        project
            .harness("runs", 0)
            .says("warning: going on without a setting: harness.yaml:")
            .says("unverified");
        for view in ["", "--journal", "--trace", "--step 1", "--html -"] {
            let shown = project
                .harness(&format!("show a {view}"), 0)
                .says("], and [secret hidden][");
            assert!(
                !shown.out.contains("owl-in") && !shown.out.contains("wren in"),
                "{wrong}: {}",
                shown.out
            );
        }
    }
    // These parse, but no client can be made of them.
    let set = "change_sets:\n  a: {url: nowhere, credential: {bearer: '${DEPLOY}'}}";
    project.settings(&format!(
        "{set}\n{}",
        http.replace("hosts: a.test", "hosts: b.test")
    ));
    project.harness("show a", 0).says("], and [secret hidden][");
}

#[test]
fn the_trace_block_logs_alerts_and_exports_before_the_command_ends() {
    let receiver = Server::start();
    receiver.script([say(""), say("")]);
    let otlp = format!("otlp: {{endpoint: '{}', service: shop}}", receiver.url);
    let settings = format!(
        "limits: {{steps: 4}}\ntrace:\n  json_lines: .harness/trace.jsonl\n  alerts: 0.5\n  {otlp}"
    );
    let project = Project::new(&settings, script());
    let ran = project
        .harness("run task.yaml --id a", 0)
        .says("alert: run a has used 2 of its limit on steps, 4");
    assert!(!ran.err.contains("not exported"), "{}", ran.err);

    let last: Value =
        serde_json::from_str(project.read(".harness/trace.jsonl").lines().last().unwrap()).unwrap();
    assert_eq!(
        (&last["run"], &last["event"]),
        (&json!("a"), &json!({"ended": "verified"}))
    );
    let sent = Value::from(receiver.requests()).to_string();
    for expected in [
        "invoke_agent",
        "execute_tool write_file",
        "check run",
        "\"openai\"",
        "gen_ai.client.token.usage",
    ] {
        assert!(sent.contains(expected), "no {expected} in {sent}");
    }
    assert!(!sent.contains("done.txt"));

    project.server.script([say("Again.")]);
    project
        .harness("send a Again", 0)
        .says("warning: ")
        .says("spans were not exported")
        .says("HTTP 400");
}

#[test]
fn a_wrong_trace_block_is_refused_before_the_run() {
    for (block, problem) in [
        ("alerts: 80", "write 80% as 0.8"),
        ("json_lines: trace.jsonl", "use .harness/trace.jsonl"),
        ("otlp: {endpoint: localhost}", "give an address like"),
        ("otpl: {}", "otlp"),
    ] {
        let project = Project::new(&format!("trace:\n  {block}"), script());
        project
            .harness("run task.yaml", 2)
            .says("harness.yaml:7")
            .says(problem);
        assert!(project.server.requests().is_empty());
    }
}
