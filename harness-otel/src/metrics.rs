//! Histograms, fed by finished spans.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    names::{self, Instrument},
    span::{Kind, Span, attributes, nanos},
};

const BOUNDS: usize = 14;
/// Past this many series of one instrument, new ones are lumped together, as OpenTelemetry's SDKs do.
const MOST_SERIES: usize = 2000;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Histogram {
    sum: f64,
    counts: [u64; BOUNDS + 1],
}

pub(crate) struct Metrics {
    instruments: BTreeMap<&'static str, (&'static Instrument, BTreeMap<Labels, Histogram>)>,
    since: u64,
    changed: bool,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self { instruments: BTreeMap::new(), since: now(), changed: false }
    }

    pub(crate) fn count(&mut self, span: &Span) {
        let duration = match span.kind {
            Kind::Turn => &names::TURN_DURATION,
            Kind::Request => &names::REQUEST_DURATION,
            Kind::Call => &names::TOOL_DURATION,
            Kind::Check => &names::CHECK_DURATION,
            Kind::Wait => return,
        };
        self.add(duration, span, None, span.end.saturating_sub(span.start) as f64 / 1000.0);
        for (instrument, attribute, token_type) in [
            (&names::TOKEN_USAGE, names::INPUT_TOKENS, Some("input")),
            (&names::TOKEN_USAGE, names::OUTPUT_TOKENS, Some("output")),
            (&names::REQUEST_COST, names::COST, None),
        ] {
            if let Some(value) = span.attributes.get(attribute).and_then(Value::as_f64) {
                self.add(instrument, span, token_type, value);
            }
        }
    }

    fn add(&mut self, instrument: &'static Instrument, span: &Span, token_type: Option<&str>, value: f64) {
        let of_span =
            instrument.by.iter().filter_map(|name| Some((*name, span.attributes.get(name)?.as_str()?.into())));
        let mut labels: Labels = of_span.chain(token_type.map(|kind| (names::TOKEN_TYPE, kind.into()))).collect();
        let (_, series) = self.instruments.entry(instrument.name).or_insert((instrument, BTreeMap::new()));
        if series.len() >= MOST_SERIES && !series.contains_key(&labels) {
            labels = vec![("otel.metric.overflow", "true".into())];
        }
        let histogram = series.entry(labels).or_default();
        histogram.sum += value;
        histogram.counts[bounds(instrument).filter(|bound| *bound < value).count()] += 1;
        self.changed = true;
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.changed
    }

    /// The metrics as a JSON list, if there are any. With `delta` the counts then start again.
    pub(crate) fn report(&mut self, delta: bool) -> Option<String> {
        let (since, until) = (self.since, now());
        let metrics = self.instruments.values().map(|(instrument, series)| {
            let points = series.iter().map(|(labels, histogram)| {
                let values: Vec<_> = labels.iter().map(|(_, value)| json!(value)).collect();
                json!({
                    "attributes": attributes(labels.iter().map(|(name, _)| *name).zip(&values)),
                    "startTimeUnixNano": nanos(since),
                    "timeUnixNano": nanos(until),
                    "count": histogram.counts.iter().sum::<u64>().to_string(),
                    "sum": histogram.sum,
                    "bucketCounts": histogram.counts.map(|count| count.to_string()),
                    "explicitBounds": bounds(instrument).collect::<Value>(),
                })
            });
            let histogram =
                json!({"aggregationTemporality": if delta { 1 } else { 2 }, "dataPoints": points.collect::<Value>()});
            json!({"name": instrument.name, "unit": instrument.unit, "histogram": histogram})
        });
        let report = (!self.instruments.is_empty()).then(|| metrics.collect::<Value>().to_string());
        self.changed = false;
        if delta {
            (self.instruments, self.since) = (BTreeMap::new(), until);
        }
        report
    }
}

fn bounds(instrument: &Instrument) -> impl Iterator<Item = f64> {
    let (first, factor) = instrument.buckets;
    std::iter::successors(Some(first), move |bound| Some(bound * factor)).take(BOUNDS)
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
