//! The verifiers against the real thing. Every model here is scripted.

#![cfg(unix)]

mod command;
mod shortcuts;
mod support;
