//! Confinement. Every folder, home and listener here is the test's own.

use std::{env, fs, io::Write, net::TcpListener, os::unix, path::PathBuf};

use harness_core::{Decision, Status, json, testing::Kit, tool::Failure};
use harness_tools::{Shell, shell::SetupSettings};

use crate::{
    commands::{run, started, watch},
    scene::{Scene, tree},
};

/// Ends a test on a system that has no sandbox, unless `REQUIRE_SANDBOX` is set.
macro_rules! needs_sandbox {
    () => {
        if let Some(why) = harness_tools::Shell::default().why_unconfined() {
            assert!(std::env::var_os("REQUIRE_SANDBOX").is_none(), "{why}");
            return eprintln!("skipped: {why}");
        }
    };
}
pub(crate) use needs_sandbox;

/// Whether commands have mounts and a `/proc` of their own. Under Landlock they share the machine's.
pub fn has_namespaces() -> bool {
    let shell = Shell::default();
    shell
        .confinement()
        .is_ok_and(|it| it.to_string() == "namespaces")
}

/// A shell whose home folder is a new one, beside the workspace.
fn at_home(scene: &Scene, files: &[(&str, &str)]) -> (Shell, PathBuf) {
    let home = scene.at("../home");
    fs::create_dir(&home).unwrap();
    files
        .iter()
        .for_each(|(path, text)| scene.write(&format!("../home/{path}"), text));
    let home = home.canonicalize().unwrap();
    (
        Shell::default()
            .env("HOME", &home)
            .env("CARGO_HOME", home.join(".cargo")),
        home,
    )
}

async fn blocked(shell: &Shell, scene: &Scene, line: &str, setting: &str) {
    let ran = run(shell, scene, line).await;
    assert!(
        ran.confined && !ran.success() && ran.output.contains(setting),
        "{line}: {ran:?}"
    );
    assert!(!ran.output.contains("hunter2"), "{line}: {ran:?}");
}

async fn works(shell: &Shell, scene: &Scene, line: &str) -> String {
    let ran = run(shell, scene, line).await;
    assert!(ran.success(), "{line}: {ran:?}");
    ran.output
}

#[tokio::test]
async fn writes_stay_in_the_workspace_and_a_private_temporary_folder() {
    needs_sandbox!();
    let scene = Scene::new(&[("../other/file", "theirs")]);
    let (shell, _) = at_home(&scene, &[(".profile", "theirs")]);
    let (shell, before) = (shell.readable("../other"), tree(scene.outside.path()));
    for line in [
        "echo >../new",
        "echo >../other/file",
        "rm ../other/file",
        "chmod 0 ../other/file",
        "echo >~/.profile",
    ] {
        blocked(&shell, &scene, line, "`sandbox.write`").await;
    }
    blocked(
        &shell,
        &scene,
        "ln -s ../other/file link; echo >link; s=$?; rm link; exit $s",
        "`sandbox.write`",
    )
    .await;
    assert_eq!(tree(scene.outside.path()), before);

    let temporary = works(&shell, &scene, "echo ours >new && mktemp").await;
    assert!(scene.read("new") == "ours\n" && !fs::exists(temporary.trim()).unwrap());
    works(
        &shell.writable("../other"),
        &scene,
        "echo granted >../other/file",
    )
    .await;
    assert_eq!(scene.read("../other/file"), "granted\n");
}

#[tokio::test]
async fn a_command_has_no_privilege_over_its_mounts_and_sees_no_other_process() {
    needs_sandbox!();
    let status = works(
        &Shell::default(),
        &Scene::new(&[]),
        "cat /proc/self/status; for it in /proc/[0-9]*; do read name <$it/comm && printf '%s ' $name; done 2>/dev/null; :",
    )
    .await;
    // Only in a namespace can an ordinary user shrink the bounding set. With no new privileges it grants nothing.
    let bounding = has_namespaces().then_some("CapBnd:\t");
    for set in ["CapEff:\t", "CapPrm:\t"].into_iter().chain(bounding) {
        let bits = status
            .lines()
            .find_map(|line| line.strip_prefix(set))
            .unwrap();
        // Root keeps CHOWN, DAC_OVERRIDE and FOWNER.
        assert_eq!(
            u64::from_str_radix(bits, 16).unwrap() & !0b1011,
            0,
            "{status}"
        );
    }
    assert!(
        status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"),
        "{status}"
    );
    let mut seen: Vec<_> = status.lines().last().unwrap().split_whitespace().collect();
    seen.sort_unstable();
    assert_eq!(seen, ["bash", "sh"]);
}

#[tokio::test]
async fn credentials_cannot_be_read() {
    needs_sandbox!();
    let inside = [
        ".env",
        "api/.env.production",
        ".harness/snapshots/a",
        "deploy/id_rsa",
        ".ai/.env",
    ];
    let scene = Scene::new(&inside.map(|path| (path, "hunter2")));
    scene.write(".env.example", "sample");
    let own = [".ssh/id_ed25519", ".aws/credentials", ".netrc"];
    let (shell, _) = at_home(&scene, &own.map(|path| (path, "hunter2")));
    scene.write("../home/diary", "hunter2");
    scene.write("../home/.cargo/credentials.toml", "hunter2");
    for path in inside.into_iter().chain(["~/diary"]) {
        blocked(&shell, &scene, &format!("cat {path}"), "`sandbox.read`").await;
    }
    for shell in [shell.clone(), shell.clone().readable("~")] {
        for path in own {
            blocked(&shell, &scene, &format!("cat ~/{path}"), "`sandbox.read`").await;
        }
        blocked(&shell, &scene, "cat ~/.cargo/credentials.toml", "").await;
    }
    // Neither moving a file nor disguising its folder uncovers it for the next command.
    run(
        &shell,
        &scene,
        "mv .env a; ln .env b; mkdir node_modules; mv api node_modules/; touch deploy/pyvenv.cfg",
    )
    .await;
    assert!(
        !run(&shell, &scene, "grep -r hunter . 2>&1")
            .await
            .output
            .contains("hunter2")
    );
    assert_eq!(
        works(&shell.readable(".env"), &scene, "cat .env .env.example").await,
        "hunter2sample"
    );
}

#[tokio::test]
async fn tokens_are_left_out_of_configuration_that_tools_need() {
    needs_sandbox!();
    let git =
        "[remote]\nurl = https://me:hunter2@example.com/a.git\n[http]\nextraheader = hunter2\n";
    let scene = Scene::new(&[
        (".git/config", git),
        (
            ".npmrc",
            "save-exact=true\n//example.com/:_authToken=hunter2\n",
        ),
    ]);
    let shown = works(&Shell::default(), &scene, "cat .git/config .npmrc").await;
    assert_eq!(
        shown,
        "[remote]\nurl = https://example.com/a.git\n[http]\n\nsave-exact=true\n\n"
    );
}

#[tokio::test]
async fn tokens_are_left_out_however_a_setting_is_written() {
    needs_sandbox!();
    let (written, left): (Vec<_>, Vec<_>) = [
        ("helper = \"!f() { echo password=hunter2; }; f\"", ""),
        (
            "[http] extraHeader = Authorization: \\\r\n  hunter2",
            "[http]",
        ),
        ("proxy = socks5://me:hunter2@h", "proxy = socks5://h"),
        ("proxy = me:hunter2@h:8080", "proxy = h:8080"),
        (
            "urls = https://h/a HTTPS://hunter2@h/b",
            "urls = https://h/a HTTPS://h/b",
        ),
        ("url = https://h/a?private_token=hunter2", ""),
        ("ours = { index = \"a\", \"token\" = \"hunter2\" }", ""),
        ("token = \"\"\"\nhunter2\n\"\"\"", ""),
        ("key=\"hunter2\"", ""),
        ("smtpPass = hunter2", ""),
        ("url = ssh://git@h:22/a", "url = ssh://git@h:22/a"),
        (
            "url = https://h # me@example.com",
            "url = https://h # me@example.com",
        ),
        ("signingkey = A1", "signingkey = A1"),
    ]
    .into_iter()
    .unzip();
    let scene = Scene::new(&[(".git/config", &written.join("\n"))]);
    assert_eq!(
        works(&Shell::default(), &scene, "cat .git/config").await,
        left.join("\n")
    );
}

#[tokio::test]
async fn tokens_are_left_out_of_the_settings_of_submodules_and_worktrees() {
    needs_sandbox!();
    let scene = Scene::new(&[
        (".git/modules/libs/a/HEAD", ""),
        (".git/worktrees/c/HEAD", ""),
    ]);
    let files = [
        "config",
        "modules/libs/a/config",
        "modules/libs/a/modules/b/config",
        "worktrees/c/config.worktree",
    ];
    for file in files {
        scene.write(
            &format!(".git/{file}"),
            b"# caf\xe9\nurl = https://me:hunter2@example.com/a.git\n",
        );
    }
    let shown = works(
        &Shell::default(),
        &scene,
        &format!("cd .git; cat {}", files.join(" ")),
    )
    .await;
    assert_eq!(
        shown.matches("https://example.com/a.git").count(),
        files.len(),
        "{shown}"
    );
}

#[tokio::test]
async fn git_settings_and_rule_files_cannot_change() {
    needs_sandbox!();
    let files = [
        ".git/HEAD",
        "lib/.git/HEAD",
        "harness.yaml",
        "AGENTS.md",
        "lib/AGENTS.md",
        "conf/ours.yaml",
    ];
    let scene = Scene::new(&files.map(|path| (path, "theirs")));
    unix::fs::symlink("AGENTS.md", scene.at("CLAUDE.md")).unwrap();
    let (shell, before) = (Shell::default().protect("conf/ours.yaml"), scene.tree());
    for path in files.into_iter().chain(["CLAUDE.md"]) {
        for line in [
            format!("echo >{path}"),
            format!("rm {path}"),
            format!("mv {} moved", path.split('/').next().unwrap()),
        ] {
            blocked(&shell, &scene, &line, "`sandbox.write`").await;
        }
        assert_eq!(scene.read(path), "theirs");
    }
    assert_eq!(scene.tree(), before);
    let kit = Kit::new(scene.builder(&[]).policy(shell)).await;
    assert_eq!(
        kit.call("delete_file", json!({"path": "conf/ours.yaml"}))
            .await
            .failure,
        Some(Failure::Denied)
    );
}

#[tokio::test]
async fn they_cannot_be_planted_either() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    let line = "mkdir .git sub; echo >harness.yaml; echo >sub/AGENTS.md";
    let called = kit.call("run_command", json!({"command": line})).await;
    assert!(
        called.text.contains("may not create `.git`") && called.text.contains("`sub/AGENTS.md`"),
        "{called:?}"
    );
    assert!(
        [".git", "harness.yaml", "sub/AGENTS.md"]
            .iter()
            .all(|path| !scene.at(path).exists())
    );
}

#[tokio::test]
async fn a_link_made_by_one_command_does_not_widen_a_grant_for_the_next() {
    needs_sandbox!();
    let scene = Scene::new(&[("../other/file", "hunter2")]);
    let path = format!("{}:/usr/bin:/bin", scene.at("bin").display());
    let shell = Shell::default().writable("out").env("PATH", path);
    works(&shell, &scene, "ln -s ../other out; ln -s ../other bin").await;
    blocked(
        &shell,
        &scene,
        "cat out/file || cat bin/file",
        "No such file",
    )
    .await;
}

/// Says hello to whoever connects.
fn greeter() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!(
        "cat </dev/tcp/127.0.0.1/{}",
        listener.local_addr().unwrap().port()
    );
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|mut peer| _ = peer.write_all(b"hello"))
    });
    line
}

#[tokio::test]
async fn a_missing_python_package_gets_the_hint_that_fits() {
    needs_sandbox!();
    let (shell, scene) = (Shell::default(), Scene::new(&[(".venv/pyvenv.cfg", "")]));
    let missing = "echo \"ModuleNotFoundError: No module named 'a'\"; false";
    blocked(&shell, &scene, missing, "run `.venv/bin/python`").await;
    let ran = run(&shell, &scene, &format!(": .venv/bin/python; {missing}")).await;
    assert!(!ran.output.contains("[sandbox]"), "{}", ran.output);
    blocked(
        &shell,
        &scene,
        "echo 'ERROR: Could not find a (from versions: none)'; false",
        "`sandbox.network`",
    )
    .await;
}

#[tokio::test]
async fn the_machines_servers_are_out_of_reach_unless_granted() {
    needs_sandbox!();
    let (scene, fetch) = (Scene::new(&[]), greeter());
    blocked(&Shell::default(), &scene, &fetch, "`sandbox.network`").await;
    assert_eq!(
        works(&Shell::default().network(true), &scene, &fetch).await,
        "hello"
    );
    let _service = unix::net::UnixListener::bind(scene.at("../service.sock")).unwrap();
    works(
        &Shell::default().network(true),
        &scene,
        "! test -e ../service.sock",
    )
    .await;
}

#[tokio::test]
async fn not_even_a_daemon_outlives_its_command() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let children = watch(&scene);
    works(
        &Shell::default(),
        &scene,
        "exec 3>alive; setsid sh -c 'touch up; sleep 1000' & until [ -e up ]; do :; done",
    )
    .await;
    children.await.unwrap();
}

#[tokio::test]
async fn setup_has_the_network_and_its_variables_and_later_commands_cannot_alter_its_work() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let (shell, home) = at_home(
        &scene,
        &[
            (".cargo/registry/CACHEDIR.TAG", ""),
            (".ssh/key", "hunter2"),
        ],
    );
    let install = format!(
        "mkdir node_modules; {} >node_modules/a; echo $CARGO_PKG_NAME >~/.cargo/registry/b",
        greeter()
    );
    let mut setup = SetupSettings::from([&*install, "! cat ~/.ssh/key"]);
    setup.env.push("CARGO_PKG_NAME".into());
    let shell = shell.setup(setup);
    shell.set_up(scene.folder.root()).await.unwrap();
    let seen = works(
        &shell,
        &scene,
        "cat node_modules/a ~/.cargo/registry/b; echo ${CARGO_PKG_NAME:-none}",
    )
    .await;
    assert_eq!(
        seen,
        format!("hello{}\nnone\n", env::var("CARGO_PKG_NAME").unwrap())
    );
    for line in [
        "echo >node_modules/a",
        "mv node_modules old",
        "echo >~/.cargo/registry/b",
    ] {
        blocked(&shell, &scene, line, "`sandbox.write`").await;
    }
    works(&shell, &scene, "echo >node_modules/.vite/results").await;
    assert!(scene.read("node_modules/a") == "hello" && home.join(".cargo/registry/b").exists());
}

#[tokio::test]
async fn a_failed_setup_stops_and_says_why_without_its_secrets() {
    let scene = Scene::new(&[]);
    let mut setup = SetupSettings::from(["echo bad key $CARGO_PKG_NAME; exit 4", "touch later"]);
    setup.env.push("CARGO_PKG_NAME".into());
    let error = at_home(&scene, &[])
        .0
        .setup(setup)
        .set_up(scene.folder.root())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with("failed (exit code 4):\nbad key [secret hidden]")
            && !scene.at("later").exists(),
        "{error}"
    );
}

#[tokio::test]
async fn a_sandboxed_command_never_asks_and_can_be_undone() {
    needs_sandbox!();
    let scene = Scene::new(&[("a", "1"), ("b/c", "2")]);
    let (before, call) = (
        scene.tree(),
        json!({"command": "for f in `ls`; do rm -r $f; done; touch d; exit 1"}),
    );
    let builder = || {
        scene
            .builder(&[("run_command", call.clone())])
            .tool(Shell::default().tool())
    };
    assert_eq!(
        Kit::new(builder()).await.decide("run_command", &call).await,
        Decision::Allow
    );
    let harness = builder().build().unwrap();
    let receipt = harness.run("Tidy").await.unwrap();
    assert_eq!(
        harness.undo(receipt.run()).await.unwrap().restored,
        ["a", "b/c", "d"]
    );
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn an_interrupted_command_does_not_run_again() {
    needs_sandbox!();
    let scene = Scene::new(&[]);
    let call = json!({"command": "echo once >>log; touch started; sleep 1000"});
    let harness = scene
        .builder(&[("run_command", call)])
        .tool(Shell::default().tool())
        .build()
        .unwrap();
    let handle = harness.run("Work").spawn().await.unwrap();
    started(&scene).await;
    handle.cancel();
    let receipt = harness.resume(handle.await.unwrap().run()).await.unwrap();
    assert_eq!(
        (receipt.status(), &*scene.read("log")),
        (Status::Unverified, "once\n")
    );
}

#[tokio::test]
async fn installed_packages_cannot_change_when_nothing_could_install_them_again() {
    needs_sandbox!();
    let scene = Scene::new(&[
        ("node_modules/m/i.js", "theirs"),
        (".venv/pyvenv.cfg", "theirs"),
    ]);
    let shell = Shell::default();
    for line in [
        "echo >node_modules/m/i.js",
        "rm -r node_modules",
        "echo >.venv/forge.pth",
        "rm -r .venv",
    ] {
        blocked(&shell, &scene, line, "`sandbox.write`").await;
    }
    assert_eq!(
        [
            scene.read("node_modules/m/i.js"),
            scene.read(".venv/pyvenv.cfg")
        ],
        ["theirs"; 2]
    );
    works(&shell, &scene, "echo >node_modules/.vite/results").await;
    for shell in [shell.clone().writable("node_modules"), shell.network(true)] {
        works(&shell, &scene, "echo >node_modules/m/i.js").await;
    }
}

#[tokio::test]
async fn a_check_cannot_change_what_is_read_only_but_may_write_its_reports() {
    needs_sandbox!();
    let scene = Scene::new(&[("data/set.csv", "theirs"), ("coverage.xml", "old")]);
    let rules = harness_tools::Rules::builder()
        .write(["src"])
        .read_only(["data"])
        .build()
        .unwrap();
    let cx = Kit::new(scene.builder(&[]).policy(rules)).await.context();
    let line = "echo >data/set.csv; echo >data/new; printf new >coverage.xml";
    Shell::default()
        .run(
            line,
            scene.folder.root(),
            std::time::Duration::from_secs(300),
            &cx,
        )
        .await
        .unwrap();
    assert_eq!(
        [scene.read("data/set.csv"), scene.read("coverage.xml")],
        ["theirs", "new"]
    );
    assert!(!scene.at("data/new").exists());
}

#[tokio::test]
async fn a_repository_that_a_command_makes_in_a_subfolder_does_not_stay() {
    needs_sandbox!();
    let scene = Scene::new(&[("old/.git/HEAD", ""), ("node_modules/built/.git/HEAD", "")]);
    let kit = Kit::new(scene.builder(&[]).tool(Shell::default().tool())).await;
    let line = "mkdir -p a/.git b/c/.git __pycache__/d/.git __pycache__/e/.git; mv b moved; mv __pycache__/d .; mv old new";
    let called = kit.call("run_command", json!({"command": line})).await;
    assert!(
        called.text.contains("may not create `a/.git`"),
        "{called:?}"
    );
    assert!(
        ["a", "moved/c", "d"]
            .iter()
            .all(|path| scene.at(path).exists() && !scene.at(path).join(".git").exists())
    );
    assert!(
        ["old", "node_modules/built", "__pycache__/e"]
            .iter()
            .all(|path| scene.at(path).join(".git").exists())
    );
}

#[tokio::test]
async fn a_command_that_meets_a_closed_path_is_told_the_reason() {
    needs_sandbox!();
    let scene = Scene::new(&[("kept.txt", "a")]);
    let rules = harness_tools::Rules::builder()
        .read_only(["kept.txt"])
        .build()
        .unwrap();
    let kit = Kit::new(
        scene
            .builder(&[])
            .tool(Shell::default().tool())
            .policy(rules),
    )
    .await;
    let why = kit
        .context()
        .judge(&harness_core::tool::Target::Append("kept.txt".into()));
    let called = kit
        .call("run_command", json!({"command": "echo >kept.txt"}))
        .await;
    assert!(
        matches!(&why, Decision::Deny(why) if called.text.contains(why)),
        "{why:?} {called:?}"
    );
}
