//! Gives a check a call's arguments, in ways that cannot change what it checks.

use harness_core::Value;
use regex::{Captures, Regex};
use serde_json::Map;

use crate::{evidence::re, verifier::require};

/// The keys under which an argument may stand. A command's is left to the shell, as a variable.
const COMMANDS: [&str; 2] = ["run", "command"];
const PLACES: [&str; 4] = ["page", "draft", "json", "data"];
const TEXTS: [&str; 2] = ["contains", "prints"];

/// `$ARG_a`, `${ARG_a}`, or the start of a form such as `${ARG_a:-b}`.
fn variable() -> &'static Regex {
    re!(r"\$(?:ARG_(\w+)|\{ARG_(\w+)\}|\{ARG_(?<optional>\w+))")
}

fn name<'t>(found: &Captures<'t>) -> &'t str {
    found.iter().skip(1).flatten().next().map_or("", |name| name.as_str())
}

/// Arguments with which `check` can be tried before there is a call.
pub(super) fn sample(check: &Value) -> Value {
    variable().captures_iter(&check.to_string()).map(|found| (name(&found), "a")).collect()
}

/// The check with the arguments in their places, and the arguments that its commands name.
pub(super) fn fill(check: &Value, args: &Value) -> Result<(Value, Value), String> {
    let (mut check, mut named) = (check.clone(), Map::new());
    walk("", &mut check, args, &mut named)?;
    Ok((check, named.into()))
}

fn walk(key: &str, part: &mut Value, args: &Value, named: &mut Map<String, Value>) -> Result<(), String> {
    let text = match part {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| walk(key, item, args, named)),
        Value::Object(fields) => return fields.iter_mut().try_for_each(|(key, it)| walk(key, it, args, named)),
        Value::String(text) => text,
        _ => return Ok(()),
    };
    let (mut filled, mut from) = (String::new(), 0);
    for found in variable().captures_iter(text) {
        let (name, is_optional, whole) = (name(&found), found.name("optional").is_some(), found.get_match());
        // An empty variable could make the check pass.
        require(is_optional || !args[name].is_null(), &format!("the call has no argument `{name}`"))?;
        if COMMANDS.contains(&key) {
            named.insert(name.into(), args[name].clone());
            continue;
        }
        let value = args[name].as_str().map_or_else(|| args[name].to_string(), String::from);
        filled += &text[from..whole.start()];
        if is_optional || !(PLACES.contains(&key) || TEXTS.contains(&key)) {
            let keys = [&COMMANDS[..], &PLACES, &TEXTS].concat().join(", ");
            return Err(format!("`{key}` cannot take `${{ARG_{name}}}` so; these keys can, in that form: {keys}"));
        } else if key == "page" && !re!(r"^\w+://[^/]+/").is_match(&filled) {
            return Err(format!("`ARG_{name}` could choose the host; put it after the host and a `/`"));
        } else if value.trim().is_empty() {
            return Err(format!("`{name}` is empty"));
        } else if PLACES.contains(&key) && !re!(r"^\w[\w .-]*(/\w[\w .-]*)*$").is_match(&value) {
            return Err(format!(
                "`{name}` must be a plain name or path: letters, digits, spaces, `_`, `-`, `.` and `/`"
            ));
        }
        filled += &value;
        from = whole.end();
    }
    *text = filled + &text[from..];
    Ok(())
}
