use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use harness_core::{Error, Model, Result, TimeSpan, model::Price};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, value::MapAccessDeserializer},
};
use serde_json::{Map, Value};

use crate::{Client, Fallback, Rates, TextCalls, Throttle, client::split, provider::Provider};

/// The `model` block of a settings file: its fields, or the one line `API:NAME`.
///
/// ```
/// use harness_core::{Model, document::Document};
/// use harness_models::ModelSettings;
///
/// let text = r#"{"api": "openai-chat", "name": "smollm3", "base_url": "http://127.0.0.1:8080/v1"}"#;
/// let settings: ModelSettings = Document::new("model.json", text).parse()?;
/// assert_eq!(&*settings.build()?.info().name, "openai-chat:smollm3");
/// # harness_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelSettings {
    /// One of the APIs that [`Client::new`] takes.
    pub api: String,
    /// The model's name at the provider.
    pub name: String,
    /// See [`Client::base_url`].
    pub base_url: Option<String>,
    /// The environment variable that holds the key, if it is not the provider's usual one.
    pub api_key_env: Option<String>,
    /// See [`Client::context_window`].
    pub context_window: Option<u32>,
    /// See [`Client::max_output`].
    pub max_output: Option<u32>,
    /// Dollars for a million tokens. Known models need none.
    pub price: Option<Price>,
    /// See [`Client::extra`].
    pub extra: Map<String, Value>,
    /// See [`Client::header`].
    pub headers: BTreeMap<String, String>,
    /// See [`Client::connect_timeout`].
    pub connect_timeout: Option<TimeSpan>,
    /// See [`Client::idle_timeout`].
    pub idle_timeout: Option<TimeSpan>,
    /// Whether to run the calls that the model writes as text. See [`TextCalls`].
    pub text_calls: bool,
    /// The rates to keep this model within.
    pub throttle: Option<Rates>,
    /// The models to use, in order, while this one is down.
    pub fallback: Vec<ModelSettings>,
}

/// Deriving on the type itself would give it a public `deserialize` that refuses the one line.
#[derive(Deserialize)]
#[serde(remote = "ModelSettings", deny_unknown_fields)]
struct Fields {
    #[serde(deserialize_with = "known_api")]
    api: String,
    name: String,
    base_url: Option<String>,
    api_key_env: Option<String>,
    context_window: Option<u32>,
    max_output: Option<u32>,
    price: Option<Price>,
    #[serde(default)]
    extra: Map<String, Value>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    connect_timeout: Option<TimeSpan>,
    idle_timeout: Option<TimeSpan>,
    #[serde(default)]
    text_calls: bool,
    throttle: Option<Rates>,
    #[serde(default, deserialize_with = "harness_core::document::one_or_many")]
    fallback: Vec<ModelSettings>,
}

impl ModelSettings {
    /// The model, with its wrappers and fallbacks. A missing key is reported by the first request, or by
    /// [`Client::check`].
    pub fn build(&self) -> Result<Arc<dyn Model>> {
        let mut model: Arc<dyn Model> = Arc::new(self.client()?);
        if self.text_calls {
            model = Arc::new(TextCalls::new(model));
        }
        if let Some(rates) = self.throttle {
            model = Arc::new(Throttle::new(model, rates));
        }
        if self.fallback.is_empty() {
            return Ok(model);
        }
        Ok(Arc::new(
            self.fallback.iter().try_fold(Fallback::new(model), |all, next| next.build().map(|it| all.or(it)))?,
        ))
    }

    /// The client alone.
    pub fn client(&self) -> Result<Client> {
        fn set<T>(client: Client, value: Option<T>, setter: fn(Client, T) -> Client) -> Client {
            value.into_iter().fold(client, setter)
        }
        if self.api_key_env.as_ref().is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
            return Err(Error::Invalid("`api_key_env` takes the name of an environment variable, not a key".into()));
        }
        let mut client = Client::new(&format!("{}:{}", self.api, self.name))?;
        client = set(client, self.base_url.as_ref(), Client::base_url);
        client = set(client, self.api_key_env.as_ref(), Client::api_key_env);
        client = set(client, self.context_window, Client::context_window);
        client = set(client, self.max_output, Client::max_output);
        client = set(client, self.price, Client::price);
        client = set(client, self.connect_timeout.map(|span| span.0), Client::connect_timeout);
        client = set(client, self.idle_timeout.map(|span| span.0), Client::idle_timeout);
        client = self.extra.iter().fold(client, |client, (field, value)| client.extra(field, value.clone()));
        client = self.headers.iter().fold(client, |client, (name, value)| client.header(name, value));
        client.check_options().map(|()| client)
    }
}

fn known_api<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Provider::named(&String::deserialize(deserializer)?).map_err(de::Error::custom)?.name.into())
}

impl FromStr for ModelSettings {
    type Err = Error;

    fn from_str(model: &str) -> Result<Self> {
        let (api, name) = split(model)?;
        Ok(Self { api: Provider::named(api)?.name.into(), name: name.into(), ..Self::default() })
    }
}

impl<'de> Deserialize<'de> for ModelSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct LineOrFields;
        impl<'de> de::Visitor<'de> for LineOrFields {
            type Value = ModelSettings;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("API:NAME, or a block with `api` and `name`")
            }
            fn visit_str<E: de::Error>(self, line: &str) -> Result<ModelSettings, E> {
                line.parse().map_err(E::custom)
            }
            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<ModelSettings, A::Error> {
                Fields::deserialize(MapAccessDeserializer::new(fields))
            }
        }
        deserializer.deserialize_any(LineOrFields)
    }
}

/// The address and headers are left out, since either can hold a key.
impl fmt::Debug for ModelSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelSettings").field("api", &self.api).field("name", &self.name).finish_non_exhaustive()
    }
}
