//! Rewrites a command line so that it fails when any of its commands does.

use crate::evidence::re;

const PRELUDE: &str = r#"export PYTEST_ADDOPTS="-rfEp $PYTEST_ADDOPTS"; set -e; "#;
const PIPEFAIL: &str = r#"[ -z "$BASH" ] || set -o pipefail; "#;
/// `drained` runs the reader of a pipe and then reads the rest, so that the writer ends with its own status.
const HELPERS: &str =
    r#"yes() { command yes "$@" || :; }; drained() { s=0; "$@" || s=$?; cat >/dev/null; return $s; }; "#;

/// `line` with `set -e` and `pipefail`, and with pytest made to name its passes.
pub(super) fn strict(line: &str) -> String {
    let code = outline(line);
    let mut insertions = Vec::new();
    for pipe in re!(r"(\byes\b[^|;&\n]*|\|)?\|&?\s*([ef]?grep|rg|head)\b").captures_iter(&code) {
        let reader = pipe.get(2).filter(|_| pipe.get(1).is_none());
        insertions.extend(reader.map(|reader| (reader.start(), "drained ")));
    }
    insertions.extend(ends_of_and_lists(&code).into_iter().map(|end| (end, " || exit")));
    insertions.sort();
    let mut script = line.to_owned();
    insertions.into_iter().rev().for_each(|(at, text)| script.insert_str(at, text));
    // Where a match is the failure, as in `! make | grep warning`, a failing writer would hide the match.
    let is_negated = re!(r"(?x) (^|[\s;(]) (!|if|elif|while|until) \s ([^;&\n]|>&)* [^|]\|&?\s* ([ef]?grep|rg)\b
            | [^|]\|&?\s* ([ef]?grep|rg)\b [^;&\n]* && [^\n]* \b(exit|false)\b");
    format!("{PRELUDE}{}{HELPERS}{script}", if is_negated.is_match(&code) { "" } else { PIPEFAIL })
}

/// `line` with each byte of what is quoted turned into `x`, and of each comment into a space.
/// All that follows the start of a here-document counts as quoted.
fn outline(line: &str) -> String {
    let opaque = re!(r#"(?s)(\\\n|(?:^|[ \t]|(?m:^))#[^\n]*)|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|`[^`]*`|<<<|<<.*"#);
    let fill = |found: &regex::Captures<'_>| if found.get(1).is_some() { " " } else { "x" }.repeat(found[0].len());
    opaque.replace_all(line, fill).into_owned()
}

/// Where each `a && b` ends that another command follows. `set -e` passes over a failure of `a`.
fn ends_of_and_lists(code: &str) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut depth = 0_usize;
    let mut start = 0;
    let mut has_and = false;
    for mark in re!(r"&&|[(){};\n]").find_iter(code) {
        let list = code[start..mark.start()].trim_end();
        match mark.as_str() {
            "(" | "{" => depth += 1,
            ")" | "}" => depth = depth.saturating_sub(1),
            _ if depth > 0 || list.ends_with("&&") || list.ends_with('|') => {}
            "&&" => has_and = true,
            _ => {
                // In `a && exit 1`, a failure of `a` is what is hoped for.
                let is_condition = || {
                    re!(r"(^|\s)(if|elif|while|until|for|case|exit|false|return|continue|break)(\s|;|$)").is_match(list)
                };
                if has_and && !list.ends_with('&') && !is_condition() {
                    ends.push(start + list.len());
                }
                start = mark.end();
                has_and = false;
            }
        }
    }
    ends
}
