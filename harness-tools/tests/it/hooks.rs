//! The formatter and linter after an edit.

use harness_core::{Builder, Decision, Value, policy, testing::Kit, tool::Failure};
use harness_tools::{
    Rules, Shell,
    hooks::{AfterEdit, HookSettings},
};

use crate::scene::*;

/// The hooks are allowed to run even on a machine with no sandbox.
fn builder(scene: &Scene, calls: &[(&str, Value)]) -> Builder {
    scene.builder(calls).policy(policy(|_| Decision::Allow))
}

fn shouting() -> AfterEdit {
    let format = r#"for f in {files}; do up=$(tr a-z A-Z < "$f"); echo "$up" > "$f"; done"#;
    AfterEdit::new(Shell::default(), ["*.txt"])
        .unwrap()
        .format(format)
        .lint("! grep -n TODO {files}")
}

#[tokio::test]
async fn the_model_sees_what_the_formatter_did_and_what_the_linter_says() {
    let scene = Scene::new(&[]);
    let (kit, path) = (
        Kit::new(builder(&scene, &[]).hook(shouting())).await,
        "-it's $(touch pwned).txt",
    );
    assert!(
        ok(&kit, write(path, "one\n"))
            .await
            .ends_with("-one\n+ONE\n")
    );
    let (tool, args) = edit(path, "ONE", "todo");
    let called = kit.call(tool, args).await;
    assert!(
        called.failure == Some(Failure::CheckFailed) && called.text.contains("exit code 1\n1:TODO"),
        "{}",
        called.text
    );
    ok(&kit, write("other.md", "todo\n")).await;
    assert_eq!(
        [scene.read(path), scene.read("other.md")],
        ["TODO\n", "todo\n"]
    );
    assert_eq!(scene.tree().len(), 2);
}

#[tokio::test]
async fn the_formatters_changes_are_undone_with_the_edit_and_never_reach_a_rule_file() {
    let scene = Scene::new(&[("d/a.txt", "A\n")]);
    let sloppy = AfterEdit::new(Shell::default(), ["d/*"])
        .unwrap()
        .format("echo x > extra; echo x > d/AGENTS.md; true");
    let before = scene.tree();
    let harness = builder(&scene, &[edit("d/a.txt", "A", "b")])
        .hook(shouting())
        .hook(sloppy)
        .build()
        .unwrap();
    let receipt = harness.run("Edit").await.unwrap();
    assert_eq!(
        (changed(&receipt), scene.read("d/a.txt")),
        (vec!["d/a.txt", "extra"], "B\n".into())
    );
    assert!(harness.undo(receipt.run()).await.unwrap().is_complete());
    assert_eq!(scene.tree(), before);
}

#[test]
fn a_hook_with_no_command_or_a_bad_glob_is_an_error() {
    let hook = |settings| {
        serde_json::from_str::<HookSettings>(settings)
            .unwrap()
            .build(Shell::default())
    };
    assert!(
        hook(r#"{"files": "*.py"}"#)
            .unwrap_err()
            .to_string()
            .contains("needs a `format` or a `lint`")
    );
    assert!(
        hook(r#"{"files": "[", "lint": "x"}"#)
            .unwrap_err()
            .to_string()
            .contains("`[` is not a glob")
    );
    let ambiguous = hook(r#"{"files": "src/*.py", "lint": "x"}"#)
        .unwrap_err()
        .to_string();
    assert!(
        ambiguous.contains("`/src/*.py` for that directory only, or `src/**/*.py`"),
        "{ambiguous}"
    );
}

#[tokio::test]
async fn a_name_is_never_shell_code_wherever_the_command_has_it() {
    let name = "a'\"; touch pwned; $(touch pwned) `touch pwned`\ntouch pwned #";
    for (format, takes_any_name) in [
        ("echo x >>'{files}'", true),
        ("echo x >>\"{file}\"", true),
        ("echo 'x' | tee -a $(: \")\") {files}", true),
        ("sh -c 'echo x >>{files}'", false),
        ("sh -c \"echo x >>{files}\"", false),
        (": \"$(echo x | tee -a \"./{files}\")\"", false),
        (": `echo x >>{files}`", false),
        ("sh <<E\necho x >>{files}\nE", false),
    ] {
        let (scene, hook) = (
            Scene::new(&[]),
            AfterEdit::new(Shell::default(), ["*"])
                .unwrap()
                .format(format),
        );
        let kit = Kit::new(builder(&scene, &[]).hook(hook)).await;
        ok(&kit, write("plain", "a\n")).await;
        let (tool, args) = write(name, "a\n");
        let called = kit.call(tool, args).await;
        assert_eq!(
            called.text.contains("was not run"),
            !takes_any_name,
            "{format}: {}",
            called.text
        );
        assert_eq!(
            [scene.read("plain"), scene.read(name)],
            ["a\nx\n", if takes_any_name { "a\nx\n" } else { "a\n" }]
        );
        assert_eq!(scene.tree().len(), 2, "{format}");
    }
}

#[tokio::test]
async fn a_pattern_for_files_does_not_take_in_a_folder_of_that_name() {
    let (scene, hook) = (
        Scene::new(&[]),
        AfterEdit::new(Shell::default(), ["**/*.js"]).unwrap(),
    );
    let kit = Kit::new(builder(&scene, &[]).hook(hook.format("echo x >>{files}"))).await;
    ok(&kit, write("chart.js/LICENSE", "a\n")).await;
    ok(&kit, write("chart.js/a.js", "a\n")).await;
    assert_eq!(
        [scene.read("chart.js/LICENSE"), scene.read("chart.js/a.js")],
        ["a\n", "a\nx\n"]
    );
    assert!(
        ["", "$HOME/src"]
            .into_iter()
            .all(|files| AfterEdit::new(Shell::default(), [files]).is_err())
    );
}

#[tokio::test]
async fn a_folder_stands_for_what_is_in_it_and_an_ending_for_the_files_that_have_it() {
    for files in ["config", "./config/", "/config", "c*g", ".ini"] {
        let (scene, hook) = (
            Scene::new(&[]),
            AfterEdit::new(Shell::default(), [files]).unwrap(),
        );
        let kit = Kit::new(builder(&scene, &[]).hook(hook.format("echo x >>{files}"))).await;
        ok(&kit, write("config/a/b.ini", "a\n")).await;
        ok(&kit, write("configure", "a\n")).await;
        assert_eq!(
            [scene.read("config/a/b.ini"), scene.read("configure")],
            ["a\nx\n", "a\n"],
            "{files}"
        );
    }
}

#[tokio::test]
async fn with_no_sandbox_a_hook_runs_only_if_its_command_is_allowed() {
    for allowed in ["true", "sh lint.sh"] {
        let scene = Scene::new(&[("lint.sh", "touch ran\n")]);
        let hook = AfterEdit::new(Shell::default().unconfined(), ["*.py"])
            .unwrap()
            .lint("sh lint.sh");
        let rules = Rules::builder().allow_commands([allowed]).build().unwrap();
        let kit = Kit::new(scene.builder(&[]).hook(hook).policy(rules)).await;
        let shown = ok(&kit, write("a.py", "a\n")).await;
        assert_eq!(
            shown.contains("`sh lint.sh` was not run"),
            allowed == "true",
            "{shown}"
        );
        assert_eq!(scene.at("ran").exists(), allowed != "true");
    }
}
