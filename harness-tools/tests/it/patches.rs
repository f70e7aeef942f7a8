//! `apply_patch`.

use harness_core::{Value, json, workspace::Workspace};
use proptest::{
    collection::vec,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::scene::*;

fn patch(text: &str) -> (&'static str, Value) {
    ("apply_patch", json!({"patch": text}))
}

#[tokio::test]
async fn a_unified_diff_applies_despite_wrong_numbers_fences_and_line_ends() {
    let scene = Scene::new(&[
        ("a.sql", "one\r\n\r\n-- two\r\nthree\r\n"),
        ("old.sh", "x\ny"),
    ]);
    scene.sh("chmod 700 old.sh");
    let text = "```diff\n--- a/a.sql\t2026-01-01\n+++ b/a.sql\n@@ -40,9 +40,1 @@\n one\n\n--- two\n+++ 2\n three\n\n\
        diff --git \"a/\\303\\251\" \"b/\\303\\251\"\nnew file mode 100755\n--- /dev/null\n+++ \"b/\\303\\251\"\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n\
        diff --git a/old.sh b/bin/new.sh\nrename from old.sh\nrename to bin/new.sh\n--- a/old.sh\n+++ b/bin/new.sh\n@@\n y\n+z\n```";
    ok(&scene.kit().await, patch(text)).await;
    assert_eq!(
        [
            scene.read("a.sql"),
            scene.read("é"),
            scene.read("bin/new.sh")
        ],
        ["one\r\n\r\n++ 2\r\nthree\r\n", "new", "x\ny\nz"]
    );
    scene.sh("test -x é && test -x bin/new.sh && ! test -e old.sh");
}

#[tokio::test]
async fn the_begin_patch_envelope_applies_with_anchors() {
    let scene = Scene::new(&[(
        "a.py",
        "def f():\n    pass\ndef g():\n    pass\ndef h():\n    pass\n",
    )]);
    let text = "*** Begin Patch\n*** Update File: a.py\n@@ def g():\n-pass\n+return 1\n*** Add File: b.py\n+b\n\
        *** Update File: b.py\n@@\n-b\n+c\n*** End Patch";
    ok(&scene.kit().await, patch(text)).await;
    assert_eq!(
        scene.read("a.py"),
        "def f():\n    pass\ndef g():\n    return 1\ndef h():\n    pass\n"
    );
    assert_eq!(scene.read("b.py"), "c\n");
}

#[tokio::test]
async fn a_patch_applies_whole_or_not_at_all() {
    let scene = Scene::new(&[("a", "one\n"), ("b", "x\nx\n")]);
    let (kit, before) = (scene.kit().await, scene.tree());
    for (rest, why) in [
        ("--- b\n+++ b\n@@\n-y\n+z\n", "Hunk 1 of `b` does not match"),
        ("--- b\n+++ b\n@@\n-x\n+z\n", "matches 2 places"),
        ("--- /dev/null\n+++ b\n@@\n+z\n", "already exists"),
        ("--- b\n+++ /dev/null\n@@\n-x\n-x\n", "Use `delete_file`"),
        ("*** Add File: AGENTS.md\n+z\n", "only a person"),
        ("stray\n", "must start with"),
    ] {
        refused(
            &kit,
            patch(&format!("--- a\n+++ a\n@@\n-one\n+two\n{rest}")),
            why,
        )
        .await;
    }
    refused(&kit, patch("change one to two"), "names no file").await;
    assert_eq!(scene.tree(), before);
}

#[test]
fn the_diff_of_any_two_texts_turns_one_into_the_other() {
    let text = || {
        vec(
            select(vec![
                "a\n", "b\n", "c\n", "\n", "  a\n", "-- é\n", "++ x\n", "end",
            ]),
            0..24,
        )
    };
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    };
    let (runtime, scene) = (
        tokio::runtime::Runtime::new().unwrap(),
        Scene::in_memory(&[]),
    );
    let outcome = TestRunner::new(config).run(&(text(), text()), |(old, new)| {
        runtime.block_on(async {
            scene.write("f", old.concat());
            let changes = scene
                .folder
                .stage(vec![("f".into(), Some(new.concat().into()))])
                .await
                .unwrap();
            if old != new {
                ok(
                    &scene.kit().await,
                    patch(&scene.folder.diff(&changes).await.unwrap()),
                )
                .await;
            }
            assert_eq!(scene.read("f"), new.concat());
            assert!(scene.folder.restore(&changes).await.unwrap().is_empty());
            assert_eq!(scene.read("f"), old.concat());
        });
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn an_anchor_names_its_own_line_and_one_that_is_missing_places_nothing() {
    let scene = Scene::new(&[("a", "def get_all():\n    pass\ndef get():\n    pass\n")]);
    let kit = scene.kit().await;
    refused(
        &kit,
        patch("*** Update File: a\n@@ def put():\n+    log()\n"),
        "`def put():`",
    )
    .await;
    ok(
        &kit,
        patch("*** Update File: a\n@@ def get\n-    pass\n+    return 1\n"),
    )
    .await;
    assert_eq!(
        scene.read("a"),
        "def get_all():\n    pass\ndef get():\n    return 1\n"
    );
}
