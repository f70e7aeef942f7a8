//! The rules that find secrets which nobody has declared.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::{Arc, LazyLock},
};

use super::{Found, Tag, shapes};
use crate::unwind::catch_panic;

type Rule = dyn Fn(&str) -> Vec<Range<usize>> + Send + Sync;

/// The rules that find text to mask, besides the secrets that are declared or found in the workspace.
///
/// The default finds private keys and the API keys of well-known issuers. Give your own rules to
/// [`Builder::masking`](crate::Builder::masking).
///
/// ```
/// use harness_core::{Masking, testing};
///
/// let cards = regex::Regex::new(r"\d{4}( \d{4}){3}").unwrap();
/// let masking = Masking::default().rule(move |text| cards.find_iter(text).map(|card| card.range()).collect());
/// let harness = testing::builder().masking(masking).build()?;
/// assert!(!harness.mask("Paid with 4111 1111 1111 1111.").contains("4111"));
/// # Ok::<_, harness_core::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Masking {
    skips_keys: bool,
    rules: Vec<Arc<Rule>>,
}

crate::debug::debug!(Masking, skips_keys);

impl Masking {
    /// No rules at all, not even the default ones.
    pub fn none() -> Self {
        Self {
            skips_keys: true,
            rules: Vec::new(),
        }
    }

    /// Adds a rule, which returns the byte ranges to mask in a text. If it panics, the whole text is masked.
    ///
    /// With such a rule, text is streamed a line at a time, so a match must not span lines. The placeholder of a match
    /// is the same only within one process, because a lasting one would let its reader test guesses.
    pub fn rule(
        mut self,
        find: impl Fn(&str) -> Vec<Range<usize>> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Arc::new(find));
        self
    }

    pub(super) fn merged(&self, other: &Self) -> Self {
        Self {
            skips_keys: self.skips_keys && other.skips_keys,
            rules: [&self.rules[..], &other.rules].concat(),
        }
    }

    pub(super) fn has_own_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub(super) fn find(&self, text: &str, found: &mut Vec<Found>) {
        static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if !self.skips_keys {
            found.extend(
                shapes::find(text)
                    .into_iter()
                    .map(|range| (range.clone(), Tag::of(&text[range]))),
            );
        }
        for rule in &self.rules {
            let whole = 0..text.len();
            for range in catch_panic(|| rule(text)).unwrap_or_else(|| vec![whole]) {
                let range =
                    text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
                if !range.is_empty() {
                    found.push((
                        range.clone(),
                        Tag::of("rule").and(SALT.hash_one(&text[range])),
                    ));
                }
            }
        }
    }
}
