//! Tools from Model Context Protocol servers, over stdio and streamable HTTP.

mod catalog;
mod child;
mod connection;
mod find;
mod remote;
mod server;
mod targets;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use harness_core::{Decision, Error, Policy, Result, Tool, policy};
use serde::Deserialize;

pub use catalog::LeftOut;
pub use server::Server;

/// Schemas and descriptions of more bytes than this, in all, load on demand.
const ALWAYS_SHOWN_BYTES: usize = 8 * 1024;

/// The servers to use, by name. This is also the `mcp:` block of a settings file.
///
/// ```no_run
/// # async fn example() -> harness_core::Result<()> {
/// use harness_tools::mcp::{McpSettings, Server};
///
/// let git = Server::command("mcp-server-git", ["--repository", "."]).allow(["git_status", "git_diff*"]).trust();
/// let mcp = McpSettings::default().server("git", git).connect(".").await?;
/// mcp.left_out().iter().for_each(|tool| eprintln!("{tool}"));
/// let harness = harness_core::testing::builder().tools(mcp.tools()).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct McpSettings(BTreeMap<String, Server>);

/// The tools of connected servers. A server runs until this and every harness that has its tools are dropped.
///
/// | When | Then |
/// |---|---|
/// | A tool's name is too long or has characters that a provider refuses | It becomes `SERVER__NAME__HASH`, which depends on no other tool or server. |
/// | A tool's schema is malformed or too large | That tool is left out, and [`left_out`](Self::left_out) says why. |
/// | The list has pages | All are read, up to 200. |
/// | A call passes its timeout, or the run is cancelled | The server is told to cancel. Unless the tool is a read or safe to repeat, the run asks a person what happened. |
/// | A server ends during a call | The model gets the end of its stderr and is told that the call may have taken effect. The next call starts it again. |
/// | The harness is dropped, or its process is killed | On Unix the server's process group gets SIGTERM, and SIGKILL a second later. |
///
/// A process that leaves the server's group, as a daemon does, is not ended.
///
/// These are masked: every `${NAME}`, every header, passwords in URLs, and values in `env` or in a URL's query whose
/// names suggest a secret, such as `API_KEY`. So is a query value or user name of 16 bytes or more with a digit in it.
/// Values shorter than eight bytes are not.
///
/// Under a policy that denies some of the tools, add them with [`tools_under`](Self::tools_under), so that `find_tools`
/// does not name them either.
#[derive(Clone)]
pub struct Mcp {
    tools: Vec<Arc<dyn Tool>>,
    left_out: Vec<LeftOut>,
}

impl McpSettings {
    /// Adds a server. Its tools are called `NAME__TOOL`.
    pub fn server(mut self, name: impl Into<String>, server: Server) -> Self {
        self.0.insert(name.into(), server);
        self
    }

    /// Whether there are no servers.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Starts or reaches all the servers at once, and lists their tools. Commands run in `root`.
    ///
    /// A server that cannot be reached is an error. A tool that cannot be used is [left out](Mcp::left_out).
    pub async fn connect(&self, root: impl AsRef<Path>) -> Result<Mcp> {
        let root =
            std::path::absolute(root).map_err(|error| Error::Invalid(format!("mcp: {error}")))?;
        let catalogs = self
            .0
            .iter()
            .map(|(name, server)| catalog::load(name, server, &root));
        let mut remotes = Vec::new();
        let mut left_out = Vec::new();
        for (usable, unusable) in futures::future::try_join_all(catalogs).await? {
            remotes.extend(usable);
            left_out.extend(unusable);
        }
        let shown = remotes
            .iter()
            .filter(|remote| remote.on_demand != Some(true));
        let bytes: usize = shown
            .map(|remote| remote.spec.description.len() + remote.spec.schema.to_string().len())
            .sum();
        for remote in &mut remotes {
            remote.spec.on_demand = remote.on_demand.unwrap_or(bytes > ALWAYS_SHOWN_BYTES);
        }
        let tools = remotes
            .into_iter()
            .map(|remote| Arc::new(remote) as Arc<dyn Tool>)
            .collect();
        Ok(Mcp { tools, left_out })
    }
}

impl Mcp {
    /// The allowed tools, and `find_tools` if any of them load on demand.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools_under(&policy(|_| Decision::Abstain))
    }

    /// Like [`tools`](Self::tools), and `find_tools` knows nothing of those that `policy` [hides](Policy::hides).
    pub fn tools_under(&self, policy: &impl Policy) -> Vec<Arc<dyn Tool>> {
        let unseen = self
            .tools
            .iter()
            .map(|tool| tool.spec())
            .filter(|it| it.on_demand && !policy.hides(&it.name));
        let finder =
            find::FindTools::over(unseen.collect()).map(|finder| Arc::new(finder) as Arc<dyn Tool>);
        self.tools.iter().cloned().chain(finder).collect()
    }

    /// The allowed tools that cannot be used, each with the reason. Show them to the user.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }
}

impl std::fmt::Debug for Mcp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tools: Vec<_> = self.tools.iter().map(|tool| tool.spec().name).collect();
        f.debug_struct("Mcp")
            .field("tools", &tools)
            .field("left_out", &self.left_out)
            .finish()
    }
}
