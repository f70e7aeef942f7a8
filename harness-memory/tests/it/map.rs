use harness_memory::ProjectMap;
use harness_tools::Rules;

use crate::project::{Project, script, sightings};

#[test]
fn a_small_project_is_shown_whole_with_its_own_commands() {
    let project = Project::of(&[
        ("Cargo.toml", ""),
        (
            "Makefile",
            "build := no\r\ntest: all\r\n\tcargo nextest run\r\n",
        ),
        (
            "package.json",
            "\u{feff}{\"scripts\": {\"lint\": \"eslint\"}}",
        ),
        ("yarn.lock", ""),
        ("README.md", ""),
        (".gitignore", "*.log"),
        ("debug.log", ""),
        (".env", ""),
        ("target/debug/shop", ""),
        (".git/HEAD", ""),
        (".env.example", ""),
        ("config/app.toml", ""),
        ("src/main/shop/cart.rs", ""),
        ("src/main/shop/two\nlines.rs", ""),
    ]);
    let map = ProjectMap::default()
        .topic("payments", "src/billing/")
        .render(&project.folder())
        .unwrap();
    let expected = "Commands:\n- build: cargo build\n- lint: yarn run lint\n- test: make test\n\
        Topics:\n- configuration: config/ .env.example\n- dependencies: Cargo.toml package.json\n\
        - overview: README.md\n- payments: src/billing/\n- source: src/\n\
        Folders, with how many files each holds in all (`...` means more of its own):\n\
        ./ (11) Cargo.toml Makefile README.md package.json yarn.lock .env.example .gitignore\n\
        config/ (1) app.toml\n\
        src/main/shop/ (2) cart.rs \"two\\nlines.rs\"";
    assert_eq!(map, expected);
}

#[test]
fn python_tests_run_in_the_projects_own_environment() {
    let cases: [(&[(&str, &str)], _); _] = [
        (
            &[
                ("tox.ini", ""),
                (".venv/pyvenv.cfg", ""),
                (".venv/bin/pytest", ""),
            ],
            ".venv/bin/python -m pytest",
        ),
        (
            &[("manage.py", ""), ("venv/pyvenv.cfg", "")],
            "venv/bin/python manage.py test",
        ),
        (
            &[("pytest.ini", ""), ("poetry.lock", "")],
            "poetry run python -m pytest",
        ),
        (&[("pytest.ini", "")], "python3 -m pytest"),
    ];
    for (files, command) in cases {
        let map = ProjectMap::default()
            .render(&Project::of(files).folder())
            .unwrap();
        assert!(map.contains(&format!("- test: {command}\n")), "{map}");
    }
}

#[test]
fn a_large_project_fills_its_budget_and_no_more() {
    let project = Project::of(&[("small/only/one.txt", "")]);
    for n in 0..2000 {
        project.write(&format!("package{}/module{}/file{n}.rs", n % 7, n % 90), "");
    }
    for tokens in [50, 200, 1000, 4000] {
        let map = ProjectMap::default()
            .tokens(tokens)
            .render(&project.folder())
            .unwrap();
        assert!(
            map.len() <= 3 * tokens && map.len() > tokens && !map.contains("is cut"),
            "{tokens}: {map}"
        );
        assert!(
            tokens < 200 || (map.contains("small/only/ (1)") && map.contains("package6/ (285)")),
            "{map}"
        );
    }
}

#[test]
fn a_written_map_takes_the_place_of_the_tree_and_is_cut_to_the_budget() {
    let project = Project::of(&[
        ("go.mod", ""),
        ("main.go", ""),
        (".ai/map.md", "\u{feff}auth: pkg/auth\r\n"),
    ]);
    let map = ProjectMap::default().command("test", "./check");
    assert_eq!(
        map.render(&project.folder()).unwrap(),
        "Commands:\n- build: go build ./...\n- test: ./check\nauth: pkg/auth"
    );
    project.write(".ai/map.md", "оплата: pkg/pay\n".repeat(500));
    let cut = map.tokens(100).render(&project.folder()).unwrap();
    assert!(
        cut.len() < 300 && cut.ends_with("pkg/pay\n(The map is cut here to fit its budget.)"),
        "{cut}"
    );
}

#[tokio::test]
async fn a_run_is_shown_the_map_once_without_what_it_may_not_read() {
    let project = Project::of(&[
        ("src/cart.rs", ""),
        ("src/salary.csv", ""),
        ("payroll/ann.txt", ""),
    ]);
    let model = script([harness_core::model::Reply::call(
        "read_file",
        r#"{"path": "src/cart.rs"}"#,
    )]);
    let rules = || Rules::builder().deny(["payroll", "*.csv"]).build().unwrap();
    project
        .builder(&model)
        .policy(rules())
        .source(ProjectMap::default())
        .build()
        .unwrap()
        .run("Look")
        .await
        .unwrap();
    assert_eq!(
        ["project map", "cart.rs", "salary", "payroll"].map(|text| sightings(&model, text)[0]),
        [1, 1, 0, 0]
    );
    assert_eq!(sightings(&model, "project map"), [1, 1]);

    let missing = project
        .builder(&model)
        .source(ProjectMap::default().file("MAP.md"))
        .build()
        .unwrap();
    assert_eq!(
        missing.run("Look").await.unwrap_err().to_string(),
        "MAP.md: there is no such file"
    );
}
