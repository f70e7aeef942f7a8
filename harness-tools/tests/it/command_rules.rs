//! Path rules hold for what a command does.

use std::{fs, time::Duration};

use harness_core::{Answer, Status, json, testing::Kit, tool::Failure};
use harness_tools::{Rules, Shell, rules::RuleSettings};

use crate::{commands::started, sandbox::needs_sandbox, scene::Scene};

async fn kit(scene: &Scene, shell: &Shell, rules: &RuleSettings) -> Kit {
    Kit::new(
        scene
            .builder(&[])
            .tool(shell.tool())
            .policy(rules.build().unwrap()),
    )
    .await
}

#[tokio::test]
async fn what_the_rules_forbid_does_not_last_however_the_command_ends() {
    let rules = Rules::builder()
        .write(["src/**"])
        .read_only(["src/gen"])
        .append_only(["*.log"]);
    for shell in [Shell::default(), Shell::default().unconfined()] {
        for ending in ["true", "exit 1", "sleep 1000"] {
            let files = [
                "src/a",
                "src/gen/b",
                "README",
                "docs/c",
                "kept.log",
                "cut.log",
                "Cargo.toml",
            ];
            let scene = Scene::new(&files.map(|path| (path, "old\n")));
            let line = format!(
                "for f in src/a src/gen/b README cut.log stray docs/stray; do echo new >$f; done; rm docs/c; \
                 echo new >>kept.log; mkdir target; touch target/built; {ending}"
            );
            let kit = kit(
                &scene,
                &shell.clone().timeout(Duration::from_secs(2)),
                &rules,
            )
            .await;
            let called = kit.call("run_command", json!({"command": line})).await;
            assert_eq!(called.failure, Some(Failure::Denied));
            assert!(
                called
                    .text
                    .contains("`stray` is not in `policy.write` (src/**)"),
                "{}",
                called.text
            );
            assert_eq!(
                files.map(|path| scene.read(path)).concat(),
                "new\nold\nold\nold\nold\nnew\nold\nold\n"
            );
            assert!(
                scene.at("target/built").exists()
                    && !scene.at("stray").exists()
                    && !scene.at("docs/stray").exists()
            );
            let copies = fs::read_dir(scene.at(".harness/refused"))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path();
            assert_eq!(fs::read_to_string(copies.join("stray")).unwrap(), "new\n");
        }
    }
}

#[tokio::test]
async fn a_persons_edit_during_a_command_is_not_taken_for_the_commands() {
    needs_sandbox!();
    let scene = Scene::new(&[("README", "old"), ("docs/a", "old")]);
    let kit = kit(
        &scene,
        &Shell::default(),
        &Rules::builder().write(["started", "go"]),
    )
    .await;
    let call = json!({"command": "touch started; until [ -e go ]; do sleep 0.01; done"});
    let theirs = ["README", "docs/a", "docs/new", "go"];
    let (called, ()) = tokio::join!(kit.call("run_command", call), async {
        started(&scene).await;
        theirs.iter().for_each(|path| scene.write(path, "theirs"));
    });
    assert_eq!(
        (called.failure, theirs.map(|path| scene.read(path))),
        (None, theirs.map(|_| "theirs".to_owned()))
    );
}

#[tokio::test]
async fn a_denied_path_cannot_be_read_by_a_command() {
    needs_sandbox!();
    let scene = Scene::new(&[
        ("secrets/a", "hunter2"),
        ("src/a.pem", "hunter2"),
        ("src/b", "hunter3"),
    ]);
    let kit = kit(
        &scene,
        &Shell::default(),
        &Rules::builder().deny(["secrets/**", "*.pem"]),
    )
    .await;
    let text = kit
        .call("run_command", json!({"command": "cat secrets/* src/*"}))
        .await
        .text;
    assert!(
        text.contains("hunter3") && !text.contains("hunter2"),
        "{text}"
    );
}

#[tokio::test]
async fn a_change_that_needs_approval_waits_and_the_command_runs_once() {
    for shell in [Shell::default(), Shell::default().unconfined()] {
        for (answer, expected) in [(Answer::Approve, "new\n"), (Answer::reject("no"), "old\n")] {
            let scene = Scene::new(&[("config/a", "old\n")]);
            let call = json!({"command": "echo new >config/a; echo once >>log"});
            let rules = Rules::builder()
                .ask(["config/**"])
                .allow_commands(["echo"])
                .allow_tools(["run_command"]);
            let builder = scene
                .builder(&[("run_command", call)])
                .tool(shell.tool())
                .policy(rules.build().unwrap());
            let harness = builder.build().unwrap();
            let receipt = harness.run("Configure").await.unwrap();
            assert_eq!(
                (receipt.status(), &*scene.read("config/a")),
                (Status::Waiting, "old\n")
            );
            let request = &receipt.waiting_for()[0];
            assert!(request.reason.contains("-old\n+new"), "{}", request.reason);
            harness
                .answer(receipt.run(), request.id, answer)
                .await
                .unwrap();
            assert_eq!(
                harness.resume(receipt.run()).await.unwrap().status(),
                Status::Unverified
            );
            assert_eq!(
                [scene.read("config/a"), scene.read("log")],
                [expected, "once\n"]
            );
            harness.undo(receipt.run()).await.unwrap();
            assert!(scene.read("config/a") == "old\n" && !scene.at("log").exists());
        }
    }
}
