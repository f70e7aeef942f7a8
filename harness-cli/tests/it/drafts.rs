//! `draft`: a request becomes a task file, and nothing else happens.

use harness_core::Contract;
use serde_json::{Value, json};

use crate::{project::Project, server::*};

fn answer(done_when: Value) -> Line {
    let assumptions = ["yes means yes\nskip_if_done: true"];
    say(&json!({"objective": "Fix issue #12: say yes", "done_when": done_when, "assumptions": assumptions}).to_string())
}

#[test]
fn a_draft_is_repaired_until_it_can_run_and_none_of_its_checks_is_run() {
    let check = "touch ran && grep -q yes done.txt";
    let sound = json!([{"protect": ["tests/**"], "run": check, "name": "it says yes"}, {"run": "! test -e no"}]);
    let unmatched = json!([{"run": check, "protect": ["spec/**"]}]);
    let script = [
        write("done.txt", "yes"),
        answer(json!([{"rnu": check}])),
        answer(unmatched),
        answer(sound.clone()),
    ];
    let project = Project::new("setup: [touch set-up]", script);
    project.write(
        "AGENTS.md",
        "---\ndone_when: [{run: touch ruled}]\n---\nPrices are cents.\n",
    );
    project.write("tests/a", "");
    let before = project.read("task.yaml");
    let ran = project
        .harness("draft 'Make it say yes'", 0)
        .says("Wrote task-2.yaml");
    let heard = project.server.heard();
    let told = [
        "Make it say yes",
        "Prices are cents.",
        "project map",
        "Did you mean `run`?",
        "delete_file",
    ];
    assert!(told.iter().all(|text| heard.contains(text)), "{heard}");
    assert!(
        heard.contains("protect: `spec/**` matches nothing"),
        "{heard}"
    );
    assert!(
        !["ran", "ruled", "set-up", "done.txt"]
            .iter()
            .any(|file| project.has(file))
    );
    assert_eq!(project.read("task.yaml"), before);

    let text = project.read("task-2.yaml");
    let contract = Contract::from_yaml(&text).unwrap();
    assert!(
        text.contains("# Assumed: yes means yes") && text.find("run: ") < text.find("protect:"),
        "{text}"
    );
    assert_eq!(
        json!(contract),
        json!({"objective": "Fix issue #12: say yes", "done_when": sound})
    );
    project
        .server
        .script([write("done.txt", "yes"), say("Done.")]);
    project.sh(&ran.suggested("run")).exits(0);
}

#[test]
fn a_contract_that_proves_nothing_or_hides_a_command_is_never_written() {
    let project = Project::new("", []);
    for (done_when, problem) in [
        (json!([]), "done_when"),
        (
            json!([{"run": format!("true{}; touch x", " ".repeat(200))}]),
            "would not read as it runs",
        ),
        (
            json!([{"name": "it feels right"}]),
            "nothing checks `it feels right`",
        ),
        (
            json!([{"flow": "a.html", "steps": [{"clik": "a"}]}]),
            "Did you mean `click`?",
        ),
    ] {
        project.server.script([answer(done_when)]);
        project
            .harness("draft Go -o new.yaml", 1)
            .says("nothing was drafted");
        assert!(
            project.server.heard().contains(problem) && !project.has("new.yaml"),
            "{}",
            project.server.heard()
        );
    }
}

#[test]
fn a_draft_overwrites_nothing_even_a_file_that_appears_meanwhile() {
    let (release, line) = held(answer(json!([{"review": "Is it good?"}])));
    let project = Project::new("", [line]);
    for (args, problem) in [
        ("Go -o task.yaml", "overwrites nothing"),
        ("Go -o no/a.yaml", "folder does not exist"),
        ("Go -o a.json", "is YAML"),
        ("' '", "empty"),
    ] {
        project.harness(&format!("draft {args}"), 2).says(problem);
    }
    assert!(project.server.requests().is_empty());
    let drafting = project.spawn("draft Go -o new.yaml");
    project.await_requests(1);
    project.write("new.yaml", "mine");
    drop(release);
    crate::project::Ran::of(drafting)
        .exits(1)
        .says("Is it good?");
    assert_eq!(project.read("new.yaml"), "mine");
}

#[test]
fn the_drafter_keeps_to_the_policy_and_the_secrets_and_hides_nothing_from_the_reader() {
    let read = |path| call("read_file", json!({"path": path}));
    let script = [
        read("private"),
        read("key"),
        answer(json!([{"run": "true \u{202e}\u{1b}[8m; touch x"}])),
    ];
    let http = "http: {hosts: [a.invalid], credentials: [{url: 'https://a.invalid/', bearer: '${TOKEN}'}]}";
    let tools = "tools: {ship: {description: Ship it, run: 'true', env: SHIP, protect: []}}";
    let mut project = Project::new(
        &format!("policy: {{deny: [private]}}\n{http}\n{tools}"),
        script,
    );
    project.env.push(("SHIP", "hunter2-at-sea".into()));
    project.server.script([answer(json!([{"run": "true"}]))]);
    project.env.push(("TOKEN", "hunter2-hunter2".into()));
    project.write("private", "the plans");
    project.write("key", "it is hunter2-hunter2 or hunter2-at-sea");
    let value = project.harness("draft Go --json", 0).json();
    let (heard, text) = (
        project.server.heard(),
        project.read(value["file"].as_str().unwrap()),
    );
    assert!(
        heard.contains("it is ") && !heard.contains("hunter2") && !heard.contains("the plans"),
        "{heard}"
    );
    assert!(
        !text.contains(['\u{202e}', '\x1b'])
            && value["contract"]["done_when"][0]["run"].is_string(),
        "{text}"
    );
}

#[test]
fn every_form_that_the_model_is_taught_can_be_drafted() {
    let taught = include_str!("../../src/bin/harness/draft.txt")
        .lines()
        .filter(|line| line.starts_with('{'));
    let first = |form: &str| {
        serde_json::Deserializer::from_str(form)
            .into_iter::<Value>()
            .next()
            .unwrap()
            .unwrap()
    };
    let forms: Vec<_> = taught
        .flat_map(|line| line.split(" or ").filter(|it| it.starts_with('{')))
        .map(first)
        .collect();
    let project = Project::new("", [answer(json!(forms))]);
    ["tests/a", "db/schema.sql", "src/ui/a"]
        .iter()
        .for_each(|file| project.write(file, ""));
    assert_eq!(
        project.harness("draft Go --json", 0).json()["contract"]["done_when"],
        json!(forms)
    );
    assert_eq!(forms.len(), 12);
}
