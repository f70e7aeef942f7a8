//! Secrets in settings that cannot be read or used. It errs toward masking too much.

use harness_core::Value;

/// Shorter texts that are only suspected would be masked inside ordinary words.
const SHORTEST: usize = 8;

/// The credentials that these settings give, whether or not the client that they are for can be made.
pub(crate) fn credentials(settings: &Value, is_one: bool) -> Vec<String> {
    let under =
        |(key, value): (&String, _)| credentials(value, is_one || ["bearer", "password", "headers"].contains(&&**key));
    match settings {
        Value::Object(fields) => fields.iter().flat_map(under).collect(),
        Value::Array(items) => items.iter().flat_map(|item| credentials(item, is_one)).collect(),
        Value::String(text) if is_one => {
            let names = text.split('$').skip(1).filter_map(|rest| rest.trim_start_matches('{').split('}').next());
            let variables = names.filter_map(|name| std::env::var(name).ok());
            let literal = [text.as_str(), text.trim_start_matches("Bearer ")].map(String::from);
            let literal = literal.into_iter().filter(|text| !text.contains("${"));
            variables.map(|value| value.trim().into()).chain(literal).filter(|it| it.len() >= SHORTEST).collect()
        }
        _ => Vec::new(),
    }
}

/// The variables that a block names or that look like keys, and its own values if it may hold a credential.
pub(crate) fn secrets_of(block: &[&str]) -> Vec<String> {
    let text = block.iter().copied().filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n");
    let words: std::collections::HashSet<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        // A model's key is in its provider's variable, which the settings need not name.
        let shortest = if words.contains(&*name) {
            4
        } else if name.ends_with("_KEY") {
            SHORTEST
        } else {
            continue;
        };
        secrets.extend(Some(value.trim()).filter(|value| value.len() >= shortest).map(String::from));
    }
    let lower = text.to_lowercase();
    if ["cred", "bearer", "password", "headers", "key", "env", "secret"].iter().any(|word| lower.contains(word)) {
        // A sign may part two values, or be inside one.
        for part in
            text.lines().chain(text.split(['\n', ',', '{', '}', '[', ']'])).filter(|it| !it.trim().ends_with(':'))
        {
            let part = part.split(" #").next().unwrap_or_default();
            let value = part.split_once(": ").map_or(part, |(_, value)| value).trim_start_matches([' ', '-']);
            let value = value.trim().trim_matches(['"', '\'']);
            let forms = [value, value.rsplit(' ').next().unwrap_or_default()];
            secrets.extend(forms.into_iter().filter(|form| form.len() >= SHORTEST).map(String::from));
        }
    }
    secrets
}
