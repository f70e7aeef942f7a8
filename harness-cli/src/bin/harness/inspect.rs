//! `show` and `replay`, which change nothing.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use harness_cli::page::{OPENING, render};
use harness_core::{
    Result,
    document::read_text,
    inspect::{StepView, Timeline},
    journal::Record,
    json,
};

use crate::{App, args::Show, console::print_json, error::Context};

impl App {
    pub async fn show(&self, show: Show) -> Result<u8> {
        let (harness, run) = self.find_run(&show.run).await?;
        if show.journal {
            print_json(&harness.journal(run).await?)
        } else if show.timeline {
            self.console
                .show(Timeline::of(&harness.journal(run).await?)?)
        } else if let Some(step) = show.step {
            self.console
                .show(StepView::of(&harness.journal(run).await?, step)?)
        } else if let Some(file) = show.html {
            let html = render(&harness, &run, Some(&self.project.folder()?)).await?;
            let name = file.to_string_lossy();
            if name == "-" {
                return self.console.result(json!({"run": run, "html": html}), html);
            }
            write_page(&file, &html).invalid(&name)?;
            self.console.result(
                json!({"run": run, "file": name, "bytes": html.len()}),
                format!("Wrote {name}"),
            )
        } else if show.patch {
            self.patch(&harness, &run).await
        } else if show.markdown {
            let markdown = harness.receipt(&run).await?.to_markdown();
            self.console
                .result(json!({"run": run, "markdown": markdown}), markdown)
        } else {
            self.report(&harness, &harness.receipt(run).await?).await
        }
    }

    pub async fn replay(&self, run: Option<String>, file: Option<PathBuf>) -> Result<u8> {
        let journal: Vec<Record> = if let Some(file) = file {
            let text = read_text(&file, 512).invalid(file.display())?;
            serde_json::from_str(text.trim_start_matches('\u{feff}')).invalid(file.display())?
        } else {
            let (harness, run) = self.find_run(&run.unwrap_or_default()).await?;
            harness.journal(run).await?
        };
        let difference = self
            .project
            .for_replay()
            .await?
            .build()?
            .replay(&journal)
            .await?;
        let text = match &difference {
            Some(difference) => format!("The first difference is at {difference}"),
            None => format!("No difference in {} records.", journal.len()),
        };
        self.console.result(
            json!({"records": journal.len(), "difference": difference}),
            text,
        )?;
        Ok(difference.is_some().into())
    }
}

/// Writes a new file, or replaces an earlier page. A page holds prompts and diffs, so only its owner may read it.
pub fn write_page(file: &Path, html: &str) -> io::Result<()> {
    let mut start = [0; OPENING.len()];
    let is_page = file.is_file()
        && File::open(file)?.read_exact(&mut start).is_ok()
        && start == OPENING.as_bytes();
    if !is_page && file.symlink_metadata().is_ok() {
        return Err(io::Error::other(
            "it is not a page that this command wrote; choose another name, or `-`",
        ));
    }
    File::options()
        .write(true)
        .create_new(!is_page)
        .truncate(true)
        .mode(0o600)
        .open(file)?
        .write_all(html.as_bytes())
}
