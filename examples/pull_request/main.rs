//! A feature, from a contract to a pull request whose body is the receipt, and a deploy that another process approves.

mod forge;
mod release;
mod script;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Parser;
use forge::Forge;
use harness_core::{Answer, Contract, Harness, Receipt, Status, text::printable};
use harness_examples::{Models, Result, SHOP, conclude, repository, scratch, watch};
use harness_memory::{ProjectMap, SqliteStore};
use harness_tools::{Folder, Rules, Shell, files};
use tempfile::TempDir;

const RELEASE: &str = "release";

/// Builds a feature in a scratch repository, opens a pull request on a loopback forge, and deploys it.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    models: Models,
    /// Leaves it to you to approve the deploy, from another terminal.
    #[arg(long)]
    wait: bool,
    /// Only approves the deploy that waits in this store.
    #[arg(long, value_name = "FILE", exclusive = true)]
    approve: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result {
    let args = Args::parse();
    if let Some(store) = &args.approve {
        return approve(store).await;
    }
    args.models.announce();
    let from_another_process = async |store: &Path| -> Result {
        if args.wait {
            println!("Run this in another terminal, then press Enter here:");
            println!(
                "  cargo run --example pull_request -- --approve {}",
                store.display()
            );
            tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new()))
                .await??;
        } else {
            println!(
                "A second process stands in for the person who approves. To be that person, add --wait."
            );
            tokio::process::Command::new(std::env::current_exe()?)
                .arg("--approve")
                .arg(store)
                .status()
                .await?;
        }
        Ok(())
    };
    ship(&args.models, from_another_process).await.map(drop)
}

fn shop() -> Result<TempDir> {
    Ok(scratch(SHOP.into_iter().chain([(
        "tests/shipping.rs",
        include_str!("shipping.rs"),
    )]))?)
}

async fn build_feature(models: &Models, root: &Path) -> Result<Receipt> {
    let harness = Harness::builder(models.or(script::feature())?)
        .workspace(Folder::open(root)?)
        .source(ProjectMap::default())
        .source(files::Inputs::default())
        .tools(files::tools())
        .policy(Rules::builder().write(["src/**"]).build()?)
        .verifiers(harness_verify::all(Shell::default()))
        .build()?;
    watch(harness.run(Contract::from_yaml(include_str!("task.yaml"))?)).await
}

async fn ship(
    models: &Models,
    get_approval: impl AsyncFnOnce(&Path) -> Result,
) -> Result<Arc<Forge>> {
    let (shop, state) = (shop()?, tempfile::tempdir()?);
    repository(shop.path())?;
    let (forge, host) = Forge::start(shop.path()).await?;

    println!("\n== The feature");
    let work = build_feature(models, shop.path()).await?;
    conclude(&work, Status::Verified)?;

    println!("\n== The pull request");
    let store = state.path().join("runs.db");
    let harness = release::builder(
        models.or(script::release())?,
        shop.path(),
        &forge,
        &host,
        &work,
    )?
    .store(SqliteStore::open(&store)?)
    .build()?;
    conclude(
        &watch(harness.run(release::contract(&work)).id(RELEASE)).await?,
        Status::Waiting,
    )?;
    for pull in forge.pulls.lock().await.iter() {
        let [title, body] =
            ["title", "body"].map(|field| printable(pull[field].as_str().unwrap_or_default()));
        println!("\n== On the forge: {title}\n{body}");
    }

    println!(
        "\n== The deploy, of which the forge has {} so far",
        forge.deployments.lock().await.len()
    );
    get_approval(&store).await?;
    conclude(&watch(harness.resume(RELEASE)).await?, Status::Verified)?;
    Ok(forge)
}

/// Answering needs only the store: no model, no tools and no credential.
async fn approve(store: &Path) -> Result {
    if !store.is_file() {
        return Err(format!("there is no store at {}", store.display()).into());
    }
    let records = Harness::without_model()
        .store(SqliteStore::open(store)?)
        .build()?;
    for request in records.receipt(RELEASE).await?.waiting_for() {
        let process = format!("process {}", std::process::id());
        records
            .answer(RELEASE, request.id, Answer::Approve.by(&process))
            .await?;
        println!("Approved by {process}: {request}");
    }
    Ok(())
}

#[tokio::test]
async fn the_feature_is_repaired_tested_and_reviewed() -> Result {
    let shop = shop()?;
    let receipt = build_feature(&Models::default(), shop.path()).await?;
    conclude(&receipt, Status::Verified)?;
    assert_eq!(
        receipt.usage().verifications,
        1,
        "the first claim is refuted"
    );
    assert!(
        receipt
            .verified()
            .iter()
            .any(|proof| proof.name == "review" && proof.judgement)
    );
    assert!(std::fs::read_to_string(shop.path().join("src/lib.rs"))?.contains(">= 5000"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_pull_request_carries_the_receipt_and_the_deploy_happens_once() -> Result {
    let forge = ship(&Models::default(), approve).await?;
    let (pulls, deployments) = (forge.pulls.lock().await, forge.deployments.lock().await);
    assert_eq!((pulls.len(), deployments.len()), (1, 1));
    assert!(pulls[0]["body"].as_str().unwrap().contains("tests pass"));
    let deployed = format!("{}:src/lib.rs", deployments[0]["sha"].as_str().unwrap());
    assert!(
        harness_examples::git(forge.repository.path(), &["show", &deployed])?.contains(">= 5000")
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs git"]
async fn without_approval_the_deploy_keeps_waiting() {
    let failure = ship(&Models::default(), async |_: &Path| Ok(()))
        .await
        .err()
        .unwrap();
    assert!(
        format!("{failure:?}").contains("the run is waiting"),
        "{failure:?}"
    );
}
