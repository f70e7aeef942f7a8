//! Makes a command's long output short, so that it leads with the failure.

use std::cmp::Reverse;

use harness_core::text::shorten;
use harness_tools::Folder;
use regex::Regex;

use crate::evidence::{count, re};

/// Output without colours, carriage returns or the path of the folder where it was made. A command in a copy may know
/// that by the real folder's path.
pub(crate) fn plain(output: &str, folder: &Folder) -> String {
    let text = re!(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B")
        .replace_all(output, "")
        .replace("\r\n", "\n");
    let mut roots = [folder.root(), folder.real().root()].map(|root| root.to_string_lossy());
    // One path can be the start of the other.
    roots.sort_by_key(|root| Reverse(root.len()));
    let roots = roots.iter().filter(|root| root.len() > 1);
    roots.fold(text, |text, root| {
        text.replace(&format!("{root}/"), "").replace(&**root, ".")
    })
}

fn noise() -> &'static Regex {
    re!(
        r"(?x) ^\s+(Compiling|Checking|Finished|Running|Downloading|Downloaded|Updating|Locking|Blocking|Doc-tests)\x20
        | ^\s*stack\x20backtrace: | ^\s+\d+:\x20+(0x|<|\w+::) | ^\s+at\x20(/rustc/|\./|\S*node:internal)
        | ^\s*note:\x20(run\x20with|Some\x20details) | ^For\x20more\x20information\x20about | ^\s+[~^]+$"
    )
}

/// The lines of `text` but for progress, backtraces and empty ones.
pub(crate) fn relevant_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.trim().is_empty() && !noise().is_match(line))
}

/// The errors of rustc, each once, and none of its warnings.
fn compiler_errors(log: &str) -> Vec<String> {
    let mut errors = Vec::new();
    for block in re!(r"(?m)^error(\[E\d+\])?: .*\n +--> .*(\n.+)*")
        .find_iter(log)
        .take(50)
    {
        let block = shorten(block.as_str(), 1200).into_owned();
        if !errors.contains(&block) {
            errors.push(block);
        }
    }
    errors
}

/// What a log of any kind says went wrong: its first complaints with the lines that follow, then its end.
pub(crate) fn excerpt(log: &str) -> String {
    const ALL: usize = 30;
    const END: usize = 8;
    let errors = compiler_errors(log);
    if !errors.is_empty() {
        let more = errors
            .len()
            .checked_sub(4)
            .map(|more| format!("and {}", count(more + 1, "more error")));
        return errors
            .into_iter()
            .take(3)
            .chain(more)
            .collect::<Vec<_>>()
            .join("\n\n");
    }
    let lines: Vec<_> = relevant_lines(log).collect();
    let joined = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| shorten(line, 300))
            .collect::<Vec<_>>()
            .join("\n")
    };
    if lines.len() <= ALL {
        return joined(&lines);
    }
    let (body, end) = lines.split_at(lines.len() - END);
    // A log may mention errors all along, so the surest signs are tried first.
    let signs = [
        re!(r"AssertionError|[Aa]ssertion\b.*\bfail|panicked at|^\s*(--- FAIL|not ok|●|✕|✖)"),
        re!(r"\bFAIL(ED|URE)?\b|(?i:\b(fatal|error)(\[\w+\]| \w+\d)?:)|\w(Error|Exception)\b"),
        re!(r"(?i)\b(error|fail(ed|ure)?|expected)\b"),
    ];
    let sign = signs
        .into_iter()
        .find(|sign| lines.iter().any(|line| sign.is_match(line)));
    let mut parts = Vec::new();
    let mut rest = body;
    while let Some(at) = sign
        .filter(|_| parts.len() < 3)
        .and_then(|s| rest.iter().position(|line| s.is_match(line)))
    {
        let (found, after) = rest[at..].split_at(6.min(rest.len() - at));
        parts.push(shorten(&joined(found), 900).into_owned());
        rest = after;
    }
    let end = if parts.is_empty() {
        &lines[lines.len() - ALL..]
    } else {
        end
    };
    let end: Vec<_> = end
        .iter()
        .map(|line| shorten(line, if parts.is_empty() { 120 } else { 140 }))
        .collect();
    parts.push(end.join("\n"));
    parts.join("\n[…]\n")
}
