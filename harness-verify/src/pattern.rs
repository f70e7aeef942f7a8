//! "The architecture holds": a pattern is forbidden or required under a path.

use harness_core::{
    TimeSpan,
    verify::{Candidate, Plan, Rung},
};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::{
    evidence::{clip, count, verdict},
    globs::Globs,
    verifier::{Halt, Judged, plan, require, verifier},
    work::Work,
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
        let built = RegexBuilder::new(&written).multi_line(true).crlf(true).build();
        let regex = built.map_err(|error| format!("{error}\nPut a backslash before a mark that stands for itself."))?;
        require(!written.is_empty(), "the pattern is empty").map(|()| Self(regex))
    }
}

#[derive(Deserialize)]
struct Args {
    forbid: Option<Expression>,
    require: Option<Expression>,
    #[serde(default, rename = "in")]
    paths: Globs,
    #[serde(default)]
    except: Globs,
    #[serde(default)]
    each: bool,
    because: Option<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Args {
    fn plan(&self) -> Result<Plan, String> {
        require(self.forbid.is_some() || self.require.is_some(), "give a pattern to `forbid` or `require`")?;
        require(!self.each || self.require.is_some(), "`each` goes with `require`")?;
        Ok(plan(Rung::Syntax, self.rung, self.timeout))
    }
}

verifier!(Pattern, Args);

impl Pattern {
    async fn judge(&self, args: Args, candidate: &Candidate) -> Judged {
        let work = Work::of(candidate)?;
        let mut paths = work.files().await?;
        paths.retain(|path| (args.paths.is_empty() || args.paths.matches(path)) && !args.except.matches(path));
        let scope = if args.paths.is_empty() { "the workspace".into() } else { args.paths.to_string() };
        let (mut problems, mut read, mut found) = (Vec::new(), 0, 0);
        for path in &paths {
            let Some(text) = work.prose(path).await? else { continue };
            read += 1;
            if let Some(Expression(forbidden)) = &args.forbid {
                let hits = lines_of(forbidden, &text).take(1000);
                let quote = |line| if work.may_quote(path) { clip(&work.mask(line), 160) } else { "(hidden)".into() };
                problems.extend(
                    hits.map(|(number, line, _)| format!("{path}:{number} has what is forbidden: {}", quote(line))),
                );
            }
            if let Some(Expression(required)) = &args.require {
                let holds = required.is_match(&text);
                found += usize::from(holds);
                problems.extend((args.each && !holds).then(|| format!("{path} lacks `{required}`")));
            }
        }
        let observed = match (&args.require, &args.forbid) {
            (Some(Expression(required)), _) if found == 0 && problems.is_empty() => {
                problems.push(format!("no file in {scope} has `{required}`"));
                String::new()
            }
            (Some(Expression(required)), _) => {
                format!("`{required}` is in {found} of {} in {scope}", count(read, "file"))
            }
            // A misspelt path would otherwise pass for ever.
            (None, _) if read == 0 => return Err(Halt::Unsure(format!("there is no text file in {scope}"))),
            (None, _) => format!("nothing forbidden is in {} in {scope}", count(read, "file")),
        };
        let mut verdict = verdict(problems.iter().cloned(), observed);
        verdict
            .evidence
            .extend(args.because.filter(|_| !problems.is_empty()).map(|why| format!("\nThe reason: {why}")));
        Ok(verdict)
    }
}

/// Each match, with the number and text of the line on which it starts.
pub(crate) fn lines_of<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = (usize, &'a str, &'a str)> {
    let mut lines = text.split_inclusive('\n');
    let (mut number, mut line, mut end) = (0, "", 0);
    pattern.find_iter(text).map(move |found| {
        while let Some(next) = (end <= found.start()).then(|| lines.next()).flatten() {
            (number, line, end) = (number + 1, next, end + next.len());
        }
        (number, line, found.as_str())
    })
}
