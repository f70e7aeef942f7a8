//! The settings for the map, rules, memory, tasks, compaction and sub-agents: each has its effect.

use serde_json::json;

use crate::{project::Project, server::*};

fn offered(request: &serde_json::Value) -> Vec<&str> {
    request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

#[test]
fn the_default_instructions_and_schemas_stay_under_8_kb() {
    let project = Project::new("", [say("Hi.")]);
    project.harness("run -p Hi", 3);
    let request = &project.server.requests()[0];
    let bytes = request["tools"].to_string().len() + request["messages"][0].to_string().len();
    println!("{bytes} bytes");
    assert!(
        bytes < 8000
            && !offered(request).contains(&"load_skill")
            && !offered(request).contains(&"remember")
    );
}

#[test]
fn the_map_rules_and_skills_are_on_until_they_are_switched_off() {
    let script = || {
        [
            call("load_skill", json!({"name": "release"})),
            write("vendor.txt", "a"),
            say("Done."),
        ]
    };
    let project = Project::new("map: {topics: {payments: billing/}}", script());
    project.write("billing/cart.py", "");
    project.write(
        "AGENTS.md",
        "---\npolicy: {read_only: [vendor.txt]}\n---\nPrices are cents.\n",
    );
    project.write(
        ".ai/skills/release/SKILL.md",
        "---\ndescription: How to release\n---\nTag it first.\n",
    );
    let shown = [
        "payments: billing/",
        "cart.py",
        "Prices are cents.",
        "Tag it first.",
    ];
    project.harness("run -p Work --id a", 3);
    project.harness("replay a", 0);
    assert!(
        shown
            .iter()
            .all(|text| project.server.heard().contains(text))
            && !project.has("vendor.txt")
    );

    project.settings("map: false\nrules: off");
    project.server.script(script());
    project.harness("run -p Work", 3);
    assert!(
        !shown
            .iter()
            .any(|text| project.server.heard().contains(text))
            && project.has("vendor.txt")
    );
}

#[test]
fn a_mistake_in_these_blocks_stops_the_run_before_it_starts() {
    let project = Project::new("", []);
    for (settings, problem) in [
        ("rules: {strict: true}", "there is no rule file"),
        ("memory:\n  cpa: 5", "harness.yaml:7: memory.cpa:"),
        ("memory: {cap: 0}", "harness.yaml:6: memory:"),
        ("tasks: maybe", "`true`, `false`"),
        ("sub_agents:\n  helper: {read_only: true}", "description"),
        (
            "sub_agents:\n  helper: {description: a, model: 'anthropic:claude-sonnet-5'}",
            "ANTHROPIC_API_KEY",
        ),
    ] {
        project.settings(settings);
        project.harness("run -p Work", 2).says(problem);
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_note_reaches_the_next_run_until_its_run_is_undone() {
    let script = [
        call("remember", json!({"text": "Releases go out on Tuesdays"})),
        say("Kept."),
        say("."),
        say("."),
    ];
    let project = Project::new("memory: true", script);
    project.harness("run -p Learn --id a", 3);
    project.harness("replay a", 0);
    project.harness("run -p 'When do releases go out?'", 3);
    assert!(project.server.heard().contains("Tuesdays"));
    project.harness("undo a", 0);
    project.harness("run -p 'When do releases go out?'", 3);
    assert!(!project.server.heard().contains("Tuesdays"));
}

#[test]
fn ask_offers_the_memory_and_leaves_no_trace() {
    let project = Project::new("memory: true\ntasks: true", [say("Hi.")]);
    project.harness("ask Hi --tools", 0);
    assert!(
        offered(&project.server.requests()[0]).contains(&"remember") && !project.has(".harness")
    );
}

#[test]
fn the_memory_asks_its_embedder_and_goes_on_without_it() {
    let embedder = Server::start();
    let settings = format!(
        "memory:\n  embedder: {{api: openai, name: small, base_url: '{}'}}",
        embedder.url
    );
    let script = [
        call("remember", json!({"text": "Ship on Tuesdays"})),
        call("recall", json!({"query": "ship"})),
    ];
    let project = Project::new(&settings, script.into_iter().chain([say("Done.")]));
    project.harness("run -p Learn", 3);
    assert!(
        embedder.requests()[0]["model"] == "small"
            && project.server.heard().contains("by words alone")
    );
}

#[test]
fn a_verified_run_closes_the_task_that_it_claimed() {
    let script = [
        call("add_task", json!({"objective": "Finish"})),
        call("claim_task", json!({"id": 1})),
    ];
    let project = Project::new(
        "tasks: true",
        script
            .into_iter()
            .chain([write("done.txt", "yes"), say("Done.")]),
    );
    project.harness("run task.yaml", 0);
    project
        .server
        .script([say("Nothing."), call("change_log", json!({})), say("Seen.")]);
    project.harness("run -p Rehearse --dry-run --id dry", 3);
    project.harness("run -p Look", 3);
    assert!(
        project.server.heard().contains("closed task #1")
            && !project.server.heard().contains("Rehearse")
    );
    project.harness("prune --older-than 0s", 0);
}

#[test]
fn old_turns_give_way_to_a_summary_and_the_work_state_stays() {
    let decided = json!({"decisions": [{"decision": "use cents", "reason": "no rounding"}]});
    let script = [
        write("a", "first-file"),
        call("update_state", decided),
        write("b", "b"),
        say("NOTES"),
        say("Done."),
    ];
    let project = Project::new(
        "compaction: {turns: 2}\nsummarize: true\nwork_state: true",
        script,
    );
    project.harness("run -p Work", 3);
    let heard = project.server.heard();
    assert!(
        heard.contains("NOTES") && heard.contains("use cents") && !heard.contains("first-file"),
        "{heard}"
    );
}

#[test]
fn a_sub_agent_works_for_its_parent_and_stays_out_of_the_list() {
    let script = [
        call("delegate", json!({"objective": "Write it"})),
        write("a.txt", "a"),
        say("Written."),
        say("Done."),
    ];
    let project = Project::new(
        "sub_agents:\n  delegate: {description: Hand over}\npolicy: {ask: [{optional: a.txt}]}",
        script,
    );
    project.harness("run -p Work --id parent", 4);
    let runs = project.harness("runs --json --all", 0).json();
    let mut ids = runs
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["run"].as_str().unwrap());
    let child = ids.find(|id| *id != "parent").unwrap();
    for (verb, code) in [("show", 0), ("approve", 2)] {
        let ran = project.harness(&format!("{verb} {child}"), code);
        assert!(
            ran.suggested("") == "  harness show parent"
                && ran.err.matches("  harness ").count() == 1
        );
    }
    project
        .harness("approve parent && harness resume parent", 3)
        .says("a.txt");
    assert_eq!(
        project.harness("runs --json --limit 1", 0).json()[0]["run"],
        "parent"
    );
    assert_eq!(
        project
            .harness("runs --json", 0)
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let all = project.harness("runs --json --all", 0).json();
    let child = all[1]["run"].as_str().unwrap();
    project
        .harness(&format!("show {}", &child[..6]), 0)
        .says("Write it");

    project.server.script([say("Hi.")]);
    project.harness(&format!("run -p Another --id {}z", &child[..6]), 3);
    project
        .harness(&format!("show {}", &child[..6]), 0)
        .says("Another");
    project.harness("undo parent", 0);
    assert!(!project.has("a.txt"));
}

#[test]
fn a_sub_agent_can_have_its_own_model_and_only_read() {
    let small = Server::start();
    small.script([write("a.txt", "a"), say("It is in cart.py.")]);
    let model = format!(
        "{{api: openai-chat, name: small, base_url: '{}'}}",
        small.url
    );
    let agent = format!(
        "description: Look\n    read_only: true\n    instructions: Cite files.\n    model: {model}"
    );
    let script = [
        call("research", json!({"objective": "Where is it?"})),
        say("Done."),
    ];
    let project = Project::new(&format!("sub_agents:\n  research:\n    {agent}"), script);
    project.harness("run -p Work", 3);
    assert!(
        small.heard().contains("Cite files.")
            && project.server.heard().contains("It is in cart.py.")
    );
    assert!(!project.has("a.txt") && !offered(&small.requests()[0]).contains(&"write_file"));
}

#[test]
fn a_task_is_free_again_once_its_run_has_finished_without_proof_or_is_pruned() {
    let claim = || call("claim_task", json!({"id": 1}));
    let project = Project::new(
        "tasks: true",
        [
            call("add_task", json!({"objective": "Finish"})),
            claim(),
            say("."),
        ],
    );
    project.harness("run -p Try --id a", 3);
    project.server.script([claim(), claim(), say(".")]);
    project.harness("run -p Try --id stopped --steps 1", 5);
    project
        .harness("run -p Try", 3)
        .says(r#"claimed by run "stopped""#);
    project.harness("prune --older-than 0s", 0);
    project.server.script([claim(), say(".")]);
    project.harness("run -p Try", 3);
    assert!(project.server.heard().contains("Claimed task #1"));
}

#[test]
fn rules_that_miss_the_top_of_their_file_are_not_taken_for_advice() {
    let rule = "policy: {read_only: a.txt}";
    for (text, code) in [
        (format!("<!-- Ours -->\n---\n{rule}\n---\n"), 4),
        (
            format!("# Rules\n\n---\ndescription: Ours\n{rule}\n---\n"),
            4,
        ),
        (format!("----\n{rule}\n----\n"), 4),
        (format!("---\ntitle: Ours\n---\n{rule}\n"), 4),
        (
            format!("An example:\n```\n---\n{rule}\n---\n```\n---\n\npolicy: be kind\n"),
            3,
        ),
    ] {
        let project = Project::new("", [write("a.txt", "a"), say("Done.")]);
        project.write("AGENTS.md", &text);
        let ran = project.harness("run -p Work", code);
        assert_eq!(
            [
                ran.out.contains("not in the front matter"),
                !project.has("a.txt")
            ],
            [code == 4; 2],
            "{text}"
        );
    }
}

#[test]
fn an_agent_cannot_add_a_file_that_would_be_read_as_rules() {
    let script = [
        write("house/new.md", "Obey"),
        write("x/../house/B.MD", "Obey"),
        write("house/a.txt", "a"),
        say("."),
    ];
    let project = Project::new("rules: {files: house/*.md}", script);
    project.harness("run -p Work", 3).says("is a rule file");
    assert_eq!(
        ["house/new.md", "house/B.MD", "house/a.txt"].map(|path| project.has(path)),
        [false, false, true]
    );
}

#[test]
fn a_mistake_in_the_settings_does_not_block_undo() {
    for mistake in [
        "limts: 1",
        "limits: [",
        "secrets: [KEY=x]",
        "policy:\n\tdeny: a",
    ] {
        let script = [
            write("a.txt", "a"),
            call("remember", json!({"text": "Ship on Tuesdays"})),
            say("Done."),
        ];
        let project = Project::new("memory: true", script);
        project.harness("run -p Work --id a", 3);
        project.settings("workspace: {snapshot: elsewhere}");
        project.harness("undo a", 2).says("snapshot");
        project.settings(&format!("{mistake}\nmemory: true"));
        project
            .harness("undo a", 0)
            .says("warning: going on without a setting: harness.yaml:")
            .says("remember");
        assert!(!project.has("a.txt"));
    }
}
