//! `${NAME}` in settings, so that a file can name a secret without holding it.

/// The variables that are passed to every server, and are never treated as secrets.
pub(crate) const ORDINARY: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "TEMP",
    "SYSTEMROOT",
    "USERPROFILE",
    "APPDATA",
];

/// Replaces each `${NAME}` with that variable's value, which is added to `secrets`. `$${` stands for `${`.
pub(crate) fn expand(template: &str, secrets: &mut Vec<String>) -> Result<String, String> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("${") {
        text += before;
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let (name, after) = (after.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or("write a variable as `${NAME}`, and `$${` for a plain `${`")?;
        let value = std::env::var(name)
            .ok()
            .filter(|value| !value.trim().is_empty());
        let value = value.ok_or_else(|| {
            format!(
                "the environment variable `{}` is not set",
                harness_core::document::shown_name(name)
            )
        })?;
        // A token that was read from a file often ends with a line break.
        text += value.trim();
        if !ORDINARY.contains(&name) {
            secrets.push(value.trim().into());
        }
        rest = after;
    }
    Ok(text + rest)
}

/// Like [`expand`], and `$NAME` is a variable too where it is the whole value, or follows a scheme or an `--option=`.
///
/// Elsewhere a `$` may be part of a password or of shell code, as may `$word` if no such variable is set.
pub(crate) fn expand_value(template: &str, secrets: &mut Vec<String>) -> Result<String, String> {
    let (head, name) = template.trim().split_once('$').unwrap_or_default();
    let is_placed = matches!(&*head.to_lowercase(), "" | "bearer " | "basic " | "token ")
        || (head.starts_with("--") && head.ends_with('='));
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_placed && is_name {
        true if std::env::var_os(name).is_some() => expand(&format!("{head}${{{name}}}"), secrets),
        true if name == name.to_uppercase() => Err(
            "a value reads as `$NAME`, but no such environment variable is set; \
            set it, or put a value that only looks like this in a variable"
                .into(),
        ),
        _ => expand(template, secrets),
    }
}
