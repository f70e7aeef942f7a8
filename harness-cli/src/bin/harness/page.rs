//! `show --html`.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use harness_core::{Error, Harness, Result, RunId, json};

use crate::App;

impl App {
    pub async fn page(&self, harness: &Harness, run: &RunId, file: &Path) -> Result<()> {
        let html = harness_cli::page::render(harness, run, Some(&self.project.folder()?)).await?;
        if file == Path::new("-") {
            return self.console.result(&json!({"run": run, "html": html}), &html);
        }
        // It holds prompts, results and diffs, so a new file is its owner's alone, as the journal is.
        let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
        let name = file.display().to_string();
        let written = opened.and_then(|mut opened| opened.write_all(html.as_bytes()));
        written.map_err(|why| Error::Invalid(format!("{name}: {why}")))?;
        self.console.result(&json!({"run": run, "file": name, "bytes": html.len()}), format!("Wrote {name}"))
    }
}
