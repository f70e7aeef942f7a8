//! How one server is reached, and how far it is trusted.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{
    Risk, TimeSpan,
    document::{expand_home, names, one_or_many},
    tool::Target,
};
use reqwest::Url;
use serde::{Deserialize, Deserializer};

use super::{child::Program, connection::Address, targets::Declared};
use crate::{
    http::{
        parse_url, secret_header,
        variables::{expand, expand_value},
    },
    is_secret_name,
};

/// One MCP server. In its arguments, environment and headers, `${NAME}` is an environment variable, and is masked.
///
/// Its tools are all [external](Risk::External) until [`trust`](Self::trust) or [`risk`](Self::risk) says otherwise.
///
/// ```
/// use harness_core::Risk;
/// use harness_tools::mcp::Server;
///
/// let tickets = Server::url("https://mcp.example.com/mcp")
///     .header("Authorization", "Bearer ${TICKETS_TOKEN}")
///     .risk("search_*", Risk::Read);
/// ```
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Server {
    command: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    args: Vec<String>,
    env: BTreeMap<String, String>,
    pub(super) dir: Option<PathBuf>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    #[serde(deserialize_with = "given")]
    pub(super) allow: Option<Vec<String>>,
    pub(super) trust: bool,
    pub(super) risk: BTreeMap<String, Risk>,
    pub(super) targets: BTreeMap<String, Declared>,
    pub(super) on_demand: Option<bool>,
    timeout: Option<TimeSpan>,
    #[serde(skip)]
    secrets: Vec<String>,
}

impl Server {
    /// A program that speaks on its standard input and output. It gets a clean environment.
    pub fn command(
        program: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            command: Some(program.into()),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// A server that speaks streamable HTTP.
    pub fn url(url: impl Into<String>) -> Self {
        Self {
            url: Some(url.into()),
            ..Self::default()
        }
    }

    /// Gives a program a variable. The value is masked if the name suggests a secret, as `API_KEY` does.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Gives a program a variable whose value is taken as it is, and masked.
    pub fn secret_env(mut self, name: &str, value: &str) -> Self {
        self.secrets.push(value.into());
        self.env(name, value.replace("${", "$${"))
    }

    /// Runs a program in this folder, which may be relative to the root.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: Some(dir.into()),
            ..self
        }
    }

    /// Sends a header with each request. Its value is masked.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Offers only the tools whose own names match these globs. One that matches nothing is an error.
    pub fn allow(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            allow: Some(tools.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Believes the server when it says that a tool only reads, or is safe to repeat.
    pub fn trust(self) -> Self {
        Self {
            trust: true,
            ..self
        }
    }

    /// Sets the risk of the tools that match a glob, whatever the server says. Of several, the highest holds.
    pub fn risk(mut self, tools: &str, risk: Risk) -> Self {
        self.risk.insert(tools.into(), risk);
        self
    }

    /// Says which argument of the tools that match a glob names a path, a host or a branch, so that rules cover it.
    ///
    /// ```
    /// use harness_core::{document::Document, tool::Target};
    /// use harness_tools::mcp::Server;
    ///
    /// let files = Server::command("mcp-files", ["."]).target("write_*", "path", Target::Write);
    /// let written = r#"{"command": "mcp-files", "args": ["."], "targets": {"write_*": {"write": "path"}}}"#;
    /// assert_eq!(files, Document::new("files.json", written).parse()?);
    /// # harness_core::Result::<()>::Ok(())
    /// ```
    pub fn target(mut self, tools: &str, argument: &str, kind: fn(String) -> Target) -> Self {
        self.targets
            .entry(tools.into())
            .or_default()
            .0
            .push(kind(argument.into()));
        self
    }

    /// Whether the model must find these tools before it sees them. By default it must when there are many.
    pub fn on_demand(self, on_demand: bool) -> Self {
        Self {
            on_demand: Some(on_demand),
            ..self
        }
    }

    /// How long starting, listing the tools, or one call may take. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(TimeSpan(timeout)),
            ..self
        }
    }

    pub(super) fn deadline(&self) -> Duration {
        self.timeout
            .map_or(Duration::from_secs(60), |timeout| timeout.0)
    }

    /// Where the server is, and the secrets that it is given.
    pub(super) fn address(&self, root: &Path) -> Result<(Address, Vec<String>), String> {
        let mut secrets = self.secrets.clone();
        let address = match (&self.command, &self.url) {
            (Some(command), None) if self.headers.is_empty() => {
                Address::Program(self.program(command, root, &mut secrets)?)
            }
            (None, Some(url))
                if self.args.is_empty() && self.env.is_empty() && self.dir.is_none() =>
            {
                let mut headers = HashMap::new();
                for (name, value) in &self.headers {
                    let value = expand_value(value, &mut secrets)?;
                    headers.extend([secret_header(name, &value, &mut secrets)?]);
                }
                let url = parse_url(&expand_value(url, &mut secrets)?)?;
                secrets.extend(secrets_of(&url));
                Address::Url(url, headers)
            }
            _ => {
                return Err(
                    "give either `command`, with any `args`, `env` and `dir`, or `url`, with any `headers`".into()
                );
            }
        };
        Ok((address, secrets))
    }

    fn program(
        &self,
        command: &str,
        root: &Path,
        secrets: &mut Vec<String>,
    ) -> Result<Program, String> {
        let dir = self
            .dir
            .as_ref()
            .map_or_else(|| root.into(), |dir| root.join(expand_home(dir)));
        if !dir.is_dir() {
            return Err(format!("there is no folder {}", dir.display()));
        }
        let command = expand_home(expand(command, &mut Vec::new())?.as_ref());
        let command = if command.components().count() > 1 {
            dir.join(command)
        } else {
            command
        };
        let args = self
            .args
            .iter()
            .map(|arg| expand_value(arg, secrets))
            .collect::<Result<Vec<_>, _>>()?;
        let mut env = Vec::new();
        for (name, value) in &self.env {
            let is_literal = self.secrets.contains(value);
            let value = if is_literal {
                expand(value, secrets)
            } else {
                expand_value(value, secrets)
            }?;
            if is_secret_name(name) {
                secrets.push(value.clone());
            }
            env.push((name.clone(), value));
        }
        let urls = args
            .iter()
            .chain(env.iter().map(|(_, value)| value))
            .filter_map(|text| Url::parse(text).ok());
        secrets.extend(urls.flat_map(|url| secrets_of(&url)));
        Ok(Program {
            command,
            args,
            env,
            dir,
        })
    }
}

/// An empty list allows nothing, unlike no list.
fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    names(deserializer).map(Some)
}

/// The keys that a URL may carry, as it spells them and as a server reads them.
fn secrets_of(url: &Url) -> Vec<String> {
    let is_token = |text: &&str| text.len() >= 16 && text.contains(|c: char| c.is_ascii_digit());
    let mut secrets: Vec<_> = url
        .password()
        .or(Some(url.username()).filter(is_token))
        .map(String::from)
        .into_iter()
        .collect();
    let spelled = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty());
    for (pair, (name, read)) in spelled.zip(url.query_pairs()) {
        let value = pair.split_once('=').map_or(pair, |(_, value)| value);
        if is_secret_name(&name) || is_token(&value) {
            secrets.extend([value.into(), read.into()]);
        }
    }
    secrets
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            command,
            allow,
            trust,
            ..
        } = self;
        f.debug_struct("Server")
            .field("command", command)
            .field("allow", allow)
            .field("trust", trust)
            .finish_non_exhaustive()
    }
}
