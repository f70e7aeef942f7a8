//! The two ways in which a model's command gets beyond the sandbox's network. Every server is the test's own.

use harness_core::{Decision, json, testing::Kit};
use harness_tools::{Rules, Shell};

use crate::{
    jobs::line,
    loopback::{Loopback, answer},
    sandbox::needs_sandbox,
    scene::{Scene, ok},
};

const PROXY: &str = "exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}";

async fn server() -> Loopback {
    Loopback::start(|seen| answer(200, &[], format!("got {}", seen.path))).await
}

fn plain(host: &str) -> String {
    format!(r"{PROXY}; printf 'GET http://{host}/a?b HTTP/1.1\r\nHost: other\r\n\r\n' >&3; cat <&3")
}

fn tunnelled(host: &str) -> String {
    format!(
        r"{PROXY}; printf 'CONNECT {host} HTTP/1.1\r\n\r\nGET /a?b HTTP/1.1\r\n\r\n' >&3; cat <&3"
    )
}

fn direct(host: &str) -> String {
    let place = host.replace(':', "/");
    format!(r"exec 3<>/dev/tcp/{place} && printf 'GET /a?b HTTP/1.1\r\n\r\n' >&3 && cat <&3")
}

#[tokio::test]
async fn a_command_reaches_only_the_listed_hosts_and_only_through_the_proxy() {
    needs_sandbox!();
    let listed = server().await;
    let other = server().await;
    let scene = Scene::new(&[]);
    let shell = Shell::default().host(&listed.host);
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
    for request in [plain, tunnelled] {
        let reply = ok(&kit, line(&request(&listed.host))).await;
        assert!(reply.contains("got /a?b"), "{reply}");
        let reply = ok(&kit, line(&request(&other.host))).await;
        let hint = format!(
            "[sandbox] `{}` cannot be reached. The setting `sandbox.hosts`",
            other.host
        );
        assert!(reply.contains(&hint), "{reply}");
    }
    ok(&kit, line(&direct(&listed.host))).await;
    assert_eq!(listed.seen().len(), 2);
    assert_eq!(listed.seen()[0].headers["host"], listed.host);
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn host_rules_hold_for_commands() {
    needs_sandbox!();
    let listed = server().await;
    let scene = Scene::new(&[]);
    let rules = Rules::builder()
        .allow_hosts(["example.com"])
        .build()
        .unwrap();
    let shell = Shell::default().host(&listed.host);
    let kit = Kit::new(scene.builder(&[]).tool(shell.tool()).policy(rules)).await;
    let reply = ok(&kit, line(&tunnelled(&listed.host))).await;
    assert!(reply.contains("403") && listed.seen().is_empty(), "{reply}");
}

#[tokio::test]
async fn hosts_that_would_limit_nothing_are_refused() {
    let scene = Scene::new(&[]);
    for (shell, why) in [
        (
            Shell::default().host("pypi.org").network(true),
            "would limit nothing",
        ),
        (
            Shell::default().host("https://pypi.org/simple"),
            "is not a host",
        ),
    ] {
        let kit = Kit::new(scene.builder(&[]).tool(shell.tool())).await;
        let called = kit.call("run_command", line("true").1).await;
        assert!(
            called.failure.is_some() && called.text.contains(why),
            "{called:?}"
        );
    }
}

#[tokio::test]
async fn an_install_needs_approval_though_its_line_is_allowed() {
    let scene = Scene::new(&[]);
    let rules = Rules::builder()
        .allow_commands(["npm test"])
        .allow_tools(["run_command"]);
    let builder = scene.builder(&[]).tool(Shell::default().install_tool());
    let kit = Kit::new(builder.policy(rules.build().unwrap())).await;
    let decision = kit
        .decide("install_packages", json!({"command": "npm test"}))
        .await;
    assert!(matches!(decision, Decision::Ask(_)), "{decision:?}");
}

#[tokio::test]
async fn only_the_install_has_the_network_and_can_change_packages() {
    needs_sandbox!();
    let registry = server().await;
    let scene = Scene::new(&[("package.json", "{}"), ("node_modules/old/index.js", "")]);
    let shell = Shell::default();
    let rules = Rules::builder()
        .allow_tools(["install_packages"])
        .build()
        .unwrap();
    let builder = scene
        .builder(&[])
        .tool(shell.tool())
        .tool(shell.install_tool());
    let kit = Kit::new(builder.policy(rules)).await;
    let install = format!("({}) >node_modules/new", direct(&registry.host));

    let refused = ok(&kit, line(&install)).await;
    assert!(refused.contains("`install_packages`"), "{refused}");
    ok(&kit, ("install_packages", json!({"command": install}))).await;
    assert!(scene.read("node_modules/new").ends_with("got /a?b"));
    ok(&kit, line(&direct(&registry.host))).await;
    assert_eq!(registry.seen().len(), 1);
}

#[tokio::test]
async fn undo_takes_back_an_install() {
    needs_sandbox!();
    let scene = Scene::new(&[("package.json", "{}"), ("node_modules/old/index.js", "1")]);
    let line = "echo 2 >node_modules/old/index.js; mkdir node_modules/new; echo [] >package.json";
    let harness = scene
        .builder(&[("install_packages", json!({"command": line}))])
        .tool(Shell::default().install_tool())
        .policy(harness_core::policy(|_| Decision::Allow))
        .build()
        .unwrap();
    let receipt = harness.run("Upgrade").await.unwrap();
    assert_eq!(scene.read("node_modules/old/index.js"), "2\n");
    let report = harness.undo(receipt.run()).await.unwrap();
    assert!(report.is_complete(), "{report}");
    assert_eq!(scene.read("node_modules/old/index.js"), "1");
    assert_eq!(scene.read("package.json"), "{}");
    assert!(!scene.at("node_modules/new").exists());
}
