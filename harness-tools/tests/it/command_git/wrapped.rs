//! Git in commands that go through an executor, which cannot show a private directory at `.git`.

use harness_core::{Harness, json, model::Reply, testing::Scripted};
use harness_tools::shell::SandboxSettings;

use super::{Ran, busy, state};
use crate::{
    git::sh,
    scene::{Scene, tree},
};

const BUBBLEWRAP: &str = "bwrap --unshare-all --proc /proc --dev /dev --ro-bind /usr /usr --ro-bind /etc /etc \
    --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --setenv PATH /usr/bin:/bin";
const WORKSPACE: &str = "--bind {workspace} {workspace} --ro-bind-try {workspace}/.git {workspace}/.git \
    --ro-bind-try {workspace}/.harness {workspace}/.harness";

async fn wrapped(scene: &Scene, tmp: &str, lines: &[&str]) -> Ran {
    let words = [BUBBLEWRAP, tmp, WORKSPACE].map(str::split_whitespace);
    let words: Vec<_> = words.into_iter().flatten().collect();
    let settings: SandboxSettings = serde_json::from_value(json!({"wrapper": words})).unwrap();
    let calls = lines
        .iter()
        .map(|line| Reply::call("run_command", json!({"command": line})));
    let builder = Harness::builder(Scripted::new(calls.chain([Reply::text("Done.")])));
    Ran::of(
        builder
            .workspace(scene.folder.clone())
            .tool(settings.build().tool()),
    )
    .await
}

#[tokio::test]
#[ignore = "needs git and bubblewrap"]
async fn local_git_works_and_is_undone_and_other_repositories_are_left_to_themselves() {
    let scene = busy();
    let before = state(&scene);
    let lines = [
        "git stash -u",
        "set -e; git checkout -qb fix; git stash pop; cd dir; git mv d e; git -C .. add -A",
        "set -e; git init -q /tmp/other; cd /tmp/other; git -c user.name=T -c user.email=t@example.com commit --allow-empty -m Other",
        "git commit -qm Work && git log --format=%s",
    ];
    let ran = wrapped(&scene, "--bind {tmp} /tmp", &lines)
        .await
        .succeeded();
    assert_eq!(ran.results[3], "Work\nFirst\n[exit code 0]");
    assert_eq!(
        sh(&scene, "git status -sb; git show fix:dir/e fix:b"),
        "## fix\nd\nunstaged\n"
    );
    ran.undo().await;
    assert_eq!(state(&scene), before);
}

#[tokio::test]
#[ignore = "needs git and bubblewrap"]
async fn a_link_in_the_place_of_the_private_directory_is_not_followed() {
    let scene = busy();
    let before = tree(&scene.at("dir"));
    let lines = [
        "for own in /tmp/.git-*; do rm -r $own; ln -s $PWD/dir $own; done",
        "git branch new",
    ];
    wrapped(&scene, "--bind {tmp} /tmp", &lines).await;
    assert!(tree(&scene.at("dir")) == before);
    assert_eq!(sh(&scene, "git branch --list new"), "  new\n");
}

#[tokio::test]
#[ignore = "needs git and bubblewrap"]
async fn without_the_runs_tmp_git_only_reads_and_the_hint_works() {
    let scene = busy();
    let lines = ["git checkout -- b", "git stash", "git show HEAD:./b >b"];
    let ran = wrapped(&scene, "--tmpfs /tmp", &lines).await;
    for result in &ran.results[..2] {
        assert!(result.contains("`git show HEAD:./FILE >FILE`"), "{result}");
        assert!(!result.contains("sandbox.write"), "{result}");
    }
    assert_eq!(scene.read("b"), "b\n");
}
