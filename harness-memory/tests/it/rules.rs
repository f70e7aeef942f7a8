//! Rule files and skills, as the model is shown them.

use harness_core::{compaction::Compaction, journal::Event, json, model::Reply, testing::Scripted};
use harness_memory::ProjectRules;

use crate::project::{Project, script, sightings};

fn read(path: &str) -> Reply {
    Reply::call("read_file", json!({"path": path}))
}

#[tokio::test]
async fn every_usual_file_is_shown_and_journaled() {
    let sources = [
        ".ai/rules.md",
        ".ai/rules/Git.MD",
        ".ai/style.rules.md",
        "AGENTS.md",
        "docs/house.md",
    ];
    let project = Project::of(&sources.map(|path| (path, "Be kind.")));
    for other in [
        ".ai/notes.md",
        ".ai/rules/._Git.md",
        "node_modules/x/AGENTS.md",
        "web/AGENTS.md",
    ] {
        project.write(other, "Not now.");
    }
    let harness = project
        .builder(&script([]))
        .with(ProjectRules::default().files("docs/*.md"))
        .build()
        .unwrap();
    let journal = harness
        .journal(harness.run("Go").await.unwrap().run())
        .await
        .unwrap();
    let shown = journal.iter().filter_map(|record| {
        if let Event::Shown(all) = &record.event {
            Some(all)
        } else {
            None
        }
    });
    assert_eq!(
        shown
            .flatten()
            .map(|excerpt| &*excerpt.source)
            .collect::<Vec<_>>(),
        sources
    );
    assert_eq!(harness.replay(&journal).await.unwrap(), None);
}

#[tokio::test]
async fn a_folders_instructions_arrive_when_it_is_first_touched() {
    let project = Project::of(&[
        ("web/AGENTS.md", "Use tabs."),
        ("web/ui/AGENTS.md", "No inline styles."),
        ("web/ui/a.css", "a"),
        ("web/ui/b.css", "b"),
        ("website/c.css", "c"),
        ("api/AGENTS.md", "Version everything."),
    ]);
    let model = script([
        read("website/c.css"),
        read("./website/../web/ui/a.css"),
        read("web/ui/b.css"),
    ]);
    let harness = project
        .builder(&model)
        .with(ProjectRules::default())
        .build()
        .unwrap();
    harness
        .run(harness_core::Contract::new("Go").input("api/"))
        .await
        .unwrap();
    assert_eq!(sightings(&model, "Use tabs."), [0, 0, 1, 1]);
    assert_eq!(sightings(&model, "No inline styles."), [0, 0, 1, 1]);
    assert_eq!(sightings(&model, "Version everything."), [1, 1, 1, 1]);
}

#[tokio::test]
async fn rules_are_read_again_and_appended_every_ten_steps() {
    let project = Project::of(&[("AGENTS.md", "Rule one.")]);
    let file = project.0.path().join("AGENTS.md");
    let model = Scripted::from_fn(move |step, _| {
        if step == 12 {
            std::fs::write(&file, "Rule two.").unwrap();
        }
        Ok(if step < 21 {
            read(&format!("{step}.txt"))
        } else {
            Reply::text("Done.")
        })
    });
    (0..21).for_each(|n| project.write(&format!("{n}.txt"), n.to_string()));
    project
        .builder(&model)
        .with(ProjectRules::default())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        sightings(&model, "Rule one."),
        [vec![1; 10], vec![2; 12]].concat()
    );
    assert_eq!(
        sightings(&model, "Rule two."),
        [vec![0; 20], vec![1; 2]].concat()
    );
    assert!(
        model
            .requests()
            .windows(2)
            .all(|pair| pair[1].messages.starts_with(&pair[0].messages))
    );
}

#[tokio::test]
async fn a_skill_is_listed_then_loaded_by_name_and_outlives_compaction() {
    let project = Project::of(&[
        ("AGENTS.md", "Be kind."),
        (
            ".ai/skills/ship/SKILL.md",
            "---\nname: release\ndescription: Cut a release\nlicense: MIT\n---\nTag first.",
        ),
        ("skills/plain/SKILL.md", "No front matter."),
    ]);
    (0..20).for_each(|n| project.write(&format!("{n}.txt"), n.to_string()));
    let loads = ["relase", "release"].map(|name| Reply::call("load_skill", json!({"name": name})));
    let model = script(
        loads
            .into_iter()
            .chain((0..20).map(|n| read(&format!("{n}.txt")))),
    );
    let builder = project
        .builder(&model)
        .compaction(Compaction::default().turns(4));
    builder
        .with(ProjectRules::default().every(0))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();

    assert_eq!(
        sightings(&model, "- release: Cut a release\n- plain"),
        [1; 23]
    );
    assert_eq!(
        sightings(&model, "Tag first."),
        [vec![0; 2], vec![1; 21]].concat()
    );
    let hint = sightings(&model, "Did you mean `release`?");
    assert_eq!(
        (hint[1], hint[22], sightings(&model, "Be kind.")[22]),
        (1, 0, 1)
    );
}

#[tokio::test]
async fn a_link_cannot_make_a_rule_file_of_what_the_model_may_not_see() {
    let project = Project::of(&[(".env", "PRIVATE"), ("docs/ours.md", "Ours.")]);
    let outside = Project::of(&[("x", "PRIVATE")]);
    project.write(".ai/rules/empty.md", "");
    project.link(".ai/rules/env.md", "../../.env");
    project.link(".ai/rules/outside.md", outside.0.path().join("x"));
    project.link("AGENTS.md", "docs/ours.md");
    let model = script([]);
    project
        .builder(&model)
        .with(ProjectRules::default())
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        [sightings(&model, "PRIVATE"), sightings(&model, "Ours.")],
        [[0], [1]]
    );
}
