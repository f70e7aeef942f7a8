//! When only one run is active, it commits directly and skips the batching writer, which saves two thread wake-ups.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    sync::{Mutex, MutexGuard},
    time::timeout,
};

use super::{
    owners::Claim,
    pool::Pool,
    writer::{Append, advance},
};

/// The writer also renews leases, so it waits at most this long for a direct commit, whose runtime may be blocked.
const MAX_WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct DirectCommit {
    turn: Mutex<()>,
    /// Set permanently once the writer has timed out waiting for the lock. Where commits are that slow, direct ones
    /// save little.
    closed: AtomicBool,
}

impl DirectCommit {
    /// Called by the writer, which holds the guard to keep direct commits out while it writes.
    pub(super) async fn wait(&self) -> Option<MutexGuard<'_, ()>> {
        if self.closed.load(SeqCst) {
            return None;
        }
        timeout(MAX_WAIT, self.turn.lock())
            .await
            .inspect_err(|_| self.closed.store(true, SeqCst))
            .ok()
    }

    /// Returns whether the claim's records were written. If that is uncertain they stay queued, and the writer sends
    /// them again. Each statement checks the journal's length, so only one of the two can succeed.
    pub(super) async fn write(&self, pool: &Pool, claim: &Arc<Claim>) -> bool {
        let Ok(_turn) = self.turn.try_lock() else {
            return false;
        };
        let append = &{
            let tail = claim.tail.lock();
            if self.closed.load(SeqCst) || tail.unwritten.is_empty() {
                return false;
            }
            Append {
                claim: claim.clone(),
                after: tail.summary.clone(),
                records: tail.unwritten.clone(),
                _permits: vec![],
            }
        };
        let refused = pool
            .retry_for(Duration::ZERO, |db| async move {
                advance(&db, vec![append], true).await
            })
            .await;
        let mut tail = claim.tail.lock();
        let is_done = refused.is_ok_and(|refused| refused.is_empty()) && !self.closed.load(SeqCst);
        if is_done {
            tail.unwritten.drain(..append.records.len());
            if tail.unwritten.is_empty() {
                tail.permits.clear();
            }
        }
        is_done
    }
}
