use std::{collections::HashMap, fmt};

use serde::Serialize;

use super::Score;
use crate::{Money, Status, text::printable};

/// What an evaluation found. It prints as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Each arm's figures.
    pub arms: Vec<Tally>,
    /// Each later arm against the first.
    pub comparisons: Vec<Comparison>,
    /// Every trial.
    pub scores: Vec<Score>,
}

/// One arm's figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The arm's name.
    pub arm: String,
    /// How many trials it had.
    pub runs: usize,
    /// How many passed.
    pub passed: usize,
    /// The 95% Wilson interval of the pass rate. It takes trials as independent, which those of one case are not quite.
    pub interval: (f64, f64),
    /// How many ended with the model's word that it was done, and did not pass.
    pub false_claims: usize,
    /// The mean number of steps, and half the width of its 95% interval.
    pub steps: (f64, f64),
    /// The same for tokens.
    pub tokens: (f64, f64),
    /// What all its trials cost.
    pub cost: Money,
}

/// An arm against the first, case by case. This can show a difference that two overlapping intervals hide.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The arm's name.
    pub arm: String,
    /// The cases that it passed more often than the first arm did.
    pub better: usize,
    /// The cases that it passed less often.
    pub worse: usize,
    /// The chance of a split at least this uneven between equal arms: the exact two-sided sign test.
    pub p: f64,
}

const Z: f64 = 1.96;

impl Report {
    pub(super) fn of<'a>(arms: impl Iterator<Item = &'a str>, scores: Vec<Score>) -> Self {
        let arms: Vec<_> = arms.map(|arm| Tally::of(arm, &scores)).collect();
        let comparisons = arms
            .iter()
            .skip(1)
            .map(|later| Comparison::of(&later.arm, &arms[0].arm, &scores))
            .collect();
        Self {
            arms,
            comparisons,
            scores,
        }
    }
}

impl Comparison {
    fn of(arm: &str, first: &str, scores: &[Score]) -> Self {
        let mut leads = HashMap::<_, i64>::new();
        for Score { trial, .. } in scores.iter().filter(|score| score.passed) {
            *leads.entry(&trial.case).or_default() +=
                i64::from(trial.arm == arm) - i64::from(trial.arm == first);
        }
        let [better, worse] =
            [1, -1].map(|sign| leads.values().filter(|lead| lead.signum() == sign).count());
        // The terms are kept as logarithms, since 2 to the power of a thousand cases is out of range.
        let n = (better + worse) as f64;
        let mut term = -n * std::f64::consts::LN_2;
        let mut tail = 0.0;
        for k in (0..=better.min(worse)).map(|k| k as f64) {
            tail += term.exp();
            term += ((n - k) / (k + 1.0)).ln();
        }
        Self {
            arm: arm.into(),
            better,
            worse,
            p: f64::min(2.0 * tail, 1.0),
        }
    }
}

impl Tally {
    fn of(arm: &str, scores: &[Score]) -> Self {
        let scores: Vec<_> = scores
            .iter()
            .filter(|score| score.trial.arm == arm)
            .collect();
        let runs = scores.len();
        let passed = scores.iter().filter(|score| score.passed).count();
        let n = runs.max(1) as f64;
        let rate = passed as f64 / n;
        let damping = Z * Z / n;
        let centre = rate + damping / 2.0;
        let spread = Z * ((rate * (1.0 - rate) + damping / 4.0) / n).sqrt();
        let mean = |of: fn(&Score) -> u64| {
            let mean = scores.iter().map(|score| of(score) as f64).sum::<f64>() / n;
            let squares: f64 = scores
                .iter()
                .map(|score| (of(score) as f64 - mean).powi(2))
                .sum();
            (mean, Z * (squares / (n - 1.0).max(1.0) / n).sqrt())
        };
        let claimed = |score: &Score| matches!(score.status, Status::Verified | Status::Unverified);
        Self {
            arm: arm.into(),
            runs,
            passed,
            interval: (
                ((centre - spread) / (1.0 + damping)).max(0.0),
                ((centre + spread) / (1.0 + damping)).min(1.0),
            ),
            false_claims: scores
                .iter()
                .filter(|score| claimed(score) && !score.passed)
                .count(),
            steps: mean(|score| score.steps),
            tokens: mean(|score| score.tokens),
            cost: scores.iter().map(|score| score.cost).sum(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Arm | Passed | 95% interval | False claims | Steps | Tokens | Cost |\n|---|---|---|---|---|---|---|"
        )?;
        for Tally {
            arm,
            runs,
            passed,
            interval,
            false_claims,
            steps,
            tokens,
            cost,
        } in &self.arms
        {
            let arm = printable(arm);
            let low = interval.0 * 100.0;
            let high = interval.1 * 100.0;
            write!(
                f,
                "| {arm} | {passed} of {runs} | {low:.0}% to {high:.0}% | {false_claims} "
            )?;
            writeln!(
                f,
                "| {:.1} ± {:.1} | {:.0} ± {:.0} | {cost} |",
                steps.0, steps.1, tokens.0, tokens.1
            )?;
        }
        let first = self
            .arms
            .first()
            .map(|tally| printable(&tally.arm))
            .unwrap_or_default();
        for Comparison {
            arm,
            better,
            worse,
            p,
        } in &self.comparisons
        {
            let arm = printable(arm);
            let p = if *p < 0.001 {
                "p < 0.001".into()
            } else {
                format!("p = {p:.3}")
            };
            writeln!(
                f,
                "\nCases where {arm} did better than {first}: {better}; worse: {worse} (sign test, {p})."
            )?;
        }
        Ok(())
    }
}
