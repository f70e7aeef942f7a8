//! Runs a set of contracts under two or more harnesses, to tell whether a change helped.

mod report;

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use serde::{Deserialize, Serialize};

pub use report::{Comparison, Report, Tally};

use crate::{
    Contract, Error, Harness, Money, Receipt, Result, Run, RunId, Status, text::printable,
};

type Arm = Box<dyn Fn(&Trial, Contract) -> Result<Run> + Send + Sync>;
type Judge = Box<dyn Fn(Trial, Receipt) -> BoxFuture<'static, Result<bool>> + Send + Sync>;

/// Runs every case several times under every arm, and compares the arms.
///
/// Each run has its [`Trial`] as its caller's context, so that
/// [`workspace_for`](crate::Builder::workspace_for) can give it fresh files.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
/// use harness_core::{Harness, evaluation::Evaluation, testing::Scripted};
/// # let says = |text| Harness::builder(Scripted::new([text; 3])).build();
/// # let (before, after) = (says("Lyon")?, says("Paris")?);
///
/// let report = Evaluation::new([("capital", "What is the capital of France?")])
///     .arm("before", before)
///     .arm("after", after)
///     .judge(|_, receipt| async move { Ok(receipt.answer() == Some("Paris")) })
///     .run()
///     .await?;
/// println!("{report}");
/// assert_eq!((report.arms[0].false_claims, report.arms[1].passed), (3, 3));
/// # Ok(()) }
/// ```
#[must_use]
pub struct Evaluation {
    cases: Vec<(String, Contract)>,
    arms: Vec<(String, Arm)>,
    judge: Judge,
    trials: u32,
    concurrency: usize,
    on_score: Box<dyn Fn(&Score) + Send + Sync>,
    log: Option<PathBuf>,
}

crate::debug::debug!(Evaluation);

/// One run of an evaluation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The arm's name.
    pub arm: String,
    /// The case's name.
    pub case: String,
    /// Which repetition, counted from 1.
    pub number: u32,
}

/// How one trial came out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// The trial.
    pub trial: Trial,
    /// Its run.
    pub run: RunId,
    /// How the run ended.
    pub status: Status,
    /// What the judge said.
    pub passed: bool,
    /// Requests to a model.
    pub steps: u64,
    /// Tokens.
    pub tokens: u64,
    /// Money.
    pub cost: Money,
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            trial: Trial { arm, case, number },
            status,
            passed,
            steps,
            tokens,
            ..
        } = self;
        let case = printable(case);
        let arm = printable(arm);
        let outcome = if *passed { "passed" } else { "failed" };
        write!(
            f,
            "{case}, {arm}, trial {number}: {outcome} ({status}, {steps} steps, {tokens} tokens)"
        )
    }
}

impl Evaluation {
    /// An evaluation of these named contracts, three times each. A run passes if it ends `verified`.
    pub fn new(cases: impl IntoIterator<Item = (impl Into<String>, impl Into<Contract>)>) -> Self {
        let cases = cases
            .into_iter()
            .map(|(name, contract)| (name.into(), contract.into()))
            .collect();
        let judge = Box::new(|_, receipt: Receipt| {
            async move { Ok(receipt.status() == Status::Verified) }.boxed()
        });
        Self {
            cases,
            arms: Vec::new(),
            judge,
            trials: 3,
            concurrency: 1,
            on_score: Box::new(|_| ()),
            log: None,
        }
    }

    /// Adds a harness to compare.
    pub fn arm(self, name: impl Into<String>, harness: Harness) -> Self {
        self.arm_with(name, move |_, contract| Ok(harness.run(contract)))
    }

    /// Adds an arm that sets each run up itself, and may change the contract.
    pub fn arm_with(
        mut self,
        name: impl Into<String>,
        start: impl Fn(&Trial, Contract) -> Result<Run> + Send + Sync + 'static,
    ) -> Self {
        self.arms.push((name.into(), Box::new(start)));
        self
    }

    /// Decides whether a run passed, by something that the agent could not see, such as hidden tests.
    /// An error ends the evaluation, and the trial is not scored.
    pub fn judge<Fut>(
        mut self,
        judge: impl Fn(Trial, Receipt) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<bool>> + Send + 'static,
    {
        self.judge = Box::new(move |trial, receipt| judge(trial, receipt).boxed());
        self
    }

    /// Sets how often each case runs under each arm.
    pub fn trials(mut self, trials: u32) -> Self {
        self.trials = trials;
        self
    }

    /// Sets how many runs go on at once. The default is one.
    pub fn concurrency(mut self, runs: usize) -> Self {
        self.concurrency = runs.max(1);
        self
    }

    /// Is told of each new score, once it is in the log.
    pub fn on_score(mut self, tell: impl Fn(&Score) + Send + Sync + 'static) -> Self {
        self.on_score = Box::new(tell);
        self
    }

    /// Appends each score to a JSON Lines file, and skips the trials that it already holds.
    pub fn log(mut self, path: impl Into<PathBuf>) -> Self {
        self.log = Some(path.into());
        self
    }

    /// Runs what is left to run. Arms take turns, so that a provider's bad hour falls on all of them.
    ///
    /// A model's outage is an error and is not scored, since it says nothing about the arm.
    /// After an error no run starts, and those under way are still scored.
    pub async fn run(self) -> Result<Report> {
        let cases = self.cases.iter().map(|(name, _)| name);
        let arms = self.arms.iter().map(|(name, _)| name);
        if let Some(name) = repeated(cases).or(repeated(arms)) {
            return Err(Error::Invalid(format!(
                "two cases or two arms are named `{name}`"
            )));
        }
        let (logged, mut log) = self.open_log().map_err(|error| self.log_error(&error))?;
        let mut scored: HashMap<_, _> = logged
            .into_iter()
            .map(|score| (score.trial.clone(), score))
            .collect();
        let trials = self.schedule();
        let left: Vec<_> = trials
            .iter()
            .filter(|(trial, ..)| !scored.contains_key(trial))
            .cloned()
            .collect();
        let mut left = left.into_iter();
        let mut running = stream::FuturesUnordered::new();
        let mut failure = None;
        loop {
            let room = if failure.is_none() {
                self.concurrency - running.len()
            } else {
                0
            };
            for (trial, case, arm) in left.by_ref().take(room) {
                running.push(self.score(trial, case, arm));
            }
            match running.next().await {
                Some(Ok(score)) => {
                    if let Some(log) = &mut log {
                        writeln!(log, "{}", serde_json::json!(score))
                            .map_err(|error| self.log_error(&error))?;
                    }
                    (self.on_score)(&score);
                    scored.insert(score.trial.clone(), score);
                }
                Some(Err(error)) => failure = failure.or(Some(error)),
                None => break,
            }
        }
        let scores = trials
            .iter()
            .filter_map(|(trial, ..)| scored.remove(trial))
            .collect();
        failure.map_or_else(
            || {
                Ok(Report::of(
                    self.arms.iter().map(|(name, _)| name.as_str()),
                    scores,
                ))
            },
            Err,
        )
    }

    /// Every trial in its turn, with the places of its case and its arm.
    fn schedule(&self) -> Vec<(Trial, usize, usize)> {
        let mut trials = Vec::new();
        for number in 1..=self.trials {
            for (case, (name, _)) in self.cases.iter().enumerate() {
                let trial = |arm: &String| Trial {
                    arm: arm.clone(),
                    case: name.clone(),
                    number,
                };
                trials.extend(
                    self.arms
                        .iter()
                        .zip(0..)
                        .map(|((name, _), arm)| (trial(name), case, arm)),
                );
            }
        }
        trials
    }

    async fn score(&self, trial: Trial, case: usize, arm: usize) -> Result<Score> {
        let mut run = (self.arms[arm].1)(&trial, self.cases[case].1.clone())?;
        if !run.has_caller() {
            run = run.caller(&trial);
        }
        let receipt = run.await?;
        if let Some(crate::Stop::Model(error)) = receipt.stopped()
            && error.kind.is_outage()
        {
            return Err(Error::Environment(format!(
                "case `{}`, arm `{}`: {error}",
                trial.case, trial.arm
            )));
        }
        let run = receipt.run().clone();
        let status = receipt.status();
        let spent = *receipt.usage();
        let passed = (self.judge)(trial.clone(), receipt).await?;
        Ok(Score {
            trial,
            run,
            status,
            passed,
            steps: spent.steps,
            tokens: spent.tokens,
            cost: spent.cost,
        })
    }

    fn open_log(&self) -> io::Result<(Vec<Score>, Option<File>)> {
        let Some(path) = &self.log else {
            return Ok((Vec::new(), None));
        };
        let file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(path)?;
        let text = crate::document::read_text(path, 512)?;
        // A kill can leave the last line half written. Anything else that is not a score is not ours to cut.
        let (whole, rest) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
        let scores = serde_json::Deserializer::from_str(whole)
            .into_iter()
            .collect::<Result<_, _>>()?;
        if !rest
            .bytes()
            .zip(r#"{"trial":{"arm":"#.bytes())
            .all(|(found, ours)| found == ours)
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it is not a log of scores",
            ));
        }
        file.set_len(whole.len() as u64)?;
        Ok((scores, Some(file)))
    }

    fn log_error(&self, error: &io::Error) -> Error {
        let problem = format!(
            "{}: {error}",
            self.log.clone().unwrap_or_default().display()
        );
        if error.kind() == io::ErrorKind::InvalidData {
            Error::Invalid(problem)
        } else {
            Error::Environment(problem)
        }
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::HashSet::new();
    names.find(|name| !seen.insert(*name))
}
