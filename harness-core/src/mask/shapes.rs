//! Finds keys by their shape, with no need to have been told of them.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// Keys whose issuers gave them a shape that nothing else has.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    const PATTERN: &str = r"(?x-u)
        (?: sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,} | [sr]k_live_[A-Za-z0-9]{20,}
            | gh[pousr]_[A-Za-z0-9]{36,} | github_pat_\w{40,} | glpat-[\w-]{20,} | xox[abprs]-[A-Za-z0-9-]{20,}
            | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | gsk_[A-Za-z0-9]{40,} | xai-[A-Za-z0-9]{40,}
            | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36} | pypi-AgE[\w-]{40,} )
        | -----BEGIN\x20[A-Z\x20]*PRIVATE\x20KEY-----
          (?: [\s\w+/=\\:,-]*? -----END\x20[A-Z\x20]*PRIVATE\x20KEY----- | (?:\s*[A-Za-z0-9+/=]{40,})+ )";
    Regex::new(PATTERN).expect("the pattern is fixed, and a test compiles it")
});

/// Every shape has 20 or more of a key's characters in a row, or a PEM marker. Most text has neither, and this
/// finds that out by looking at only a few bytes in each 20.
fn may_hold_a_key(text: &str) -> bool {
    // A table, since branches on each byte are hard to predict.
    static IN_KEY: LazyLock<[bool; 256]> = LazyLock::new(|| {
        std::array::from_fn(|byte| {
            (byte as u8).is_ascii_alphanumeric() || b"_-+/=".contains(&(byte as u8))
        })
    });
    let in_key = &*IN_KEY;
    let mut start = 0;
    while let Some(window) = text.as_bytes().get(start..start + 20) {
        let Some(gap) = window.iter().rposition(|byte| !in_key[usize::from(*byte)]) else {
            return true;
        };
        start += gap + 1;
    }
    text.contains("PRIVATE KEY-----")
}

/// Whether a word can begin after `before`. The escapes of JSON, URLs and terminals end in a letter or a digit.
fn is_word_start(before: &str) -> bool {
    match before.as_bytes() {
        []
        | [.., b'\\', b'n' | b'r' | b't']
        | [.., b'\\', b'u', _, _, _, _]
        | [.., b'%', b'0'..=b'9', _] => true,
        [.., b'[', b'm' | b'K'] | [.., b'[' | b';', _, b'm'] | [.., b'[' | b';', _, _, b'm'] => {
            true
        }
        [.., last] => !last.is_ascii_alphanumeric() && *last != b'_',
    }
}

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    if !may_hold_a_key(text) {
        return Vec::new();
    }
    let keys = SHAPES
        .find_iter(text)
        .filter(|key| key.as_str().starts_with('-') || is_word_start(&text[..key.start()]));
    keys.map(|key| key.range())
        .chain(super::pem::slices(text))
        .collect()
}
