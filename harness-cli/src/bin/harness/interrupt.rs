//! Ctrl-C and SIGTERM. The first asks for a clean stop, and the second ends the process.

use harness_core::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::Context;

/// The exit code that shells report for a program that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

/// Takes over both signals, and returns a token that the first one cancels.
pub fn catch() -> Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt()).context("signals")?;
    let mut terminate = signal(SignalKind::terminate()).context("signals")?;
    let token = CancellationToken::new();
    let returned = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(INTERRUPTED.into());
            }
            token.cancel();
        }
    });
    Ok(returned)
}
