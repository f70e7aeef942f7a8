//! Finds the secrets that a folder holds, for a run to mask.

mod history;
mod scan;
mod stamp;

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use crate::{Folder, is_credential, secrets::secrets_in};

/// A larger file is data, and is not read.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// Once this many values are known, only credential files add more, up to twice as many.
const MAX_VALUES: usize = 5000;

/// What a folder's files and history have been found to hold.
#[derive(Default)]
pub(crate) struct Learned {
    files: scan::Scan,
    history: history::History,
    list: List,
}

impl Learned {
    /// Reads what has changed since the last time, and gives every value that the folder is known to have held.
    /// `state` is the private directory in which they are kept.
    pub(crate) fn refresh(&mut self, folder: &Folder, state: &Path) -> io::Result<Vec<String>> {
        // After an error everything is read again, since what was read may not have been kept.
        let mut learned = std::mem::take(self);
        learned.list.open(&state.join("values"))?;
        let list = &mut learned.list;
        learned.files.changed(folder, &mut |path, bytes| list.learn(path, bytes))?;
        if folder.origin().is_none() {
            learned.history.changed(folder, &state.join("commits"), &mut |path, bytes| list.learn(path, bytes))?;
        }
        *self = learned;
        Ok(self.list.values.clone())
    }
}

/// Is given a file's path and bytes.
type Reader<'a> = &'a mut dyn FnMut(&str, &[u8]) -> io::Result<()>;

/// The values in the order in which they were found, in a file that all processes share and that only grows.
///
/// So a value keeps its placeholder, and stays masked after the work has renamed it or changed the ignore rules.
#[derive(Default)]
struct List {
    file: Option<File>,
    bytes_read: u64,
    values: Vec<String>,
    known: HashSet<String>,
}

impl List {
    fn open(&mut self, path: &Path) -> io::Result<()> {
        self.file = Some(File::options().read(true).append(true).create(true).mode(0o600).open(path)?);
        self.catch_up()
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.bytes_read))?;
        file.read_to_end(&mut bytes)?;
        for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            self.bytes_read += line.len() as u64;
            let value = serde_json::from_slice::<String>(line).ok();
            self.values.extend(value.filter(|value| self.known.insert(value.clone())));
        }
        Ok(())
    }

    fn learn(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        if bytes.contains(&0) {
            return Ok(());
        }
        let holds_credentials = is_credential(path);
        let limit = if holds_credentials { 2 * MAX_VALUES } else { MAX_VALUES };
        let found = secrets_in(path, &String::from_utf8_lossy(bytes), holds_credentials);
        let new = found.into_iter().filter(|value| !self.known.contains(value));
        let mut lines = String::new();
        for value in new.take(limit.saturating_sub(self.values.len())) {
            // The first line end closes a line that a crash has cut short.
            lines += &format!("\n{}\n", serde_json::Value::from(value));
        }
        let Some(file) = self.file.as_mut().filter(|_| !lines.is_empty()) else { return Ok(()) };
        file.write_all(lines.as_bytes())?;
        file.sync_data()?;
        self.catch_up()
    }
}
