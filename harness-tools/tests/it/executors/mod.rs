//! Commands that run through a wrapper, and the probe that every backend must pass.

mod bubblewrap;

use std::{io, process::Command, time::Duration};

use harness_core::{
    Decision, json,
    testing::{self, Kit},
};
use harness_tools::{
    Shell,
    shell::{Executor, Scope, Wrapper, conformance},
};

use crate::{commands::run, sandbox::needs_sandbox, scene::Scene};

#[tokio::test]
async fn the_built_in_sandbox_passes_the_conformance_suite() {
    needs_sandbox!();
    conformance::check(&Shell::default(), Scene::new(&[]).folder.root()).await;
}

/// It claims to enforce everything, and enforces nothing.
struct Open;

impl Executor for Open {
    fn name(&self) -> String {
        "an open door".into()
    }

    fn shell(&self, _: &Scope) -> io::Result<Command> {
        let mut command = Command::new("/bin/sh");
        command.env("THROUGH", "the door");
        Ok(command)
    }

    fn enforces_paths(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn the_probe_finds_every_escape_and_commands_then_need_approval() {
    let scene = Scene::new(&[]);
    let shell = Shell::default().executor(Open);
    let why = shell.why_unconfined().unwrap();
    for escape in [
        "read a file outside",
        "change a file outside",
        "read a hidden",
        "change git's",
        "signal",
        "connect",
    ] {
        assert!(why.contains(escape), "{escape}: {why}");
    }
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    let decision = kit.decide("run_command", &json!({"command": "ls"})).await;
    assert!(matches!(decision, Decision::Ask(_)), "{decision:?}");
    let ran = run(&shell, &scene, "echo $THROUGH").await;
    assert_eq!((ran.confined, &*ran.output), (false, "the door\n"));
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn processes_end_even_where_the_executor_has_no_process_namespace() {
    let scene = Scene::new(&[]);
    let children = crate::commands::watch(&scene);
    let line = "exec 3>alive; setsid sh -c 'touch up; sleep 1000' & until [ -e up ]; do :; done";
    assert!(
        run(&Shell::default().executor(Open), &scene, line)
            .await
            .success()
    );
    children.await.unwrap();
}

#[tokio::test]
async fn a_wrapper_that_fails_is_an_error_and_never_a_command_on_this_machine() {
    let scene = Scene::new(&[]);
    let shell = Shell::default().executor(Wrapper::new([
        "sh",
        "-c",
        "echo no such container >&2; exit 1",
    ]));
    assert!(
        shell
            .why_unconfined()
            .unwrap()
            .contains("no such container")
    );
    let cx = Kit::new(testing::builder()).await.context();
    let ran = shell
        .run(
            "touch ran",
            scene.folder.root(),
            Duration::from_secs(60),
            &cx,
        )
        .await;
    assert!(
        ran.unwrap_err().to_string().contains("no such container") && !scene.at("ran").exists()
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_executor_runs_commands_in_a_member_of_a_cargo_workspace() {
    let scene = Scene::new(&[("Cargo.toml", ""), ("member/Cargo.toml", "")]);
    scene.sh("git init -q && git add -A");
    let cx = Kit::new(testing::builder()).await.context();
    let shell = Shell::default().executor(Open);
    let ran = shell.run(
        "ls Cargo.toml",
        scene.at("member"),
        Duration::from_secs(60),
        &cx,
    );
    assert_eq!(ran.await.unwrap().output, "Cargo.toml\n");
}
