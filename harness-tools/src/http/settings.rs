//! The `http:` block of a settings file.

use std::collections::BTreeMap;

use harness_core::{Error, Result, TimeSpan, document::one_or_many};
use serde::Deserialize;

use super::{Credential, Http, variables::expand_value};

/// An [`Http`] as a settings file describes it. In a credential, `${NAME}` is an environment variable.
///
/// ```yaml
/// hosts: [api.example.com, "*.docs.example.com"]
/// credentials:
///   - url: https://api.example.com/repos/acme/
///     bearer: ${FORGE_TOKEN}
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSettings {
    #[serde(deserialize_with = "one_or_many")]
    hosts: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    credentials: Vec<CredentialSettings>,
    timeout: Option<TimeSpan>,
    max_bytes: Option<usize>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CredentialSettings {
    pub(crate) url: Option<String>,
    bearer: Option<String>,
    user: Option<String>,
    password: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

impl HttpSettings {
    /// Reads the variables and makes the tool.
    pub fn build(&self) -> Result<Http> {
        let mut http = Http::new(&self.hosts)?;
        for (index, settings) in self.credentials.iter().enumerate() {
            let credentials = settings
                .build()
                .map_err(|why| Error::Invalid(format!("http.credentials[{index}]: {why}")));
            http = credentials?.into_iter().try_fold(http, Http::credential)?;
        }
        if let Some(timeout) = self.timeout {
            http = http.timeout(timeout.0);
        }
        Ok(self.max_bytes.into_iter().fold(http, Http::max_bytes))
    }
}

impl CredentialSettings {
    pub(crate) fn build(&self) -> Result<Vec<Credential>> {
        let url = self
            .url
            .as_ref()
            .ok_or_else(|| Error::Invalid("give the `url` under which it is sent".into()))?;
        let mut secrets = Vec::new();
        let mut secret = |template| expand_value(template, &mut secrets).map_err(Error::Invalid);
        let mut credentials = match (&self.bearer, &self.user, &self.password) {
            (Some(token), None, None) if std::env::var_os(token).is_some() => {
                return Err(Error::Invalid(format!(
                    "`bearer` would send a variable's name; write ${{{token}}}"
                )));
            }
            (Some(token), None, None) => vec![Credential::bearer(url, &secret(token)?)?],
            (None, Some(user), Some(password)) => {
                let user = expand_value(user, &mut Vec::new()).map_err(Error::Invalid)?;
                vec![Credential::basic(url, &user, &secret(password)?)?]
            }
            (None, None, None) if !self.headers.is_empty() => Vec::new(),
            _ => {
                return Err(Error::Invalid(
                    "give `bearer`, or `user` and `password`, or `headers`".into(),
                ));
            }
        };
        for (name, value) in &self.headers {
            credentials.push(Credential::header(url, name, &secret(value)?)?);
        }
        credentials
            .iter_mut()
            .for_each(|credential| credential.secrets.extend(secrets.clone()));
        Ok(credentials)
    }
}

impl std::fmt::Debug for CredentialSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CredentialSettings")
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}
