//! The programs that run another command. Only their names are known, and what the line does not show needs approval.

use crate::syntax::{Expansion, Word};

/// Programs that take a command among their arguments.
const WRAPPERS: &str = "env sudo doas command builtin exec coproc nohup nice ionice chrt taskset time timeout xargs \
    setsid stdbuf unbuffer find busybox chroot unshare nsenter strace npx bunx uv uvx poetry source .";
/// Programs that do so after `exec`, `dlx` or `x`.
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun bundle";
/// Programs that put shell code together from their arguments or their input.
const EVALUATORS: &str = "eval alias trap watch parallel flock script su runuser";
const SHELLS: &str = "sh bash dash ash zsh ksh fish";

fn runs_any(words: &[Word], programs: &str) -> bool {
    words
        .first()
        .is_some_and(|first| programs.split(' ').any(|name| name == first.program()))
}

pub(super) fn is_wrapper(words: &[Word]) -> bool {
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&&*word.text));
    runs_any(words, WRAPPERS)
        || runs_any(words, EVALUATORS)
        || (runs_any(words, PACKAGE_MANAGERS) && has(&["exec", "dlx", "x"]))
        || (has(&["-m"]) && words[0].program().starts_with("python"))
}

/// Whether the command may run something that is not literally among its words.
pub(super) fn hides_command(words: &[Word]) -> bool {
    let arguments = &words[1..];
    let is_shell = runs_any(words, SHELLS);
    // `find` and `xargs` replace `{}`, and a script may be read from a pipe.
    let is_opaque = |word: &Word| {
        word.expansion != Expansion::Literal
            || ["{}", "/dev/stdin", "/fd/"]
                .iter()
                .any(|it| word.text.contains(it))
    };
    let has_script_file = arguments
        .first()
        .is_some_and(|first| !first.text.starts_with(['-', '+']));
    // `env -S 'a b'`, `npx -c 'a b'` and `yarn exec 'a b'` split a text into a command.
    let asks_to_split = |word: &Word| {
        has_flag(word, "S")
            || ["-c", "--c", "--s"]
                .iter()
                .any(|it| word.text.starts_with(it))
    };
    let may_split = runs_any(words, PACKAGE_MANAGERS)
        || (runs_any(words, "env npx") && arguments.iter().any(asks_to_split));
    let splits_text = may_split
        && arguments
            .iter()
            .any(|word| word.text.contains(char::is_whitespace));
    runs_any(words, EVALUATORS)
        || (is_shell && !has_script_file && inline_scripts(words).is_none())
        || ((is_shell || is_wrapper(words)) && (splits_text || arguments.iter().any(is_opaque)))
}

/// The arguments of `sh -c`, any of which may be the script.
pub(super) fn inline_scripts(words: &[Word]) -> Option<impl Iterator<Item = &str>> {
    let is_option =
        |text: &str| text.starts_with('-') && text.chars().all(|c| c == '-' || c.is_alphabetic());
    let scripts = words[1..]
        .iter()
        .map(|word| &*word.text)
        .filter(move |text| !is_option(text));
    (runs_any(words, SHELLS) && words.iter().any(|word| has_flag(word, "c"))).then_some(scripts)
}

/// The letters of `-rf`.
pub(super) fn short_flags(text: &str) -> Option<&str> {
    text.strip_prefix('-')
        .filter(|flags| flags.starts_with(char::is_alphanumeric))
}

pub(super) fn has_flag(word: &Word, flag: &str) -> bool {
    short_flags(&word.text).is_some_and(|flags| flags.contains(flag))
}
