//! The output of Python's unittest.

use super::{Failure, Report, sections, tally};
use crate::evidence::re;

pub(super) fn read(log: &str) -> Option<Report> {
    let summary = re!(r"(?m)^Ran (\d{1,9}) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)");
    let runs = summary.captures_iter(log).map(|summary| {
        let of = |word| tally(&summary[2], word);
        let skipped = of("skipped") + of("expected failures");
        let ran = summary[1]
            .parse::<usize>()
            .unwrap_or(0)
            .saturating_sub(skipped);
        Report {
            ran,
            skipped,
            failed: of("failures") + of("errors") + of("unexpected successes"),
            ..Report::default()
        }
    });
    let mut report = runs.reduce(Report::plus)?;
    let heading = re!(r"(?m)^={70}\n(?:FAIL|ERROR): (\S+) \((\S+)\).*\n(?:.*\n)??-{70}$");
    for (heading, body) in sections(log, heading, re!(r"(?m)^-{70}$")) {
        let test = &heading[1];
        let within = &heading[2];
        let is_test = !within.contains("_FailedTest")
            && !test.starts_with("setUp")
            && !test.starts_with("tearDown");
        let name = match within {
            _ if within.contains("_FailedTest") => test.to_owned(),
            _ if within.ends_with(&format!(".{test}")) => within.to_owned(),
            _ => format!("{within}.{test}"),
        };
        // The exception follows the last frame, and the last frame with a relative path is the project's own.
        let after_frames = re!(r#"(?m)^  File ".*\n(?:    .*\n)*"#)
            .find_iter(body)
            .last()
            .map_or(0, |frame| frame.end());
        let place = re!(r#"(?m)^  File "([^/<"][^"]*)", line (\d+)"#)
            .captures_iter(body)
            .last();
        report.partial |= !is_test;
        report.failures.push(Failure {
            is_test,
            ..Failure::new(&name, &body[after_frames..]).at(place)
        });
    }
    Some(report)
}
