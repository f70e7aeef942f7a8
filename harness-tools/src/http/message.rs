//! Requests and responses, and what a response says about the effect.

use std::{borrow::Cow, collections::BTreeMap};

use harness_core::{
    CallError, Output, ToolError, Value,
    model::Image,
    tool::{Effect, Failure},
};
use reqwest::{StatusCode, Url, header::HeaderMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// An HTTP method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(description = "")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Method {
    #[default]
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
}

/// One request. These are also the arguments of the tool.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
#[must_use]
pub struct Request {
    /// The whole URL.
    pub url: String,
    /// GET unless given.
    #[serde(default)]
    pub method: Method,
    /// Extra headers.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub body: Value,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: Method, url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            method,
            ..Self::default()
        }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Value>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    /// Frameworks let a header or `?_method=` turn a GET into any other method, so that is no read.
    pub(super) fn is_read(&self) -> bool {
        let overrides = |url: Url| {
            url.query_pairs()
                .any(|(key, _)| matches!(key.trim().get(1..), Some("method")))
        };
        matches!(self.method, Method::Get | Method::Head)
            && !self
                .headers
                .keys()
                .any(|name| name.to_lowercase().contains("method"))
            && !Url::parse(&self.url).is_ok_and(overrides)
    }

    pub(super) fn verb(&self) -> reqwest::Method {
        match self.method {
            Method::Get => reqwest::Method::GET,
            Method::Head => reqwest::Method::HEAD,
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
            Method::Patch => reqwest::Method::PATCH,
            Method::Delete => reqwest::Method::DELETE,
        }
    }

    pub(super) fn body_text(&self) -> Option<Cow<'_, str>> {
        match &self.body {
            Value::Null => None,
            Value::String(text) => Some(text.into()),
            json => Some(json.to_string().into()),
        }
    }
}

/// What a server answered, whatever the status.
#[derive(Clone)]
pub struct Response {
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Response {
    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// A header's first value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// Every value of a header.
    pub fn headers<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.headers
            .get_all(name)
            .into_iter()
            .filter_map(|value| std::str::from_utf8(value.as_bytes()).ok())
    }

    /// The body as text, in the character set that the server named or else UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        let kind = self
            .header("content-type")
            .unwrap_or_default()
            .to_lowercase();
        let label = kind
            .split(';')
            .find_map(|part| part.trim().strip_prefix("charset="));
        let encoding = label
            .and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
        encoding.unwrap_or(encoding_rs::UTF_8).decode(&self.body).0
    }

    /// The body of a successful response, as JSON.
    ///
    /// Any other response is an error that says whether the request may have taken effect, so a tool can use `?`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        self.output()?;
        let not_json = |error| {
            ToolError::maybe_done(format!("{} did not answer with JSON: {error}", self.url))
        };
        Ok(serde_json::from_str(&self.text()).map_err(not_json)?)
    }

    pub(super) fn redirect(&self) -> Option<Url> {
        self.url
            .join(
                self.header("location")
                    .filter(|_| matches!(self.status(), 301..=303 | 307 | 308))?,
            )
            .ok()
    }

    /// The response as a tool's result. A status of failure is an error that says whether anything may have changed.
    pub(crate) fn output(&self) -> Result<Output, ToolError> {
        const USEFUL: [&str; 7] = [
            "content-type",
            "content-range",
            "location",
            "link",
            "etag",
            "retry-after",
            "allow",
        ];
        let mut output = Output::text(format!("{}\n", self.status));
        for (name, value) in &self.headers {
            if USEFUL.contains(&name.as_str()) || name.as_str().contains("total") {
                output.text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
            }
        }
        let kind = self
            .header("content-type")
            .and_then(|kind| kind.split(';').next())
            .unwrap_or_default()
            .trim();
        if matches!(
            kind,
            "image/png" | "image/jpeg" | "image/gif" | "image/webp"
        ) && !self.body.is_empty()
        {
            output.images.push(Image::new(kind, &self.body));
        } else {
            match self.text() {
                text if text.contains('\0') => {
                    output.text += &format!("\n[{} bytes, not text]", self.body.len())
                }
                text => output.text += &format!("\n{text}"),
            }
        }
        let (failure, effect) = match self.status() {
            307 | 308 => (Failure::Other, Effect::None),
            status if status < 400 => return Ok(output),
            401 | 403 => (Failure::Denied, Effect::None),
            404 | 410 => (Failure::MissingContext, Effect::None),
            408 | 429 => (Failure::Transient, Effect::None),
            400..500 => (Failure::Other, Effect::None),
            502..=504 => (Failure::Transient, Effect::Possible),
            _ => (Failure::Other, Effect::Possible),
        };
        Err(ToolError::new(failure, effect, output.text))
    }
}

/// The query, the headers' values and the body are left out, since any of them can hold a key.
impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let headers: Vec<_> = self.headers.keys().collect();
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("url", &without_query(&self.url))
            .field("headers", &headers)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Response {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Response")
            .field("url", &without_query(self.url()))
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

fn without_query(url: &str) -> Option<String> {
    Url::parse(url)
        .ok()
        .map(|url| url.origin().ascii_serialization() + url.path())
}
