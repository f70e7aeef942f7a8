//! What stored runs spent, and the ways in which they keep failing.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> harness_core::Result<()> {
//! use harness_core::{Harness, audit::{Audit, Class}, json, model::Reply, store::Query, testing::Scripted};
//!
//! let harness = Harness::builder(Scripted::new([Reply::call("grep", json!({})), Reply::text("Done.")])).build()?;
//! harness.run("Find the coupon").await?;
//!
//! let audit = Audit::of(&harness, Query::default()).await?;
//! println!("{audit}");
//! assert_eq!((audit.findings[0].class, audit.findings[0].occurrences[0].step), (Class::WrongTool, 1));
//! # Ok(()) }
//! ```

mod finding;
mod reading;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use serde::Serialize;

pub use finding::{Class, Finding, Occurrence, Remedy, Subject};

use crate::{Error, Harness, Money, Result, Status, model::Usage, store::Query};

/// How many findings the text shows. The JSON has all.
const MAX_SHOWN: usize = 10;

/// Totals and failures over a set of runs. It prints as a report.
///
/// What a fork copied counts once, and so does what a sub-agent spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// How many runs have each status, apart from sub-agents'.
    pub runs: BTreeMap<&'static str, u64>,
    /// Requests that a model answered.
    pub steps: u64,
    /// The most of those in one run that ended `verified` or `unverified`.
    pub longest_finished: Option<u64>,
    /// The tokens that providers reported.
    pub usage: Usage,
    /// Money; zero for a model with no known price.
    pub cost: Money,
    /// Calls, by the name that the model used.
    pub tools: BTreeMap<Arc<str>, Calls>,
    /// The failures, those in the most runs first.
    pub findings: Vec<Finding>,
}

/// How often a tool was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Calls {
    /// All calls.
    pub calls: u64,
    /// Those that failed or were refused.
    pub failed: u64,
}

type Key = (Class, Subject);

#[derive(Default)]
struct Tally {
    audit: Audit,
    findings: BTreeMap<Key, Finding>,
    successes: HashMap<Subject, u64>,
}

impl Audit {
    /// Reads the runs that match, one journal at a time.
    pub async fn of(harness: &Harness, query: Query) -> Result<Self> {
        let mut tally = Tally::default();
        for run in harness.runs(query).await?.iter().rev() {
            let journal = match harness.journal(&run.run).await {
                // It was pruned meanwhile.
                Err(Error::NotFound(_)) => continue,
                journal => journal?,
            };
            let Some(steps) = reading::read(&run.run, &journal, &mut tally) else {
                continue;
            };
            *tally.audit.runs.entry(run.status.as_str()).or_default() += 1;
            if matches!(run.status, Status::Verified | Status::Unverified) {
                tally.audit.longest_finished = tally.audit.longest_finished.max(Some(steps));
            }
        }
        let Tally {
            audit,
            findings,
            successes,
        } = tally;
        let counted = |it: Finding| Finding {
            successes: successes.get(&it.subject).copied().unwrap_or(0),
            ..it
        };
        let mut findings: Vec<_> = findings.into_values().map(counted).collect();
        // A decision that was made once has not been lost.
        findings.retain(|finding| finding.class != Class::LostDecision || finding.recurs_after(0));
        findings.sort_by_cached_key(|finding| {
            Reverse((finding.runs_after(0), finding.occurrences.len()))
        });
        Ok(Self { findings, ..audit })
    }

    /// The share of input tokens that came from a cache, from 0 to 1.
    pub fn cache_hits(&self) -> f64 {
        self.usage.cache_read as f64 / self.usage.all_input().max(1) as f64
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            runs,
            steps,
            usage,
            cost,
            tools,
            findings,
            ..
        } = self;
        if runs.is_empty() && tools.is_empty() {
            return writeln!(f, "There are no runs.");
        }
        let statuses: Vec<_> = runs
            .iter()
            .map(|(status, count)| format!("{count} {status}"))
            .collect();
        let sum = |of: fn(&Calls) -> u64| tools.values().map(of).sum::<u64>();
        writeln!(
            f,
            "Runs    {}: {}\nSteps   {steps}",
            runs.values().sum::<u64>(),
            statuses.join(", ")
        )?;
        writeln!(
            f,
            "Calls   {}, of which {} failed",
            sum(|tool| tool.calls),
            sum(|tool| tool.failed)
        )?;
        let input = usage.all_input();
        let output = usage.output;
        let hits = self.cache_hits() * 100.0;
        writeln!(
            f,
            "Tokens  {input} in, {hits:.0}% of them from the cache; {output} out\nCost    {cost}"
        )?;
        findings
            .iter()
            .take(MAX_SHOWN)
            .try_for_each(|finding| write!(f, "\n{finding}"))?;
        match findings.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "\nAnd {more} rarer."),
        }
    }
}
