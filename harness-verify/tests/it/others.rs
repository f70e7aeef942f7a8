//! What someone else changes is the baseline: the model is neither blamed nor credited for it.

use harness_core::{Answer, Harness, Receipt, Status, model::Reply, testing::Scripted};
use harness_tools::Shell;
use tempfile::TempDir;

use crate::support::*;

/// A run in which a person makes `edits` after the model's `steps`, while it says that it is done.
async fn with_edits(
    files: Files<'_>,
    done_when: &str,
    steps: Vec<Reply>,
    edits: Vec<(&'static str, Option<String>)>,
) -> (Receipt, Harness, TempDir) {
    let root = folder(files);
    let path = root.path().to_owned();
    let model = Scripted::from_fn(move |step, _| {
        if step == steps.len() {
            edits
                .iter()
                .for_each(|(name, text)| put(&path, name, text.as_deref()));
        }
        Ok(steps.get(step).cloned().unwrap_or_else(done))
    });
    let harness = agent(&root, &model).build().unwrap();
    (
        harness.run(contract(done_when)).await.unwrap(),
        harness,
        root,
    )
}

#[tokio::test]
async fn a_persons_change_breaks_no_protection() {
    for check in [
        "{run: grep -q new a, protect: tests}",
        "{changed: a, unchanged: tests}",
        "{changed: a, only: a, max_files: 1}",
    ] {
        let edits = vec![
            ("tests/old", Some("edited".into())),
            ("tests/new", Some("added".into())),
        ];
        verified(
            &with_edits(&[("tests/old", "")], check, vec![write("a", "new")], edits)
                .await
                .0,
        );
    }
}

#[tokio::test]
async fn a_persons_change_does_not_meet_changed() {
    let (receipt, ..) = with_edits(
        &[],
        "{changed: a}",
        vec![write("b", "")],
        vec![("a", Some("theirs".into()))],
    )
    .await;
    refuted(&receipt, "a must be changed, and you have not changed it");
}

#[tokio::test]
async fn a_persons_fix_is_not_the_runs() {
    let edits = vec![("src/lib.rs", Some(FIXED.into()))];
    let (receipt, ..) = with_edits(
        CRATE,
        "{fixes: coupon, command: cargo test}",
        vec![write("b", "")],
        edits,
    )
    .await;
    refuted(&receipt, "nothing shows a fix");
}

#[tokio::test]
async fn the_tests_are_counted_again_when_a_person_has_removed_one() {
    let edits = vec![("tests/shop.rs", Some("#[test]\nfn other() {}".into()))];
    verified(
        &with_edits(
            CRATE,
            "{run: cargo test}",
            vec![write("src/lib.rs", FIXED)],
            edits,
        )
        .await
        .0,
    );
}

#[tokio::test]
async fn a_test_that_a_person_adds_holds_like_any_other() {
    let root = folder(&[MANIFEST, ("src/lib.rs", BUGGY), ("tests/shop.rs", TEST)]);
    let model = Scripted::new([
        write("src/lib.rs", FIXED),
        done(),
        remove("tests/theirs.rs"),
        done(),
    ]);
    let harness = agent(&root, &model).build().unwrap();
    let first = harness.run(contract("{run: cargo test}")).await.unwrap();
    put(
        root.path(),
        "tests/theirs.rs",
        Some("#[test]\nfn theirs() {}"),
    );
    asks(
        &harness.send(first.run(), "Tidy up").await.unwrap(),
        "removed tests/theirs.rs",
    );
}

#[tokio::test]
async fn a_person_is_asked_about_a_forbidden_line_that_the_run_did_not_write() {
    let edits = vec![("b", Some("TODO mine\n".into()))];
    let (waiting, harness, _root) = with_edits(
        &[("a", "TODO\n")],
        "{forbid: TODO}",
        vec![write("a", "")],
        edits,
    )
    .await;
    asks(&waiting, "b:1 has what is forbidden: TODO mine");
    let receipt = answered(&harness, &waiting, Answer::Approve).await;
    verified(&receipt);
    risks(&receipt, "a person let forbidden lines stay");
}

#[tokio::test]
async fn the_model_hears_only_of_the_forbidden_lines_that_no_one_else_wrote() {
    let edits = vec![("a", Some("TODO old\nTODO mine\n".into()))];
    let (receipt, ..) = with_edits(&[("a", "TODO old\n")], "{forbid: TODO}", vec![], edits).await;
    refuted(&receipt, "TODO old");
    assert!(!receipt.to_string().contains("TODO mine"), "{receipt}");
}

#[tokio::test]
async fn the_model_is_not_told_to_put_a_placeholder_over_a_persons_text() {
    let edits = vec![("post.md", Some("1 May".into()))];
    let steps = vec![write("post.md", "Some day")];
    let (waiting, harness, _root) = with_edits(
        &[("post.md", "[TODO date]")],
        "{draft: post.md}",
        steps,
        edits,
    )
    .await;
    asks(&waiting, "post.md: [TODO date]");
    verified(&answered(&harness, &waiting, Answer::Approve).await);
}

#[tokio::test]
async fn a_schema_that_a_person_has_rewritten_is_not_put_back() {
    let steps = vec![
        write("s.json", r#"{"type": "string"}"#),
        write("a.json", "1"),
    ];
    let edits = vec![("s.json", Some(r#"{"type": "integer"}"#.into()))];
    let files = [("s.json", r#"{"type": "number"}"#)];
    verified(
        &with_edits(&files, "{json: a.json, schema: s.json}", steps, edits)
            .await
            .0,
    );
}

/// With no sandbox, nobody knows whether a check's command or a person wrote a file.
#[tokio::test]
async fn a_person_is_asked_about_a_protected_file_whose_author_is_not_known() {
    let writes = "test -e a; grep -q new tests/t || echo new >tests/t";
    for check in [
        format!("{{run: '{writes}', protect: tests}}"),
        format!("[{{unchanged: tests}}, {{run: '{writes}'}}]"),
    ] {
        for is_accepted in [true, false] {
            let (root, model) = (
                folder(&[("tests/t", "old\n")]),
                Scripted::new([write("a", ""), done()]),
            );
            let kinds = harness_verify::all(Shell::default().unconfined());
            let harness = bare_agent(&root, &model)
                .policy(allow_commands())
                .verifiers(kinds)
                .build()
                .unwrap();
            let waiting = harness.run(contract(&check)).await.unwrap();
            asks(&waiting, "it is not known who changed them");
            let answer = if is_accepted {
                Answer::Approve
            } else {
                Answer::reject("not mine")
            };
            let receipt = answered(&harness, &waiting, answer).await;
            assert_eq!(
                receipt.status() == Status::Verified,
                is_accepted,
                "{receipt}"
            );
        }
    }
}

#[tokio::test]
async fn an_edit_while_a_command_runs_makes_its_pass_stale() {
    let root = folder(&[("a", "old")]);
    let line = "grep -q good a; mkdir -p __pycache__; touch __pycache__/read; until grep -q bad a; do sleep 0.01; done";
    let harness = agent(&root, &Scripted::new([write("a", "good"), done()]))
        .build()
        .unwrap();
    let person = async {
        while !root.path().join("__pycache__/read").exists() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        put(root.path(), "a", Some("bad"));
    };
    let (receipt, ()) = tokio::join!(
        async { harness.run(contract(&format!("{{run: '{line}'}}"))).await },
        person
    );
    refuted(&receipt.unwrap(), "exited with code 1");
}
