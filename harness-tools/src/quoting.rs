//! Quotes text for a shell.

/// Quotes `text` so that a shell reads it as one word.
///
/// ```
/// assert_eq!(harness_tools::shell::quote("it's $HOME"), r"'it'\''s $HOME'");
/// ```
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
