//! Gives a check a call's arguments, in ways that cannot change what it checks.

use harness_core::Value;
use harness_tools::shell::arguments_in;
use serde_json::Map;

use crate::{evidence::re, halt::require};

/// The keys under which an argument may stand. A command's is left to the shell, as a variable.
const COMMANDS: [&str; 2] = ["run", "command"];
const PLACES: [&str; 4] = ["page", "draft", "json", "data"];
const TEXTS: [&str; 2] = ["contains", "prints"];

/// A call's arguments, by name.
pub(super) type Arguments<'a> = &'a dyn Fn(&str) -> Value;

/// The check with the arguments in their places, and the arguments that its commands name.
pub(super) fn fill(check: &Value, args: Arguments<'_>) -> Result<(Value, Value), String> {
    let mut check = check.clone();
    let mut named = Map::new();
    walk("", &mut check, args, &mut named)?;
    Ok((check, named.into()))
}

fn walk(
    key: &str,
    part: &mut Value,
    args: Arguments<'_>,
    named: &mut Map<String, Value>,
) -> Result<(), String> {
    let text = match part {
        Value::Array(items) => {
            return items
                .iter_mut()
                .try_for_each(|item| walk(key, item, args, named));
        }
        Value::Object(fields) => {
            return fields
                .iter_mut()
                .try_for_each(|(key, it)| walk(key, it, args, named));
        }
        Value::String(text) => text,
        _ => return Ok(()),
    };
    let mut filled = String::new();
    let mut from = 0;
    for (before, name, after) in arguments_in(text) {
        let value = args(name);
        let is_braced = before.ends_with("${");
        // An empty variable could make the check pass.
        let is_optional = is_braced && after.starts_with(":-");
        require(
            is_optional || !value.is_null(),
            &format!("the call has no argument `{name}`"),
        )?;
        if COMMANDS.contains(&key) {
            named.insert(name.into(), value);
            continue;
        }
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        let around = match is_braced {
            true => before.strip_suffix("${").zip(after.strip_prefix('}')),
            false => before.strip_suffix('$').zip(Some(after)),
        };
        let Some((before, after)) =
            around.filter(|_| PLACES.contains(&key) || TEXTS.contains(&key))
        else {
            let keys = [&COMMANDS[..], &PLACES, &TEXTS].concat().join(", ");
            return Err(format!(
                "`{key}` cannot take `${{ARG_{name}}}` so; these keys can, in that form: {keys}"
            ));
        };
        filled += &before[from..];
        if key == "page" && !re!(r"^\w+://[^/]+/").is_match(&filled) {
            return Err(format!(
                "`ARG_{name}` could choose the host; put it after the host and a `/`"
            ));
        } else if value.trim().is_empty() {
            return Err(format!("`{name}` is empty"));
        } else if PLACES.contains(&key) && !re!(r"^\w[\w .-]*(/\w[\w .-]*)*$").is_match(&value) {
            return Err(format!(
                "`{name}` must be a plain name or path: letters, digits, spaces, `_`, `-`, `.` and `/`"
            ));
        }
        filled += &value;
        from = text.len() - after.len();
    }
    *text = filled + &text[from..];
    Ok(())
}
