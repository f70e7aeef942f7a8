//! Rewrites a command line so that it fails when any of its commands does.

use std::collections::BTreeSet;

use brush_parser::Token;

use super::tokens::{parse, tokenize};

/// `keep_status` repeats the last status as a command of its own, which `set -e` does not overlook. `drained` runs the
/// reader of a pipe and then reads the rest, so that the writer ends with its own status and not with `SIGPIPE`.
const PRELUDE: &str = "set -e; pipefail() { command set $1 pipefail 2>/dev/null || :; }; pipefail -o; \
    keep_status() { return $?; }; yes() { command yes \"$@\" || :; }; \
    drained() { s=0; \"$@\" || s=$?; cat >/dev/null; return $s; }; ";

const LIST_ENDS: &[&str] = &[";", "\n", ";;", "&", ")"];
const PIPELINE_ENDS: &[&str] = &[";", "\n", ";;", "&", ")", "&&", "||"];
const CONDITIONS: &[&str] = &["!", "if", "elif", "while", "until"];

/// A script that runs `line` and fails when any of its commands does.
///
/// It uses `set -e` and, where the shell has it, `pipefail`, and closes their gaps:
///
/// | Line | Result |
/// |---|---|
/// | `a && b; c`, `! a; c` | It fails if the part before the `;` does. |
/// | `a && exit 1; c` | It goes on if `a` fails, since `a` is a condition. |
/// | `a \| head`, `a \| grep -q x` | It has the status of `a`, even if the reader stops early. |
/// | `! a \| grep x`, `if a \| grep x`, `a \| grep x && exit 1` | Only the match counts, so a failure of `a` cannot hide it. |
pub fn strict(line: &str) -> String {
    let tokens = tokenize(line).unwrap_or_default();
    let mut insertions = BTreeSet::new();
    for (at, token) in tokens.iter().enumerate() {
        let after = &tokens[at + 1..];
        if is(token, &["&&", "!"]) {
            let (list, rest) = split_at_end(after, LIST_ENDS);
            if rest.first().is_some_and(|end| is(end, &[";", "\n", ";;"])) && !leaves_early(list) {
                insertions.insert((end_of(list, rest), "; keep_status"));
            }
        } else if is(token, &["|", "|&"])
            && let Some(reader) = after.iter().find(|token| !is(token, &["\n"]))
            && is(reader, &["grep", "egrep", "fgrep", "rg", "head"])
        {
            let (keywords, start) = pipeline_start(&tokens[..at]);
            let (pipeline, rest) = split_at_end(after, PIPELINE_ENDS);
            let is_condition = keywords.iter().any(|keyword| is(keyword, CONDITIONS))
                || rest.first().is_some_and(|it| {
                    is(it, &["&&"]) && leaves_early(split_at_end(&rest[1..], LIST_ENDS).0)
                });
            if is_condition && !is(reader, &["head"]) {
                let before = keywords
                    .last()
                    .map_or(&tokens[start].location().start, |it| &it.location().end);
                insertions.extend([
                    (before.index, " (pipefail +o; "),
                    (end_of(pipeline, rest), ")"),
                ]);
            } else if !is(&tokens[start], &["yes"]) {
                insertions.insert((
                    reader.location().end.index - reader.to_str().len(),
                    "drained ",
                ));
            }
        }
    }
    let mut script: Vec<_> = line.chars().collect();
    for (at, text) in insertions.into_iter().rev() {
        script.splice(at..at, text.chars());
    }
    PRELUDE.chars().chain(script).collect()
}

fn is(token: &Token, any: &[&str]) -> bool {
    any.contains(&token.to_str())
}

fn is_complete(tokens: &[Token]) -> bool {
    parse(tokens).is_some_and(|program| !program.complete_commands.is_empty())
}

/// Splits at the first of the `ends` that follows a complete command, and so is not nested in it.
fn split_at_end<'a>(tokens: &'a [Token], ends: &[&str]) -> (&'a [Token], &'a [Token]) {
    let end = (0..tokens.len()).find(|&at| is(&tokens[at], ends) && is_complete(&tokens[..at]));
    tokens.split_at(end.unwrap_or(tokens.len()))
}

/// The keywords before the pipeline that `tokens` end in, and the index of its first token.
fn pipeline_start(tokens: &[Token]) -> (&[Token], usize) {
    let is_keyword =
        |token: &&Token| is(token, CONDITIONS) || is(token, &["then", "else", "do", "{"]);
    let starts = (0..tokens.len())
        .rev()
        .filter(|&at| at == 0 || is(&tokens[at - 1], PIPELINE_ENDS) || is(&tokens[at - 1], &["("]));
    let mut starts = starts.map(|at| (at, at + tokens[at..].iter().take_while(is_keyword).count()));
    let (from, start) = starts
        .find(|(_, start)| is_complete(&tokens[*start..]))
        .unwrap_or_default();
    (&tokens[from..start], start)
}

/// The character offset at which a command ends. The body of a here-document lies after the `rest` begins.
fn end_of(command: &[Token], rest: &[Token]) -> usize {
    let limit = rest
        .first()
        .map_or(usize::MAX, |token| token.location().end.index);
    command
        .iter()
        .map(|token| token.location().end.index)
        .filter(|end| *end < limit)
        .max()
        .unwrap_or(0)
}

/// Whether the last command reports a failure or leaves a loop, so that the commands before it are conditions.
fn leaves_early(list: &[Token]) -> bool {
    let mut commands = list.rsplit(|token| is(token, &[";", "\n", "&&", "{", "}", "(", ")"]));
    match commands.find(|command| !command.is_empty()) {
        Some([program, status, ..]) if is(program, &["exit"]) => !is(status, &["0"]),
        Some([program, ..]) => is(program, &["false", "return", "continue", "break"]),
        _ => false,
    }
}
