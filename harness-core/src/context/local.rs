//! Values that a tool keeps in this process while a run is working.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

use crate::Status;

/// Something that cannot be journaled, such as a process or a connection, and that lasts from one call to the next.
///
/// [`Context::local`](crate::Context::local) makes it on first use. It is released and dropped when the turn ends or
/// the run begins to wait. If the run is paused or its future is dropped, it is only dropped.
///
/// ```
/// use harness_core::{Context, Local, tool_with};
/// use std::sync::atomic::{AtomicU32, Ordering};
///
/// #[derive(Default)]
/// struct Counter(AtomicU32);
///
/// impl Local for Counter {}
///
/// let count = tool_with("count", "Count this turn's calls", |(): (), cx: Context| async move {
///     (cx.local::<Counter>().0.fetch_add(1, Ordering::Relaxed) + 1).to_string()
/// });
/// ```
pub trait Local: Any + Send + Sync {
    /// The turn is about to end with this status. A run that is [waiting](Status::Waiting) may go on later.
    fn release(&self, _status: Status) {}
}

/// A run's locals, one of each type.
#[derive(Default)]
pub(crate) struct Locals(Mutex<Vec<Arc<dyn Local>>>);

impl Locals {
    pub(crate) fn get<T: Local + Default>(&self) -> Arc<T> {
        let find = |locals: &[Arc<dyn Local>]| {
            locals.iter().find_map(|local| {
                let local: Arc<dyn Any + Send + Sync> = local.clone();
                local.downcast().ok()
            })
        };
        let mut locals = self.0.lock();
        find(&locals).unwrap_or_else(|| {
            let new = Arc::new(T::default());
            locals.push(new.clone());
            new
        })
    }

    /// Removes them all, newest first, since a later one may use an earlier one.
    pub(crate) fn take(&self) -> impl Iterator<Item = Arc<dyn Local>> + use<> {
        std::mem::take(&mut *self.0.lock()).into_iter().rev()
    }
}
