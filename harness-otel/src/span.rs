//! A span while its run builds it, and its conversion to the SDK's form.

use std::{
    collections::BTreeMap,
    fmt::Display,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use harness_core::text::shorten;
use opentelemetry::{
    Array, InstrumentationScope, KeyValue, Value,
    trace::{Event, SpanContext, SpanKind, Status, TraceFlags},
};
use opentelemetry_sdk::trace::{SpanData, SpanEvents};
use serde::Serialize;
use serde_json::Value as Json;

use crate::names;

const MAX_EVENTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Turn,
    Request,
    Call,
    Check,
    Wait,
}

/// A trace id, and the id of the parent span within that trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParentContext {
    pub trace: u128,
    pub parent: Option<u64>,
}

impl ParentContext {
    /// Reads a W3C `traceparent`.
    pub(crate) fn parse(header: &str) -> Option<Self> {
        let mut parts = header.trim().split('-').skip(1);
        let mut hex = |digits| {
            let part = parts.next().filter(|part| part.len() == digits)?;
            u128::from_str_radix(part, 16).ok().filter(|id| *id != 0)
        };
        Some(Self {
            trace: hex(32)?,
            parent: Some(hex(16)? as u64),
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub kind: Kind,
    pub context: ParentContext,
    pub id: u64,
    pub name: String,
    /// Milliseconds since 1970.
    pub start: u64,
    pub end: u64,
    pub attributes: BTreeMap<&'static str, Value>,
    /// A sub-agent's request is in its parent's journal too. One of the two is exported as a span, and the other is
    /// counted in the metrics.
    pub exported: bool,
    pub counted: bool,
    events: SpanEvents,
    error_message: String,
}

impl Span {
    /// Spans with equal keys have equal ids, in any process.
    pub(crate) fn new(
        kind: Kind,
        context: ParentContext,
        key: &str,
        name: String,
        start: u64,
    ) -> Self {
        Self {
            kind,
            context,
            id: span_id(key),
            name,
            start,
            end: start,
            attributes: BTreeMap::new(),
            exported: true,
            counted: true,
            events: SpanEvents::default(),
            error_message: String::new(),
        }
    }

    /// Sets an attribute, unless the value is `None`.
    pub(crate) fn set(&mut self, name: &'static str, value: impl Serialize) -> &mut Self {
        let value = match serde_json::to_value(value).unwrap_or_default() {
            Json::String(text) => Some(text.into()),
            Json::Number(number) => number
                .as_i64()
                .map(Value::I64)
                .or(number.as_f64().map(Value::F64)),
            Json::Array(items) => Some(Value::Array(Array::String(
                items
                    .iter()
                    .filter_map(Json::as_str)
                    .map(|it| it.to_owned().into())
                    .collect(),
            ))),
            Json::Null => None,
            other => Some(other.to_string().into()),
        };
        self.attributes.extend(value.map(|value| (name, value)));
        self
    }

    /// Marks the span as failed. The message counts as content, so callers pass one only if content is on.
    pub(crate) fn fail(&mut self, class: impl Serialize, message: Option<impl Display>) {
        self.set(names::ERROR, class);
        self.error_message = message
            .map(|message| shorten(&message.to_string(), 1000).into())
            .unwrap_or_default();
    }

    pub(crate) fn event(&mut self, at: u64, name: &'static str) {
        if self.events.len() < MAX_EVENTS {
            self.events
                .events
                .push(Event::new(name, time(at), Vec::new(), 0));
        }
    }

    /// The context for this span's children.
    pub(crate) fn child_context(&self) -> ParentContext {
        ParentContext {
            parent: Some(self.id),
            ..self.context
        }
    }

    pub(crate) fn into_data(self, instrumentation_scope: InstrumentationScope) -> SpanData {
        let has_failed = self.attributes.contains_key(names::ERROR);
        let trace = self.context.trace.into();
        SpanData {
            span_context: SpanContext::new(
                trace,
                self.id.into(),
                TraceFlags::SAMPLED,
                false,
                Default::default(),
            ),
            parent_span_id: self.context.parent.unwrap_or_default().into(),
            parent_span_is_remote: false,
            span_kind: if self.kind == Kind::Request {
                SpanKind::Client
            } else {
                SpanKind::Internal
            },
            name: self.name.into(),
            start_time: time(self.start),
            end_time: time(self.end),
            attributes: self
                .attributes
                .into_iter()
                .map(|(name, value)| KeyValue::new(name, value))
                .collect(),
            dropped_attributes_count: 0,
            events: self.events,
            links: Default::default(),
            status: if has_failed {
                Status::error(self.error_message)
            } else {
                Status::Unset
            },
            instrumentation_scope,
        }
    }
}

/// 128-bit FNV-1a, which unlike the standard library's hashers is the same in every build.
pub(crate) fn trace_id(key: &str) -> u128 {
    let step = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b);
    key.bytes()
        .fold(0x6c62272e07bb014262b821756295c58d, step)
        .max(1)
}

pub(crate) fn span_id(key: &str) -> u64 {
    let hash = trace_id(key);
    (hash as u64 ^ (hash >> 64) as u64).max(1)
}

fn time(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(milliseconds)
}
