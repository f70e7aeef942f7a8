//! Benchmarks of the harness.
