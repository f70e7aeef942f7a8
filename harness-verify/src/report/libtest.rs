//! The output of `cargo test`.

use std::collections::{BTreeMap, HashMap};

use super::{Failure, Report, sections, tail, tally};
use crate::evidence::re;

pub(super) fn read(log: &str) -> Option<Report> {
    let begun = re!(r"(?m)^running \d+ tests?$").find_iter(log).count();
    if begun == 0 {
        return None;
    }
    let mut report = Report::default();
    let mut ended = 0;
    for summary in re!(r"(?m)^test result: (?:ok|FAILED)\. (.*)").captures_iter(log) {
        ended += 1;
        report.failed += tally(&summary[1], "failed");
        report.ran += tally(&summary[1], "passed") + tally(&summary[1], "failed");
        report.skipped += tally(&summary[1], "ignored");
    }
    report.unfinished = ended < begun;
    // Cargo stops after the first test program that fails.
    report.partial = report.unfinished || report.failed > 0;

    let outputs = sections(
        log,
        re!(r"(?m)^---- (.+) stdout ----$"),
        re!(r"(?m)^(failures|successes):$"),
    );
    let outputs: HashMap<_, _> = outputs
        .iter()
        .map(|(heading, output)| (&heading[1], *output))
        .collect();
    // With `--nocapture` a panic is not in its test's section.
    let loose: HashMap<_, _> = panics(log).into_iter().collect();
    let mut failures = BTreeMap::new();
    for list in re!(r"(?m)^failures:\n((?:    .+\n)+)\ntest result").captures_iter(log) {
        for name in list[1].lines().map(str::trim) {
            let failure = match (outputs.get(name), loose.get(name)) {
                (Some(output), _) => failure(name, output),
                (None, Some(panic)) => Failure {
                    name: name.into(),
                    ..panic.clone()
                },
                (None, None) => Failure::new(name, ""),
            };
            failures.insert(name.to_owned(), failure);
        }
    }
    report.failures = failures.into_values().collect();
    let passes = re!(r"(?m)^test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. ok$")
        .captures_iter(log);
    report.passing = passes.map(|pass| pass[1].to_owned()).collect();
    Some(report)
}

/// Why the test `name` failed, from what it printed.
pub(super) fn failure(name: &str, output: &str) -> Failure {
    let mut panics = panics(output);
    // Its own last panic ended it. Any other may be the cause, or may have been caught.
    let at = panics
        .iter()
        .rposition(|(thread, _)| thread == name)
        .or((!panics.is_empty()).then_some(0));
    match at {
        Some(at) => Failure {
            name: name.into(),
            ..panics.swap_remove(at).1
        },
        None => Failure::new(name, &tail(output, 15)),
    }
}

/// Each panic with its thread's name.
fn panics(output: &str) -> Vec<(String, Failure)> {
    let heading = re!(r"(?m)^thread '(.*)'(?: \(\d+\))? panicked at (.+):$");
    let end =
        re!(r"(?m)^(stack backtrace:|note: run with|test \S+ \.\.\. |failures:$|FAILED$|---- )");
    let read = |(heading, message): (regex::Captures<'_>, &str)| {
        (
            heading[1].to_owned(),
            Failure::new("", message).at(re!(r"^(.+):(\d+):\d+$").captures(&heading[2])),
        )
    };
    sections(output, heading, end)
        .into_iter()
        .map(read)
        .collect()
}
