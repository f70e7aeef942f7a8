//! "It builds, it passes": a command's exit, and the tests that it ran.

pub(crate) mod execute;
pub(crate) mod existing;
pub(crate) mod guard;
pub(crate) mod measured;
pub(crate) mod results;
mod scripts;

use execute::{note_if_unconfined, with_grace};
use existing::{ChangedTests, MayChangeTests, Objection};
use guard::Guard;
use harness_core::{
    Criterion, TimeSpan, Verdict,
    document::one_or_many,
    json,
    verify::{Candidate, Pass, Plan, Rung},
    workspace::Change,
};
use harness_tools::{PathSet, Shell, syntax::CommandLine};
use measured::{TestSummary, removed_tests, too_few};
use regex::Regex;
use results::{Suite, TestRun};
use serde::Deserialize;

use crate::{
    evidence::{clip, re},
    halt::{CheckResult, Halt, require},
    log::excerpt,
    protection::Protection,
    test_files::changed_settings,
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `run`: a command exits with 0 in the sandbox. If it runs tests, some ran, none failed, and
/// no fewer ran than at the start. It reads cargo test, nextest, pytest, unittest, `node --test`, tape, Jest,
/// Vitest, Mocha and JUnit reports.
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::Criterion;
/// use harness_verify::{Command, Outcome, testing::Trial};
///
/// let passes = Criterion::new("run", "sh check.sh").with("protect", ["check.sh"]);
/// let trial = Trial::with_files([("check.sh", "exit 1")], Command::default(), passes).await;
/// trial.write("check.sh", "exit 0");
/// trial.verdict().await.assert(Outcome::Fail); // The check itself was changed.
/// # }
/// ```
///
/// The line is made [strict](harness_tools::syntax::strict), so neither a later command nor a pipe such as `| head`
/// hides a failure.
///
/// An exit with 0 still fails when:
///
/// - a test failed, or the runner began and did not reach its end;
/// - no test ran, or fewer than at the start. A skipped test, or one that is expected to fail, has not run. Under
///   `node --test`, a file that reports no test is enough to have run something, but does not make up for a test;
/// - a test that failed at the start no longer runs or, if the runner does not name its passes, more tests are skipped;
/// - the tests could not all be counted at the start, and the source now switches fewer on.
///
/// The output is read whole, so a failure in the middle of a long log is found. Past 64 MiB, both ends are.
///
/// # Existing tests
///
/// If the run has changed what judges it, the command also runs in a scratch copy, on today's code with the tests as
/// they were at the baseline. Work that fails there, or has fewer tests than before, needs a person's yes, unless
/// `may_change_tests` allows it. The pass's risks say which it had. If the run has only added tests, those that failed
/// at the start must also pass without the new ones.
///
/// # Protected files
///
/// A write to a path in `protect` is refused. The paths are also judged before and after the command. A file that is rewritten
/// and put back while the command runs fails too. Protecting tests also protects the files that can only serve to
/// override them: `conftest.py`, `pytest.ini`, `.cargo/config.toml` and `.config/nextest.toml`, the settings of Jest, Vitest and Mocha, and a
/// top-level `unittest.py`, `pytest.py` or `sitecustomize.py`. Compiled copies of protected Python and Rust files are
/// not trusted to be current.
#[derive(Clone, Debug, Default)]
pub struct Command {
    shell: Shell,
}

#[derive(Deserialize)]
struct Args {
    run: String,
    #[serde(default)]
    protect: PathSet,
    report: Option<RelativePath>,
    min_tests: Option<usize>,
    #[serde(default)]
    may_change_tests: MayChangeTests,
    #[serde(default, deserialize_with = "one_or_many")]
    prints: Vec<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Args {
    fn own_plan(&self) -> Plan {
        let compiler = re!(
            r"^(cargo (check|clippy|build|fmt)|(python3? -m )?(mypy|ruff)|(npx )?(tsc|eslint)|go (vet|build))\b"
        );
        plan(
            if self.runs_only(compiler) {
                Rung::Types
            } else {
                Rung::Tests
            },
            self.rung,
            self.timeout,
        )
    }

    /// Whether it is more than a lone compiler, linter or search, whose result no test can change.
    fn may_run_tests(&self) -> bool {
        let reader = re!(
            r"^(python3? -m |npx )?(black|flake8|pylint|pyright|prettier|grep|rg|test|true)( |$)"
        );
        self.own_plan().rung >= Rung::Tests && !self.runs_only(reader)
    }

    fn runs_only(&self, command: &Regex) -> bool {
        let line = CommandLine::parse(&self.run);
        !line.is_partial
            && matches!(&line.commands[..], [only] if command.is_match(&only.to_string()))
    }

    /// Whether the line itself shows that tests are to run.
    fn names_a_runner(&self) -> bool {
        let runner = re!(
            r"(^|\brun |-m |=\S* )(\S*/)?(cargo( \+\S+)? (test|nextest run)|pytest|unittest)( |$)"
        );
        let mut commands = CommandLine::parse(&self.run)
            .commands
            .into_iter()
            .map(|command| command.to_string());
        commands.any(|it| {
            runner.is_match(&it) && !re!(r"--(no-run|collect-only|co|list|version)\b").is_match(&it)
        })
    }
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(!self.run.trim().is_empty(), "`run` needs a command")?;
        PathSet::new(self.report.as_deref()).map_err(|error| error.to_string())?;
        // It may also run on the tests as they were, and on a baseline that has moved.
        Ok(with_grace(self.own_plan(), 3))
    }

    fn describe(&self, criterion: &Criterion) -> Option<String> {
        let line = self.run.trim();
        let mut parts = Vec::from_iter(
            (criterion.name() != format!("run {line}")).then(|| format!("Runs `{line}`.")),
        );
        parts.extend(
            self.prints
                .iter()
                .map(|text| format!("It must print {text:?}.")),
        );
        parts.extend(
            self.min_tests
                .map(|least| format!("At least {least} tests must run.")),
        );
        if !self.protect.is_empty() {
            parts.push(format!("Do not change, add or remove: {}.", self.protect));
        }
        if self.may_run_tests() {
            parts.push(self.may_change_tests.describe());
        }
        (!parts.is_empty()).then(|| parts.join(" "))
    }

    fn existing_paths(&self) -> Vec<(&'static str, &PathSet)> {
        vec![
            ("protect", &self.protect),
            ("may_change_tests", &self.may_change_tests.files),
        ]
    }

    fn protection(&self) -> Protection {
        Protection {
            closed: self.protect.clone(),
            with_overrides: true,
            only: Vec::new(),
        }
    }

    fn lines(&self) -> Vec<&str> {
        vec![&self.run]
    }
}

verifier!(Command, shell);

impl Command {
    /// Runs commands with this shell's sandbox and grants.
    pub fn new(shell: Shell) -> Self {
        Self { shell }
    }

    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let guard = Guard::before_command(&work, args.protection()).await?;
        let timeout = args.own_plan().timeout;
        let suite = Suite {
            shell: &self.shell,
            work: &work,
            line: &args.run,
            reports: args.report.as_ref(),
            timeout,
        };
        let tested = suite.run(None).await;
        let changes = guard.after_command().await?;
        let tested = tested?;
        let mut verdict = match tested.failure(&suite).await {
            Some(failure) => Verdict::fail(failure),
            None => args
                .accept(&suite, &tested, &changes)
                .await
                .unwrap_or_else(Into::into),
        };
        verdict
            .risks
            .extend(guard.risks.into_iter().chain(changed_settings(&changes)));
        let measured =
            TestSummary::of(&tested, &args.protect).filter(|_| candidate.pass() == Pass::Start);
        Ok(note_if_unconfined(verdict, &self.shell).data(json!(measured)))
    }
}

impl Args {
    /// Judges a command that exited with 0 and had no failing test.
    async fn accept(&self, suite: &Suite<'_>, tested: &TestRun, changes: &[Change]) -> CheckResult {
        let work = suite.work;
        let mut verdict = self
            .pass_alone(work.candidate, tested)
            .map_err(Halt::Fail)?;
        if work.candidate.pass() == Pass::Start
            || (tested.report.is_none() && !self.may_run_tests())
        {
            return Ok(verdict);
        }
        let may_remove = self.min_tests.is_some();
        let changed = ChangedTests::among(
            suite,
            changes,
            &PathSet::default(),
            &self.may_change_tests,
            may_remove,
        )
        .await?;
        // A contract that names a number, or lets tests change, has said that they need not be those of the start.
        let is_compared = self.min_tests.is_none() && !changed.has_allowed();
        let objection = if changed.are_held() {
            match changed.run(suite, &self.prints).await? {
                Ok(old) if is_compared => self
                    .shortfall(suite, tested, &old, changes)
                    .await?
                    .map(Objection::from),
                Ok(_) => None,
                Err(objection) => Some(objection),
            }
        } else if is_compared
            && let Some(why) = self.shortfall(suite, tested, tested, changes).await?
        {
            return Err(Halt::Fail(why));
        } else {
            changed.objection_to_added(suite).await?
        };
        verdict.risks = changed.settle(work, objection).await?;
        Ok(verdict)
    }

    /// The pass that the command earns with no look at the baseline.
    fn pass_alone(&self, candidate: &Candidate, tested: &TestRun) -> Result<Verdict, String> {
        let log = &tested.ended.log;
        let line = clip(&self.run, 200);
        if let Some(text) = self.prints.iter().find(|text| !log.contains(*text)) {
            return Err(format!(
                "`{line}` did not print {text:?}. It printed:\n{}",
                excerpt(log)
            ));
        }
        let runs_tests = tested.report.is_some()
            || TestSummary::at_start(candidate).is_some()
            || self.names_a_runner();
        let least = self.min_tests.unwrap_or(usize::from(runs_tests));
        match &tested.report {
            None if least == 0 => Ok(Verdict::pass(format!("`{line}` exited with 0"))),
            None => Err(format!(
                "No test ran: `{line}` exited with 0 and reported no results.\n{}",
                excerpt(log)
            )),
            Some(report) if report.ran.saturating_add(report.scripts) < least => {
                Err(too_few(report, &format!("at least {least} must")))
            }
            Some(report) => Ok(Verdict::pass(report)),
        }
    }

    /// Which of the baseline's tests no longer run, if any. `old` is today's code under the tests as they were.
    async fn shortfall(
        &self,
        suite: &Suite<'_>,
        now: &TestRun,
        old: &TestRun,
        changes: &[Change],
    ) -> CheckResult<Option<String>> {
        let candidate = suite.work.candidate;
        let Some(report) = &now.report else {
            return Ok(None);
        };
        // A line that names a new test finds none among the old ones.
        let old = if old.report.as_ref().is_some_and(|report| report.ran > 0) {
            old
        } else {
            now
        };
        let Some((measured, old_report)) =
            TestSummary::of(old, &self.protect).zip(old.report.as_ref())
        else {
            return Ok(None);
        };
        let missed = |start: &TestSummary| {
            let count = start
                .missed_count(report)
                .or_else(|| start.missed_count(old_report));
            count.or_else(|| start.missed_names(&measured, old_report))
        };
        let mut start = TestSummary::at_start(candidate).unwrap_or_default();
        if candidate.is_start_outdated() && missed(&start).is_some() {
            start = TestSummary::again(suite, &self.protect).await?;
        }
        match missed(&start).or_else(|| measured.missed_count(report)) {
            None if !start.complete => removed_tests(suite.work, changes).await,
            found => Ok(found),
        }
    }
}
