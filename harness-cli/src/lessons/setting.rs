//! Sets one value in the text of a settings file.

use harness_core::{Value, document::Document, json};

use super::sanitize;
use crate::Settings;

/// The text with one value set, and its other lines as they were. It is `None` unless the result parses as valid
/// settings that differ in only that value.
pub(super) fn with_setting(text: &str, keys: &[String], value: Value) -> Option<String> {
    let read = |text: &str| Document::new("harness.yaml", text).parse::<Value>().ok();
    let mut wanted = if text.is_empty() {
        json!({})
    } else {
        read(text)?
    };
    let mut place = &mut wanted;
    for key in keys {
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[key];
    }
    *place = value;
    let (mark, body) = text
        .strip_prefix('\u{feff}')
        .map_or(("", text), |body| ("\u{feff}", body));
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = body.lines().map(Into::into).collect();
    set(&mut lines, keys, &wanted)?;
    let after = format!("{mark}{}{end}", lines.join(end));
    let is_valid = Document::new("harness.yaml", &after)
        .parse::<Settings>()
        .is_ok();
    (is_valid && read(&after)? == wanted).then_some(after)
}

/// Follows `keys` down the indented blocks, and writes what remains as one line of JSON.
fn set(lines: &mut Vec<String>, keys: &[String], mut wanted: &Value) -> Option<()> {
    let indent = |line: &str| {
        let rest = line.trim_start();
        (!rest.is_empty() && !rest.starts_with('#')).then(|| line.len() - rest.len())
    };
    let mut block = 0..lines.len();
    for (depth, key) in keys.iter().enumerate() {
        wanted = wanted.get(key)?;
        let filled: Vec<_> = block
            .clone()
            .filter_map(|at| Some((at, indent(&lines[at])?)))
            .collect();
        let margin = filled.first().map_or(0, |(_, margin)| *margin);
        let name = if sanitize::name(key).is_some() {
            key.clone()
        } else {
            sanitize::data(&json!(key))
        };
        let start = format!("{:margin$}{name}:", "");
        let line = format!("{start} {}", sanitize::data(wanted));
        let Some(found) = filled
            .iter()
            .position(|(at, _)| lines[*at].starts_with(&start))
        else {
            lines.insert(filled.last().map_or(block.end, |(at, _)| at + 1), line);
            break;
        };
        let at = filled[found].0;
        let last = filled[found + 1..]
            .iter()
            .take_while(|(_, deeper)| *deeper > margin)
            .last()
            .map_or(at, |it| it.0);
        let opens_block = last > at && indent(&lines[at][start.len()..]).is_none();
        if depth + 1 == keys.len() || !opens_block {
            let comment = lines[at]
                .find(" #")
                .map(|from| lines[at][from..].to_owned())
                .unwrap_or_default();
            lines.splice(at..=last, [line + &comment]);
            break;
        }
        block = at + 1..last + 1;
    }
    Some(())
}
