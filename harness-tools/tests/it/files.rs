use harness_core::json;

use crate::scene::Scene;

#[tokio::test]
async fn an_edit_returns_its_diff_and_can_be_undone() {
    let scene = Scene::new(&[("src/a.py", "x = 1\ny = 2\n")]);
    let edit = json!({"path": "src/a.py", "old": "y = 2", "new": "y = 3"});
    let before = scene.tree();
    let harness = scene.builder(&[("edit_file", edit.clone())]).build().unwrap();
    let receipt = harness.run("Fix it").await.unwrap();
    assert_eq!(scene.read("src/a.py"), "x = 1\ny = 3\n");
    assert_eq!(harness.undo(receipt.run()).await.unwrap().restored, ["src/a.py"]);
    assert_eq!(scene.tree(), before);

    let called = scene.kit().await.call("edit_file", edit).await;
    assert_eq!(called.text, "Changed src/a.py\n@@ -1,2 +1,2 @@\n x = 1\n-y = 2\n+y = 3\n");
}
