//! Keeps secrets out of everything that is stored, shown or sent.

mod known;
mod pem;
mod rules;
mod shapes;
mod tag;

use std::{borrow::Cow, ops::Range, sync::Arc};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::Result;
use known::Known;
pub use rules::Masking;
use tag::Tag;

/// How every placeholder for a secret begins, so text that holds one contains this.
///
/// Six hex digits in brackets follow, as in `[secret hidden][3fa9c1]`. They are the same wherever that secret is
/// masked, and differ from one secret to the next. A secret of several lines has a placeholder for each line.
pub const MASK: &str = "[secret hidden]";

const MIN_CREDENTIAL_BYTES: usize = 8;

type Found = (Range<usize>, Tag);

#[derive(Default)]
pub(crate) struct Masker {
    known: Mutex<Arc<Known>>,
    masking: Masking,
}

impl Masker {
    pub(crate) fn new(secrets: &[String], masking: Masking) -> Result<Self> {
        let masker = Self {
            masking,
            known: Mutex::default(),
        };
        masker.learn("harness", secrets).map(|()| masker)
    }

    /// A masker that knows what this one does, and learns on its own from here on.
    pub(crate) fn fork(&self) -> Self {
        Self {
            known: Mutex::new(self.known()),
            masking: self.masking.clone(),
        }
    }

    /// A fork that also masks whatever `other` does.
    pub(crate) fn merged(&self, other: &Self) -> Result<Self> {
        let merged = Self {
            masking: self.masking.merged(&other.masking),
            ..self.fork()
        };
        merged.learn("sub-agent", &other.secrets()).map(|()| merged)
    }

    /// Learns the credentials of a model or a tool. Local servers take any word as a key, and masking a short one
    /// such as "ollama" would garble ordinary text.
    pub(crate) fn learn_credentials(&self, mut credentials: Vec<String>) -> Result<()> {
        credentials.retain(|credential| credential.trim().len() >= MIN_CREDENTIAL_BYTES);
        self.learn("credentials", &credentials)
    }

    /// Masks these too from now on. A secret's placeholder may depend on `list` and on its position there.
    pub(crate) fn learn(&self, list: &str, secrets: &[String]) -> Result<()> {
        let mut known = self.known.lock();
        if !secrets.iter().all(|secret| known.has(secret)) {
            *known = Arc::new(known.with(list, secrets)?);
        }
        Ok(())
    }

    fn known(&self) -> Arc<Known> {
        self.known.lock().clone()
    }

    /// Where the secrets lie, in order and with overlaps joined.
    fn find(&self, text: &str) -> Vec<Found> {
        let mut found = self.known().find(text);
        self.masking.find(text, &mut found);
        // A secret such as `hidden` must not be found again in its own placeholder.
        if !found.is_empty() {
            let masks: Vec<_> = text.match_indices(MASK).map(|(at, _)| at).collect();
            found.retain(|(range, _)| {
                let before = masks[..masks.partition_point(|mask| *mask <= range.start)].last();
                before.is_none_or(|mask| range.end > mask + MASK.len())
            });
        }
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        found.dedup_by(|(next, next_tag), (last, last_tag)| {
            let overlaps = next.start < last.end;
            if overlaps && next.end > last.end {
                *last_tag = last_tag.and((next.start - last.start, *next_tag));
                last.end = next.end;
            }
            overlaps
        });
        found
    }

    /// Each line's part of each secret, with its placeholder. Masking keeps lines and their indentation as they are.
    pub(crate) fn placeholders(&self, text: &str) -> Vec<(Range<usize>, String)> {
        let mut placeholders = Vec::new();
        for (range, tag) in self.find(text) {
            if !text[range.clone()].contains('\n') {
                placeholders.push((range, tag.placeholder()));
                continue;
            }
            let mut next = range.start;
            for (number, line) in text[range].split_inclusive('\n').enumerate() {
                let start = next + line.len() - line.trim_start().len();
                next += line.len();
                let part = line.trim();
                if !part.is_empty() {
                    let tag = Tag::of_key(part).unwrap_or_else(|| tag.and(("line", number)));
                    placeholders.push((start..start + part.len(), tag.placeholder()));
                }
            }
        }
        placeholders
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.placeholders(text);
        if found.is_empty() {
            return text.into();
        }
        let mut masked = String::with_capacity(text.len());
        let mut from = 0;
        for (range, placeholder) in found {
            masked.extend([&text[from..range.start], &placeholder]);
            from = range.end;
        }
        (masked + &text[from..]).into()
    }

    /// The masked text, shortened to `limit` bytes. Masking comes first, so that a cut never leaves half of a secret.
    pub(crate) fn within(&self, text: &str, limit: usize) -> String {
        crate::text::shorten(&self.text(text), limit).into_owned()
    }

    /// Masks every string and key inside `value`, and says whether there was anything to mask.
    pub(crate) fn json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                let Cow::Owned(masked) = self.text(text) else {
                    return false;
                };
                *text = masked;
                true
            }
            Value::Array(items) => items
                .iter_mut()
                .fold(false, |any, item| self.json(item) | any),
            Value::Object(fields) => {
                let in_keys = fields
                    .keys()
                    .any(|key| matches!(self.text(key), Cow::Owned(_)));
                if in_keys {
                    *fields = std::mem::take(fields)
                        .into_iter()
                        .map(|(key, item)| (self.text(&key).into_owned(), item))
                        .collect();
                }
                fields
                    .values_mut()
                    .fold(in_keys, |any, item| self.json(item) | any)
            }
            _ => false,
        }
    }

    /// Masks every string inside a value of our own whose strings are free text.
    pub(crate) fn all<T: Serialize + DeserializeOwned + Default>(&self, value: T) -> T {
        let Ok(mut json) = serde_json::to_value(&value) else {
            return T::default();
        };
        if self.json(&mut json) {
            T::deserialize(json).unwrap_or_default()
        } else {
            value
        }
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        self.known().secrets()
    }

    /// Adds `piece` to the streamed text that is `held`, and releases what can no longer be part of a secret.
    pub(crate) fn stream(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        // A key's own characters, and those of an escape that may stand before it.
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_-+/=\\%[;".contains(c);
        if piece.chars().all(in_word) {
            return String::new();
        }
        let mut safe = held.trim_end_matches(in_word).len();
        if self.masking.has_own_rules() {
            safe = held.rfind('\n').map_or(0, |end| end + 1);
        }
        if let Some(begin) = held
            .rfind("-----BEGIN")
            .filter(|at| !closed_block(&held[*at..]))
        {
            safe = safe.min(begin);
        }
        safe = self
            .known()
            .unfinished(held)
            .map_or(safe, |start| safe.min(start));
        if safe == 0 {
            return String::new();
        }
        let found: Vec<_> = self
            .find(held)
            .into_iter()
            .map(|(range, _)| range)
            .collect();
        if let Some(line) = found
            .last()
            .filter(|last| pem::may_go_on(last.len(), &held[last.end..]))
        {
            safe = safe.min(line.start);
        }
        safe = found
            .iter()
            .find(|secret| secret.contains(&safe))
            .map_or(safe, |secret| secret.start);
        let released = self.text(&held[..safe]).into_owned();
        held.drain(..safe);
        released
    }
}

/// Whether a PEM block has ended, or has run on for longer than any key does.
fn closed_block(block: &str) -> bool {
    block.len() > 16_384
        || block
            .split_once("-----END")
            .is_some_and(|(_, end)| end.contains("-----"))
}
