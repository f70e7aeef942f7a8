//! The tools, through their public API.

#[cfg(unix)]
mod changeset;
#[cfg(unix)]
mod command_rules;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod git;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod loopback;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
#[cfg(unix)]
mod rules;
#[cfg(unix)]
mod sandbox;
#[cfg(unix)]
mod scene;
#[cfg(unix)]
mod toolchains;
