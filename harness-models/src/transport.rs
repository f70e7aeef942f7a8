//! One HTTP exchange: a body goes out, and events come back.

use std::{convert::Infallible, error::Error, io, ops::ControlFlow, pin::pin, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use harness_core::{
    document::is_loopback,
    error::causes,
    model::{ModelError, ModelErrorKind},
};
use parking_lot::Mutex;
use reqwest::{
    Body, Response, Url,
    header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, SERVER},
    redirect, retry,
};
use sse_stream::SseByteStream;
use tokio::time::timeout;

use crate::{
    failure::{self, broken},
    settings::ModelSettings,
};

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;
/// How long to wait for a finished stream to close, so that its connection can be used again.
const LINGER: Duration = Duration::from_millis(50);
/// How long a connection without TLS is kept unused. Local servers close theirs after 5 seconds.
const PLAIN_HTTP_IDLE: Duration = Duration::from_secs(2);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Transport {
    http: reqwest::Client,
    url: Url,
    idle: Duration,
    /// Whether connections are reused. A request that races the server closing its connection is charged in full, so
    /// over plain HTTP, where a new connection is cheap, they are not reused until the server has answered once.
    keeps_alive: Mutex<Option<bool>>,
}

impl Transport {
    pub(crate) fn new(
        url: Url,
        headers: HeaderMap,
        settings: &ModelSettings,
    ) -> Result<Self, ModelError> {
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(
                settings
                    .connect_timeout
                    .map_or(CONNECT_TIMEOUT, |span| span.0),
            );
        if url.scheme() == "http" {
            http = http.pool_idle_timeout(PLAIN_HTTP_IDLE);
        }
        if is_loopback(url.host_str()) {
            http = http.no_proxy();
            // Loading the system's certificates is most of the time that a client takes to start.
            if url.scheme() == "http" {
                http = http.tls_certs_only([]);
            }
        }
        let http = http
            .build()
            .map_err(|error| ModelError::new(ModelErrorKind::BadRequest, cause(&error)))?;
        let idle = settings.idle_timeout.map_or(IDLE_TIMEOUT, |span| span.0);
        Ok(Self {
            keeps_alive: Mutex::new((url.scheme() == "https").then_some(true)),
            http,
            url,
            idle,
        })
    }

    /// Posts `body` and hands each event's data to `take`, until it breaks or the stream ends.
    pub(crate) async fn exchange(
        &self,
        body: Vec<Bytes>,
        mut take: impl FnMut(&str) -> Result<ControlFlow<()>, ModelError>,
    ) -> Result<(), ModelError> {
        let response = self.send(body).await?;
        let status = response.status();
        if status.is_redirection() {
            let advice = "the server redirects, and a key never follows a redirect; set the base URL to the final address";
            return Err(ModelError::new(
                ModelErrorKind::BadRequest,
                format!("HTTP {}: {advice}", status.as_u16()),
            ));
        }
        if !status.is_success() {
            let headers = response.headers().clone();
            let body = self
                .text(response, MAX_ERROR_BYTES)
                .await
                .unwrap_or_else(|error| error.message);
            return Err(failure::rejected(status.as_u16(), &headers, &body));
        }
        let media_type = response
            .headers()
            .get(CONTENT_TYPE)
            .map_or(&[][..], |value| value.as_bytes());
        if media_type.starts_with(b"application/json") {
            return take(&self.text(response, MAX_REPLY_BYTES).await?).map(drop);
        }
        // Some servers leave out the blank line after their last event.
        let end = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
        let mut events = pin!(SseByteStream::new(
            self.chunks(response, MAX_REPLY_BYTES).chain(end)
        ));
        while let Some(event) = events.next().await {
            let data = event
                .map_err(|error| read_error(&error))?
                .data
                .unwrap_or_default();
            if !data.trim().is_empty() && take(&data)?.is_break() {
                let _ = timeout(LINGER, events.count()).await;
                break;
            }
        }
        Ok(())
    }

    async fn send(&self, body: Vec<Bytes>) -> Result<Response, ModelError> {
        let mut request = (self.http.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, body.iter().map(Bytes::len).sum::<usize>())
            .body(Body::wrap_stream(
                stream::iter(body).map(Ok::<_, Infallible>),
            ));
        if *self.keeps_alive.lock() != Some(true) {
            request = request.header(CONNECTION, "close");
        }
        let sent = timeout(self.idle, request.send())
            .await
            .map_err(|_| broken(self.silence()))?;
        match &sent {
            // llama.cpp promises to keep a connection, and closes it after a streamed reply.
            Ok(response) => {
                self.keeps_alive.lock().get_or_insert_with(|| {
                    response
                        .headers()
                        .get(SERVER)
                        .is_none_or(|it| it != "llama.cpp")
                });
            }
            Err(error) if !error.is_connect() && self.url.scheme() == "http" => {
                *self.keeps_alive.lock() = Some(false)
            }
            Err(_) => {}
        }
        sent.map_err(|error| {
            // Once connected, the server may have had the request, and may charge for it.
            let kind = if error.is_connect() {
                ModelErrorKind::Unreachable
            } else {
                ModelErrorKind::BrokenStream
            };
            let origin = self.url.origin().ascii_serialization();
            ModelError::new(kind, format!("{origin}: {}", cause(&error.without_url())))
        })
    }

    fn chunks(&self, response: Response, limit: usize) -> impl Stream<Item = io::Result<Bytes>> {
        stream::try_unfold((response, 0), move |(mut response, size)| async move {
            let chunk = timeout(self.idle, response.chunk())
                .await
                .map_err(|_| io::Error::other(self.silence()))?;
            match chunk.map_err(|error| io::Error::other(cause(&error.without_url())))? {
                Some(chunk) if size + chunk.len() > limit => {
                    let why = format!("the reply is larger than the limit of {} MiB", limit >> 20);
                    Err(io::Error::new(io::ErrorKind::FileTooLarge, why))
                }
                chunk => Ok(chunk.map(|chunk| (chunk.clone(), (response, size + chunk.len())))),
            }
        })
    }

    async fn text(&self, response: Response, limit: usize) -> Result<String, ModelError> {
        let bytes = self
            .chunks(response, limit)
            .map_ok(Vec::from)
            .try_concat()
            .await;
        Ok(String::from_utf8_lossy(&bytes.map_err(|error| read_error(&error))?).into_owned())
    }

    fn silence(&self) -> String {
        format!("the server sent nothing for {:?}", self.idle)
    }
}

fn read_error(error: &(dyn Error + 'static)) -> ModelError {
    let is_size = causes(error)
        .filter_map(|cause| cause.downcast_ref())
        .any(|cause: &io::Error| cause.kind() == io::ErrorKind::FileTooLarge);
    if is_size {
        failure::oversized(cause(error))
    } else {
        broken(cause(error))
    }
}

/// The root cause's message. The errors that wrap it add nothing that a user can act on.
fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
