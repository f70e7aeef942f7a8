//! The wording of evidence, within its bounds.

use harness_core::{Verdict, text::shorten};

/// The most that any built-in verifier hands back.
const MAX_BYTES: usize = 4000;
/// The most items of a list that are spelt out.
const MAX_ITEMS: usize = 12;

/// A pattern that is fixed in the source, compiled once.
macro_rules! re {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is fixed"));
        &*COMPILED
    }};
}
pub(crate) use re;

pub(crate) fn bounded(evidence: &str) -> String {
    shorten(evidence.trim(), MAX_BYTES).into_owned()
}

/// "1 test", "2 tests".
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `text` on one line of at most `limit` bytes.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    shorten(text.trim(), limit).replace(['\n', '\r'], " ")
}

/// The first few items, one on each line, and how many more there are.
pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<_> = items
        .by_ref()
        .take(MAX_ITEMS)
        .map(|item| clip(&item, 300))
        .collect();
    if let more @ 1.. = items.count() {
        lines.push(format!("and {more} more"));
    }
    lines.join("\n")
}

/// A failure that lists `problems`, or with none a pass on what was `observed`.
pub(crate) fn verdict(
    problems: impl IntoIterator<Item = String>,
    observed: impl std::fmt::Display,
) -> Verdict {
    let problems = list(problems);
    if problems.is_empty() {
        Verdict::pass(observed)
    } else {
        Verdict::fail(problems)
    }
}
