//! The output of `cargo nextest run`.

use std::collections::BTreeMap;

use super::{Report, libtest, sections, tally};
use crate::evidence::re;

pub(super) fn read(log: &str) -> Option<Report> {
    let begun = re!(r"(?m)^ +Starting \d+ tests? across ")
        .find_iter(log)
        .count();
    if begun == 0 {
        return None;
    }
    let mut report = Report::default();
    let mut ended = 0;
    for summary in
        re!(r"(?m)^ +Summary \[.*?\] (\d{1,9})(/\d+)? tests? run: (.*)").captures_iter(log)
    {
        let ran: usize = summary[1].parse().ok()?;
        ended += 1;
        report.ran += ran;
        report.failed += ran.saturating_sub(tally(&summary[3], "passed"));
        report.skipped += tally(&summary[3], "skipped");
        report.partial |= summary.get(2).is_some();
    }
    report.unfinished = ended < begun;

    let status =
        re!(r"(?m)^ *(?:TRY \d+ )?([A-Z][A-Z+ -]*?) \[ *[\d.]+s\] (?:\(.*?\) )?(\S+) (.+)$");
    let mut outcomes = BTreeMap::new();
    let until_summary = sections(log, status, re!(r"(?m)^(─{8,}|-{8,}|  Cancelling)"));
    for (line, output) in &until_summary {
        let test = (line[3].to_owned(), line[2].to_owned());
        let passed = matches!(&line[1], "PASS" | "LEAK");
        // The summary names each failure again, without its output.
        if matches!(&line[1], "SKIP" | "SLOW")
            || line[1].starts_with("SETUP")
            || (!passed && outcomes.contains_key(&test))
        {
            continue;
        }
        // Nextest takes any exit with status 0 for a pass, even from the middle of a test.
        report.unfinished |=
            passed && output.contains("running 1 test") && !output.contains("test result: ");
        let output = || re!(r"(?m)^(    |  std(out|err) ─+)").replace_all(output, "");
        let failure = (!passed).then(|| {
            let output = output();
            let own = re!(r"(?ms)^---- .+? stdout ----$(.*)^failures:$")
                .captures(&output)
                .filter(|_| !output.contains("panicked at"));
            libtest::failure(&line[3], own.as_ref().map_or(&output, |own| &own[1]))
        });
        outcomes.insert(test, failure);
    }
    for ((name, _), failure) in outcomes {
        match failure {
            Some(failure) => report.failures.push(failure),
            None => report.passing.push(name),
        }
    }
    Some(report)
}
