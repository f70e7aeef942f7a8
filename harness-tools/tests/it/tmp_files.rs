//! The file tools reach the same `/tmp` as the run's commands, and nothing beyond it.

use std::{fs, path::Path};

use harness_core::{Harness, Value, json, testing::Kit, testing::Scripted};
use harness_tools::{Rules, Shell, files};

use crate::scene::*;

const SECRET: &str = "swordfish-1234";

async fn run(kit: &Kit, line: &str) -> String {
    let shown = ok(kit, ("run_command", json!({"command": line}))).await;
    let output = shown.strip_suffix("[exit code 0]");
    output.unwrap_or_else(|| panic!("{line}: {shown}")).into()
}

async fn kit(scene: &Scene) -> Kit {
    let builder = scene.builder(&[]).tool(Shell::default().tool());
    Kit::new(builder.secret(SECRET)).await
}

fn patch(text: &str) -> (&'static str, Value) {
    ("apply_patch", json!({"patch": text}))
}

fn delete(path: &str) -> (&'static str, Value) {
    ("delete_file", json!({"path": path}))
}

#[tokio::test]
async fn every_file_tool_works_on_what_commands_see() {
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    ok(&kit, write("/tmp/deep/repro.sh", "echo one\n")).await;
    let line = "cd /tmp; chmod +x deep/repro.sh; deep/repro.sh > out; cat out";
    assert_eq!(run(&kit, line).await, "one\n");
    assert_eq!(ok(&kit, read("/tmp/out")).await, "one\n");

    ok(&kit, edit("/tmp/deep/repro.sh", "one", "two")).await;
    let append = json!({"path": "/tmp/deep/repro.sh", "content": "echo 3\n"});
    ok(&kit, ("append_file", append)).await;
    let moved =
        "*** Update File: /tmp/deep/repro.sh\n*** Move to: /tmp/moved.sh\n-echo 3\n+echo three\n";
    ok(&kit, patch(moved)).await;
    assert_eq!(run(&kit, "/tmp/moved.sh").await, "two\nthree\n");

    let list = || ok(&kit, ("list_files", json!({"path": "/tmp/"})));
    assert_eq!(list().await, "/tmp/moved.sh\n/tmp/out\n");
    for path in ["/tmp", "/tmp/moved.sh"] {
        let search = ("search", json!({"pattern": "two", "path": path}));
        assert_eq!(ok(&kit, search).await, "/tmp/moved.sh:1:echo two\n");
    }
    refused(&kit, read("/tmp/move.sh"), "Did you mean `/tmp/moved.sh`?").await;
    refused(&kit, write("/tmp/out/x", "x"), "`/tmp/out` is a file").await;
    refused(&kit, write("/tmp", "x"), "is a folder").await;
    ok(&kit, write("/tmp/out", "replaced\n")).await;
    ok(&kit, delete("/tmp/moved.sh")).await;
    assert_eq!(list().await, "/tmp/out\n");
}

#[tokio::test]
async fn it_is_not_the_machines_tmp_and_not_another_runs() {
    let theirs = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let path = theirs.path().to_str().unwrap();
    let scene = Scene::new(&[]);
    let first = kit(&scene).await;
    refused(&first, read(path), "a /tmp of its own").await;
    ok(&first, write(path, "ours\n")).await;
    assert_eq!(fs::read(path).unwrap(), b"");
    refused(&kit(&scene).await, read(path), "There is no").await;
}

#[tokio::test]
async fn a_link_in_it_leads_no_file_tool_out() {
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    fs::write(outside.path().join("f"), "private\n").unwrap();
    let scene = Scene::new(&[("f", "private\n")]);
    let kit = kit(&scene).await;
    let away = outside.path().display();
    let line = format!(
        "ln -s \"$PWD\" /tmp/work; cd /tmp; ln -s {away} away; ln -s {away}/f file; ln -s {away}/new dangling; ln -s .. up"
    );
    run(&kit, &line).await;
    for path in [
        "/tmp/away/f",
        "/tmp/file",
        "/tmp/dangling",
        "/tmp/up/f",
        "/tmp/work/f",
        "/tmp/../f",
    ] {
        for call in [
            read(path),
            write(path, "x"),
            edit(path, "private", "x"),
            ("append_file", json!({"path": path, "content": "x"})),
            patch(&format!("*** Add File: {path}\n+x\n")),
            ("search", json!({"pattern": "private", "path": path})),
            ("list_files", json!({"path": path})),
        ] {
            refused(&kit, call, "leads out of /tmp").await;
        }
    }
    refused(&kit, delete("/tmp/away/f"), "leads out of /tmp").await;
    let search = ("search", json!({"pattern": "private", "path": "/tmp"}));
    assert_eq!(ok(&kit, search).await, "No matches.");
    ok(&kit, delete("/tmp/file")).await;
    assert_eq!(tree(outside.path()).len(), 1);
    assert_eq!(fs::read(outside.path().join("f")).unwrap(), b"private\n");
    assert_eq!(scene.read("f"), "private\n");
}

#[tokio::test]
async fn a_link_within_it_is_followed() {
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    let line =
        "cd /tmp; mkdir a; echo text > a/f; ln -s /tmp/a current; ln -s loop loop; mkfifo pipe";
    run(&kit, line).await;
    assert_eq!(ok(&kit, read("/tmp/current/f")).await, "text\n");
    refused(&kit, read("/tmp/loop"), "loop of links").await;
    refused(&kit, read("/tmp/pipe"), "not an ordinary file").await;
}

#[tokio::test]
async fn it_is_outside_the_path_rules_the_receipt_and_undo() {
    let scene = Scene::new(&[]);
    let calls = [write("/tmp/AGENTS.md", "a\n"), write("src/a", "a\n")];
    let rules = Rules::builder().write(["src/**"]).build().unwrap();
    let harness = scene.builder(&calls).policy(rules).build().unwrap();
    let receipt = harness.run("Work").await.unwrap();
    let trajectory = harness.trajectory(receipt.run()).await.unwrap();
    assert_eq!(trajectory.tools(), ["write_file"; 2]);
    assert_eq!(changed(&receipt), ["src/a"]);
    assert_eq!(
        harness.undo(receipt.run()).await.unwrap().restored,
        ["src/a"]
    );
}

#[tokio::test]
async fn a_workspace_under_tmp_keeps_its_absolute_path() {
    let root = tempfile::tempdir_in("/tmp").unwrap();
    let builder = Harness::builder(Scripted::default())
        .workspace(harness_tools::Folder::open(&root).unwrap())
        .tools(files::tools());
    let kit = Kit::new(builder).await;
    let path = root.path().join("f");
    ok(&kit, write(path.to_str().unwrap(), "work\n")).await;
    assert_eq!(fs::read(&path).unwrap(), b"work\n");

    let detour = Path::new("/tmp/x/..").join(path.strip_prefix("/tmp").unwrap());
    refused(&kit, write(detour.to_str().unwrap(), "x"), "leads out").await;
    refused(&kit, delete(root.path().to_str().unwrap()), "is a folder").await;
}

#[tokio::test]
async fn no_placeholder_turns_into_a_secret_there() {
    let scene = Scene::new(&[("conf", &format!("token = {SECRET}\nport = 1\n"))]);
    let kit = kit(&scene).await;
    let shown = ok(&kit, read("conf")).await;
    refused(&kit, write("/tmp/new", &shown), "stands for a secret").await;
    let moved = patch("*** Update File: conf\n*** Move to: /tmp/conf\n");
    refused(&kit, moved, "both the workspace and /tmp").await;

    run(&kit, "cp conf /tmp/conf").await;
    assert_eq!(ok(&kit, read("/tmp/conf")).await, shown);
    refused(&kit, edit("/tmp/conf", "token", "other"), "does not turn").await;
    ok(&kit, edit("/tmp/conf", "port = 1", "port = 2")).await;
    run(&kit, "[ \"$(head -1 conf)\" = \"$(head -1 /tmp/conf)\" ]").await;
}
