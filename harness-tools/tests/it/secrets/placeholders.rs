use harness_core::{MASK, json, testing::Kit};
use harness_tools::{Shell, hooks::AfterEdit};

use super::{SECRET, assert_masked, kit, run, with_shell};
use crate::scene::{Scene, changed, edit, ok, read, refused, write};

const KEY: &str = "AKIAIOSFODNN7EXAMPLE";

/// A folder in which `a.py` holds a key, and the key's placeholder.
fn scene() -> (Scene, String) {
    let scene = Scene::new(&[
        ("a.py", &format!("KEY = '{KEY}'\nN = 1\n")),
        ("b.py", "N = 1\n"),
    ]);
    (
        scene,
        harness_core::testing::builder()
            .build()
            .unwrap()
            .mask(KEY)
            .into_owned(),
    )
}

#[tokio::test]
async fn secrets_can_be_moved_about_in_their_file() {
    let scene = Scene::new(&[
        (".gitignore", "ini"),
        ("ini", "[a]\r\npass=secret-1\r\n[b]\r\npass=secret-2\r\n"),
    ]);
    let kit = kit(&scene).await;
    let shown = ok(&kit, read("ini")).await;
    let [a, first, b, second] = shown.lines().collect::<Vec<_>>()[..] else {
        panic!("{shown}")
    };
    assert!(first.contains(MASK) && first != second);
    ok(
        &kit,
        write("ini", &format!("{b}\n{second}\n{a}\n{first}\n")),
    )
    .await;
    assert_eq!(
        scene.read("ini"),
        "[b]\r\npass=secret-2\r\n[a]\r\npass=secret-1\r\n"
    );
    ok(
        &kit,
        (
            "apply_patch",
            json!({"patch": format!("--- ini\n+++ ini\n@@\n-{first}\n+old_{first}\n")}),
        ),
    )
    .await;
    ok(&kit, edit("ini", second, &format!("new_{second}"))).await;
    assert_eq!(
        scene.read("ini"),
        "[b]\r\nnew_pass=secret-2\r\n[a]\r\nold_pass=secret-1\r\n"
    );
}

#[tokio::test]
async fn no_tool_writes_a_placeholder_into_a_file_that_did_not_hold_its_secret() {
    let (scene, placeholder) = scene();
    let (kit, before) = (kit(&scene).await, scene.tree());
    ok(&kit, read("b.py")).await;
    for call in [
        write("new.py", &placeholder),
        write("b.py", &placeholder),
        edit("b.py", "1", &placeholder),
        edit("a.py", &placeholder, MASK),
        (
            "append_file",
            json!({"path": "b.py", "content": placeholder}),
        ),
        (
            "apply_patch",
            json!({"patch": format!("--- /dev/null\n+++ new.py\n@@\n+{placeholder}\n")}),
        ),
        run(&format!("echo '{placeholder}' | tee new.py")),
        run(&format!("echo '{placeholder}' >> b.py; exit 1")),
        run(&format!("sed -i.bak 's/{KEY}/{MASK}/' a.py; rm a.py.bak")),
    ] {
        refused(&kit, call, "you cannot see").await;
        assert_eq!(scene.tree(), before);
    }
}

#[tokio::test]
async fn a_placeholder_is_not_put_back_where_its_secret_would_show() {
    let (scene, placeholder) = scene();
    let (kit, before) = (kit(&scene).await, scene.tree());
    refused(&kit, edit("a.py", "= '", "= 'x"), "no longer be masked").await;
    refused(
        &kit,
        run(&format!("echo 'x{placeholder}' > a.py")),
        "no longer be masked",
    )
    .await;
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn a_command_gets_the_placeholder_and_never_the_secret() {
    let (scene, placeholder) = scene();
    let shown = ok(
        &kit(&scene).await,
        run(&format!("echo '{placeholder}' | tr a-zA-Z A-Za-z")),
    )
    .await;
    assert!(shown.starts_with("[SECRET HIDDEN]"), "{shown}");
}

#[tokio::test]
async fn a_command_that_writes_back_what_it_was_shown_keeps_the_secret_and_can_be_undone() {
    let (scene, placeholder) = scene();
    let before = scene.tree();
    let heredoc = run(&format!(
        "cat > a.py <<'E'\nKEY = '{placeholder}'\nN = 2\nE"
    ));
    let harness = with_shell(&scene, &[heredoc]).build().unwrap();
    let receipt = harness.run("Go").await.unwrap();
    assert_eq!(scene.read("a.py"), format!("KEY = '{KEY}'\nN = 2\n"));
    // With no sandbox the command is external, and is listed after the file.
    assert_eq!(changed(&receipt)[0], "a.py");
    harness.undo(receipt.run()).await.unwrap();
    assert_eq!(scene.tree(), before);
}

#[tokio::test]
async fn a_cancelled_command_leaves_no_placeholder() {
    let (scene, placeholder) = scene();
    let line = run(&format!(
        "echo \"K = '{placeholder}'\" > a.py; touch ready; sleep 600"
    ));
    let harness = with_shell(&scene, &[line]).build().unwrap();
    let running = harness.run("Go").spawn().await.unwrap();
    while !scene.at("ready").exists() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    running.cancel();
    running.await.unwrap();
    assert_eq!(scene.read("a.py"), format!("K = '{KEY}'\n"));
}

#[tokio::test]
async fn a_private_key_survives_being_written_back() {
    let lines = ["aB3/xY9+", "cD4/zW8+"]
        .map(|part| part.repeat(8))
        .join("\n  ");
    let text = format!(
        "key: |\n  -----BEGIN {0} KEY-----\n  {lines}\n  Zm9v\n  -----END {0} KEY-----\nn: 1\n",
        "PRIVATE"
    );
    let scene = Scene::new(&[("a.yml", &text)]);
    let kit = kit(&scene).await;
    let shown = ok(&kit, run("cat a.yml"))
        .await
        .replace("n: 1", "n: 2")
        .replace("[exit code 0]", "");
    ok(&kit, run(&format!("tee a.yml <<'E'\n{shown}E"))).await;
    assert_eq!(scene.read("a.yml"), text.replace("n: 1", "n: 2"));
}

#[tokio::test]
async fn a_hook_writes_no_placeholder() {
    let (scene, placeholder) = scene();
    let hook = AfterEdit::new(Shell::default(), ["b.py"])
        .unwrap()
        .format(format!("echo '{placeholder}' >> b.py"));
    // With no sandbox, a hook runs only if a policy allows it.
    let kit = Kit::new(with_shell(&scene, &[]).hook(hook)).await;
    assert!(
        ok(&kit, edit("b.py", "1", "2"))
            .await
            .contains("taken back")
    );
    assert_eq!(scene.read("b.py"), "N = 2\n");
}

#[tokio::test]
async fn a_file_that_holds_a_placeholder_as_text_can_be_edited_and_moved() {
    let scene = Scene::new(&[("doc", &format!("{MASK}[3fa9c1] a\n{MASK} a\n"))]);
    let kit = kit(&scene).await;
    ok(
        &kit,
        edit(
            "doc",
            &format!("{MASK}[3fa9c1] a"),
            &format!("{MASK}[3fa9c1] b"),
        ),
    )
    .await;
    ok(
        &kit,
        (
            "append_file",
            json!({"path": "doc", "content": format!("{MASK} c\n")}),
        ),
    )
    .await;
    ok(&kit, run("sed -i.bak s/c$/d/ doc")).await;
    ok(&kit, run("mv doc moved")).await;
    assert_eq!(
        scene.read("moved"),
        format!("{MASK}[3fa9c1] b\n{MASK} a\n{MASK} d\n")
    );
}

#[tokio::test]
async fn an_edit_keeps_a_secret_beside_bytes_that_are_not_utf8() {
    let scene = Scene::new(&[(".env", &format!("TOKEN={SECRET}"))]);
    scene.write("a", [b"caf\xe9 1 ", SECRET.as_bytes()].concat());
    assert_masked(&ok(&kit(&scene).await, edit("a", " 1 ", " 2 ")).await);
    assert_eq!(
        std::fs::read(scene.at("a")).unwrap(),
        [b"caf\xe9 2 ", SECRET.as_bytes()].concat()
    );
}
