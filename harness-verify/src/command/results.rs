//! A command's test results, from its log or from the JUnit files that it writes.

use std::{path::Path, time::Duration};

use harness_core::verify::Outcome;
use harness_tools::{Folder, PathSet, Shell};

use super::{
    execute::{CommandOutput, Runner},
    measured::{TestSummary, stable_name},
};
use crate::{
    evidence::{count, list},
    halt::{CheckResult, Halt},
    log::plain,
    report::{Failure, Report, junit},
    scratch::Scratch,
    work::{RelativePath, Work, lossy},
};

/// How many failures are told in full.
const MAX_DETAILED_FAILURES: usize = 3;

/// A command that may run tests.
pub(crate) struct Suite<'a> {
    pub(crate) shell: &'a Shell,
    pub(crate) work: &'a Work<'a>,
    pub(crate) line: &'a str,
    /// The JUnit files that it writes.
    pub(crate) reports: Option<&'a RelativePath>,
    pub(crate) timeout: Duration,
}

/// A command that ended, and the tests that it ran, if any are known.
pub(crate) struct TestRun {
    pub(crate) ended: CommandOutput,
    pub(crate) report: Option<Report>,
}

impl Suite<'_> {
    /// Runs it in the workspace or in a `copy`. Old reports are removed first, so none can be planted or reused.
    pub(crate) async fn run(&self, copy: Option<&Scratch>) -> CheckResult<TestRun> {
        let Self {
            shell,
            work,
            line,
            timeout,
            ..
        } = *self;
        let runner = Runner {
            shell,
            work,
            copy,
            timeout,
        };
        let folder = copy.map_or(&work.folder, |copy| &copy.folder);
        let Some(glob) = self.reports else {
            let ended = runner.run(line).await?;
            return Ok(TestRun {
                report: Report::from_log(&ended.log),
                ended,
            });
        };
        runner.permit(line).await?;
        let declare = |path: &str| {
            if copy.is_none() {
                work.candidate.will_write(path);
            }
        };
        let mut old = find(folder, glob).await?;
        old.retain(|(_, text)| text.contains("<testsuite"));
        // Before a call the journal records no change, so a removal could not be undone.
        let cx = work.candidate.cx();
        let is_unrecorded = cx.call().is_some() && cx.interval().is_none() && copy.is_none();
        if let Some((path, _)) = old
            .iter()
            .find(|(path, _)| is_unrecorded && folder.counts(path))
        {
            return Err(Halt::Inconclusive(format!(
                "`report` matches {path}, and a check before a call may not remove that; put reports in a build folder"
            )));
        }
        for (path, _) in &old {
            declare(path);
            std::fs::remove_file(folder.root().join(path))?;
        }
        let ended = runner.run(line).await?;
        let mut report = None::<Report>;
        for (path, text) in find(folder, glob).await? {
            declare(&path);
            match junit::read(&plain(&work.mask(&text), folder)) {
                Ok(part) => report = Some(report.unwrap_or_default().plus(part)),
                Err(_) if ended.code != 0 => {}
                Err(why) => {
                    return Err(Halt::Inconclusive(format!(
                        "{path} is not a JUnit report: {why}"
                    )));
                }
            }
        }
        if report.is_none() && ended.code == 0 {
            return Err(Halt::Fail(format!(
                "The command wrote no report at {glob}, so no test is known to have run.\n{}",
                ended.failure_message(line)
            )));
        }
        Ok(TestRun { ended, report })
    }
}

impl TestRun {
    /// Why the command did not pass in `folder`, led by the failing tests, or `None` if it did.
    /// With what was measured at the `start`, the failures that are new come first.
    pub(crate) async fn failure_message(
        &self,
        suite: &Suite<'_>,
        folder: &Folder,
        start: Option<&TestSummary>,
    ) -> Option<String> {
        let work = suite.work;
        let Some(report) = self
            .report
            .as_ref()
            .filter(|report| !report.failures.is_empty())
        else {
            let lead = match &self.report {
                _ if self.ended.code != 0 => String::new(),
                Some(report) if report.unfinished => {
                    "The tests exited before they had all run to their end.\n".into()
                }
                Some(report) if report.has_failures() => {
                    format!("{} failed.\n", count(report.failed, "test"))
                }
                _ => return None,
            };
            return Some(lead + &self.ended.failure_message(suite.line));
        };
        let known = start.map(TestSummary::failures).unwrap_or_default();
        let (old, new): (Vec<_>, Vec<_>) = report
            .failures
            .iter()
            .partition(|it| known.contains(&*stable_name(&it.name)));
        let mut parts = Vec::new();
        for failure in new.iter().chain(&old).take(MAX_DETAILED_FAILURES) {
            let mut source = None;
            if let Some((file, number)) = failure
                .place
                .as_ref()
                .filter(|(file, _)| work.may_quote(file))
            {
                let text = lossy(
                    &folder
                        .read(file, 4 << 20)
                        .await
                        .ok()
                        .flatten()
                        .unwrap_or_default(),
                );
                source = work
                    .mask(&text)
                    .lines()
                    .nth(number.saturating_sub(1))
                    .map(String::from);
            }
            parts.push(failure.describe(source.as_deref()));
        }
        let named = |heading: &str, failures: &[&Failure]| {
            (!failures.is_empty()).then(|| {
                format!(
                    "{heading}:\n{}",
                    list(failures.iter().map(|it| it.name.clone()))
                )
            })
        };
        if let Some(start) = start {
            // A run that ended early may not have reached them.
            parts.extend(named(
                if start.complete {
                    "New since the start"
                } else {
                    "Not seen at the start"
                },
                &new,
            ));
            parts.extend(named("Failed at the start too", &old));
        } else if new.len() > MAX_DETAILED_FAILURES {
            parts.push(list(
                new.iter()
                    .skip(MAX_DETAILED_FAILURES)
                    .map(|failure| format!("FAILED {}", failure.name)),
            ));
        }
        parts.push(format!("{report}.{}", self.ended.parts().1));
        Some(parts.join("\n\n"))
    }

    /// Why the command did not pass in the workspace, and how that compares with the start.
    pub(crate) async fn failure(&self, suite: &Suite<'_>) -> Option<String> {
        let candidate = suite.work.candidate;
        let start = TestSummary::at_start(candidate);
        let failure_message = self
            .failure_message(suite, &suite.work.folder, start.as_ref())
            .await?;
        let is_compared = start.is_some()
            && self
                .report
                .as_ref()
                .is_some_and(|report| !report.failures.is_empty());
        let comparison = match candidate.at_start().filter(|_| !is_compared) {
            Some(start) if start.outcome == Outcome::Pass => {
                "\nThis is new: the check passed at the start."
            }
            Some(start) if start.evidence == failure_message => {
                "\nIt failed in the same way at the start."
            }
            Some(start) if start.outcome == Outcome::Fail => {
                "\nIt failed at the start too, with other output."
            }
            _ => "",
        };
        Some(failure_message + comparison)
    }
}

/// The files that match `glob`, with their text. Reports lie in build folders, which no checkpoint lists.
async fn find(folder: &Folder, glob: &str) -> CheckResult<Vec<(String, String)>> {
    let fixed: Vec<_> = glob
        .split('/')
        .take_while(|part| !part.contains(['*', '?', '[', '{']))
        .collect();
    let depth = if glob.contains("**") {
        32
    } else {
        glob.split('/').count().max(fixed.len() + 1)
    };
    let globs = PathSet::new([format!("./{glob}")])
        .map_err(|error| Halt::Inconclusive(error.to_string()))?;
    let start = fixed.join("/");
    if folder
        .resolve(&start)
        .map_err(|error| Halt::Fail(error.to_string()))?
        != start
    {
        return Err(Halt::Fail(format!(
            "{start} is a link, and a report must be an ordinary file"
        )));
    }
    let mut todo = vec![start];
    let mut found = Vec::new();
    let mut bytes = 0;
    while let Some(path) = todo.pop() {
        let full = folder.root().join(&path);
        let Ok(kind) = full.symlink_metadata() else {
            continue;
        };
        let is_private = [".git", ".harness", "node_modules"]
            .iter()
            .any(|name| Path::new(&path).ends_with(name));
        if kind.is_dir() && !is_private && Path::new(&path).components().count() < depth {
            let inside = std::fs::read_dir(full)?
                .flatten()
                .map(|entry| Path::new(&path).join(entry.file_name()));
            todo.extend(inside.map(|path| path.to_string_lossy().into_owned()));
        } else if kind.is_file()
            && globs.matches(&path)
            && (path == glob || path.to_lowercase().ends_with(".xml"))
        {
            let text = lossy(&folder.read(&path, 64 << 20).await?.unwrap_or_default());
            bytes += text.len();
            if bytes > 256 << 20 {
                return Err(Halt::Inconclusive(format!(
                    "the reports that match `{glob}` pass the limit of 256 MiB together"
                )));
            }
            found.push((path, text));
        }
    }
    found.sort();
    Ok(found)
}
