//! Settings, filled in from OpenTelemetry's environment variables.

use std::{str::FromStr, sync::Arc, time::Duration};

use harness_core::{Error, Result, RunId};
use opentelemetry::KeyValue;
use opentelemetry_sdk::{Resource, metrics::Temporality};
use percent_encoding::percent_decode_str;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use crate::{OtelSettings, http::Endpoint};

pub(crate) struct Config {
    pub traces: Option<Arc<Endpoint>>,
    pub metrics: Option<Arc<Endpoint>>,
    pub resource: Resource,
    pub content: bool,
    /// The share of traces that are sent.
    pub sample: f64,
    pub temporality: Temporality,
    pub queue: usize,
    pub batch: usize,
    pub timeout: Duration,
    /// The longest that a span waits.
    pub delay: Duration,
    /// The time between reports of metrics.
    pub interval: Duration,
}

impl Config {
    pub(crate) fn new(
        settings: &OtelSettings,
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let env = Variables(variables);
        let mut resource = vec![
            KeyValue::new("service.name", "harness"),
            KeyValue::new("service.instance.id", RunId::random().to_string()),
        ];
        resource.extend(
            env.pairs("OTEL_RESOURCE_ATTRIBUTES")?
                .into_iter()
                .map(|(key, value)| KeyValue::new(key, value)),
        );
        let service = settings
            .service
            .clone()
            .or_else(|| env.text("OTEL_SERVICE_NAME"));
        resource.extend(service.map(|service| KeyValue::new("service.name", service)));

        let capture = env.lowercase("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let time = |name, default| {
            env.count(name, default)
                .map(|ms| Duration::from_millis(ms as u64))
        };
        let timeout = time("OTEL_EXPORTER_OTLP_TIMEOUT", 10_000)?;
        Ok(Self {
            traces: env.endpoint("TRACES", settings, timeout)?,
            metrics: env.endpoint("METRICS", settings, timeout)?,
            resource: Resource::builder_empty().with_attributes(resource).build(),
            content: settings
                .content
                .unwrap_or(matches!(&*capture, "true" | "span_only" | "span_and_event")),
            sample: env.sample()?,
            temporality: match &*env.lowercase("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")
            {
                "delta" | "lowmemory" => Temporality::Delta,
                _ => Temporality::Cumulative,
            },
            queue: env.count("OTEL_BSP_MAX_QUEUE_SIZE", 16_384)?,
            batch: env.count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)?,
            timeout,
            delay: time("OTEL_BSP_SCHEDULE_DELAY", 5000)?,
            interval: time("OTEL_METRIC_EXPORT_INTERVAL", 60_000)?,
        })
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.0(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    }

    fn lowercase(&self, name: &str) -> String {
        self.text(name).unwrap_or_default().to_lowercase()
    }

    fn number<T: FromStr>(
        &self,
        name: &str,
        default: T,
        is_valid: fn(&T) -> bool,
        wanted: &str,
    ) -> Result<T> {
        let Some(text) = self.text(name) else {
            return Ok(default);
        };
        text.parse()
            .ok()
            .filter(is_valid)
            .ok_or_else(|| invalid(name, &format!("{text:?} is not {wanted}")))
    }

    fn count(&self, name: &str, default: u32) -> Result<usize> {
        self.number(name, default, |count| *count > 0, "a whole number above 0")
            .map(|count| count as usize)
    }

    /// An error does not quote the value, which may be a key.
    fn pairs(&self, name: &str) -> Result<Vec<(String, String)>> {
        let decoded = |text: &str| {
            percent_decode_str(text.trim())
                .decode_utf8_lossy()
                .into_owned()
        };
        let pair = |item: &str| {
            item.split_once('=')
                .map(|(key, value)| (decoded(key), decoded(value)))
        };
        let text = self.text(name).unwrap_or_default();
        let pairs: Option<_> = text
            .split(',')
            .filter(|item| !item.trim().is_empty())
            .map(pair)
            .collect();
        pairs.ok_or_else(|| invalid(name, "write it as key=value,key=value"))
    }

    fn sample(&self) -> Result<f64> {
        match self
            .lowercase("OTEL_TRACES_SAMPLER")
            .trim_start_matches("parentbased_")
        {
            "" | "always_on" => Ok(1.0),
            "always_off" => Ok(0.0),
            "traceidratio" => self.number(
                "OTEL_TRACES_SAMPLER_ARG",
                1.0,
                |share| (0.0..=1.0).contains(share),
                "between 0 and 1",
            ),
            _ => Err(invalid(
                "OTEL_TRACES_SAMPLER",
                "use always_on, always_off or traceidratio",
            )),
        }
    }

    fn endpoint(
        &self,
        signal: &str,
        settings: &OtelSettings,
        timeout: Duration,
    ) -> Result<Option<Arc<Endpoint>>> {
        let exporters = self.lowercase(&format!("OTEL_{signal}_EXPORTER"));
        let wanted = exporters.is_empty()
            || exporters
                .split(',')
                .any(|exporter| exporter.trim() == "otlp");
        if !wanted || self.lowercase("OTEL_SDK_DISABLED") == "true" {
            return Ok(None);
        }
        let names = |what| {
            [
                format!("OTEL_EXPORTER_OTLP_{signal}_{what}"),
                format!("OTEL_EXPORTER_OTLP_{what}"),
            ]
        };
        let first = |what| {
            names(what)
                .into_iter()
                .find_map(|name| Some((self.text(&name)?, name)))
        };
        let joined = |mut url: Url| {
            let base = url
                .path()
                .trim_end_matches('/')
                .trim_end_matches("/v1/traces");
            url.set_path(&format!("{base}/v1/{}", signal.to_lowercase()));
            url
        };
        let from_env =
            first("ENDPOINT").map(|(url, name)| (parse_url(&name, &url), name.contains(signal)));
        let (url, explicit, is_other_host) = match (&settings.endpoint, from_env) {
            (Some(own), other) => {
                let own = joined(parse_url("endpoint", own)?);
                let is_other_host = other.is_some_and(|(other, _)| {
                    other.map_or(true, |url| url.origin() != own.origin())
                });
                (own, false, is_other_host)
            }
            (None, _)
                if let Some((_, name)) =
                    first("PROTOCOL").filter(|(protocol, _)| protocol == "grpc") =>
            {
                return Err(invalid(
                    &name,
                    "gRPC is not supported; use http/json and the receiver's HTTP port, 4318",
                ));
            }
            (None, Some((url, true))) => (url?, true, false),
            (None, Some((url, false))) => (joined(url?), false, false),
            // If only traces have an address, metrics are not sent.
            (None, None) if self.text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some() => {
                return Ok(None);
            }
            (None, None) => (
                joined(parse_url("endpoint", "http://localhost:4318")?),
                false,
                false,
            ),
        };
        let mut headers = HeaderMap::new();
        // A key that the environment holds for its own receiver must not go to another.
        for name in names("HEADERS").iter().rev().filter(|_| !is_other_host) {
            for (key, value) in self.pairs(name)? {
                let header = HeaderName::try_from(key)
                    .ok()
                    .zip(HeaderValue::try_from(value).ok());
                let (key, mut value) =
                    header.ok_or_else(|| invalid(name, "it has a character that no header can"))?;
                value.set_sensitive(true);
                headers.insert(key, value);
            }
        }
        Ok(Some(Arc::new(Endpoint {
            url,
            headers,
            explicit,
            timeout,
            client: Default::default(),
            failure: Default::default(),
        })))
    }
}

fn parse_url(name: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| invalid(name, "give an address like http://localhost:4318"))
}

fn invalid(name: &str, problem: &str) -> Error {
    Error::Invalid(format!("{name}: {problem}"))
}
