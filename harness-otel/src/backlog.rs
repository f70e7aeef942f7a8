//! What waits to be sent. It is bounded, so a receiver that is slow or away costs spans and never memory.

use std::{
    collections::VecDeque,
    sync::{Mutex, mpsc},
};

use harness_core::{Error, Result, family::lock};

use crate::{config::Config, metrics::Metrics, span::Span};

const MOST_BYTES: usize = 32 << 20;
/// Well under the request size that receivers take.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) enum Order {
    /// A whole batch is ready.
    Send,
    Flush(mpsc::Sender<()>),
    Close,
}

pub(crate) struct Outbox {
    pub config: Config,
    pub metrics: Mutex<Metrics>,
    queue: Mutex<Queue>,
    orders: mpsc::Sender<Order>,
}

#[derive(Default)]
struct Queue {
    spans: VecDeque<String>,
    bytes: usize,
    /// Whether the exporter has been told of a whole batch and has yet to take one.
    called: bool,
    /// Whether a flush has been tried since the last span came.
    flushed: bool,
    lost: usize,
    problem: Option<String>,
}

impl Outbox {
    pub(crate) fn new(config: Config, orders: mpsc::Sender<Order>) -> Self {
        Self { config, metrics: Mutex::new(Metrics::new()), queue: Mutex::default(), orders }
    }

    pub(crate) fn put(&self, span: &Span) {
        let config = &self.config;
        lock(&self.queue).flushed = false;
        if span.counted && config.metrics.is_some() {
            lock(&self.metrics).count(span);
        }
        let sampled = ((span.place.trace % 1_000_003) as f64) < config.sample * 1_000_003.0;
        if !span.shown || !sampled || config.traces.is_none() {
            return;
        }
        let (json, mut queue) = (span.to_json().to_string(), lock(&self.queue));
        if queue.spans.len() >= config.queue || queue.bytes + json.len() > MOST_BYTES {
            drop(queue);
            return self.lose(1, "the queue is full".into());
        }
        queue.bytes += json.len();
        queue.spans.push_back(json);
        if !queue.called && (queue.spans.len() >= config.batch || queue.bytes >= BATCH_BYTES) {
            queue.called = self.orders.send(Order::Send).is_ok();
        }
    }

    pub(crate) fn waiting(&self) -> usize {
        lock(&self.queue).spans.len()
    }

    pub(crate) fn batch(&self) -> Vec<String> {
        let (mut queue, mut batch, mut bytes) = (lock(&self.queue), Vec::new(), 0);
        while batch.len() < self.config.batch && bytes < BATCH_BYTES {
            let Some(span) = queue.spans.pop_front() else { break };
            bytes += span.len();
            batch.push(span);
        }
        queue.bytes -= bytes;
        queue.called = false;
        batch
    }

    /// Counts spans as lost. Only the first reason since the last flush is kept and logged.
    pub(crate) fn lose(&self, spans: usize, why: String) {
        let mut queue = lock(&self.queue);
        queue.lost += spans;
        if queue.problem.is_none() {
            tracing::warn!(why, "telemetry was lost");
            queue.problem = Some(why);
        }
    }

    pub(crate) fn flush(&self) -> Result<()> {
        lock(&self.queue).flushed = true;
        let (done, sent) = mpsc::channel();
        let _ = self.orders.send(Order::Flush(done));
        if sent.recv_timeout(self.config.timeout).is_err() {
            self.lose(0, format!("the receiver took more than {:?}", self.config.timeout));
        }
        let mut queue = lock(&self.queue);
        let lost = match std::mem::take(&mut queue.lost) {
            0 => "telemetry was".into(),
            1 => "1 span was".into(),
            spans => format!("{spans} spans were"),
        };
        queue.problem.take().map_or(Ok(()), |why| Err(Error::Environment(format!("{lost} not exported: {why}"))))
    }

    pub(crate) fn close(&self) {
        if !lock(&self.queue).flushed {
            let _ = self.flush();
        }
        let _ = self.orders.send(Order::Close);
    }
}
