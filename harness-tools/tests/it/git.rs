//! The git tools, on real repositories. Every remote is a folder that the test makes.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use harness_core::{
    Decision, Value, json,
    testing::Kit,
    tool::{Effect, Failure},
};
use harness_tools::{Rules, Shell, git};

use crate::{commands::run, sandbox::needs_sandbox, scene::Scene};

pub fn sh(scene: &Scene, line: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", line])
        .current_dir(scene.folder.root())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn repository(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::new(files);
    let start =
        "git init -qb main; git config user.name Test; git config user.email test@example.com
        git config commit.gpgSign false; git add -A; git commit -q --allow-empty -m First
        git init -q --bare ../remote; git remote add origin ../remote";
    sh(&scene, start);
    scene
}

async fn kit(scene: &Scene) -> Kit {
    let rules = Rules::builder()
        .allow_branches(["feature/*"])
        .deny(["optional: secrets"])
        .deny_hosts(["*.invalid"]);
    Kit::new(
        scene
            .builder(&[])
            .tools(git::tools())
            .policy(rules.build().unwrap()),
    )
    .await
}

async fn done(kit: &Kit, tool: &str, args: Value) -> String {
    let called = kit.call(tool, args).await;
    assert_eq!(called.failure, None, "{tool}: {}", called.text);
    called.text
}

#[tokio::test]
#[ignore = "needs git"]
async fn work_goes_to_an_allowed_branch_and_a_push_needs_approval() {
    let scene = repository(&[("a", "old\n")]);
    let kit = kit(&scene).await;
    done(
        &kit,
        "edit_file",
        json!({"path": "a", "old": "old", "new": "new"}),
    )
    .await;
    assert_eq!(done(&kit, "git_status", json!({})).await, "## main\n M a");
    assert!(
        done(&kit, "git_diff", json!({}))
            .await
            .ends_with("-old\n+new")
    );
    for (tool, args) in [
        ("git_commit", json!({"message": "Change"})),
        ("git_branch", json!({"name": "release"})),
        ("git_push", json!({"branch": "main"})),
    ] {
        assert_eq!(
            kit.call(tool, args).await.failure,
            Some(Failure::Denied),
            "{tool}"
        );
    }
    done(&kit, "git_branch", json!({"name": "feature/a"})).await;
    done(&kit, "git_commit", json!({"message": "Change"})).await;
    assert_eq!(
        done(&kit, "git_branch", json!({})).await,
        "* feature/a\n  main"
    );
    assert!(
        done(&kit, "git_log", json!({"count": 1}))
            .await
            .ends_with(": Change")
    );
    assert!(
        done(
            &kit,
            "git_diff",
            json!({"from": "main", "to": "HEAD", "path": "a"})
        )
        .await
        .ends_with("+new")
    );
    let pushed = kit.call("git_push", json!({"branch": "feature/a"})).await;
    assert!(pushed.asked.unwrap().preview.unwrap().contains(" Change"));
    assert_eq!(
        sh(
            &scene,
            "git -C ../remote log --all --format=%s; git status --short"
        ),
        "Change\nFirst\n"
    );

    sh(
        &scene,
        "git commit -q --amend -m Rewritten; git remote add far git@forge.invalid:a/b",
    );
    assert!(
        kit.call("git_push", json!({"branch": "feature/a"}))
            .await
            .text
            .contains("[rejected]")
    );
    assert!(matches!(
        kit.decide("git_push", json!({"branch": "feature/a", "remote": "far"}))
            .await,
        Decision::Deny(_)
    ));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_takes_only_the_runs_files_and_undo_takes_it_back() {
    let scene = repository(&[("ours", "old\n"), ("gone", ""), ("theirs", "old\n")]);
    sh(
        &scene,
        "echo staged >theirs; git add theirs; echo later >>theirs; touch draft",
    );
    let state = || {
        sh(
            &scene,
            "git status --short --branch; git branch; git rev-parse HEAD; git diff --cached",
        )
    };
    let before = state();
    let calls = [
        ("git_branch", json!({"name": "feature/a"})),
        ("append_file", json!({"path": "ours", "content": "new\n"})),
        ("write_file", json!({"path": "-n é*", "content": "new\n"})),
        ("delete_file", json!({"path": "gone"})),
        ("git_commit", json!({"message": "--amend"})),
    ];
    let harness = scene.builder(&calls).tools(git::tools()).build().unwrap();
    let receipt = harness.run("Commit").await.unwrap();
    let shown = sh(
        &scene,
        "git -c core.quotePath=false show --name-status --format=%s --no-renames; git status --short",
    );
    assert_eq!(
        shown,
        "--amend\n\nA\t-n é*\nD\tgone\nM\tours\nMM theirs\n?? draft\n"
    );
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(state(), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn undo_leaves_a_commit_that_a_person_has_built_on() {
    let scene = repository(&[]);
    let calls = [
        ("git_branch", json!({"name": "feature/a"})),
        ("write_file", json!({"path": "a", "content": "a\n"})),
        ("git_commit", json!({"message": "Ours"})),
    ];
    let harness = scene.builder(&calls).tools(git::tools()).build().unwrap();
    let receipt = harness.run("Commit").await.unwrap();
    sh(&scene, "git commit -q --allow-empty -m Theirs");
    let report = format!("{:?}", harness.undo(receipt.run()).await.unwrap());
    assert!(report.contains("stays"), "{report}");
    assert_eq!(sh(&scene, "git log --format=%s"), "Theirs\nOurs\nFirst\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn nothing_that_the_work_could_have_planted_runs() {
    let scene = repository(&[("a", "old\n"), ("b.bin", "old\n")]);
    sh(
        &scene,
        "git init -q inner; cd inner; touch c; git add c; git -c user.name=T -c user.email=t@example.com commit -qm c
        cd ..; git add inner; git commit -qm Inner",
    );
    let script = format!("#!/bin/sh\ntouch {}\ncat\n", scene.at("../ran").display());
    for name in [
        "tool",
        "hooks/pre-commit",
        "hooks/post-commit",
        "hooks/pre-push",
        "hooks/reference-transaction",
    ] {
        scene.write(name, &script);
        fs::set_permissions(scene.at(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    sh(
        &scene,
        r#"git config core.hooksPath hooks
        for key in core.fsmonitor diff.external diff.x.textconv filter.x.clean; do git config $key "$PWD/tool"; done
        git -C inner config filter.y.clean "$PWD/tool"; echo '* filter=y' >inner/.gitattributes; touch -t 200101010000 inner/c
        echo 'a diff=x' >.gitattributes; echo new >a"#,
    );
    let kit = kit(&scene).await;
    done(&kit, "git_status", json!({})).await;
    done(&kit, "git_diff", json!({})).await;
    done(&kit, "git_branch", json!({"name": "feature/a"})).await;
    done(
        &kit,
        "git_commit",
        json!({"message": "Change", "paths": ["."]}),
    )
    .await;
    done(&kit, "git_push", json!({"branch": "feature/a"})).await;

    sh(
        &scene,
        "echo '*.bin filter=x' >>.gitattributes; echo new >b.bin",
    );
    let filtered = kit
        .call(
            "git_commit",
            json!({"message": "Unfiltered", "paths": ["b.bin"]}),
        )
        .await;
    assert!(
        filtered.failure.is_some() && filtered.text.contains("filter"),
        "{}",
        filtered.text
    );
    sh(
        &scene,
        "git config include.path ../shared; printf '[a]\nb = c' >shared",
    );
    assert!(
        kit.call("git_status", "{}")
            .await
            .text
            .contains("Git reads settings from `shared`")
    );
    assert!(!scene.at("../ran").exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn closed_files_are_neither_shown_nor_committed() {
    let scene = repository(&[(".env", "old\n"), ("secrets/a", "old\n"), ("a", "old\n")]);
    sh(
        &scene,
        "git switch -qc feature/a; echo hunter2 | tee .env secrets/a .env.local; echo new >a",
    );
    let kit = kit(&scene).await;
    let diff = done(&kit, "git_diff", json!({})).await;
    assert!(
        diff.contains("+new")
            && diff.contains("closed to you: .env, secrets/a")
            && !diff.contains("hunter2"),
        "{diff}"
    );
    done(
        &kit,
        "git_commit",
        json!({"message": "All", "paths": ["."]}),
    )
    .await;
    assert_eq!(sh(&scene, "git show --name-only --format="), "a\n");

    sh(
        &scene,
        "git add -A; git commit -qm Leak; git rm -q .env; git commit -qm Remove",
    );
    for (from, to) in [("HEAD~2", "HEAD~"), ("HEAD~", "HEAD")] {
        for path in [".", ".env"] {
            let diff = done(
                &kit,
                "git_diff",
                json!({"from": from, "to": to, "path": path}),
            )
            .await;
            assert!(
                diff.contains("closed to you: .env") && !diff.contains("hunter2"),
                "{diff}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_argument_is_never_an_option_or_a_refspec() {
    let scene = repository(&[(".env", "hunter2")]);
    let kit = Kit::new(scene.builder(&[]).tools(git::tools())).await;
    for (tool, args) in [
        ("git_diff", json!({"from": "--output=../written"})),
        ("git_diff", json!({"from": "HEAD:.env"})),
        ("git_log", json!({"path": "../remote"})),
        ("git_branch", json!({"name": "-D"})),
        ("git_push", json!({"branch": "main:other"})),
        ("git_push", json!({"branch": "+main"})),
        ("git_push", json!({"branch": "main", "remote": "../remote"})),
    ] {
        let called = kit.call(tool, &args).await;
        assert!(
            called.failure.is_some() && called.asked.is_none(),
            "{args}: {called:?}"
        );
    }
    assert!(!scene.at("../written").exists() && sh(&scene, "git -C ../remote branch").is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_sandboxed_command_can_read_a_repository_or_worktree_but_not_change_it() {
    needs_sandbox!();
    let files = [
        ("a", "old\n"),
        (".envrc", "hunter2\n"),
        (".ssh/key", "hunter2\n"),
    ];
    let (scene, linked) = (repository(&files), Scene::new(&[]));
    sh(
        &scene,
        &format!(
            "git worktree add -q {}; touch .b; git add -N .b",
            linked.folder.root().display()
        ),
    );
    for scene in [&scene, &linked] {
        let ran = run(
            &Shell::default(),
            scene,
            "echo new >a; git diff && git log --format=%s; git branch more",
        )
        .await;
        assert!(
            ran.output.contains("-old\n+new\nFirst\n") && !ran.output.contains("hunter2"),
            "{}",
            ran.output
        );
        assert!(ran.output.contains("`sandbox.write`"), "{}", ran.output);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs git"]
async fn a_name_that_is_not_utf8_is_committed_or_kept_closed_like_any_other() {
    let scene = repository(&[("secrets/a", "")]);
    let fill =
        |text| format!("n=$(printf 'caf\\351'); echo {text} >$n; echo {text}-hunter2 >secrets/$n");
    sh(
        &scene,
        &format!(
            "git switch -qc feature/a; {}; git add -A; git commit -qm More; {}",
            fill("old"),
            fill("new")
        ),
    );
    let kit = kit(&scene).await;
    let diff = done(&kit, "git_diff", json!({})).await;
    assert!(diff.contains("+new") && !diff.contains("hunter2"), "{diff}");
    done(
        &kit,
        "git_commit",
        json!({"message": "All", "paths": ["."]}),
    )
    .await;
    assert_eq!(
        sh(
            &scene,
            "git -c core.quotePath=true show --name-only --format="
        ),
        "\"caf\\351\"\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_rules_see_the_host_in_every_form_of_address() {
    let scene = repository(&[]);
    let rules = Rules::builder()
        .deny_hosts(["a.invalid", "[2001:db8::1]"])
        .build()
        .unwrap();
    let kit = Kit::new(scene.builder(&[]).tools(git::tools()).policy(rules)).await;
    for address in [
        "git@[a.invalid:22]:a",
        "[git@a.invalid]:a",
        "git@[2001:db8::1]:a",
        "ssh://[a.invalid:22]/a",
        "a::git@a.invalid:a",
    ] {
        sh(&scene, &format!("git remote set-url origin '{address}'"));
        assert!(
            matches!(
                kit.decide("git_push", json!({"branch": "main"})).await,
                Decision::Deny(_)
            ),
            "{address}"
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_that_one_of_two_addresses_took_is_not_said_to_have_had_no_effect() {
    let scene = repository(&[]);
    sh(
        &scene,
        "git push -q origin main; git commit -q --amend --allow-empty -m Rewritten; git init -q --bare ../mirror",
    );
    let kit = Kit::new(scene.builder(&[])).await;
    let push = git::tools()
        .into_iter()
        .find(|tool| &*tool.spec().name == "git_push")
        .unwrap();
    let effect = async || {
        push.call(&json!({"branch": "main"}), &kit.context())
            .await
            .unwrap_err()
            .effect
    };
    assert_eq!(effect().await, Effect::None);
    sh(&scene, "git remote set-url --add origin ../mirror");
    assert_eq!(effect().await, Effect::Possible);
    assert_eq!(
        sh(&scene, "git -C ../mirror log --format=%s main"),
        "Rewritten\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_and_a_push_name_the_hooks_that_they_skip() {
    for (setup, directory) in [
        (":", ".git/hooks"),
        ("git config core.hooksPath .husky", ".husky"),
    ] {
        let scene = repository(&[("a", "old")]);
        sh(
            &scene,
            &format!("git switch -qc feature/a; {setup}; mkdir -p {directory}"),
        );
        sh(
            &scene,
            &format!(
                "cd {directory}; touch pre-commit commit-msg pre-push; chmod +x pre-commit pre-push"
            ),
        );
        let kit = kit(&scene).await;
        scene.write("a", "new");
        let commit = json!({"message": "Change", "paths": ["a"]});
        assert!(
            done(&kit, "git_commit", commit)
                .await
                .ends_with("sandbox: pre-commit.")
        );
        assert!(
            done(&kit, "git_push", json!({"branch": "feature/a"}))
                .await
                .ends_with("sandbox: pre-push.")
        );
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_that_would_leave_lfs_pointers_without_their_files_is_refused() {
    let pointer = |digit: &str| format!("oid sha256:{}\nsize 1\n", digit.repeat(64));
    let scene = repository(&[
        (".gitattributes", "*.bin filter=lfs\n"),
        ("d/old.bin", &pointer("0")),
    ]);
    sh(
        &scene,
        "git push -q origin main; git switch -qc feature/a; git rm -q d/old.bin; git commit -qm Remove",
    );
    let kit = kit(&scene).await;
    done(&kit, "git_push", json!({"branch": "feature/a"})).await;
    scene.write("d/new.bin", pointer("1"));
    sh(
        &scene,
        "git add d; git commit -qm Large; git commit -qm Later --allow-empty",
    );
    let refused = kit.call("git_push", json!({"branch": "feature/a"})).await;
    assert!(
        refused.failure.is_some() && refused.text.contains("holds Git LFS files"),
        "{}",
        refused.text
    );
    assert_eq!(
        sh(&scene, "git -C ../remote log -1 --format=%s feature/a"),
        "Remove\n"
    );
}
