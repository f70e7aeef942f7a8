//! Finds the lines of a private key that are shown without the line that begins it, as `tail`, `grep` and diffs do.
//!
//! Such a line is known only by its look, so a certificate's passes for one unless its own first or last line is there.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// What may stand before a key's line: a file's name or line number, a diff's or comment's sign, an opening quote.
static MARGIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:.*"|\S*:|(?:(?:\S*[:-])?\s*\d+[:\t-])?[\s<>#+/-]*)$"#)
        .expect("the pattern is fixed")
});
/// PEM's lines have 64 characters and OpenSSH's 70. A `+` at the start may be the line's own or a diff's.
const WIDTHS: [usize; 6] = [62, 63, 64, 68, 69, 70];

pub(super) fn slices(text: &str) -> Vec<Range<usize>> {
    if !has_full_line(text.as_bytes()) && !text.contains("PRIVATE KEY-----") {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut block = Vec::new();
    let mut start = 0;
    let mut in_public = false;
    let mut after_full = false;
    for whole in text.split_inclusive('\n').flat_map(escaped_lines) {
        let line = whole
            .trim_end()
            .trim_end_matches("\\n")
            .trim_end_matches("\\r");
        let body = &line[line
            .trim_end_matches(|c: char| c.is_ascii() && is_base64(c as u8))
            .len()..];
        let body = body.trim_start_matches('+');
        let range = start + line.len() - body.len()..start + line.len();
        start += whole.len();
        if !line.contains(char::is_alphanumeric) {
            continue;
        }
        // A value that is all of the text, such as an id, is no line of anything.
        if !body.is_empty()
            && line.len() < text.len()
            && MARGIN.is_match(&line[..line.len() - body.len()])
        {
            let is_full = is_full(body.as_bytes());
            let is_last = after_full && body.len() < 70 && body.len() % 2 == 0;
            block.push((range, is_full || is_last));
            after_full = is_full;
            continue;
        }
        let ends = line.contains("-----END ");
        let is_private = line.contains("PRIVATE KEY");
        if ends && is_private {
            block
                .last_mut()
                .into_iter()
                .for_each(|(_, is_key)| *is_key = true);
        } else if ends || in_public {
            block.clear();
        }
        found.append(&mut block);
        in_public = line.contains("-----BEGIN ") && !is_private;
        after_full = false;
    }
    found.extend(block.into_iter().filter(|_| !in_public));
    found
        .into_iter()
        .filter_map(|(range, is_key)| is_key.then_some(range))
        .collect()
}

/// Whether a key's short last line, which is known only by the full one before it, may still be coming.
pub(super) fn may_go_on(width: usize, after: &str) -> bool {
    WIDTHS.contains(&width) && after.len() < 200 && after.matches('\n').count() < 2
}

/// Splits after each `\n` that is written as in JSON.
fn escaped_lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let line;
        (line, text) = text.split_at(text.find("\\n").map_or(text.len(), |at| at + 2));
        Some(line).filter(|line| !line.is_empty())
    })
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Hashes, paths and names of this length are not so evenly of both cases.
fn is_mixed(run: &[u8]) -> bool {
    [u8::is_ascii_uppercase, u8::is_ascii_lowercase]
        .iter()
        .all(|case| run.iter().filter(|c| case(c)).count() >= 10)
}

fn is_full(body: &[u8]) -> bool {
    WIDTHS.contains(&body.len()) && is_mixed(body)
}

/// Every text is put to this, so it looks only around every 62nd byte, on one of which any full line lies.
fn has_full_line(text: &[u8]) -> bool {
    (WIDTHS[0] - 1..text.len()).step_by(WIDTHS[0]).any(|at| {
        let before = text[..at]
            .iter()
            .rev()
            .take(73)
            .take_while(|byte| is_base64(**byte))
            .count();
        let after = text[at..]
            .iter()
            .take(73)
            .take_while(|byte| is_base64(**byte))
            .count();
        (WIDTHS[0]..73).contains(&(before + after)) && is_mixed(&text[at - before..at + after])
    })
}
