//! The `sandbox:` and `setup:` blocks of a settings file.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use harness_core::{
    TimeSpan,
    document::variable_name,
    document::{names, one_or_many},
};
use serde::{Deserialize, Deserializer, de::Error};

use super::Backend;
use crate::shorthand::shorthand;

/// What commands may reach: the `sandbox:` block of a settings file.
///
/// A relative path starts at the workspace's root, and `~` is the home folder. `DIR/**` is the folder, and any other
/// glob is an error.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// Whether to use the sandbox where there is one.
    pub enabled: bool,
    /// Which sandbox to use.
    pub backend: Backend,
    /// A program and its arguments, through which commands run in place of the sandbox. See [`Wrapper`](super::Wrapper).
    pub wrapper: Vec<String>,
    /// Whether commands have the machine's network.
    pub network: bool,
    /// The hosts that the model's commands can reach through the harness's proxy.
    #[serde(deserialize_with = "hosts")]
    pub hosts: Vec<String>,
    /// More files and folders to read.
    #[serde(deserialize_with = "paths")]
    pub read: Vec<PathBuf>,
    /// More files and folders to change.
    #[serde(deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    /// More paths in the workspace that commands may not change.
    #[serde(deserialize_with = "paths")]
    pub protect: Vec<PathBuf>,
    /// Names of environment variables to pass on.
    #[serde(deserialize_with = "variables")]
    pub env: Vec<String>,
    /// How long one of the model's commands, or of the setup, may take.
    pub timeout: TimeSpan,
    /// How many bytes of a long output are kept, half from each end.
    pub keep_output: Option<usize>,
    /// How many bytes of memory a command's processes may use together. A file writes it as `512M` or `8G`.
    #[serde(deserialize_with = "memory")]
    pub memory: Option<u64>,
    /// How many processes a command may have at once.
    #[serde(deserialize_with = "processes")]
    pub processes: usize,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            backend: Backend::Auto,
            wrapper: Vec::new(),
            network: false,
            hosts: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            protect: Vec::new(),
            env: Vec::new(),
            timeout: TimeSpan(Duration::from_secs(600)),
            keep_output: None,
            memory: None,
            processes: 2048,
        }
    }
}

/// What installs a project's dependencies: the `setup:` block of a settings file.
///
/// It is written as one command, a list of them, or a map with these fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SetupSettings {
    /// The command lines, in order.
    pub run: Vec<String>,
    /// Names of environment variables that only these commands get.
    pub env: Vec<String>,
    /// Files and folders that only these commands may read, such as `~/.npmrc`.
    pub read: Vec<PathBuf>,
    /// Files and folders that only these commands may change. Later commands may read them.
    pub write: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(remote = "SetupSettings", deny_unknown_fields)]
struct SetupFields {
    #[serde(default, deserialize_with = "one_or_many")]
    run: Vec<String>,
    #[serde(default, deserialize_with = "variables")]
    env: Vec<String>,
    #[serde(default, deserialize_with = "paths")]
    read: Vec<PathBuf>,
    #[serde(default, deserialize_with = "paths")]
    write: Vec<PathBuf>,
}

impl<S: Into<String>, const N: usize> From<[S; N]> for SetupSettings {
    fn from(lines: [S; N]) -> Self {
        Self {
            run: lines.map(Into::into).into(),
            ..Self::default()
        }
    }
}

shorthand!(SetupSettings, SetupFields, |run| Self {
    run,
    ..Self::default()
});

/// The folder that `DIR/**` stands for. Any other path stays as it is.
pub(super) fn without_wildcard(path: PathBuf) -> PathBuf {
    let folder = path
        .to_str()
        .and_then(|text| text.strip_suffix("/**").or(text.strip_suffix("/**/*")));
    folder
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .unwrap_or(path)
}

/// The sandbox mounts files and folders, so a glob would stand for nothing. Brackets are common in real names.
pub(super) fn refuse_glob(path: &Path) -> Result<(), String> {
    let text = path.to_string_lossy();
    if text.contains(['*', '?']) || (text.contains('{') && text.contains(',')) {
        let fix = "name each file or folder, or put the glob in `policy.read_only` to keep files from changing";
        return Err(format!("`{text}` is a glob, and only paths go here; {fix}"));
    }
    Ok(())
}

pub(super) fn paths<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<PathBuf>, D::Error> {
    let literal = |path: PathBuf| refuse_glob(&path).map(|()| path).map_err(Error::custom);
    names(list)?
        .into_iter()
        .map(without_wildcard)
        .map(literal)
        .collect()
}

fn hosts<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let hosts = names(list)?;
    check_hosts(&hosts).map_err(Error::custom)?;
    Ok(hosts)
}

pub(super) fn check_hosts(hosts: &[String]) -> Result<(), String> {
    match hosts {
        [] => Ok(()),
        #[cfg(feature = "http")]
        _ => crate::http::hosts::Hosts::new(hosts).map(drop),
        #[cfg(not(feature = "http"))]
        _ => Err("`sandbox.hosts` needs the feature `http` of harness-tools".into()),
    }
}

pub(super) fn variables<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let name = |(index, entry): (usize, &String)| {
        variable_name(entry)
            .map(String::from)
            .map_err(|why| Error::custom(format!("entry {}: {why}", index + 1)))
    };
    names(list)?.iter().enumerate().map(name).collect()
}

fn memory<'de, D: Deserializer<'de>>(size: D) -> Result<Option<u64>, D::Error> {
    let size = serde_json::Value::deserialize(size)?;
    let text = size.as_str().unwrap_or_default().to_ascii_uppercase();
    let text = text.trim_end_matches("IB").trim_end_matches('B');
    let bytes = [('M', 20), ('G', 30), ('T', 40)]
        .into_iter()
        .find_map(|(unit, shift)| {
            let count: u64 = text.strip_suffix(unit)?.trim().parse().ok()?;
            count.checked_mul(1 << shift).filter(|bytes| *bytes > 0)
        });
    bytes
        .map(Some)
        .ok_or_else(|| Error::custom("write a whole number with its unit, such as `512M` or `8G`"))
}

fn processes<'de, D: Deserializer<'de>>(count: D) -> Result<usize, D::Error> {
    Some(usize::deserialize(count)?)
        .filter(|count| *count >= 4)
        .ok_or_else(|| {
            Error::custom("a shell needs at least 4 processes; leave the key out for the default")
        })
}
