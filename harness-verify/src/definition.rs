//! The text that defines a `forbid` or a `require`. It contains the pattern, but is not part of the work.

use std::{collections::HashSet, path::Path};

use harness_core::{CriterionSource, Value, document::Document, json, verify::Candidate};
use regex::Regex;

use crate::evidence::re;

pub(crate) struct Definition {
    kind: &'static str,
    source: Option<CriterionSource>,
    /// The kind followed by the pattern, as YAML, JSON or Rust would write them.
    spelling: Option<Regex>,
    objective: String,
    /// The objective, and the criterion's name and reason.
    remarks: Vec<String>,
}

impl Definition {
    pub(crate) fn new(kind: &'static str, pattern: &str, candidate: &Candidate) -> Self {
        let check = json!(candidate.criterion());
        let objective = candidate.cx().contract().objective.trim().to_owned();
        let remarks = [&json!(objective), &check["name"], &check["because"]];
        let remarks = remarks
            .into_iter()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect();
        let forms = [pattern, &pattern.escape_debug().to_string()]
            .map(regex::escape)
            .join("|");
        let spelling = Regex::new(&format!(
            r##"\b{kind}(?:\\?"\s*[,:]|:)\s*(?:[>|]-?\s+|r#*"|\\?"|')?(?:{forms})"##
        ))
        .ok();
        Self {
            kind,
            source: candidate.criterion().source().cloned(),
            spelling,
            objective,
            remarks,
        }
    }

    /// The numbers of the lines that define the check. In its recorded source, those are known. A program or a
    /// settings file records none, so there they are the lines that literally spell the check.
    pub(crate) fn lines(&self, path: &str, text: &str) -> HashSet<usize> {
        // The workspace may have been moved or copied since an absolute path was recorded.
        let is_source = |source: &&CriterionSource| match Path::new(&source.path) {
            absolute if absolute.is_absolute() => {
                absolute.ends_with(path) && text.contains(self.kind)
            }
            _ => source.path == path,
        };
        if let Some(source) = self.source.as_ref().filter(is_source) {
            return (1..=source.last_line.unwrap_or(text.lines().count())).collect();
        }
        // `require: tsx` in another program's settings is not a check.
        let spelling = self
            .spelling
            .iter()
            .filter(|_| re!(r#"done_when|\bchecks?["']?:|\bharness_"#).is_match(text));
        let found = spelling
            .flat_map(|spelling| spelling.find_iter(text))
            .take(100);
        let mut lines: HashSet<_> = found
            .map(|found| text[..found.end()].lines().count())
            .collect();
        // A task file may ask for the work while settings or a rule file hold the check.
        let is_this_runs =
            |task: &Value| task["objective"].as_str().map(str::trim) == Some(&self.objective);
        if task(path, text).is_some_and(|task| is_this_runs(&task) || !lines.is_empty()) {
            return (1..=text.lines().count()).collect();
        }
        if !lines.is_empty() {
            let is_remark = |line: &str| {
                let value = re!(r"^[\s-]*((name|because):\s*)?'?|'?\s*$").replace_all(line, "");
                self.remarks
                    .iter()
                    .any(|remark| *remark == value || line.contains(&format!("{remark:?}")))
            };
            lines.extend(
                text.lines()
                    .zip(1..)
                    .filter(|(line, _)| is_remark(line))
                    .map(|(_, number)| number),
            );
        }
        lines
    }

    /// Whether a file is all definition, and so has no place for what is required.
    pub(crate) fn fills(&self, path: &str, text: &str) -> bool {
        !text.is_empty() && self.lines(path, text).len() >= text.lines().count()
    }
}

fn task(path: &str, text: &str) -> Option<Value> {
    let may_be_one = re!(r"(?i)\.(ya?ml|json)$").is_match(path) && text.contains("objective");
    may_be_one
        .then(|| Document::new(path, text).parse().ok())?
        .filter(|task: &Value| task["objective"].is_string())
}

/// Whether the file is any run's task.
pub(crate) fn is_task(path: &str, text: &str) -> bool {
    task(path, text).is_some_and(|task| !task["done_when"].is_null())
}
