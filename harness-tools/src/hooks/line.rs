//! Puts the edited paths in a hook's command, so that no name becomes shell code.

use crate::shell::quote;

/// `command` with the paths in place of `{files}` or `{file}`, and of any quotes around just that.
pub(super) fn fill(command: &str, paths: &[&str]) -> Result<String, String> {
    let is_plain = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c));
    // With `./`, no name can pass for an option.
    let word = |path: &&str| if is_plain(path) { format!("./{path}") } else { quote(&format!("./{path}")) };
    let words = paths.iter().map(word).collect::<Vec<_>>().join(" ");
    let spelled = command.replace("{file}", "{files}");
    let mut line = String::new();
    let mut rest = &*spelled;
    while let Some((mut before, mut after)) = rest.split_once("{files}") {
        if let Some(bare) = ['"', '\''].into_iter().find_map(|q| before.strip_suffix(q).zip(after.strip_prefix(q)))
            && is_unquoted(&spelled[..spelled.len() - rest.len() + bare.0.len()])
        {
            (before, after) = bare;
        } else if let Some(odd) = paths.iter().find(|path| !is_plain(path))
            && !is_unquoted(&spelled[..spelled.len() - rest.len() + before.len()])
        {
            return Err(format!(
                "`{command}` was not run: where it has `{{files}}`, the shell could take the name `{odd}` for code."
            ));
        }
        line.extend([before, &words]);
        rest = after;
    }
    Ok(line + rest)
}

/// Whether a quote that follows `start` surely opens a quoted text.
fn is_unquoted(start: &str) -> bool {
    let mut chars = start.chars().peekable();
    let mut open = None;
    while let Some(c) = chars.next() {
        match (open, c, chars.peek()) {
            (Some(quote), ..) if quote == c => open = None,
            (Some('\''), ..) => {}
            (_, '\\' | '$', None) | (_, '`', _) | (Some(_), '$', Some('(' | '{' | '[')) => return false,
            (None, '$', Some('\'' | '{' | '[' | '\\')) | (None, '#', _) => return false,
            (None, '<', Some('<' | '\\')) | (None, '(', Some('(' | '\\')) | (Some(_), '$', Some('\\')) => return false,
            (_, '\\', _) => _ = chars.next(),
            (None, '"' | '\'', _) => open = Some(c),
            _ => {}
        }
    }
    open.is_none()
}
