//! Going away.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use crate::{
    document::{expand_home, is_loopback, needs_expanding, read_text, shown_name, variable_name},
    error::{causes, explain},
    schema::{check_schema, tag_first},
};

/// A random number. The standard library seeds its hashers from the operating system, and never repeats a seed.
pub fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// Locks state that a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
