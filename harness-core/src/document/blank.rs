//! Finds values left blank in the checks of a YAML file, which would be read as not given and so check nothing.
//!
//! This reads the text, since a parsed blank cannot be told from the `null` of a Rust caller or of a journal.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::document::Fault;

/// A list or a map that has begun and not ended.
#[derive(Default)]
struct Open {
    is_map: bool,
    /// The key whose value is being read.
    key: Option<String>,
    /// How many keys it has had, but for `name`.
    keys: usize,
    /// A blank first key, which is a bare kind unless another key follows.
    bare: Option<Fault>,
}

pub(crate) fn blank_in_check(text: &str) -> Option<Fault> {
    let mut open = Vec::<Open>::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                open.push(Open { is_map: matches!(event, Event::MappingStart { .. }), ..Open::default() });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(open.pop()),
            Event::Scalar { value, style, .. } => {
                let last = open.last_mut()?;
                if last.is_map && last.key.is_none() {
                    last.keys += usize::from(value != "name");
                    if last.keys > 1 && last.bare.is_some() {
                        return last.bare.take();
                    }
                    last.key = Some(value.into_owned());
                    continue;
                }
                let written = span.start.byte_offset().zip(span.end.byte_offset()).and_then(|(a, b)| text.get(a..b));
                if value == "~" && matches!(style, ScalarStyle::Plain { .. }) && written != Some("~") {
                    let found = refusal(&mut open, span.start.line());
                    if found.is_some() {
                        return found;
                    }
                }
            }
            Event::Alias { .. } => {}
            _ => continue,
        }
        if let Some(last) = open.last_mut() {
            last.key = None;
        }
    }
    None
}

/// Judges a blank at the place that `open` leads to.
fn refusal(open: &mut [Open], line: usize) -> Option<Fault> {
    let path: Vec<_> = open.iter().filter_map(|open| open.key.as_deref()).collect();
    let (key, groups) = match &path[..] {
        ["done_when" | "checks" | "check", within @ ..]
        | ["gates", "check", within @ ..]
        | ["sub_agents", _, "done_when", within @ ..]
        | ["change_sets", _, "verify", within @ ..] => within.split_last()?,
        _ => return None,
    };
    let advice = "Put quotes around text that starts with `#`, which is otherwise a comment. \
        If no value is meant, remove it or write `null`.";
    let fault = (line, format!("`{key}` is blank. {advice}"));
    let is_in_check = groups.iter().all(|key| matches!(*key, "all" | "any"));
    match (*key, open.last().filter(|last| last.is_map && is_in_check).map(|last| last.keys)) {
        // These kinds stand bare among their options too.
        ("name" | "review" | "approval" | "changed", Some(_)) => None,
        (_, Some(1)) => {
            open.last_mut()?.bare = Some(fault);
            None
        }
        _ => Some(fault),
    }
}
