//! "It builds, it passes": a command's exit, and the tests that it ran.

pub(crate) mod execute;
pub(crate) mod protect;
pub(crate) mod results;
pub(crate) mod suite;

use std::collections::HashSet;

use execute::{Runner, noting_confinement, with_grace};
use harness_core::{
    TimeSpan, Verdict,
    document::one_or_many,
    json,
    verify::{Candidate, Pass, Plan, Rung},
    workspace::Change,
};
use harness_tools::Shell;
use protect::Guard;
use results::Tested;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{clip, count, list, re},
    globs::Globs,
    log::excerpt,
    report::Report,
    verifier::{Halt, Judged, plan, require, verifier},
    work::{Relative, Work},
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
/// The line runs with `set -e` and, where there is bash, `pipefail`, so a later command or `| tee log` hides no
/// failure. If it pipes into `grep`, `rg` or `head`, or from `yes`, only the last command of each pipe counts.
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
/// # Protected files
///
/// `protect` is judged before and after the command, on real differences, whoever made them. A file that is rewritten
/// and put back while the command runs fails too. Protecting tests also protects the files that can only serve to
/// override them: `conftest.py`, `pytest.ini`, `.cargo/config.toml` and `.config/nextest.toml` above them, and a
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
    protect: Globs,
    report: Option<Relative>,
    min_tests: Option<usize>,
    #[serde(default, deserialize_with = "one_or_many")]
    prints: Vec<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

/// What a run of the tests measured, for a later one to be held against.
#[derive(Default, Serialize, Deserialize)]
struct Measured {
    ran: usize,
    #[serde(default)]
    skipped: usize,
    /// Whether `ran` is all that there were.
    complete: bool,
    failing: Vec<String>,
    /// The protected files that cargo ran as test programs.
    programs: Vec<String>,
}

impl Args {
    fn plan(&self) -> Result<Plan, String> {
        require(!self.run.trim().is_empty(), "`run` needs a command")?;
        Globs::new(self.report.as_deref())?;
        // Old reports are removed before the command runs.
        Ok(with_grace(self.own_plan(), 1).writes_directly(self.report.is_some()))
    }

    fn own_plan(&self) -> Plan {
        let only_compiles = re!(
            r"^\s*(cargo (check|clippy|build|fmt)|(python3? -m )?(mypy|ruff)|(npx )?(tsc|eslint)|go (vet|build))\b[^;&|\n]*$"
        );
        plan(if only_compiles.is_match(&self.run) { Rung::Types } else { Rung::Tests }, self.rung, self.timeout)
    }

    /// Whether the line itself shows that tests are to run.
    fn names_a_runner(&self) -> bool {
        let runner = re!(
            r"(?m)(^|[;&|(]|\brun |-m |=\S* )\s*(\S*/)?(cargo( \+\S+)? (test|nextest run)|pytest|unittest)(\s|;|$)"
        );
        runner.is_match(&self.run) && !re!(r"--(no-run|collect-only|co|list|version)\b").is_match(&self.run)
    }
}

verifier!(Command, Args);

impl Command {
    /// Runs commands with this shell's sandbox and grants.
    pub fn new(shell: Shell) -> Self {
        Self { shell }
    }

    async fn judge(&self, args: Args, candidate: &Candidate) -> Judged {
        let work = Work::of(candidate)?;
        let guard = Guard::post(&work, &args.protect).await?;
        let runner =
            Runner { shell: &self.shell, work: &work, root: work.folder.root(), timeout: args.own_plan().timeout };
        let tested = Tested::by(&runner, &work.folder, &args.run, args.report.as_ref()).await;
        let (changes, tested) = (guard.relieve().await?, tested?);
        let measured = Measured::of(&tested, &args.protect);
        let mut verdict = match tested.complaint(&runner, &work.folder, &args.run).await {
            Some(complaint) => Verdict::fail(complaint),
            None => (args.accept(&work, &tested, &measured, &changes).await)
                .and_then(|passed| guard.doubt(&changes).map_or(Ok(passed), Err))
                .unwrap_or_else(Into::into),
        };
        verdict.risks.extend(guard.risks().into_iter().chain(suite::loosened(&work, &changes, &args.run).await?));
        Ok(noting_confinement(verdict, &self.shell).data(json!(measured.filter(|_| candidate.pass() == Pass::Start))))
    }
}

impl Args {
    /// Judges a command that exited with 0 and had no failing test.
    async fn accept(&self, work: &Work<'_>, tested: &Tested, now: &Option<Measured>, changes: &[Change]) -> Judged {
        let (log, line) = (&tested.ended.log, clip(&self.run, 200));
        if let Some(text) = self.prints.iter().find(|text| !log.contains(*text)) {
            return Err(Halt::Fail(format!("`{line}` did not print {text:?}. It printed:\n{}", excerpt(log))));
        }
        let start = work.candidate.at_start().and_then(|start| Measured::deserialize(&start.data).ok());
        let runs_tests = now.is_some() || start.is_some() || self.names_a_runner();
        let least = self.min_tests.unwrap_or(usize::from(runs_tests));
        let (Some(report), Some(now)) = (&tested.report, now) else {
            let none = || {
                Halt::Fail(format!("No test ran: `{line}` exited with 0 and reported no results.\n{}", excerpt(log)))
            };
            return (least == 0).then(|| Verdict::pass(format!("`{line}` exited with 0"))).ok_or_else(none);
        };
        let short = |than: String| {
            Halt::Fail(format!(
                "{} ran, and {than}. A skipped or removed test has not run. ({report}.)",
                count(report.ran, "test")
            ))
        };
        if report.ran.saturating_add(report.scripts) < least {
            return Err(short(format!("at least {least} must")));
        }
        // A contract that names a number has said how many tests are enough.
        if self.min_tests.is_none() {
            let start = start.unwrap_or_default();
            if report.ran < start.ran {
                return Err(short(format!("{} ran at the start", start.ran)));
            }
            let gone = start.gone(now, report);
            if !gone.is_empty() {
                let is_sure = report.names_every_pass() || now.skipped <= start.skipped;
                let doubt = if is_sure { ", and" } else { ". More tests are skipped than at the start, so they may" };
                return Err(Halt::Fail(format!(
                    "These must pass{doubt} no longer run. Put them back:\n{}",
                    list(gone)
                )));
            }
            let thinned = if start.complete { Vec::new() } else { suite::thinned(work, changes).await? };
            if !thinned.is_empty() {
                return Err(Halt::Fail(format!(
                    "Tests were removed or switched off. Put them back in:\n{}",
                    list(thinned)
                )));
            }
        }
        Ok(Verdict::pass(report))
    }
}

impl Measured {
    fn of(tested: &Tested, protect: &Globs) -> Option<Self> {
        let report = tested.report.as_ref()?;
        let failing =
            report.failures.iter().filter(|failure| failure.is_test).take(200).map(|failure| steady(&failure.name));
        let programs =
            re!(r"(?m)^ +Running (\S+\.rs) \(").captures_iter(&tested.ended.log).map(|found| found[1].to_owned());
        Some(Self {
            ran: report.ran,
            skipped: report.skipped,
            complete: !report.partial && (tested.ended.code == 0 || report.has_failures()),
            failing: failing.collect(),
            programs: programs.filter(|path| protect.matches(path)).collect(),
        })
    }

    /// What failed or was protected then and has not run `now`, so that a count kept up by other tests is not enough.
    fn gone(&self, now: &Self, report: &Report) -> Vec<String> {
        let passing: HashSet<_> = report.passing.iter().map(|name| steady(name)).collect();
        // Where a runner does not name its passes, a new skip may be any of them.
        let is_in_doubt = report.names_every_pass() || (self.complete && now.skipped > self.skipped);
        let tests = self.failing.iter().filter(|name| is_in_doubt && !passing.contains(*name));
        tests.chain(self.programs.iter().filter(|path| !now.programs.contains(path))).cloned().collect()
    }
}

/// A doc test's name holds its line, which an edit above it moves.
fn steady(name: &str) -> String {
    re!(r" \(line \d+\).*").replace(name, "").into_owned()
}
