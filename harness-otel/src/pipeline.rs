//! The SDK's span processor and meter provider, each of which exports from a thread of its own.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use harness_core::Result;
use opentelemetry::{InstrumentationScope, metrics::MeterProvider};
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::{
    error::OTelSdkError,
    metrics::{PeriodicReader, SdkMeterProvider},
    trace::{BatchConfigBuilder, BatchSpanProcessor, SpanProcessor},
};

use crate::{
    backlog::MAX_SPANS,
    config::Config,
    export::{Exporter, Shared},
    metrics::Metrics,
    span::Span,
};

pub(crate) struct Pipeline {
    pub config: Config,
    scope: InstrumentationScope,
    spans: Option<BatchSpanProcessor>,
    meters: SdkMeterProvider,
    metrics: Metrics,
    shared: Arc<Shared>,
    /// Whether a flush has been tried since the last span.
    is_flushed: AtomicBool,
}

impl Pipeline {
    pub(crate) fn start(config: Config) -> Result<Self> {
        let shared = Arc::default();
        let mut spans = None;
        if let Some(endpoint) = &config.traces {
            let exporter = Exporter::new(
                SpanExporter::builder().with_http(),
                |it| it.build(),
                endpoint,
                &shared,
            )?;
            let batching = BatchConfigBuilder::default()
                // The backlog is the limit that applies. The SDK allocates its whole queue at once.
                .with_max_queue_size(config.queue.max(config.batch).min(MAX_SPANS))
                .with_max_export_batch_size(config.batch)
                .with_scheduled_delay(config.delay);
            spans
                .insert(BatchSpanProcessor::new(exporter, batching.build()))
                .set_resource(&config.resource);
        }
        let mut meters = SdkMeterProvider::builder().with_resource(config.resource.clone());
        if let Some(endpoint) = &config.metrics {
            let builder = MetricExporter::builder()
                .with_temporality(config.temporality)
                .with_http();
            let exporter = Exporter::new(builder, |it| it.build(), endpoint, &shared)?;
            meters = meters.with_reader(
                PeriodicReader::builder(exporter)
                    .with_interval(config.interval)
                    .build(),
            );
        }
        let meters = meters.build();
        let scope = InstrumentationScope::builder("harness")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build();
        let metrics = Metrics::new(&meters.meter_with_scope(scope.clone()));
        Ok(Self {
            config,
            scope,
            spans,
            meters,
            metrics,
            shared,
            is_flushed: true.into(),
        })
    }

    pub(crate) fn push(&self, span: Span) {
        self.is_flushed.store(false, Relaxed);
        if span.counted {
            self.metrics.record(&span);
        }
        // The trace id decides, so that every process samples the same traces.
        let is_sampled =
            ((span.context.trace % 1_000_003) as f64) < self.config.sample * 1_000_003.0;
        if let Some(processor) = self.spans.as_ref().filter(|_| span.exported && is_sampled) {
            let span = span.into_data(self.scope.clone());
            if self.shared.backlog.lock().admit(&span, self.config.queue) {
                processor.on_end(span);
            }
        }
    }

    /// The SDK waits a fixed 5 seconds for spans and without limit for metrics, so another thread does that waiting.
    pub(crate) fn flush(self: &Arc<Self>) -> Result<()> {
        self.is_flushed.store(true, Relaxed);
        let (done, flushed) = mpsc::channel();
        let pipeline = self.clone();
        let _ = thread::Builder::new().spawn(move || {
            while let Some(Err(OTelSdkError::Timeout(_))) =
                pipeline.spans.as_ref().map(SpanProcessor::force_flush)
            {}
            done.send(pipeline.meters.force_flush())
        });
        if flushed.recv_timeout(self.config.timeout).is_err() {
            self.shared.backlog.lock().lose(
                0,
                format!("the receiver took more than {:?}", self.config.timeout),
            );
        }
        self.shared.backlog.lock().report()
    }

    pub(crate) fn close(self: &Arc<Self>) {
        if !self.is_flushed.load(Relaxed) {
            let _ = self.flush();
        }
        self.shared.is_closed.store(true, Relaxed);
        // Shutting down waits for a request that is under way.
        let meters = self.meters.clone();
        let _ = thread::Builder::new().spawn(move || meters.shutdown());
    }
}
