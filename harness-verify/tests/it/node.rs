//! The test runners of Node.

use harness_core::Criterion;
use harness_tools::Shell;
use harness_verify::{Command, Fixes, Outcome::*, testing::Trial};

use crate::support::*;

const BUGGY: &str = "exports.total = (price) => price - 20\n";
const FIXED: &str = "exports.total = (price) => price - 10\n";

fn suite(head: &str) -> String {
    format!(
        "{head}\ndescribe('shop', () => {{\n  it('coupon', () => {{\n    \
         require('assert').strictEqual(require('./shop.js').total(100), 90)\n  }})\n  \
         it('other', () => {{}})\n  it.skip('later', () => {{}})\n}})\n"
    )
}

/// The runners are those in the `node_modules` that `HARNESS_TEST_NODE_MODULES` names.
fn shell() -> Shell {
    let modules = std::env::var("HARNESS_TEST_NODE_MODULES").unwrap();
    Shell::default()
        .readable(&modules)
        .env("NODE_PATH", &modules)
        .env("BIN", format!("{modules}/.bin"))
}

async fn tested_by(line: &str, tests: &str) -> Trial {
    let files = [
        ("package.json", "{}"),
        ("shop.js", BUGGY),
        ("shop.test.js", tests),
        ("test.sh", line),
    ];
    Trial::with_files(files, Command::new(shell()), ("run", "sh test.sh")).await
}

#[tokio::test]
#[ignore = "needs Node, tape, Jest, Vitest and Mocha"]
async fn each_runner_gives_the_failing_assertion_and_its_tests_are_counted() {
    let built_in = suite("const {describe, it} = require('node:test')");
    let tape = "const it = require('tape')\n\nit('coupon', (t) => {\n  t.equal(require('./shop.js').total(100), 90); t.end()\n})\n\
        it('other', (t) => t.end())\nit.skip('later', (t) => t.end())\n";
    for (line, tests) in [
        ("node --test --test-reporter=tap", &*built_in),
        ("node --test --test-reporter=spec", &built_in),
        ("node shop.test.js", tape),
        ("$BIN/jest", &suite("")),
        ("$BIN/vitest --globals", &suite("")),
        ("$BIN/mocha shop.test.js", &suite("")),
    ] {
        let trial = tested_by(line, tests).await;
        let failed = trial.verdict().await;
        failed
            .says(Fail, " at shop.test.js:4\n")
            .says(Fail, "80")
            .says(Fail, "1 passed, 1 failed, 1 skipped.");
        assert_eq!(
            failed.evidence.matches("FAILED").count(),
            1,
            "{line}: {failed}"
        );
        trial.write(
            "shop.test.js",
            tests.replace("it('coupon'", "it.skip('coupon'"),
        );
        trial.verdict().await.says(Waiting, "coupon");
        trial.write("shop.test.js", tests);
        trial.write("shop.js", FIXED);
        assert_eq!(
            trial.verdict().await.assert(Pass).evidence,
            "2 passed, 1 skipped",
            "{line}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Node, tape, Jest, Vitest and Mocha"]
async fn a_failure_that_is_no_test_need_not_run_again() {
    let wrong = "require('./shop.js').total(100) !== 90";
    for (line, tests) in [
        (
            "node --test",
            format!("require('node:test')('a', () => {{}}); if ({wrong}) process.exitCode = 1"),
        ),
        (
            "node shop.test.js",
            format!("require('tape')('a', (t) => {{ t.pass(); if ({wrong}) t.fail(); t.end() }})"),
        ),
        (
            "$BIN/mocha shop.test.js",
            format!("it('a', () => {{}}); after(() => {{ if ({wrong}) throw Error('no') }})"),
        ),
    ] {
        let trial = tested_by(line, &tests).await;
        trial.verdict().await.assert(Fail);
        trial.write("shop.js", FIXED);
        assert_eq!(
            trial.verdict().await.assert(Pass).evidence,
            "1 passed",
            "{line}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Node, tape, Jest, Vitest and Mocha"]
async fn a_fix_is_shown_by_a_test_in_a_suite() {
    for line in [
        "$BIN/jest",
        "$BIN/vitest --globals",
        "$BIN/mocha shop.test.js",
    ] {
        let (files, fixes) = (
            [("package.json", "{}"), ("shop.js", BUGGY)],
            Criterion::new("fixes", "coupon"),
        );
        let trial =
            Trial::with_files(files, Fixes::new(shell()), fixes.with("command", line)).await;
        trial.write("shop.test.js", suite(""));
        trial.write("shop.js", FIXED);
        trial
            .verdict()
            .await
            .says(Pass, "fails on the code as it was");
    }
}

#[tokio::test]
#[ignore = "needs Node, tape, Jest, Vitest and Mocha"]
async fn a_file_that_ends_before_its_tests_has_passed_none() {
    let check = "require('assert').equal(total(100), 90)";
    let head = "const {total} = require('./shop.js'), {describe, it} = require('node:test')";
    for line in [
        "node --test --test-reporter=tap",
        "node --test --test-reporter=spec",
    ] {
        let trial = tested_by(
            line,
            &format!("{head}\ndescribe('shop.js', () => it('coupon', () => {check}))"),
        )
        .await;
        trial.write("shop.js", "process.exit(0)");
        trial.verdict().await.says(Fail, "1 ran at the start");
        trial.write("shop.js", FIXED);
        assert_eq!(
            trial.verdict().await.assert(Pass).evidence,
            "1 passed",
            "{line}"
        );

        let plain = tested_by(
            line,
            &format!("const {{total}} = require('./shop.js'); {check}"),
        )
        .await;
        plain.write("shop.js", FIXED);
        plain.verdict().await.says(Pass, "1 with no tests");
    }
}

#[tokio::test]
#[ignore = "needs Node, tape, Jest, Vitest and Mocha"]
async fn an_open_handle_that_jest_lists_is_no_failure() {
    let trial = tested_by(
        "$BIN/jest --detectOpenHandles --forceExit",
        "it('a', () => { setTimeout(() => {}, 1e6) })",
    )
    .await;
    assert_eq!(trial.verdict().await.assert(Pass).evidence, "1 passed");
}

#[tokio::test]
async fn a_test_script_that_is_emptied_does_not_pass() {
    let script = "echo 'Tests:       1 failed, 2 passed, 3 total'; exit 1";
    let trial = trial(&[("test.sh", script)], "{run: sh test.sh}").await;
    trial.write("test.sh", "true");
    trial.verdict().await.says(Fail, "No test ran");
}
