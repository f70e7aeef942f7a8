//! The output of `node --test`, tape, Jest, Vitest and Mocha.

use std::collections::HashSet;

use super::{Failure, Report, sections, tally};
use crate::evidence::re;

pub(super) fn read(log: &str) -> Option<Report> {
    let mut report = [built_in, tape]
        .iter()
        .filter_map(|read| read(log))
        .reduce(Report::plus);
    report
        .iter_mut()
        .for_each(|report| report.failures.extend(tap_failures(log)));
    [jest, vitest, mocha]
        .iter()
        .filter_map(|read| read(log))
        .chain(report)
        .reduce(Report::plus)
}

fn counted(passed: usize, failed: usize, skipped: usize) -> Report {
    Report {
        ran: passed + failed,
        failed,
        skipped,
        ..Report::default()
    }
}

fn number(digits: Option<regex::Match<'_>>) -> usize {
    digits
        .and_then(|digits| digits.as_str().parse().ok())
        .unwrap_or(0)
}

/// Takes out of the count the failures that a runner counted as tests, though they vanish once all is well.
fn without_non_tests(mut report: Report, non_tests: usize) -> Report {
    let non_tests = non_tests.min(report.failed);
    report.ran -= non_tests;
    report.failed -= non_tests;
    report.partial |= non_tests > 0;
    report
}

fn is_file(name: &str) -> bool {
    re!(r"^(/.+|\S+)\.[cm]?[jt]sx?$").is_match(name)
}

/// `node --test`, with its `tap` or its `spec` reporter.
fn built_in(log: &str) -> Option<Report> {
    let summary = re!(
        r"(?m)^[#ℹ] pass (\d{1,9})\n[#ℹ] fail (\d{1,9})\n[#ℹ] cancelled (\d{1,9})\n[#ℹ] skipped (\d{1,9})\n[#ℹ] todo (\d{1,9})$"
    );
    let runs = summary.captures_iter(log).map(|found| {
        let [passed, failed, cancelled, skipped, todo] =
            [1, 2, 3, 4, 5].map(|at| number(found.get(at)));
        counted(passed, failed + cancelled, skipped + todo)
    });
    let mut report = runs.reduce(Report::plus)?;
    let heading = re!(r"(?m)^test at .*\n✖ (.*) \([\d.]+ms\)$");
    report.failures = sections(log, heading, re!(r"(?m)^\S"))
        .iter()
        .map(|(name, body)| failure(&name[1], body))
        .collect();
    // A file that ends before its tests do, or has none, is counted as one pass.
    let suites: HashSet<_> = log
        .lines()
        .filter_map(|line| line.strip_prefix("▶ "))
        .collect();
    let passes = re!(r"(?m)^# Subtest: .*\nok \d+ - (.*)$|^✔ (.*) \([\d.]+ms\)$")
        .captures_iter(log)
        .map(|found| found.extract::<1>().1[0]);
    report.scripts = passes
        .filter(|name| is_file(name) && !suites.contains(name))
        .count()
        .min(report.ran - report.failed);
    report.ran -= report.scripts;
    let files = tap_failures(log)
        .iter()
        .chain(&report.failures)
        .filter(|failure| !failure.is_test)
        .count();
    Some(without_non_tests(report, files))
}

/// Its summary counts assertions, of which a failing test may make more than a passing one. This counts the tests.
fn tape(log: &str) -> Option<Report> {
    let summary =
        re!(r"(?m)^# tests \d+\n# pass  \d+\n(?:# (?:skip|todo) +\d+\n)*(?:# fail +\d+|\n# ok)$");
    let mut from = 0;
    let runs = summary.find_iter(log).map(|summary| {
        let run = &log[std::mem::replace(&mut from, summary.end())..summary.start()];
        let run = run.rsplit("TAP version 13\n").next().unwrap_or(run);
        let tests = sections(
            run,
            re!(r"(?m)^# (SKIP |TODO )?.*$"),
            re!(r"(?m)^1\.\.\d+$"),
        );
        let (skipped, ran): (Vec<_>, Vec<_>) =
            tests.iter().partition(|(title, _)| title.get(1).is_some());
        let fails = |body: &str| {
            body.lines()
                .any(|line| line.starts_with("not ok ") && !line.contains(" # TODO"))
        };
        let failed = ran.iter().filter(|(_, body)| fails(body)).count();
        counted(ran.len() - failed, failed, skipped.len())
    });
    runs.reduce(Report::plus)
}

fn tap_failures(log: &str) -> Vec<Failure> {
    let points = sections(
        log,
        re!(r"(?m)^ *not ok \d+ (?:- )?(.*)$"),
        re!(r"(?m)^ +\.\.\.$|^ *(ok \d|# )"),
    );
    let own = points
        .iter()
        .filter(|(name, body)| !name[1].contains(" # TODO") && !body.contains("'subtestsFailed'"));
    own.map(|(name, body)| failure(&name[1], body)).collect()
}

fn jest(log: &str) -> Option<Report> {
    let mut report = summed(re!(r"(?m)^Tests: +(.*\d+ total)$"), log)?;
    // Open handles and warnings have the same heading.
    if re!(r"(?m)^(Tests|Test Suites): .* failed").is_match(log) {
        report.failures = listed(log, re!(r"(?m)^  ● (\S.*)$"), re!(r"(?m)^\S"));
    }
    report.partial = report.failures.iter().any(|failure| !failure.is_test);
    Some(report)
}

fn vitest(log: &str) -> Option<Report> {
    let mut report = summed(re!(r"(?m)^ Test Files  .*\n +Tests  (.*)$"), log)?;
    report.failures = listed(
        log,
        re!(r"(?m)^ FAIL  (.+?)(?: \[ .* \])?$"),
        re!(r"(?m)^⎯"),
    );
    report.partial = report.failures.iter().any(|failure| !failure.is_test);
    Some(report)
}

fn summed(summary: &regex::Regex, log: &str) -> Option<Report> {
    let runs = summary.captures_iter(log).map(|found| {
        let counts = found[1].replace('|', ",");
        let of = |word| tally(&counts, word);
        counted(
            of("passed"),
            of("failed"),
            of("skipped") + of("todo") + of("expected fail"),
        )
    });
    runs.reduce(Report::plus)
}

/// Jest tells each failure again at the end, and gives what a test logged the same heading.
fn listed(log: &str, heading: &regex::Regex, end: &regex::Regex) -> Vec<Failure> {
    let found = sections(log, heading, end);
    let mut seen = HashSet::new();
    let new = found.iter().filter(|(name, body)| {
        &name[1] != "Console" && seen.insert((name[1].to_owned(), body.trim()))
    });
    new.map(|(name, body)| failure(&name[1], body)).collect()
}

fn mocha(log: &str) -> Option<Report> {
    let summary = re!(
        r"(?m)^  (\d{1,9}) passing \(\w+\)(?:\n  (\d{1,9}) pending)?(?:\n  (\d{1,9}) failing)?$"
    );
    let runs = sections(log, summary, re!(r"(?m)^> "))
        .into_iter()
        .map(|(found, rest)| {
            let mut report = counted(
                number(found.get(1)),
                number(found.get(3)),
                number(found.get(2)),
            );
            let told = sections(
                rest,
                re!(r"(?m)^  \d+\) ((?:.+\n)*?.*):$"),
                re!(r"(?m)^-+\|"),
            );
            let name = |lines: &str| lines.lines().map(str::trim).collect::<Vec<_>>().join(" > ");
            report.failures = told
                .iter()
                .map(|(lines, body)| failure(&name(&lines[1]), body))
                .collect();
            // A hook is no test, and a test that fails after its end has been counted as a pass too.
            let is_non_test = |it: &&Failure| {
                !it.is_test || re!(r"^Uncaught |done\(\) called multiple").is_match(&it.message)
            };
            let non_tests = report.failures.iter().filter(is_non_test).count();
            without_non_tests(report, non_tests)
        });
    runs.reduce(Report::plus)
}

fn failure(name: &str, body: &str) -> Failure {
    let stack = re!(r"^\s*(at |❯ |stack:)");
    let aside =
        re!(r"^\s*(---$|(duration_ms|location|failureType|type|code|name|signal|at):|>? *\d* \|)");
    let told = body
        .lines()
        .take_while(|line| !stack.is_match(line))
        .filter(|line| !aside.is_match(line));
    let message = told.map(str::trim).collect::<Vec<_>>().join("\n");
    // The first frame in the project's own files, or else where the test begins.
    let frames =
        re!(r"(?m)(?:\(|at |❯ |^ +)(?:file://)?([^\s():'/][^\s():']*\.[cm]?[jt]sx?):(\d+):\d+");
    let frame = frames
        .captures_iter(body)
        .find(|frame| !frame[1].contains("node_modules/"));
    let place = frame.or_else(|| re!(r"location: '([^/'][^:']*):(\d+):").captures(body));
    let is_test = !is_file(name)
        && !re!(r#"^Test suite failed to run|"(before|after) (all|each)" hook"#).is_match(name);
    Failure {
        is_test,
        ..Failure::new(name, &message).at(place)
    }
}
