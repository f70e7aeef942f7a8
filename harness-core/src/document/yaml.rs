//! Reads YAML, refusing the forms in which it would silently drop part of what a person wrote.

use serde::de::DeserializeSeed;
use serde_path_to_error::{Deserializer as Tracked, Track};
use serde_saphyr::{
    Error, UserMessageFormatter,
    granit_parser::{Event, Parser, ScalarStyle},
};

use super::{Fault, unlocated};

pub(super) fn feed<T>(
    text: &str,
    checks: &[&str],
    seed: impl for<'de> DeserializeSeed<'de, Value = T>,
    track: &mut Track,
) -> Result<T, Fault> {
    if let Some(fault) = dropped_text(text).or_else(|| super::blank::find(text, checks)) {
        return Err(fault);
    }
    let options =
        serde_saphyr::options! { strict_booleans: true, with_snippet: false, emit_comments: false };
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        seed.deserialize(Tracked::new(yaml, track))
    })
    .map_err(|error| {
        (
            error.location().map_or(0, |at| at.line() as usize),
            in_plain_words(&error),
        )
    })
}

/// `run: ! grep x` would lose its `!`, and so mean the opposite. `Fix issue #12` would lose its number.
fn dropped_text(text: &str) -> Option<Fault> {
    Parser::new_from_str(text).map_while(Result::ok).find_map(|(event, span)| {
        let Event::Scalar { value, style, tag, .. } = event else { return None };
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Some((span.start.line(), "YAML drops a `!` at the start of text. Put quotes around it.".into()));
        }
        let rest = text.get(span.end.byte_offset()?..).filter(|_| matches!(style, ScalarStyle::Plain { .. }))?;
        // Pasted from a web page, `run: make` would be one sentence, and no check.
        if value.starts_with('\u{a0}') || value.starts_with("-\u{a0}") || value.contains(":\u{a0}") {
            return Some((span.start.line(), "this line has a no-break space; type an ordinary space there".into()));
        }
        rest.strip_prefix(" #")?.starts_with(|c: char| c.is_ascii_digit()).then(|| {
            let message = "YAML drops everything from ` #` on. Put quotes around the text, or a space after the `#`.";
            (span.end.line(), message.into())
        })
    })
}

fn in_plain_words(error: &Error) -> String {
    match error {
        Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            "expected a whole number, in digits alone and without quotes".into()
        }
        Error::Unexpected {
            expected: "mapping start",
            ..
        } => "expected keys with values, like `key: value`".into(),
        Error::Unexpected {
            expected: "sequence start",
            ..
        } => "expected a list, like `[a, b]`".into(),
        error => unlocated(error.render_with_formatter(&UserMessageFormatter)),
    }
}
