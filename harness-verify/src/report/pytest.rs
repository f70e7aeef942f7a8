//! The output of pytest.

use std::collections::{BTreeSet, HashMap};

use super::{Failure, Report, sections, tail, tally};
use crate::evidence::re;

pub(super) fn read(log: &str) -> Option<Report> {
    let begun = re!(r"(?m)^=+ test session starts =+$")
        .find_iter(log)
        .count();
    let summary = re!(
        r"(?m)^(?:=+ )?(no tests ran|(?:\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun|subtests \w+)(?:, )?)+) in [\d.]+s"
    );
    let mut report = Report::default();
    let mut ended = 0;
    for summary in summary.captures_iter(log) {
        let of = |word| tally(&summary[1], word);
        ended += 1;
        report.failed += of("failed");
        report.ran += of("passed") + of("xpassed") + of("failed");
        report.skipped += of("skipped") + of("xfailed");
        report.partial |= of("error") + of("errors") > 0;
    }
    if begun + ended == 0 {
        return None;
    }
    report.unfinished =
        ended < begun || re!(r"(?m)^!+ .*(Exit|Interrupt|stopping after).* !+$").is_match(log);
    report.partial |= report.unfinished;

    let heading = re!(r"(?m)^_+ (?:ERROR (?:at \w+ of|collecting) )?(\S*[^_ ].*?) _+$");
    let details = sections(log, heading, re!(r"(?m)^(-+ Captured |=+ .+ =+$)"));
    let by_title: HashMap<_, _> = details
        .iter()
        .rev()
        .map(|(title, body)| (&title[1], *body))
        .collect();
    let listed = re!(r"(?m)^(FAILED|ERROR|SUBFAILED(.*?)) (\S+\.py\S*?(?:\[.*?\])?)(?: - (.*))?$");
    for line in listed.captures_iter(log) {
        let name = &line[3];
        let case = line.get(2).map(|case| format!(" {}", case.as_str()));
        let title = name
            .split_once("::")
            .map_or(name, |(_, test)| test)
            .replace("::", ".");
        // A failing subtest is counted beside the test that it is part of.
        report.ran = report.ran.saturating_sub(case.iter().len());
        let failure = match by_title.get(&*(title + &case.unwrap_or_default())) {
            Some(body) => failure(name, body),
            None => Failure::new(name, line.get(4).map_or("", |message| message.as_str())),
        };
        report.failures.push(Failure {
            is_test: &line[1] != "ERROR",
            ..failure
        });
    }
    if report.failures.is_empty() && report.failed > 0 {
        report.failures = details
            .iter()
            .map(|(title, body)| Failure {
                is_test: false,
                ..failure(&title[1], body)
            })
            .collect();
    }
    let passes = re!(r"(?m)^(?:(?:\[gw\d+\] \[.*?\] )?PASSED (\S+::.*?) *$|(\S+::.*?) PASSED\b)")
        .captures_iter(log);
    let passes: BTreeSet<_> = passes
        .filter_map(|pass| Some(pass.get(1).or(pass.get(2))?.as_str().to_owned()))
        .collect();
    report.passing = passes.into_iter().collect();
    Some(report)
}

fn failure(name: &str, body: &str) -> Failure {
    let marked: Vec<_> = body
        .lines()
        .filter_map(|line| line.strip_prefix("E "))
        .map(str::trim)
        .collect();
    let message = if marked.is_empty() {
        tail(body, 10)
    } else {
        marked.join("\n")
    };
    Failure::new(name, &message).at(re!(r"(?m)^([^\s/.<][^\s:]*):(\d+):")
        .captures_iter(body)
        .last())
}
