//! Sends requests, checking each hop.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use harness_core::{
    CallError, Context, Decision, Error, Result, ToolError, Value,
    document::is_loopback,
    error::causes,
    tool::{Effect, Failure},
};
use reqwest::{
    Client, ClientBuilder, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};

use super::{
    Credential, Method, Request, Response,
    hosts::{Hosts, Private, PublicOnly},
    parse_url,
};

const MAX_REDIRECTS: usize = 10;

/// An HTTP client that reaches only the hosts that it is given. It is the `http_request` tool, and cheap to clone.
///
/// ```
/// use harness_tools::http::{Credential, Http};
///
/// let http = Http::new(["api.example.com", "*.docs.example.com"])?
///     .credential(Credential::bearer("https://api.example.com/repos/acme/", "the bot's token")?)?;
/// let harness = harness_core::testing::builder().tool(http).build()?;
/// # Ok::<(), harness_core::Error>(())
/// ```
///
/// | Subject | Rule |
/// |---|---|
/// | Risk | GET and HEAD are reads. Anything else is external, and so is a GET with a method override such as `?_method=`. |
/// | Credentials | Sent only to the same scheme, host and port, at or below the path. Checked again at each redirect. |
/// | Redirects | A read follows them, each checked against the hosts and the host rules, and never from HTTPS to HTTP. The model's own headers stay with the first server. A write follows none. |
/// | TLS | The certificate must be for the host, from an authority that the system trusts. On Linux, `SSL_CERT_FILE` or `SSL_CERT_DIR` names other authorities in their place, also for models and MCP. |
/// | Writes | Carry an `Idempotency-Key`, which stays the same across retries and crashes. |
/// | Results | Status, useful headers, and the body as text or as an image. |
///
/// | What happens to a write | Its effect | Then |
/// |---|---|---|
/// | No connection, 408, 429 | none | It is retried. |
/// | Any other 4xx, 307, 308 | none | The model is told. |
/// | 5xx, a lost reply, a timeout | possible | The model is told, and the same request needs a new approval. |
///
/// Redirects are put to `Policy::judge`, so a policy that is only a closure sees the first URL alone.
///
/// [`send`](Self::send) makes a request under the same hosts and credentials, outside the gateway. In a tool of your
/// own, `response.json()?` turns a refusal or a failure into an error with the effect in the table above. Give the
/// harness `.secrets(http.secrets())` if the client is not one of its tools.
#[derive(Clone, Debug)]
#[must_use]
pub struct Http {
    pub(super) hosts: Hosts,
    pub(super) credentials: Vec<Credential>,
    pub(super) timeout: Duration,
    max_bytes: usize,
    clients: Arc<Clients>,
}

#[derive(Debug, Default)]
struct Clients {
    public: OnceLock<Client>,
    loopback: OnceLock<Client>,
    named: OnceLock<Client>,
}

/// A client for `url` that follows no redirect, and takes no proxy to this machine.
pub(crate) fn builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url.host_str()) {
        builder.no_proxy()
    } else {
        builder
    }
}

impl Http {
    /// Allows these hosts: `example.com`, `*.example.com`, `localhost:8080`, or `*` for any public one.
    ///
    /// A host with no port is allowed on the scheme's usual port. A wildcard never reaches a private address.
    pub fn new(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let hosts = Hosts::new(hosts)
            .map_err(|problem| Error::Invalid(format!("http.hosts: {problem}")))?;
        let timeout = Duration::from_secs(30);
        Ok(Self {
            hosts,
            credentials: Vec::new(),
            timeout,
            max_bytes: 8 << 20,
            clients: Arc::default(),
        })
    }

    /// Adds a credential, whose host must be allowed. Where two set the same header, the narrower scope wins.
    pub fn credential(mut self, credential: Credential) -> Result<Self> {
        let allowed = self.hosts.check(&credential.scope);
        allowed.map_err(|problem| Error::Invalid(format!("http.credentials: {problem}")))?;
        self.credentials.push(credential);
        self.credentials
            .sort_by_key(|credential| credential.scope.path().len());
        Ok(self)
    }

    /// How long a request may take, with its redirects. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The largest body that is read. The default is 8 MiB.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Sends a request from code, under the same rules. An error says whether the request may have taken effect.
    pub async fn send(&self, request: &Request) -> Result<Response, CallError> {
        Ok(self.follow(request, None).await?)
    }

    /// Only reads follow redirects: a write was approved for its own URL and no other.
    pub(super) async fn follow(
        &self,
        request: &Request,
        cx: Option<&Context>,
    ) -> Result<Response, ToolError> {
        let (mut url, mut headers) = self.prepare(request)?;
        let start = tokio::time::Instant::now();
        for _ in 0..=MAX_REDIRECTS {
            let response = self
                .hop(
                    request,
                    &url,
                    &headers,
                    self.timeout.saturating_sub(start.elapsed()),
                )
                .await?;
            let Some(next) = response.redirect().filter(|_| request.is_read()) else {
                return Ok(response);
            };
            let refuse = |why: String| {
                ToolError::denied(format!("{url} redirects to {next}, not followed: {why}"))
            };
            parse_url(next.as_str())
                .and_then(|next| self.hosts.check(&next))
                .map_err(refuse)?;
            if url.scheme() == "https" && next.scheme() != "https" {
                return Err(refuse("it is not encrypted".into()));
            }
            if !Request::new(Method::Get, next.as_str()).is_read() {
                return Err(refuse("it is not a read".into()));
            }
            if let Some(cx) = cx.filter(|_| next.host() != url.host()) {
                match cx.judge(&super::target(&next)) {
                    Decision::Deny(why) => return Err(refuse(why)),
                    Decision::Ask(_) => {
                        return Err(refuse("it needs approval, so request it yourself".into()));
                    }
                    Decision::Allow | Decision::Abstain => {}
                }
            }
            if next.origin() != url.origin() {
                let harmless =
                    |name: &HeaderName| name.as_str().starts_with("accept") || name == "range";
                headers = headers
                    .iter()
                    .filter(|(name, _)| harmless(name))
                    .map(|(n, v)| (n.clone(), v.clone()))
                    .collect();
            }
            url = next;
        }
        Err(ToolError::not_done(format!(
            "{} redirects more than {MAX_REDIRECTS} times",
            request.url
        )))
    }

    /// Checks all that can be checked before anything is sent.
    pub(crate) fn prepare(&self, request: &Request) -> Result<(Url, HeaderMap), ToolError> {
        let url = parse_url(&request.url).map_err(ToolError::invalid)?;
        self.hosts.check(&url).map_err(ToolError::denied)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let wrong =
                || ToolError::invalid(format!("the header `{name}` cannot be sent; leave it out"));
            let (name, value) = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::from_str(value).ok())
                .ok_or_else(wrong)?;
            // These choose another site or path, or change where the request ends.
            let routes = [
                "host",
                "x-original-url",
                "x-rewrite-url",
                "content-length",
                "transfer-encoding",
                "upgrade",
            ];
            if routes.contains(&name.as_str()) || headers.len() == 100 {
                return Err(wrong());
            }
            headers.insert(name, value);
        }
        let json = match &request.body {
            Value::Null => return Ok((url, headers)),
            _ if matches!(request.method, Method::Get | Method::Head) => {
                return Err(ToolError::invalid(
                    "GET and HEAD take no body; give a `method` such as POST",
                ));
            }
            // Models often write JSON inside a string.
            body => body.as_str().is_none_or(|text| {
                serde_json::from_str::<Value>(text)
                    .is_ok_and(|json| json.is_object() || json.is_array())
            }),
        };
        let kind = if json {
            "application/json"
        } else {
            "text/plain; charset=utf-8"
        };
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(kind));
        Ok((url, headers))
    }

    async fn hop(
        &self,
        request: &Request,
        url: &Url,
        headers: &HeaderMap,
        left: Duration,
    ) -> Result<Response, ToolError> {
        let mut headers = headers.clone();
        for Credential {
            header: (name, value),
            ..
        } in self.credentials.iter().filter(|c| c.covers(url))
        {
            headers.insert(name, value.clone());
        }
        let mut outgoing = self
            .client(url)?
            .request(request.verb(), url.clone())
            .headers(headers)
            .timeout(left);
        if let Some(body) = request.body_text() {
            outgoing = outgoing.body(body.into_owned());
        }
        let mut incoming = outgoing.send().await.map_err(failed)?;
        let status = incoming.status();
        let headers = std::mem::take(incoming.headers_mut());
        let mut response = Response {
            url: url.clone(),
            status,
            headers,
            body: Vec::new(),
        };
        // Once the status is here, it alone says what became of the request.
        let effect = response
            .output()
            .map_or_else(|error| error.effect, |_| Effect::Happened);
        let effect = if request.is_read() {
            Effect::None
        } else {
            effect
        };
        let cut = |failure, why: &str| {
            ToolError::new(
                failure,
                effect,
                format!("{url} answered {status}, but {why}"),
            )
        };
        while response.redirect().is_none() {
            let chunk = incoming.chunk().await.map_err(|error| {
                let failure = if request.is_read() {
                    Failure::Transient
                } else {
                    Failure::Other
                };
                cut(
                    failure,
                    &format!("its body broke off: {}", ToolError::from(error)),
                )
            })?;
            let Some(chunk) = chunk else { break };
            if response.body.len() + chunk.len() > self.max_bytes {
                let why = format!(
                    "its body passes the limit of {} bytes (`http.max_bytes`)",
                    self.max_bytes
                );
                return Err(cut(Failure::Other, &why));
            }
            response.body.extend_from_slice(&chunk);
        }
        Ok(response)
    }

    fn client(&self, url: &Url) -> Result<&Client, ToolError> {
        let (slot, builder) = match self.hosts.names(url) {
            // A proxy would look the name up itself, out of reach of the check on its address.
            false => (
                &self.clients.public,
                builder(url).no_proxy().dns_resolver(Arc::new(PublicOnly)),
            ),
            true if is_loopback(url.host_str()) => (&self.clients.loopback, builder(url)),
            true => (&self.clients.named, builder(url)),
        };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let client = builder
            .build()
            .map_err(|error| ToolError::not_done(ToolError::from(error)))?;
        Ok(slot.get_or_init(|| client))
    }
}

pub(crate) fn failed(error: reqwest::Error) -> ToolError {
    if let Some(private) = causes(&error).find_map(|cause| cause.downcast_ref::<Private>()) {
        return ToolError::denied(private);
    }
    let (failure, effect) = match &error {
        error if error.is_connect() => (Failure::Transient, Effect::None),
        error if error.is_builder() => (Failure::InvalidArguments, Effect::None),
        error if error.is_timeout() => (Failure::Timeout, Effect::Possible),
        _ => (Failure::Transient, Effect::Possible),
    };
    ToolError::new(failure, effect, ToolError::from(error))
}
