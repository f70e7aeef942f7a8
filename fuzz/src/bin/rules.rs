//! The front matter of rule files and skills, and the outline of a project.
#![no_main]

use harness_core::{Decision, json, testing::Kit};
use harness_fuzz::{Project, block_on, texts};
use harness_memory::{ProjectMap, ProjectRules};
use harness_tools::files;

/// What is decided about a write to `a` under this rule file. A malformed file makes it ask.
fn decide(text: &str) -> Option<Decision> {
    let project = Project::empty();
    project.write("AGENTS.md", text);
    project.write(".ai/skills/a/SKILL.md", text);
    let rules = ProjectRules::default().run_checks(false);
    let harness = project
        .builder()
        .tools(files::tools())
        .with(rules.clone())
        .build()
        .unwrap();
    // A rule that is certainly wrong keeps a run from starting.
    rules
        .check_names(&project.folder, &harness.describe().tools)
        .ok()?;
    Some(block_on(async {
        Kit::of(harness.run("Go"))
            .await
            .decide("write_file", json!({"path": "a", "content": ""}))
            .await
    }))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [text] = texts(input);
    let text = text.replace('\r', "");
    assert_eq!(
        decide(&text),
        decide(&text.replace('\n', "\r\n")),
        "{text:?}"
    );
    // No text below the front matter lifts its rules.
    let decision = decide(&format!(
        "---\npolicy: {{read_only: [{{optional: a}}]}}\n---\n{text}"
    ));
    assert!(
        matches!(decision, Some(Decision::Deny(_) | Decision::Ask(_))),
        "{text:?}"
    );

    // An outline keeps to its budget, and no name starts a line or a tag of its own.
    let project = Project::empty();
    for path in text.split(',') {
        project.write(path, "");
    }
    let tokens = 50 + input.len() % 1000;
    let map = ProjectMap::default()
        .tokens(tokens)
        .render(&project.folder)
        .unwrap_or_default();
    assert!(
        map.split_whitespace().count() <= tokens && !map.contains('<'),
        "{map:?}"
    );
    let mut outline = map
        .lines()
        .skip_while(|line| !line.starts_with("Folders"))
        .skip(1);
    assert!(
        outline.all(|line| line.contains("/ (") || line.starts_with("(The map is cut")),
        "{map:?}"
    );
});
