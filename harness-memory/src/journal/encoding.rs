//! Encodes records as JSON, and finds the payloads: large ranges of that JSON, which are stored only once.

use std::ops::Range;

use harness_core::{RunId, journal::Record};
use serde::de::DeserializeOwned;

use crate::error::{DbError, Result};

/// A range of at least this many bytes is a payload.
const MIN_PAYLOAD_BYTES: usize = 512;

/// Decoding is recursive, so a value that is nested more deeply is refused when it is written.
const MAX_DEPTH: usize = 256;

/// A record that is ready to be written.
#[derive(Clone)]
pub(crate) struct Encoded {
    pub(crate) seq: u64,
    pub(crate) at: u64,
    pub(crate) json: String,
    /// In order, and not overlapping.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(crate) payloads: Vec<Range<usize>>,
}

impl Encoded {
    pub(crate) fn new(record: &Record) -> Result<Self> {
        let (json, payloads) = encode(&record.event)?;
        Ok(Self {
            seq: record.seq,
            at: record.at,
            json,
            payloads,
        })
    }
}

/// The JSON of `value`, and where its payloads are.
pub(crate) fn encode(value: &impl serde::Serialize) -> Result<(String, Vec<Range<usize>>)> {
    let json = serde_json::to_string(value).map_err(|error| DbError::Failed(error.to_string()))?;
    let mut payloads = Vec::new();
    let mut end = 0;
    for value in large_values(&json)?
        .into_iter()
        .chain(std::iter::once(json.len()..json.len()))
    {
        let between = std::mem::replace(&mut end, value.end)..value.start;
        payloads.extend(
            [between, value]
                .into_iter()
                .filter(|range| range.len() >= MIN_PAYLOAD_BYTES),
        );
    }
    Ok((json, payloads))
}

/// The large strings, lists and objects that contain no other large value. Cutting there separates a tool result or a
/// list of tools from the ids and counts around it, which differ from one record to the next.
fn large_values(json: &str) -> Result<Vec<Range<usize>>> {
    let mut found = Vec::<Range<usize>>::new();
    let mut open = Vec::new();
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
            b'[' | b'{' if open.len() == MAX_DEPTH => {
                return Err(DbError::Failed(format!(
                    "a value is nested over the limit of {MAX_DEPTH} levels"
                )));
            }
            b'[' | b'{' => {
                open.push(at);
                continue;
            }
            b']' | b'}' => open.pop().unwrap_or(at)..at + 1,
            _ => continue,
        };
        if value.len() >= MIN_PAYLOAD_BYTES
            && found.last().is_none_or(|last| last.end <= value.start)
        {
            found.push(value);
        }
    }
    Ok(found)
}

/// Decodes JSON that is known to be intact. If that fails, a newer version must have written it.
pub(crate) fn decode<T: DeserializeOwned>(json: &str, run: &RunId) -> Result<T> {
    harness_core::store::from_json(json).map_err(|why| {
        DbError::Incompatible(format!(
            "holds data of run `{run}` from a newer version ({why}). Upgrade to read it"
        ))
    })
}
