//! "The draft is complete": nothing is left for the author, and the author did the filling in.

use std::collections::BTreeMap;

use harness_core::{
    Answer, TimeSpan, Verdict,
    verify::{Candidate, Plan, Rung},
    workspace::Workspace,
};
use harness_tools::PathSet;
use regex::Regex;
use serde::Deserialize;

use crate::{
    evidence::{count, list, re},
    halt::{CheckResult, Halt, require},
    pattern::{Expression, lines_of},
    verifier::{Options, plan, verifier},
    work::{Work, paths_now},
};

/// The kind `draft`: no placeholder is left. While one is, the run waits for a person to edit the file.
/// If the run itself fills or removes one, the check fails until it is put back.
///
/// ```yaml
/// - draft: posts/*.md
///   placeholder: '<<.+?>>'   # default: [TODO …], [AUTHOR …], [PLACEHOLDER …], [TBD …] and [TK …]
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_verify::{Draft, Outcome, testing::Trial};
///
/// let trial = Trial::with_files([("post.md", "It costs [TODO price].")], Draft, ("draft", "*.md")).await;
/// trial.verdict().await.assert(Outcome::Waiting);
/// trial.write("post.md", "It costs $9.");
/// trial.verdict().await.assert(Outcome::Pass);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Draft;

#[derive(Deserialize)]
struct Args {
    draft: PathSet,
    placeholder: Option<Expression>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(!self.draft.is_empty(), "`draft` must name the files")?;
        // The last automatic rung, so that nobody is asked about work whose tests fail.
        Ok(plan(Rung::Integration, self.rung, self.timeout))
    }
}

verifier!(Draft);

impl Draft {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let usual = re!(
            r"\[(?:(?:TODO|AUTHOR|PLACEHOLDER|TBD|TK)\b|(?i:todo|author|placeholder|tbd|tk) ?:)[^\[\]]*\]"
        );
        let placeholder = args.placeholder.as_ref().map_or(usual, |given| &given.0);
        let taken = taken(&work, &args.draft, placeholder).await?;
        let mut risks = Vec::new();
        if !taken.is_empty() {
            let listed = list(taken.iter().map(|(text, path)| format!("{path}: {text}")));
            let question = format!(
                "These placeholders went while the run was at work, and someone else may have edited their files \
                 since. Is what stands in their place right?\n{listed}"
            );
            if !have_others_edited(&work, &taken).await? || work.ask_approval(&question)?.is_some()
            {
                return Ok(Verdict::fail(format!(
                    "Only a person may fill or remove a placeholder. Put these back as they were:\n{listed}"
                )));
            }
            risks.push(format!(
                "a person accepted what stands in place of {}",
                count(taken.len(), "placeholder")
            ));
        }
        let files = paths_now(&work.folder).await?;
        let mut left = Vec::new();
        let mut drafts = 0;
        for path in files.iter().filter(|path| args.draft.matches(path)) {
            let Some(text) = work
                .searchable_text(path)
                .await?
                .filter(|text| !text.trim().is_empty())
            else {
                continue;
            };
            drafts += 1;
            left.extend(
                lines_of(placeholder, &text)
                    .map(|(number, _, found)| format!("{path}:{number}: {found}")),
            );
        }
        let missing = if drafts == 0 {
            args.draft.to_string()
        } else {
            args.draft.unmatched(&files).join(", ")
        };
        let task = || {
            format!(
                "a person must fill in {} by editing {}",
                count(left.len(), "placeholder"),
                list(left.clone())
            )
        };
        match candidate.cx().answer() {
            _ if !missing.is_empty() => Err(Halt::Fail(format!("there is no draft in {missing}"))),
            _ if left.is_empty() => {
                let verdict = Verdict::pass(format!(
                    "no placeholder is left in {}",
                    count(drafts, "file")
                ));
                Ok(risks.into_iter().fold(verdict, Verdict::risk))
            }
            Some(Answer::Reject(why)) => {
                Err(Halt::Fail(format!("The author sent the draft back: {why}")))
            }
            // A gate would ask for a yes, and only an edit helps.
            _ if candidate.cx().call().is_some() => Err(Halt::Inconclusive(format!(
                "it waits for a person: {}",
                task()
            ))),
            _ => Ok(Verdict::waiting(task())),
        }
    }
}

/// Whether someone else may have had the last word on each file that has lost a placeholder.
async fn have_others_edited(work: &Work<'_>, taken: &[(String, String)]) -> CheckResult<bool> {
    let in_doubt = work.candidate.in_doubt();
    let edits = work.candidate.edits().concat();
    let now: BTreeMap<_, _> = work
        .folder
        .files_at(&work.folder.checkpoint().await?)
        .await?
        .into_iter()
        .collect();
    let is_as_left = |path: &String| {
        edits
            .iter()
            .rfind(|edit| edit.path == *path)
            .is_some_and(|edit| edit.after.as_ref() == now.get(path))
    };
    Ok(taken
        .iter()
        .all(|(_, path)| in_doubt.contains(path) || !is_as_left(path)))
}

/// The placeholders that the run took out and did not put back, each with the file that had it.
/// One that the run wrote itself counts too: otherwise it could write one, be refused, and delete it.
async fn taken(
    work: &Work<'_>,
    drafts: &PathSet,
    placeholder: &Regex,
) -> CheckResult<Vec<(String, String)>> {
    let mut owed = BTreeMap::<String, (isize, String)>::new();
    for edits in work.candidate.edits() {
        let mut moved = BTreeMap::<String, (isize, &str)>::new();
        for edit in edits.iter().filter(|edit| drafts.matches(&edit.path)) {
            for (version, sign) in [(&edit.before, 1), (&edit.after, -1)] {
                for found in placeholder.find_iter(&work.version(version).await?) {
                    // Wrapping a line anew does not change a placeholder.
                    let text = found
                        .as_str()
                        .split_whitespace()
                        .collect::<Vec<_>>()
                        .join(" ");
                    moved.entry(text).or_insert((0, &edit.path)).0 += sign;
                }
            }
        }
        for (text, (removed, path)) in moved {
            let debt = owed.entry(text).or_insert((0, path.into()));
            debt.0 = (debt.0 + removed).max(0);
        }
    }
    Ok(owed
        .into_iter()
        .filter(|(_, (debt, _))| *debt > 0)
        .map(|(text, (_, path))| (text, path))
        .collect())
}
