//! Commands that run through a wrapper, and the probe that every backend must pass.

use std::{io, process::Command, time::Duration};

use harness_core::{
    Decision, json,
    testing::{self, Kit},
};
use harness_tools::{
    Shell,
    shell::{Executor, SandboxSettings, Scope, Wrapper, conformance},
};

use crate::{commands::run, sandbox::needs_sandbox, scene::Scene};

const BUBBLEWRAP: &str = "bwrap --ro-bind /usr /usr --ro-bind /etc /etc --ro-bind-try /bin /bin --ro-bind-try /lib /lib \
    --ro-bind-try /lib64 /lib64 --dev /dev --bind {tmp} /tmp --bind {workspace} {workspace} --setenv PATH /usr/bin:/bin";
const ISOLATED: &str = "--unshare-all --proc /proc";

fn bubblewrap(options: &str) -> Shell {
    let words: Vec<_> = BUBBLEWRAP.split(' ').chain(options.split(' ')).collect();
    let settings: SandboxSettings = serde_json::from_value(json!({"wrapper": words})).unwrap();
    settings.build()
}

#[tokio::test]
async fn the_built_in_sandbox_passes_the_conformance_suite() {
    needs_sandbox!();
    conformance::check(&Shell::default(), Scene::new(&[]).folder.root()).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_wrapper_passes_the_conformance_suite() {
    conformance::check(&bubblewrap(ISOLATED), Scene::new(&[]).folder.root()).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_wrapped_command_runs_unasked_and_can_be_undone() {
    let scene = Scene::new(&[("a", "1"), (".git/config", "")]);
    let closed = "--ro-bind {workspace}/.git {workspace}/.git --ro-bind {workspace}/.harness {workspace}/.harness";
    let shell = bubblewrap(&format!(
        "{ISOLATED} {}",
        closed.replace("bind", "bind-try")
    ));
    let call = json!({"command": "rm a; touch b"});
    let builder = || {
        scene
            .builder(&[("run_command", call.clone())])
            .tool(shell.tool())
    };
    assert_eq!(
        Kit::new(builder()).await.decide("run_command", &call).await,
        Decision::Allow
    );
    let harness = builder().build().unwrap();
    let receipt = harness.run("Tidy").await.unwrap();
    assert_eq!(
        harness.undo(receipt.run()).await.unwrap().restored,
        ["a", "b"]
    );
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_wrapper_that_leaves_git_writable_starts_no_command() {
    let scene = Scene::new(&[(".git/config", "")]);
    let cx = Kit::new(testing::builder()).await.context();
    let ran = bubblewrap(ISOLATED)
        .run(
            "touch ran",
            scene.folder.root(),
            Duration::from_secs(60),
            &cx,
        )
        .await;
    let error = ran.unwrap_err().to_string();
    assert!(
        error.contains("could write to `.git`") && !scene.at("ran").exists(),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_wrapper_that_shares_the_network_confines_only_if_that_is_granted() {
    let shell = bubblewrap(&format!("{ISOLATED} --share-net"));
    assert!(
        shell
            .why_unconfined()
            .unwrap()
            .contains("connect to a server on this machine")
    );
    assert_eq!(shell.network(true).why_unconfined(), None);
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
