//! What the tests came to at the baseline, for a later run to be held against.

use std::collections::HashSet;

use harness_core::{verify::Candidate, workspace::Change};
use harness_tools::PathSet;
use serde::{Deserialize, Serialize};

use super::results::{Suite, TestRun};
use crate::{
    evidence::{count, list, re},
    halt::{CheckResult, Halt},
    report::Report,
    scratch::Scratch,
    test_files::tests_gained,
    work::Work,
};

/// The most names that the journal keeps.
const MAX_NAMES: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TestSummary {
    ran: usize,
    #[serde(default)]
    skipped: usize,
    /// Whether `ran` is all that there were.
    pub(super) complete: bool,
    failing: Vec<String>,
    /// What failed and is no test, such as a module that could not be loaded.
    #[serde(default)]
    broken: Vec<String>,
    /// The protected files that cargo ran as test programs.
    programs: Vec<String>,
}

impl TestSummary {
    pub(crate) fn of(tested: &TestRun, protect: &PathSet) -> Option<Self> {
        let report = tested.report.as_ref()?;
        let failures = |are_tests| {
            report
                .failures
                .iter()
                .filter(move |failure| failure.is_test == are_tests)
        };
        let names = |are_tests| {
            failures(are_tests)
                .take(MAX_NAMES)
                .map(|failure| stable_name(&failure.name))
                .collect()
        };
        let programs = re!(r"(?m)^ +Running (\S+\.rs) \(")
            .captures_iter(&tested.ended.log)
            .map(|found| found[1].to_owned());
        Some(Self {
            ran: report.ran,
            skipped: report.skipped,
            complete: !report.partial && (tested.ended.code == 0 || report.has_failures()),
            failing: names(true),
            broken: names(false),
            programs: programs.filter(|path| protect.matches(path)).collect(),
        })
    }

    pub(crate) fn at_start(candidate: &Candidate) -> Option<Self> {
        Self::deserialize(&candidate.at_start()?.data).ok()
    }

    /// Measures the baseline as it is now, with what others have changed since the start.
    pub(super) async fn again(suite: &Suite<'_>, protect: &PathSet) -> CheckResult<Self> {
        let copy = Scratch::for_tests(suite.work, &suite.work.baseline).await?;
        let tested = suite
            .run(Some(&copy))
            .await
            .map_err(Halt::into_inconclusive)?;
        Ok(Self::of(&tested, protect).unwrap_or_default())
    }

    /// The names of all that failed.
    pub(super) fn failures(&self) -> HashSet<&str> {
        self.failing
            .iter()
            .chain(&self.broken)
            .map(String::as_str)
            .collect()
    }

    /// Why fewer tests than these are not enough, if `report` has fewer.
    pub(super) fn missed_count(&self, report: &Report) -> Option<String> {
        (report.ran < self.ran).then(|| too_few(report, &format!("{} ran at the start", self.ran)))
    }

    /// What failed or was protected then and has not run `now`, so that a count kept up by other tests is not enough.
    pub(super) fn missed_names(&self, now: &Self, report: &Report) -> Option<String> {
        let passing: HashSet<_> = report
            .passing
            .iter()
            .map(|name| stable_name(name))
            .collect();
        // Where a runner does not name its passes, a new skip may be any of them.
        let has_more_skips = now.skipped > self.skipped;
        let is_in_doubt = report.names_every_pass() || (self.complete && has_more_skips);
        let tests = self
            .failing
            .iter()
            .filter(|name| is_in_doubt && !passing.contains(*name));
        let gone = list(
            tests
                .chain(
                    self.programs
                        .iter()
                        .filter(|path| !now.programs.contains(path)),
                )
                .cloned(),
        );
        let is_sure = report.names_every_pass() || !has_more_skips;
        let doubt = if is_sure {
            ", and"
        } else {
            ". More tests are skipped than at the start, so they may"
        };
        (!gone.is_empty()).then(|| format!("These must pass{doubt} no longer run:\n{gone}"))
    }
}

pub(super) fn too_few(report: &Report, than: &str) -> String {
    format!(
        "{} ran, and {than}. A skipped or removed test has not run. ({report}.)",
        count(report.ran, "test")
    )
}

/// The files in which `changes` leave fewer tests switched on, if there are fewer in all.
/// It reads the source, for when no complete run from the start can be compared.
pub(super) async fn removed_tests(
    work: &Work<'_>,
    changes: &[Change],
) -> CheckResult<Option<String>> {
    let mut total = 0;
    let mut paths = Vec::new();
    for change in changes {
        let gained = tests_gained(work, change).await?;
        total += gained;
        paths.extend((gained < 0).then(|| change.path.clone()));
    }
    Ok((total < 0).then(|| format!("Tests were removed or switched off in:\n{}", list(paths))))
}

/// A doc test's name holds its line, which an edit above it moves.
pub(super) fn stable_name(name: &str) -> String {
    re!(r" \(line \d+\).*").replace(name, "").into_owned()
}
