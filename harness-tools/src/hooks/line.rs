//! Puts the edited paths in a hook's command, so that no name becomes shell code.

use crate::{shell::quote, syntax::CommandLine};

/// A name that survives parsing only where its own quotes take effect.
const PROBE: &str = "./a 'b' \"c\" \\ $d";

/// `command` with the paths in place of `{files}` or `{file}`, and of any quotes around just that.
pub(super) fn fill(command: &str, paths: &[&str]) -> Result<String, String> {
    let is_plain = |path: &str| {
        path.chars()
            .all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
    };
    // With `./`, no name can pass for an option.
    let word = |path: &&str| {
        if is_plain(path) {
            format!("./{path}")
        } else {
            quote(&format!("./{path}"))
        }
    };
    let words = paths.iter().map(word).collect::<Vec<_>>().join(" ");
    let template = command.replace("{file}", "{files}");
    let mut line = String::new();
    let mut rest = &*template;
    while let Some((before, after)) = rest.split_once("{files}") {
        let done = &template[..template.len() - rest.len()];
        let is_safe =
            |(before, after): &(&str, &str)| takes_quoted_word(&format!("{done}{before}"), after);
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|mark| before.strip_suffix(mark).zip(after.strip_prefix(mark)));
        let safe = unquoted.into_iter().chain([(before, after)]).find(is_safe);
        if let Some(odd) = paths.iter().find(|path| !is_plain(path) && safe.is_none()) {
            return Err(format!(
                "`{command}` was not run: where it has `{{files}}`, the shell could take the name `{odd}` for code."
            ));
        }
        let (before, after) = safe.unwrap_or((before, after));
        line.extend([before, &words]);
        rest = after;
    }
    Ok(line + rest)
}

/// Whether the shell reads a quoted name between `before` and `after` as that name.
fn takes_quoted_word(before: &str, after: &str) -> bool {
    let line = CommandLine::parse(&format!("{before}{}{after}", quote(PROBE)));
    let words = line
        .commands
        .iter()
        .flat_map(|command| command.assignments.iter().chain(&command.words));
    words
        .chain(&line.redirects)
        .any(|word| word.text.contains(PROBE))
}
