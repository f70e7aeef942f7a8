//! What a test runner says that it did.

pub(crate) mod junit;
mod libtest;
mod nextest;
mod node;
mod pytest;
mod unittest;

use std::fmt;

use harness_core::text::shorten;
use regex::Regex;

use crate::{
    evidence::{clip, re},
    log::relevant_lines,
};

/// The sum of every test run in a log or a set of report files.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// Tests that ran to an end, passing or failing.
    pub(crate) ran: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
    /// Files that exited with 0 and reported no test, which a runner counted as one each.
    pub(crate) scripts: usize,
    /// The passing tests, if the runner names them.
    pub(crate) passing: Vec<String>,
    pub(crate) failures: Vec<Failure>,
    /// A runner began and did not reach its end.
    pub(crate) unfinished: bool,
    /// A failure may have kept other tests from running, so there may be more than `ran`.
    pub(crate) partial: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) name: String,
    /// The file and line.
    pub(crate) place: Option<(String, usize)>,
    pub(crate) message: String,
    /// Whether it is a test that ran, and not a module that could not be loaded.
    pub(crate) is_test: bool,
}

impl Report {
    /// Reads the output of any runners that it knows.
    pub(crate) fn from_log(log: &str) -> Option<Self> {
        [
            libtest::read,
            nextest::read,
            pytest::read,
            unittest::read,
            node::read,
        ]
        .iter()
        .filter_map(|read| read(log))
        .reduce(Self::plus)
    }

    pub(crate) fn plus(mut self, other: Self) -> Self {
        self.ran += other.ran;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.scripts += other.scripts;
        self.passing.extend(other.passing);
        self.failures.extend(other.failures);
        self.unfinished |= other.unfinished;
        self.partial |= other.partial;
        self
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.failed > 0 || !self.failures.is_empty()
    }

    /// Whether a test that is not among `passing` did not pass.
    pub(crate) fn names_every_pass(&self) -> bool {
        self.passing.len() >= self.ran.saturating_sub(self.failed)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = [
            (self.failed, "failed"),
            (self.skipped, "skipped"),
            (self.scripts, "with no tests"),
        ];
        write!(f, "{} passed", self.ran.saturating_sub(self.failed))?;
        others
            .iter()
            .filter(|(n, _)| *n > 0)
            .try_for_each(|(n, what)| write!(f, ", {n} {what}"))
    }
}

impl Failure {
    fn new(name: &str, message: &str) -> Self {
        let message = shorten(
            &relevant_lines(message).collect::<Vec<_>>().join("\n"),
            1000,
        )
        .into_owned();
        Self {
            name: name.into(),
            place: None,
            message,
            is_test: true,
        }
    }

    /// Takes the place from the first two groups of `found`.
    fn at(mut self, found: Option<regex::Captures<'_>>) -> Self {
        self.place = found.and_then(|found| {
            Some((
                found.get(1)?.as_str().into(),
                found.get(2)?.as_str().parse().ok()?,
            ))
        });
        self
    }

    /// Whether it is only unittest's word that the command names a test which does not exist.
    pub(crate) fn is_missing(&self) -> bool {
        !self.is_test
            && self
                .message
                .ends_with(&format!(" has no attribute '{}'", self.name))
    }

    /// The failure as the model reads it, with the `source` of the line where it happened.
    pub(crate) fn describe(&self, source: Option<&str>) -> String {
        let mut text = format!("FAILED {}", clip(&self.name, 200));
        if let Some((file, line)) = &self.place {
            let file = if file.starts_with('/') {
                file.rsplit('/').next().unwrap_or(file)
            } else {
                file
            };
            text += &format!(" at {}:{line}", clip(file, 200));
        }
        text.extend(
            source
                .filter(|code| !self.message.contains(code.trim()))
                .map(|code| format!("\n    {}", clip(code, 240))),
        );
        format!("{text}\n{}", self.message).trim_end().into()
    }
}

/// Whether `wanted`, as a person would write it, is the test that a runner calls `name`.
pub(crate) fn is_named(name: &str, wanted: &str) -> bool {
    let dotted = |name: &str| {
        format!(
            ".{}",
            re!(r"\.py::|::|[/#]| [>›] ").replace_all(name.trim(), ".")
        )
    };
    let name = dotted(name);
    let wanted = dotted(wanted);
    let without_case = name
        .split_once(['[', '('])
        .map_or(name.as_str(), |(bare, _)| bare.trim_end());
    name.ends_with(&wanted) || without_case.ends_with(&wanted)
}

/// Each match of `heading`, with the text up to the next one or to the first `end` before that.
fn sections<'a>(log: &'a str, heading: &Regex, end: &Regex) -> Vec<(regex::Captures<'a>, &'a str)> {
    let headings: Vec<_> = heading.captures_iter(log).collect();
    let starts: Vec<_> = headings
        .iter()
        .skip(1)
        .map(|next| next.get_match().start())
        .chain([log.len()])
        .collect();
    let bodies = headings.into_iter().zip(starts).map(|(heading, until)| {
        let body = &log[heading.get_match().end()..until];
        (
            heading,
            end.find(body).map_or(body, |end| &body[..end.start()]),
        )
    });
    bodies.collect()
}

/// The number that stands before `word` or after `word=` in a summary line.
fn tally(summary: &str, word: &str) -> usize {
    let mut parts = summary.split([',', ';', '(', ')']).map(str::trim);
    let number = |part: &str| {
        let digits = part
            .strip_suffix(word)
            .or_else(|| part.strip_prefix(word)?.strip_prefix('='))?;
        digits.trim().parse::<u32>().ok()
    };
    parts.find_map(number).unwrap_or(0) as usize
}

/// The last `n` lines that tell anything.
fn tail(text: &str, n: usize) -> String {
    let lines: Vec<_> = relevant_lines(text).collect();
    lines[lines.len().saturating_sub(n)..].join("\n")
}
