//! Finds the secrets that a folder holds, for a run to mask.

mod history;
mod scan;

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use super::{Folder, checksum, with_path};
use crate::{is_credential, secrets::secrets_in};

/// A larger file is data, and is not read.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// Once this many values are known, only credential files add more, up to twice as many.
const MAX_VALUES: usize = 5000;

/// What a folder's files and history have been found to hold.
#[derive(Default)]
pub(super) struct SecretCache {
    files: scan::Scan,
    history: history::History,
    store: Store,
}

impl Folder {
    /// Reads what has changed since the last search, and gives every value that the folder is known to have held.
    ///
    /// It follows the notices of every directory, even for a call that only reads: a person may have put a secret
    /// anywhere since the last search, and a tool may read it by any means.
    pub(super) fn learn_secrets(&self) -> io::Result<Vec<String>> {
        // A copy lacks the real folder's credential files and history, so it learns from both.
        self.origin().map(Self::learn_secrets).transpose()?;
        let real = self.real().root();
        let snapshots = &self.0.store;
        // Several folders can share snapshots that lie outside them.
        let owner = if snapshots.dir.starts_with(real) {
            "own".into()
        } else {
            checksum(real.as_os_str().as_encoded_bytes())
        };
        let state = snapshots
            .lock_file("era")
            .and_then(|_| snapshots.part(&format!("secrets/{owner}")))?;
        let mut kept = self.0.secrets.lock();
        // After an error everything is read again, since what was read may not have been stored.
        let mut learned = std::mem::take(&mut *kept);
        learned
            .refresh(self, &state)
            .map_err(with_path(state.display()))?;
        *kept = learned;
        Ok(kept.store.values.clone())
    }
}

impl SecretCache {
    fn refresh(&mut self, folder: &Folder, state: &Path) -> io::Result<()> {
        self.store.file = Some(
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .open(state.join("values"))?,
        );
        self.store.catch_up()?;
        self.files.changed(folder, &mut self.store)?;
        if folder.origin().is_none() {
            self.history
                .changed(folder, &state.join("commits"), &mut self.store)?;
        }
        Ok(())
    }
}

/// The values in the order in which they were found, in an append-only file that all processes share.
///
/// So a value keeps its placeholder, and stays masked after the work has renamed it or changed the ignore rules.
#[derive(Default)]
struct Store {
    file: Option<File>,
    bytes_read: u64,
    values: Vec<String>,
    known: HashSet<String>,
}

impl Store {
    fn catch_up(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.bytes_read))?;
        file.read_to_end(&mut bytes)?;
        for line in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| line.ends_with(b"\n"))
        {
            self.bytes_read += line.len() as u64;
            let value = serde_json::from_slice::<String>(line).ok();
            self.values
                .extend(value.filter(|value| self.known.insert(value.clone())));
        }
        Ok(())
    }

    /// Stores the secrets that a file holds.
    fn learn(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        if bytes.contains(&0) {
            return Ok(());
        }
        let holds_credentials = is_credential(path);
        let limit = if holds_credentials {
            2 * MAX_VALUES
        } else {
            MAX_VALUES
        };
        let found = secrets_in(path, &String::from_utf8_lossy(bytes), holds_credentials);
        let mut lines = String::new();
        for value in found
            .iter()
            .filter(|value| !self.known.contains(*value))
            .take(limit.saturating_sub(self.values.len()))
        {
            // The first line end closes a line that a crash has cut short.
            lines += &format!("\n{}\n", serde_json::to_string(value)?);
        }
        if let Some(file) = self.file.as_mut().filter(|_| !lines.is_empty()) {
            file.write_all(lines.as_bytes())?;
            file.sync_data()?;
            self.catch_up()?;
        }
        Ok(())
    }
}
