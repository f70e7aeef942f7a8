//! A verifier of your own, tested alone and then in a run. Run it with `cargo test --test verifier`.

use harness_core::{Contract, Harness, Status, json, model::Reply, testing::Scripted};
use harness_examples::{Result, scratch};
use harness_tools::{Folder, files};
use harness_verify::{Candidate, Outcome, Verdict, Verifier, check_with, testing::Trial};

/// Every migration that the work adds or changes must have one that takes it back.
fn reversible() -> impl Verifier {
    check_with(|(): (), work: Candidate| async move {
        let changed: Vec<_> = work
            .changes()
            .await?
            .into_iter()
            .map(|change| change.path)
            .collect();
        let downs = changed
            .iter()
            .filter_map(|path| Some(format!("{}.down.sql", path.strip_suffix(".up.sql")?)));
        let missing: Vec<_> = downs.filter(|down| !changed.contains(down)).collect();
        std::io::Result::Ok(match &missing[..] {
            [] => Verdict::pass("each migration has its way back"),
            _ => Verdict::fail(format!("Write {}.", missing.join(" and "))),
        })
    })
}

#[tokio::test]
async fn a_migration_needs_its_way_back() {
    let trial = Trial::with_files(
        [("1.up.sql", "CREATE TABLE orders (id);")],
        reversible(),
        "reversible",
    )
    .await;
    trial.write("2.up.sql", "CREATE TABLE coupons (id);");
    trial.verdict().await.assert(Outcome::Fail);
    trial.write("2.down.sql", "DROP TABLE coupons;");
    trial.verdict().await.assert(Outcome::Pass);
}

#[tokio::test]
async fn the_model_is_told_what_is_missing() -> Result {
    let write =
        |path: &str, sql: &str| Reply::call("write_file", json!({"path": path, "content": sql}));
    let model = Scripted::new([
        write("1.up.sql", "CREATE TABLE coupons (id);"),
        Reply::text("Done."),
        write("1.down.sql", "DROP TABLE coupons;"),
        Reply::text("Done."),
    ]);
    let folder = scratch([])?;
    let builder = Harness::builder(model.clone())
        .workspace(Folder::open(&folder)?)
        .tools(files::tools());
    let harness = builder.verifier("reversible", reversible()).build()?;

    let receipt = harness
        .run(Contract::new("Add a table of coupons").done_when("reversible"))
        .await?;
    assert!(
        model.requests()[2]
            .last_text()
            .contains("Write 1.down.sql.")
    );
    assert_eq!(receipt.status(), Status::Verified);
    Ok(())
}
