use harness_core::Criterion;
use harness_verify::{Fixes, Outcome::*, testing::Trial};

use crate::support::*;

const UNTESTED: Files = &[MANIFEST, ("src/lib.rs", BUGGY)];

#[tokio::test]
async fn a_new_test_must_fail_on_the_old_code_and_pass_on_the_new() {
    let trial = trial(UNTESTED, "{fixes: coupon, command: cargo test}").await;
    trial
        .verdict()
        .await
        .says(Fail, "No test named `coupon` ran");
    trial.write("tests/shop.rs", TEST);
    trial.verdict().await.says(Fail, "FAILED coupon");
    trial.write("src/lib.rs", FIXED);
    trial.verdict().await.says(
        Pass,
        "fails on the code as it was: assertion `left == right` failed",
    );
    trial.write(
        "tests/shop.rs",
        TEST.replace(
            "assert_eq!(shop::total(100), 90)",
            "assert!(shop::total(100) < 100)",
        ),
    );
    trial.verdict().await.says(Fail, "nothing shows a fix");
    trial.write("tests/shop.rs", format!("#[ignore]\n{TEST}"));
    trial
        .verdict()
        .await
        .says(Fail, "No test named `coupon` ran");
}

#[tokio::test]
async fn a_test_in_the_same_file_as_the_fix_is_carried_to_the_old_code() {
    let trial = trial(UNTESTED, "{fixes: 'tests::coupon', command: cargo test -q}").await;
    let module = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn coupon() {\n        assert_eq!(super::total(100), 90);\n    }\n}\n";
    trial.write("src/lib.rs", format!("{FIXED}\n{module}"));
    trial.verdict().await.assert(Pass);
    trial.write(
        "src/lib.rs",
        format!(
            "{BUGGY}pub fn new(n: u32) -> u32 {{ n - 10 }}\n{}",
            module.replace("total", "new")
        ),
    );
    trial
        .verdict()
        .await
        .says(Fail, "must run and fail on the code as it was")
        .says(Fail, "cannot find function `new`");
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn it_holds_for_runners_that_do_not_name_their_passes() {
    for runner in ["pytest", "unittest"] {
        let trial = trial(
            PACKAGE,
            &format!("{{fixes: test_coupon, command: python3 -m {runner}}}"),
        )
        .await;
        trial.write(
            "shop.py",
            "import unittest\ndef total(_):\n    raise unittest.SkipTest()",
        );
        trial
            .verdict()
            .await
            .says(Fail, "No test named `test_coupon` ran");
        trial.write("shop.py", PY_FIXED);
        trial.verdict().await.says(Pass, "80 != 90");
    }
}

#[tokio::test]
async fn a_runner_that_is_missing_is_inconclusive() {
    once(UNTESTED, "{fixes: coupon, command: no-such-runner}")
        .await
        .says(Inconclusive, "could not start");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_old_code_is_where_an_editable_install_looks_for_it() {
    // No manifest says where the package is, so only the absolute paths in the environment lead to it.
    let root = folder(&[("lib/shop.py", PY_BUGGY), (".gitignore", ".venv\n")]);
    let install = r#"python3 -m venv --without-pip .venv
        echo $PWD/lib >$(echo .venv/lib/*/site-packages)/shop.pth
        printf '#!%s/.venv/bin/python\nimport unittest\nunittest.main(module=None)\n' $PWD >.venv/bin/tests
        chmod +x .venv/bin/tests"#;
    let mut sh = std::process::Command::new("sh");
    assert!(
        sh.args(["-ec", install])
            .current_dir(&root)
            .status()
            .unwrap()
            .success()
    );
    let check = Criterion::new("fixes", "test_coupon").with("command", ".venv/bin/tests");
    let trial = Trial::start(&root, Fixes::default(), check).await;
    trial.write("test_shop.py", PY_TEST);
    trial.write("lib/shop.py", PY_FIXED);
    trial.verdict().await.says(Pass, "80 != 90");
}
