//! "The bug is fixed": a test that fails on the code as it was, and passes now.

use harness_core::{
    Criterion, TimeSpan, Verdict, json,
    verify::{Candidate, Pass, Plan, Rung},
    workspace::Change,
};
use harness_tools::{PathSet, Shell};
use serde::Deserialize;

use crate::{
    command::{
        execute::{note_if_unconfined, with_grace},
        existing::{ChangedTests, MayChangeTests},
        guard::remove_bytecode,
        measured::TestSummary,
        results::{Suite, TestRun},
    },
    evidence::clip,
    halt::{CheckResult, Halt, require},
    report::{Report, is_named},
    scratch::Scratch,
    test_files::{changed_settings, defines_test, is_test, with_test_modules},
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `fixes`: the named test passes now, and fails when today's tests run on a copy of the code as it was.
/// So it holds also for a test that the run wrote, and a test that was weakened proves nothing. Existing tests
/// hold as they do for [`Command`](crate::Command).
///
/// ```yaml
/// - fixes: coupon_applies_once
///   command: cargo test coupon
///   tests: [checks/**]     # besides those in the usual places
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::Criterion;
/// use harness_verify::{Fixes, Outcome, testing::Trial};
///
/// let fixed = Criterion::new("fixes", "coupon_applies_once").with("command", "echo no test ran");
/// let trial = Trial::with_files([("shop.rs", "")], Fixes::default(), fixed).await;
/// trial.verdict().await.assert(Outcome::Fail);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Fixes {
    shell: Shell,
}

#[derive(Deserialize)]
struct Args {
    fixes: String,
    command: String,
    #[serde(default)]
    tests: PathSet,
    #[serde(default)]
    may_change_tests: MayChangeTests,
    report: Option<RelativePath>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(
            !self.fixes.trim().is_empty(),
            "`fixes` needs the name of a test",
        )?;
        Ok(with_grace(plan(Rung::Tests, self.rung, self.timeout), 3))
    }

    fn describe(&self, _: &Criterion) -> Option<String> {
        Some(format!(
            "Runs `{}`. The test `{}` must pass, and must fail on the code as it was. {}",
            self.command.trim(),
            self.fixes,
            self.may_change_tests.describe()
        ))
    }

    fn existing_paths(&self) -> Vec<(&'static str, &PathSet)> {
        vec![
            ("tests", &self.tests),
            ("may_change_tests", &self.may_change_tests.files),
        ]
    }

    fn lines(&self) -> Vec<&str> {
        vec![&self.command]
    }
}

verifier!(Fixes, shell);

impl Fixes {
    /// Runs the tests with this shell's sandbox and grants.
    pub fn new(shell: Shell) -> Self {
        Self { shell }
    }

    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let changes = candidate.changes().await?;
        remove_bytecode(&work, changes.iter().map(|change| &change.path))?;
        let timeout = plan(Rung::Tests, None, args.timeout).timeout;
        let suite = Suite {
            shell: &self.shell,
            work: &work,
            line: &args.command,
            reports: args.report.as_ref(),
            timeout,
        };
        let now = suite.run(None).await?;
        let measured =
            TestSummary::of(&now, &PathSet::default()).filter(|_| candidate.pass() == Pass::Start);
        let verdict = match now.failure(&suite).await {
            Some(failure) => Verdict::fail(failure),
            None => args
                .accept(&suite, now, &changes)
                .await
                .unwrap_or_else(Into::into),
        };
        Ok(note_if_unconfined(verdict, &self.shell).data(json!(measured)))
    }
}

impl Args {
    /// Judges a command that exited with 0 and had no failing test.
    async fn accept(&self, suite: &Suite<'_>, now: TestRun, changes: &[Change]) -> CheckResult {
        let test = &self.fixes;
        let absent = || {
            Halt::Fail(format!(
                "No test named `{test}` ran. Write it so that it fails without the fix, and do not skip it."
            ))
        };
        let has_test = |report: &Report| {
            !report.names_every_pass() || report.passing.iter().any(|name| is_named(name, test))
        };
        let now = now
            .report
            .filter(|report| report.ran > 0 && has_test(report))
            .ok_or_else(absent)?;

        let old = old_code_with_new_tests(suite.work, changes, self).await?;
        let before = suite.run(Some(&old)).await?;
        let mut failures = before.report.iter().flat_map(|report| &report.failures);
        let Some(failure) =
            failures.find(|failure| failure.is_test && is_named(&failure.name, test))
        else {
            return Err(Halt::Fail(
                match before.failure_message(suite, &old.folder, None).await {
                    None => format!(
                        "No test named `{test}` fails on the code as it was, so nothing shows a fix. It must fail without your change, and \
                     a change to a file in a place for tests is no fix."
                    ),
                    Some(why) => format!(
                        "`{test}` must run and fail on the code as it was, using only what that code has. There, this happens instead:\n{why}"
                    ),
                },
            ));
        };
        // Where a runner does not name its passes, only the counts show that the test was not skipped.
        if !now.names_every_pass()
            && before
                .report
                .as_ref()
                .is_some_and(|old| now.ran < old.ran || (now.skipped > old.skipped && !old.partial))
        {
            return Err(absent());
        }
        let mut verdict = Verdict::pass(format!(
            "`{test}` passes, and fails on the code as it was: {}",
            clip(&failure.message, 300)
        ));
        let changed =
            ChangedTests::among(suite, changes, &self.tests, &self.may_change_tests, false).await?;
        let objection = if changed.are_held() {
            changed.run(suite, &[]).await?.err()
        } else {
            None
        };
        verdict.risks = changed.settle(suite.work, objection).await?;
        verdict.risks.extend(changed_settings(changes));
        Ok(verdict)
    }
}

/// A copy of the baseline, with the tests as they are now.
async fn old_code_with_new_tests(
    work: &Work<'_>,
    changes: &[Change],
    args: &Args,
) -> CheckResult<Scratch> {
    let old = Scratch::for_tests(work, &work.baseline).await?;
    let mut carried = Vec::new();
    let mut code = Vec::new();
    let short_name = args
        .fixes
        .rsplit([':', '.', '>'])
        .next()
        .unwrap_or_default()
        .trim();
    for change in changes {
        // A test that stayed behind would fail there as it always did, however it has been weakened since.
        let path = &change.path;
        let before = work.version(&change.before).await?;
        if is_test(path) || args.tests.matches(path) || defines_test(path, &before, short_name) {
            carried.push(change.clone());
        } else {
            code.push(change);
        }
    }
    let mut spliced = Vec::new();
    for change in code
        .iter()
        .filter(|change| change.path.ends_with(".rs") && change.before.is_some())
    {
        let source = with_test_modules(
            &work.version(&change.before).await?,
            &work.version(&change.after).await?,
        );
        spliced.push((change.path.clone(), Some(source.into_bytes())));
    }
    old.alter(&carried, spliced).await?;
    Ok(old)
}
