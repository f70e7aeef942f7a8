//! "The bug is fixed": a test that fails on the code as it was, and passes now.

use harness_core::{
    TimeSpan, Verdict,
    verify::{Candidate, Plan, Rung},
    workspace::Change,
};
use harness_tools::{Folder, Shell};
use serde::Deserialize;

use crate::{
    command::{
        execute::{Runner, noting_confinement, with_grace},
        protect::forget_bytecode,
        results::Tested,
        suite::{defines_test, inline_tests, is_test, loosened},
    },
    evidence::clip,
    globs::Globs,
    report::{Report, is_named},
    verifier::{Halt, Judged, plan, require, verifier},
    work::{Relative, Work},
};

/// The kind `fixes`: the named test passes now, and fails when today's tests run on a copy of the code as it was.
/// So it holds also for a test that the run wrote, and a test that was weakened proves nothing.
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
    tests: Globs,
    report: Option<Relative>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Args {
    fn plan(&self) -> Result<Plan, String> {
        require(!self.fixes.trim().is_empty(), "`fixes` needs the name of a test")?;
        require(!self.command.trim().is_empty(), "`command` must run the test")?;
        Ok(with_grace(plan(Rung::Tests, self.rung, self.timeout), 2).writes_directly(self.report.is_some()))
    }
}

verifier!(Fixes, Args);

impl Fixes {
    /// Runs the tests with this shell's sandbox and grants.
    pub fn new(shell: Shell) -> Self {
        Self { shell }
    }

    async fn judge(&self, args: Args, candidate: &Candidate) -> Judged {
        let (work, test) = (Work::of(candidate)?, &args.fixes);
        let changes = candidate.changes().await?;
        forget_bytecode(&work, changes.iter().map(|change| &change.path))?;
        let timeout = plan(Rung::Tests, None, args.timeout).timeout;
        let runner = Runner { shell: &self.shell, work: &work, root: work.folder.root(), timeout };
        let now = Tested::by(&runner, &work.folder, &args.command, args.report.as_ref()).await?;
        if let Some(complaint) = now.complaint(&runner, &work.folder, &args.command).await {
            return Err(Halt::Fail(complaint));
        }
        let absent = || {
            Halt::Fail(format!(
                "No test named `{test}` ran. Write it so that it fails without the fix, and do not skip it."
            ))
        };
        let has_test =
            |report: &Report| !report.names_every_pass() || report.passing.iter().any(|name| is_named(name, test));
        let now = now.report.filter(|report| report.ran > 0 && has_test(report)).ok_or_else(absent)?;

        let old = old_code_with_new_tests(&work, &changes, &args).await?;
        let runner = Runner { root: old.root(), ..runner };
        let before = Tested::by(&runner, &old, &args.command, args.report.as_ref()).await?;
        let mut failures = before.report.iter().flat_map(|report| &report.failures);
        let Some(failure) = failures.find(|failure| failure.is_test && is_named(&failure.name, test)) else {
            return Err(Halt::Fail(match before.complaint(&runner, &old, &args.command).await {
                None => format!(
                    "No test named `{test}` fails on the code as it was, so nothing shows a fix. It must fail without your change, and \
                     a change to a file in a place for tests is no fix."
                ),
                Some(why) => format!(
                    "`{test}` must run and fail on the code as it was, using only what that code has. There, this happens instead:\n{why}"
                ),
            }));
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
        let mut verdict =
            Verdict::pass(format!("`{test}` passes, and fails on the code as it was: {}", clip(&failure.message, 300)));
        verdict.risks = loosened(&work, &changes, &args.command).await?;
        verdict.risks.extend(
            args.tests.unmatched(&work.files().await?).iter().map(|glob| format!("`tests: {glob}` matched no file")),
        );
        Ok(noting_confinement(verdict, &self.shell))
    }
}

/// A copy of the workspace as the run found it, with the tests as they are now.
async fn old_code_with_new_tests(work: &Work<'_>, changes: &[Change], args: &Args) -> Judged<Folder> {
    let old = work.folder.scratch(&work.baseline).await?;
    let (mut carried, mut code) = (Vec::new(), Vec::new());
    let short_name = args.fixes.rsplit([':', '.', '>']).next().unwrap_or_default().trim();
    for change in changes {
        // A test that stayed behind would fail there as it always did, however it has been weakened since.
        let (path, before) = (&change.path, work.version(&change.before).await?);
        if is_test(path) || args.tests.matches(path) || defines_test(path, &before, short_name) {
            carried.push(change.clone());
        } else {
            code.push(change);
        }
    }
    let mut spliced = Vec::new();
    for change in code.iter().filter(|change| change.path.ends_with(".rs") && change.before.is_some()) {
        let (mut source, new) = (work.version(&change.before).await?, work.version(&change.after).await?);
        let Some(module) = inline_tests(&change.path, &new).and_then(|at| new.get(at)) else { continue };
        let place = inline_tests(&change.path, &source).unwrap_or(source.len()..source.len());
        source.replace_range(place, &format!("\n{module}"));
        spliced.push((change.path.clone(), Some(source.into_bytes())));
    }
    carried.extend(old.stage(spliced).await?);
    old.apply(&carried).await?;
    Ok(old)
}
