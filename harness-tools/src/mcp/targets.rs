//! The paths, hosts and branches that a server's tool touches, read from the arguments that the settings name.

use std::{
    path::{Path, PathBuf},
    slice,
};

use harness_core::{
    Context, ToolError, Value, document::one_or_many, text::suggestion, tool::Target,
};
use serde::Deserialize;

use crate::http;

/// Targets that each hold the name of an argument, in place of its value.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub(super) struct Declared(pub(super) Vec<Target>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    read: Names,
    write: Names,
    append: Names,
    delete: Names,
    host: Names,
    branch: Names,
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Names(#[serde(deserialize_with = "one_or_many")] Vec<String>);

type Kind = fn(String) -> Target;

impl From<Written> for Declared {
    fn from(
        Written {
            read,
            write,
            append,
            delete,
            host,
            branch,
        }: Written,
    ) -> Self {
        let kinds: [Kind; _] = [
            Target::Read,
            Target::Write,
            Target::Append,
            Target::Delete,
            Target::Host,
            Target::Branch,
        ];
        let names = [read, write, append, delete, host, branch];
        Self(
            names
                .into_iter()
                .zip(kinds)
                .flat_map(|(names, kind)| names.0.into_iter().map(kind))
                .collect(),
        )
    }
}

/// Those of one tool.
pub(super) struct Targets {
    arguments: Vec<(String, Kind)>,
    /// Where the server's relative paths start.
    dir: PathBuf,
}

impl Targets {
    pub(super) fn new<'a>(
        declared: impl Iterator<Item = &'a Target>,
        schema: &Value,
        dir: Option<PathBuf>,
    ) -> Result<Self, String> {
        let fields = || {
            schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| name.as_str())
        };
        let argument = |target: &Target| {
            let (name, kind): (_, Kind) = match target {
                Target::Read(name) => (name, Target::Read),
                Target::Write(name) => (name, Target::Write),
                Target::Append(name) => (name, Target::Append),
                Target::Delete(name) => (name, Target::Delete),
                Target::Host(name) => (name, Target::Host),
                Target::Branch(name) => (name, Target::Branch),
                _ => return Err("can name only paths, hosts and branches".to_owned()),
            };
            if fields().all(|field| field != name) {
                return Err(format!(
                    "has no argument `{name}`.{}",
                    suggestion(name, fields())
                ));
            }
            Ok((name.clone(), kind))
        };
        Ok(Self {
            arguments: declared.map(argument).collect::<Result<_, _>>()?,
            dir: dir.unwrap_or_default(),
        })
    }

    /// An argument that is left out is an error, since the server's default for it would escape the rules.
    pub(super) fn of(&self, args: &Value) -> Result<Vec<Target>, ToolError> {
        let mut targets = Vec::new();
        for (name, kind) in &self.arguments {
            let list = args[name].as_array().filter(|items| !items.is_empty());
            for value in list.map_or(slice::from_ref(&args[name]), Vec::as_slice) {
                let text = value.as_str().unwrap_or_default();
                let (parsed, how) = match kind(String::new()) {
                    Target::Host(_) => (
                        host(text),
                        "host[:port] or an http(s) URL with no user name",
                    ),
                    Target::Branch(_) => (branch(text), "one branch's name"),
                    _ => (path(&self.dir, text), "a path with no `..`"),
                };
                let unclear = || {
                    format!(
                        "the rules need `{name}`: give it in full, as {how}, with no `~`, quotes or spaces around it"
                    )
                };
                targets.push(kind(
                    parsed
                        .filter(|_| is_plain(text))
                        .ok_or_else(|| ToolError::invalid(unclear()))?,
                ));
            }
        }
        Ok(targets)
    }

    /// Refuses a call whose targets cannot be told, or that the file tools would refuse.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn validate(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        for target in self.of(args)? {
            #[cfg(unix)]
            crate::files::access::validate_target(&target, cx)?;
        }
        Ok(())
    }
}

/// Servers expand and trim what they are given, and would then touch something other than what the rules saw.
fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.trim().trim_matches(['"', '\'']) == text && !text.starts_with('~')
}

/// After a link, `..` leads to one place for a server that tidies the text, and to another for the system.
fn path(dir: &Path, text: &str) -> Option<String> {
    let is_clear = !text.starts_with("file:") && text.split(['/', '\\']).all(|part| part != "..");
    is_clear.then(|| dir.join(text).to_string_lossy().into())
}

/// Parsers of URLs disagree about where a host ends at a backslash or a space.
fn host(text: &str) -> Option<String> {
    let is_bare = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    let is_clear = !text.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control());
    let url = http::parse_url(&if is_bare {
        format!("http://{text}")
    } else {
        text.into()
    })
    .ok()?;
    let Target::Host(host) = http::target(&url) else {
        return None;
    };
    is_clear.then_some(host)
}

/// Of `+local:refs/heads/main`, the branch is `main`. `HEAD`, a pattern or a lone `:` could be any branch.
fn branch(text: &str) -> Option<String> {
    let name = text.rsplit(':').next()?.trim_start_matches('+');
    let name = ["refs/", "heads/"].iter().fold(name, |name, prefix| {
        name.strip_prefix(prefix).unwrap_or(name)
    });
    let is_unclear =
        matches!(name, "" | "HEAD" | "@") || name.contains("@{") || name.contains(['*', ' ']);
    (!is_unclear).then(|| name.into())
}
