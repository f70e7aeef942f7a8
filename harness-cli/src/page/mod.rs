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
//!
//! The receipt is on top. Under it come a waterfall whose rows open on all that happened in each step, cost and context
//! size over time, the diff, and each criterion's latest evidence with its images. Time is time at work, so a wait for
//! a person is a mark and not a bar. The page fits a phone and follows the system's light or dark theme.
//!
//! | Part | Limit | The rest is in |
//! |---|---|---|
//! | Steps | None. Past 50 they fold into groups, each on its own time scale. | |
//! | A prompt, reply or result | 16 KB, falling to 500 bytes as a run gets longer | `--step N` |
//! | The diff | 2,000 lines of a file, 20,000 in all | `--patch` |
//! | Images | PNG, JPEG, GIF and WebP, 16 MiB in all; the latest evidence goes first | `--journal` |
//! | A sub-agent | Its receipt, as its call's result | Its own page |

mod charts;
mod diff;
mod evidence;
mod html;
mod receipt;
mod steps;

use harness_core::{Harness, Result, RunId, inspect::Timeline, text::clip};
use harness_tools::Folder;
use html::{Html, Text, put};

/// The text with which every page begins. Look for it before you overwrite a file with a new page.
pub const OPENING: &str = r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="harness show">"#;

/// The page of a stored run, with the harness's secrets masked.
///
/// `folder` is the run's workspace, which holds the files for the diffs. Without it, changed files are only named.
pub async fn render(
    harness: &Harness,
    run: impl Into<RunId>,
    folder: Option<&Folder>,
) -> Result<String> {
    let run = run.into();
    let receipt = harness.receipt(&run).await?;
    let journal = harness.journal(&run).await?;
    let lines = Timeline::of(&journal)?.lines;
    let diff = match folder {
        Some(folder) => match folder.diff(&harness.changes(&run).await?).await {
            Ok(diff) => harness.mask_in(folder, &diff).await,
            failed => failed,
        },
        None => Ok(String::new()),
    };
    let checks = evidence::Checks::of(&journal, &lines);

    // The evidence comes last on the page. It is rendered first, so that its images get the image budget first.
    let mut page = Html::new(lines.len());
    checks.write(&mut page, &receipt);
    let evidence = std::mem::take(&mut page.markup);

    let nonce = RunId::random();
    let title = receipt
        .objective()
        .trim()
        .lines()
        .next()
        .unwrap_or_default();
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
    Ok(page.markup)
}
