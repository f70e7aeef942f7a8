//! The tools, through their public API.

#[cfg(unix)]
mod commands;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod loopback;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
