//! Editing, writing, appending and deleting.

use harness_core::{Contract, MASK, json};

use crate::scene::*;

/// What a file holds after one edit.
async fn edited(before: impl AsRef<[u8]>, old: &str, new: &str) -> Vec<u8> {
    let scene = Scene::new(&[]);
    scene.write("f", before);
    ok(&scene.kit().await, edit("f", old, new)).await;
    std::fs::read(scene.at("f")).unwrap()
}

#[tokio::test]
async fn an_edit_returns_its_diff_and_keeps_permissions() {
    let scene = Scene::new(&[("src/a.py", "x = 1\ny = 2\n")]);
    scene.sh("chmod 750 src/a.py");
    let diff = ok(&scene.kit().await, edit("src/a.py", "y = 2", "y = 3")).await;
    assert_eq!(
        diff,
        "Changed src/a.py\n@@ -1,2 +1,2 @@\n x = 1\n-y = 2\n+y = 3\n"
    );
    assert_eq!(
        scene.tree()[std::path::Path::new("src/a.py")],
        (0o100_750, b"x = 1\ny = 3\n".to_vec())
    );
}

#[tokio::test]
async fn bytes_outside_an_edit_stay_as_they_were() {
    let cases: [(&[u8], &str, &str, &[u8]); _] = [
        (
            b"a\r\nb\r\nc\r\n",
            "a\nb",
            "a\nx\ny",
            b"a\r\nx\r\ny\r\nc\r\n",
        ),
        (b"a\nb\n", "a\r\nb", "x\r\nb", b"x\nb\n"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\nd"),
        (b"\xef\xbb\xbfa\r\nb", "a", "x", b"\xef\xbb\xbfx\r\nb"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (
            b"caf\xe9 = 1\nna\xefve \t\n",
            "= 1",
            "= 2",
            b"caf\xe9 = 2\nna\xefve \t\n",
        ),
        (b"a\rb\rc\r", "b", "x", b"a\rx\rc\r"),
        (b"a\nb\nc\n", "b\n", "", b"a\nc\n"),
        (b"a\r\nb\nc\n", "a\n", "x", b"xb\r\nc\n"),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(
            edited(before, old, new).await.escape_ascii().to_string(),
            after.escape_ascii().to_string()
        );
    }
}

#[tokio::test]
async fn an_edit_forgives_indentation_and_writes_the_files_own() {
    let spaces = "def f():\n    if x:\n        return 1\n    return 2\n";
    let cases = [
        (
            spaces,
            "if x:\n    return 1",
            "if y:\n    log()\n    return 1",
            "def f():\n    if y:\n        log()\n        return 1\n    return 2\n",
        ),
        (
            spaces,
            "if x:\nreturn 1",
            "if y:\nreturn 3",
            "def f():\n    if y:\n        return 3\n    return 2\n",
        ),
        (
            spaces,
            "return 2",
            "log()\nreturn 2",
            "def f():\n    if x:\n        return 1\n    log()\n    return 2\n",
        ),
        (
            spaces,
            "return 2",
            "log()\n    return 2",
            "def f():\n    if x:\n        return 1\n    log()\n    return 2\n",
        ),
        (
            spaces,
            "\n\t\treturn 2 \n\n",
            "\n\t\treturn 3\n\n",
            "def f():\n    if x:\n        return 1\n    return 3\n",
        ),
        (
            "f {\n\tif x {\n\t\ty\n",
            "  if x {\n    y",
            "  if x {\n    if z {\n      y",
            "f {\n\tif x {\n\t\tif z {\n\t\t\ty\n",
        ),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(
            String::from_utf8(edited(before, old, new).await).unwrap(),
            after,
            "{old:?} to {new:?}"
        );
    }
}

#[tokio::test]
async fn an_edit_that_misses_is_ambiguous_or_changes_nothing_says_what_to_do() {
    let filler: String = (0..40).map(|n| format!("# {n}\n")).collect();
    let text = format!("{filler}total = price - coupon\nx = 1\nx = 1\naaa\n");
    let scene = Scene::new(&[("f", &text)]);
    let kit = scene.kit().await;
    refused(
        &kit,
        edit("f", "total = price - coupons * 2", "y"),
        "closest lines are 39-43:\n# 38\n# 39\ntotal = price - coupon\n",
    )
    .await;
    refused(
        &kit,
        edit("f", "x = 1", "x = 2"),
        "matches 2 places (lines 42, 43)",
    )
    .await;
    refused(&kit, edit("f", "  x = 1  ", "x = 2"), "matches 2 places").await;
    refused(&kit, edit("f", "aa", "b"), "matches 2 places").await;
    refused(&kit, edit("f", "aaa", "aaa"), "nothing changed").await;
    refused(&kit, edit("f", "  aaa", "  aaa\n"), "changes nothing").await;
    refused(&kit, edit("f", "", "x"), "`old` is empty").await;
    refused(&kit, edit("f", " \n\n\n", "x"), "`old` is not in").await;
    refused(&kit, write("f/g", "x"), "`f` is a file").await;
    assert_eq!(scene.read("f"), text);
    let counted = |count: u8| {
        (
            "edit_file",
            json!({"path": "f", "old": "x = 1\n", "new": "y\n", "count": count}),
        )
    };
    refused(&kit, counted(1), "matches 2 places").await;
    refused(&kit, counted(3), "matches 2 places").await;
    ok(&kit, counted(2)).await;
    assert!(scene.read("f").ends_with("coupon\ny\ny\naaa\n"));
}

#[tokio::test]
async fn what_a_person_changed_since_the_read_is_never_overwritten() {
    let scene = Scene::new(&[("f", "one\n")]);
    let kit = scene.kit().await;
    refused(&kit, write("f", "blind\n"), "Read it with `read_file`").await;
    ok(&kit, read("f")).await;
    scene.write("f", "one\ntheirs\n");
    let patch = (
        "apply_patch",
        json!({"patch": "--- a/f\n+++ b/f\n@@\n-one\n+two\n"}),
    );
    for call in [
        write("f", "two\n"),
        edit("f", "one", "two"),
        ("delete_file", json!({"path": "f"})),
        patch,
    ] {
        refused(&kit, call, "has changed since you saw it").await;
    }
    ok(
        &kit,
        ("append_file", json!({"path": "f", "content": "more\n"})),
    )
    .await;
    refused(&kit, write("f", "two\n"), "has changed since you saw it").await;
    assert_eq!(ok(&kit, read("f")).await, "one\ntheirs\nmore\n");
    ok(&kit, edit("f", "one", "two")).await;
    ok(&kit, write("f", "three\n")).await;

    scene.sh("rm f");
    refused(&kit, write("f", "four\n"), "has changed since you saw it").await;
    refused(&kit, read("f"), "There is no `f`").await;
    ok(&kit, write("f", "four\n")).await;
}

#[tokio::test]
async fn an_approval_shows_the_diff_and_does_not_cover_a_file_changed_while_it_waited() {
    let scene = Scene::new(&[("f", "one\n")]);
    let harness = scene
        .builder(&[read("f"), write("f", "two\n")])
        .build()
        .unwrap();
    let mut contract = Contract::new("Change it");
    contract.approval_required.push("write_file".into());
    let waiting = harness.run(contract).await.unwrap();
    let request = &waiting.waiting_for()[0];
    assert!(format!("{request:?}").contains(r"-one\n+two"));
    scene.write("f", "theirs\n");
    harness
        .answer(waiting.run(), request.id, harness_core::Answer::Approve)
        .await
        .unwrap();
    assert!(changed(&harness.resume(waiting.run()).await.unwrap()).is_empty());
    assert_eq!(scene.read("f"), "theirs\n");
}

#[tokio::test]
async fn writing_and_appending_follow_the_files_conventions() {
    let scene = Scene::new(&[("f", "\u{feff}a\r\nb"), ("locked", "a")]);
    scene.sh("chmod 444 locked");
    let kit = scene.kit().await;
    ok(
        &kit,
        ("append_file", json!({"path": "f", "content": "c\n"})),
    )
    .await;
    assert_eq!(scene.read("f"), "\u{feff}a\r\nb\r\nc\r\n");
    assert_eq!(ok(&kit, read("f")).await, "a\nb\nc\n");
    refused(&kit, write("f", "a\nb\nc\n"), "changes nothing").await;
    ok(&kit, write("f", "x\nb\n")).await;
    assert_eq!(scene.read("f"), "\u{feff}x\r\nb\r\n");
    ok(&kit, write("new/deep/run.bat", "a\r\n")).await;
    assert_eq!(scene.read("new/deep/run.bat"), "a\r\n");
    refused(&kit, edit("locked", "a", "b"), "read-only").await;
    refused(&kit, ("delete_file", json!({"path": "new"})), "is a folder").await;
}

#[tokio::test]
async fn an_edit_does_not_match_inside_a_mask() {
    let (word, key) = ("hidden", format!("ghp_{}", "a1B2".repeat(9)));
    let scene = Scene::new(&[("f", &format!("{word} = {key}\nkey = {key}\n"))]);
    let kit = scene.kit().await;
    assert!(MASK.contains(word) && ok(&kit, read("f")).await.contains(MASK));
    ok(
        &kit,
        (
            "edit_file",
            json!({"path": "f", "old": word, "new": "other"}),
        ),
    )
    .await;
    assert_eq!(scene.read("f"), format!("other = {key}\nkey = {key}\n"));
}
