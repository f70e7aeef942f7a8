//! The link to one server, which is made again if the server has gone.

use std::{collections::HashMap, sync::Arc, time::Duration};

use harness_core::{MASK, TimeSpan, ToolError, text::printable, tool::Effect};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{
        ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
    },
    transport::{
        DynamicTransportError, StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use tokio::{sync::Mutex, time::timeout};

use super::child::{Child, Program};

pub(super) enum Address {
    Program(Program),
    Url(Url, HashMap<HeaderName, HeaderValue>),
}

pub(super) struct Connection {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) secrets: Vec<String>,
    pub(super) deadline: Duration,
    link: Mutex<Option<Arc<Link>>>,
}

pub(super) struct Link {
    pub(super) service: RunningService<RoleClient, ClientConfig>,
    child: Option<Child>,
}

/// Why a link could not be made, and whether the server at least answered.
struct Refusal {
    why: String,
    answered: bool,
}

impl Connection {
    pub(super) fn new(
        name: &str,
        address: Address,
        secrets: Vec<String>,
        deadline: Duration,
    ) -> Self {
        Self {
            name: name.into(),
            address,
            secrets,
            deadline,
            link: Mutex::default(),
        }
    }

    pub(super) async fn link(&self) -> Result<Arc<Link>, String> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot
            .take()
            .filter(|link| !link.service.is_transport_closed())
        {
            return Ok(slot.insert(link).clone());
        }
        // The handshake comes first, since older servers may crash on a request that they do not know.
        let link = match self.open(ClientLifecycleMode::Initialize).await {
            Err(Refusal {
                why,
                answered: true,
            }) => {
                let newest = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                };
                self.open(newest).await.map_err(|_| why)
            }
            opened => opened.map_err(|refusal| refusal.why),
        };
        Ok(slot.insert(Arc::new(link?)).clone())
    }

    async fn open(&self, mode: ClientLifecycleMode) -> Result<Link, Refusal> {
        let silent = |why| Refusal {
            why,
            answered: false,
        };
        let us = Implementation::new("harness", env!("CARGO_PKG_VERSION"));
        let us = ClientConfig::new(ClientCapabilities::default(), us).with_protocol_version(
            match mode {
                ClientLifecycleMode::Initialize => ProtocolVersion::LATEST_WITH_INITIALIZE,
                _ => ProtocolVersion::LATEST,
            },
        );
        let (child, started) = match &self.address {
            Address::Program(program) => {
                // Arguments that were put in the command by mistake may hold a key.
                let command = program.command.to_string_lossy();
                let name = command.split_whitespace().next().unwrap_or_default();
                let hint = if name == command {
                    ""
                } else {
                    ". If it has arguments, put them in `args`"
                };
                let cannot = |error| silent(format!("`{name}` cannot be started: {error}{hint}"));
                let (child, pipes) = program.start().map_err(cannot)?;
                (
                    Some(child),
                    timeout(
                        self.deadline,
                        Box::pin(serve_client_with_lifecycle(us, pipes, mode)),
                    )
                    .await,
                )
            }
            Address::Url(url, headers) => {
                let client = crate::http::builder(url)
                    .redirect(same_origin())
                    .pool_max_idle_per_host(0)
                    .build();
                let client = client.map_err(|error| silent(ToolError::from(error).message))?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone());
                let transport = StreamableHttpClientTransport::with_client(client, config);
                (
                    None,
                    timeout(
                        self.deadline,
                        Box::pin(serve_client_with_lifecycle(us, transport, mode)),
                    )
                    .await,
                )
            }
        };
        let mut refusal = match started {
            Ok(Ok(service)) => return Ok(Link { service, child }),
            Ok(Err(error)) if error.is_authorization_required() => {
                silent("it refused the credentials; check `headers`".into())
            }
            Ok(Err(error @ ClientInitializeError::JsonRpcError(_))) => Refusal {
                why: error.to_string(),
                answered: true,
            },
            Ok(Err(
                ClientInitializeError::ConnectionClosed(_)
                | ClientInitializeError::TransportError { .. },
            )) if child.is_some() => silent("it ended before it answered".into()),
            Ok(Err(ClientInitializeError::TransportError { error, .. })) => {
                let error = transport_error(error);
                Refusal {
                    answered: error.effect != Effect::None,
                    why: error.message,
                }
            }
            Ok(Err(error)) => silent(error.to_string()),
            Err(_) => silent(self.timed_out()),
        };
        if let Some(child) = child {
            refusal.why += &child.stderr_tail().await;
        }
        Err(refusal)
    }

    pub(super) fn timed_out(&self) -> String {
        format!(
            "it did not answer within {} (`timeout`)",
            TimeSpan(self.deadline)
        )
    }

    /// Masks a server's message, for errors that arise before there is a harness to mask them.
    pub(super) fn masked(&self, text: &str) -> String {
        let mut secrets: Vec<_> = self
            .secrets
            .iter()
            .filter(|secret| secret.len() >= 4)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        printable(
            &secrets
                .into_iter()
                .fold(text.to_owned(), |text, secret| text.replace(secret, MASK)),
        )
        .into_owned()
    }
}

impl Link {
    pub(super) async fn stderr_tail(&self) -> String {
        let Some(child) = &self.child else {
            return String::new();
        };
        child.stderr_tail().await
    }
}

/// Says why sending failed, and whether the server may have got the message all the same.
pub(super) fn transport_error(error: DynamicTransportError) -> ToolError {
    match error
        .error
        .downcast::<StreamableHttpError<reqwest::Error>>()
        .map(|error| *error)
    {
        // Some servers' keys are part of the path.
        Ok(StreamableHttpError::Client(mut error)) => {
            if let Some(url) = error.url_mut() {
                url.set_path("");
                url.set_query(None);
            }
            crate::http::failed(error)
        }
        Ok(error) => error.into(),
        Err(error) => error.into(),
    }
}

/// Follows a server that only adds a slash to its path, and never takes the headers to another one.
fn same_origin() -> reqwest::redirect::Policy {
    reqwest::redirect::Policy::custom(|hop| {
        let stays = hop
            .previous()
            .iter()
            .all(|earlier| earlier.origin() == hop.url().origin());
        if stays && hop.previous().len() <= 3 && matches!(hop.status().as_u16(), 307 | 308) {
            hop.follow()
        } else {
            hop.stop()
        }
    })
}
