//! Checksums, which detect damage to a row.

use harness_core::RunId;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Covers a row's text and its position, so that a row that has moved fails too.
pub(super) fn checksum(run: &RunId, numbers: &[u64], text: &str) -> i64 {
    let place = numbers.iter().fold(hash(run.as_str()) as u64, |sum, n| {
        xxh3_64_with_seed(&n.to_le_bytes(), sum)
    });
    xxh3_64_with_seed(text.as_bytes(), place) as i64
}

pub(super) fn hash(text: &str) -> i64 {
    xxh3_64_with_seed(text.as_bytes(), 0) as i64
}
