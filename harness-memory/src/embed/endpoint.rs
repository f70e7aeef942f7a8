use std::time::Duration;

use harness_core::{
    BoxError, Error, Result, async_trait, document::is_loopback, error::explain, json,
    text::shorten,
};
use reqwest::{Client, Url, header::CONTENT_TYPE, redirect};
use serde::Deserialize;

use super::Embedder;

const MAX_BYTES: usize = 16 << 20;

/// An OpenAI-compatible `/embeddings` endpoint. It is sent the text of every note and query.
///
/// ```
/// use harness_memory::EmbeddingEndpoint;
/// let embedder = EmbeddingEndpoint::new("http://127.0.0.1:11434/v1", "nomic-embed-text")?;
/// # Ok::<_, harness_core::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[must_use]
// `Debug` leaves out the address, since it can hold a key.
#[debug("EmbeddingEndpoint({model})")]
pub struct EmbeddingEndpoint {
    client: Client,
    url: Url,
    model: String,
    key: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl EmbeddingEndpoint {
    /// `base_url` goes up to and includes the version.
    pub fn new(base_url: &str, model: &str) -> Result<Self> {
        let url = Url::parse(base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Error::Invalid("the embedder's `base_url` must be an http or https address".into())
        })?;
        url.set_path(&format!("{}/embeddings", url.path().trim_end_matches('/')));
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(30));
        let client = if is_loopback(url.host_str()) {
            client.no_proxy()
        } else {
            client
        }
        .build();
        Ok(Self {
            client: client.map_err(|error| Error::Environment(cause(error)))?,
            url,
            model: model.into(),
            key: None,
        })
    }

    /// Sends this bearer token with each request.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        Self {
            key: Some(key.as_ref().trim().into()),
            ..self
        }
    }
}

/// The error with its causes, and without the address, which may hold a credential.
pub(super) fn cause(error: reqwest::Error) -> String {
    explain(&error.without_url())
}

#[async_trait]
impl Embedder for EmbeddingEndpoint {
    fn name(&self) -> String {
        self.model.clone()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        let body = json!({"model": self.model, "input": texts}).to_string();
        let mut request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let mut response = request.send().await.map_err(cause)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cause)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                return Err("its answer is over the limit of 16 MiB".into());
            }
        }
        let answer = serde_json::from_slice::<Answer>(&body)
            .ok()
            .filter(|_| response.status().is_success());
        let Some(Answer { mut data }) = answer else {
            let mut said = String::from_utf8_lossy(&body).into_owned();
            if let Some(key) = self.key.as_ref().filter(|key| !key.is_empty()) {
                said = said.replace(key, harness_core::MASK);
            }
            return Err(format!(
                "it answered {} with no vectors: {}",
                response.status(),
                shorten(&said, 300)
            )
            .into());
        };
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }

    fn secrets(&self) -> Vec<String> {
        self.key.iter().cloned().collect()
    }
}
