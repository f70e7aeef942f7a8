//! Turns a server's list of tools into contracts for the gateway.

use std::{collections::BTreeSet, fmt, path::Path, sync::Arc};

use globset::{Glob, GlobMatcher};
use harness_core::{
    Error, Result, Risk, ToolSpec, Value,
    text::{shorten, suggestion},
};
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};

use super::{
    Server,
    connection::{Connection, Link},
    remote::Remote,
    targets::Targets,
};

const MAX_PAGES: usize = 200;
const MAX_TOOLS: usize = 5000;
const MAX_LIST_BYTES: usize = 32 << 20;
const MAX_SCHEMA_BYTES: usize = 64 * 1024;
const MAX_DESCRIPTION_BYTES: usize = 4096;
/// The longest name that every provider takes.
const MAX_ALIAS_BYTES: usize = 64;

/// A tool that a server listed, and that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// The server's name.
    pub server: String,
    /// The tool's own name.
    pub tool: String,
    /// What is wrong with it.
    pub reason: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "mcp.{}: the tool `{}` is left out: {}",
            self.server, self.tool, self.reason
        )
    }
}

pub(super) async fn load(
    name: &str,
    server: &Server,
    root: &Path,
) -> Result<(Vec<Remote>, Vec<LeftOut>)> {
    let invalid = |why: String| Error::Invalid(format!("mcp.{name}: {why}"));
    if !(is_plain(name)
        && name.len() <= 32
        && name.starts_with(char::is_alphabetic)
        && !name.ends_with('_'))
    {
        return Err(invalid(
            "a server's name is up to 32 letters, digits, `-` and inner single `_`, a letter first"
                .into(),
        ));
    }
    let (address, secrets) = server.address(root).map_err(invalid)?;
    let connection = Arc::new(Connection::new(name, address, secrets, server.deadline()));
    let failed =
        |why: String| Error::Environment(format!("mcp.{name}: {}", connection.masked(&why)));
    let link = connection.link().await.map_err(failed)?;
    let listed = tokio::time::timeout(connection.deadline, list(&link))
        .await
        .unwrap_or_else(|_| Err(connection.timed_out()));
    let listed = match listed {
        Ok(listed) => listed,
        Err(why) => {
            return Err(failed(format!(
                "its tools cannot be listed: {why}{}",
                link.stderr_tail().await
            )));
        }
    };

    let names: Vec<_> = listed
        .iter()
        .map(|tool| tool["name"].as_str().unwrap_or_default())
        .collect();
    let glob = |key: &str, glob: &str| {
        matcher(glob, &names).map_err(|why| invalid(format!("{key}: {}", connection.masked(&why))))
    };
    let allowed = server
        .allow
        .iter()
        .flatten()
        .map(|tools| glob("allow", tools))
        .collect::<Result<Vec<_>>>()?;
    let risks = server
        .risk
        .iter()
        .map(|(tools, risk)| Ok((glob("risk", tools)?, *risk)))
        .collect::<Result<Vec<_>>>()?;
    let declared = server
        .targets
        .iter()
        .map(|(tools, declared)| Ok((glob("targets", tools)?, declared)));
    let declared = declared.collect::<Result<Vec<_>>>()?;

    let mut remotes = Vec::new();
    let mut left_out = Vec::new();
    let mut taken = BTreeSet::new();
    for (tool, own) in listed.iter().zip(names.iter().copied()) {
        if server.allow.is_some() && !allowed.iter().any(|glob| glob.is_match(own)) {
            continue;
        }
        let risk = risks
            .iter()
            .filter(|(glob, _)| glob.is_match(own))
            .map(|(_, risk)| *risk)
            .max();
        let alias = alias(name, own);
        let spec = match own {
            "" => Err("it has no name".into()),
            _ if !taken.insert(alias.clone()) => {
                Err("the server lists it twice, and the first is used".into())
            }
            _ => contract(&alias, tool, server, risk),
        };
        match spec {
            Ok(spec) => {
                let declared = declared
                    .iter()
                    .filter(|(glob, _)| glob.is_match(own))
                    .flat_map(|(_, it)| &it.0);
                let targets = Targets::new(
                    declared,
                    &spec.schema,
                    server
                        .dir
                        .as_deref()
                        .map(harness_core::document::expand_home),
                );
                remotes.push(Remote {
                    targets: targets.map_err(|why| {
                        invalid(connection.masked(&format!("targets: `{own}` {why}")))
                    })?,
                    connection: connection.clone(),
                    name: own.into(),
                    spec,
                    on_demand: server.on_demand,
                });
            }
            Err(why) => {
                let shown = |text: &str| shorten(&connection.masked(text), 500).into_owned();
                left_out.push(LeftOut {
                    server: name.into(),
                    tool: shown(own),
                    reason: shown(&why),
                });
            }
        }
    }
    // The order is part of the prompt, so it must not depend on the order in which the server lists them.
    remotes.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
    Ok((remotes, left_out))
}

/// Tools stay plain JSON here, so that a malformed one cannot fail its whole page.
async fn list(link: &Link) -> Result<Vec<Value>, String> {
    let mut tools = Vec::new();
    let mut cursor = None;
    let mut bytes = 0;
    for _ in 0..MAX_PAGES {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = link
            .service
            .send_request(ClientRequest::ListToolsRequest(request))
            .await;
        let page = serde_json::to_value(page.map_err(|error| error.to_string())?)
            .map_err(|error| error.to_string())?;
        tools.extend_from_slice(
            page["tools"]
                .as_array()
                .ok_or("its answer has no `tools`")?,
        );
        cursor = page["nextCursor"]
            .as_str()
            .filter(|cursor| !cursor.is_empty())
            .map(String::from);
        bytes += page.to_string().len();
        if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
            break;
        } else if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!(
        "the list passes the limit of {MAX_PAGES} pages, {MAX_TOOLS} tools or 32 MiB"
    ))
}

fn matcher(glob: &str, names: &[&str]) -> Result<GlobMatcher, String> {
    let matcher = Glob::new(glob)
        .map_err(|error| error.to_string())?
        .compile_matcher();
    if glob == "*" || names.iter().any(|name| matcher.is_match(name)) {
        return Ok(matcher);
    }
    let near = suggestion(glob, names.iter().copied());
    Err(format!(
        "`{glob}` matches no tool (the tools are: {}).{near}",
        shorten(&names.join(", "), 1500)
    ))
}

fn contract(
    alias: &str,
    tool: &Value,
    server: &Server,
    risk: Option<Risk>,
) -> Result<ToolSpec, String> {
    let mut schema = tool["inputSchema"]
        .as_object()
        .ok_or("its `inputSchema` is not an object")?
        .clone();
    schema.entry("type").or_insert("object".into());
    let schema = Value::Object(schema);
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(format!(
            "its schema passes the limit of {MAX_SCHEMA_BYTES} bytes"
        ));
    }
    let description = tool["description"]
        .as_str()
        .or(tool["title"].as_str())
        .unwrap_or_default();
    let hint = |name: &str| server.trust && tool["annotations"][name] == true;
    let mut spec = ToolSpec::new(alias, &shorten(description, MAX_DESCRIPTION_BYTES), schema)
        .risk(risk.unwrap_or(if hint("readOnlyHint") {
            Risk::Read
        } else {
            Risk::External
        }))
        .timeout(server.deadline())
        .long_results();
    spec.repeatable = hint("idempotentHint");
    spec.check().map(|()| spec)
}

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_plain(name: &str) -> bool {
    name.chars().all(is_legal) && !name.contains("__")
}

/// `SERVER__TOOL`, or `SERVER__TOOL__HASH` for a name that had to change. It depends on these two names alone,
/// and since neither a server's name nor a plain tool's holds `__`, one form is never taken for the other.
fn alias(server: &str, tool: &str) -> String {
    let plain = format!("{server}__{tool}");
    if is_plain(tool) && plain.len() <= MAX_ALIAS_BYTES {
        return plain;
    }
    let legal: String = plain
        .chars()
        .map(|c| if is_legal(c) { c } else { '_' })
        .take(MAX_ALIAS_BYTES - 12)
        .collect();
    format!(
        "{legal}__{:.10}",
        blake3::hash(tool.as_bytes()).to_hex().as_str()
    )
}
