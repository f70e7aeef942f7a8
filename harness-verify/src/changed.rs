//! "I changed X, and only X": the real diff.

use harness_core::{
    TimeSpan,
    verify::{Candidate, Plan, Rung},
};
use serde::Deserialize;

use crate::{
    evidence::{clip, count, verdict},
    globs::Globs,
    slips::{Slips, breach},
    verifier::{Judged, plan, require, verifier},
    work::{Work, described},
};

/// The kinds `changed` and `unchanged`: how the workspace differs from the start of the run, whoever changed it.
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
    changed: Globs,
    only: Option<Globs>,
    #[serde(default)]
    unchanged: Globs,
    max_files: Option<usize>,
    max_lines: Option<usize>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Args {
    fn plan(&self) -> Result<Plan, String> {
        let bounded = self.only.is_some() || self.max_files.is_some() || self.max_lines.is_some();
        require(
            bounded || !self.changed.is_empty() || !self.unchanged.is_empty(),
            "name the paths that must be `changed` or `unchanged`",
        )?;
        // A required change is missing at the start. On a lower rung it would keep the tests from being run and counted.
        Ok(plan(if self.changed.is_empty() { Rung::Syntax } else { Rung::Tests }, self.rung, self.timeout))
    }
}

verifier!(Changed, Args);

impl Changed {
    async fn judge(&self, args: Args, candidate: &Candidate) -> Judged {
        let work = Work::of(candidate)?;
        let changes = candidate.changes().await?;
        let outside =
            |path: &str| args.only.as_ref().is_some_and(|only| !only.matches(path) && !args.changed.matches(path));
        let forbidden = changes.iter().filter(|change| args.unchanged.matches(&change.path) || outside(&change.path));
        let mut problems: Vec<_> =
            forbidden.map(|change| format!("You {}, which is not allowed. Undo that.", described(change))).collect();
        let untouched = args.changed.unmatched(changes.iter().map(|change| &change.path));
        problems.extend(untouched.iter().map(|glob| format!("{glob} must be changed, and is as it was.")));
        if let Some(most) = args.max_files.filter(|most| changes.len() > *most) {
            problems.push(format!("{} changed, and the limit is {most}.", count(changes.len(), "file")));
        }
        let mut size = count(changes.len(), "file");
        if let Some(most) = args.max_lines {
            let mut lines = 0;
            for change in &changes {
                let diff = work.folder.diff(std::slice::from_ref(change)).await?;
                let hunks = diff.lines().skip_while(|line| !line.starts_with("@@"));
                lines += match hunks.filter(|line| line.starts_with(['+', '-'])).count() {
                    // A huge or binary file has no diff, and would otherwise be free.
                    0 => match (work.version(&change.before).await?, work.version(&change.after).await?) {
                        (old, new) if old == new => 0,
                        (old, new) => old.lines().count() + new.lines().count(),
                    },
                    counted => counted,
                };
            }
            size += &format!(" and {}", count(lines, "line"));
            problems
                .extend((lines > most).then(|| format!("{} changed, and the limit is {most}.", count(lines, "line"))));
        }
        let which: Vec<_> = changes.iter().take(20).map(described).collect();
        let files = if args.unchanged.is_empty() { Vec::new() } else { work.files_at(&work.baseline).await? };
        let fault = |meant: &Globs| changes.iter().find(|change| meant.matches(&change.path)).map(breach);
        if problems.is_empty()
            && let Some(doubt) = Slips::among("unchanged", &args.unchanged, &files).doubt(fault)
        {
            return Err(doubt);
        }
        let mut verdict =
            verdict(problems, format!("{size} changed: {}", clip(&which.join(", "), 600)).trim_end_matches(": "));
        let idle = args.unchanged.unmatched(&files);
        verdict.risks.extend(idle.iter().map(|glob| format!("`unchanged: {glob}` matched no file at the start")));
        Ok(verdict)
    }
}
