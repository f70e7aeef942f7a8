use std::collections::BTreeMap;

use crate::{
    strategy::{LoopDetector, Move, RunView, Strategy},
    text::shorten,
    tool::Effect,
    trajectory::Step,
    verify::{Evidence, Outcome},
};

/// An attempt of more steps holds too much work to give up.
const MAX_STEPS: usize = 12;
/// How many of the attempt's last calls the next attempt is told of, and how much of each.
const MAX_CALLS: usize = 3;
const MAX_CALL_BYTES: usize = 300;

/// Rolls back an approach that is exhausted, as often as [`Contract::fresh_starts`](crate::Contract::fresh_starts)
/// allows. By default that is never.
///
/// An approach is exhausted when checks failed at the start, still fail, and one of these holds:
///
/// - A second claim to be done is refuted, with evidence that the model has already seen.
/// - The model repeats itself often enough for the [loop warning](LoopDetector).
///
/// The work is kept if the attempt has taken more than 12 steps, if a criterion passes that did not at the start, or if
/// the run [cannot roll back](RunView::can_roll_back).
#[derive(Clone, Copy, Debug, Default)]
pub struct FreshStarts;

impl Strategy for FreshStarts {
    fn next(&self, run: &RunView<'_>) -> Move {
        if run.rollbacks >= run.contract.fresh_starts.unwrap_or(0)
            || !run.can_roll_back
            || run.recent.len() > MAX_STEPS
        {
            return Move::Continue;
        }
        let at_start = failures(run.trajectory.opening_checks.iter().map(|found| &**found));
        let has_gained = |found: &&Evidence| {
            found.verdict.outcome == Outcome::Pass && !passed_at_start(run, found)
        };
        if at_start.is_empty() || run.evidence.iter().any(has_gained) {
            return Move::Continue;
        }
        let now = failures(run.evidence.iter().copied());
        let is_looping = LoopDetector.next(run) == Move::WarnOfLoop;
        if is_looping && !run.is_checked {
            // The work may be right by now, so it is checked before it is given up.
            Move::Check
        } else if !now.is_empty() && (is_looping || is_refuted_again(run.recent, &at_start, &now)) {
            Move::RollBack(last_changes(run.recent))
        } else {
            Move::Continue
        }
    }
}

/// The evidence of each failing criterion, by its index.
type Failures<'a> = BTreeMap<usize, &'a str>;

fn failures<'a>(checks: impl Iterator<Item = &'a Evidence>) -> Failures<'a> {
    let failed = checks.filter(|found| found.verdict.outcome == Outcome::Fail);
    failed
        .map(|found| (found.index, found.verdict.evidence.as_str()))
        .collect()
}

fn passed_at_start(run: &RunView<'_>, check: &Evidence) -> bool {
    let last = run
        .trajectory
        .opening_checks
        .iter()
        .rfind(|found| found.index == check.index);
    last.is_some_and(|found| found.verdict.outcome == Outcome::Pass)
}

/// Whether the last step is the second refuted claim or a later one, and the model has seen its failures before.
fn is_refuted_again(steps: &[Step], at_start: &Failures<'_>, now: &Failures<'_>) -> bool {
    let is_refuted = |step: &&Step| step.checks.iter().any(|found| found.refutes);
    let Some((_, earlier)) = steps.split_last().filter(|(last, _)| is_refuted(last)) else {
        return false;
    };
    let mut seen = earlier
        .iter()
        .filter(is_refuted)
        .map(|step| failures(step.checks.iter().map(|found| &**found)));
    seen.any(|failures| failures == *now || at_start == now)
}

/// The evidence is left out, since it is about files that will be gone.
fn last_changes(steps: &[Step]) -> String {
    let mut lines = Vec::new();
    for call in steps
        .iter()
        .flat_map(|step| &step.calls)
        .rev()
        .filter(|call| call.effect != Effect::None)
    {
        let line = format!(
            "- {} {}",
            call.tool,
            shorten(&call.arguments, MAX_CALL_BYTES)
        );
        if lines.len() < MAX_CALLS && !lines.contains(&line) {
            lines.insert(0, line);
        }
    }
    lines.join("\n")
}
