//! A run with no other to share a commit makes its own, and so does not wait for the writer's thread to wake twice.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use harness_core::family::lock;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::timeout,
};

use super::{
    link::Link,
    owners::Claim,
    writer::{Append, advance},
};

/// The writer renews leases, so it waits no longer than this for a runtime that may be blocked.
const LONGEST_TURN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Shortcut {
    turn: Mutex<()>,
    /// Set for good once the writer has gone ahead without its turn. Where commits take that long, little is lost.
    closed: AtomicBool,
}

impl Shortcut {
    /// The writer's turn.
    pub(super) async fn wait(&self) -> Option<MutexGuard<'_, ()>> {
        if self.closed.load(SeqCst) {
            return None;
        }
        timeout(LONGEST_TURN, self.turn.lock()).await.inspect_err(|_| self.closed.store(true, SeqCst)).ok()
    }

    /// Says whether the claim's records are written. If that is not certain they stay queued, and the writer sends
    /// them again as it does after a lost answer. Only one of the two statements can find the length that it expects.
    pub(super) async fn write(&self, link: &Link, claim: &Arc<Claim>) -> bool {
        let Ok(_turn) = self.turn.try_lock() else { return false };
        let append = &{
            let tail = lock(&claim.tail);
            if self.closed.load(SeqCst) || tail.unwritten.is_empty() {
                return false;
            }
            Append { claim: claim.clone(), after: tail.summary.clone(), records: tail.unwritten.clone(), _room: vec![] }
        };
        let refused = link.retry_for(Duration::ZERO, |db| async move { advance(&db, vec![append], true).await }).await;
        let mut tail = lock(&claim.tail);
        let is_done = refused.is_ok_and(|refused| refused.is_empty()) && !self.closed.load(SeqCst);
        if is_done {
            tail.unwritten.drain(..append.records.len());
            if tail.unwritten.is_empty() {
                tail.room.clear();
            }
        }
        is_done
    }
}
