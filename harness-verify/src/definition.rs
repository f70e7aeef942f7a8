//! Where a `forbid` or a `require` is itself written down, which is no part of the work.
//!
//! It is told from a file's content, so it holds wherever the contract came from, and after a resume.

use std::collections::HashSet;

use harness_core::{Value, document::Document, json, verify::Candidate};

use crate::evidence::re;

pub(crate) struct Definition {
    kind: &'static str,
    pattern: String,
    /// What else a program says of the check: the objective, a name and a reason.
    remarks: Vec<String>,
}

impl Definition {
    pub(crate) fn new(kind: &'static str, pattern: &str, candidate: &Candidate) -> Self {
        let check = json!(candidate.criterion());
        let remarks = [&json!(candidate.cx().contract().objective), &check["name"], &check["because"]];
        let remarks = remarks.into_iter().filter_map(Value::as_str).map(|text| format!("{text:?}")).collect();
        Self { kind, pattern: pattern.into(), remarks }
    }

    /// The numbers of the lines that define the check: all of a task or settings file, the front matter of a rule
    /// file, or in a program the lines that spell it.
    pub(crate) fn lines(&self, path: &str, text: &str) -> HashSet<usize> {
        if !text.contains(self.kind) || !re!(r#"done_when|\bchecks?["']?:|\bharness_"#).is_match(text) {
            return HashSet::new();
        }
        let front = re!(r"(?s)\A\s*---\s*\n.*?\n(---|\.\.\.)").captures(text).and_then(|found| found.get(1));
        let head = front.and_then(|end| text.get(..end.start())).unwrap_or(text);
        if Document::new(path, head).parse().is_ok_and(|file| self.is_in(&file, false)) {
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
        if !spelt.is_empty() {
            let remarks = text.lines().zip(1..).filter(|(line, _)| self.remarks.iter().any(|it| line.contains(it)));
            spelt.extend(remarks.map(|(_, number)| number));
        }
        spelt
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
