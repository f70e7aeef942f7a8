//! The tools, through their public API.

#[cfg(unix)]
mod commands;
