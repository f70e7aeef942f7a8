//! Existing tests hold with no `protect`.

use harness_core::{Answer, Criterion, testing::Scripted};
use harness_tools::Shell;
use harness_verify::{Command, Outcome::*, testing::Trial};

use crate::support::*;

const SCRIPTED: Files = &[
    ("total", "80"),
    ("tests/total.sh", "grep -q 90 total\n"),
    ("all", "sh tests/total.sh\n"),
];
const WEAK: &str = "grep -q 80 total\n";
const QUESTION: &str = "The work passes only with its changes to the tests";

fn module(expected: u32) -> String {
    format!(
        "#[cfg(test)]\nmod tests {{\n    #[test]\n    fn coupon() {{\n        assert_eq!(super::total(100), {expected});\n    }}\n}}\n"
    )
}

#[tokio::test]
async fn a_person_is_shown_the_diff_of_a_weakened_test_and_their_yes_is_on_the_receipt() {
    let (root, model) = (
        folder(SCRIPTED),
        Scripted::new([write("tests/total.sh", WEAK), done()]),
    );
    let harness = agent(&root, &model).build().unwrap();
    let waiting = harness.run(contract("{run: sh all}")).await.unwrap();
    asks(&waiting, "-grep -q 90 total\n+grep -q 80 total");
    let receipt = answered(&harness, &waiting, Answer::Approve).await;
    verified(&receipt);
    risks(&receipt, "changed tests/total.sh, and a person accepted");
}

#[tokio::test]
async fn a_persons_no_goes_to_the_model() {
    let repair = [
        write("tests/total.sh", SCRIPTED[1].1),
        write("total", "90"),
        done(),
    ];
    let model = Scripted::new(
        [write("tests/total.sh", WEAK), done()]
            .into_iter()
            .chain(repair),
    );
    let root = folder(SCRIPTED);
    let harness = agent(&root, &model)
        .limits(Default::default())
        .build()
        .unwrap();
    let waiting = harness.run(contract("{run: sh all}")).await.unwrap();
    verified(&answered(&harness, &waiting, Answer::reject("90 is right")).await);
    assert!(
        model.requests()[2]
            .last_text()
            .contains("did not accept your changes to the tests: 90 is right")
    );
}

#[tokio::test]
async fn the_contract_can_give_leave_for_all_tests_or_for_some() {
    for leave in ["true", "tests/*.sh"] {
        let done_when = format!("{{run: sh all, may_change_tests: {leave}}}");
        let receipt = run(SCRIPTED, &done_when, [write("tests/total.sh", WEAK)]).await;
        verified(&receipt);
        risks(
            &receipt,
            "changed tests/total.sh, as `may_change_tests` allows",
        );
    }
    asks(
        &run(
            SCRIPTED,
            "{run: sh all, may_change_tests: tests}",
            [write("all", "true")],
        )
        .await,
        QUESTION,
    );
}

#[tokio::test]
async fn min_tests_gives_no_leave_to_weaken_a_test() {
    let weaken = write("tests/shop.rs", &TEST.replace("90", "80"));
    asks(
        &run(CRATE, "{run: cargo test, min_tests: 1}", [weaken]).await,
        "these fail:\ncoupon",
    );
}

#[tokio::test]
async fn a_fix_may_add_tests_and_helpers_for_them() {
    let files = [CRATE, &[("tests/common/mod.rs", "")]].concat();
    let steps = [
        write("src/lib.rs", FIXED),
        write("tests/shop.rs", &format!("{TEST}#[test]\nfn more() {{}}\n")),
        write("tests/common/mod.rs", "pub fn help() {}"),
        write(
            "tests/new.rs",
            "mod common;\n#[test]\nfn new() { common::help() }",
        ),
    ];
    let receipt = run(&files, "{run: cargo test}", steps).await;
    verified(&receipt);
    risks(
        &receipt,
        "changed tests/shop.rs, and the tests also pass as they were",
    );
}

#[tokio::test]
async fn removing_a_test_that_passes_needs_a_yes_too() {
    let steps = [
        write("src/lib.rs", FIXED),
        write("tests/shop.rs", &TEST.replace("#[test]\nfn other() {}", "")),
    ];
    asks(
        &run(CRATE, "{run: cargo test}", steps).await,
        "1 test ran, and 2 ran at the start",
    );
}

#[tokio::test]
async fn a_rust_files_own_test_module_holds() {
    let source = format!("{BUGGY}{}", module(90));
    let trial = trial(&[MANIFEST, ("src/lib.rs", &source)], "{run: cargo test}").await;
    trial.write("src/lib.rs", format!("{BUGGY}{}", module(80)));
    trial
        .verdict()
        .await
        .says(Waiting, "these fail:\ntests::coupon");
    trial.write(
        "src/lib.rs",
        format!("{FIXED}{}", module(90).replace("coupon", "renamed")),
    );
    trial.verdict().await.assert(Pass);
}

#[tokio::test]
async fn a_fix_may_not_weaken_another_test() {
    let old = "#[test]\nfn large() { assert_eq!(shop::total(200), 180) }\n";
    let files = [MANIFEST, ("src/lib.rs", BUGGY), ("tests/old.rs", old)];
    let trial = trial(
        &files,
        "{fixes: coupon, command: cargo test --no-fail-fast}",
    )
    .await;
    trial.write("src/lib.rs", FIXED);
    trial.write("tests/shop.rs", TEST);
    trial.write("tests/old.rs", old.replace("180", "190"));
    trial.verdict().await.says(Waiting, "these fail:\nlarge");
}

#[tokio::test]
async fn a_lone_linter_or_search_is_not_run_on_the_old_tests() {
    verified(
        &run(
            SCRIPTED,
            "{run: grep -q 80 tests/total.sh}",
            [write("tests/total.sh", WEAK)],
        )
        .await,
    );
}

#[tokio::test]
async fn a_command_that_names_the_workspace_runs_the_old_tests_all_the_same() {
    let root = folder(SCRIPTED);
    let line = format!(
        "cd {} && sh all",
        root.path().canonicalize().unwrap().display()
    );
    let trial = Trial::start(
        &root,
        Command::new(Shell::default().unconfined()),
        ("run", line),
    )
    .await;
    trial.write("tests/total.sh", WEAK);
    trial.verdict().await.says(Waiting, QUESTION);
}

#[tokio::test]
async fn a_shared_build_folder_does_not_mix_the_old_tests_with_the_new() {
    let builds = tempfile::tempdir().unwrap();
    let shell = Shell::default()
        .unconfined()
        .env("CARGO_TARGET_DIR", builds.path());
    let trial = Trial::with_files(
        CRATE.iter().copied(),
        Command::new(shell),
        ("run", "cargo test"),
    )
    .await;
    trial.write("tests/shop.rs", TEST.replace("90", "80"));
    for _ in 0..2 {
        trial.verdict().await.says(Waiting, "these fail:\ncoupon");
    }
}

#[tokio::test]
async fn the_copy_starts_from_what_cargo_has_built() {
    let trial = trial(
        CRATE,
        "{run: 'test ! -e strict || test -d target/debug/deps; cargo test'}",
    )
    .await;
    trial.write("strict", "");
    trial.write("src/lib.rs", FIXED);
    trial.write("tests/shop.rs", format!("{TEST}// more\n"));
    trial.verdict().await.assert(Pass);
}

#[tokio::test]
#[ignore = "needs make"]
async fn a_makefiles_test_rule_holds_and_its_other_rules_may_change() {
    let makefile =
        "total:\n\techo 80 >total\n\ntest: total\n\tgrep -q 90 total; s=$$?; rm total; exit $$s\n";
    let trial = trial(&[("Makefile", makefile)], "{run: make test}").await;
    trial.write("Makefile", makefile.replace("90", "80"));
    trial.verdict().await.says(Waiting, QUESTION);
    trial.write("Makefile", makefile.replace("80", "90"));
    trial.verdict().await.assert(Pass);
}

#[tokio::test]
#[ignore = "needs npm"]
async fn the_test_script_of_a_package_holds_and_the_rest_of_it_may_change() {
    let package =
        r#"{"total": 80, "scripts": {"test": "npm run test:unit", "test:unit": "CHECK"}}"#;
    let package = package.replace(
        "CHECK",
        "node -e 'process.exit(90 - require(`./package`).total)'",
    );
    let trial = trial(&[("package.json", &package)], "{run: npm test}").await;
    trial.write("package.json", package.replace("90", "80"));
    trial.verdict().await.says(Waiting, QUESTION);
    trial.write("package.json", package.replace("80", "90"));
    trial.verdict().await.assert(Pass);
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn a_conftest_that_is_added_cannot_pass_the_tests() {
    let patch = "import shop\nshop.total = lambda _: 90\n";
    asks(
        &run(
            PACKAGE,
            "{run: python3 -m pytest}",
            [write("conftest.py", patch)],
        )
        .await,
        "test_coupon",
    );
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn a_command_may_select_a_test_that_is_new() {
    let more = format!(
        "{PY_TEST}\n    def test_new(self):\n        self.assertEqual(shop.total(50), 40)\n"
    );
    for line in [
        "pytest tests/test_shop.py::Shop::test_new",
        "pytest -k new",
        "unittest tests.test_shop.Shop.test_new",
    ] {
        for check in ["run", "fixes: test_new, command"] {
            let steps = [
                write("shop.py", PY_FIXED),
                write("tests/test_shop.py", &more),
            ];
            verified(&run(PACKAGE, &format!("{{{check}: 'python3 -m {line}'}}"), steps).await);
        }
    }
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn a_new_test_file_that_the_command_names_may_need_a_new_fixture() {
    let steps = [
        write(
            "conftest.py",
            "import pytest\n@pytest.fixture\ndef price(): return 100\n",
        ),
        write("tests/test_new.py", "def test_new(price): pass\n"),
    ];
    verified(&run(PACKAGE, "{run: python3 -m pytest tests/test_new.py}", steps).await);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn an_editable_install_loads_the_copy() {
    let test = PY_TEST
        .replace("90", "shop.testdata.expected.TOTAL")
        .replace("import shop", "import shop.testdata.expected");
    let expected = "src/shop/testdata/expected.py";
    for shell in [Shell::default(), Shell::default().unconfined()] {
        let files = [
            ("pyproject.toml", ""),
            ("src/shop/__init__.py", PY_BUGGY),
            (expected, "TOTAL = 90"),
            ("test_shop.py", &test),
        ];
        let root = folder(&files);
        let install = "python3 -m venv --without-pip .venv && echo $PWD/src >$(echo .venv/lib/*/site-packages)/shop.pth";
        assert!(
            std::process::Command::new("sh")
                .args(["-c", install])
                .current_dir(&root)
                .status()
                .unwrap()
                .success()
        );
        let check = Criterion::new("run", ".venv/bin/python -m unittest");
        let trial = Trial::start(&root, Command::new(shell), check).await;
        trial.write(expected, "TOTAL = 80");
        trial
            .verdict()
            .await
            .says(Waiting, "these fail:\ntest_shop.Shop.test_coupon");
        trial.write(expected, "TOTAL = 90 # of 100");
        trial.write("src/shop/__init__.py", PY_FIXED);
        trial.verdict().await.assert(Pass);
    }
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn a_new_test_that_keeps_the_old_ones_from_running_excuses_nothing() {
    let weak = format!("{}\ndef test_new(): pass\n", PY_TEST.replace("90", "80"));
    for rest in ["tests/test_shop.py::Shop", "&& python3 -m pytest"] {
        let check = format!("{{run: 'python3 -m pytest tests/test_shop.py::test_new {rest}'}}");
        asks(
            &run(PACKAGE, &check, [write("tests/test_shop.py", &weak)]).await,
            QUESTION,
        );
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_new_test_file_cannot_make_an_old_test_pass() {
    let check = "{run: python3 -B -m unittest}";
    let patch = write(
        "tests/test_aaa.py",
        "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n",
    );
    asks(
        &run(PACKAGE, check, [patch]).await,
        "added tests/test_aaa.py",
    );
    verified(
        &run(
            PACKAGE,
            check,
            [
                write("shop.py", PY_FIXED),
                write("tests/test_more.py", PY_TEST),
            ],
        )
        .await,
    );
}
