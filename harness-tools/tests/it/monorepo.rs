//! What commands see above the workspace: the rest of its repository, and the files that pick its toolchains.

use harness_core::{
    Builder,
    testing::{Kit, builder},
};
use harness_tools::{Folder, Rules, Shell};

use crate::{
    sandbox::needs_sandbox,
    scene::{Scene, ok},
};

const COMMIT: &str = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm start";

async fn run_in_package(scene: &Scene, shell: Shell, builder: Builder, line: &str) -> String {
    let package = Folder::open(scene.at("packages/app")).unwrap();
    let kit = Kit::new(builder.workspace(package).tool(shell.tool())).await;
    ok(
        &kit,
        ("run_command", harness_core::json!({"command": line})),
    )
    .await
}

fn monorepo() -> Scene {
    let scene = Scene::new(&[
        (".gitignore", "node_modules\ndist\nlocal.yaml\n"),
        ("package.json", "{}"),
        (".npmrc", "fund=false\n//r.example/:_authToken=hunter2\n"),
        ("node_modules/left/index.js", "hoisted "),
        ("packages/app/package.json", "{}"),
        ("packages/shared/package.json", "{}"),
        ("packages/shared/index.js", "source "),
        ("packages/shared/dist/index.js", "built "),
        ("packages/shared/.env", "hunter2"),
        ("packages/shared/local.yaml", "hunter2"),
        ("vault/plans.txt", "denied"),
    ]);
    scene.sh(COMMIT);
    scene.write("notes.txt", "hunter2");
    scene
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_package_reads_what_is_shared_and_changes_none_of_it() {
    needs_sandbox!();
    let scene = monorepo();
    let line = "cat ../../node_modules/left/index.js ../shared/index.js ../shared/dist/index.js ../../.npmrc; \
        echo x >../shared/index.js; echo x >../../new";
    let output = run_in_package(&scene, Shell::default(), builder(), line).await;
    assert!(
        output.starts_with("hoisted source built fund=false"),
        "{output}"
    );
    assert_eq!(scene.read("packages/shared/index.js"), "source ");
    assert!(!scene.at("new").exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn credentials_untracked_files_and_denied_paths_above_are_hidden() {
    needs_sandbox!();
    let scene = monorepo();
    let rules = Rules::builder()
        .deny(["optional: /vault"])
        .build()
        .unwrap()
        .for_package("packages/app");
    let line = "cat ../shared/index.js ../shared/.env ../shared/local.yaml ../../{notes.txt,.npmrc,vault/plans.txt} 2>/dev/null";
    let output = run_in_package(&scene, Shell::default(), builder().policy(rules), line).await;
    assert!(output.starts_with("source fund=false"), "{output}");
    assert!(
        !output.contains("hunter2") && !output.contains("denied"),
        "{output}"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_at_home_is_no_monorepo() {
    needs_sandbox!();
    let scene = monorepo();
    let shell = Shell::default().env("HOME", scene.folder.root());
    let output = run_in_package(&scene, shell, builder(), "cat ../shared/index.js").await;
    assert!(!output.contains("source"), "{output}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_member_of_a_cargo_workspace_builds_with_its_sibling() {
    needs_sandbox!();
    let manifest =
        |name, rest| format!("[package]\nname = '{name}'\nedition.workspace = true\n{rest}");
    let scene = Scene::new(&[
        (
            "Cargo.toml",
            "[workspace]\nresolver = '3'\nmembers = ['packages/*']\npackage.edition = '2024'\n",
        ),
        (
            "packages/app/Cargo.toml",
            &manifest("app", "[dependencies]\nshared.path = '../shared'\n"),
        ),
        (
            "packages/app/src/main.rs",
            "fn main() { println!(\"{}\", shared::ANSWER) }",
        ),
        ("packages/shared/Cargo.toml", &manifest("shared", "")),
        ("packages/shared/src/lib.rs", "pub const ANSWER: u8 = 42;"),
    ]);
    scene.sh(&format!("cargo generate-lockfile --offline && {COMMIT}"));
    let output = run_in_package(&scene, Shell::default(), builder(), "cargo run -q").await;
    assert_eq!(output, "42\n[exit code 0]");
    assert!(!scene.at("target/debug").exists());
}

#[tokio::test]
async fn version_files_are_seen_without_the_keys_beside_them() {
    needs_sandbox!();
    let scene = Scene::new(&[
        ("packages/app/main.py", ""),
        ("packages/.python-version", "3.12\n"),
        (
            "../home/.config/mise/config.toml",
            "[env]\nSTRIPE = 'hunter2'\n[tools]\nnode = '22'\n",
        ),
    ]);
    let shell = Shell::default().env("HOME", scene.outside.path().join("home"));
    let output = run_in_package(
        &scene,
        shell,
        builder(),
        "cat ../.python-version ~/.config/mise/config.toml",
    )
    .await;
    assert_eq!(output, "3.12\n[tools]\nnode = \"22\"\n[exit code 0]");
}
