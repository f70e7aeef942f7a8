//! Records as text: JSON, its checksum, and the stretches of it that are worth storing once.

use std::ops::Range;

use harness_core::{RunId, journal::Record};
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fault::{Fault, Result};

/// A stretch of at least this many bytes is a payload.
const LARGE: usize = 512;

/// Reading recurses, so nothing deeper is written.
const MOST_DEPTH: usize = 256;

/// A record that is ready to be written.
pub(super) struct Encoded {
    pub(super) seq: u64,
    pub(super) at: u64,
    pub(super) json: String,
    /// In order, and not overlapping.
    pub(super) payloads: Vec<Range<usize>>,
}

impl Encoded {
    pub(super) fn new(record: &Record) -> Result<Self> {
        let (json, payloads) = encode(&record.event)?;
        Ok(Self { seq: record.seq, at: record.at, json, payloads })
    }
}

/// The JSON of `value`, and where its payloads are.
pub(super) fn encode(value: &impl serde::Serialize) -> Result<(String, Vec<Range<usize>>)> {
    let json = serde_json::to_string(value).map_err(|error| Fault::Failed(error.to_string()))?;
    let (mut payloads, mut end) = (Vec::new(), 0);
    for value in large_values(&json)?.into_iter().chain(std::iter::once(json.len()..json.len())) {
        let between = std::mem::replace(&mut end, value.end)..value.start;
        payloads.extend([between, value].into_iter().filter(|stretch| stretch.len() >= LARGE));
    }
    Ok((json, payloads))
}

/// The large strings, lists and objects that hold no other. Cutting there keeps a result or a list of tools
/// apart from the ids and counts around it, which differ from one record to the next.
fn large_values(json: &str) -> Result<Vec<Range<usize>>> {
    let (mut found, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        let value = match byte {
            b'"' => loop {
                match bytes.next() {
                    Some((_, b'\\')) => drop(bytes.next()),
                    Some((last, b'"')) => break at..last + 1,
                    Some(_) => {}
                    None => break at..json.len(),
                }
            },
            b'[' | b'{' if open.len() == MOST_DEPTH => {
                return Err(Fault::Failed(format!("a value is nested over the limit of {MOST_DEPTH} levels")));
            }
            b'[' | b'{' => {
                open.push(at);
                continue;
            }
            b']' | b'}' => open.pop().unwrap_or(at)..at + 1,
            _ => continue,
        };
        if value.len() >= LARGE && found.last().is_none_or(|last| last.end <= value.start) {
            found.push(value);
        }
    }
    Ok(found)
}

/// Reads text whose checksum is right, so that only a newer version can have made it unreadable.
pub(super) fn decode<T: DeserializeOwned>(json: &str, run: &RunId) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    // A model's arguments may be as deep as the parser's usual limit, and a record is deeper still.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|error| {
        let why = harness_core::text::shorten(&error.to_string(), 120).into_owned();
        Fault::Foreign(format!("holds data of run `{run}` from a newer version ({why}). Upgrade to read it"))
    })
}

/// Covers a row's text and its place, so that a row found in another place fails too.
pub(super) fn checksum(run: &RunId, numbers: &[u64], text: &str) -> i64 {
    let place = numbers.iter().fold(hash(run.as_str()) as u64, |sum, n| xxh3_64_with_seed(&n.to_le_bytes(), sum));
    xxh3_64_with_seed(text.as_bytes(), place) as i64
}

pub(super) fn hash(text: &str) -> i64 {
    xxh3_64_with_seed(text.as_bytes(), 0) as i64
}
