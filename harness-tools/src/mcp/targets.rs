//! The paths, hosts and branches that a server's tool touches, read from the arguments that the settings name.

use std::{path::PathBuf, slice};

use harness_core::{Context, ToolError, Value, document::one_or_many, text::suggestion, tool::Target};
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
    fn from(Written { read, write, append, delete, host, branch }: Written) -> Self {
        let kinds: [Kind; _] =
            [Target::Read, Target::Write, Target::Append, Target::Delete, Target::Host, Target::Branch];
        let names = [read, write, append, delete, host, branch];
        Self(names.into_iter().zip(kinds).flat_map(|(names, kind)| names.0.into_iter().map(kind)).collect())
    }
}

/// Those of one tool.
pub(super) struct Targets {
    /// Each argument's name and kind, and whether it is a path.
    arguments: Vec<(String, Kind, bool)>,
    /// Where the server's relative paths start.
    dir: PathBuf,
}

impl Targets {
    pub(super) fn new<'a>(
        declared: impl Iterator<Item = &'a Target>,
        schema: &Value,
        dir: Option<PathBuf>,
    ) -> Result<Self, String> {
        let fields = || schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let argument = |target: &Target| {
            let (name, kind, is_path): (_, Kind, _) = match target {
                Target::Read(name) => (name, Target::Read, true),
                Target::Write(name) => (name, Target::Write, true),
                Target::Append(name) => (name, Target::Append, true),
                Target::Delete(name) => (name, Target::Delete, true),
                Target::Host(name) => (name, host, false),
                Target::Branch(name) => (name, branch, false),
                _ => return Err("can name only paths, hosts and branches".to_owned()),
            };
            if fields().all(|field| field != name) {
                return Err(format!("has no argument `{name}`.{}", suggestion(name, fields())));
            }
            Ok((name.clone(), kind, is_path))
        };
        Ok(Self { arguments: declared.map(argument).collect::<Result<_, _>>()?, dir: dir.unwrap_or_default() })
    }

    /// An argument that is left out is an error, since the server's default for it would go unjudged.
    pub(super) fn of(&self, args: &Value) -> Result<Vec<Target>, ToolError> {
        let mut targets = Vec::new();
        for (name, kind, is_path) in &self.arguments {
            let list = args[name].as_array().filter(|items| !items.is_empty());
            for value in list.map_or(slice::from_ref(&args[name]), Vec::as_slice) {
                let Some(text) = value.as_str().filter(|text| is_plain(text, *is_path)) else {
                    return Err(ToolError::invalid(format!(
                        "the rules need `{name}`: give it in full, with no `~`, quotes or spaces around it"
                    )));
                };
                targets.push(kind(if *is_path { self.dir.join(text).to_string_lossy().into() } else { text.into() }));
            }
        }
        Ok(targets)
    }

    /// Refuses a call whose targets cannot be told, or that the file tools would refuse.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(super) fn admit(&self, args: &Value, cx: &Context) -> Result<(), ToolError> {
        for target in self.of(args)? {
            #[cfg(unix)]
            crate::files::access::admit(&target, cx)?;
        }
        Ok(())
    }
}

/// Servers expand and trim what they are given, and would then touch something other than what was judged.
fn is_plain(text: &str, is_path: bool) -> bool {
    let is_bare = !text.is_empty() && text.trim().trim_matches(['"', '\'']) == text;
    is_bare && !text.starts_with('~') && !(is_path && text.starts_with("file:"))
}

fn host(text: String) -> Target {
    http::parse_url(&text).map_or(Target::Host(text), |url| http::target(&url))
}

/// Of `+local:refs/heads/main`, the branch is `main`.
fn branch(text: String) -> Target {
    let name = text.rsplit(':').next().unwrap_or_default().trim_start_matches('+');
    Target::Branch(name.trim_start_matches("refs/").trim_start_matches("heads/").into())
}
