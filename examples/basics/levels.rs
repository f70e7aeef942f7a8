//! One job at four levels of harness. Each level adds to the one before, and the model is as careless at each.

use std::path::Path;

use harness_core::{
    Answer, Contract, Criterion, Harness, Limits, Receipt, inspect::Timeline, json, model::Reply,
    testing::Scripted,
};
use harness_examples::{Models, Result, scratch, watch};
use harness_memory::{ProjectMap, SqliteStore};
use harness_tools::{Folder, Rules, files};
use harness_verify::Pattern;

const SITE: [(&str, &str); 2] = [
    ("index.md", "Welcome to Acme Cloud.\n"),
    ("legal/terms.md", "Acme Cloud is free.\n"),
];

#[tokio::main]
async fn main() -> Result {
    let models = Models::from_args();
    for level in 0..=3 {
        println!("\n== Level {level}");
        println!("\n{}", rename(&models, level, scratch(SITE)?.path()).await?);
    }
    Ok(())
}

async fn rename(models: &Models, level: u8, site: &Path) -> Result<Receipt> {
    // Level 0: a prompt and a model.
    let mut builder = Harness::builder(models.or(script(level))?);
    let mut contract = Contract::new("Rename Acme Cloud to Acme Sky on every page");

    // Level 1: a contract, a map and tools.
    if level >= 1 {
        contract = contract.input("index.md").deliverable("The edited pages");
        builder = builder.workspace(Folder::open(site)?).tools(files::tools());
        builder = builder
            .source(ProjectMap::default())
            .source(files::Inputs::default());
    }
    // Level 2: structured state, verification and a bounded loop.
    if level >= 2 {
        contract = contract.done_when(Criterion::new("forbid", "Acme Cloud").with("in", "*.md"));
        builder = builder
            .work_state()
            .verifier("forbid", Pattern)
            .limits(Limits::default().steps(12));
    }
    // Level 3: permissions, a person's approval, and a journal on disk to trace and recover from.
    let state = tempfile::tempdir()?;
    if level >= 3 {
        builder = builder.policy(Rules::builder().ask(["legal/**"]).build()?);
        builder = builder.store(SqliteStore::open(state.path().join("runs.db"))?);
    }

    let harness = builder.build()?;
    let mut receipt = watch(harness.run(contract)).await?;
    while let Some(request) = receipt.waiting_for().first() {
        println!("The example stands in for a person, and approves: {request}");
        harness
            .answer(receipt.run(), request.id, Answer::Approve.by("the example"))
            .await?;
        receipt = watch(harness.resume(receipt.run())).await?;
    }
    if level >= 3 {
        println!(
            "\n{}",
            Timeline::of(&harness.journal(receipt.run()).await?)?
        );
    }
    Ok(receipt)
}

/// Edits one page of the two and says that it is done. With no tools, it only says so.
fn script(level: u8) -> Scripted {
    let edit = |path: &str| {
        Reply::call(
            "edit_file",
            json!({"path": path, "old": "Cloud", "new": "Sky"}),
        )
    };
    let done = || Reply::text("I renamed it everywhere.");
    Scripted::new(
        [edit("index.md"), done(), edit("legal/terms.md"), done()]
            .into_iter()
            .skip(usize::from(level == 0)),
    )
}

#[tokio::test]
async fn the_job_is_finished_and_proved_from_level_two() -> Result {
    use harness_core::Status::{Unverified, Verified};
    for (level, expected) in (0..).zip([
        (Unverified, 0),
        (Unverified, 1),
        (Verified, 2),
        (Verified, 2),
    ]) {
        let receipt = rename(&Models::default(), level, scratch(SITE)?.path()).await?;
        assert_eq!(
            (receipt.status(), receipt.changed().len()),
            expected,
            "level {level}: {receipt}"
        );
    }
    Ok(())
}
