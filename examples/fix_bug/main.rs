//! A model fixes a real bug in a small crate, and the crate's own tests decide whether it is done.

use std::{error::Error, fs, path::PathBuf, process::ExitCode};

use clap::Parser;
use harness_core::{Answer, Contract, Harness, Model, Pending, Receipt};
use harness_models::{Client, Record, Replay, TextCalls};
use harness_tools::{Folder, files};
use harness_verify::Command;

const SHOP: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("shop/Cargo.toml")),
    ("src/lib.rs", include_str!("shop/src/lib.rs")),
    ("tests/checkout.rs", include_str!("shop/tests/checkout.rs")),
];

/// Fixes a coupon that is applied twice, in a scratch copy of a small crate.
#[derive(Parser, Default)]
struct Args {
    /// A live model, such as anthropic:NAME or openai-chat:NAME. Without it, replies come from a recording.
    #[arg(long, value_name = "API:NAME")]
    model: Option<String>,
    /// The server's address, such as http://127.0.0.1:8080/v1.
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
    /// Takes calls that the model writes as text, as small local models do.
    #[arg(long, requires = "model")]
    text_calls: bool,
    /// Saves the live model's replies as a recording.
    #[arg(long, value_name = "FILE", requires = "model")]
    record: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    match fix_bug(Args::parse()).await {
        Ok(receipt) => {
            println!("\n{receipt}");
            receipt.status().exit_code().into()
        }
        Err(error) => {
            eprintln!("error: {error}");
            error
                .downcast_ref()
                .map_or(1, harness_core::Error::exit_code)
                .into()
        }
    }
}

async fn fix_bug(args: Args) -> Result<Receipt, Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    for (path, text) in SHOP {
        let path = scratch.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(scratch.path()))?;
        fs::write(path, text)?;
    }

    let is_recorded = args.model.is_none();
    let harness = Harness::builder(model(args)?)
        .workspace(Folder::open(&scratch)?)
        .tool(files::read_file())
        .tool(files::list_files())
        .tool(files::edit_file())
        .tool(files::write_file())
        .source(files::Inputs::default())
        .verifier("run", Command::default())
        .approver(move |request| approve(request, is_recorded))
        .build()?;

    let mut run = harness
        .run(Contract::from_yaml(include_str!("task.yaml"))?)
        .spawn()
        .await?;
    while let Some(event) = run.next_event().await {
        event.summary().inspect(|line| println!("{line}"));
    }
    Ok(run.await?)
}

/// With no sandbox, the tests need approval before they run the model's code. The recorded edit is known to be harmless.
async fn approve(request: Pending, is_recorded: bool) -> Option<Answer> {
    println!("asked  {request}");
    if is_recorded {
        println!("       Approved, since the edit is the recorded one.");
        return Some(Answer::Approve);
    }
    println!("Approve? [y/n]");
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next())
        .await
        .ok()??
        .ok()?;
    Some(if line.trim() == "y" {
        Answer::Approve
    } else {
        Answer::reject(line)
    })
}

fn model(args: Args) -> harness_core::Result<Box<dyn Model>> {
    let Some(name) = args.model else {
        println!(
            "The model's replies are a recording of a real run of SmolLM3-3B. Tools, tests and journal are live."
        );
        println!("For a live model, add: -- --model API:NAME [--base-url URL]\n");
        // That small model writes its calls as text.
        return Ok(Box::new(TextCalls::new(Replay::parse(include_str!(
            "recording.jsonl"
        ))?)));
    };
    let client = args
        .base_url
        .into_iter()
        .fold(Client::new(&name)?, Client::base_url);
    client.check()?;
    println!("The model is live: {name}\n");
    let model: Box<dyn Model> = match args.record {
        Some(path) => Box::new(Record::new(client, path)?),
        None => Box::new(client),
    };
    Ok(if args.text_calls {
        Box::new(TextCalls::new(model))
    } else {
        model
    })
}

#[tokio::test]
async fn the_recorded_run_fixes_the_bug_and_proves_it() {
    let receipt = fix_bug(Args::default()).await.unwrap();
    assert_eq!(
        receipt.status(),
        harness_core::Status::Verified,
        "{receipt}"
    );
    assert!(
        receipt
            .changed()
            .iter()
            .any(|changed| changed.what == "src/lib.rs")
    );
    assert!(!receipt.verified()[0].passed_before);
}
