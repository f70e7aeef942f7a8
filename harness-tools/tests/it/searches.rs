//! What `search` shows around a match, and whether the file tools' hints lead anywhere.

use harness_core::{MASK, Value, json, testing::Kit};

use crate::scene::*;

async fn search(kit: &Kit, args: Value) -> String {
    ok(kit, ("search", args)).await
}

#[tokio::test]
async fn context_lines_come_as_grep_shows_them() {
    let scene = Scene::new(&[("a", "1\nhit\n3\nhit\n5\n6\n7\nhit\n"), ("b", "hit\n2\n")]);
    assert_eq!(
        search(&scene.kit().await, json!({"pattern": "hit", "context": 1})).await,
        "a-1-1\na:2:hit\na-3-3\na:4:hit\na-5-5\n--\na-7-7\na:8:hit\n--\nb:1:hit\nb-2-2\n"
    );
}

#[tokio::test]
async fn a_result_with_much_context_ends_at_a_row_and_is_not_cut_again() {
    let scene = Scene::new(&[("a", &format!("hit\n{}", "filler\n".repeat(99)).repeat(100))]);
    let args = json!({"pattern": "hit", "context": u32::MAX});
    let found = search(&scene.kit().await, args).await;
    assert!(found.ends_with("\n[There are more. Ask for less `context`, or narrow the search.]"));
    assert!(found.len() > 16 << 10 && !found.contains("left out"));
}

#[tokio::test]
async fn files_only_names_each_file_once_and_none_for_a_match_inside_a_secret() {
    let many = "fish\n".repeat(500);
    let scene = Scene::new(&[("a", &many), ("b", "swordfish-1234\n"), ("c", "fish\n")]);
    let kit = Kit::new(scene.builder(&[]).secret("swordfish-1234")).await;
    let found = search(&kit, json!({"pattern": "fish"})).await;
    assert!(found.ends_with("or set `files_only`.]"));
    let args = json!({"pattern": "fish", "files_only": true});
    assert_eq!(search(&kit, args).await, "a\nc\n");
}

#[tokio::test]
async fn a_long_line_is_shown_around_its_match() {
    let line = format!("{}needle{}\n", "é".repeat(5000), "z".repeat(5000));
    let scene = Scene::new(&[("a", &line)]);
    assert_eq!(
        search(&scene.kit().await, json!({"pattern": "needle"})).await,
        format!(
            "a:1:[...] {}needle{} [...]\n",
            "é".repeat(50),
            "z".repeat(194)
        )
    );
}

#[tokio::test]
async fn no_window_cuts_a_secret_or_its_placeholder() {
    let secret = "QQQQQQQQ-QQQQQQQQ";
    let line = |gap: usize| {
        let before = " ".repeat(75 + gap);
        let after = " ".repeat(170 + gap);
        format!("{:400}{secret}{before}needle{after}{secret} end\n", "start")
    };
    let scene = Scene::new(&[("a", &(0..30).map(line).collect::<String>())]);
    let kit = Kit::new(scene.builder(&[]).secret(secret)).await;
    let found = search(&kit, json!({"pattern": "needle"})).await;
    let placeholder = kit.context().mask(secret).into_owned();
    assert!(found.contains(MASK));
    for row in found.replace(&placeholder, "").lines() {
        let (_, shown) = row.split_once(":[...]").unwrap();
        let shown = shown.replace("[...]", "").replace("needle", "");
        assert!("end".starts_with(shown.trim()), "{row}");
    }
}

#[tokio::test]
async fn context_shows_no_part_of_a_key() {
    let body = "QUJD".repeat(16);
    let key = format!("key:\n-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    let scene = Scene::new(&[("small", &key)]);
    scene.write("large", key + &"padding\n".repeat(2_200_000));
    let found = search(
        &scene.kit().await,
        json!({"pattern": "^key:", "context": 2}),
    )
    .await;
    assert!(found.contains("large:1:key:") && found.contains("small-3-"));
    assert!(!found.contains("QUJD"), "{found}");
}

#[tokio::test]
async fn naming_a_dependency_or_an_ignored_folder_searches_all_of_it() {
    let files = [
        ".venv/lib/click/core.py",
        "node_modules/m/dist/index.js",
        "node_modules/m/node_modules/n/index.js",
        "out/deep/a.log",
    ];
    let scene = Scene::new(&files.map(|path| (path, "hit\n")));
    scene.sh("echo '*' > .venv/.gitignore; touch .venv/pyvenv.cfg; printf 'dist\\nout\\n*.log\\n' > .gitignore");
    let kit = scene.kit().await;
    let nothing = search(&kit, json!({"pattern": "hit", "glob": "*.js"})).await;
    assert!(nothing.contains("unless `path` names them"), "{nothing}");
    let mut found = String::new();
    for path in [".venv/lib", "node_modules/m", "out"] {
        found += &search(
            &kit,
            json!({"pattern": "hit", "path": path, "files_only": true}),
        )
        .await;
    }
    assert_eq!(found.lines().collect::<Vec<_>>(), files);
}

#[tokio::test]
async fn a_pattern_in_another_dialect_gets_a_hint_that_works() {
    let scene = Scene::new(&[("a", "one\ntwo()\n")]);
    let kit = scene.kit().await;
    for (wrong, hint, right) in [
        (r"one\|two", "a|b", "one|two"),
        ("two()$", "backslash", r"two\(\)$"),
        ("one(?!s)", "look-ahead", "one"),
        (r"one\ntwo", "within one line", "one"),
    ] {
        assert!(search(&kit, json!({"pattern": wrong})).await.contains(hint));
        assert!(
            search(&kit, json!({"pattern": right}))
                .await
                .starts_with("a:")
        );
    }
}

#[tokio::test]
async fn count_is_offered_only_where_it_would_work() {
    let scene = Scene::new(&[("f", "x = 1\nx = 1\naaa\n")]);
    let kit = scene.kit().await;
    for old in ["aa", "  x = 1"] {
        let told = refused(&kit, edit("f", old, "y"), "matches 2 places").await;
        assert!(!told.contains("count"), "{told}");
    }
    refused(&kit, edit("f", "x", "y"), "set `count` to 2").await;
    let counted = json!({"path": "f", "old": "x", "new": "y", "count": 2});
    ok(&kit, ("edit_file", counted)).await;
}

#[tokio::test]
async fn a_glob_may_be_absolute_or_name_a_directory() {
    let files = ["a.py", "lib/a.py", "lib/tests/b.py", "tests/deep/c.py"];
    let scene = Scene::new(&files.map(|path| (path, "")));
    let kit = scene.kit().await;
    for (glob, listed) in [
        (scene.at("*.py").to_str().unwrap(), "a.py\n"),
        (
            scene.at("lib/**/*.py").to_str().unwrap(),
            "lib/a.py\nlib/tests/b.py\n",
        ),
        ("tests/", "lib/tests/b.py\ntests/deep/c.py\n"),
        ("lib/tests", "lib/tests/b.py\n"),
        ("!tests", "a.py\nlib/a.py\n"),
    ] {
        assert_eq!(
            ok(&kit, ("list_files", json!({"glob": glob}))).await,
            listed,
            "{glob}"
        );
    }
    let misplaced = json!({"pattern": "x", "path": "lib/*.py"});
    refused(&kit, ("search", misplaced), "as `glob`").await;
}

#[tokio::test]
async fn a_path_that_only_a_shell_would_expand_makes_no_directory() {
    let scene = Scene::new(&[]);
    let kit = scene.kit().await;
    for path in ["~/notes", "$TMPDIR/repro.py"] {
        refused(&kit, write(path, "x"), "put `./` before it").await;
        assert!(!scene.at(path).exists());
        ok(&kit, write(&format!("./{path}"), "x")).await;
    }
}
