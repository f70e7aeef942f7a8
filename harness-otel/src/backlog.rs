//! Counts the spans that wait to be sent, and those that were lost.
//!
//! The SDK's queue has no limit in bytes and drops spans silently, so this decides what may enter it.

use harness_core::{Error, Result};
use opentelemetry_sdk::trace::SpanData;

const MAX_BYTES: usize = 32 << 20;
/// What a span is taken to need besides the text of its attributes.
const SPAN_BYTES: usize = 512;
/// How many spans fit in [`MAX_BYTES`] at most.
pub(crate) const MAX_SPANS: usize = MAX_BYTES / SPAN_BYTES;

#[derive(Default)]
pub(crate) struct Backlog {
    spans: usize,
    bytes: usize,
    lost: usize,
    problem: Option<String>,
}

pub(crate) fn size_of(span: &SpanData) -> usize {
    SPAN_BYTES
        + span
            .attributes
            .iter()
            .map(|attribute| attribute.value.as_str().len())
            .sum::<usize>()
}

impl Backlog {
    /// Returns whether there is room for the span. If there is not, it counts as lost.
    pub(crate) fn admit(&mut self, span: &SpanData, max_spans: usize) -> bool {
        let bytes = self.bytes + size_of(span);
        if self.spans >= max_spans || bytes > MAX_BYTES {
            self.lose(1, "the queue is full".into());
            return false;
        }
        self.spans += 1;
        self.bytes = bytes;
        true
    }

    pub(crate) fn release(&mut self, spans: usize, bytes: usize) {
        self.spans -= spans;
        self.bytes -= bytes;
    }

    /// Counts spans as lost. Only the first reason since the last report is kept and logged.
    pub(crate) fn lose(&mut self, spans: usize, why: String) {
        self.lost += spans;
        if self.problem.is_none() {
            tracing::warn!(why, "telemetry was lost");
            self.problem = Some(why);
        }
    }

    /// Fails if anything was lost since the last report.
    pub(crate) fn report(&mut self) -> Result<()> {
        let Some(why) = self.problem.take() else {
            return Ok(());
        };
        let lost = match std::mem::take(&mut self.lost) {
            0 => "telemetry was".into(),
            1 => "1 span was".into(),
            spans => format!("{spans} spans were"),
        };
        Err(Error::Environment(format!("{lost} not exported: {why}")))
    }
}
