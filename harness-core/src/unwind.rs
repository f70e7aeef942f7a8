//! Contains a panic in an application's code, so that it cannot take a run down.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The value of `work`, or `None` if it panicked.
pub(crate) fn catch_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
