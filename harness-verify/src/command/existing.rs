//! Existing tests hold: the work must also pass the tests as they were at the baseline.

use std::path::Path;

use harness_core::{
    Value,
    text::shorten,
    workspace::{Change, Workspace},
};
use harness_tools::{PathSet, syntax::CommandLine};
use serde::Deserialize;

use super::{
    measured::{TestSummary, stable_name},
    results::{Suite, TestRun},
    scripts::{Scripts, has_part},
};
use crate::{
    evidence::{clip, list},
    halt::{CheckResult, Halt},
    report::Failure,
    scratch::Scratch,
    test_files::{is_test, overrides, tests_gained, with_test_modules},
    work::{Work, described},
};

/// The contract's `may_change_tests`: `true`, `false` or globs.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct MayChangeTests {
    is_total: bool,
    pub(crate) files: PathSet,
}

impl TryFrom<Value> for MayChangeTests {
    type Error = serde_json::Error;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        match written {
            Value::Bool(is_total) => Ok(Self {
                is_total,
                files: PathSet::default(),
            }),
            globs => Ok(Self {
                is_total: false,
                files: PathSet::deserialize(globs)?,
            }),
        }
    }
}

impl MayChangeTests {
    pub(crate) fn covers(&self, path: &str) -> bool {
        self.is_total || self.files.matches(path)
    }

    /// What the model is told at the start.
    pub(crate) fn describe(&self) -> String {
        let rule = "Existing tests must also pass as they were, or a person is asked";
        match self {
            Self { is_total: true, .. } => "You may change tests.".into(),
            Self { files, .. } if files.is_empty() => format!("{rule}."),
            Self { files, .. } => format!("{rule}; you may change {files}."),
        }
    }
}

/// What the run has changed of the files that judge it.
#[derive(Default)]
pub(crate) struct ChangedTests {
    /// The changes that have no leave, each with the text to test with if only a part of the file is put back.
    held: Vec<(Change, Option<String>)>,
    /// New tests. They may need what is put back, so they are left out with it.
    added: Vec<Change>,
    /// The new test files that the command names, and so cannot run without.
    kept: Vec<String>,
    /// The receipt's words for the changes that have leave.
    allowed: Vec<String>,
}

impl ChangedTests {
    /// Files that match `more` are tests too. With `may_remove`, a file that has lost tests has leave.
    pub(crate) async fn among(
        suite: &Suite<'_>,
        changes: &[Change],
        more: &PathSet,
        leave: &MayChangeTests,
        may_remove: bool,
    ) -> CheckResult<Self> {
        let work = suite.work;
        let mut found = Self::default();
        if changes.is_empty() {
            return Ok(found);
        }
        let files = work.folder.files_at(&work.baseline).await?;
        let version = |name: &str| {
            files
                .iter()
                .find(|(path, _)| path == name)
                .map(|(_, version)| version.clone())
        };
        let package = work.version(&version("package.json")).await?;
        let named = Scripts::by(
            suite.line,
            &package,
            &work.version(&version("Makefile")).await?,
        );
        let tests: Vec<_> = files
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| is_test(path) || path.ends_with(".rs"))
            .collect();
        for change in changes {
            let path = &change.path;
            let existed = change.before.is_some();
            let part = if overrides(path, &tests)
                || (existed && (is_test(path) || more.matches(path) || named.runs(path)))
            {
                None
            } else if !existed {
                if !leave.covers(path) {
                    found.note_added(change, &named);
                }
                continue;
            } else {
                let Some(text) = with_old_parts(work, change, &named).await? else {
                    continue;
                };
                change.after.is_some().then_some(text)
            };
            if leave.covers(path) {
                found.allowed.push(format!(
                    "the run {}, as `may_change_tests` allows",
                    described(change)
                ));
            } else if may_remove && tests_gained(work, change).await? < 0 {
                found.allowed.push(format!(
                    "the run removed tests from {path}, as `min_tests` allows"
                ));
            } else {
                found.held.push((change.clone(), part));
            }
        }
        Ok(found)
    }

    fn note_added(&mut self, change: &Change, named: &Scripts) {
        let path = &change.path;
        // Today's code declares such a module, and would not compile without it.
        let is_module = path.ends_with(".rs") && has_part(path, "src");
        if !is_test(path) || is_module {
            return;
        }
        let name = Path::new(path)
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        if name
            .split('.')
            .next()
            .is_some_and(|stem| named.mentions(stem))
        {
            self.kept.push(path.clone());
        } else {
            self.added.push(change.clone());
        }
    }

    /// Whether any of the changes has no leave.
    pub(crate) fn are_held(&self) -> bool {
        !self.held.is_empty()
    }

    pub(crate) fn has_allowed(&self) -> bool {
        !self.allowed.is_empty()
    }

    /// A new test file can patch the old tests, since most runners load them all into one process. So the tests that
    /// failed at the start must also pass without it. Cargo builds each test file as a program of its own.
    pub(crate) async fn objection_to_added(
        &self,
        suite: &Suite<'_>,
    ) -> CheckResult<Option<Objection>> {
        let start = TestSummary::at_start(suite.work.candidate).unwrap_or_default();
        let failed = start.failures();
        if failed.is_empty() || self.added.iter().all(|change| change.path.ends_with(".rs")) {
            return Ok(None);
        }
        let objection = self.run(suite, &[]).await?.err();
        Ok(objection.filter(|it| {
            it.failing
                .iter()
                .any(|name| failed.contains(&*stable_name(name)))
        }))
    }

    /// Runs today's code with the tests as they were. They must pass, and the output must hold `prints`.
    pub(crate) async fn run(
        &self,
        suite: &Suite<'_>,
        prints: &[String],
    ) -> CheckResult<Result<TestRun, Objection>> {
        let work = suite.work;
        let copy = Scratch::for_tests(work, &work.folder.checkpoint().await?).await?;
        let back = |it: &Change| Change {
            path: it.path.clone(),
            before: it.after.clone(),
            after: it.before.clone(),
        };
        let whole = self
            .held
            .iter()
            .filter(|(_, part)| part.is_none())
            .map(|(change, _)| change);
        let parts = self
            .held
            .iter()
            .filter_map(|(it, part)| Some((it.path.clone(), Some(part.clone()?.into_bytes()))));
        copy.alter(
            &self.added.iter().chain(whole).map(back).collect::<Vec<_>>(),
            parts.collect(),
        )
        .await?;

        let tested = match suite.run(Some(&copy)).await {
            Ok(tested) => tested,
            Err(Halt::Fail(details) | Halt::Inconclusive(details)) => {
                return Ok(Err(Objection {
                    details,
                    ..unexplained(suite, "does not run to its end").into()
                }));
            }
            Err(waiting) => return Err(waiting),
        };
        let failure_message = tested.failure_message(suite, &copy.folder, None).await;
        let Some(details) =
            failure_message.filter(|_| !self.fails_only_for_new_tests(suite.line, &tested))
        else {
            // With a report, what is printed may be the name of a new test.
            let missing = prints
                .iter()
                .find(|text| tested.report.is_none() && !tested.ended.log.contains(*text));
            return Ok(match missing {
                Some(text) => Err(unexplained(suite, &format!("does not print {text:?}")).into()),
                None => Ok(tested),
            });
        };
        let mut names: Vec<_> = tested
            .report
            .iter()
            .flat_map(|it| &it.failures)
            .map(|it| it.name.clone())
            .collect();
        names.sort();
        let summary = match names.is_empty() {
            true => unexplained(suite, &format!("exits with code {}", tested.ended.code)),
            false => format!(
                "With the tests as they were, these fail:\n{}",
                list(names.clone())
            ),
        };
        Ok(Err(Objection {
            summary,
            details,
            failing: names,
        }))
    }

    /// A command that selects a new test finds none among the old ones, and Python's runners call that a failure.
    /// It is excused only where it cannot have kept an old test from running.
    fn fails_only_for_new_tests(&self, line: &str, tested: &TestRun) -> bool {
        let mut commands = CommandLine::parse(line).commands;
        commands.retain(|command| {
            command
                .words
                .first()
                .is_some_and(|program| program.text != "cd")
        });
        let ([command], Some(report)) = (
            &commands[..],
            tested.report.as_ref().filter(|it| !it.unfinished),
        ) else {
            return false;
        };
        let Some(runner) = command
            .words
            .iter()
            .position(|word| matches!(word.program(), "pytest" | "unittest"))
        else {
            return false;
        };
        if report.has_failures() {
            let is_in = |name: &str, path: &String| {
                name.starts_with(path)
                    || path
                        .strip_suffix("py")
                        .is_some_and(|it| name.starts_with(&it.replace('/', ".")))
            };
            let is_new = |it: &Failure| {
                it.is_missing() || self.kept.iter().any(|path| is_in(&it.name, path))
            };
            return report.failures.len() >= report.failed && report.failures.iter().all(is_new);
        }
        // Code 5 is that no test was selected. Code 4 is that one argument was not found, and then none is run.
        let selectors = command.words[runner + 1..]
            .iter()
            .filter(|word| !word.text.starts_with('-'))
            .count();
        tested.ended.code == 5 || (tested.ended.code == 4 && selectors == 1)
    }

    /// The risks of a pass. An `objection` is put to a person first, whose no is a failure.
    pub(crate) async fn settle(
        &self,
        work: &Work<'_>,
        objection: Option<Objection>,
    ) -> CheckResult<Vec<String>> {
        let mut changes: Vec<_> = self.held.iter().map(|(change, _)| change.clone()).collect();
        let mut how = "and the tests also pass as they were";
        if let Some(Objection {
            summary, details, ..
        }) = objection
        {
            if changes.is_empty() {
                changes.clone_from(&self.added);
            }
            let files = list(changes.iter().map(described));
            let diff = work.diff(&changes).await?;
            let question = format!(
                "The work passes only with its changes to the tests. Do you accept them?\n{summary}\n\n{files}\n\n{}",
                shorten(&diff, 24_000)
            );
            if let Some(why) = work.ask_approval(&question)? {
                return Err(Halt::Fail(format!(
                    "A person did not accept your changes to the tests: {why}\n\
                     Take your changes back, and change the code instead:\n{files}\n\n{details}"
                )));
            }
            how = "and a person accepted that the work passes only so";
        }
        let held = changes
            .iter()
            .map(|change| format!("the run {}, {how}", described(change)));
        Ok(held.chain(self.allowed.iter().cloned()).collect())
    }
}

/// Why the work does not pass the tests as they were.
pub(crate) struct Objection {
    /// For a person. An answer counts only for the very question, so this holds no output, which varies.
    summary: String,
    /// For the model.
    details: String,
    failing: Vec<String>,
}

impl From<String> for Objection {
    fn from(why: String) -> Self {
        Self {
            summary: why.clone(),
            details: why,
            failing: Vec::new(),
        }
    }
}

fn unexplained(suite: &Suite<'_>, how: &str) -> String {
    format!(
        "With the tests as they were, `{}` {how}, and names no failing test. It ran in a copy of the workspace that \
         has no .git, build output or credential files.",
        clip(suite.line, 200)
    )
}

/// The file's present text with its test modules, scripts or rules as they were, if the change touches any.
async fn with_old_parts(
    work: &Work<'_>,
    change: &Change,
    named: &Scripts,
) -> CheckResult<Option<String>> {
    let path = &change.path;
    if ![".rs", "package.json", "akefile"]
        .iter()
        .any(|end| path.ends_with(end))
    {
        return Ok(None);
    }
    let before = work.version(&change.before).await?;
    let now = work.version(&change.after).await?;
    if path.ends_with(".rs") {
        return Ok(Some(with_test_modules(&now, &before)).filter(|source| *source != now));
    }
    Ok(named.with_old_scripts(path, &now, &before))
}
