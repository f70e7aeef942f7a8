//! What holds for a command with or without the sandbox.

use std::{env, fs, process::Command, time::Duration};

use harness_core::{
    Decision, MASK, json,
    testing::{self, Kit},
    tool::Failure,
};
use harness_tools::{
    Shell,
    shell::{Exit, Ran},
};
use tokio::task::JoinHandle;

use crate::scene::Scene;

const LONG: Duration = Duration::from_secs(300);
const SECRET: &str = "correct-horse-battery";
/// Leaves a child that holds the output open, and a pipe by which the test sees it live.
const LINGER: &str = "exec 3>alive; sleep 1000 & echo started; touch started";

pub async fn run(shell: &Shell, scene: &Scene, line: &str) -> Ran {
    let kit = Kit::new(testing::builder().secret(SECRET)).await;
    shell
        .run(line, scene.folder.root(), LONG, &kit.context())
        .await
        .unwrap()
}

fn both() -> [Shell; 2] {
    [Shell::default(), Shell::default().unconfined()]
}

/// Finishes when every process that opened `alive` has ended.
pub fn watch(scene: &Scene) -> JoinHandle<()> {
    let pipe = scene.at("alive");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let (sender, ended) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(fs::read(pipe).unwrap()));
    tokio::spawn(async {
        drop(
            tokio::time::timeout(Duration::from_secs(60), ended)
                .await
                .expect("a child lives on"),
        )
    })
}

pub async fn started(scene: &Scene) {
    let appears = async {
        while !scene.at("started").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(LONG, appears).await.unwrap();
}

#[tokio::test]
async fn output_is_merged_in_order_and_masked() {
    for shell in both() {
        let ran = run(
            &shell.env("KEY", SECRET),
            &Scene::new(&[]),
            "echo a; echo b >&2; echo $KEY; exit 3",
        )
        .await;
        assert_eq!(
            (ran.exit, crate::untagged(ran.output)),
            (Exit::Code(3), format!("a\nb\n{MASK}\n"))
        );
    }
}

#[tokio::test]
async fn a_flood_keeps_both_ends_and_no_half_of_a_secret() {
    let line = format!("echo first; yes {SECRET} | head -n 500000; echo last");
    let ran = run(&Shell::default(), &Scene::new(&[]), &line).await;
    assert!(
        ran.output.starts_with("first\n")
            && ran.output.ends_with("last\n")
            && ran.output.len() < 5 << 20
    );
    assert!(ran.output.contains("bytes left out"));
    assert!(!ran.output.contains("co") && !ran.output.contains("ry"));
}

#[tokio::test]
async fn the_environment_is_clean() {
    // Cargo sets both for a test.
    let line = "echo ${CARGO_MANIFEST_DIR:-none} $CARGO_PKG_NAME";
    for shell in both() {
        let ran = run(&shell.pass_env("CARGO_PKG_NAME"), &Scene::new(&[]), line).await;
        assert_eq!(
            ran.output,
            format!("none {}\n", env::var("CARGO_PKG_NAME").unwrap())
        );
    }
}

#[tokio::test]
async fn nothing_waits_for_a_keyboard() {
    for shell in both() {
        let ran = run(
            &shell,
            &Scene::new(&[]),
            "cat; (: </dev/tty) 2>/dev/null || echo no terminal",
        )
        .await;
        assert_eq!(ran.output, "no terminal\n");
    }
}

#[tokio::test]
async fn a_child_ends_with_its_command() {
    for shell in both() {
        let scene = Scene::new(&[]);
        let children = watch(&scene);
        let ran = run(&shell, &scene, LINGER).await;
        assert_eq!((ran.exit, &*ran.output), (Exit::Code(0), "started\n"));
        children.await.unwrap();
    }
}

#[tokio::test]
async fn a_timeout_ends_every_child_and_is_a_known_outcome() {
    for shell in both() {
        let scene = Scene::new(&[]);
        let children = watch(&scene);
        let kit = Kit::new(
            scene
                .builder(&[])
                .tool(shell.timeout(Duration::from_secs(2)).tool()),
        )
        .await;
        let called = kit
            .call(
                "run_command",
                json!({"command": format!("trap '' TERM; {LINGER}; wait")}),
            )
            .await;
        assert_eq!(
            called.text,
            "started\n[timed out after 2s; the setting `sandbox.timeout` allows longer]"
        );
        children.await.unwrap();
    }
}

#[tokio::test]
async fn a_cancel_ends_every_child() {
    for shell in both() {
        let (scene, line) = (Scene::new(&[]), format!("{LINGER}; wait"));
        let children = watch(&scene);
        tokio::select! {
            ran = run(&shell, &scene, &line) => panic!("{ran:?}"),
            () = started(&scene) => {}
        }
        children.await.unwrap();
    }
}

#[tokio::test]
async fn the_death_of_the_harness_ends_every_child() {
    if let (Ok(root), Ok(which)) = (env::var("DOOMED_IN"), env::var("DOOMED_SHELL")) {
        let (shell, cx) = (
            &both()[which.parse::<usize>().unwrap()],
            Kit::new(testing::builder()).await.context(),
        );
        panic!(
            "{:?}",
            shell.run(&format!("{LINGER}; wait"), root, LONG, &cx).await
        );
    }
    for which in ["0", "1"] {
        let scene = Scene::new(&[]);
        let children = watch(&scene);
        let mut harness = Command::new(env::current_exe().unwrap());
        harness
            .arg("the_death_of_the_harness")
            .env("DOOMED_IN", scene.folder.root())
            .env("DOOMED_SHELL", which);
        let mut harness = harness
            .env("TMPDIR", scene.outside.path())
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        started(&scene).await;
        harness.kill().unwrap();
        harness.wait().unwrap();
        children.await.unwrap();
    }
}

#[tokio::test]
async fn with_no_sandbox_or_with_the_network_a_command_needs_approval() {
    for shell in [
        Shell::default().unconfined(),
        Shell::default().network(true),
    ] {
        let scene = Scene::new(&[]);
        let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
        assert!(matches!(
            kit.decide("run_command", json!({"command": "ls"})).await,
            Decision::Ask(_)
        ));
        let asked = kit
            .call("run_command", json!({"command": "echo hi"}))
            .await
            .asked
            .unwrap();
        assert!(asked.preview.unwrap().starts_with("$ echo hi\nIt runs "));
    }
    assert!(
        !run(&Shell::default().unconfined(), &Scene::new(&[]), "true")
            .await
            .confined
    );
}

#[tokio::test]
async fn a_line_that_cannot_run_is_refused_with_the_cause() {
    let scene = Scene::new(&[]);
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    let long = "x".repeat(200_000);
    for (line, cause) in [(" ", "empty"), ("a\0b", "NUL"), (&long, "128 KiB")] {
        let called = kit.call("run_command", json!({"command": line})).await;
        assert!(
            called.failure == Some(Failure::InvalidArguments) && called.text.contains(cause),
            "{}",
            called.text
        );
    }
}
