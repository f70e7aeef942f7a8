//! The rule files above a workspace bind it, up to the root of its repository.

use harness_core::{
    Builder, Contract, Harness, Status, check, json,
    model::Reply,
    testing::{self, Scripted},
};
use harness_memory::ProjectRules;
use harness_tools::{Folder, Rules, files, plan};

use crate::project::{Project, script, sightings};

/// A repository in `repo`, with the package `packages/app`.
fn monorepo(files: &[(&str, &str)]) -> (Project, Folder) {
    let project = Project::of(&[("repo/.git/HEAD", ""), ("repo/packages/app/src/a", "")]);
    files
        .iter()
        .for_each(|(path, text)| project.write(&format!("repo/{path}"), text));
    let package = Folder::open(project.0.path().join("repo/packages/app")).unwrap();
    (project, package)
}

fn builder(package: &Folder, model: &Scripted) -> Builder {
    let builder = Harness::builder(model.clone())
        .workspace(package.clone())
        .tools(files::tools());
    builder
        .verifier("holds", check(|holds: bool| async move { holds }))
        .with(ProjectRules::default())
}

fn write(path: &str) -> Reply {
    Reply::call("write_file", json!({"path": path, "content": "x"}))
}

#[tokio::test]
async fn the_text_of_each_level_is_shown_and_no_other_packages_or_repositorys() {
    let (_project, package) = monorepo(&[
        ("../AGENTS.md", "Outside."),
        ("AGENTS.md", "At the root."),
        ("packages/.ai/rules.md", "In between."),
        ("packages/other/AGENTS.md", "Next door."),
    ]);
    let model = script([]);
    let closes_a_path = Rules::builder().deny(["*.pem"]).build().unwrap();
    builder(&package, &model)
        .policy(closes_a_path)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    let texts = ["At the root.", "In between.", "Outside.", "Next door."];
    assert_eq!(texts.map(|text| sightings(&model, text)[0]), [1, 1, 0, 0]);
}

#[tokio::test]
async fn a_workspace_that_is_a_repository_or_is_in_none_takes_no_rules_from_above() {
    for change in ["mkdir packages/app/.git", "rm -r .git"] {
        let (project, package) = monorepo(&[("AGENTS.md", "At the root.")]);
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", change])
            .current_dir(project.0.path().join("repo"))
            .status()
            .unwrap();
        let model = script([]);
        builder(&package, &model)
            .build()
            .unwrap()
            .run("Go")
            .await
            .unwrap();
        assert_eq!(sightings(&model, "At the root."), [0], "{change}");
    }
}

#[tokio::test]
async fn paths_start_from_the_directory_of_each_file() {
    let root = "---\npolicy:\n  write: ['packages/*/{src,gen}']\n  read_only: [packages/app/gen, /src, '*.lock']\n---";
    let (_project, package) = monorepo(&[
        ("AGENTS.md", root),
        (
            "packages/AGENTS.md",
            "---\npolicy: {deny: app/src/keys}\n---",
        ),
    ]);
    let paths = ["src/b", "gen/b", "src/b.lock", "src/keys/b", "b"];
    builder(&package, &script(paths.map(write)))
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        paths.map(|path| package.root().join(path).exists()),
        [true, false, false, false, false]
    );
}

#[tokio::test]
async fn they_bind_a_dry_run_too() {
    let (_project, package) = monorepo(&[(
        "AGENTS.md",
        "---\npolicy: {read_only: packages/app/gen}\n---\nMind.",
    )]);
    let model = script([write("gen/b")]);
    let harness = plan::dry_run(builder(&package, &model), &package)
        .build()
        .unwrap();
    assert!(harness.run("Go").await.unwrap().changed().is_empty());
    assert_eq!(sightings(&model, "Mind.")[0], 1);
    package
        .prune(
            &testing::builder().build().unwrap(),
            std::time::Duration::ZERO,
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn a_check_of_the_root_is_not_verified_unless_the_package_has_one_of_its_name() {
    let rules = "---\ndone_when: {name: formatted, holds: true}\n---";
    let (project, package) = monorepo(&[("AGENTS.md", rules)]);
    let run = async |path| {
        let harness = builder(&package, &script([write(path)])).build().unwrap();
        harness
            .run(Contract::new("Go").done_when(("holds", true)))
            .await
            .unwrap()
    };
    let receipt = run("b").await;
    assert_eq!(receipt.status(), Status::Unverified);
    assert!(
        receipt.not_verified()[0]
            .name
            .starts_with("formatted (../../AGENTS.md"),
        "{receipt}"
    );
    project.write("repo/packages/app/AGENTS.md", rules);
    assert_eq!(run("c").await.status(), Status::Verified);
}

#[tokio::test]
async fn the_roots_skills_are_offered_and_the_packages_own_come_first() {
    let (_project, package) = monorepo(&[
        (".ai/skills/release/SKILL.md", "Tag it."),
        (".ai/skills/test/SKILL.md", "Test everything."),
        ("packages/app/skills/test/SKILL.md", "Test the app."),
    ]);
    let model =
        script(["release", "test"].map(|name| Reply::call("load_skill", json!({"name": name}))));
    builder(&package, &model)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(
        ["Tag it.", "Test the app.", "Test everything."].map(|text| sightings(&model, text)[2]),
        [1, 1, 0]
    );
}

#[tokio::test]
async fn an_unreadable_skill_above_the_workspace_is_named_by_its_path_from_there() {
    let (_project, package) =
        monorepo(&[("AGENTS.md", "Mind."), ("skills/release/SKILL.md", "\0")]);
    let builder = Harness::builder(script([]))
        .workspace(package)
        .with(ProjectRules::default().strict());
    let error = builder
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("../../skills/release/SKILL.md: this is not UTF-8"),
        "{error}"
    );
}

#[tokio::test]
async fn a_repository_in_a_directory_that_everyone_shares_gives_no_rules() {
    use std::{fs, os::unix::fs::PermissionsExt};
    let (project, package) = monorepo(&[("AGENTS.md", "At the root.")]);
    fs::set_permissions(
        project.0.path().join("repo"),
        fs::Permissions::from_mode(0o1777),
    )
    .unwrap();
    let model = script([]);
    builder(&package, &model)
        .build()
        .unwrap()
        .run("Go")
        .await
        .unwrap();
    assert_eq!(sightings(&model, "At the root."), [0]);
}
