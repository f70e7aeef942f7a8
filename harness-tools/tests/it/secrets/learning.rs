use harness_core::{Contract, Harness, Verdict, check, json, testing::Kit, workspace::Workspace};
use harness_tools::{Folder, Shell, git, plan::Plan};

use super::{SECRET, assert_masked, kit, run, with_shell};
use crate::scene::{Scene, command, edit, ok, read, write};

const COMMIT: &str = "git -c user.name=a -c user.email=a@example.com commit -qm a";

/// The ignored file `local.yaml` names the secret, and `notes` only holds it.
fn scene() -> Scene {
    Scene::new(&[
        (".gitignore", "local.yaml\n"),
        ("local.yaml", &format!("token: {SECRET}\n")),
        ("notes", SECRET),
    ])
}

#[tokio::test]
async fn every_tool_shows_a_learned_secret_as_the_same_placeholder() {
    let scene = scene();
    let kit = kit(&scene).await;
    let placeholder = ok(&kit, read("notes")).await;
    assert_masked(&placeholder);
    for call in [
        read("local.yaml"),
        run("cat local.yaml"),
        ("search", json!({"pattern": ".", "path": "notes"})),
    ] {
        assert!(ok(&kit, call).await.contains(&placeholder));
    }
}

#[tokio::test]
async fn a_learned_secret_stays_out_of_the_contract_and_the_evidence() {
    let scene = scene();
    let harness = scene
        .builder(&[])
        .verifier("k", check(|(): ()| async { Verdict::pass(SECRET) }))
        .build()
        .unwrap();
    harness
        .run(Contract::new(format!("Use {SECRET}")).done_when("k"))
        .id("r")
        .await
        .unwrap();
    assert_masked(&format!("{:?}", harness.journal("r").await.unwrap()));
}

#[tokio::test]
async fn a_file_that_git_does_not_ignore_teaches_nothing() {
    let scene = Scene::new(&[("fixture.yaml", &format!("token: {SECRET}\n"))]);
    assert!(
        ok(&kit(&scene).await, read("fixture.yaml"))
            .await
            .contains(SECRET)
    );
}

#[tokio::test]
async fn a_secret_that_a_command_makes_and_prints_is_masked() {
    let scene = Scene::new(&[(".gitignore", "*.local\n")]);
    let line = format!("mkdir new; echo token={SECRET} | tee new/a.local");
    assert_masked(&ok(&kit(&scene).await, run(&line)).await);
}

#[tokio::test]
async fn a_secret_that_a_person_adds_between_two_reads_is_masked_before_a_line_is_cut() {
    let scene = Scene::new(&[
        (".env", "A=1\n"),
        ("notes", &format!("{}{SECRET}", " ".repeat(290))),
    ]);
    // The first look must find the files old enough to be trusted by their times.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let kit = kit(&scene).await;
    assert!(ok(&kit, read("notes")).await.contains(SECRET));
    scene.write(".env", format!("TOKEN={SECRET}\n"));
    assert!(
        !ok(&kit, ("search", json!({"pattern": "^ "})))
            .await
            .contains("Fake")
    );
    assert_masked(&ok(&kit, read("notes")).await);
}

#[tokio::test]
async fn a_file_is_read_once_a_rule_ignores_it() {
    let scene = Scene::new(&[
        ("a/.gitignore", "other\n"),
        ("a/b/local", &format!("token={SECRET}")),
    ]);
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert!(scene.folder.secrets().await.unwrap().is_empty());
    scene.write("a/.gitignore", "local\n");
    assert_eq!(scene.folder.secrets().await.unwrap(), [SECRET]);
}

#[tokio::test]
async fn a_secret_that_a_person_adds_anywhere_is_masked_in_a_read_that_bypasses_the_folder() {
    let scene = Scene::new(&[(".gitignore", "*.local\n"), ("far/away/a", "")]);
    let peek =
        harness_core::tool("peek", "", |(): ()| async { SECRET }).risk(harness_core::Risk::Read);
    std::thread::sleep(std::time::Duration::from_millis(50));
    let kit = Kit::new(scene.builder(&[]).tool(peek)).await;
    assert_eq!(ok(&kit, ("peek", json!({}))).await, SECRET);
    scene.write("far/away/a.local", format!("token={SECRET}\n"));
    assert_masked(&ok(&kit, ("peek", json!({}))).await);
}

#[tokio::test]
async fn an_ignored_file_that_a_person_adds_between_two_reads_is_masked_when_it_is_read() {
    let scene = Scene::new(&[(".gitignore", "*.local\n"), ("far/away/a", "a")]);
    let kit = kit(&scene).await;
    ok(&kit, read("far/away/a")).await;
    scene.write("far/away/a.local", format!("token={SECRET}\n"));
    assert_masked(&ok(&kit, read("far/away/a.local")).await);
}

#[tokio::test]
async fn a_patch_that_would_hold_a_learned_secret_is_refused() {
    let scene = scene();
    let harness = scene.builder(&[command("echo >> notes")]).build().unwrap();
    let plan = Plan::of(&harness, harness.run("Go").await.unwrap().run())
        .await
        .unwrap();
    assert!(
        plan.patch(&scene.folder)
            .await
            .unwrap_err()
            .to_string()
            .contains("a secret from notes")
    );
}

#[tokio::test]
async fn one_workspace_teaches_neither_another_nor_the_harness() {
    let scenes = [scene(), Scene::new(&[("notes", SECRET)])];
    let folders = scenes.each_ref().map(|scene| scene.folder.clone());
    let builder = harness_core::testing::builder().tools(harness_tools::files::tools());
    let harness = builder
        .workspace_for(move |_, tenant: usize| Ok(folders[tenant].clone()))
        .build()
        .unwrap();
    assert_masked(&ok(&Kit::of(harness.run("Go").caller(0)).await, read("notes")).await);
    assert_eq!(
        ok(&Kit::of(harness.run("Go").caller(1)).await, read("notes")).await,
        SECRET
    );
    assert_eq!(harness.mask(SECRET), SECRET);
    assert_masked(&harness.mask_in(&scenes[0].folder, SECRET).await.unwrap());
}

#[tokio::test]
async fn another_process_gives_a_password_the_same_placeholder_after_the_work_has_disguised_it() {
    let scene = Scene::new(&[
        (".gitignore", "*.ini\n"),
        ("z.ini", "password = hunter22\n"),
    ]);
    let kit = kit(&scene).await;
    let shown = ok(&kit, read("z.ini")).await.replace("password", "word");
    ok(&kit, edit("z.ini", "password", "word")).await;
    ok(&kit, write("a.ini", "password = another1\n")).await;

    let builder = scene
        .builder(&[])
        .workspace(Folder::open(scene.folder.root()).unwrap());
    assert_eq!(ok(&Kit::new(builder).await, read("z.ini")).await, shown);
    assert_eq!(scene.read("z.ini"), "word = hunter22\n");
}

#[tokio::test]
async fn a_link_out_of_the_folder_and_large_ignored_data_are_not_read() {
    let text = format!("token={SECRET}\n");
    let scene = Scene::new(&[
        (".gitignore", "data\n*.log\n"),
        ("../other", &text),
        ("a.log", &text.repeat(10_000)),
    ]);
    (0..201).for_each(|number| scene.write(&format!("data/{number}.json"), &text));
    scene.sh("ln -s ../other .env; mkfifo pipe.log");
    assert!(scene.folder.secrets().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_dry_run_masks_the_secrets_of_the_real_folder() {
    let scene = Scene::new(&[(".env", &format!("TOKEN={SECRET}"))]);
    assert_eq!(
        scene
            .folder
            .dry_run(&"r".into())
            .unwrap()
            .secrets()
            .await
            .unwrap(),
        [SECRET]
    );
}

#[test]
fn the_password_in_a_passed_variable_is_masked() {
    // Only a new process can safely be given a variable.
    if std::env::var_os("DATABASE_URL").is_none_or(|url| !url.to_string_lossy().contains(SECRET)) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again
            .arg("the_password_in_a_passed_variable")
            .env("DATABASE_URL", format!("postgres://app:{SECRET}@db/app"));
        return assert!(again.output().unwrap().status.success());
    }
    let harness = Harness::without_model()
        .tool(Shell::default().pass_env("DATABASE_URL").tool())
        .build()
        .unwrap();
    assert_masked(&harness.mask(SECRET));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_secret_anywhere_in_history_is_masked() {
    let add = format!("echo TOKEN={SECRET} > .env; git add -f .env");
    for history in [
        format!("{add}; {COMMIT}; git rm -q .env; {COMMIT}"),
        format!("git checkout -qb other; {add}; {COMMIT}; git checkout -q -"),
        format!(
            "{add}; {COMMIT}; git mv .env .env.example; {COMMIT}; git rm -q .env.example; {COMMIT}"
        ),
        format!("{add}; {COMMIT}; git reset -q --hard HEAD~"),
        format!("{add}; git -c user.name=a -c user.email=a@example.com stash -q"),
        format!(
            "echo token: {SECRET} > a.yml; git add .; {COMMIT}; git rm -q a.yml; echo a.yml > .gitignore; {COMMIT}"
        ),
        format!("git config service.apikey {SECRET}"),
    ] {
        let scene = Scene::new(&[("notes", SECRET)]);
        scene.sh(&format!("git init -q && git add . && {COMMIT}"));
        // The history is made while the run is under way.
        let kit = kit(&scene).await;
        assert_eq!(ok(&kit, read("notes")).await, SECRET);
        scene.sh(&format!("set -e; {history}"));
        assert_ne!(ok(&kit, read("notes")).await, SECRET, "{history}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn commands_and_git_tools_mask_a_removed_secret() {
    let scene = Scene::new(&[(".env", &format!("TOKEN={SECRET}\n")), ("notes", SECRET)]);
    scene.sh(&format!(
        "git init -q && git add -f . && {COMMIT} && git rm -q .env notes && {COMMIT}"
    ));
    let kit = Kit::new(with_shell(&scene, &[]).tools(git::read_only())).await;
    assert_masked(&ok(&kit, run("git log -p")).await);
    assert_masked(&ok(&kit, ("git_diff", json!({"from": "HEAD~"}))).await);
}

#[tokio::test]
#[ignore = "needs git"]
async fn searching_the_history_runs_nothing_that_the_repository_configures() {
    let scene = Scene::new(&[
        (".env", &format!("TOKEN={SECRET}\n")),
        (".gitattributes", "* diff=a filter=a\n"),
    ]);
    scene.sh(&format!(
        "git init -q && git add -f . && {COMMIT} && rm .env"
    ));
    for key in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.a.textconv",
        "filter.a.smudge",
    ] {
        ok(
            &scene.kit().await,
            command(&format!("git config {key} 'touch ran; cat'")),
        )
        .await;
    }
    let _ = std::fs::remove_file(scene.at("ran"));
    std::fs::remove_dir_all(scene.at(".harness")).unwrap();
    assert_eq!(
        Folder::open(scene.folder.root())
            .unwrap()
            .secrets()
            .await
            .unwrap(),
        [SECRET]
    );
    assert!(!scene.at("ran").exists());
}
