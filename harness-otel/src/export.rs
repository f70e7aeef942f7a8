//! The thread that posts to the receiver. It has its own runtime, so it outlives the application's.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::{Duration, Instant},
};

use harness_core::{
    Error, Result,
    family::{causes, is_loopback, lock},
    text::{printable, shorten},
};
use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use serde_json::{Value, json};

use crate::{
    config::{Config, Target},
    outbox::{Order, Outbox},
};

const ATTEMPTS: u32 = 3;
const MOST_REPLY_BYTES: usize = 64 * 1024;

pub(crate) fn start(config: Config) -> Result<Arc<Outbox>> {
    let (orders, inbox) = mpsc::channel();
    let outbox = Arc::new(Outbox::new(config, orders));
    let shared = outbox.clone();
    let serve = move || {
        if let Err(error) = serve(&shared, &inbox) {
            shared.lose(0, format!("the exporter could not start: {error}"));
        }
    };
    let thread = std::thread::Builder::new().name("harness-otel".into()).spawn(serve);
    thread.map(|_| outbox).map_err(|error| Error::Environment(format!("the exporter could not start: {error}")))
}

fn serve(outbox: &Outbox, inbox: &Receiver<Order>) -> Result<(), Box<dyn std::error::Error>> {
    let (config, runtime) = (&outbox.config, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let link = |target| Link::new(target, config);
    let (traces, mut metrics) =
        (config.traces.as_ref().map(link).transpose()?, config.metrics.as_ref().map(link).transpose()?);
    let mut reported = Instant::now();
    loop {
        let order = inbox.recv_timeout(config.delay.min(config.interval)).unwrap_or(Order::Send);
        if let Order::Close = order {
            return Ok(());
        }
        if let Some(link) = &traces {
            runtime.block_on(link.send_spans(outbox));
        }
        let flushing = matches!(order, Order::Flush(_)) && lock(&outbox.metrics).has_changed();
        if let Some(link) = metrics.as_ref().filter(|_| flushing || reported.elapsed() >= config.interval) {
            reported = Instant::now();
            let report = lock(&outbox.metrics).report(config.delta);
            match report.map(|report| runtime.block_on(link.post("Metrics", &report))) {
                // Jaeger, for one, takes only traces.
                Some(Err((Some(StatusCode::NOT_FOUND), _))) if !link.target.explicit => metrics = None,
                Some(Err((_, why))) => outbox.lose(0, why),
                _ => {}
            }
        }
        if let Order::Flush(done) = order {
            let _ = done.send(());
        }
    }
}

struct Link<'a> {
    client: Client,
    target: &'a Target,
    config: &'a Config,
}

impl<'a> Link<'a> {
    fn new(target: &'a Target, config: &'a Config) -> reqwest::Result<Self> {
        let mut client = Client::builder()
            .user_agent(concat!("harness-otel/", env!("CARGO_PKG_VERSION")))
            .default_headers(target.headers.clone())
            .redirect(redirect::Policy::none())
            // The runtime sleeps between exports, and would not notice that a kept connection was closed.
            .pool_max_idle_per_host(0)
            .timeout(config.timeout);
        if is_loopback(target.url.host_str()) {
            client = client.no_proxy();
        }
        if target.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build()?, target, config })
    }

    /// Sends those that wait now. Later ones do not keep a flush from ending.
    async fn send_spans(&self, outbox: &Outbox) {
        let mut left = outbox.waiting();
        while left > 0 {
            let batch = outbox.batch();
            left = left.saturating_sub(batch.len().max(1));
            match self.post("Spans", &format!("[{}]", batch.join(","))).await {
                Ok(reply) => {
                    let partly = &reply["partialSuccess"];
                    let rejected = &partly["rejectedSpans"];
                    if let Some(spans @ 1..) = rejected.as_u64().or_else(|| rejected.as_str()?.parse().ok()) {
                        let why = self.problem(partly["errorMessage"].as_str().unwrap_or("it rejected them"));
                        outbox.lose(batch.len().min(spans as usize), why);
                    }
                }
                Err((_, why)) => outbox.lose(batch.len(), why),
            }
        }
    }

    /// Posts a JSON list of `Spans` or `Metrics`, and tries again when OTLP says that it may help.
    async fn post(&self, signal: &str, items: &str) -> Result<Value, (Option<StatusCode>, String)> {
        let scope = json!({"name": "harness", "version": env!("CARGO_PKG_VERSION")});
        let (resource, list) = (&self.config.resource, signal.to_lowercase());
        let body = format!(
            r#"{{"resource{signal}":[{{"resource":{resource},"scope{signal}":[{{"scope":{scope},"{list}":{items}}}]}}]}}"#
        );
        let (began, mut attempt) = (Instant::now(), 0);
        loop {
            attempt += 1;
            let request = self.client.post(self.target.url.clone()).header(CONTENT_TYPE, "application/json");
            let (status, asked, why) = match request.body(body.clone()).send().await {
                Ok(response) if response.status().is_success() => return Ok(read(response).await),
                Ok(response) => {
                    let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                    (Some(response.status()), asked, format!("HTTP {}", response.status()))
                }
                Err(error) => {
                    (None, None, causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default())
                }
            };
            let pause = asked.map_or(Duration::from_millis(100 * u64::from(attempt * attempt)), Duration::from_secs);
            let may_pass = status.is_none_or(|status| matches!(status.as_u16(), 429 | 502..=504));
            if !may_pass || attempt == ATTEMPTS || began.elapsed().saturating_add(pause) >= self.config.timeout {
                return Err((status, self.problem(&why)));
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn problem(&self, why: &str) -> String {
        let url = &self.target.url;
        format!("{}{}: {}", url.origin().ascii_serialization(), url.path(), printable(&shorten(why, 300)))
    }
}

async fn read(mut response: Response) -> Value {
    let mut body = Vec::new();
    while body.len() < MOST_REPLY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).unwrap_or_default()
}
