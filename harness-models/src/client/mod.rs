//! [`Client`]. Its settings are in `options`, and `connection` sends its requests.

mod address;
mod connection;
mod options;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use harness_core::{
    Error, Model, Result, TimeSpan, async_trait,
    model::{ModelError, ModelInfo, Price, Reply, Request, Sink},
};
use serde_json::Value;

use self::{connection::Connection, options::Options};
use crate::{prices, provider::Provider, settings::ModelSettings};

/// A model behind one of the four APIs. Clones share their connections.
///
/// Each reply is one attempt; the harness reserves its cost and retries it.
///
/// ```
/// use harness_core::{json, model::Price};
/// use harness_models::Client;
///
/// let model = Client::new("openai-chat:smollm3")?
///     .base_url("http://127.0.0.1:8080/v1")
///     .context_window(8192)
///     .price(Price::per_million(3.0, 15.0))
///     .extra("temperature", json!(0));
/// model.check()?;
/// # harness_core::Result::<()>::Ok(())
/// ```
///
/// # Requests
///
/// | Subject | What the client does |
/// |---|---|
/// | Caching | Each request starts with the bytes of the one before, until a compaction or a change to the declared tools. Anthropic, and Claude through OpenRouter, get `cache_control`; OpenAI, xAI and Mistral get a `prompt_cache_key` for the run. |
/// | Reasoning | Signed or encrypted reasoning is journaled with a hash of the model and of all that came before it. It goes back unchanged while that hash holds, also after a resume, and is dropped otherwise. Plain `reasoning_content` goes back to the same model. |
/// | `<think>` | A block at the start of the text is reasoning, closed or not. It is journaled and is not sent back. |
/// | Tool names | A name that some API would reject gets a stable alias, such as `files_read_text_5fdbba9a`. The journal has the real name. |
/// | Tool schemas | A root with `oneOf`, `anyOf`, `allOf` or `$ref` becomes one object, with the rule in its description. Arguments are validated against the original. |
/// | Broken calls | Arguments that are not a JSON object go back as `{}`, beside the result that says what was wrong. |
/// | Images | They go inside results for Anthropic and Responses, and after all the results, labelled, for the others. |
/// | Typed answers | The API's structured output is used when there are no tools. With tools it is used only for OpenAI's models, Claude 4.5 and later, and Gemini 3 and later, since elsewhere it forbids calls. The harness validates the answer either way. |
///
/// Each message is encoded once. The APIs keep no state, so the whole body must still be written to the socket at each
/// step. Connections are reused, except those to llama.cpp and to a server without TLS that has once dropped a request.
/// Redirects are not followed. The key, and any header whose name suggests a secret, is masked in errors and in the
/// run; a placeholder such as `none` (under 12 letters, or under 4 characters) is not.
///
/// # Prices
///
/// Usage is four disjoint counts: input, cache reads, cache writes and output. To have a bundled price, a name must
/// match exactly, apart from a date at its end. A model with a long-context tier is reserved at that tier and charged
/// at the one that applied. OpenRouter's replies are charged what it says they cost. Where cache writes cost extra and
/// your `price` leaves them out, they are 1.25 times the input, or twice with a one-hour `ttl`.
#[derive(Clone, derive_more::Debug)]
#[must_use]
// `Debug` leaves out the address and headers, since either can hold a key.
#[debug("Client({})", options.id())]
pub struct Client {
    options: Options,
    connection: Arc<OnceLock<Result<Connection, ModelError>>>,
}

impl Client {
    /// A model written as `API:NAME`.
    ///
    /// The APIs are `openai-chat`, `openai-responses`, `anthropic` and `gemini`. These stand for an API at a known
    /// address: `openai`, `openrouter`, `groq`, `deepseek`, `mistral`, `xai`, `ollama`, `llamacpp` and `vllm`.
    ///
    /// The address comes from the variable that the provider's own SDK obeys, if that is set: `OPENAI_BASE_URL`,
    /// `ANTHROPIC_BASE_URL`, `GOOGLE_GEMINI_BASE_URL`, `GROQ_BASE_URL` or `OLLAMA_HOST`.
    ///
    /// # Errors
    /// If the API is unknown or the name is missing. Other mistakes are found by [`check`](Self::check).
    pub fn new(model: &str) -> Result<Self> {
        Self::with_settings(model, ModelSettings::default())
    }

    pub(crate) fn with_settings(model: &str, settings: ModelSettings) -> Result<Self> {
        let (provider, name) = Provider::parse(model)?;
        let url_in_environment = address::from_environment(provider);
        let options = Options {
            provider,
            name: name.into(),
            url_in_environment,
            key: None,
            settings,
        };
        Ok(Self {
            options,
            connection: Arc::default(),
        })
    }

    /// Sets the server's address, up to and including the version, such as `http://127.0.0.1:8080/v1`.
    ///
    /// It overrides an address in the environment. The key in the provider's usual variable is not sent to a server of
    /// your own; give one with [`api_key_env`](Self::api_key_env) or [`api_key`](Self::api_key).
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.with(|options| options.settings.base_url = Some(url.into()))
    }

    /// Sets the key, in place of the one in the provider's usual environment variable. An empty one sends none.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.with(|options| options.key = Some(key.into()))
    }

    /// Names the environment variable that holds the key.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        self.with(|options| options.settings.api_key_env = Some(variable.into()))
    }

    /// Sets the price, in place of the bundled one.
    ///
    /// Where writes to the cache cost extra and `price` names no price for them, they are 1.25 times the input's.
    pub fn price(self, price: Price) -> Self {
        self.with(|options| options.settings.price = Some(price))
    }

    /// Sets how many tokens a request and its reply may hold together.
    pub fn context_window(self, tokens: u32) -> Self {
        self.with(|options| options.settings.context_window = Some(tokens))
    }

    /// Sets the most tokens in one reply. The default is 8,192, or a quarter of the context window if that is less.
    pub fn max_output(self, tokens: u32) -> Self {
        self.with(|options| options.settings.max_output = Some(tokens))
    }

    /// Adds a field to every request. An object is merged with the client's own, and `null` removes a field.
    ///
    /// The fields that hold the conversation, the tools and the reply's allowance cannot be set.
    pub fn extra(self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(|options| drop(options.settings.extra.insert(field.into(), value.into())))
    }

    /// Adds a header to every request, or replaces one of the client's own.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|options| {
            drop(
                options
                    .settings
                    .headers
                    .insert(name.into().to_lowercase(), value.into()),
            )
        })
    }

    /// Sets how long connecting may take. The default is 10 seconds.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.settings.connect_timeout = Some(TimeSpan(timeout)))
    }

    /// Sets how long the server may stay silent. The default is 5 minutes.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        self.with(|options| options.settings.idle_timeout = Some(TimeSpan(timeout)))
    }

    /// Checks the configuration without sending a request. It reports a missing key, or a wrong address, header or
    /// field.
    pub fn check(&self) -> Result<()> {
        self.connection()
            .map(drop)
            .map_err(|error| Error::Invalid(error.message))
    }

    /// Like `check`, but a missing key is not an error: a program that only reads old runs needs none.
    pub(crate) fn check_options(&self) -> Result<()> {
        self.options.validated().map(drop).map_err(Error::Invalid)
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self.connection = Arc::default();
        self
    }

    fn connection(&self) -> Result<&Connection, ModelError> {
        self.connection
            .get_or_init(|| Connection::new(&self.options))
            .as_ref()
            .map_err(Clone::clone)
    }
}

#[async_trait]
impl Model for Client {
    async fn reply(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        harness_core::model::admit(self, request, self.connection()?.reply(request, sink)).await
    }

    fn info(&self) -> ModelInfo {
        let options = &self.options;
        let mut info = ModelInfo::new(options.id());
        info.price = options.pricing().map(|pricing| pricing.max_price());
        info.context_window = options
            .settings
            .context_window
            .or_else(|| prices::listed(options.vendor(), &options.name)?.1);
        let share = info
            .context_window
            .map_or(u32::MAX, |window| window.div_ceil(4));
        info.max_output = options
            .settings
            .max_output
            .unwrap_or(info.max_output.min(share));
        info
    }

    fn secrets(&self) -> Vec<String> {
        self.options.secrets()
    }
}
