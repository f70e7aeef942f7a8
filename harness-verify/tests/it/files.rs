//! The diff, patterns and drafts.

use harness_core::{Answer, Status, testing::Scripted};
use harness_verify::{Changed, Draft, Outcome::*, Pattern, testing::verify};

use crate::support::*;

#[tokio::test]
async fn the_real_diff_is_held_to_its_paths_and_size() {
    let files = [
        ("src/a.rs", "1\n2\n"),
        ("src/schema.sql", ""),
        ("README.md", ""),
    ];
    let trial = trial(
        &files,
        "{changed: src/a.rs, only: src/, unchanged: '*.sql', max_files: 2, max_lines: 3}",
    )
    .await;
    trial.verdict().await.says(Fail, "src/a.rs must be changed");
    trial.write("src/a.rs", "1\n++ 3\n");
    assert_eq!(
        trial.verdict().await.assert(Pass).evidence,
        "1 file and 2 lines changed: changed src/a.rs"
    );
    trial.write("src/schema.sql", "x\n");
    trial.write("notes", "y\n");
    let expected = "You added notes, which is not allowed. Undo that.
You changed src/schema.sql, which is not allowed. Undo that.
3 files changed, and the limit is 2.
4 lines changed, and the limit is 3.";
    assert_eq!(trial.verdict().await.assert(Fail).evidence, expected);
    verify(Changed, ("changed", "a"))
        .await
        .says(Inconclusive, "needs a workspace");
}

#[tokio::test]
async fn a_pattern_is_forbidden_under_a_path() {
    let files = [
        ("ui/a.rs", "fn a() {}\n"),
        ("ui/old.rs", "use sqlx;\n"),
        ("store/b.rs", "use sqlx;\n"),
    ];
    let trial = trial(
        &files,
        "{forbid: '^use sqlx;$', in: ui, except: ui/old.rs, because: layers}",
    )
    .await;
    trial.verdict().await.says(Pass, "1 file in ui");
    for (text, line) in [("\u{feff}use sqlx;\r\n", 1), ("// \0\n\nuse sqlx;", 3)] {
        trial.write("ui/b.rs", text);
        let expected =
            format!("ui/b.rs:{line} has what is forbidden: use sqlx;\nThe reason: layers");
        assert_eq!(trial.verdict().await.assert(Fail).evidence, expected);
    }
    once(&files, "{forbid: sqlx, in: web/**}")
        .await
        .says(Inconclusive, "in: `web/**` matches nothing");
    verify(Pattern, ("forbid", "a")).await.assert(Inconclusive);
    assert!(refusal("{forbid: 'unwrap('}").contains("backslash"));
}

#[tokio::test]
async fn a_pattern_is_required_somewhere_or_in_each_file() {
    let files = [("a.rs", "// SPDX\n"), ("src/b.rs", "\n")];
    once(&files, "{require: SPDX, in: '*.rs'}")
        .await
        .says(Pass, "1 of 2 files");
    once(&files, "{require: SPDX, in: '*.rs', each: true}")
        .await
        .says(Fail, "src/b.rs lacks `SPDX`");
    once(&files, "{require: SPDX, in: src}")
        .await
        .says(Fail, "no file in src has `SPDX`");
}

#[tokio::test]
async fn evidence_quotes_neither_credentials_nor_files_outside() {
    let verdict = once(&[(".env", "PASSWORD=hunter2")], "{forbid: PASSWORD}").await;
    assert!(!verdict.says(Fail, ".env:1").evidence.contains("hunter2"));

    let (outside, trial) = (
        folder(&[("a.json", "\"hunter2\"")]),
        trial(&[], "{json: a.json, schema: {type: number}}").await,
    );
    std::os::unix::fs::symlink(outside.path().join("a.json"), trial.root().join("a.json")).unwrap();
    assert!(
        !trial
            .verdict()
            .await
            .assert(Fail)
            .evidence
            .contains("hunter2")
    );
}

const DRAFT: &str =
    "# Sale\n\n[AUTHOR: your own story]\n\nSee [todo list](a.html) and [Author bio](b.html).\n";

#[tokio::test]
async fn a_draft_waits_until_a_person_fills_it_in() {
    let (root, model) = (
        folder(&[]),
        Scripted::new([write("post.md", DRAFT), done()]),
    );
    let harness = agent(&root, &model).build().unwrap();
    let waiting = harness.run(contract("{draft: '*.md'}")).await.unwrap();
    let request = &waiting.waiting_for()[0];
    assert_eq!(
        request.reason,
        "a person must fill in 1 placeholder by editing post.md:3: [AUTHOR: your own story]"
    );

    harness
        .answer(waiting.run(), request.id, Answer::Approve)
        .await
        .unwrap();
    assert_eq!(
        harness.resume(waiting.run()).await.unwrap().status(),
        Status::Waiting
    );
    put(
        root.path(),
        "post.md",
        Some(&DRAFT.replace("[AUTHOR: your own story]", "I was there.")),
    );
    verified(&harness.resume(waiting.run()).await.unwrap());
}

#[tokio::test]
async fn the_agent_may_move_a_placeholder_and_may_not_fill_it() {
    let (given, filled) = ([("post.md", DRAFT)], || {
        write("post.md", "# Sale\n\nI was there.\n")
    });
    let taken = "Put these back as they were:\npost.md: [AUTHOR: your own story]";
    refuted(&run(&given, "{draft: '*.md'}", [filled()]).await, taken);
    refuted(
        &run(
            &given,
            "{draft: '*.md'}",
            [remove("post.md"), write("new.md", "Hi")],
        )
        .await,
        taken,
    );
    refuted(
        &run(&[], "{draft: '*.md'}", [write("post.md", DRAFT), filled()]).await,
        taken,
    );
    refuted(&run(&[], "{draft: '*.md'}", []).await, "there is no draft");
    let put_back = [
        filled(),
        write("post.md", "[AUTHOR: your\r\n own story]\r\n# Sale"),
    ];
    assert_eq!(
        run(&given, "{draft: '*.md'}", put_back).await.status(),
        Status::Waiting
    );
    once(
        &[("a.md", "<<name>>")],
        "{draft: a.md, placeholder: '<<.+>>'}",
    )
    .await
    .assert(Waiting);
    verify(Draft, ("draft", "a.md")).await.assert(Inconclusive);
}
