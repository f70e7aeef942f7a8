//! Reading, listing and searching, and the paths that are closed.

use harness_core::{
    Context, Contract, Decision, MASK, Policy, Proposal, async_trait, json, testing::Kit,
    tool::Target,
};
use harness_tools::files::{self, Inputs};

use crate::scene::*;

#[tokio::test]
async fn no_path_leaves_the_workspace() {
    let scene = Scene::new(&[("src/a.txt", "inside\n")]);
    let outside = scene.outside.path().join("theirs.txt");
    std::fs::write(&outside, "outside\n").unwrap();
    scene
        .sh("ln -s .. up; ln -s ../theirs.txt link; ln -s ../new.txt dangling; ln -s loop loop; ln ../theirs.txt hard");
    let kit = scene.kit().await;
    for path in [
        "../theirs.txt",
        "src/../../theirs.txt",
        "up/theirs.txt",
        "link",
        "dangling",
        scene.at("../theirs.txt").to_str().unwrap(),
        "/var/tmp/theirs.txt",
    ] {
        let patch = json!({"patch": format!("*** Add File: {path}\n+x\n")});
        let append = ("append_file", json!({"path": path, "content": "x"}));
        let search = ("search", json!({"pattern": "outside", "path": path}));
        let list = ("list_files", json!({"path": path}));
        for call in [
            read(path),
            write(path, "x"),
            edit(path, "outside", "x"),
            append,
            ("apply_patch", patch),
            search,
            list,
        ] {
            refused(&kit, call, "outside the workspace").await;
        }
    }
    refused(
        &kit,
        ("delete_file", json!({"path": "up/theirs.txt"})),
        "outside the workspace",
    )
    .await;
    refused(&kit, read("loop"), "loop of links").await;
    ok(&kit, ("delete_file", json!({"path": "link"}))).await;
    ok(&kit, edit("hard", "outside", "changed")).await;
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "outside"}))).await,
        "No matches."
    );
    assert!(
        ok(&kit, ("search", json!({"pattern": "outside()"})))
            .await
            .contains("Put a backslash before (")
    );
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "outside\n");
    assert!(!scene.outside.path().join("new.txt").exists());
    assert_eq!(
        ok(&kit, read(scene.at("src/a.txt").to_str().unwrap())).await,
        "inside\n"
    );
}

#[tokio::test]
async fn settings_rules_and_credentials_are_closed_by_any_name() {
    let open = [
        ("harness.yaml", "a\n"),
        ("docs/rules.md", "a\n"),
        (".ai/x.md", "a\n"),
        ("sub/AGENTS.md", "a\n"),
    ];
    let closed = [
        (".git/config", "hidden\n"),
        (".env", "hidden\n"),
        ("api/.env.local", "hidden\n"),
        (".ssh/key", "hidden\n"),
    ];
    let scene = Scene::new(
        &[
            &open[..],
            &closed,
            &[(".env.example", "KEY=\n"), ("node_modules/m/i.js", "a\n")],
        ]
        .concat(),
    );
    scene.sh("ln -s docs/rules.md AGENTS.md; ln -s .env innocent; ln -s harness.yaml settings");
    let (kit, before) = (scene.kit().await, scene.tree());
    for path in open
        .map(|(path, _)| path)
        .into_iter()
        .chain(["settings", "src/../AGENTS.md"])
    {
        assert_eq!(ok(&kit, read(path)).await, "a\n");
        refused(&kit, write(path, "b"), "only a person").await;
    }
    refused(&kit, write("Harness.YAML", "b"), "only a person").await;
    refused(
        &kit,
        ("delete_file", json!({"path": "AGENTS.md"})),
        "only a person",
    )
    .await;
    for path in closed.map(|(path, _)| path).into_iter().chain([
        "innocent",
        ".harness/snapshots/era",
        ".GIT/hooks/x",
    ]) {
        refused(&kit, read(path), "closed to you").await;
        refused(&kit, write(path, "b"), "closed to you").await;
    }
    refused(
        &kit,
        edit("node_modules/m/i.js", "a", "b"),
        "cannot be undone",
    )
    .await;
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "hidden|KEY"}))).await,
        ".env.example:1:KEY=\n"
    );
    assert_eq!(scene.tree(), before);
}

struct NoPayroll;

#[async_trait]
impl Policy for NoPayroll {
    async fn decide(&self, _: &Proposal<'_>) -> Decision {
        Decision::Abstain
    }

    fn judge(&self, target: &Target, _: &Context) -> Decision {
        if *target == Target::Read("payroll.txt".into()) {
            Decision::deny("not payroll")
        } else {
            Decision::Abstain
        }
    }
}

#[tokio::test]
async fn a_rule_against_reading_holds_for_searches_inputs_and_failed_edits() {
    let scene = Scene::new(&[("payroll.txt", "salary 9\n")]);
    let harness = scene
        .builder(&[])
        .policy(NoPayroll)
        .source(Inputs::default())
        .build()
        .unwrap();
    let kit = Kit::of(
        harness
            .run(Contract::new("Look").input("payroll.txt"))
            .id("run"),
    )
    .await;
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "salary"}))).await,
        "No matches."
    );
    refused(&kit, edit("payroll.txt", "wrong", "x"), "not payroll").await;
    assert!(!format!("{:?}", harness.journal("run").await.unwrap()).contains("salary 9"));
}

#[tokio::test]
async fn a_rule_sees_both_a_link_and_what_it_leads_to() {
    let scene = Scene::new(&[("config/a", "1")]);
    scene.sh("ln -s config/a alias");
    let targets = harness_core::Tool::targets(
        &files::write_file(),
        &write("./alias", "2").1,
        &scene.kit().await.context(),
    );
    assert_eq!(
        targets,
        [
            Target::Write("config/a".into()),
            Target::Write("alias".into())
        ]
    );
}

#[tokio::test]
async fn a_file_is_read_by_range_and_a_long_one_by_page() {
    let long: String = (1..=3000).map(|line| format!("line {line}\n")).collect();
    let scene = Scene::new(&[
        ("long.txt", &long),
        ("empty", ""),
        ("picture", "a\0b"),
        ("src/checkout.py", ""),
    ]);
    scene.sh("mkfifo pipe; dd if=/dev/null of=huge bs=1 seek=17000000");
    let kit = scene.kit().await;
    let range = |start: u32, end: u32| {
        (
            "read_file",
            json!({"path": "long.txt", "start": start, "end": end}),
        )
    };
    assert_eq!(
        ok(&kit, range(2, 3)).await,
        "[Lines 2-3 of 3000. For more, use start=4]\nline 2\nline 3\n"
    );
    assert_eq!(
        ok(&kit, range(3000, 9000)).await,
        "[Lines 3000-3000 of 3000]\nline 3000\n"
    );
    assert!(
        ok(&kit, read("long.txt"))
            .await
            .starts_with("[Lines 1-2000 of 3000. For more, use start=2001]\nline 1\n")
    );
    assert_eq!(ok(&kit, read("empty")).await, "[The file is empty.]");
    refused(&kit, range(5, 2), "from 1 to 3000").await;
    refused(&kit, read("picture"), "is binary").await;
    refused(&kit, read("pipe"), "not an ordinary file").await;
    refused(&kit, read("huge"), "over the limit").await;
    refused(&kit, read("src"), "is a folder. It holds:\nsrc/checkout.py").await;
    refused(&kit, read("chekout.py"), "Did you mean `src/checkout.py`?").await;
}

#[tokio::test]
async fn listing_and_search_pass_over_ignored_files_and_build_output() {
    let files = [
        "src/a.py",
        "src/b.rs",
        "src/x.log",
        ".ci/run",
        "logs/old.txt",
        "target/out",
        "src/__pycache__/a.pyc",
    ];
    let scene = Scene::new(&files.map(|path| (path, "one\r\nTotal(x)\r\n")));
    scene.sh("printf '*.log\\nlogs/\\n' > .gitignore; touch Cargo.toml; echo '*' > ../.gitignore");
    let kit = scene.kit().await;
    assert_eq!(
        ok(&kit, ("list_files", json!({}))).await,
        ".ci/run\n.gitignore\nCargo.toml\nsrc/a.py\nsrc/b.rs\n"
    );
    assert_eq!(
        ok(&kit, ("list_files", json!({"path": "src"}))).await,
        "src/a.py\nsrc/b.rs\n"
    );
    assert_eq!(
        ok(&kit, ("list_files", json!({"path": "logs"}))).await,
        "logs/old.txt\n"
    );
    assert_eq!(
        ok(&kit, ("list_files", json!({"glob": "*.rs"}))).await,
        "src/b.rs\n"
    );
    let found = ok(&kit, ("search", json!({"pattern": "total("}))).await;
    assert_eq!(
        found,
        ".ci/run:2:Total(x)\nsrc/a.py:2:Total(x)\nsrc/b.rs:2:Total(x)\n"
    );
    assert_eq!(
        ok(
            &kit,
            ("search", json!({"pattern": "^o.e$", "glob": "*.py"}))
        )
        .await,
        "src/a.py:1:one\n"
    );
    assert_eq!(
        ok(
            &kit,
            ("search", json!({"pattern": "one", "path": "src/x.log"}))
        )
        .await,
        "src/x.log:1:one\n"
    );
}

#[tokio::test]
async fn long_listings_and_results_are_bounded_and_cut_between_characters() {
    let scene = Scene::new(&[("a.txt", &format!("x{}\n", "é".repeat(400)))]);
    (0..250).for_each(|n| scene.write(&format!("many/{n}"), "hit\n"));
    let kit = scene.kit().await;
    assert_eq!(
        ok(&kit, ("list_files", json!({}))).await,
        "a.txt\nmany/ (250 files)\n"
    );
    assert!(
        ok(&kit, ("list_files", json!({"path": "many"})))
            .await
            .ends_with("[50 more. Narrow it with `glob`.]")
    );
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "hit"})))
            .await
            .lines()
            .count(),
        101
    );
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "xé"}))).await,
        format!("a.txt:1:x{} [...]\n", "é".repeat(149))
    );
}

#[tokio::test]
async fn no_range_or_search_shows_part_of_a_secret() {
    let body = "QUJD".repeat(16);
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\ntoken = swordfish-1234\n"
    );
    let scene = Scene::new(&[("conf", &key)]);
    let kit = Kit::new(scene.builder(&[]).secret("swordfish-1234")).await;
    assert!(
        crate::untagged(
            ok(
                &kit,
                ("read_file", json!({"path": "conf", "start": 2, "end": 2}))
            )
            .await
        )
        .ends_with(&format!("\n{MASK}\n"))
    );
    assert_eq!(
        ok(&kit, ("search", json!({"pattern": "QUJD|= sw"}))).await,
        "No matches."
    );
    assert_eq!(
        crate::untagged(ok(&kit, ("search", json!({"pattern": "token"}))).await),
        format!("conf:4:token = {MASK}\n")
    );
    let missed = refused(&kit, edit("conf", "token = sw", "x"), "`old` is not in").await;
    assert!(!missed.contains("QUJD") && !missed.contains("swordfish"));
}

#[tokio::test]
async fn small_inputs_are_shown_at_the_start_and_count_as_read() {
    let scene = Scene::new(&[
        ("a.py", "alpha\n"),
        ("big.py", &"beta\n".repeat(5000)),
        (".env", "gamma\n"),
    ]);
    let harness = scene
        .builder(&[write("a.py", "new\n"), write("big.py", "new\n")])
        .source(Inputs::default())
        .build()
        .unwrap();
    let contract = ["a.py", "big.py", ".env", "the ticket"]
        .into_iter()
        .fold(Contract::new("Fix"), Contract::input);
    let receipt = harness.run(contract).await.unwrap();
    let journal = format!("{:?}", harness.journal(receipt.run()).await.unwrap());
    assert!(
        journal.contains(r#"source: "a.py", text: "alpha\n""#)
            && !journal.contains("beta")
            && !journal.contains("gamma")
    );
    assert_eq!(changed(&receipt), ["a.py"]);
}

#[test]
fn the_tools_take_little_of_a_small_models_context() {
    let size = |spec: harness_core::ToolSpec| {
        spec.name.len() + spec.description.len() + spec.schema.to_string().len()
    };
    let bytes: usize = files::tools().map(|tool| size(tool.spec())).sum();
    assert!(bytes < 2400, "{bytes}");
}

#[tokio::test]
async fn backups_and_variants_of_credential_files_are_closed_too() {
    let closed = [
        ".env~",
        ".env-prod",
        ".env_local",
        "#.env#",
        "prod.env.bak",
        ".netrc.old",
        "id_rsa.orig",
        ".dev.vars",
    ];
    let open = [
        ".env-example",
        ".env_sample",
        "env.py",
        "config.env.ts",
        ".environment.md",
        "id_rsa.pub",
        "a.bak",
    ];
    let scene = Scene::new(&[]);
    closed
        .iter()
        .chain(&open)
        .for_each(|path| scene.write(path, "a\n"));
    let kit = scene.kit().await;
    for path in closed {
        refused(&kit, read(path), "closed to you").await;
    }
    for path in open {
        ok(&kit, read(path)).await;
    }
}
