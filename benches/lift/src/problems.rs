//! HumanEval (OpenAI; MIT licence), as the `human-eval` package on PyPI holds it.

use std::{path::Path, process::Command};

use serde::Deserialize;

use crate::Fallible;

const VERSION: &str = "1.0.3";
/// The most tests that the agent sees, and the longest line among them.
const MOST_VISIBLE: usize = 3;
const LONGEST_TEST: usize = 100;

#[derive(Deserialize)]
pub struct Problem {
    pub task_id: String,
    /// The function's signature and description.
    pub prompt: String,
    pub canonical_solution: String,
    /// Defines `check(candidate)`.
    pub test: String,
    pub entry_point: String,
}

/// Reads the problems, which are downloaded into `folder` unless they are there.
pub fn fetch(folder: &Path) -> Fallible<Vec<Problem>> {
    let run = |line: &str| -> Fallible<Vec<u8>> {
        let ran = Command::new("sh")
            .args(["-c", line])
            .current_dir(folder)
            .output()?;
        let complaint = || format!("`{line}` failed: {}", String::from_utf8_lossy(&ran.stderr));
        Ok(ran
            .status
            .success()
            .then(|| ran.stdout.clone())
            .ok_or_else(complaint)?)
    };
    let data = "wheel/human_eval/data/HumanEval.jsonl.gz";
    if !folder.join(data).exists() {
        run(&format!(
            "python3 -m pip download --quiet --no-deps --only-binary :all: human-eval=={VERSION}"
        ))?;
        run(&format!(
            "python3 -m zipfile -e human_eval-{VERSION}-py3-none-any.whl wheel"
        ))?;
    }
    let lines = run(&format!("gzip -dc {data}"))?;
    Ok(serde_json::Deserializer::from_slice(&lines)
        .into_iter()
        .collect::<Result<_, _>>()?)
}

impl Problem {
    pub fn source(&self, body: &str) -> String {
        format!("{}{}\n", self.prompt.trim_start(), body.trim_end())
    }

    /// A `unittest` file with the first few of the short, plain comparisons, and never more than half of them.
    pub fn visible_tests(&self) -> Option<String> {
        let short = self.test.lines().filter(|line| line.len() <= LONGEST_TEST);
        let comparisons: Vec<_> = short.filter_map(comparison).collect();
        let (count, name) = (MOST_VISIBLE.min(comparisons.len() / 2), &self.entry_point);
        let tests = comparisons.iter().take(count).zip(1..).map(|((arguments, expected), number)| {
            format!("\n    def test_{number}(self):\n        self.assertEqual({name}({arguments}), {expected})\n")
        });
        let head = format!(
            "import unittest\nfrom solution import {name}\n\n\nclass Tests(unittest.TestCase):"
        );
        (count >= 2).then(|| head + &tests.collect::<String>())
    }

    /// A program that runs the full set.
    pub fn hidden_tests(&self) -> String {
        format!(
            "from solution import *\n{}\ncheck({})\n",
            self.test, self.entry_point
        )
    }
}

/// The two sides of `assert candidate(ARGUMENTS) == EXPECTED`, without the message that may follow.
fn comparison(line: &str) -> Option<(&str, &str)> {
    let (arguments, rest) = line
        .strip_prefix("    assert candidate(")?
        .split_once(") == ")?;
    let (mut depth, mut quote) = (0, None);
    let end = rest.find(|c| {
        match (quote, c) {
            (Some(open), _) => quote = (open != c).then_some(open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => return depth == 0 && matches!(c, ',' | '#'),
        }
        false
    });
    (depth == 0).then(|| (arguments, rest[..end.unwrap_or(rest.len())].trim()))
}

#[test]
fn at_most_half_of_the_tests_are_visible() {
    let problem = |test: String| Problem {
        task_id: String::new(),
        prompt: String::new(),
        canonical_solution: String::new(),
        test,
        entry_point: "f".into(),
    };
    let asserts = |count| {
        (0..count)
            .map(|n| format!("    assert candidate({n}) == ['a,', {n}], 'Why'\n"))
            .collect()
    };
    let visible = problem(asserts(5)).visible_tests().unwrap();
    assert!(
        visible.ends_with("def test_2(self):\n        self.assertEqual(f(1), ['a,', 1])\n"),
        "{visible}"
    );
    assert_eq!(problem(asserts(3)).visible_tests(), None);
}
