//! The model learns each rule at the start, and is refused at the write.

use harness_core::{
    Criterion, json,
    testing::{Kit, Scripted},
    tool::Failure,
};
use harness_tools::{Shell, files};
use harness_verify::{Check, Command, Gate};
use tempfile::TempDir;

use crate::support::*;

const FILES: Files = &[("src/a.py", ""), ("tests/test_a.py", ""), ("README.md", "")];

async fn kit(done_when: &str) -> (Kit, TempDir) {
    let root = folder(FILES);
    let builder = agent(&root, &Scripted::default())
        .tools(files::tools())
        .tool(Shell::default().tool());
    (
        Kit::of(builder.build().unwrap().run(contract(done_when))).await,
        root,
    )
}

async fn is_refused(kit: &Kit, path: &str) -> bool {
    let called = kit
        .call("append_file", json!({"path": path, "content": "x"}))
        .await;
    assert!(
        called.failure.is_none() || called.text.contains("call `escalate`"),
        "{called:?}"
    );
    called.failure == Some(Failure::Denied)
}

#[tokio::test]
async fn the_model_is_told_each_command_and_each_protected_path() {
    let done_when =
        "[{name: a, run: sh -c true, protect: tests}, {name: b, any: [{unchanged: README.md}, {run: ls src}]},
        {name: c, forbid: eval, in: src}, mine]";
    let (root, model) = (folder(FILES), Scripted::new([done()]));
    let builder =
        agent(&root, &model).verifier("mine", Check::new(Command::default(), ("run", "echo mine")));
    builder
        .build()
        .unwrap()
        .run(contract(done_when))
        .await
        .unwrap();
    let task = model.requests()[0].last_text();
    for told in [
        "Runs `sh -c true`. Do not change, add or remove: tests. Existing",
        "One of: (unchanged README.md), (run ls src",
        "eval",
        "echo mine",
    ] {
        assert!(task.contains(told), "no {told:?} in {task}");
    }
}

#[tokio::test]
async fn a_write_that_would_break_a_criterion_is_refused() {
    for (done_when, closed) in [
        (
            "{run: 'true', protect: tests}",
            ["tests/test_a.py", "tests/new.py", "conftest.py"],
        ),
        (
            "{all: [{unchanged: [tests, '*.md']}]}",
            ["tests/test_a.py", "./src/../README.md", "src/new.md"],
        ),
        (
            "{changed: src/a.py, only: docs}",
            ["tests/test_a.py", "README.md", "src/b.py"],
        ),
    ] {
        let (kit, _root) = kit(done_when).await;
        for path in closed {
            assert!(is_refused(&kit, path).await, "{done_when}: {path}");
        }
        assert!(!is_refused(&kit, "src/a.py").await, "{done_when}");
    }
}

#[tokio::test]
async fn a_command_cannot_change_a_protected_file() {
    for done_when in [
        "{name: tidy, run: 'true', protect: tests/*.py}",
        "{name: tidy, changed: src, only: src}",
    ] {
        let (kit, root) = kit(done_when).await;
        let line = "echo x >src/b.py; echo x >tests/test_a.py; echo x >tests/new.py";
        let called = kit.call("run_command", json!({"command": line})).await;
        let read = |path: &str| std::fs::read_to_string(root.path().join(path)).ok();
        assert_eq!(
            ["src/b.py", "tests/test_a.py", "tests/new.py"].map(read),
            [Some("x\n".into()), Some("".into()), None]
        );
        assert!(
            called.text.contains("the check `tidy`") && called.text.contains("`escalate`"),
            "{called:?}"
        );
    }
}

#[tokio::test]
async fn where_one_part_is_enough_only_what_breaks_every_part_is_refused() {
    let (open, _root) = kit("{any: [{unchanged: tests}, {run: 'true'}]}").await;
    assert!(!is_refused(&open, "tests/test_a.py").await);
    let (shared, _root) =
        kit("{any: [{unchanged: [tests, src]}, {run: 'true', protect: tests}]}").await;
    assert!(is_refused(&shared, "tests/test_a.py").await && !is_refused(&shared, "src/a.py").await);
}

#[tokio::test]
async fn a_protected_file_that_the_run_has_changed_can_be_put_back() {
    let (kit, _root) = kit("{unchanged: tests}").await;
    kit.call("put", json!({"path": "tests/new.py", "text": ""}))
        .await;
    assert_eq!(
        kit.call("delete_file", json!({"path": "tests/new.py"}))
            .await
            .failure,
        None
    );
    assert!(is_refused(&kit, "tests/new.py").await);
}

#[tokio::test]
async fn a_gate_whose_protection_matches_nothing_stays_shut() {
    let root = folder(FILES);
    let gate = Gate::before(
        "put",
        Command::default(),
        Criterion::new("run", "true").with("protect", "test"),
    );
    let kit = Kit::new(agent(&root, &Scripted::default()).hook(gate)).await;
    assert!(
        kit.call("put", json!({"path": "a", "text": ""}))
            .await
            .text
            .contains("protect: `test` matches nothing")
    );
}
