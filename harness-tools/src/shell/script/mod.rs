//! A command line as a tool, with arguments and grants of its own.

mod code;
mod names;
mod tool;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness_core::{Error, Result, Risk, TimeSpan, Tool, Value};
use serde::{Deserialize, Deserializer};

use super::{
    Shell,
    settings::{paths, variables},
};
pub use names::arguments_in;

/// A command line that the model calls as a tool. This is also an entry of `tools:` in a settings file.
///
/// An argument `slug` reaches it as the variable `ARG_slug`, and never as shell code. It runs in the sandbox and
/// under the path rules, with grants that the model's own commands do not get. With any grant, it sees of the
/// workspace only what it names as [protected](Self::protect), [readable](Self::readable) or [writable](Self::writable).
///
/// ```
/// use harness_core::json;
/// use harness_tools::{Shell, shell::Script};
///
/// # let project = tempfile::tempdir()?;
/// # std::fs::create_dir(project.path().join("scripts"))?;
/// let publish = Script::new("Publish a post", r#"scripts/publish.sh "$ARG_slug""#)
///     .arg("slug", json!({"type": "string", "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$"}))
///     .pass_env("BLOG_TOKEN")
///     .network(true)
///     .readable("posts")
///     .protect(["scripts"]);
/// let shell = Shell::default().script("publish", publish);
/// harness_core::testing::builder().tools(shell.scripts(&project)?).tool(shell.tool()).policy(shell).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Failures
///
/// An exit code other than 0, or a timeout, is a failure that may have taken effect: an external call then needs a new
/// approval, and `undo` is not run for it. After a crash, a person says what happened, and `undo` is not run, since
/// `OUTPUT` is lost. A script whose changes are denied or wait for approval has run all the same: it stays in the
/// receipt and can be undone, and its gates and policies are not asked again. A dry run calls only reads, and
/// reversible scripts that have no network, `write` or `undo`.
///
/// # What keeps the model from its code
///
/// | Guard | When |
/// |---|---|
/// | Neither a file tool nor a sandboxed command can change or add to a protected path. | Always |
/// | A protected path must exist. | At each call, and at the start unless there is a `setup` |
/// | A call is refused if the run, or one above it, has changed a protected path all the same, as a command with no sandbox can. | At each call |
/// | With no sandbox nothing is hidden, so a script with grants is at least `external`. | Always |
/// | With no `protect`, a script is at least `external` wherever `run_command` is. | Always |
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Script {
    description: String,
    run: String,
    #[serde(default)]
    args: Option<BTreeMap<String, Value>>,
    #[serde(default)]
    risk: Risk,
    undo: Option<String>,
    timeout: Option<TimeSpan>,
    #[serde(default, deserialize_with = "variables")]
    env: Vec<String>,
    #[serde(default)]
    network: bool,
    #[serde(default, deserialize_with = "paths")]
    read: Vec<PathBuf>,
    #[serde(default, deserialize_with = "paths")]
    write: Vec<PathBuf>,
    #[serde(default, deserialize_with = "some_paths")]
    protect: Option<Vec<PathBuf>>,
}

fn some_paths<'de, D: Deserializer<'de>>(list: D) -> Result<Option<Vec<PathBuf>>, D::Error> {
    paths(list).map(Some)
}

impl Script {
    /// An [external](Risk::External) tool with no arguments, which runs `line` in the workspace's root.
    pub fn new(description: impl Into<String>, line: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            run: line.into(),
            ..Self::default()
        }
    }

    /// Adds an argument: its JSON Schema, or for text only its description. It is required unless it has a `default`.
    pub fn arg(mut self, name: &str, schema: impl Into<Value>) -> Self {
        self.args
            .get_or_insert_default()
            .insert(name.into(), schema.into());
        self
    }

    /// Sets how much harm a call can do. What a [read](Risk::Read) changes in the workspace is taken back.
    pub fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    /// Sets the line that takes a call back. It gets the same arguments, and in `OUTPUT` what the call printed.
    pub fn undo(self, line: impl Into<String>) -> Self {
        Self {
            undo: Some(line.into()),
            ..self
        }
    }

    /// Sets how long it may take. The default is the shell's limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(TimeSpan(timeout)),
            ..self
        }
    }

    /// Passes on one of this process's environment variables, whose value is then masked.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.env.push(name.into());
        self
    }

    /// Gives it the machine's network.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    /// Lets it read a file or folder, such as one with a key, or with the work that it is to send.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Lets it change a file or folder, which must exist.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Names the files and folders that hold its code, which the model then cannot change. A script with any grant
    /// must say which they are, even if there are none.
    pub fn protect(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            protect: Some(paths.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.undo.as_deref().into_iter().chain([self.run.as_str()])
    }
}

impl Shell {
    /// Declares a tool for [`scripts`](Self::scripts), and [protects](Self::protect) its code.
    pub fn script(self, name: impl Into<String>, script: Script) -> Self {
        self.with(|grants| {
            grants
                .settings
                .protect
                .extend(script.protect.iter().flatten().cloned());
            grants.scripts.push((name.into(), script));
        })
    }

    /// The declared scripts as tools, for a workspace at `root`.
    ///
    /// # Errors
    /// If one is malformed, or has grants and does not say what to [protect](Script::protect).
    pub fn scripts(&self, root: impl AsRef<Path>) -> Result<Vec<Arc<dyn Tool>>> {
        let tool = |(name, script): &(String, Script)| {
            let tool = script
                .check_protect(root.as_ref(), !self.0.setup.run.is_empty())
                .and_then(|()| tool::ScriptTool::new(name, script, self));
            Ok(
                Arc::new(tool.map_err(|why| Error::Invalid(format!("tools.{name}: {why}")))?)
                    as Arc<dyn Tool>,
            )
        };
        self.0.scripts.iter().map(tool).collect()
    }

    /// Sets a variable `ARG_name` for each field of `args` that is not null: text as it is, and anything else as JSON.
    pub fn arguments(self, args: &Value) -> Self {
        let fields = args
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        fields.fold(self, |shell, (name, value)| {
            shell.env(format!("ARG_{name}"), crate::plain_text(value))
        })
    }
}
