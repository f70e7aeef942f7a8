//! The workspace, through its public API.
#![cfg(unix)]

mod growth;
mod stored;
