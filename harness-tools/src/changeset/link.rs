//! Reads a `Link` header.

/// The address whose relation is `next`.
pub(super) fn next(mut header: &str) -> Option<&str> {
    loop {
        let address;
        (address, header) = header.split_once('<')?.1.split_once('>')?;
        while let Some(parameter) = header.trim_start().strip_prefix(';') {
            let (name, rest) = parameter.split_at(parameter.find(['=', ';', ',']).unwrap_or(parameter.len()));
            let given;
            (given, header) = rest.strip_prefix('=').map_or(("", rest), |rest| value(rest.trim_start()));
            let is_next = |relation: &str| relation.eq_ignore_ascii_case("next");
            if name.trim().eq_ignore_ascii_case("rel") && given.split([' ', '\t', ',']).any(is_next) {
                return Some(address);
            }
        }
    }
}

/// A word or a quoted text, and what follows it.
fn value(text: &str) -> (&str, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        return text.split_at(text.find([';', ',']).unwrap_or(text.len()));
    };
    let mut is_escaped = false;
    let closes = |c| {
        let closes = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    };
    quoted.split_once(closes).unwrap_or((quoted, ""))
}
