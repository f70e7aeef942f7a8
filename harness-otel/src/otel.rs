//! The handle that an application keeps, and its tracer.

use std::sync::{Arc, Mutex};

use harness_core::{Result, RunId, Tracer, family::lock, journal::Record};

use crate::{OtelSettings, outbox::Outbox, runs::Runs};

/// Sends what its [tracers](Self::tracer) observe, from a thread of its own.
///
/// Keep it for as long as runs go on. Dropping it [flushes](Self::flush), and nothing is sent after that.
///
/// ```
/// # fn main() -> harness_core::Result<()> {
/// let otel = harness_otel::Otel::from_env()?;
/// let harness = harness_core::testing::builder().tracer(otel.tracer()).build()?;
/// # Ok(()) }
/// ```
#[must_use = "nothing is sent once this is dropped"]
pub struct Otel {
    pub(crate) outbox: Arc<Outbox>,
}

impl Otel {
    /// Set up by the `OTEL_*` variables alone. [`OtelSettings`] can overrule them.
    pub fn from_env() -> Result<Self> {
        OtelSettings::default().build()
    }

    /// A tracer to give to [`Builder::tracer`](harness_core::Builder::tracer).
    pub fn tracer(&self) -> impl Tracer + use<> {
        Observer { runs: Mutex::new(Runs::new(self.outbox.config.content)), outbox: self.outbox.clone() }
    }

    /// Blocks until everything observed so far has been sent, for at most the export timeout.
    /// It fails if anything was lost since the last flush, and says why.
    pub fn flush(&self) -> Result<()> {
        self.outbox.flush()
    }
}

impl Drop for Otel {
    fn drop(&mut self) {
        self.outbox.close();
    }
}

/// The addresses and headers are left out, since they may hold a key.
impl std::fmt::Debug for Otel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Otel").field("content", &self.outbox.config.content).finish_non_exhaustive()
    }
}

struct Observer {
    runs: Mutex<Runs>,
    outbox: Arc<Outbox>,
}

impl Tracer for Observer {
    fn observe(&self, run: &RunId, record: &Record) {
        lock(&self.runs).observe(run, record).into_iter().for_each(|span| self.outbox.put(&span));
    }

    fn recall(&self, run: &RunId, journal: &[Record]) {
        let mut runs = lock(&self.runs);
        journal.iter().for_each(|record| drop(runs.observe(run, record)));
    }
}
