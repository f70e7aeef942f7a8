//! Git's addresses and settings, and the names of files. Nothing is pushed or fetched.
#![no_main]

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, process::Command, time::Duration};

use harness_core::{Context, json, testing::Kit, tool::Target, workspace::Workspace};
use harness_fuzz::{Project, block_on, fields, pick};
use harness_tools::{Shell, git};

fn run_git(project: &Project, args: &[&str]) -> bool {
    Command::new("git")
        .args(args)
        .current_dir(project.folder.root())
        .output()
        .is_ok_and(|ran| ran.status.success())
}

/// Each `$` is a host, which no user's name or path displaces.
#[rustfmt::skip]
const ADDRESSES: &[&str] = &[
    "https://$/", "https://u:p@$:1/", "ssh://u@$/", "ssh://u@[$:1]/", "$:", "u@$:", "u@[$]:", "[u@$:1]:", "a::u@$:", "a::https://$/",
];

/// The rules are asked about the host that a push would go to.
fn address(project: &Project, cx: &Context, text: &str, choices: &[u8]) {
    // Git refuses a path with `://` in the short form, and lists addresses one to a line.
    let path = text.replace(['\n', '\r', '\0'], "");
    let address = format!(
        "{}a{path}",
        pick(ADDRESSES, choices, 0).replace('$', "a.test")
    );
    if path.contains("://") || !run_git(project, &["config", "remote.origin.url", &address]) {
        return;
    }
    let push = git::tools()
        .find(|tool| &*tool.spec().name == "git_push")
        .unwrap();
    let targets = push.targets(&json!({"branch": "main"}), cx);
    assert!(
        matches!(&targets[0], Target::Host(host) if host == "a.test" || host == "a.test:1"),
        "{address:?}"
    );
}

/// Each `%` is a secret.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "url = https://u:%@h/", "url = HTTPS://%@h/", "proxy = socks5://u:%@h", "proxy = u:%@h:1", "a = https://h/ https://u:%@h/",
    "[url \"https://%@h/\"]", "extraHeader = a \\\n %", "[http] extraheader = %", "helper = \"!echo password=%\"",
    "//h/:_authToken=%", "_auth = \"%\"", "key=\"%\"", "a = { index = \"b\", token = \"%\" }", "\"token\" = '%'",
    "url = https://h/?private_token=%", "smtpPass = %",
];

/// Nothing around a credential in git's settings lets a sandboxed command read it.
fn settings(project: &Project, cx: &Context, text: &[u8], choices: &[u8]) {
    const SECRET: &str = "hunter2-hunter2";
    let has = |part: &str| String::from_utf8_lossy(text).contains(part);
    let shell = Shell::default();
    // A string of several lines could end in the middle of the credential's line.
    if shell.why_unconfined().is_some() || has(SECRET) || has("'''") || has("\"\"\"") {
        return;
    }
    let line = pick(SETTINGS, choices, 1)
        .replace('%', SECRET)
        .replace('\n', pick(&["\n", "\r\n"], choices, 2));
    let file = [text, b"\n\n", line.as_bytes(), b"\n", text].concat();
    project.write(".git/config.worktree", &file);
    // The output is masked too, so the command only counts.
    let count = "grep -c hunter2-'hunter2' .git/config.worktree";
    let ran =
        block_on(shell.run(count, project.folder.root(), Duration::from_secs(4), cx)).unwrap();
    assert_eq!(
        ran.output.trim(),
        "0",
        "{:?}",
        String::from_utf8_lossy(&file)
    );
}

/// A file with any name is seen as a change, and can be taken back.
fn name(name: &[u8]) {
    let project = Project::empty();
    let name = [b"f", name].concat();
    let path = project.folder.root().join(OsStr::from_bytes(&name));
    block_on(async {
        let before = project.folder.checkpoint().await.unwrap();
        if name.contains(&b'/') || !project.write(OsStr::from_bytes(&name), "text") {
            return;
        }
        let after = project.folder.checkpoint().await.unwrap();
        let changes = project.folder.changes(&before, &after).await.unwrap();
        project.folder.restore(&changes).await.unwrap();
        assert!(
            !path.exists() || !project.folder.counts(&String::from_utf8_lossy(&name)),
            "{path:?}"
        );
    });
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bytes, choices] = fields(input);
    let project = Project::empty();
    assert!(run_git(&project, &["init", "-q"]));
    // A run learns the secrets in this file as it starts.
    project.write(".env", bytes);
    let kit = block_on(Kit::new(project.builder()));
    address(
        &project,
        &kit.context(),
        &String::from_utf8_lossy(bytes),
        choices,
    );
    settings(&project, &kit.context(), bytes, choices);
    name(bytes);
});
