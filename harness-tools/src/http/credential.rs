//! A secret, and the addresses that it is sent to.

use harness_core::{Error, Result};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};

use super::parse_url;

/// A header that is added to each request at or under one URL, and to no other. Its value is masked in results.
///
/// ```
/// use harness_tools::http::Credential;
/// let bot = Credential::basic("https://blog.example/wp-json/", "bot", "an application password")?;
/// # Ok::<(), harness_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Credential {
    pub(super) scope: Url,
    pub(super) header: (HeaderName, HeaderValue),
    pub(super) secrets: Vec<String>,
}

impl Credential {
    /// Sends `Authorization: Bearer TOKEN`.
    pub fn bearer(scope: &str, token: &str) -> Result<Self> {
        Self::header(
            scope,
            "authorization",
            &format!("Bearer {}", token.trim().trim_start_matches("Bearer ")),
        )
    }

    /// Sends a user name and password by HTTP Basic authentication.
    pub fn basic(scope: &str, user: &str, password: &str) -> Result<Self> {
        let encoded = data_encoding::BASE64.encode(format!("{user}:{password}").as_bytes());
        let mut credential = Self::header(scope, "authorization", &format!("Basic {encoded}"))?;
        credential.secrets.push(password.into());
        Ok(credential)
    }

    /// Sends any header, such as `X-Api-Key`.
    pub fn header(scope: &str, name: &str, value: &str) -> Result<Self> {
        let invalid = |problem| Error::Invalid(format!("a credential is wrong: {problem}"));
        let mut secrets = Vec::new();
        let header = secret_header(name, value, &mut secrets).map_err(invalid)?;
        let scope = scope.trim();
        let folder = Some(scope.trim_end_matches('*')).filter(|folder| folder.ends_with('/'));
        let scope = parse_url(folder.unwrap_or(scope)).map_err(invalid)?;
        if scope.authority().contains('*') || scope.path().contains('*') {
            return Err(invalid(
                "its `url` covers all that is under it, so a `*` can only be the last part".into(),
            ));
        }
        Ok(Self {
            scope,
            header,
            secrets,
        })
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        let below = url
            .path()
            .strip_prefix(self.scope.path().trim_end_matches('/'));
        // Some servers decode a path before they resolve it, so these spellings of `..` may climb out too.
        let climbs = |path: &str| {
            let path = path
                .to_lowercase()
                .replace("%2e", ".")
                .replace("%2f", "/")
                .replace("%5c", "/");
            path.split(['/', ';']).any(|part| part == "..")
        };
        url.origin() == self.scope.origin()
            && below
                .is_some_and(|below| (below.is_empty() || below.starts_with('/')) && !climbs(below))
    }
}

/// A header that no log shows. Its value, less a scheme such as `Bearer`, is added to `secrets`.
pub(crate) fn secret_header(
    name: &str,
    value: &str,
    secrets: &mut Vec<String>,
) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name)
        .map_err(|_| format!("`{name}` cannot be the name of a header"))?;
    let value = value.trim();
    let mut header = HeaderValue::from_str(value)
        .map_err(|_| format!("the value of `{name}` is not one line"))?;
    header.set_sensitive(true);
    let token = value
        .split_once(' ')
        .filter(|_| name == "authorization")
        .map_or(value, |(_, token)| token);
    secrets.push(token.into());
    Ok((name, header))
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Credential({} for {})", self.header.0, self.scope)
    }
}
