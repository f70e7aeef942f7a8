//! Finds the arguments that a line names.

/// Each word `ARG_name` in `text`, whatever a shell would make of it: the text before it, `name`, and the text after.
pub fn arguments_in(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let starts = text
        .match_indices("ARG_")
        .map(|(at, prefix)| (&text[..at], &text[at + prefix.len()..]));
    starts
        .filter(|(before, _)| !before.ends_with(is_word))
        .filter_map(|(before, rest)| {
            let (name, after) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            (!name.is_empty()).then_some((before, name, after))
        })
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
