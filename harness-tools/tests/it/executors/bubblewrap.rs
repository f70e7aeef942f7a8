//! Commands that run through a real wrapper.

use std::time::Duration;

use harness_core::{
    Decision, json,
    testing::{self, Kit},
};
use harness_tools::{
    Shell,
    shell::{SandboxSettings, conformance},
};

use crate::scene::Scene;

const BUBBLEWRAP: &str = "bwrap --ro-bind /usr /usr --ro-bind /etc /etc --ro-bind-try /bin /bin --ro-bind-try /lib /lib \
    --ro-bind-try /lib64 /lib64 --dev /dev --bind {tmp} /tmp --bind {workspace} {workspace} --setenv PATH /usr/bin:/bin";
const ISOLATED: &str = "--unshare-all --proc /proc";

fn bubblewrap(options: &str) -> Shell {
    let words: Vec<_> = BUBBLEWRAP.split(' ').chain(options.split(' ')).collect();
    let settings: SandboxSettings = serde_json::from_value(json!({"wrapper": words})).unwrap();
    settings.build()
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

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_wrapper_that_shows_the_home_directory_does_not_confine() {
    let home = std::env::var("HOME").unwrap();
    let shell = bubblewrap(&format!("{ISOLATED} --ro-bind {home} {home}"));
    let why = shell.why_unconfined().unwrap();
    assert!(why.contains("read the home directory"), "{why}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_repository_that_a_wrapped_command_makes_is_set_aside() {
    let scene = Scene::new(&[]);
    let ran = crate::commands::run(&bubblewrap(ISOLATED), &scene, "mkdir .git").await;
    assert!(ran.success() && !scene.at(".git").exists(), "{ran:?}");
}
