//! A run as one HTML page: its receipt, a waterfall of its steps, cost and context size, diffs and evidence.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
//! use harness_core::{Harness, testing::Scripted};
//!
//! let harness = Harness::builder(Scripted::new(["<b>Hello</b>"])).build()?;
//! let receipt = harness.run("Say hello").await?;
//! let html = harness_cli::page::render(&harness, receipt.run(), None).await?;
//! assert!(html.contains("&lt;b&gt;Hello"));
//! # Ok(()) }
//! ```
//!
//! The page has no script and loads nothing, and its Content-Security-Policy forbids both.

mod charts;
mod diff;
mod evidence;
mod html;
mod receipt;
mod steps;

use harness_core::{Harness, Result, RunId, inspect::Timeline, text::clip};
use harness_tools::Folder;
use html::{Html, Text, put};

/// How every page begins, by which it can be told from any other file.
#[doc(hidden)]
pub const OPENING: &str = r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="harness show">"#;

/// The page of a stored run, with the harness's secrets masked.
///
/// `folder` is the run's workspace, which holds the files for the diffs. Without it, changed files are only named.
pub async fn render(harness: &Harness, run: impl Into<RunId>, folder: Option<&Folder>) -> Result<String> {
    let run = run.into();
    let (receipt, journal) = (harness.receipt(&run).await?, harness.journal(&run).await?);
    let lines = Timeline::of(&journal)?.lines;
    let diff = match folder {
        Some(folder) => folder.diff(&harness.changes(&run).await?).await.map(|diff| harness.mask(&diff).into_owned()),
        None => Ok(String::new()),
    };
    let checks = evidence::Checks::of(&journal, &lines);

    // The latest evidence has first claim on the room for images, though the steps come before it.
    let mut evidence = Html::new(lines.len());
    checks.write(&mut evidence, &receipt);
    let (mut page, evidence) = evidence.split();

    let (nonce, title) = (RunId::random(), receipt.objective().trim().lines().next().unwrap_or_default());
    put!(
        page,
        r#"{OPENING}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>{}: {}</title><style nonce="{nonce}">{}</style></head><body><main>"#,
        receipt.status(),
        Text(clip(title, 80)),
        include_str!("style.css"),
    );
    receipt::write(&mut page, &receipt, title);
    steps::write(&mut page, &lines, &journal, &checks);
    charts::write(&mut page, &lines, &journal);
    diff::write(&mut page, diff);
    put!(page, "{evidence}</main></body></html>\n");
    Ok(page.split().1)
}
