use std::{path::PathBuf, time::Duration};

use harness_core::document::{TimeSpan, one_or_many};
use serde::Deserialize;

/// What commands may reach: the `sandbox:` block of a settings file.
///
/// A relative path starts at the workspace's root, and `~` is the home folder.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// Whether to use the sandbox where there is one.
    pub enabled: bool,
    /// Whether commands have the machine's network.
    pub network: bool,
    /// More files and folders to read.
    #[serde(deserialize_with = "one_or_many")]
    pub read: Vec<PathBuf>,
    /// More files and folders to change.
    #[serde(deserialize_with = "one_or_many")]
    pub write: Vec<PathBuf>,
    /// More paths in the workspace that commands may not change.
    #[serde(deserialize_with = "one_or_many")]
    pub protect: Vec<PathBuf>,
    /// Names of environment variables to pass on.
    #[serde(deserialize_with = "one_or_many")]
    pub env: Vec<String>,
    /// How long one of the model's commands, or of the setup, may take.
    pub timeout: TimeSpan,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            network: false,
            read: Vec::new(),
            write: Vec::new(),
            protect: Vec::new(),
            env: Vec::new(),
            timeout: TimeSpan(Duration::from_secs(600)),
        }
    }
}
