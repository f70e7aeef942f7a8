//! Makes text from a model or a tool safe to write into a rule file.

use harness_core::{MASK, Value, json, text::shorten};

/// One line of JSON, which is YAML too, with nothing that could end a code span, hide or steer a terminal.
pub(super) fn data(value: &Value) -> String {
    let shown = |c: char| match c {
        '`' | '<' => false,
        _ => {
            c == ' ' || c.is_ascii_graphic() || (c.is_alphanumeric() && c.escape_debug().len() == 1)
        }
    };
    let escaped = |c: char| {
        c.encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect()
    };
    value
        .to_string()
        .chars()
        .map(|c| if shown(c) { c.to_string() } else { escaped(c) })
        .collect()
}

/// Text as a short JSON string in a code span.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", data(&json!(shorten(text, 300))))
}

/// Whether one `\u` escape can write it. YAML cannot read the surrogate pairs that JSON uses for other characters.
fn is_simple(c: char) -> bool {
    c.len_utf16() == 1
}

fn is_plain(text: &str, signs: &str) -> bool {
    (1..=120).contains(&text.len())
        && text
            .chars()
            .all(|c| is_simple(c) && (c.is_alphanumeric() || signs.contains(c)))
}

/// The text, if it is a literal name with no pattern syntax.
pub(super) fn name(text: &str) -> Option<&str> {
    is_plain(text, "_-.").then_some(text)
}

/// A path in the workspace that is no pattern.
pub(super) fn path(text: &str) -> Option<&str> {
    (is_plain(text, "_-./") && text.split('/').all(|part| !matches!(part, "" | "." | "..")))
        .then_some(text)
}

/// A program with at least one argument, and no syntax of the shell or of rules.
pub(super) fn command(text: &str) -> Option<&str> {
    let (program, _) = text.split_once(' ')?;
    (is_plain(text, " _-./:@") && name(program).is_some()).then_some(text)
}

/// Arguments with their values left out.
pub(super) fn shape(arguments: &Value) -> Value {
    match arguments {
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .filter(|(key, _)| name(key).is_some())
                .take(12);
            fields
                .map(|(key, value)| {
                    (
                        key.clone(),
                        if value.is_object() {
                            json!({})
                        } else {
                            shape(value)
                        },
                    )
                })
                .collect()
        }
        Value::Array(_) => json!([]),
        Value::String(_) => json!("TEXT"),
        Value::Number(_) => json!(1),
        other => other.clone(),
    }
}

/// Whether a rule can be copied as it is. One with a masked secret is not the rule that ran.
pub(super) fn is_copyable(value: &Value) -> bool {
    let text = value.to_string();
    !text.contains(MASK) && text.len() < 4000 && text.chars().all(is_simple)
}
