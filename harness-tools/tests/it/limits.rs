//! The limits on a command's memory and processes.

use harness_core::{json, testing::Kit};
use harness_tools::{Shell, shell::SandboxSettings};

use crate::{commands::run, sandbox::needs_sandbox, scene::Scene};

#[tokio::test]
async fn a_command_with_too_many_processes_is_ended_and_told_the_setting() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let shell = Shell::default().max_processes(20);
    let line = "for _ in $(seq 30); do sleep 100 & done; wait";
    let ran = run(&shell, &scene, line).await;
    assert!(
        !ran.success() && ran.output.contains("`sandbox.processes`"),
        "{ran:?}"
    );
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let called = kit.call("run_command", json!({"command": line})).await;
    assert!(called.text.contains("`sandbox.processes`"), "{called:?}");
    assert_eq!(
        kit.call("run_command", json!({"command": "true"}))
            .await
            .text,
        "[exit code 0]"
    );
}

#[tokio::test]
async fn memory_is_counted_across_processes_and_what_they_share_once() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let shell = Shell::default().max_memory(100 << 20);
    let fill = "printf -v text %20000000s";
    let shared = run(
        &shell,
        &scene,
        &format!("{fill}; for _ in $(seq 8); do (sleep 1; :) & done; wait"),
    )
    .await;
    assert!(shared.success(), "{shared:?}");
    let apart = run(
        &shell,
        &scene,
        &format!("for _ in $(seq 8); do ({fill}; sleep 100; :) & done; wait"),
    )
    .await;
    assert!(
        !apart.success() && apart.output.contains("100 MiB of memory"),
        "{apart:?}"
    );
}

#[test]
fn a_limit_is_written_with_its_unit() {
    let read = serde_json::from_value::<SandboxSettings>;
    assert_eq!(read(json!({"memory": "8G"})).unwrap().memory, Some(8 << 30));
    assert_eq!(
        read(json!({"memory": "512 MiB"})).unwrap().memory,
        Some(512 << 20)
    );
    for wrong in [json!(8), json!("0G"), json!("lots"), json!("99999999999T")] {
        assert!(
            read(json!({"memory": wrong}))
                .unwrap_err()
                .to_string()
                .contains("`8G`")
        );
    }
    assert!(read(json!({"processes": 0})).is_err());
}
