//! The handle that an application keeps, and its tracer.

use std::sync::Arc;

use harness_core::{Result, RunId, Tracer, journal::Record};
use parking_lot::Mutex;

use crate::{OtelSettings, config::Config, pipeline::Pipeline, runs::Runs};

/// Sends what its [tracers](Self::tracer) observe, from threads of its own.
///
/// Keep it for as long as runs go on. Dropping it [flushes](Self::flush), and nothing is sent after that.
///
/// ```
/// # fn main() -> harness_core::Result<()> {
/// let otel = harness_otel::Otel::from_env()?;
/// let harness = harness_core::testing::builder().tracer(otel.tracer()).build()?;
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[must_use = "nothing is sent once this is dropped"]
// `Debug` leaves out the addresses and headers, since they may hold a key.
#[debug("Otel(content: {})", pipeline.config.content)]
pub struct Otel {
    pipeline: Arc<Pipeline>,
}

impl OtelSettings {
    /// Starts the exporter.
    ///
    /// # Errors
    /// If a setting or a variable cannot be used. A receiver that is away is reported by [`Otel::flush`].
    pub fn build(&self) -> Result<Otel> {
        self.build_with(|name| std::env::var(name).ok())
    }

    /// Like [`build`](Self::build), with variables from somewhere other than the environment, such as a vault.
    pub fn build_with(&self, variables: impl Fn(&str) -> Option<String>) -> Result<Otel> {
        Ok(Otel {
            pipeline: Pipeline::start(Config::new(self, &variables)?)?.into(),
        })
    }
}

impl Otel {
    /// Set up by the `OTEL_*` variables alone. [`OtelSettings`] can overrule them.
    pub fn from_env() -> Result<Self> {
        OtelSettings::default().build()
    }

    /// A tracer to give to [`Builder::tracer`](harness_core::Builder::tracer).
    pub fn tracer(&self) -> impl Tracer + use<> {
        Observer {
            runs: Mutex::new(Runs::new(self.pipeline.config.content)),
            pipeline: self.pipeline.clone(),
        }
    }

    /// Blocks until everything observed so far has been sent, for at most the export timeout.
    /// It fails if anything was lost since the last flush, and says why.
    pub fn flush(&self) -> Result<()> {
        self.pipeline.flush()
    }
}

impl Drop for Otel {
    fn drop(&mut self) {
        self.pipeline.close();
    }
}

struct Observer {
    runs: Mutex<Runs>,
    pipeline: Arc<Pipeline>,
}

impl Tracer for Observer {
    fn observe(&self, run: &RunId, record: &Record) {
        self.runs
            .lock()
            .observe(run, record)
            .into_iter()
            .for_each(|span| self.pipeline.push(span));
    }

    fn recall(&self, run: &RunId, journal: &[Record]) {
        let mut runs = self.runs.lock();
        journal
            .iter()
            .for_each(|record| drop(runs.observe(run, record)));
    }
}
