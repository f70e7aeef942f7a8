use harness_tools::Shell;
use harness_verify::{
    Command,
    Outcome::*,
    Rung,
    testing::{verify, verify_in},
};

use crate::support::*;

const RUST_FAILURE: &str = "FAILED coupon at tests/shop.rs:3
    assert_eq!(shop::total(100), 90);
assertion `left == right` failed
  left: 80
 right: 90

1 passed, 1 failed.";

#[tokio::test]
async fn cargo_test_gives_the_failing_assertion_and_nothing_else() {
    let root = folder(CRATE);
    let command = Command::new(
        Shell::default()
            .env("RUST_BACKTRACE", "1")
            .env("CARGO_TERM_COLOR", "always"),
    );
    for line in [
        "cargo test",
        "cargo test -q",
        "cargo test -- --nocapture --test-threads 1",
        "cargo test || true",
    ] {
        assert_eq!(
            verify_in(&root, command.clone(), ("run", line))
                .await
                .assert(Fail)
                .evidence,
            RUST_FAILURE,
            "{line}"
        );
    }
    put(root.path(), "src/lib.rs", Some(FIXED));
    assert_eq!(
        verify_in(&root, command.clone(), ("run", "cargo test"))
            .await
            .assert(Pass)
            .evidence,
        "2 passed"
    );
    verify_in(&root, command, ("run", "cargo test misspelt"))
        .await
        .says(Fail, "0 tests ran");
}

#[tokio::test]
async fn a_build_error_comes_without_warnings_or_progress() {
    let source = format!("{BUGGY}pub fn name() -> u32 {{ \"a\" }}\n");
    let verdict = once(&[MANIFEST, ("src/lib.rs", &source)], "{run: cargo test}").await;
    assert!(
        verdict
            .assert(Fail)
            .evidence
            .starts_with("error[E0308]: mismatched types\n --> src/lib.rs:5"),
        "{verdict}"
    );
    assert!(
        !verdict.evidence.contains("unused") && !verdict.evidence.contains("Compiling"),
        "{verdict}"
    );
}

#[tokio::test]
async fn a_test_that_returns_an_error_or_fails_to_panic_is_named() {
    let tests = "#[test]\nfn errs() -> Result<(), u8> { Err(7) }\n#[test]\n#[should_panic]\nfn calm() {}\n#[test]\n#[ignore]\nfn off() {}";
    let verdict = once(&[MANIFEST, ("src/lib.rs", tests)], "{run: cargo test}").await;
    verdict
        .says(Fail, "FAILED calm\nnote: test did not panic")
        .says(
            Fail,
            "FAILED errs\nError: 7\n\n0 passed, 2 failed, 1 skipped.",
        );
}

#[tokio::test]
#[ignore = "needs cargo-nextest"]
async fn nextest_reads_like_cargo_test() {
    let trial = trial(CRATE, "{run: cargo nextest run --no-fail-fast}").await;
    let expected = RUST_FAILURE.replace("\n\n", "\n\nFailed at the start too:\ncoupon\n\n");
    assert_eq!(trial.verdict().await.assert(Fail).evidence, expected);
    trial.write(
        "src/lib.rs",
        "pub fn total(_: u32) -> u32 { std::process::exit(0) }",
    );
    trial.verdict().await.says(Fail, "exited before");
    trial.write("src/lib.rs", FIXED);
    assert_eq!(trial.verdict().await.assert(Pass).evidence, "2 passed");
}

#[tokio::test]
#[ignore = "needs Python and pytest"]
async fn python_runners_give_the_failing_assertion() {
    let by_path = "tests/test_shop.py::Shop::test_coupon";
    let dotted = "tests.test_shop.Shop.test_coupon";
    for (criterion, name) in [
        ("{run: python3 -m unittest}", dotted),
        ("{run: python3 -m unittest -v}", dotted),
        ("{run: python3 -m pytest}", by_path),
        (
            "{run: python3 -m pytest -q --tb=short --color=yes}",
            by_path,
        ),
        ("{run: python3 -m pytest -v}", by_path),
        (
            "{run: python3 -m pytest --junitxml=out/r.xml, report: out/*.xml}",
            dotted,
        ),
    ] {
        let trial = trial(PACKAGE, criterion).await;
        let expected = format!(
            "FAILED {name} at tests/test_shop.py:6\n    self.assertEqual(shop.total(100), 90)\nAssertionError: 80 != 90\n\nFailed at the start too:\n{name}\n\n1 passed, 1 failed."
        );
        assert_eq!(
            trial.verdict().await.assert(Fail).evidence,
            expected,
            "{criterion}"
        );
        trial.write("shop.py", "def total(:\n");
        trial.verdict().await.says(Fail, "SyntaxError");
        trial.write("shop.py", PY_FIXED);
        assert_eq!(
            trial.verdict().await.assert(Pass).evidence,
            "2 passed",
            "{criterion}"
        );
    }
    once(PACKAGE, "{run: python3 -m unittest -k misspelt}")
        .await
        .assert(Fail);
    once(PACKAGE, "{run: python3 -S -m pytest}")
        .await
        .says(Inconclusive, "No module named pytest");
}

#[tokio::test]
async fn any_command_is_judged_by_its_exit_and_output() {
    once(&[], "{run: echo ready, prints: ready}")
        .await
        .says(Pass, "exited with 0");
    once(&[], "{run: echo steady, prints: ready}")
        .await
        .says(Fail, "did not print \"ready\"");
    once(&[], "{run: 'echo broken; exit 3'}")
        .await
        .says(Fail, "broken\n\n`echo broken; exit 3` exited with code 3.");
    once(&[], "{run: echo fine, min_tests: 1}")
        .await
        .says(Fail, "No test ran");
    once(&[], "{run: ./build.sh}")
        .await
        .says(Fail, "./build.sh");
}

#[tokio::test]
async fn a_command_that_cannot_start_or_end_is_inconclusive() {
    once(&[], "{run: no-such-program --test}")
        .await
        .says(Inconclusive, "could not start");
    once(&[], "{run: sleep 60, timeout: 200ms}")
        .await
        .says(Inconclusive, "timed out after 0.2s");
    verify(Command::default(), ("run", "true"))
        .await
        .says(Inconclusive, "needs a workspace");
}

#[tokio::test]
async fn an_inconclusive_check_is_not_put_to_the_model() {
    // The script has no reply for a request to repair.
    let receipt = run(&[], "{run: no-such-program}", []).await;
    assert_eq!(
        receipt.status(),
        harness_core::Status::Unverified,
        "{receipt}"
    );
}

#[tokio::test]
async fn ten_megabytes_become_the_assertion_wherever_it_stands() {
    let noise = |megabytes: usize| {
        "INFO request handled, error count 0, all is well.\n".repeat(megabytes * 20_000)
    };
    for (before, after) in [(0, 10), (5, 5), (10, 0)] {
        let log = format!(
            "{}AssertionError: expected 90, got 80\n{}",
            noise(before),
            noise(after)
        );
        let verdict = once(&[("log", &log)], "{run: 'cat log; exit 1'}").await;
        assert!(
            verdict
                .says(Fail, "AssertionError: expected 90, got 80")
                .evidence
                .len()
                <= 4000
        );
        assert!(
            before == 10 || verdict.evidence.starts_with("AssertionError"),
            "{verdict}"
        );
    }
    let loud = "#[test]\nfn loud() {\n    (0..200_000).for_each(|n| println!(\"{n:50}\"));\n    assert_eq!(80, 90);\n}";
    let verdict = once(&[MANIFEST, ("src/lib.rs", loud)], "{run: cargo test}").await;
    assert!(
        verdict
            .evidence
            .starts_with("FAILED loud at src/lib.rs:4\n    assert_eq!(80, 90);")
            && verdict.evidence.len() < 200,
        "{verdict}"
    );
}

#[tokio::test]
async fn junit_dialects_give_one_verdict() {
    let cases = r#"<testcase classname="Shop" name="other"/><testcase classname="Shop" name="off"><skipped/></testcase>
        <testcase classname="Shop" name="coupon"><failure message="expected:&lt;90&gt; but was:&lt;80&gt;"><![CDATA[at X]]></failure></testcase>"#;
    let clean = format!("<testsuites><testsuite>{cases}</testsuite></testsuites>");
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let dialects: [Vec<u8>; 5] = [
        clean.clone().into(),
        utf16,
        format!("\u{feff}<?xml version=\"1.0\"?>\r\n<testsuite tests=\"0\">{}</testsuite>\r\n", cases.replace('\n', "\r\n")).into(),
        format!("<testsuites><testsuite><testsuite>{cases}<system-out>\x1b[0m\x07</system-out></testsuite></testsuite></testsuites>").into(),
        clean.replace(r#" message="expected:&lt;90&gt; but was:&lt;80&gt;"><![CDATA[at X]]>"#, ">expected:&lt;90&gt; but was:&lt;80&gt;").into(),
    ];
    let trial = trial(&[("made", "")], "{run: cp made r.xml, report: r.xml}").await;
    for dialect in dialects {
        trial.write("made", dialect);
        assert_eq!(
            trial.verdict().await.assert(Fail).evidence,
            "FAILED Shop.coupon\nexpected:<90> but was:<80>\n\n1 passed, 1 failed, 1 skipped."
        );
    }
    for (report, outcome, words) in [
        (
            "<testsuite><testcase name='a'/></testsuite>",
            Pass,
            "1 passed",
        ),
        (
            "<testsuite><testcase name='a'><skipped/></testcase></testsuite>",
            Fail,
            "0 tests ran",
        ),
        (
            "<testsuite errors='1'><testcase name='a'/></testsuite>",
            Fail,
            "outside any test",
        ),
        (
            "<testsuite><testcase name='a'><failure/><testcase name='b'/></testcase></testsuite>",
            Fail,
            "FAILED a",
        ),
        (
            "<testsuite><testcase name='a'><testcase name='b'/><failure/></testcase></testsuite>",
            Fail,
            "FAILED a",
        ),
        (
            "<testsuite><testcase name='a'/>",
            Inconclusive,
            "r.xml is not a JUnit report",
        ),
        ("<html/>", Inconclusive, "no `testsuite`"),
    ] {
        trial.write("made", report);
        trial.verdict().await.says(outcome, words);
    }
}

#[tokio::test]
async fn the_receipt_lists_changes_to_the_settings_of_checks() {
    let receipt = run(
        &[MANIFEST],
        "{run: 'true'}",
        [write("Cargo.toml", "# tuned")],
    )
    .await;
    risks(
        &receipt,
        "the run changed Cargo.toml, which says how checks run",
    );
}

#[tokio::test]
async fn new_failures_come_before_those_that_were_there_at_the_start() {
    let tests = "#[test]\nfn a_database() { panic!() }\n#[test]\nfn coupon() { assert_eq!(shop::total(100), 90) }";
    let trial = trial(
        &[MANIFEST, ("src/lib.rs", FIXED), ("tests/shop.rs", tests)],
        "{run: cargo test}",
    )
    .await;
    trial.write("src/lib.rs", BUGGY);
    let verdict = trial.verdict().await;
    verdict.says(
        Fail,
        "Not seen at the start:\ncoupon\n\nFailed at the start too:\na_database\n",
    );
    assert!(verdict.evidence.starts_with("FAILED coupon"), "{verdict}");
}

#[tokio::test]
async fn a_failure_that_names_no_test_is_compared_with_the_start_as_a_whole() {
    let failing = trial(&[("out", "bad")], "{run: 'cat out; grep -q good out'}").await;
    failing
        .verdict()
        .await
        .says(Fail, "It failed in the same way at the start.");
    failing.write("out", "worse");
    failing
        .verdict()
        .await
        .says(Fail, "It failed at the start too, with other output.");
    let passing = trial(&[("out", "good")], "{run: grep -q good out}").await;
    passing.write("out", "bad");
    passing
        .verdict()
        .await
        .says(Fail, "This is new: the check passed at the start.");
}

#[tokio::test]
async fn the_receipt_says_when_checks_ran_unconfined() {
    let verdict = verify_in(
        folder(&[]),
        Command::new(Shell::default().unconfined()),
        ("run", "true"),
    )
    .await;
    assert_eq!(
        verdict.assert(Pass).risks,
        ["checks ran unconfined: the sandbox is turned off"]
    );
}

#[test]
fn a_contract_sets_the_rung_and_its_mistakes_are_named() {
    let rung = |yaml| {
        let (verifier, criterion) = bound(yaml);
        verifier.plan(&criterion).unwrap().rung
    };
    assert_eq!(
        [
            "{run: cargo check}",
            "{run: cargo test}",
            "{run: make, rung: integration}"
        ]
        .map(rung),
        [Rung::Types, Rung::Tests, Rung::Integration]
    );
    assert!(refusal("{run: make, protcet: tests}").contains("Did you mean `protect`?"));
    assert!(refusal("{run: make, protect: ../tests}").contains("not a path in the workspace"));
    assert!(refusal("{run: make, protect: 'tests, Makefile'}").contains("write several as a list"));
    assert_eq!(
        rung(r#"{run: cargo test, protect: "{tests,spec}"}"#),
        rung(r#"{run: cargo test, protect: ["a,b"]}"#)
    );
    assert!(refusal("{run: ' '}").contains("needs a command"));
}

#[tokio::test]
#[ignore = "needs a sandbox"]
async fn what_the_sandbox_blocked_is_told_in_full() {
    let verdict = once(&[(".git/HEAD", "")], "{run: 'seq 100; echo x > .git/HEAD'}").await;
    assert!(
        verdict
            .says(Fail, "exited with code 1.\n[sandbox] ")
            .evidence
            .ends_with("grants a path."),
        "{verdict}"
    );
    assert_eq!(verdict.risks, [""; 0]);
}

#[tokio::test]
async fn a_failure_is_not_hidden_by_a_later_line_or_a_pipe() {
    let verdict = async |line: &str| {
        verify_in(
            folder(&[("fail", "echo refused; exit 3")]),
            Command::default(),
            ("run", line),
        )
        .await
    };
    for line in [
        "sh fail\necho next",
        "sh fail; echo next",
        "sh fail | tee log",
        "sh fail 2>&1 | tail -5",
        "sh fail | head -50",
        "sh fail | grep -v warning",
        "sh fail && echo ok; echo next",
        "sh fail &&\n  echo 'a; b' # it's so\necho next",
        "for n in 1 2; do sh fail && echo ${n}; done; echo next",
        "(sh fail && echo ok; echo next)",
        "{ sh fail && echo ok; echo next; }",
        "sh fail && exit 0; echo next",
        "true && { sh fail; echo ok; }; echo next",
        "echo é && sh fail && cat <<END\nok\nEND\necho next",
        "case a in a) sh fail && echo ok;; esac; echo next",
        "! echo a | grep b; sh fail | tail -1",
        "sh fail |\n  head -1",
    ] {
        verdict(line).await.says(Fail, "exited with code 3");
    }
    for line in [
        "! sh fail 2>&1 | grep -q refused",
        "if sh fail | grep refused; then exit 1; fi",
        "! grep -q refused fail; echo next",
        "true; sh fail | cat | grep refused && { echo found; exit 1; }; echo next",
    ] {
        verdict(line).await.says(Fail, "exited with code 1");
    }
    for line in [
        "sh fail || echo handled",
        "(sh fail || true) | grep -q refused",
        "yes | true",
        "find . ! -name other | grep -q fail; [ ! -e other ]; echo next",
        "! cat fail | grep a | grep -q other; echo next",
        "set +e; sh fail && echo ok; test $? = 3",
        "grep -q other fail && exit 1; echo next",
        "yes | head -1",
        "seq 999999 | head -1",
        "seq 999999 | grep -q 1",
        "false || grep -q refused fail",
        "if sh fail && true; then exit 1; fi; echo next",
        "{ sh fail && true; } || echo handled; echo next",
        "test \"$(echo 'a && b; c | head')\" = 'a && b; c | head'",
        "true && cat <<END | wc -l\na && b\nc\nEND",
    ] {
        assert_eq!(verdict(line).await.outcome, Pass, "{line}");
    }
}

#[tokio::test]
async fn a_check_that_breaks_a_path_rule_fails_and_its_changes_are_taken_back() {
    use harness_core::{Contract, Harness, model::Reply, testing::Scripted};
    use harness_tools::{Folder, Rules};

    if let Some(why) = Shell::default().why_unconfined() {
        assert!(std::env::var_os("REQUIRE_SANDBOX").is_none(), "{why}");
        return eprintln!("skipped: {why}");
    }
    for (line, rule) in [
        ("echo new >config/a", Some("`config/a` is in `policy.ask`")),
        ("rm config/a", Some("`config/a` is in `policy.ask`")),
        ("echo new >log", Some("`log` is in `policy.append_only`")),
        (
            "echo new >stray.gen",
            Some("`stray.gen` is in `policy.read_only`"),
        ),
        ("echo new >>log", None),
    ] {
        let root = folder(&[
            ("config/a", "old\n"),
            ("log", "old\n"),
            ("Cargo.lock", "old\n"),
        ]);
        let read = |path: &str| std::fs::read_to_string(root.path().join(path)).unwrap();
        let rules = Rules::builder()
            .write(["src/**"])
            .ask(["config/**"])
            .append_only(["log"])
            .read_only(["*.gen"]);
        let model = Scripted::from_fn(|_, _| Ok(Reply::text("Done.")));
        let builder = Harness::builder(model.clone()).workspace(Folder::open(root.path()).unwrap());
        let harness = builder
            .policy(rules.build().unwrap())
            .verifier("run", Command::default())
            .build()
            .unwrap();
        let check = format!("{line}; echo new | tee Cargo.lock >report");
        let receipt = harness
            .run(Contract::new("Work").done_when(("run", check.as_str())))
            .await
            .unwrap();
        assert_eq!(
            receipt.not_verified().is_empty(),
            rule.is_none(),
            "{line}: {receipt}"
        );
        assert_eq!(
            ["config/a", "Cargo.lock", "report"].map(read),
            ["old\n", "new\n", "new\n"],
            "{line}"
        );
        let Some(rule) = rule else { continue };
        assert!(
            read("log") == "old\n" && !root.path().join("stray.gen").exists(),
            "{line}"
        );
        assert!(
            receipt
                .changed()
                .iter()
                .all(|it| ["Cargo.lock", "report"].contains(&it.what.as_str())),
            "{receipt}"
        );
        let told = model.requests().pop().unwrap().messages;
        assert!(
            told.iter().any(|message| message.text().contains(rule)),
            "{line}: {told:?}"
        );
    }
}
