use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use parking_lot::Mutex;

use super::Tracer;
use crate::{RunId, journal::Record};

/// Writes each record as one line of JSON: `{"run": …, "seq": …, "at": …, "event": …}`.
///
/// ```
/// # harness_core::testing::builder().tracer(
/// harness_core::tracer::JsonLines::new(std::io::stderr())
/// # );
/// ```
#[derive(Debug)]
pub struct JsonLines<W>(Mutex<W>);

impl<W: Write> JsonLines<W> {
    /// Writes to `writer`, a whole line at a time.
    pub fn new(writer: W) -> Self {
        Self(Mutex::new(writer))
    }
}

impl JsonLines<File> {
    /// Appends to a file. It will hold prompts and results, so a new one is readable by its owner alone.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map(Self::new)
    }
}

impl<W: Write + Send + 'static> Tracer for JsonLines<W> {
    fn observe(&self, run: &RunId, record: &Record) {
        #[derive(serde::Serialize)]
        struct Line<'a> {
            run: &'a RunId,
            #[serde(flatten)]
            record: &'a Record,
        }
        let mut writer = self.0.lock();
        let line = serde_json::to_string(&Line { run, record }).map_err(io::Error::from);
        if let Err(error) = line
            .and_then(|line| writer.write_all((line + "\n").as_bytes()))
            .and_then(|()| writer.flush())
        {
            tracing::warn!(%run, %error, "a trace could not be written");
        }
    }
}
