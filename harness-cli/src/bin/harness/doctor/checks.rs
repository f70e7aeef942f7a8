//! Runs the setup and the contract's checks once, in a copy of the project, and tells which cannot start.

use std::fmt;

use harness_cli::Project;
use harness_core::{
    Contract, Error, Harness, Limits, Result, RunId,
    verify::{Evidence, Outcome},
};
use harness_tools::{Folder, plan};
use serde::Serialize;

use crate::{
    App,
    console::{one_line, warn},
    error::Context,
};

/// How many lines of a check's output are shown.
const SHOWN_LINES: usize = 12;

/// What shells and build tools print when they give up before they reach the project's code. Their exit codes are
/// those of a failing test, so only the words tell. Whatever this list misses is shown as a failure, with its output.
const NOT_STARTED: [&str; 20] = [
    "could not start:",
    "exited with code 126.",
    "exited with code 127.",
    "] Error 127",
    "No rule to make target",
    "No targets specified and no makefile found",
    "CMake Error",
    "Configuring incomplete",
    "No test configuration file found",
    "configure: error:",
    "could not find `Cargo.toml`",
    "failed to parse manifest",
    "no matching package named",
    "failed to download",
    "as a dependency of package",
    "Missing script:",
    "Could not read package.json",
    "does not contain main module",
    "go.mod file not found",
    "error: unrecognized arguments",
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Passes,
    /// As it should, before the work that it is to prove.
    Fails,
    /// It judges the model's answer, and there is none yet.
    NeedsAnswer,
    CannotStart,
    /// It ran out of time, say. No run can end verified while it does.
    CannotDecide,
}

#[derive(Serialize)]
pub struct Check {
    name: String,
    found: Finding,
    evidence: String,
}

/// What came of the trial.
#[derive(Default)]
pub struct Tried {
    /// `None` if no setup was run.
    setup: Option<Result<(), String>>,
    /// Why the checks were not run, if they were not.
    obstacle: Option<String>,
    /// What to do about a check that cannot start.
    remedy: String,
    pub checks: Vec<Check>,
}

/// Removes the copy, however the trial ends.
struct Copy(Folder, RunId);

impl Drop for Copy {
    fn drop(&mut self) {
        let discarded = self.0.discard_dry_run(&self.1);
        discarded
            .context("the copy in which the checks ran is left")
            .unwrap_or_else(warn);
    }
}

impl App {
    /// Does what a dry run does before its first step.
    pub(super) async fn try_checks(
        &self,
        project: &Project,
        contract: &Contract,
        may_set_up: bool,
    ) -> Tried {
        let mut tried = Tried::default();
        let outcome = self
            .try_in_copy(project, contract, may_set_up, &mut tried)
            .await;
        tried.obstacle = outcome.err().map(|why| why.to_string());
        let lacks_setup = tried.setup.is_none() && !project.settings.setup.run.is_empty();
        tried.remedy = if lacks_setup {
            format!(
                "`setup` was not run, so try `{} setup` first",
                self.console.program()
            )
        } else {
            "unless the task is to supply what is missing, correct the check, or install that under `setup`".into()
        };
        tried
    }

    async fn try_in_copy(
        &self,
        project: &Project,
        contract: &Contract,
        may_set_up: bool,
        tried: &mut Tried,
    ) -> Result<()> {
        let copy = Copy(project.folder()?, RunId::random());
        let builder = project.for_replay().await?.limits(Limits::none());
        let harness = plan::dry_run(builder, &copy.0).build()?;
        self.require_consent(&harness, contract).await?;
        if may_set_up && project.may_set_up().await? {
            self.announce_setup();
            let set_up = project.set_up(Some(&copy.1)).await;
            let has_failed = set_up.is_err();
            tried.setup = Some(set_up.map_err(|why| why.to_string()));
            if has_failed {
                fail!("they need the setup");
            }
        }
        self.console
            .note("Running the checks once, in a copy of the project.");
        let found = harness.try_checks(contract.clone(), &copy.1).await?;
        tried.checks = found.iter().map(|found| Check::of(found)).collect();
        Ok(())
    }

    /// With no sandbox, the checks must not run an unverified run's code unasked, any more than a new run's may.
    async fn require_consent(&self, harness: &Harness, contract: &Contract) -> Result<()> {
        if !self.runs_checks_unconfined() {
            return Ok(());
        }
        // A rule file can add checks to a contract that has none.
        let contract = contract.clone().done_when("the project's rules hold");
        match self
            .inherit(harness.run(contract.clone()), &contract, None, &[])
            .await
        {
            Err(Error::Invalid(_)) => fail!(
                "there is no sandbox, and they could run code that an unverified run has left. Undo that run, or finish it"
            ),
            other => other.map(drop),
        }
    }
}

impl Tried {
    /// The parts `setup` and `checks`.
    pub(super) fn probes(&self) -> impl Iterator<Item = (&'static str, Result<String>)> + use<> {
        let setup = self.setup.clone().map(|outcome| {
            let succeeded = "it succeeded, in a copy of the project";
            (
                "setup",
                outcome
                    .map(|()| succeeded.into())
                    .map_err(Error::Environment),
            )
        });
        setup.into_iter().chain([("checks", self.summary())])
    }

    fn summary(&self) -> Result<String> {
        if let Some(why) = &self.obstacle {
            fail!("they were not run: {why}");
        }
        let count = |found| {
            self.checks
                .iter()
                .filter(|check| check.found == found)
                .count()
        };
        let all = self.checks.len();
        match (count(Finding::CannotStart), count(Finding::CannotDecide)) {
            _ if all == 0 => Ok("there are none that run by themselves".into()),
            (0, 0) => Ok(format!(
                "each ran once; {} of {all} pass before any work",
                count(Finding::Passes)
            )),
            (0, undecided) => {
                fail!("{undecided} of {all} cannot decide, so no run could end verified")
            }
            (unstarted, _) => fail!("{unstarted} of {all} cannot start; {}", self.remedy),
        }
    }
}

impl Check {
    fn of(evidence: &Evidence) -> Self {
        let verdict = &evidence.verdict;
        // A test that ran can print anything.
        let has_run_tests = verdict.data["ran"].as_u64().is_some_and(|ran| ran > 0);
        let has_given_up = !has_run_tests
            && NOT_STARTED
                .iter()
                .any(|sign| verdict.evidence.contains(sign));
        let found = match verdict.outcome {
            Outcome::Pass => Finding::Passes,
            _ if has_given_up => Finding::CannotStart,
            _ if evidence.read_answer => Finding::NeedsAnswer,
            Outcome::Fail => Finding::Fails,
            Outcome::Inconclusive | Outcome::Waiting => Finding::CannotDecide,
        };
        Self {
            name: evidence.name.clone(),
            found,
            evidence: verdict.evidence.clone(),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, most) = match self.found {
            Finding::Passes => ("passes", 0),
            Finding::NeedsAnswer => ("needs the model's answer", 0),
            Finding::Fails => ("fails", SHOWN_LINES),
            Finding::CannotStart => ("CANNOT START", SHOWN_LINES),
            Finding::CannotDecide => ("CANNOT DECIDE", SHOWN_LINES),
        };
        write!(f, "{label}: {}", one_line(&self.name, 200))?;
        let mut lines: Vec<_> = self
            .evidence
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        if most == 0 {
            lines.clear();
        } else if lines.len() > most {
            lines.splice(most / 2..lines.len() - most / 2, ["…"]);
        }
        lines
            .iter()
            .try_for_each(|line| write!(f, "\n  | {}", one_line(line, 200)))
    }
}
