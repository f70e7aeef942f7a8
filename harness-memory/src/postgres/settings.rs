//! The store as a settings file names it.

use harness_core::{Error, Result};
use serde::Deserialize;

use super::{PostgresStore, address::Address};

/// A server's URL, or `${NAME}` for the environment variable that holds it. Its `Debug` output shows neither.
#[derive(Clone, PartialEq, Eq, Deserialize, derive_more::Debug)]
#[serde(transparent)]
#[debug("PostgresSettings(..)")]
pub struct PostgresSettings(String);

impl PostgresSettings {
    /// Connects, as [`PostgresStore::connect`] does, but it blocks and needs no runtime.
    ///
    /// # Errors
    /// A mistake in the setting gives [`Error::Invalid`].
    pub fn open(&self) -> Result<PostgresStore> {
        let address = Address::parse(&self.url()?).map_err(Error::Invalid)?;
        Ok(PostgresStore::at(address)?)
    }

    /// The password with its delimiters, for a harness to mask. The password alone may be a common word.
    pub fn secrets(&self) -> Vec<String> {
        let url = self.url().unwrap_or_default();
        let credentials = url
            .split_once("://")
            .and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
        let options = url
            .trim()
            .split(['?', '&'])
            .filter(|option| option.starts_with("password="))
            .map(String::from);
        options
            .chain(credentials.map(|(_, password)| format!(":{password}@")))
            .filter(|text| text.len() >= 4)
            .collect()
    }

    fn url(&self) -> Result<String> {
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match self.0.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).filter(is_name) {
            Some(name) => (std::env::var(name).ok().filter(|url| !url.trim().is_empty())).ok_or_else(|| {
                Error::Invalid(format!(
                    "the environment variable `{}` is not set",
                    harness_core::document::shown_name(name)
                ))
            }),
            None if self.0.contains("${") || !self.0.contains("://") => Err(Error::Invalid(
                "give a URL such as postgres://HOST/DATABASE, or ${NAME} for a variable that holds all of it".into(),
            )),
            None => Ok(self.0.clone()),
        }
    }
}
