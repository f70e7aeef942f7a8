//! Ctrl-C and SIGTERM. The first asks for a clean stop, and the second ends the process.

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// What shells report for a program that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// Takes over the signals from now on.
    pub fn catch() -> std::io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (raise, raised) = watch::channel(false);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                if raise.send_replace(true) {
                    std::process::exit(INTERRUPTED.into());
                }
            }
        });
        Ok(Self(raised))
    }

    pub fn is_raised(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn raised(&self) {
        // The sender lives as long as the process.
        let _ = self.0.clone().wait_for(|raised| *raised).await;
    }

    /// The result of `work`, or `None` if a signal came first.
    pub async fn unless_raised<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.raised() => None,
            value = work => Some(value),
        }
    }
}
