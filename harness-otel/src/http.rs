//! The HTTP client that `opentelemetry-otlp` sends through.
//!
//! The exporter adds the environment's headers whatever the address, and hides the cause of a failure. So this client
//! takes only the body from it, and keeps the reason why the last attempt failed.

use std::{io::Read, sync::OnceLock, time::Duration};

use harness_core::{
    Value, async_trait,
    document::is_loopback,
    error::causes,
    text::{printable, shorten},
};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use reqwest::{
    StatusCode, Url,
    blocking::Client,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap},
    redirect,
};

const MAX_REPLY_BYTES: u64 = 64 << 10;

/// Where one signal, traces or metrics, is sent.
#[derive(derive_more::Debug)]
// The address and headers can hold a key.
#[debug("Endpoint")]
pub(crate) struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// Whether the address was given for this signal alone.
    pub explicit: bool,
    pub timeout: Duration,
    /// Built by the exporter's thread, because a blocking client cannot be built inside an async runtime.
    pub client: OnceLock<reqwest::Result<Client>>,
    /// What went wrong with the last attempt.
    pub failure: Mutex<Option<Failure>>,
}

pub(crate) struct Failure {
    pub why: String,
    pub is_not_found: bool,
    /// How many spans were rejected, if the receiver accepted the others.
    pub rejected: Option<usize>,
}

impl Endpoint {
    fn build_client(&self) -> reqwest::Result<Client> {
        let mut client = Client::builder()
            .user_agent(concat!("harness-otel/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers.clone())
            .redirect(redirect::Policy::none())
            // Receivers close idle connections at about the interval between exports.
            .pool_max_idle_per_host(0)
            .timeout(self.timeout);
        if is_loopback(self.url.host_str()) {
            client = client.no_proxy();
        }
        if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        client.build()
    }

    fn post(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self
            .client
            .get_or_init(|| self.build_client())
            .as_ref()
            .map_err(ToString::to_string)?;
        let mut post = client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json");
        if let Some(encoding) = request.headers().get(CONTENT_ENCODING) {
            post = post.header(CONTENT_ENCODING, encoding);
        }
        let reply = post
            .body(request.into_body())
            .send()
            .map_err(reqwest::Error::without_url)?;
        let status = reply.status();
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = status;
        *response.headers_mut() = reply.headers().clone();

        let body: Value =
            serde_json::from_reader(std::io::BufReader::new(reply.take(MAX_REPLY_BYTES)))
                .unwrap_or_default();
        let partial = &body["partialSuccess"];
        // OTLP/JSON writes a 64-bit number with or without quotes.
        let rejected = partial["rejectedSpans"]
            .to_string()
            .trim_matches('"')
            .parse()
            .ok();
        if !status.is_success() {
            self.fail(
                &format!("HTTP {status}"),
                status == StatusCode::NOT_FOUND,
                None,
            );
        } else if let Some(1..) = rejected {
            self.fail(
                partial["errorMessage"]
                    .as_str()
                    .unwrap_or("it rejected them"),
                false,
                rejected,
            );
        }
        Ok(response)
    }

    fn fail(&self, why: &str, is_not_found: bool, rejected: Option<usize>) {
        let why = format!(
            "{}{}: {}",
            self.url.origin().ascii_serialization(),
            self.url.path(),
            printable(&shorten(why, 300))
        );
        *self.failure.lock() = Some(Failure {
            why,
            is_not_found,
            rejected,
        });
    }
}

#[async_trait]
impl HttpClient for Endpoint {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        self.failure.lock().take();
        self.post(request).inspect_err(|error| {
            self.fail(
                &causes(&**error).last().unwrap_or(&**error).to_string(),
                false,
                None,
            )
        })
    }
}
