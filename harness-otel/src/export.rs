//! Wraps the exporters of `opentelemetry-otlp`, which encode and retry, so that every loss reaches the [`Backlog`].

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use harness_core::{Error, Result};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{SpanData, SpanExporter},
};
use parking_lot::Mutex;

use crate::{
    backlog::{Backlog, size_of},
    http::Endpoint,
};

const MAX_RETRIES: usize = 2;
/// Well under the request size that receivers accept.
const REQUEST_BYTES: usize = 1 << 20;

/// What the exporters' threads share with the application's.
#[derive(Default)]
pub(crate) struct Shared {
    pub backlog: Mutex<Backlog>,
    /// Set when nothing more may be sent.
    pub is_closed: AtomicBool,
}

#[derive(derive_more::Debug)]
#[debug("Exporter")]
pub(crate) struct Exporter<E> {
    otlp: E,
    endpoint: Arc<Endpoint>,
    shared: Arc<Shared>,
    /// Set once the receiver has shown that it does not take metrics.
    is_unwanted: AtomicBool,
}

impl<E> Exporter<E> {
    /// Configures `builder`, and has `build` finish it.
    pub(crate) fn new<B: WithExportConfig + WithHttpConfig>(
        builder: B,
        build: fn(B) -> Result<E, opentelemetry_otlp::ExporterBuildError>,
        endpoint: &Arc<Endpoint>,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let builder = builder
            .with_shared_http_client(endpoint.clone())
            // The client ignores this address. Without one, the exporter would read the environment's.
            .with_endpoint("/")
            .with_protocol(Protocol::HttpJson)
            .with_timeout(endpoint.timeout)
            .with_retry_policy(RetryPolicy::default().with_max_retries(MAX_RETRIES));
        let otlp = build(builder).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self {
            otlp,
            endpoint: endpoint.clone(),
            shared: shared.clone(),
            is_unwanted: false.into(),
        })
    }

    /// Runs an export of `spans` spans, or of metrics if that is 0, and records what it lost.
    async fn send(&self, spans: usize, export: impl Future<Output = OTelSdkResult>) {
        if self.shared.is_closed.load(Relaxed) || self.is_unwanted.load(Relaxed) {
            return;
        }
        let outcome = export.await;
        let mut backlog = self.shared.backlog.lock();
        match (self.endpoint.failure.lock().take(), outcome) {
            // Jaeger, for one, takes only traces.
            (Some(failure), _) if failure.is_not_found && !self.endpoint.explicit && spans == 0 => {
                self.is_unwanted.store(true, Relaxed);
            }
            (Some(failure), _) => {
                backlog.lose(failure.rejected.unwrap_or(spans).min(spans), failure.why)
            }
            (None, Err(error)) => backlog.lose(spans, error.to_string()),
            (None, Ok(())) => {}
        }
    }
}

impl<E: SpanExporter> SpanExporter for Exporter<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let mut rest = batch.into_iter();
        while rest.len() > 0 {
            let mut request = Vec::new();
            let mut bytes = 0;
            while bytes < REQUEST_BYTES
                && let Some(span) = rest.next()
            {
                bytes += size_of(&span);
                request.push(span);
            }
            self.shared.backlog.lock().release(request.len(), bytes);
            self.send(request.len(), self.otlp.export(request)).await;
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Exporter<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.send(0, self.otlp.export(metrics)).await;
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        self.otlp.temporality()
    }
}
