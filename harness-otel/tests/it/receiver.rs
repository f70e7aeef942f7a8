//! A stand-in for a receiver, which keeps what it is sent.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use harness_otel::{Otel, OtelSettings};
use serde_json::Value;

#[derive(Clone, Default)]
pub struct Receiver {
    pub url: String,
    /// Each request's head and body.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    /// The next statuses and bodies. After these it accepts everything.
    replies: Arc<Mutex<VecDeque<(u16, &'static str)>>>,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            ..Self::default()
        };
        let Self {
            requests, replies, ..
        } = receiver.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let mut head = String::new();
                while reader.read_line(&mut head).unwrap() > 2 {}
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let body = serde_json::from_reader(reader.take(length.unwrap())).unwrap();
                requests.lock().unwrap().push((head, body));
                let (status, body) = replies.lock().unwrap().pop_front().unwrap_or((200, "{}"));
                write!(
                    stream,
                    "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
            }
        });
        receiver
    }

    pub fn reply(&self, replies: impl IntoIterator<Item = (u16, &'static str)>) {
        self.replies.lock().unwrap().extend(replies);
    }

    pub fn otel(&self, variables: &[(&str, &str)]) -> Otel {
        otel(
            None,
            &[variables, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)]].concat(),
        )
        .unwrap()
    }

    pub fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }

    fn items(&self, pointer: &str) -> Vec<Value> {
        self.requests()
            .iter()
            .filter_map(|(_, body)| body.pointer(pointer)?.as_array().cloned())
            .flatten()
            .collect()
    }

    pub fn spans(&self) -> Vec<Value> {
        self.items("/resourceSpans/0/scopeSpans/0/spans")
    }

    pub fn span(&self, name: &str) -> Value {
        self.spans()
            .into_iter()
            .find(|span| span["name"] == name)
            .expect(name)
    }

    /// The points of the latest report of a histogram.
    pub fn points(&self, name: &str) -> Vec<Value> {
        let metrics = self.items("/resourceMetrics/0/scopeMetrics/0/metrics");
        let metric = metrics
            .iter()
            .rfind(|metric| metric["name"] == name)
            .expect(name);
        metric["histogram"]["dataPoints"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Every span, indented under its parent. None may be an orphan, come twice or outlast its parent.
    pub fn tree(&self) -> String {
        fn walk(spans: &[Value], parent: &Value, depth: usize, lines: &mut Vec<String>) {
            let time =
                |span: &Value, key: &str| span[key].as_str().unwrap().parse::<u64>().unwrap();
            let is_child = |span: &&Value| match parent {
                Value::Null => span["parentSpanId"] == "",
                _ => {
                    span["parentSpanId"] == parent["spanId"] && span["traceId"] == parent["traceId"]
                }
            };
            for span in spans.iter().filter(is_child) {
                // Each run reads the clock for itself, to the millisecond.
                let [start, end] = ["startTimeUnixNano", "endTimeUnixNano"];
                let slack = 1_000_000_000;
                assert!(depth == 0 || time(span, start) + slack >= time(parent, start));
                assert!(depth == 0 || time(span, end) <= time(parent, end) + slack);
                let error = attribute(span, "error.type")
                    .as_str()
                    .map(|error| format!(" !{error}"));
                let name = span["name"].as_str().unwrap();
                lines.push(format!(
                    "{}{name}{}\n",
                    "  ".repeat(depth),
                    error.unwrap_or_default()
                ));
                walk(spans, span, depth + 1, lines);
            }
        }
        let spans = self.spans();
        let mut lines = Vec::new();
        walk(&spans, &Value::Null, 0, &mut lines);
        let ids: std::collections::HashSet<_> = spans
            .iter()
            .map(|span| (&span["traceId"], &span["spanId"]))
            .collect();
        assert_eq!(
            (lines.len(), ids.len()),
            (spans.len(), spans.len()),
            "{spans:#?}"
        );
        lines.concat()
    }
}

pub fn otel(endpoint: Option<&str>, variables: &[(&str, &str)]) -> harness_core::Result<Otel> {
    let mut settings = OtelSettings::default();
    settings.endpoint = endpoint.map(String::from);
    settings.build_with(|name| {
        variables
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, it)| (*it).into())
    })
}

/// The value of an attribute, whatever its type.
pub fn attribute(of: &Value, key: &str) -> Value {
    let found = of["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|attribute| attribute["key"] == key);
    found
        .and_then(|attribute| attribute["value"].as_object()?.values().next().cloned())
        .unwrap_or_default()
}
