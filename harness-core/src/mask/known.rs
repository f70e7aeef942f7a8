//! The values that a masker has been told of, each in the forms in which it may be printed.

use std::collections::{BTreeMap, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use data_encoding::BASE64_NOPAD;
use serde_json::Value;

use super::{Found, Tag};
use crate::{Error, Result};

/// The base64 form of anything shorter would turn up by chance.
const MIN_ENCODED: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Known {
    secrets: BTreeMap<String, Tag>,
    /// Sorted, and in the order of the searcher's patterns.
    forms: Vec<(String, Tag)>,
    searcher: Option<Searcher>,
    longest: usize,
}

/// Most text holds no secret. Only a leftmost search can use SIMD to find that out, and only a standard one can then
/// report the forms that overlap.
#[derive(Clone)]
struct Searcher {
    leftmost: AhoCorasick,
    standard: AhoCorasick,
}

impl Known {
    pub(super) fn secrets(&self) -> Vec<String> {
        self.secrets.keys().cloned().collect()
    }

    pub(super) fn has(&self, secret: &str) -> bool {
        secret.trim().is_empty() || self.secrets.contains_key(secret.trim())
    }

    /// Adds the secrets of the list that is called `list`. One that is known already keeps its tag.
    pub(super) fn with(&self, list: &str, secrets: &[String]) -> Result<Self> {
        let mut known = self.clone();
        let mut taken: HashSet<Tag> = known.secrets.values().copied().collect();
        for (position, secret) in secrets.iter().map(|secret| secret.trim()).enumerate() {
            if known.has(secret) {
                continue;
            }
            let mut tag = Tag::of_key(secret).unwrap_or_else(|| Tag::of(list).and(position));
            while !taken.insert(tag) {
                tag = tag.and(position);
            }
            known.secrets.insert(secret.to_owned(), tag);
            known.forms.push((secret.to_owned(), tag));
            known.forms.extend(
                other_forms(secret)
                    .into_iter()
                    .enumerate()
                    .map(|(at, form)| (form, tag.and(at))),
            );
        }
        known.forms.sort_by(|a, b| a.0.cmp(&b.0));
        known.forms.dedup_by(|a, b| a.0 == b.0);
        known.longest = known
            .forms
            .iter()
            .map(|(form, _)| form.len())
            .max()
            .unwrap_or(0);
        let build = |kind| {
            let built = AhoCorasick::builder()
                .match_kind(kind)
                .build(known.forms.iter().map(|(form, _)| form));
            built.map_err(|_| Error::Invalid("the secrets are too large to mask".into()))
        };
        let searcher = Searcher {
            leftmost: build(MatchKind::LeftmostFirst)?,
            standard: build(MatchKind::Standard)?,
        };
        known.searcher = Some(searcher);
        Ok(known)
    }

    pub(super) fn find(&self, text: &str) -> Vec<Found> {
        let Some(searcher) = self
            .searcher
            .as_ref()
            .filter(|searcher| searcher.leftmost.is_match(text))
        else {
            return Vec::new();
        };
        searcher
            .standard
            .find_overlapping_iter(text)
            .map(|found| (found.range(), self.forms[found.pattern().as_usize()].1))
            .collect()
    }

    /// Where the longest end of `text` starts that more text could make a secret.
    pub(super) fn unfinished(&self, text: &str) -> Option<usize> {
        let begins_a_form = |end: &str| {
            let next = self.forms.partition_point(|(form, _)| form.as_str() < end);
            self.forms
                .get(next)
                .is_some_and(|(form, _)| form.starts_with(end))
        };
        (text.len().saturating_sub(self.longest)..text.len())
            .find(|at| text.get(*at..).is_some_and(begins_a_form))
    }
}

fn other_forms(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut forms = vec![quoted[1..quoted.len() - 1].to_owned()];
    if secret.contains('\n') {
        // A key of many lines is often shown a few lines at a time, or with other line ends.
        forms.extend(
            secret
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= 16)
                .map(String::from),
        );
    }
    // Encoders differ in the punctuation that they leave alone, and in how they write a space.
    for plain in ["-._~", "-._~/", "-._~!*'()"] {
        let encoded = percent_encoded(secret, plain);
        forms.push(encoded.replace("%20", "+"));
        forms.push(encoded);
    }
    if secret.len() >= MIN_ENCODED {
        forms.push(data_encoding::BASE64.encode(secret.as_bytes()));
        forms.extend((0..3).map(|offset| base64_inside(secret, offset)));
    }
    forms
}

fn percent_encoded(secret: &str, plain: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || plain.as_bytes().contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    secret.bytes().map(encode).collect()
}

/// The base64 characters that depend on `secret` alone, when it starts `offset` bytes into a group of three.
fn base64_inside(secret: &str, offset: usize) -> String {
    let encoded = BASE64_NOPAD.encode(&[&[0; 2][..offset], secret.as_bytes()].concat());
    encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned()
}
