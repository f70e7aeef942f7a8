//! Opens a project whose settings have a mistake, so that its runs can still be read, undone and cancelled.

use std::path::Path;

use harness_core::{
    Error, Result,
    document::{Document, read_text},
};

use crate::{
    Project,
    credentials::{text_and_last_word, variables_named_in},
    project::settings_files,
};

impl Project {
    /// Like [`find`](Self::find), but it leaves out each top-level block that has a mistake, and returns the first
    /// mistake too.
    ///
    /// Nothing says which values of such a block are secret, so all are masked, as are the variables that it names.
    ///
    /// # Errors
    /// If the mistake is in `store` or `workspace`, which say where runs and saved files are.
    pub fn salvage(start: impl AsRef<Path>) -> Result<(Self, Option<Error>)> {
        let root = Self::root_of(start.as_ref())?;
        let usable = |project: Self| project.records().map(|_| project);
        let mistake = match Self::open(&root).and_then(usable) {
            Err(mistake @ Error::Invalid(_)) => mistake,
            opened => return Ok((opened?, None)),
        };
        let Ok(texts) = settings_files(&root)
            .map(|file| read_text(file, 16))
            .collect::<Result<Vec<_>, _>>()
        else {
            return Err(mistake);
        };
        let lines = texts
            .iter()
            .flat_map(|text| text.trim_start_matches('\u{feff}').lines());
        let lines: Vec<_> = lines
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect();
        let read = |text: &str| Self::new(root.clone(), Document::new(Self::FILE, text));
        let mut project = read("{}")?;
        let mut valid_text = String::new();
        let mut salvaged_values = Vec::new();
        for block in lines.chunk_by(|_, next| !next.starts_with(char::is_alphabetic)) {
            let block = block.join("\n") + "\n";
            match read(&format!("{valid_text}{block}")).and_then(usable) {
                Ok(with_block) => {
                    project = with_block;
                    valid_text += &block;
                }
                Err(_) if block.lines().any(locates_runs) => return Err(mistake),
                Err(_) => {
                    salvaged_values.extend(values_in(&block).chain(variables_named_in(&block)))
                }
            }
        }
        project.salvaged_values = salvaged_values;
        Ok((project, Some(mistake)))
    }
}

fn locates_runs(line: &str) -> bool {
    let line = line.split('#').next().unwrap_or_default().replace('"', "");
    ["store", "workspace"]
        .iter()
        .any(|key| line.starts_with(key))
        || ["workspace:", "snapshots:"]
            .iter()
            .any(|key| line.contains(key))
}

/// The values in YAML that may not parse. A comma or bracket may end a value or be part of one, so both readings count.
fn values_in(block: &str) -> impl Iterator<Item = String> {
    let parts = block
        .lines()
        .chain(block.split(['\n', ',', '{', '}', '[', ']']));
    parts
        .filter(|part| !part.trim().ends_with(':'))
        .flat_map(|part| {
            let part = part.split(" #").next().unwrap_or_default();
            let value = part.split_once(": ").map_or(part, |(_, value)| value);
            text_and_last_word(value.trim_matches([' ', '-', '"', '\'']))
        })
}
