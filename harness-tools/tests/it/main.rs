//! The tools, through their public API.

#[cfg(unix)]
mod changeset;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod loopback;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
#[cfg(unix)]
mod scene;
