//! Where a `forbid` or a `require` is itself written down, which is no part of the work.
//!
//! It is told from a file's content, so it holds wherever the contract came from, and after a resume.

use std::collections::HashSet;

use harness_core::{Value, document::Document, json, verify::Candidate};

use crate::evidence::re;

pub(crate) struct Definition {
    kind: &'static str,
    pattern: String,
    objective: String,
    /// What else a program says of the check: the objective, a name and a reason.
    remarks: Vec<String>,
}

impl Definition {
    pub(crate) fn new(kind: &'static str, pattern: &str, candidate: &Candidate) -> Self {
        let check = json!(candidate.criterion());
        let remarks = [&json!(candidate.cx().contract().objective), &check["name"], &check["because"]];
        let remarks = remarks.into_iter().filter_map(Value::as_str).map(String::from).collect();
        Self { kind, pattern: pattern.into(), objective: candidate.cx().contract().objective.clone(), remarks }
    }

    /// The numbers of the lines that define the check: all of a task file, the front matter of a rule file, or in
    /// settings or a program the lines that spell it.
    pub(crate) fn lines(&self, path: &str, text: &str) -> HashSet<usize> {
        if task(path, text).is_some_and(|task| task["objective"].as_str().map(str::trim) == Some(self.objective.trim()))
        {
            return (1..=text.lines().count()).collect();
        }
        if !text.contains(self.kind) || !re!(r#"done_when|\bchecks?["']?:|\bharness_"#).is_match(text) {
            return HashSet::new();
        }
        let front = re!(r"(?s)\A\s*---\s*\n.*?\n(---|\.\.\.)").captures(text).and_then(|found| found.get(1));
        let head = front.and_then(|end| text.get(..end.start())).unwrap_or(text);
        let file = Document::new(path, head).parse().ok().filter(|file| self.is_in(file, false));
        if file.as_ref().is_some_and(|file| front.is_some() || file["objective"].is_string()) {
            return (1..=head.lines().count()).collect();
        }
        let spellings = [self.pattern.clone(), self.pattern.escape_debug().to_string()];
        let keys = re!(r##"\b(forbid|require)(?:\\?"\s*[,:]|:)\s*(?:r#*"|\\?"|')?"##).captures_iter(text);
        let (mut spelt, mut number, mut counted) = (HashSet::new(), 1, 0);
        for end in keys.filter(|key| &key[1] == self.kind).map(|key| key.get_match().end()) {
            let (between, rest) = (&text[counted..end], &text[end..]);
            (number, counted) = (number + between.matches('\n').count(), end);
            spelt.extend(spellings.iter().any(|it| rest.starts_with(it)).then_some(number));
        }
        if !spelt.is_empty() || file.is_some() {
            let quoted: Vec<_> = self.remarks.iter().map(|remark| format!("{remark:?}")).collect();
            let is_remark = |line: &str| {
                // YAML needs no quotes, and may put a value on a line of its own.
                let value = re!(r#"^[\s-]*((name|because):\s*)?'?|'?\s*$"#).replace_all(line, "");
                let is_bare = file.is_some() && self.remarks.iter().chain([&self.pattern]).any(|it| *it == value);
                is_bare || quoted.iter().any(|remark| line.contains(remark))
            };
            spelt.extend(text.lines().zip(1..).filter(|(line, _)| is_remark(line)).map(|(_, number)| number));
        }
        spelt
    }

    /// Whether a file is all definition, and so has no other place for what is required.
    pub(crate) fn fills(&self, path: &str, text: &str) -> bool {
        !text.is_empty() && self.lines(path, text).len() == text.lines().count()
    }

    fn is_in(&self, value: &Value, among_checks: bool) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| self.is_in(item, among_checks)),
            Value::Object(fields) => fields.iter().any(|(key, value)| {
                (among_checks && key == self.kind && *value == self.pattern)
                    || self.is_in(value, among_checks || matches!(&**key, "done_when" | "checks" | "check"))
            }),
            _ => false,
        }
    }
}

/// Whether the file is any run's task.
pub(crate) fn is_task(path: &str, text: &str) -> bool {
    task(path, text).is_some_and(|task| task["objective"].is_string() && !task["done_when"].is_null())
}

fn task(path: &str, text: &str) -> Option<Value> {
    let is_likely = re!(r"(?i)\.(ya?ml|json)$").is_match(path) && text.contains("objective");
    is_likely.then(|| Document::new(path, text).parse().ok()).flatten()
}
