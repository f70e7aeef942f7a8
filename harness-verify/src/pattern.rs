//! "The architecture holds": a pattern is forbidden or required under a path.

use std::collections::HashMap;

use harness_core::{
    TimeSpan, json,
    verify::{Candidate, Pass, Plan, Rung},
    workspace::{Change, Checkpoint, Workspace},
};
use harness_tools::PathSet;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::{
    definition::{Definition, is_task},
    evidence::{clip, count, list, re, verdict},
    halt::{CheckResult, Halt, require},
    verifier::{Options, plan, verifier},
    work::{Work, paths_now},
};

/// The kinds `forbid` and `require`: a regular expression matches nowhere, or somewhere, under some paths.
///
/// ```yaml
/// - forbid: use sqlx
///   in: src/ui/**
///   except: src/ui/legacy.rs
///   because: the UI reaches the database through `store`
/// - require: SPDX-License-Identifier
///   in: "*.rs"
///   each: true      # in every file, and not just in one
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_verify::{Outcome, Pattern, testing::Trial};
///
/// let trial = Trial::with_files([("ui.rs", "use sqlx::Pool;")], Pattern, ("forbid", "use sqlx")).await;
/// assert!(trial.verdict().await.assert(Outcome::Fail).evidence.contains("ui.rs:1"));
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Pattern;

/// A regular expression in which `^` and `$` match at each line, however it ends.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Expression(pub(crate) Regex);

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        require(
            !written.contains(|c: char| c.is_control() && !"\t\r\n".contains(c)),
            "the pattern holds a control character. In double quotes `\\b` is a backspace: use single quotes, or `\\\\b`.",
        )?;
        let regex = compile(&written).map_err(|error| {
            format!("{error}\nPut a backslash before a mark that stands for itself.")
        })?;
        require(!written.is_empty(), "the pattern is empty").map(|()| Self(regex))
    }
}

fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
}

/// What a `forbid` looks for.
struct Forbidden {
    /// The pattern, or its very text: `print("a")` is seldom meant as a group.
    pattern: Regex,
    /// What `/a/` or `a, b` may have been meant as. They may as well be a path and a phrase.
    perhaps: Option<Regex>,
    definition: Definition,
}

impl Forbidden {
    fn new(Expression(written): &Expression, candidate: &Candidate) -> Self {
        let text = written.as_str();
        // Whoever escapes or anchors means a pattern, and its text may well stand in a lint rule.
        let either = (!text.contains('\\') && !text.starts_with('^'))
            .then(|| format!("{}|{text}", regex::escape(text)));
        let perhaps = match re!(r"^/(.+)/[gmsu]*(i?)[gmsu]*$").captures(text) {
            Some(parts) => Some(format!(
                "{}{}",
                if parts[2].is_empty() { "" } else { "(?i)" },
                &parts[1]
            )),
            None => re!(r"^[^\s,{]*[^\s,{\\](, ?[^\s,]+)+$")
                .is_match(text)
                .then(|| text.replace(", ", "|").replace(',', "|")),
        };
        Self {
            pattern: either
                .and_then(|it| compile(&it).ok())
                .unwrap_or_else(|| written.clone()),
            perhaps: perhaps.and_then(|it| compile(&it).ok()),
            definition: Definition::new("forbid", text, candidate),
        }
    }

    /// Why the check cannot pass, if this file has what the pattern may have been meant as.
    async fn doubt(&self, work: &Work<'_>, path: &str, text: &str) -> CheckResult<Option<Halt>> {
        let Some(perhaps) = &self.perhaps else {
            return Ok(None);
        };
        Ok(self.hits(perhaps, work, path, text).await?.first().map(|(number, _)| {
            Halt::Inconclusive(format!(
                "`forbid` takes slashes and commas as text. If `{perhaps}` was meant, {path}:{number} has it. \
                 If not, put a backslash before the first of them."
            ))
        }))
    }

    /// The lines on which `pattern` matches. The check's definition is excused only for what it held at the start,
    /// so nothing can be hidden in it, or in a file made to look like it.
    async fn hits<'t>(
        &self,
        pattern: &'t Regex,
        work: &Work<'_>,
        path: &str,
        text: &'t str,
    ) -> CheckResult<Vec<(usize, &'t str)>> {
        if !pattern.is_match(text) {
            return Ok(Vec::new());
        }
        let own = self.definition.lines(path, text);
        let old = if own.is_empty() {
            String::new()
        } else {
            work.text_at(&work.baseline, path).await?
        };
        let own_then = self.definition.lines(path, &old);
        let mut excused = HashMap::<_, usize>::new();
        for (_, line, _) in lines_of(pattern, &old).filter(|(number, ..)| own_then.contains(number))
        {
            *excused.entry(line.trim()).or_default() += 1;
        }
        let hits = lines_of(pattern, text).filter(|(number, line, _)| {
            let left = excused
                .get_mut(line.trim())
                .filter(|left| **left > 0 && own.contains(number));
            left.map(|left| *left -= 1).is_none()
        });
        Ok(hits
            .take(1000)
            .map(|(number, line, _)| (number, line))
            .collect())
    }
}

#[derive(Deserialize)]
struct Args {
    forbid: Option<Expression>,
    require: Option<Expression>,
    #[serde(default, rename = "in")]
    paths: PathSet,
    #[serde(default)]
    except: PathSet,
    #[serde(default)]
    each: bool,
    because: Option<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        require(
            self.forbid.is_some() || self.require.is_some(),
            "give a pattern to `forbid` or `require`",
        )?;
        require(
            !self.each || self.require.is_some(),
            "`each` goes with `require`",
        )?;
        Ok(plan(Rung::Syntax, self.rung, self.timeout))
    }

    /// What is required may be in a file that the work creates.
    fn existing_paths(&self) -> Vec<(&'static str, &PathSet)> {
        if self.require.is_some() {
            Vec::new()
        } else {
            vec![("in", &self.paths)]
        }
    }
}

verifier!(Pattern);

impl Pattern {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let mut paths = paths_now(&work.folder).await?;
        // Each of these would otherwise be a way round the check, by a typo or by moving the files.
        let is_strict = args.each || args.forbid.is_some();
        let missing = args
            .paths
            .unmatched(&paths)
            .into_iter()
            .filter(|_| is_strict && args.require.is_some());
        let mut problems: Vec<_> = missing
            .map(|glob| format!("there is no file in {glob}"))
            .collect();
        let by_others = changes_by_others(&work).await?;
        // The model is not told to remove the forbidden lines that someone else has written.
        let mut foreign_faults = Vec::new();
        let mut doubt = None;
        let forbidden = args
            .forbid
            .as_ref()
            .map(|pattern| Forbidden::new(pattern, candidate));
        let required = args
            .require
            .as_ref()
            .map(|Expression(it)| (it, Definition::new("require", it.as_str(), candidate)));
        paths.retain(|path| {
            (args.paths.is_empty() || args.paths.matches(path)) && !args.except.matches(path)
        });
        let scope = if args.paths.is_empty() {
            "the workspace".into()
        } else {
            args.paths.to_string()
        };
        let mut read = 0;
        let mut found = 0;
        for path in &paths {
            let Some(text) = work.searchable_text(path).await? else {
                continue;
            };
            read += 1;
            if let Some(forbidden) = &forbidden {
                let hits = forbidden
                    .hits(&forbidden.pattern, &work, path, &text)
                    .await?;
                let theirs = by_others
                    .iter()
                    .filter(|change| change.path == *path && !hits.is_empty());
                let mut foreign = lines_added(&work, &forbidden.pattern, theirs.collect()).await?;
                let quote = |line| {
                    if work.may_quote(path) {
                        clip(&work.mask(line), 160)
                    } else {
                        "(hidden)".into()
                    }
                };
                for (number, line) in hits {
                    let fault = format!("{path}:{number} has what is forbidden: {}", quote(line));
                    let left = foreign.entry(line.trim().into()).or_default();
                    if *left > 0 {
                        &mut foreign_faults
                    } else {
                        &mut problems
                    }
                    .push(fault);
                    *left -= 1;
                }
                if doubt.is_none() {
                    doubt = forbidden.doubt(&work, path, &text).await?;
                }
            }
            if let Some((required, definition)) = &required {
                let own = definition.lines(path, &text);
                let holds = lines_of(required, &text).any(|(number, ..)| !own.contains(&number));
                let is_exempt = !own.is_empty()
                    && definition.fills(path, &work.text_at(&work.baseline, path).await?);
                problems.extend(
                    (args.each && !holds && !is_exempt)
                        .then(|| format!("{path} lacks `{required}`")),
                );
                // Tasks, settings and rule files say what the work must be, and are no part of it.
                let is_work = || {
                    args.each
                        || !args.paths.is_empty()
                        || !(work.folder.protects(path) || is_task(path, &text))
                };
                found += usize::from(holds && is_work());
            }
        }
        let observed = match (&args.require, &args.forbid) {
            (Some(Expression(required)), _) if found == 0 && problems.is_empty() => {
                problems.push(format!("no file in {scope} has `{required}`"));
                String::new()
            }
            (Some(Expression(required)), _) => {
                format!(
                    "`{required}` is in {found} of {} in {scope}",
                    count(read, "file")
                )
            }
            (None, _)
                if read == 0 && (args.paths.is_empty() || !args.paths.unmatched([]).is_empty()) =>
            {
                return Err(Halt::Inconclusive(format!(
                    "there is no text file in {scope}"
                )));
            }
            (None, _) => format!("nothing forbidden is in {} in {scope}", count(read, "file")),
        };
        let mut risks = Vec::new();
        if problems.is_empty() {
            doubt.map_or(Ok(()), Err)?;
        }
        if problems.is_empty() && !foreign_faults.is_empty() {
            let lines = list(foreign_faults.clone());
            let question =
                format!("Someone else seems to have written these lines. May they stay?\n{lines}");
            match work.ask_approval(&question)? {
                Some(_) => problems = foreign_faults,
                None => risks.push(format!(
                    "a person let forbidden lines stay that the run did not write: {lines}"
                )),
            }
        }
        let because = args.because.filter(|_| !problems.is_empty());
        let mut verdict = verdict(problems, observed);
        verdict
            .evidence
            .extend(because.map(|why| format!("\nThe reason: {why}")));
        verdict.risks = risks;
        Ok(verdict.data(json!(
            (candidate.pass() == Pass::Start).then_some(&work.baseline)
        )))
    }
}

/// What others have changed since the start, and the changes whose author is not known.
async fn changes_by_others(work: &Work<'_>) -> CheckResult<Vec<Change>> {
    let start = work
        .candidate
        .at_start()
        .and_then(|start| Checkpoint::deserialize(&start.data).ok());
    let mut changes = work
        .folder
        .changes(start.as_ref().unwrap_or(&work.baseline), &work.baseline)
        .await?;
    let in_doubt = work.candidate.in_doubt();
    if !in_doubt.is_empty() {
        changes.extend(
            work.candidate
                .changes()
                .await?
                .into_iter()
                .filter(|change| in_doubt.contains(&change.path)),
        );
    }
    Ok(changes)
}

/// How many times `changes` add each line on which `pattern` matches.
async fn lines_added(
    work: &Work<'_>,
    pattern: &Regex,
    changes: Vec<&Change>,
) -> CheckResult<HashMap<String, isize>> {
    let mut added = HashMap::new();
    for change in changes {
        for (version, sign) in [(&change.before, -1), (&change.after, 1)] {
            for (_, line, _) in lines_of(pattern, &work.version(version).await?) {
                *added.entry(line.trim().into()).or_default() += sign;
            }
        }
    }
    Ok(added)
}

/// Each match, with the number and text of the line on which it starts.
pub(crate) fn lines_of<'a>(
    pattern: &'a Regex,
    text: &'a str,
) -> impl Iterator<Item = (usize, &'a str, &'a str)> {
    let mut lines = text.split_inclusive('\n');
    let mut number = 0;
    let mut line = "";
    let mut end = 0;
    pattern.find_iter(text).map(move |found| {
        while let Some(next) = (end <= found.start()).then(|| lines.next()).flatten() {
            number += 1;
            line = next;
            end += next.len();
        }
        (number, line, found.as_str())
    })
}
