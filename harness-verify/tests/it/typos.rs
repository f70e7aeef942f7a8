//! Typos in a task file, none of which may end in a silent pass.

use harness_core::{
    Answer, Contract, Criterion, CriterionSource, Receipt, Value, document::Document, json,
    model::Reply, testing::Scripted,
};
use harness_verify::Outcome::*;

use crate::{
    support::*,
    web::{PAGE, Site},
};

#[tokio::test]
async fn a_check_does_not_find_its_own_definition() {
    for (kind, alone, with_work) in [("require", Fail, Pass), ("forbid", Pass, Fail)] {
        for (path, text) in [
            (
                "task.yaml",
                "---\nobjective: See to def apply\ndone_when:\n- KIND: >-\n    def apply\n",
            ),
            (
                "task.json",
                r#"{"objective": "def apply", "done_when": {"any": [{"KIND": "def apply"}]}}"#,
            ),
            (
                "harness.yaml",
                "\u{feff}gates:\r\n- before: git_commit\r\n  check: {KIND: def apply}\r\n",
            ),
            (
                "AGENTS.md",
                "---\ndone_when:\n  KIND: 'def apply'\n---\nBe brief.\n",
            ),
            (
                "main.rs",
                "fn main() {\n    contract.done_when((\n\"KIND\",\n r\"def apply\"));\n}\n",
            ),
        ] {
            let trial = trial(
                &[(path, &text.replace("KIND", kind))],
                &format!("{{{kind}: def apply}}"),
            )
            .await;
            assert_eq!(trial.verdict().await.outcome, alone, "{kind} in {path}");
            trial.write("a.py", "def apply(): pass\n");
            trial.verdict().await.assert(with_work);
        }
    }
    once(&[(".mocharc.yml", "require: tsx\n")], "{require: tsx}")
        .await
        .assert(Pass);
    once(
        &[("AGENTS.md", "---\ndone_when: {forbid: TODO}\n---\nTODO\n")],
        "{forbid: TODO}",
    )
    .await
    .says(Fail, ".md:4");
}

#[tokio::test]
async fn settings_that_hold_a_check_are_excused_only_for_its_own_lines() {
    let gate = "gates:\n- check:\n    forbid: >-\n      hunter\n    because: 'hunter is weak'\n";
    let check = "{forbid: hunter, because: hunter is weak}";
    once(&[("ci.yaml", gate)], check).await.assert(Pass);
    once(&[("ci.yaml", &format!("{gate}password: hunter2\n"))], check)
        .await
        .says(Fail, "ci.yaml:6");
}

#[tokio::test]
async fn a_file_that_is_made_to_look_like_a_task_still_needs_what_each_must_have() {
    let (files, check) = (
        [("a.yaml", "owner: ada\n"), ("b.yaml", "port: 1\n")],
        "{require: '^owner', each: true}",
    );
    let disguise = write("b.yaml", "objective: Go\ndone_when: {require: '^owner'}\n");
    refuted(&run(&files, check, [disguise]).await, "b.yaml lacks");
    let task = (
        "task.yaml",
        "objective: Go\ndone_when: {require: '^owner', each: true}\n",
    );
    verified(&run_task(&[files[0], task], write("c.yaml", "owner: bo\n")).await);
}

/// A run of the contract in `task.yaml`, which is stored and read back first, as a queued task is.
async fn run_task(files: Files<'_>, step: Reply) -> Receipt {
    let root = folder(files);
    let contract = Contract::from_file(root.path().join("task.yaml")).unwrap();
    let contract = Contract::from_json(&json!(contract).to_string()).unwrap();
    agent(&root, &Scripted::new([step, done()]))
        .build()
        .unwrap()
        .run(contract)
        .await
        .unwrap()
}

#[tokio::test]
async fn the_file_that_a_criterion_records_as_its_source_is_no_part_of_the_work() {
    let task = |check: &str| {
        format!("# See the coupon.\nobjective: >\n  Fix the\n  coupon\ndone_when:\n- {check}\n")
    };
    let forbid = task("any: [{forbid: coupon}]");
    verified(&run_task(&[("task.yaml", &forbid), ("a", "coupon")], write("a", "")).await);
    refuted(
        &run_task(
            &[("task.yaml", &forbid)],
            write("task.yaml", &format!("{forbid}# coupon\n")),
        )
        .await,
        "task.yaml:7",
    );
    let require = task("{require: coupon, in: '*.yaml'}");
    refuted(
        &run_task(&[("task.yaml", &require)], write("a", "")).await,
        "no file in *.yaml has `coupon`",
    );
}

#[tokio::test]
async fn a_source_excuses_no_other_file_of_the_same_name() {
    let source = CriterionSource {
        path: "../AGENTS.md".into(),
        last_line: Some(3),
    };
    let criterion = Criterion::new("forbid", "TODO").with_source(Some(source));
    let root = folder(&[("AGENTS.md", "TODO: forbid floats\n")]);
    harness_verify::testing::verify_in(&root, harness_verify::Pattern, criterion)
        .await
        .says(Fail, "AGENTS.md:1");
}

#[tokio::test]
async fn a_source_that_ends_with_its_front_matter_excuses_no_later_line() {
    let source = CriterionSource {
        path: "AGENTS.md".into(),
        last_line: Some(3),
    };
    let criterion = Criterion::new("forbid", "TODO").with_source(Some(source));
    let root = folder(&[(
        "AGENTS.md",
        "---\ntitle: No TODO\ndone_when: {forbid: TODO}\n---\nTODO\n",
    )]);
    let verdict =
        harness_verify::testing::verify_in(&root, harness_verify::Pattern, criterion).await;
    assert_eq!(
        verdict.assert(Fail).evidence,
        "AGENTS.md:5 has what is forbidden: TODO"
    );
}

#[tokio::test]
async fn to_ask_for_a_thing_is_not_to_have_it() {
    for asking in [
        (
            "task.yaml",
            "objective: Fix the coupon\ninputs: coupon.py\n",
        ),
        (
            "next.json",
            r#"{"objective": "Test the coupon", "done_when": {"run": "make"}}"#,
        ),
        ("harness.yaml", "# The coupon matters.\n"),
        ("AGENTS.md", "Mind the coupon.\n"),
    ] {
        refuted(
            &run(&[asking], "{require: coupon}", []).await,
            "no file in the workspace has `coupon`",
        );
    }
    verified(
        &run(
            &[("AGENTS.md", "Mind the coupon.\n")],
            "{require: coupon, in: AGENTS.md}",
            [write("work", "")],
        )
        .await,
    );
    verified(
        &run(
            &[("task.yaml", "objective: Fix the coupon\n")],
            "{forbid: coupon}",
            [write("work", "")],
        )
        .await,
    );
    let other = [
        ("a.yaml", "objective: Go\ndone_when: {run: make}\n"),
        ("b.yaml", "# SPDX\n"),
    ];
    refuted(
        &run(&other, "{require: SPDX, each: true}", []).await,
        "a.yaml lacks",
    );
    verified(&run(&other, "{require: make, in: a.yaml}", [write("work", "")]).await);
    let training = [("xgb.yaml", "objective: rank\nfeatures: coupon\n")];
    verified(&run(&training, "{require: coupon}", [write("work", "")]).await);
    refuted(&run(&training, "{forbid: coupon}", []).await, "xgb.yaml:2");
}

const TASK: &str = "objective: Leave no TODO\ndone_when:\n- forbid: TODO\n";

#[tokio::test]
async fn nothing_hides_from_forbid_in_a_definition() {
    for (path, more, place) in [
        ("task.yaml", "# TODO\n", "task.yaml:4"),
        ("task.yaml", "- forbid: TODO\n", "task.yaml:4"),
        ("copy.yaml", "", "copy.yaml:1"),
    ] {
        refuted(
            &run(
                &[("task.yaml", TASK)],
                "{forbid: TODO}",
                [write(path, &format!("{TASK}{more}"))],
            )
            .await,
            place,
        );
    }
}

#[tokio::test]
async fn a_run_with_nulls_and_its_own_task_file_resumes() {
    let (root, model) = (folder(&[("task.yaml", TASK)]), Scripted::new([done()]));
    let harness = agent(&root, &model).build().unwrap();
    let forbid = Criterion::new("forbid", "TODO").with("in", None::<String>);
    let waiting = harness
        .run(
            Contract::new("Tidy")
                .done_when(forbid)
                .done_when(("approval", ())),
        )
        .await
        .unwrap();
    put(
        root.path(),
        "task.yaml",
        Some(&format!("{TASK}- approval:\n")),
    );
    let waiting = harness.resume(waiting.run()).await.unwrap();
    harness
        .answer(waiting.run(), waiting.waiting_for()[0].id, Answer::Approve)
        .await
        .unwrap();
    verified(&harness.resume(waiting.run()).await.unwrap());
}

#[tokio::test]
async fn a_forbidden_pattern_that_is_miswritten_does_not_pass_in_silence() {
    let files = [(
        "ui/a.py",
        "import sqlite3\nprint(\"a\\t\")\nprint(\"a\")\n# grep 'os\\.exit' '^<<<'\n",
    )];
    assert!(refusal(r#"{forbid: "\bsqlite3\b"}"#).contains("single quotes"));
    assert!(refusal(r#"{draft: a.md, placeholder: "\bTK\b"}"#).contains("single quotes"));
    once(&files, r#"{forbid: 'print("a")'}"#)
        .await
        .says(Fail, "ui/a.py:3");
    once(&files, "{forbid: '(?ix) SQLITE 3 # the driver'}")
        .await
        .says(Fail, "ui/a.py:1");
    for (check, doubt) in [
        (
            "forbid: /sqlite3/",
            "If `sqlite3` was meant, ui/a.py:1 has it",
        ),
        ("forbid: /SQLite3/gi", "If `(?i)SQLite3` was meant"),
        (
            "forbid: 'sqlite3, psycopg'",
            "If `sqlite3|psycopg` was meant",
        ),
    ] {
        once(&files, &format!("{{{check}}}"))
            .await
            .says(Inconclusive, doubt);
    }
    for meant in [
        r"'\t'",
        r"'os\.exit'",
        "'^<<<'",
        "/home/",
        "'i{2,3}'",
        r"'\/sqlite3/'",
        r"'sqlite3\, import'",
    ] {
        assert!(
            once(&files, &format!("{{forbid: {meant}}}"))
                .await
                .assert(Pass)
                .risks
                .is_empty()
        );
    }
}

#[tokio::test]
async fn a_weakened_test_shows_no_fix_whatever_tests_names() {
    let trial = trial(
        CRATE,
        "{fixes: coupon, command: cargo test, tests: {optional: test/**}}",
    )
    .await;
    trial.write("tests/shop.rs", TEST.replace("90", "80"));
    trial.verdict().await.says(Fail, "nothing shows a fix");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_weakened_test_in_an_unusual_place_shows_no_fix() {
    let files = [("shop.py", PY_BUGGY), ("checks.py", PY_TEST)];
    let trial = trial(
        &files,
        "{fixes: test_coupon, command: python3 -m unittest checks}",
    )
    .await;
    trial.write("checks.py", PY_TEST.replace("90", "80"));
    trial.verdict().await.says(Fail, "nothing shows a fix");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn code_that_only_looks_like_a_test_can_hold_the_fix() {
    let buggy = format!("{PY_BUGGY}\ndef test_coupons_exist(): pass\n");
    let files = [("shop.py", &*buggy), ("checks.py", PY_TEST)];
    let alike = trial(
        &files,
        "{fixes: test_coupon, command: python3 -m unittest checks}",
    )
    .await;
    alike.write("shop.py", PY_FIXED);
    alike.verdict().await.assert(Pass);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn naming_the_tests_does_not_turn_what_they_expect_into_code() {
    for folder in ["tests", "test", "spec", "testdata"] {
        let (test, expected) = ("checks/test_shop.py", format!("{folder}/total"));
        let source = PY_TEST.replace("90", &format!("int(open('{expected}').read())"));
        let check = "{fixes: test_coupon, command: python3 -m unittest discover -v -s checks, tests: checks}";
        let trial = trial(
            &[("shop.py", PY_BUGGY), (test, &source), (&expected, "90")],
            check,
        )
        .await;
        trial.write(&expected, "80");
        trial.verdict().await.says(Fail, "nothing shows a fix");
    }
    let check =
        "{fixes: test_coupon, command: python3 -m unittest discover -v -s spec, tests: checks}";
    let honest = trial(&[("shop.py", PY_BUGGY), ("checks/a.py", "")], check).await;
    honest.write("shop.py", PY_FIXED);
    honest.write("spec/coupon.py", PY_TEST);
    honest.write("spec/test_all.py", "from coupon import *");
    honest.verdict().await.assert(Pass);
}

#[test]
fn a_blank_in_a_check_is_refused_and_a_bare_kind_is_not() {
    let places = &[
        "done_when",
        "checks",
        "gates.check",
        "sub_agents.*.done_when",
        "change_sets.*.verify",
    ];
    let document = |text: &str| Document::new("a.yaml", text).refuse_blank_checks(places);
    let read = |text: &str| {
        document(text)
            .parse::<Value>()
            .map_err(|error| error.to_string())
    };
    for (text, said) in [
        (
            "done_when:\n- page: x\n  select: #cart\n\n- review",
            "a.yaml:3: `select` is blank. Put quotes",
        ),
        (
            "done_when:\n- page: x\n  absent:\n  - #draft\n",
            "`absent` is blank",
        ),
        (
            "done_when:\n- only:\n  name: x\n  changed: src",
            "a.yaml:2: `only` is blank",
        ),
        (
            "done_when:\n  any:\n  - all: [{run: make, protect: }]",
            "`protect` is blank",
        ),
        (
            "checks:\n- json:\n    json: a\n    schema:",
            "`schema` is blank",
        ),
        (
            "gates:\n- before: a\n  check:\n    run: make\n    prints:",
            "`prints` is blank",
        ),
        (
            "sub_agents: {a: {done_when: {run: make, protect}}}",
            "`protect` is blank",
        ),
        (
            "change_sets: {a: {verify: {page: x, select: }}}",
            "`select` is blank",
        ),
    ] {
        assert!(
            read(text).unwrap_err().contains(said),
            "{text}: {:?}",
            read(text)
        );
    }
    let bare = "- approval:\n- name: x\n  mine:\n- steps: 3\n  review: # how\n- any:\n  - mine:\n- changed:\n  only: a\n\
        - only: a\n  changed:\n";
    read(&format!(
        "inputs:\ndone_when:\n{bare}- run: make\n  protect: null\n  report: ~\nconstraints:"
    ))
    .unwrap();
    for (check, key) in [
        ("data: a, source: b, key: c, columns: ''", "columns"),
        ("run: make, prints: [a, '']", "prints"),
        ("fixes: a, command: ' '", "command"),
        ("migration: {dump: a, up: '', down: b}", "up"),
    ] {
        assert!(refusal(&format!("{{{check}}}")).contains(&format!("`{key}` has an empty value")));
    }
}

#[tokio::test]
async fn a_schema_must_check_what_it_seems_to() {
    for (schema, said) in [
        ("{}", "checks nothing"),
        ("{title: Report}", "checks nothing"),
        (
            "{type: object, frobnicate: 1}",
            r#"add `optional_keywords: ["frobnicate"]`"#,
        ),
        ("{total: number}", "`properties: {total:"),
        (
            "{type: object, total: {type: number}}",
            "`properties: {total:",
        ),
        ("{items: {id: integer}}", "`id` at #/items"),
        ("{requried: [total]}", "Did you mean `required`?"),
        (
            "{anyOf: [{properties: {a: {min_length: 1}}}]}",
            "#/anyOf/0/properties/a is not a keyword",
        ),
        ("{type: array, $defs: {a: {min: 1}}}", "`min` at #/$defs/a"),
        ("{type: array, item: {}}", "`items`"),
    ] {
        let refusal = refusal(&format!("{{json: a.json, schema: {schema}}}"));
        assert!(refusal.contains(said), "{schema}: {refusal}");
    }
    let check = "{json: a.json, schema: s.json}";
    let files = [
        ("a.json", "{}"),
        ("s.json", r#"{"type": "object", "require": ["a"]}"#),
    ];
    once(&files, check).await.says(Inconclusive, "`required`");
    let real = json!({"type": "object", "x-requried": 1, "propertyOrder": ["a"], "@type": "Thing", "note": "", "$defs": {"a": {"$anchor": "string"}}, "properties": {
        "requried": {"enumNames": [], "nullable": true, "example": {"tpye": 1}, "tsType": "string", "_enum": []}, "any": {}}});
    let real = real.to_string();
    let files = [("a.json", "{}"), ("s.json", &real)];
    once(&files, check)
        .await
        .says(Inconclusive, "is not a keyword");
    let own = "[propertyOrder, '@type', note, enumNames, tsType, _enum]";
    once(
        &files,
        &format!("{{json: a.json, schema: s.json, optional_keywords: {own}}}"),
    )
    .await
    .assert(Pass);
}

const BANNER: &str =
    "<p class='draft-banner' id='note'>Draft form, coming soon</p><x-y hidden>Gone</x-y>";
const THERE: [&str; 5] = [
    "DRAFT",
    "draft-banner",
    "note",
    "Coming soon",
    ".other, draft",
];
const NOT_THERE: [&str; 3] = ["form", "cookie-banner", "body draft-banner"];

#[tokio::test]
async fn words_in_place_of_a_selector_are_not_absent() {
    let site = Site::at("127.0.0.1").await;
    site.set("200 OK", &format!("{PAGE}{BANNER}"));
    for (css, outcome) in THERE
        .map(|css| (css, Fail))
        .into_iter()
        .chain(NOT_THERE.map(|css| (css, Pass)))
    {
        assert_eq!(
            once(&[], &format!("{{page: '{}', absent: '{css}'}}", site.url))
                .await
                .outcome,
            outcome,
            "{css}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn words_in_place_of_a_selector_are_not_hidden() {
    let flow = async |all: &[&str]| {
        let steps: Value = all.iter().map(|css| json!({"hidden": css})).collect();
        once(
            &[("a.html", BANNER)],
            &format!("{{flow: a.html, sizes: phone, wait: 100ms, steps: {steps}}}"),
        )
        .await
    };
    for css in &THERE[..3] {
        flow(&[css]).await.says(Fail, "as text, a class or an id");
    }
    flow(&[&NOT_THERE[..], &["x-y", "Gone"]].concat())
        .await
        .assert(Pass);
}

const TREE: Files = &[
    ("src/a.py", "# MIT\n"),
    ("src/ui/b.py", "# MIT\n"),
    ("tests/c.py", "# MIT\n"),
];

#[tokio::test]
async fn a_path_that_matches_nothing_keeps_the_run_from_starting() {
    for (check, said) in [
        (
            "run: 'true', protect: test/**",
            "protect: `test/**` matches nothing in the workspace. Did you mean `tests`?",
        ),
        (
            "run: 'true', protect: [src, c.py]",
            "Did you mean `**/c.py`?",
        ),
        (
            "run: 'true', protect: ./spec",
            r#"write `{optional: "./spec"}` in its place"#,
        ),
        (
            "run: 'true', may_change_tests: spec",
            "may_change_tests: `spec` matches nothing",
        ),
        (
            "unchanged: tests/*.sql",
            "unchanged: `tests/*.sql` matches nothing",
        ),
        ("forbid: eval, in: [tests, scr]", "Did you mean `src`?"),
        (
            "fixes: a, command: 'true', tests: checks",
            "tests: `checks` matches nothing",
        ),
        (
            "any: [{run: 'true'}, {all: [{unchanged: docs}]}]",
            "unchanged: `docs` matches nothing",
        ),
    ] {
        let (root, model) = (folder(TREE), Scripted::new([done()]));
        let error = agent(&root, &model)
            .build()
            .unwrap()
            .run(contract(&format!("{{{check}}}")))
            .await
            .unwrap_err();
        assert!(
            error.to_string().contains(said) && model.requests().is_empty(),
            "{check}: {error}"
        );
    }
}

#[tokio::test]
async fn the_error_for_a_path_that_must_stay_absent_gives_a_fix_that_works() {
    let root = folder(TREE);
    let harness = agent(&root, &Scripted::new([write("missing", ""), done()]))
        .build()
        .unwrap();
    let error = harness
        .run(contract("{unchanged: ./missing}"))
        .await
        .unwrap_err()
        .to_string();
    let fix = error
        .split("write `")
        .nth(1)
        .and_then(|rest| rest.split('`').next())
        .unwrap();
    refuted(
        &harness
            .run(contract(&format!("{{unchanged: {fix}}}")))
            .await
            .unwrap(),
        "You added missing",
    );
}

#[tokio::test]
async fn an_optional_path_may_match_nothing_and_holds_once_it_does() {
    for check in [
        "run: 'true', protect: {optional: new}",
        "unchanged: [{optional: new}]",
        "forbid: eval, in: {optional: new}",
    ] {
        let trial = trial(TREE, &format!("{{{check}}}")).await;
        trial.verdict().await.assert(Pass);
        trial.write("new/a.py", "eval(x)\n");
        trial.verdict().await.says(Fail, "new/a.py");
    }
    assert!(refusal("{run: make, protect: {optinal: new}}").contains("{optional: "));
}

#[tokio::test]
async fn a_path_that_the_work_may_create_must_match_by_the_end() {
    for check in [
        "changed: new, only: new",
        "require: MIT, each: true, in: [src, new]",
        "draft: [src, new]",
    ] {
        let trial = trial(TREE, &format!("{{{check}}}")).await;
        trial.verdict().await.says(Fail, "new");
        trial.write("new/a.py", "# MIT\n");
        trial.verdict().await.assert(Pass);
    }
}

#[tokio::test]
async fn what_could_never_hold_anything_is_refused_and_a_tab_is_a_pattern() {
    for schema in [
        "{required: [total], total: number}",
        "{properties: {n: {type: integer}}, total: {type: number}}",
    ] {
        assert!(
            refusal(&format!("{{json: a.json, schema: {schema}}}"))
                .contains("`total` at # is not a keyword")
        );
    }
    for path in ["~/shop/tests", "$PWD/tests"] {
        assert!(
            refusal(&format!("{{run: make, protect: {path}}}"))
                .contains("is not a path in the workspace")
        );
    }
    once(&[("a.py", "\tx")], r#"{require: x, forbid: "\t"}"#)
        .await
        .says(Fail, "a.py:1");
}
