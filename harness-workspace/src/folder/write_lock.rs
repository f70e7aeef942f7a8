//! A lock that lets one writer at a time change the folder, and makes a checkpoint wait for that writer.
//!
//! File work goes on in its thread when its future is dropped, as by a cancel or a timeout. A write that landed after
//! the next checkpoint would be taken for someone else's, and could not be undone.

use std::{io, sync::Arc};

use super::{Folder, store::Objects};

/// A file of the store, so that the lock holds between processes too.
const LOCK: &str = "writing";

impl Folder {
    /// Runs `write` off the async threads, unless this future has been dropped by the time that it gets the lock.
    pub(super) async fn with_write_lock<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Self, &Objects) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        self.blocking(move |folder| {
            let objects = folder.0.store.open()?;
            let lock = folder.0.store.lock_file(LOCK)?;
            lock.lock()?;
            if waiting.strong_count() == 0 {
                return Err(io::ErrorKind::Interrupted.into());
            }
            write(folder, &objects)
        })
        .await
    }

    pub(super) fn wait_for_writes(&self) -> io::Result<()> {
        let lock = self.0.store.lock_file(LOCK)?;
        lock.lock_shared()?;
        lock.unlock()
    }
}
