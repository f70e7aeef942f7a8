//! Reads a `Link` header, as RFC 8288 defines it.

use std::sync::LazyLock;

use regex::Regex;

/// Matches an address, or one of the parameters that follow it. A quoted value is taken whole, so nothing in it can pass
/// for either.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"<(?<address>[^>]*)>|;(?<name>[^=;,]*)=\s*(?<value>"(?:\\.|[^"\\])*"?|[^;,]*)"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

/// The address whose relation is `next`.
pub(super) fn next(header: &str) -> Option<&str> {
    let mut address = None;
    for part in PART.captures_iter(header) {
        if let Some(found) = part.name("address") {
            address = Some(found.as_str());
        } else if part["name"].trim().eq_ignore_ascii_case("rel")
            && part["value"]
                .split([' ', '\t', ',', '"'])
                .any(|relation| relation.eq_ignore_ascii_case("next"))
        {
            return address;
        }
    }
    None
}
