use harness_core::{
    Stop,
    strategy::{Move, RunView, Strategy},
    trajectory::Step,
};

/// Warns a model that makes the same calls three times in a row, and stops it at the fifth.
#[derive(Debug)]
pub struct StopRepeats;

impl Strategy for StopRepeats {
    fn next(&self, run: &RunView<'_>) -> Move {
        let calls = |step: &Step| {
            step.calls
                .iter()
                .map(|call| call.signature)
                .collect::<Vec<_>>()
        };
        let latest: Vec<_> = run.recent.iter().rev().take(5).map(calls).collect();
        match latest
            .iter()
            .take_while(|calls| !calls.is_empty() && **calls == latest[0])
            .count()
        {
            3 => Move::Feedback("You are repeating yourself. Try something else.".into()),
            5 => Move::Stop(Stop::Loop),
            _ => Move::Continue,
        }
    }
}
