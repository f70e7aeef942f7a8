//! Finds values left blank in the checks of a YAML file, which would be read as not given and so check nothing.
//!
//! This reads the text, since a parsed blank cannot be told from the `null` of a Rust caller or of a journal.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::Fault;

const ADVICE: &str = "Put quotes around text that starts with `#`, which is otherwise a comment. \
    If no value is meant, remove it or write `null`.";

/// A list or a map that the parser is inside.
#[derive(Default)]
struct Level {
    is_map: bool,
    /// The key whose value is being read.
    key: Option<String>,
    /// How many keys it has had so far, not counting `name`.
    keys: usize,
    /// A blank first key. It names a check with no arguments, unless another key follows.
    pending: Option<Fault>,
}

/// The first blank under one of `places`; see [`Document::refuse_blank_checks`](super::Document::refuse_blank_checks).
pub(super) fn find(text: &str, places: &[&str]) -> Option<Fault> {
    let mut levels = Vec::<Level>::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                levels.push(Level {
                    is_map: matches!(event, Event::MappingStart { .. }),
                    ..Level::default()
                });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(levels.pop()),
            Event::Scalar { value, style, .. } => {
                let level = levels.last_mut()?;
                if level.is_map && level.key.is_none() {
                    level.keys += usize::from(value != "name");
                    if level.keys > 1 && level.pending.is_some() {
                        return level.pending.take();
                    }
                    level.key = Some(value.into_owned());
                    continue;
                }
                // The parser reports a blank as a `~` that is not in the text.
                let written = span
                    .start
                    .byte_offset()
                    .zip(span.end.byte_offset())
                    .and_then(|(a, b)| text.get(a..b));
                if value == "~"
                    && matches!(style, ScalarStyle::Plain { .. })
                    && written != Some("~")
                    && let Some(fault) = classify(&mut levels, places, span.start.line())
                {
                    return Some(fault);
                }
            }
            Event::Alias { .. } => {}
            _ => continue,
        }
        if let Some(level) = levels.last_mut() {
            level.key = None;
        }
    }
    None
}

/// Decides whether the blank value inside `levels` is a mistake.
fn classify(levels: &mut [Level], places: &[&str], line: usize) -> Option<Fault> {
    let path: Vec<_> = levels
        .iter()
        .filter_map(|level| level.key.as_deref())
        .collect();
    let (key, groups) = places
        .iter()
        .find_map(|place| strip_place(&path, place))?
        .split_last()?;
    let fault = (line, format!("`{key}` is blank. {ADVICE}"));
    // These kinds of check may be blank even when options follow them.
    let may_be_blank = matches!(*key, "name" | "review" | "approval" | "changed");
    let is_key_of_check = groups.iter().all(|key| matches!(*key, "all" | "any"));
    match levels
        .last_mut()
        .filter(|level| level.is_map && is_key_of_check)
    {
        Some(_) if may_be_blank => None,
        Some(level) if level.keys == 1 => {
            level.pending = Some(fault);
            None
        }
        _ => Some(fault),
    }
}

/// The keys of `path` after those that `place` matches.
fn strip_place<'a>(path: &'a [&'a str], place: &str) -> Option<&'a [&'a str]> {
    place.split('.').try_fold(path, |path, wanted| {
        let (key, rest) = path.split_first()?;
        (wanted == "*" || wanted == *key).then_some(rest)
    })
}
