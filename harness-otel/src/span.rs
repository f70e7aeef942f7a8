//! A span, and its form in OTLP/JSON.

use std::{collections::BTreeMap, fmt::Display};

use harness_core::text::shorten;
use serde::Serialize;
use serde_json::{Value, json};

use crate::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Turn,
    Request,
    Call,
    Check,
    Wait,
}

/// A trace, and the span in it that others go under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub trace: u128,
    pub parent: Option<u64>,
}

impl Place {
    /// Reads a W3C `traceparent`.
    pub(crate) fn parse(header: &str) -> Option<Self> {
        let mut parts = header.trim().split('-').skip(1);
        let mut hex = |digits| {
            let part = parts.next().filter(|part| part.len() == digits)?;
            u128::from_str_radix(part, 16).ok().filter(|id| *id != 0)
        };
        Some(Self { trace: hex(32)?, parent: Some(hex(16)? as u64) })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub kind: Kind,
    pub place: Place,
    pub id: u64,
    pub name: String,
    /// Milliseconds since 1970.
    pub start: u64,
    pub end: u64,
    pub attributes: BTreeMap<&'static str, Value>,
    /// A sub-agent's request is in its parent's journal too. One of the two is shown, and the other counted.
    pub shown: bool,
    pub counted: bool,
    events: Vec<(u64, &'static str)>,
    problem: String,
}

impl Span {
    /// Spans with equal keys have equal ids, in any process.
    pub(crate) fn new(kind: Kind, place: Place, key: &str, name: String, start: u64) -> Self {
        let (attributes, events, problem) = Default::default();
        let id = span_id(key);
        Self { kind, place, id, name, start, end: start, attributes, shown: true, counted: true, events, problem }
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Serialize) -> &mut Self {
        self.attributes.extend(serde_json::to_value(value).ok().filter(|value| !value.is_null()).map(|v| (name, v)));
        self
    }

    /// Marks it as failed. The message is content.
    pub(crate) fn fail(&mut self, class: impl Serialize, message: Option<impl Display>) {
        self.set(names::ERROR, class);
        self.problem = message.map(|message| shorten(&message.to_string(), 1000).into()).unwrap_or_default();
    }

    pub(crate) fn event(&mut self, at: u64, name: &'static str) {
        if self.events.len() < 128 {
            self.events.push((at, name));
        }
    }

    /// Where its children go.
    pub(crate) fn inside(&self) -> Place {
        Place { parent: Some(self.id), ..self.place }
    }

    pub(crate) fn to_json(&self) -> Value {
        const INTERNAL: u8 = 1;
        const CLIENT: u8 = 3;
        const ERROR: u8 = 2;
        let events = self.events.iter().map(|(at, name)| json!({"timeUnixNano": nanos(*at), "name": name}));
        let failed = self.attributes.contains_key(names::ERROR);
        json!({
            "traceId": format!("{:032x}", self.place.trace),
            "spanId": format!("{:016x}", self.id),
            "parentSpanId": self.place.parent.map(|id| format!("{id:016x}")).unwrap_or_default(),
            "name": self.name,
            "kind": if self.kind == Kind::Request { CLIENT } else { INTERNAL },
            "startTimeUnixNano": nanos(self.start),
            "endTimeUnixNano": nanos(self.end),
            "attributes": attributes(self.attributes.iter().map(|(name, value)| (*name, value))),
            "events": events.collect::<Value>(),
            "status": if failed { json!({"code": ERROR, "message": self.problem}) } else { json!({}) },
        })
    }
}

/// 128-bit FNV-1a, which unlike the standard library's hashers is the same in every build.
pub(crate) fn trace_id(key: &str) -> u128 {
    let step = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b);
    key.bytes().fold(0x6c62272e07bb014262b821756295c58d, step).max(1)
}

pub(crate) fn span_id(key: &str) -> u64 {
    let hash = trace_id(key);
    (hash as u64 ^ (hash >> 64) as u64).max(1)
}

/// 64-bit numbers are strings in OTLP/JSON.
pub(crate) fn nanos(milliseconds: u64) -> String {
    milliseconds.saturating_mul(1_000_000).to_string()
}

pub(crate) fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Value {
    pairs.into_iter().map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::String(text) => json!({"stringValue": text}),
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(number) => json!({"doubleValue": number}),
        Value::Array(items) => json!({"arrayValue": {"values": items.iter().map(any_value).collect::<Value>()}}),
        other => json!({"stringValue": other.to_string()}),
    }
}
