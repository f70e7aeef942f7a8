//! Entries that need not match anything: `{optional: secrets}` in a file, and `"optional: secrets"` in code.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

const MARK: &str = "optional: ";

/// An entry without its mark, if it has one.
pub(super) fn plain(entry: &str) -> &str {
    entry.strip_prefix(MARK).unwrap_or(entry).trim()
}

pub(super) fn is_optional(entry: &str) -> bool {
    entry.starts_with(MARK)
}

pub(super) fn entries<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    Ok(harness_core::document::names(list)?.into_iter().map(|Entry(entry)| entry).collect())
}

/// An empty list allows nothing, unlike no list.
pub(super) fn given<'de, D: Deserializer<'de>>(list: D) -> Result<Option<Vec<String>>, D::Error> {
    entries(list).map(Some)
}

struct Entry(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Marked {
    optional: String,
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(entry: D) -> Result<Self, D::Error> {
        entry.deserialize_any(EntryVisitor).map(Self)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, which may need quotes, or {optional: text}")
    }

    fn visit_str<E: Error>(self, entry: &str) -> Result<String, E> {
        Ok(entry.into())
    }

    fn visit_u64<E: Error>(self, entry: u64) -> Result<String, E> {
        Ok(entry.to_string())
    }

    fn visit_bool<E: Error>(self, entry: bool) -> Result<String, E> {
        Ok(entry.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<String, A::Error> {
        Marked::deserialize(MapAccessDeserializer::new(fields)).map(|marked| format!("{MARK}{}", marked.optional))
    }
}
