use crate::{
    Prompt, Stop,
    strategy::{Move, RunView, Strategy},
    tool::Effect,
    trajectory::{Invocation, Step},
};

/// The longest cycle of steps that is noticed.
const MAX_CYCLE: usize = 3;
/// A failing call is forgotten after this many steps without it.
const FAILURE_MEMORY: usize = 8;
/// How many more repeats a model gets after its warning.
const GRACE: usize = 2;
/// A reply can hold any number of refused calls, and only this many are compared.
const MAX_COMPARED: usize = 256;

/// Warns a model that repeats itself, and stops it if it goes on.
///
/// The same step with the same results gets a warning the third time and a stop the fifth. A cycle of two or three
/// steps gets the warning in its third round. A call that keeps failing among others counts too, until some call
/// changes something. Results that change are no loop, and nor are steps with a call that
/// [polls](crate::ToolSpec::polls).
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopDetector;

impl Strategy for LoopDetector {
    fn next(&self, run: &RunView<'_>) -> Move {
        let cycles = (1..=MAX_CYCLE).map(|length| repeats(run, length).checked_sub(2 * length));
        let failures = calls(run.recent.last()).filter(|call| !call.succeeded());
        let failures = failures.map(|call| times_failed(run.recent, call).checked_sub(3));
        let is_warned = || {
            let last_two = run.recent.iter().rev().take(GRACE);
            last_two
                .flat_map(|step| &step.feedback)
                .any(|(prompt, _)| *prompt == Prompt::Loop)
        };
        match cycles.chain(failures).flatten().max() {
            Some(GRACE..) => Move::Stop(Stop::Loop),
            Some(_) if !is_warned() => Move::WarnOfLoop,
            _ => Move::Continue,
        }
    }
}

fn calls(step: Option<&Step>) -> impl Iterator<Item = &Invocation> {
    step.into_iter()
        .flat_map(|step| &step.calls)
        .take(MAX_COMPARED)
}

/// How many of the latest steps are the same as the step `length` before them, as far as it matters.
fn repeats(run: &RunView<'_>, length: usize) -> usize {
    let is_poll = |call: &Invocation| {
        call.succeeded()
            && run
                .tools
                .iter()
                .any(|tool| tool.polls && tool.name == call.tool)
    };
    let latest = run.recent.iter().rev();
    let pairs = latest
        .clone()
        .zip(latest.skip(length))
        .take(2 * length + GRACE);
    pairs
        .take_while(|(step, earlier)| is_same(step, earlier) && !step.calls.iter().any(is_poll))
        .count()
}

/// Steps with no calls are the same if the harness answered them in the same way.
fn is_same(a: &Step, b: &Step) -> bool {
    if a.calls.is_empty() && b.calls.is_empty() {
        return a.feedback.first() == b.feedback.first();
    }
    a.calls
        .iter()
        .map(|call| call.signature)
        .eq(b.calls.iter().map(|call| call.signature))
}

/// In how many of the latest steps this call has failed, with nothing changed since.
fn times_failed(steps: &[Step], failed: &Invocation) -> usize {
    let mut times = 0;
    let mut gap = 0;
    for step in steps.iter().rev() {
        if calls(Some(step)).any(|call| call.signature == failed.signature) {
            times += 1;
            gap = 0;
        }
        gap += 1;
        let has_changed = step
            .calls
            .iter()
            .any(|call| call.succeeded() && call.effect == Effect::Happened);
        if has_changed || gap == FAILURE_MEMORY || times == 3 + GRACE {
            break;
        }
    }
    times
}
