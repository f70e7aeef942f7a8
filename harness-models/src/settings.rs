use std::{collections::BTreeMap, fmt, str::FromStr};

use harness_core::{Error, Result, TimeSpan, model::Price};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, value::MapAccessDeserializer},
};
use serde_json::{Map, Value};

use crate::{Rates, provider::Provider};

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
#[derive(Clone, Default, PartialEq, derive_more::Debug)]
#[non_exhaustive]
// `Debug` leaves out the address and headers, since either can hold a key.
#[debug("ModelSettings({api}:{name})")]
pub struct ModelSettings {
    /// One of the APIs that [`Client::new`](crate::Client::new) takes.
    pub api: String,
    /// The model's name at the provider.
    pub name: String,
    /// See [`Client::base_url`](crate::Client::base_url).
    pub base_url: Option<String>,
    /// The environment variable that holds the key, if it is not the provider's usual one.
    pub api_key_env: Option<String>,
    /// See [`Client::context_window`](crate::Client::context_window).
    pub context_window: Option<u32>,
    /// See [`Client::max_output`](crate::Client::max_output).
    pub max_output: Option<u32>,
    /// Dollars for a million tokens. Known models need none.
    pub price: Option<Price>,
    /// See [`Client::extra`](crate::Client::extra).
    pub extra: Map<String, Value>,
    /// See [`Client::header`](crate::Client::header).
    pub headers: BTreeMap<String, String>,
    /// See [`Client::connect_timeout`](crate::Client::connect_timeout).
    pub connect_timeout: Option<TimeSpan>,
    /// See [`Client::idle_timeout`](crate::Client::idle_timeout).
    pub idle_timeout: Option<TimeSpan>,
    /// Whether to run the calls that the model writes as text. See [`TextCalls`](crate::TextCalls).
    pub text_calls: bool,
    /// The rates to keep this model within.
    pub throttle: Option<Rates>,
    /// The models to use, in order, while this one is down.
    pub fallback: Vec<ModelSettings>,
}

/// The block form. Deriving on `ModelSettings` itself would leave no way to accept `API:NAME` as well.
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

fn known_api<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Provider::named(&String::deserialize(deserializer)?)
        .map_err(de::Error::custom)?
        .name
        .into())
}

impl FromStr for ModelSettings {
    type Err = Error;

    fn from_str(model: &str) -> Result<Self> {
        let (provider, name) = Provider::parse(model)?;
        Ok(Self {
            api: provider.name.into(),
            name: name.into(),
            ..Self::default()
        })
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
