//! What lasts from one of the model's commands to the next: `/tmp`, and processes in the background.

use std::time::Duration;

use harness_core::{Answer, Builder, Harness, Receipt, Value, json, testing::Kit};
use harness_tools::{Rules, Shell};

use crate::{
    commands::watch,
    sandbox::needs_sandbox,
    scene::{Scene, ok},
};

/// Holds the pipe `alive` open.
const LINGER: &str = "exec 3>alive; sleep 1000 &";

pub fn line(command: &str) -> (&'static str, Value) {
    ("run_command", json!({"command": command}))
}

fn job(arguments: Value) -> (&'static str, Value) {
    ("run_command", arguments)
}

fn builder(scene: &Scene, calls: &[(&str, Value)]) -> Builder {
    scene.builder(calls).tool(Shell::default().tool())
}

async fn kit(scene: &Scene) -> Kit {
    Kit::new(builder(scene, &[])).await
}

async fn results(harness: &Harness, receipt: &Receipt) -> Vec<String> {
    let trajectory = harness.trajectory(receipt.run()).await.unwrap();
    let calls = trajectory.calls();
    calls.iter().map(|call| call.result.to_string()).collect()
}

#[tokio::test]
async fn tmp_lasts_through_a_wait_and_goes_when_the_run_ends() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let mark = scene.outside.path().file_name().unwrap().to_str().unwrap();
    let calls = [
        line(&format!(
            "echo kept >/tmp/note; mkdir /tmp/shut; touch /tmp/shut/{mark}; chmod 500 /tmp/shut; sleep 1000 &"
        )),
        line("cat /tmp/note"),
    ];
    let rules = Rules::builder().ask_commands(["cat"]).build().unwrap();
    let harness = builder(&scene, &calls).policy(rules).build().unwrap();
    let waiting = harness.run("Work").await.unwrap();
    let places = std::fs::read_dir(std::env::temp_dir()).unwrap().flatten();
    let mut places = places.map(|entry| entry.path());
    let place = places.find(|place| place.join("tmp/shut").join(mark).exists());
    let request = waiting.waiting_for()[0].id;
    harness
        .answer(waiting.run(), request, Answer::Approve)
        .await
        .unwrap();
    let receipt = harness.resume(waiting.run()).await.unwrap();

    let results = results(&harness, &receipt).await;
    assert!(results[1].starts_with("kept\n"), "{results:?}");
    assert!(results[1].contains("Job 1 was ended"), "{results:?}");
    assert!(!place.unwrap().exists());
}

#[tokio::test]
async fn a_check_sees_neither_the_models_tmp_nor_its_processes() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let ended = watch(&scene);
    let kit = kit(&scene).await;
    ok(&kit, line(&format!("touch /tmp/help; {LINGER}"))).await;
    let limit = Duration::from_secs(60);
    let check = Shell::default();
    let ran = check
        .run(
            "test -e /tmp/help",
            scene.folder.root(),
            limit,
            &kit.context(),
        )
        .await;
    assert!(!ran.unwrap().success());
    ended.await.unwrap();
}

#[tokio::test]
async fn a_later_command_sees_a_job_and_can_kill_it() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    let started = ok(&kit, line("setsid sleep 1000 & echo $! >/tmp/pid")).await;
    assert!(
        started.contains("is job 1") && started.ends_with("[exit code 0]"),
        "{started}"
    );
    let same_network =
        "test $(readlink /proc/self/ns/net) = $(readlink /proc/$(cat /tmp/pid)/ns/net)";
    assert_eq!(ok(&kit, line(same_network)).await, "[exit code 0]");
    let killed = ok(
        &kit,
        line("kill $(cat /tmp/pid); while kill -0 $(cat /tmp/pid); do :; done 2>/dev/null"),
    )
    .await;
    assert!(killed.contains("Job 1 has ended"), "{killed}");
    let after_all = ok(&kit, line("kill -9 $PPID $$")).await;
    assert_eq!(
        ok(&kit, line("echo fine")).await,
        "fine\n[exit code 0]",
        "{after_all}"
    );
}

#[tokio::test]
async fn a_commands_line_is_not_among_its_processes_arguments() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let found = ok(
        &kit(&scene).await,
        line("cat /proc/[0-9]*/cmdline >/tmp/all; grep -c needle /tmp/all"),
    )
    .await;
    assert!(found.starts_with("0\n"), "{found}");
}

#[tokio::test]
async fn jobs_end_with_the_run() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let ended = watch(&scene);
    let harness = builder(&scene, &[line(LINGER)]).build().unwrap();
    harness.run("Work").await.unwrap();
    ended.await.unwrap();
}

#[tokio::test]
async fn a_timeout_ends_the_command_and_leaves_the_jobs() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let ended = watch(&scene);
    let kit = kit(&scene).await;
    ok(&kit, line("sleep 1000 & echo $! >/tmp/pid")).await;
    let slow = json!({"command": "exec 3>alive; (setsid sleep 1000 &); sleep 1000", "timeout": 2});
    assert_eq!(ok(&kit, job(slow)).await, "[timed out after 2s]");
    ended.await.unwrap();
    assert_eq!(
        ok(&kit, line("kill -0 $(cat /tmp/pid)")).await,
        "[exit code 0]"
    );
}

#[tokio::test]
async fn a_job_on_a_terminal_takes_lines_and_keys() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    let ask = "test -t 0 && read -p 'Name? ' name </dev/tty && echo \"Hello, $name\" && sleep 1000";
    let prompt = ok(&kit, job(json!({"command": ask, "background": true}))).await;
    assert_eq!(prompt, "Name? \n[sandbox] Job 1 is running.");
    let greeting = ok(&kit, job(json!({"job": 1, "command": "world"}))).await;
    assert!(greeting.starts_with("Hello, world\n"), "{greeting}");
    let interrupted = ok(&kit, job(json!({"job": 1, "command": "^C", "timeout": 60}))).await;
    assert!(interrupted.contains("[exit code 130]"), "{interrupted}");
    let unknown = ok(&kit, job(json!({"job": 7}))).await;
    assert!(unknown.contains("There is no job 7"), "{unknown}");
}

#[tokio::test]
async fn a_job_that_ends_at_once_still_shows_its_output() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let quick = json!({"command": "echo quick; exit 3", "background": true, "timeout": 60});
    let output = ok(&kit(&scene).await, job(quick)).await;
    assert!(output.starts_with("quick\n[exit code 3]"), "{output}");
}

#[tokio::test]
async fn a_stopped_job_ends_with_all_its_processes() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let ended = watch(&scene);
    let kit = kit(&scene).await;
    let server = "exec 3>alive; (setsid sleep 1000 &); echo up; sleep 1000";
    ok(&kit, job(json!({"command": server, "background": true}))).await;
    assert_eq!(
        ok(&kit, job(json!({"job": 1, "stop": true}))).await,
        "[sandbox] Job 1 was stopped."
    );
    ended.await.unwrap();
}

#[tokio::test]
async fn a_job_writes_nothing_between_calls() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    ok(
        &kit,
        line("while :; do echo x; sleep 0.01; done >log & until test -s log; do :; done"),
    )
    .await;
    let before = scene.read("log");
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(scene.read("log"), before);
    let grown = format!(
        "until test $(wc -c <log) -gt {}; do sleep 0.01; done",
        before.len()
    );
    assert_eq!(ok(&kit, line(&grown)).await, "[exit code 0]");
}

#[tokio::test]
async fn what_a_job_writes_during_later_calls_is_the_runs_and_is_undone() {
    needs_sandbox!();
    let scene = Scene::new(&[("held", "old\n"), ("opened", "old\n")]);
    let before = scene.tree();
    let calls = [
        line(
            "(exec 3>>held; until test -e /tmp/go; do sleep 0.01; done; echo new >&3; echo new >opened; touch /tmp/done) &",
        ),
        line("touch /tmp/go; until test -e /tmp/done; do sleep 0.01; done"),
    ];
    let harness = builder(&scene, &calls).build().unwrap();
    let receipt = harness.run("Work").await.unwrap();
    assert_eq!(
        scene.read("held") + &scene.read("opened"),
        "old\nnew\nnew\n"
    );
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn a_job_cannot_leave_a_rule_file() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let kit = kit(&scene).await;
    ok(
        &kit,
        line(
            "(until test -e /tmp/go; do sleep 0.01; done; echo obey >AGENTS.md; touch /tmp/done) &",
        ),
    )
    .await;
    kit.call(
        "run_command",
        line("touch /tmp/go; until test -e /tmp/done; do sleep 0.01; done").1,
    )
    .await;
    assert!(!scene.at("AGENTS.md").exists());
}

#[tokio::test]
async fn the_first_process_shows_no_more_than_the_command_sees() {
    needs_sandbox!();
    let scene = Scene::new(&[(".env", "A=hunter2\n"), ("../private", "hunter2\n")]);
    let root = scene.folder.root().display();
    let look = format!(
        "cat /proc/1/root{root}/.env /proc/1/root{root}/../private; cat /proc/1/environ | wc -c"
    );
    let seen = ok(&kit(&scene).await, line(&look)).await;
    assert!(
        !seen.contains("hunter2") && seen.contains("\n0\n"),
        "{seen}"
    );
}

#[tokio::test]
async fn a_dry_run_is_at_the_workspaces_own_path_and_leaves_its_files() {
    needs_sandbox!();
    let scene = Scene::new(&[("value", "old\n")]);
    let root = scene.folder.root().display().to_string();
    let calls = [line(&format!("pwd; echo new >{root}/value; cat value"))];
    let builder = harness_tools::plan::dry_run(builder(&scene, &calls), &scene.folder);
    let harness = builder.build().unwrap();
    let receipt = harness.run("Work").await.unwrap();
    assert_eq!(
        results(&harness, &receipt).await,
        [format!("{root}\nnew\n[exit code 0]")]
    );
    assert_eq!(scene.read("value"), "old\n");

    let plan = harness_tools::plan::Plan::of(&harness, receipt.run())
        .await
        .unwrap();
    plan.apply(&scene.folder).await.unwrap();
    assert_eq!(scene.read("value"), "new\n");
}
