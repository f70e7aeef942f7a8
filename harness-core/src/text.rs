//! Shortening and safe printing, for tools and verifiers to share.

use std::borrow::Cow;

/// Keeps the head and tail of `text`, at most `limit` bytes in all, and says how much lay between.
///
/// ```
/// let short = harness_core::text::shorten(&"é".repeat(500), 100).into_owned();
/// assert!(short.len() <= 100 && short.contains("bytes left out"));
/// ```
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    const MARKER: usize = 40;
    if text.len() <= limit {
        return text.into();
    }
    let Some(room) = limit.checked_sub(MARKER) else {
        return text[..text.floor_char_boundary(limit)].into();
    };
    let (head, tail) = ends(text, room);
    format!(
        "{head}\n[{} bytes left out]\n{tail}",
        text.len() - head.len() - tail.len()
    )
    .into()
}

/// The first `most` characters of `text`, and an ellipsis if there are more.
///
/// ```
/// assert_eq!(harness_core::text::clip("שלום עולם", 4), "שלום…");
/// ```
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The first and last part of a text that is longer than `room`, cut between characters.
pub(crate) fn ends(text: &str, room: usize) -> (&str, &str) {
    let half = room / 2;
    (
        &text[..text.floor_char_boundary(half)],
        &text[text.ceil_char_boundary(text.len().saturating_sub(half))..],
    )
}

/// The option that `word` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    options: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if word.len() > 256 {
        return None;
    }
    let word = word.to_lowercase();
    let score = |option: &str| {
        // Jaro-Winkler misses two swapped letters in a short word.
        let one_slip = word.len() > 2 && strsim::osa_distance(&word, option) == 1;
        strsim::jaro_winkler(&word, option).max(if one_slip { 0.85 } else { 0.0 })
    };
    let scored = options
        .into_iter()
        .map(|option| (score(&option.to_lowercase()), option));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, option)| option)
}

/// " Did you mean `x`?" when an option is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, options)
        .map(|near| format!(" Did you mean `{near}`?"))
        .unwrap_or_default()
}

/// Spells out the characters that would steer a terminal or reorder a line. Newlines and tabs stay.
///
/// ```
/// assert_eq!(harness_core::text::printable("a\x1b[2Jb"), "a\\u{1b}[2Jb");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe.into()
}

/// The names in backticks, separated by commas.
pub(crate) fn listed(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}
