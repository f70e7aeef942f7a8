//! What the user chose, and the address, key and price that follow from it.

use std::sync::Arc;

use harness_core::model::Price;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

use crate::{
    api::Target,
    prices::{self, Pricing},
    provider::Provider,
    settings::ModelSettings,
    vendor::{BEARER_TOKEN, Vendor},
};

/// Fields that the history, the gateway or the limits depend on.
const RESERVED: [&str; 12] = [
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "tools",
    "stream",
    "n",
    "candidateCount",
    "previous_response_id",
];
const OUTPUT_LIMITS: [&str; 5] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "n_predict",
];

#[derive(Clone)]
pub(super) struct Options {
    pub provider: &'static Provider,
    pub name: String,
    /// The provider's environment variable for the address, and the base URL that it holds.
    pub url_in_environment: Option<(&'static str, String)>,
    pub key: Option<String>,
    pub settings: ModelSettings,
}

impl Options {
    pub(super) fn id(&self) -> Arc<str> {
        format!("{}:{}", self.provider.name, self.name).into()
    }

    fn url(&self) -> &str {
        let in_environment = self
            .url_in_environment
            .as_ref()
            .map(|(_, url)| url.as_str());
        self.settings
            .base_url
            .as_deref()
            .or(in_environment)
            .unwrap_or(self.provider.base_url)
    }

    /// The vendor that owns the address, if any. That vendor's key, prices and dialect then apply.
    fn host(&self) -> Option<Vendor> {
        Vendor::at(&Url::parse(self.url()).ok()?)
    }

    pub(super) fn vendor(&self) -> Vendor {
        self.host().unwrap_or(self.provider.vendor)
    }

    pub(super) fn key_variables(&self) -> Vec<&str> {
        if let Some(named) = &self.settings.api_key_env {
            return vec![named];
        }
        // A key from the provider's standard variable goes only to the vendor's host, or to the address in the
        // provider's base URL variable.
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let is_paired = self
            .url_in_environment
            .as_ref()
            .is_some_and(|(_, url)| origin(url) == origin(self.url()));
        let paired =
            Some(self.provider.vendor).filter(|vendor| is_paired && self.host() != Some(*vendor));
        self.host()
            .into_iter()
            .chain(paired)
            .flat_map(Vendor::key_variables)
            .copied()
            .collect()
    }

    /// The first of the key's variables that is set, and its value.
    fn key_in_environment(&self) -> Option<(&str, String)> {
        let mut variables = self
            .key_variables()
            .into_iter()
            .filter(|_| self.key.is_none());
        variables.find_map(|variable| Some((variable, trimmed(&std::env::var(variable).ok()?)?)))
    }

    pub(super) fn key(&self) -> Option<String> {
        self.key
            .as_deref()
            .and_then(trimmed)
            .or_else(|| Some(self.key_in_environment()?.1))
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let is_secret = |name: &str| {
            ["key", "auth", "token", "secret", "cookie"]
                .iter()
                .any(|word| name.contains(word))
        };
        let headers = self
            .settings
            .headers
            .iter()
            .filter(|(name, _)| is_secret(&name.to_lowercase()));
        let values =
            headers.filter_map(|(_, value)| value.split_whitespace().last().map(String::from));
        // Local servers are given placeholders, such as `none`, that must not be masked out of ordinary text.
        let is_real = |secret: &String| {
            secret.len() >= 12 || (secret.len() >= 4 && !secret.chars().all(char::is_alphabetic))
        };
        self.key()
            .into_iter()
            .chain(values)
            .filter(is_real)
            .collect()
    }

    fn cache_ttl(&self) -> &str {
        self.settings
            .extra
            .get("cache_control")
            .and_then(|control| control["ttl"].as_str())
            .unwrap_or("5m")
    }

    pub(super) fn pricing(&self) -> Option<Pricing> {
        let listed = prices::listed(self.vendor(), &self.name).map(|(pricing, _)| pricing);
        let is_surcharged = ["service_tier", "speed", "inference_geo"]
            .iter()
            .any(|field| {
                let plain = [
                    "auto",
                    "default",
                    "flex",
                    "standard",
                    "standard_only",
                    "global",
                ];
                self.settings
                    .extra
                    .get(*field)
                    .and_then(Value::as_str)
                    .is_some_and(|choice| !plain.contains(&choice))
            });
        let mut pricing = self
            .settings
            .price
            .map(|base| Pricing { base, long: None })
            .or(listed.filter(|_| !is_surcharged))?;
        if self.provider.api.charges_cache_writes()
            || self.name.contains("claude")
            || listed.is_some_and(|listed| listed.base.cache_write.is_some())
        {
            let is_long = self.cache_ttl() != "5m";
            let applies = |price: &Price| {
                price.cache_write.is_none() || (is_long && self.settings.price.is_none())
            };
            pricing.raise_cache_write_price(if is_long { 200 } else { 125 }, applies);
        }
        Some(pricing)
    }

    pub(super) fn target(&self) -> Target {
        let name = self.name.clone();
        let cache_ttl = self.cache_ttl().into();
        Target {
            id: self.id(),
            name,
            vendor: self.vendor(),
            official: self.host().is_some(),
            cache_ttl,
        }
    }

    /// The address and headers of every request, or what is wrong with the options.
    pub(super) fn validated(&self) -> Result<(Url, HeaderMap), String> {
        let nested = self
            .settings
            .extra
            .get("generationConfig")
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(Map::keys);
        for field in self.settings.extra.keys().chain(nested) {
            if OUTPUT_LIMITS.contains(&field.as_str()) {
                return Err(format!(
                    "`{field}` cannot be an extra field, since limits rely on it; set `max_output`"
                ));
            } else if RESERVED.contains(&field.as_str()) {
                return Err(format!(
                    "`{field}` cannot be an extra field, since the harness sets it"
                ));
            }
        }
        if self.settings.max_output == Some(0) || self.settings.context_window == Some(0) {
            return Err("`max_output` and `context_window` must be more than 0".into());
        }
        let url = Url::parse(self.url())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            match self
                .url_in_environment
                .as_ref()
                .filter(|_| self.settings.base_url.is_none())
            {
                Some((variable, _)) => {
                    format!("the environment variable {variable} must be an http or https address")
                }
                None => {
                    "`base_url` must be an http or https address, such as http://127.0.0.1:8080/v1"
                        .into()
                }
            }
        })?;
        let api = self.provider.api;
        let target = self.target();
        let (path, query) = api.path(&target);
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let query = url
            .query()
            .into_iter()
            .chain(query)
            .collect::<Vec<_>>()
            .join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));

        let mut own = api.headers(&target, self.key().as_deref());
        if self
            .key_in_environment()
            .is_some_and(|(variable, _)| variable == BEARER_TOKEN)
        {
            own.retain(|(name, _)| *name != "x-api-key");
        }
        let own = own.into_iter().map(|(name, value)| (name.into(), value));
        let mut headers = HeaderMap::new();
        for (name, value) in own.chain(self.settings.headers.clone()) {
            let parsed = HeaderName::try_from(&name)
                .map_err(|_| "a header's name may hold only letters, digits and `-`")?;
            let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
                format!("the value of the `{name}` header holds a line break or control character")
            })?;
            value.set_sensitive(true);
            headers.insert(parsed, value);
        }
        Ok((url, headers))
    }
}

fn trimmed(key: &str) -> Option<String> {
    Some(key.trim().to_owned()).filter(|key| !key.is_empty())
}
