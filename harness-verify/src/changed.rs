//! "I changed X, and only X": the real diff.

use harness_core::{
    TimeSpan,
    verify::{Candidate, Plan, Rung},
};
use harness_tools::PathSet;
use serde::Deserialize;

use crate::{
    evidence::{clip, count, list, verdict},
    halt::{CheckResult, require},
    protection::Protection,
    verifier::{Options, plan, verifier},
    work::{Work, described},
};

/// The kinds `changed` and `unchanged`: how the workspace differs from the baseline. What someone else changes
/// is part of the baseline, so it neither meets nor breaks them.
///
/// ```yaml
/// - changed: src/checkout.py     # each of these must differ
///   only: [src/**, tests/**]     # and nothing else may
///   unchanged: src/schema.sql
///   max_files: 3
///   max_lines: 80                # added and removed
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_verify::{Changed, Outcome, testing::Trial};
///
/// let trial = Trial::with_files([("schema.sql", "")], Changed, ("unchanged", "schema.sql")).await;
/// trial.write("schema.sql", "DROP TABLE orders");
/// trial.verdict().await.assert(Outcome::Fail);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Changed;

#[derive(Deserialize)]
struct Args {
    #[serde(default)]
    changed: PathSet,
    only: Option<PathSet>,
    #[serde(default)]
    unchanged: PathSet,
    max_files: Option<usize>,
    max_lines: Option<usize>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        let bounded = self.only.is_some() || self.max_files.is_some() || self.max_lines.is_some();
        require(
            bounded || !self.changed.is_empty() || !self.unchanged.is_empty(),
            "name the paths that must be `changed` or `unchanged`",
        )?;
        // A required change is missing at the start. On a lower rung it would keep the tests from being run and counted.
        Ok(plan(
            if self.changed.is_empty() {
                Rung::Syntax
            } else {
                Rung::Tests
            },
            self.rung,
            self.timeout,
        ))
    }

    fn existing_paths(&self) -> Vec<(&'static str, &PathSet)> {
        vec![("unchanged", &self.unchanged)]
    }

    fn protection(&self) -> Protection {
        let only = self
            .only
            .iter()
            .flat_map(|only| [only.clone(), self.changed.clone()])
            .collect();
        Protection {
            closed: self.unchanged.clone(),
            with_overrides: false,
            only,
        }
    }
}

verifier!(Changed);

impl Changed {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let protection = args.protection();
        let changes = candidate.changes().await?;
        let in_doubt = candidate.in_doubt();
        let (doubtful, own): (Vec<_>, Vec<_>) =
            changes.iter().partition(|it| in_doubt.contains(&it.path));
        let mut forbidden: Vec<_> = changes
            .iter()
            .filter(|it| protection.forbids(&it.path, &[]))
            .cloned()
            .collect();
        let risks = work.ask_about_in_doubt(&mut forbidden).await?;
        let mut problems: Vec<_> = forbidden
            .iter()
            .map(|it| format!("You {}, which is not allowed. Undo that.", described(it)))
            .collect();
        let untouched = args
            .changed
            .unmatched(own.iter().map(|change| &change.path));
        let is_met_in_doubt = !untouched.is_empty()
            && args
                .changed
                .unmatched(changes.iter().map(|it| &it.path))
                .is_empty();
        let question = || {
            let files = list(
                doubtful
                    .iter()
                    .copied()
                    .filter(|change| args.changed.matches(&change.path))
                    .map(described),
            );
            format!(
                "It is not known who made these changes. Do they count as the run's work?\n{files}"
            )
        };
        if !is_met_in_doubt || !problems.is_empty() || work.ask_approval(&question())?.is_some() {
            problems.extend(
                untouched
                    .iter()
                    .map(|glob| format!("{glob} must be changed, and you have not changed it.")),
            );
        }
        if let Some(most) = args.max_files.filter(|most| changes.len() > *most) {
            problems.push(format!(
                "{} changed, and the limit is {most}.",
                count(changes.len(), "file")
            ));
        }
        let mut size = count(changes.len(), "file");
        if let Some(most) = args.max_lines {
            let mut lines = 0;
            for change in &changes {
                let diff = work.folder.diff(std::slice::from_ref(change)).await?;
                let hunks = diff.lines().skip_while(|line| !line.starts_with("@@"));
                lines += match hunks.filter(|line| line.starts_with(['+', '-'])).count() {
                    // A huge or binary file has no diff, and would otherwise be free.
                    0 => match (
                        work.version(&change.before).await?,
                        work.version(&change.after).await?,
                    ) {
                        (old, new) if old == new => 0,
                        (old, new) => old.lines().count() + new.lines().count(),
                    },
                    counted => counted,
                };
            }
            size += &format!(" and {}", count(lines, "line"));
            problems
                .extend((lines > most).then(|| {
                    format!("{} changed, and the limit is {most}.", count(lines, "line"))
                }));
        }
        let which: Vec<_> = changes.iter().take(20).map(described).collect();
        let mut verdict = verdict(
            problems,
            format!("{size} changed: {}", clip(&which.join(", "), 600)).trim_end_matches(": "),
        );
        verdict.risks = risks;
        Ok(verdict)
    }
}
