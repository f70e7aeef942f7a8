//! What the model's own commands print or change counts as seen, and what other people change does not.

use harness_core::{
    Context, Harness, Risk, SubAgent, Value, json,
    model::Reply,
    testing::{Kit, Scripted},
    tool_with,
};
use harness_tools::{Shell, files};

use crate::scene::*;

const STALE: &str = "has changed since you saw it";
const UNREAD: &str = "Read it with `read_file`";
const TEXT: &str = "one\n\n  two\nthree\n";

fn run(line: &str) -> (&'static str, Value) {
    ("run_command", json!({"command": line}))
}

fn patch(old: &str, new: &str) -> (&'static str, Value) {
    let patch = format!("--- a/f\n+++ b/f\n@@\n-{old}\n+{new}\n");
    ("apply_patch", json!({"patch": patch}))
}

fn delete() -> (&'static str, Value) {
    ("delete_file", json!({"path": "f"}))
}

async fn with_shell(shell: Shell) -> (Scene, Kit) {
    let scene = Scene::new(&[("f", TEXT)]);
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    (scene, kit)
}

async fn start() -> (Scene, Kit) {
    with_shell(Shell::default()).await
}

#[tokio::test]
async fn every_writer_goes_on_after_the_models_own_command_changed_the_file() {
    for shell in [Shell::default(), Shell::default().unconfined()] {
        let (scene, kit) = with_shell(shell).await;
        ok(&kit, read("f")).await;
        for call in [
            edit("f", "one", "1"),
            patch("three", "3"),
            write("f", "new\n"),
            delete(),
        ] {
            ok(&kit, run("echo more >> f")).await;
            ok(&kit, run("echo again >> f")).await;
            ok(&kit, call).await;
        }
        assert!(!scene.at("f").exists());
    }
}

#[tokio::test]
async fn a_file_that_a_command_made_changed_or_removed_can_be_written() {
    let (scene, kit) = start().await;
    scene.write("g", "g\n");
    ok(&kit, read("g")).await;
    ok(&kit, run("echo more >> f; rm g; echo made > h")).await;
    ok(&kit, edit("f", "one", "1")).await;
    for path in ["f", "g", "h"] {
        ok(&kit, write(path, "new\n")).await;
    }
}

#[tokio::test]
async fn a_file_that_was_printed_can_be_replaced() {
    for lines in [
        &["cat f"][..],
        &["echo before; cat -n f; echo after"],
        &["nl f"],
        &["grep -Hn '' f"],
        &["sed -n 1,2p f", "sed -n '3,$p' f"],
    ] {
        let (_scene, kit) = start().await;
        for line in lines {
            refused(&kit, write("f", "new\n"), UNREAD).await;
            ok(&kit, run(line)).await;
        }
        ok(&kit, write("f", "new\n")).await;
    }
}

#[tokio::test]
async fn naming_a_file_or_editing_part_of_it_is_not_reading_it() {
    let long: String = (1..50).map(|n| format!("line {n}\n")).collect();
    let scene = Scene::new(&[("f", &long)]);
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    for call in [
        run("cat f > /dev/null; head -1 f"),
        edit("f", "line 49", "end"),
        ("append_file", json!({"path": "f", "content": "more\n"})),
    ] {
        ok(&kit, call).await;
        refused(&kit, write("f", "new\n"), UNREAD).await;
    }
}

#[tokio::test]
async fn a_printed_file_stays_known_through_the_models_edits() {
    let (_scene, kit) = start().await;
    ok(&kit, run("cat f")).await;
    ok(&kit, edit("f", "one", "1")).await;
    ok(&kit, write("f", "new\n")).await;
}

#[tokio::test]
async fn a_command_does_not_hide_a_persons_change() {
    for first in [read("f"), run("cat f"), run("true")] {
        for is_before in [true, false] {
            let (scene, kit) = start().await;
            ok(&kit, first.clone()).await;
            let theirs = || scene.sh("echo theirs >> f");
            is_before.then(theirs);
            ok(&kit, run("echo more >> f")).await;
            (!is_before).then(theirs);
            refused(&kit, write("f", "new\n"), "`read_file`").await;
            assert!(scene.read("f").contains("theirs"));

            ok(&kit, run("cat f")).await;
            ok(&kit, run("echo again >> f")).await;
            ok(&kit, write("f", "new\n")).await;
        }
    }
}

#[tokio::test]
async fn lines_that_a_person_removed_or_moved_are_not_seen_in_an_earlier_result() {
    for theirs in ["one\n\n  two\n", "three\none\n\n  two\n"] {
        for first in [run("true"), read("f")] {
            let (scene, kit) = start().await;
            ok(&kit, first).await;
            ok(&kit, run("cat f")).await;
            scene.write("f", theirs);
            refused(&kit, write("f", "new\n"), "`read_file`").await;
            assert_eq!(scene.read("f"), theirs);
        }
    }
}

#[tokio::test]
async fn a_persons_change_that_was_put_aside_and_back_is_still_unseen() {
    let (scene, kit) = start().await;
    ok(&kit, read("f")).await;
    scene.write("f", "theirs\n");
    ok(&kit, run("mv f aside; echo clean > f")).await;
    ok(&kit, read("f")).await;
    ok(&kit, run("mv aside f")).await;
    refused(&kit, write("f", "new\n"), STALE).await;
}

#[tokio::test]
async fn a_change_during_a_tool_that_declares_no_writes_is_unseen() {
    let scene = Scene::new(&[("f", TEXT)]);
    let meanwhile = tool_with("deploy", "", |(): (), cx: Context| async move {
        sh_in(cx.workspace().unwrap().root(), "echo theirs >> f")
    });
    let kit = Kit::new(scene.builder(&[]).tool(meanwhile.risk(Risk::Reversible))).await;
    ok(&kit, read("f")).await;
    ok(&kit, ("deploy", json!({}))).await;
    refused(&kit, write("f", "new\n"), STALE).await;
}

#[tokio::test]
async fn what_a_sub_agent_changed_is_unseen() {
    let scene = Scene::new(&[("f", TEXT)]);
    let helper = scene.builder(&[edit("f", "one", "1")]).build().unwrap();
    let helper = SubAgent::new("helper", "Helps").harness(helper);
    let kit = Kit::new(scene.builder(&[]).tool(helper)).await;
    ok(&kit, read("f")).await;
    ok(&kit, ("helper", json!({"objective": "Edit"}))).await;
    assert!(scene.read("f").starts_with("1\n"));
    refused(&kit, write("f", "new\n"), STALE).await;
}

#[tokio::test]
async fn a_result_that_the_model_has_not_read_yet_shows_it_nothing() {
    let scene = Scene::new(&[("f", TEXT)]);
    let mut both = Reply::call("run_command", run("cat f").1);
    both.parts
        .extend(Reply::call("write_file", write("f", "new\n").1).parts);
    let harness = Harness::builder(Scripted::new([both, Reply::text("Done.")]))
        .workspace(scene.folder.clone())
        .tools(files::tools())
        .tool(Shell::default().tool())
        .build()
        .unwrap();
    let receipt = harness.run("Replace it").await.unwrap();
    let trajectory = harness.trajectory(receipt.run()).await.unwrap();
    assert!(trajectory.calls()[1].result.contains(UNREAD));
}
