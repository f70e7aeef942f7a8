//! Tests through the public API.

mod documents;
