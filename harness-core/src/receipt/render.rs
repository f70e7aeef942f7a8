//! The receipt for people. Whatever a model, tool or user wrote stays text: it cannot start a line or a link.

use std::fmt::{self, Write};

use super::{Changed, Gap, How, Proof, Receipt, Unproved};
use crate::{Money, TimeSpan, text::printable};

const MAX_ITEMS: usize = 50;
const MAX_DETAIL_LINES: usize = 40;

/// A line, and the block of output that goes under it.
type Item = (String, String);

impl Receipt {
    fn heading(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![
            ("Run", self.run.to_string()),
            ("Status", self.status.to_string()),
        ];
        rows.extend(
            self.stopped
                .as_ref()
                .map(|stop| ("Stopped because", stop.to_string())),
        );
        rows.push((
            "Objective",
            crate::text::shorten(&self.objective, 600).into_owned(),
        ));
        rows
    }

    /// The receipt's lists by title, for showing it in another format. Each item is a line and the output that
    /// goes under it. Neither is escaped.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, Vec<(String, String)>)> {
        let lines = |items: &[String]| {
            items
                .iter()
                .map(|item| (item.clone(), String::new()))
                .collect()
        };
        let sections: [(_, Vec<Item>); 6] = [
            ("Changed", self.changed.iter().map(change).collect()),
            ("Verified", self.verified.iter().map(proof).collect()),
            ("Not verified", self.not_verified.iter().map(gap).collect()),
            (
                "Constraints that nothing checked",
                lines(&self.unchecked_constraints),
            ),
            ("Risks", lines(&self.risks)),
            (
                "Waiting for",
                self.waiting_for
                    .iter()
                    .map(|request| first_line(&request.to_string()))
                    .collect(),
            ),
        ];
        sections
            .into_iter()
            .filter(|(_, items)| !items.is_empty())
            .map(|(title, mut items)| {
                if let more @ 1.. = items.len().saturating_sub(MAX_ITEMS) {
                    items.splice(MAX_ITEMS.., [(format!("and {more} more"), String::new())]);
                }
                (title, items)
            })
    }

    /// What the model itself wrote, by title and not escaped.
    pub fn words(&self) -> impl Iterator<Item = (&'static str, String)> {
        let words = [
            (
                "Work state (the model's own words)",
                self.work_state.to_string(),
            ),
            (
                "Answer (the model's own words)",
                self.answer.clone().unwrap_or_default(),
            ),
        ];
        words.into_iter().filter(|(_, text)| !text.is_empty())
    }

    fn spending(&self) -> String {
        let count = |n: u64, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let spent = &self.usage;
        let mut parts = vec![
            count(spent.steps, "step"),
            count(spent.calls, "call"),
            count(spent.tokens, "token"),
        ];
        if let cached @ 1.. = spent.usage.cache_read {
            parts.push(format!("{cached} of them cached"));
        }
        if let unreported @ 1.. = spent.tokens.saturating_sub(spent.usage.total()) {
            parts.push(format!("{unreported} of them estimated"));
        }
        parts.extend((spent.cost > Money::ZERO).then(|| spent.cost.to_string()));
        parts.push(
            TimeSpan(std::time::Duration::from_millis(spent.time_ms / 100 * 100)).to_string(),
        );
        parts.join(", ")
    }

    /// The receipt as Markdown, such as for the body of a pull request.
    pub fn to_markdown(&self) -> String {
        let mut page = String::new();
        for (label, value) in self.heading() {
            let _ = writeln!(page, "- **{label}:** {}", escaped(&value));
        }
        let _ = writeln!(page, "- **Usage:** {}", self.spending());
        for (title, items) in self.sections() {
            let _ = write!(page, "\n### {title}\n\n");
            for (line, detail) in items {
                let _ = write!(page, "- {}\n{}", escaped(&line), fenced(&detail, "  "));
            }
        }
        for (title, text) in self.words() {
            let _ = write!(page, "\n### {title}\n\n{}", fenced(&text, ""));
        }
        page
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.heading()
            .iter()
            .try_for_each(|(label, value)| writeln!(f, "{label}: {}", one_line(value)))?;
        for (title, items) in self.sections() {
            writeln!(f, "\n{title}:")?;
            for (line, detail) in items {
                writeln!(f, "  - {}", one_line(&line))?;
                printable(&detail)
                    .lines()
                    .try_for_each(|line| writeln!(f, "    | {line}"))?;
            }
        }
        for (title, text) in self.words() {
            writeln!(f, "\n{title}:")?;
            printable(&text)
                .lines()
                .try_for_each(|line| writeln!(f, "  > {line}"))?;
        }
        write!(f, "\nUsage: {}", self.spending())
    }
}

impl How {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Removed => "removed",
            Self::Changed => "changed",
            Self::Called => "called",
            Self::MaybeCalled => "may have called",
        }
    }
}

fn change(changed: &Changed) -> Item {
    let how = changed.how.verb();
    (
        format!(
            "{how} {}{}",
            changed.what,
            if changed.undoable {
                ""
            } else {
                " (not undoable)"
            }
        ),
        String::new(),
    )
}

fn proof(proof: &Proof) -> Item {
    let judgement = if proof.judgement {
        " (a judgement)"
    } else {
        ""
    };
    let before = if proof.passed_before {
        " (passed before any work)"
    } else {
        ""
    };
    (
        format!(
            "{}{judgement}{before}: {}",
            proof.name,
            first_line(&proof.evidence).0
        ),
        String::new(),
    )
}

fn gap(gap: &Gap) -> Item {
    let reason = match gap.reason {
        Unproved::Failed => "failed",
        Unproved::Inconclusive => "the check could not tell",
        Unproved::Stale => "not checked since the last change",
        Unproved::NotRun => "not checked",
        Unproved::NoVerifier => "no verifier has this name",
    };
    let evidence = gap
        .evidence
        .iter()
        .flat_map(|evidence| evidence.trim().lines())
        .take(MAX_DETAIL_LINES);
    (
        format!("{}: {reason}", gap.name),
        evidence.collect::<Vec<_>>().join("\n"),
    )
}

fn first_line(text: &str) -> Item {
    let (line, rest) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
    (line.trim_end().into(), rest.into())
}

fn one_line(text: &str) -> String {
    printable(text)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Inline text with nothing left that Markdown or a forge would act on.
fn escaped(text: &str) -> String {
    let text = one_line(text);
    let inert = |c: char| c.is_alphanumeric() || " ,.(){}/'\":;?%=-_+".contains(c);
    let links = text.contains("://") || text.to_lowercase().contains("www.");
    if text.chars().all(inert) && text.starts_with(char::is_alphabetic) && !links {
        return text;
    }
    let ticks = backticks(&text, 1);
    format!("{ticks} {text} {ticks}")
}

fn fenced(text: &str, indent: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let fence = backticks(text, 3);
    let body: String = printable(text)
        .lines()
        .map(|line| format!("{indent}{line}\n"))
        .collect();
    format!("{indent}{fence}text\n{body}{indent}{fence}\n")
}

/// A run of backticks that is longer than any in `text`.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .max()
            .unwrap_or(0)
            .max(least),
    )
}
