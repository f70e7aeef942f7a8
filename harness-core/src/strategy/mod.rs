//! Steers a run between its steps: the [`Strategy`] trait, and the two that every harness starts with.

mod fresh_starts;
mod loops;

use std::sync::Arc;

use serde_json::Value;

pub use fresh_starts::FreshStarts;
pub use loops::LoopDetector;

use crate::{
    Contract, Spent, Stop, ToolSpec,
    model::Message,
    trajectory::{Step, Trajectory},
    verdict::Evidence,
};

/// Looks at a run between two steps, and says how it goes on. Most are a closure: see [`strategy()`].
///
/// It is asked before each request to the model but the first, and before a run stops because the same claim was
/// refuted twice. Strategies are asked in order, and the first move that has an effect is journaled and made.
///
/// It must decide from the view alone and at once, since it may be asked several times about one step, and again
/// after a crash. If it panics, the run stops.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a strategy",
    note = "wrap a closure in `strategy(closure)`"
)]
pub trait Strategy: Send + Sync + 'static {
    /// Chooses the next move.
    fn next(&self, run: &RunView<'_>) -> Move;
}

/// What a [`Strategy`] wants. No move can end a run as verified, pass a limit or undo someone else's work.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Move {
    /// Leave it to the next strategy, or go on as usual.
    Continue,
    /// Tell the model this. It has no effect if a strategy has already given feedback on this step.
    Feedback(String),
    /// The same with the harness's [loop warning](crate::Prompt::Loop), which audits count.
    WarnOfLoop,
    /// Run the automatic checks that have no fresh evidence, and ask again. It has no effect if there are none.
    Check,
    /// Undo the run's changes to files, and take the conversation back to the task. The model is told what was tried,
    /// which is this text. It has no effect unless the run [can roll back](RunView::can_roll_back).
    RollBack(String),
    /// Stop the run. Its work is kept, and it can be resumed.
    Stop(Stop),
}

impl Move {
    /// Stops the run, with this reason in its receipt.
    pub fn stop(reason: impl Into<Arc<str>>) -> Self {
        Self::Stop(Stop::Strategy(reason.into()))
    }
}

/// A run as a [`Strategy`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunView<'a> {
    /// The contract.
    pub contract: &'a Contract,
    /// What was given to [`Run::caller`](crate::Run::caller), or `null`.
    pub caller: &'a Value,
    /// Every step so far.
    pub trajectory: &'a Trajectory,
    /// The steps since the last message from a person, resume of a stopped run, or rollback. There is at least one.
    pub recent: &'a [Step],
    /// The conversation, as the model would be sent it.
    pub messages: &'a [Message],
    /// The tools that were on offer at the last step.
    pub tools: &'a [ToolSpec],
    /// What the run has spent, over all its turns.
    pub spent: &'a Spent,
    /// The checks' evidence about the work as it is now.
    pub evidence: Vec<&'a Evidence>,
    /// Whether [`Move::Check`] has nothing left to run.
    pub is_checked: bool,
    /// Whether going back to the task would lose only the model's own work. It would lose more once:
    ///
    /// - A call has had an effect that the workspace cannot undo.
    /// - A person has been asked or has written, a reviewer has judged, or someone else has changed a file.
    /// - The conversation has been compacted or forked, a source has shown more, or a tool has kept a note or work
    ///   state.
    pub can_roll_back: bool,
    /// How often the run has been rolled back.
    pub rollbacks: u32,
}

/// Makes a [`Strategy`] of a closure.
///
/// ```
/// use harness_core::strategy::{Move, strategy};
///
/// let wrap_up = strategy(|run| match run.recent.len() {
///     40 => Move::Feedback("Ten steps are left. Finish what you can, and say what you could not.".into()),
///     _ => Move::Continue,
/// });
/// # let _ = harness_core::testing::builder().strategy(wrap_up);
/// ```
pub fn strategy(next: impl Fn(&RunView<'_>) -> Move + Send + Sync + 'static) -> impl Strategy {
    struct Closure<F>(F);

    impl<F: Fn(&RunView<'_>) -> Move + Send + Sync + 'static> Strategy for Closure<F> {
        fn next(&self, run: &RunView<'_>) -> Move {
            self.0(run)
        }
    }
    Closure(next)
}
