//! Histograms, which finished spans feed.

use std::{collections::HashMap, iter::successors};

use opentelemetry::{
    KeyValue, Value,
    metrics::{Histogram, Meter},
};

use crate::{
    names::{self, Instrument},
    span::{Kind, Span},
};

const BUCKET_BOUNDS: usize = 14;

/// The histogram of each instrument, by its name.
pub(crate) struct Metrics(HashMap<&'static str, Histogram<f64>>);

impl Metrics {
    pub(crate) fn new(meter: &Meter) -> Self {
        let histogram = |Instrument {
                             name,
                             unit,
                             buckets: (first, factor),
                             ..
                         }| {
            let bounds = successors(Some(first), |bound| Some(bound * factor)).take(BUCKET_BOUNDS);
            (
                name,
                meter
                    .f64_histogram(name)
                    .with_unit(unit)
                    .with_boundaries(bounds.collect())
                    .build(),
            )
        };
        Self(names::INSTRUMENTS.map(histogram).into())
    }

    pub(crate) fn record(&self, span: &Span) {
        let record = |instrument: Instrument, token_type: Option<&'static str>, value| {
            let labels = instrument
                .by
                .iter()
                .filter_map(|name| Some(KeyValue::new(*name, span.attributes.get(name)?.clone())));
            let labels: Vec<_> = labels
                .chain(token_type.map(|kind| KeyValue::new(names::TOKEN_TYPE, kind)))
                .collect();
            self.0[instrument.name].record(value, &labels);
        };
        let duration = match span.kind {
            Kind::Turn => names::TURN_DURATION,
            Kind::Request => names::REQUEST_DURATION,
            Kind::Call => names::TOOL_DURATION,
            Kind::Check => names::CHECK_DURATION,
            Kind::Wait => return,
        };
        record(
            duration,
            None,
            span.end.saturating_sub(span.start) as f64 / 1000.0,
        );
        for (attribute, token_type) in [
            (names::INPUT_TOKENS, "input"),
            (names::OUTPUT_TOKENS, "output"),
        ] {
            if let Some(Value::I64(tokens)) = span.attributes.get(attribute) {
                record(names::TOKEN_USAGE, Some(token_type), *tokens as f64);
            }
        }
        if let Some(Value::F64(dollars)) = span.attributes.get(names::COST) {
            record(names::REQUEST_COST, None, *dollars);
        }
    }
}
