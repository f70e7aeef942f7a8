//! Asks the strategies how a run goes on, and carries out a rollback.

use super::{session::Session, undo::UndoReport};
use crate::{
    Limit, Prompt, Result, Stop,
    journal::Event,
    state::{State, gate::Next, next::Action},
    strategy::{Move, RunView},
    unwind::catch_panic,
    verify::Pass,
};

impl Session {
    /// What the run does next: what its state says, unless a strategy has a move between two steps.
    pub(crate) fn plan(&self, state: &State, now: u64) -> Action {
        let action = state.next(now);
        let is_between_steps = match action {
            Action::Ask => true,
            Action::Stop(Stop::Blocked(_)) => state.ledger.left(Limit::Verifications) > 0,
            _ => false,
        };
        let Some(run) = is_between_steps.then(|| state.view()).flatten() else {
            return action;
        };
        let mut moves = self.shared.ext.strategies.iter().map(|strategy| {
            catch_panic(|| strategy.next(&run)).unwrap_or_else(|| Move::stop("a strategy panicked"))
        });
        moves
            .find_map(|wanted| self.action_for(wanted, &run, state))
            .unwrap_or(action)
    }

    /// `None` if the move has no effect now, which is what keeps a strategy from spinning.
    fn action_for(&self, wanted: Move, run: &RunView<'_>, state: &State) -> Option<Action> {
        let is_new = |kind| {
            run.recent
                .last()
                .is_some_and(|step| step.feedback.iter().all(|(sent, _)| *sent != kind))
        };
        match wanted {
            Move::Feedback(text) if is_new(Prompt::Feedback) && !text.trim().is_empty() => {
                Some(Action::Feedback(text))
            }
            Move::WarnOfLoop if is_new(Prompt::Loop) => Some(Action::WarnOfLoop),
            Move::Check if let Next::Run(index) = state.gate.next(Pass::Stop) => {
                Some(Action::Check(index, Pass::Stop))
            }
            Move::RollBack(tried) if run.can_roll_back => Some(Action::RollBack(tried)),
            Move::Stop(Stop::Strategy(why)) => Some(Action::Stop(Stop::Strategy(
                self.shared.masker.text(&why).into(),
            ))),
            Move::Stop(Stop::Blocked(why)) => Some(Action::Stop(Stop::Blocked(
                self.shared.masker.text(&why).into(),
            ))),
            Move::Stop(stop) => Some(Action::Stop(stop)),
            _ => None,
        }
    }

    /// The feedback with which the fold rolls the conversation back.
    pub(crate) fn rollback(&self, tried: &str) -> Event {
        let tried = if tried.is_empty() {
            self.shared.prompts.get(Prompt::NothingChanged)
        } else {
            tried
        };
        self.feedback(Prompt::FreshStart, &self.shared.masker.within(tried, 8000))
    }

    /// The model has been told already, so the record has no text.
    pub(super) async fn restore_files(&self) -> Result<()> {
        let mut report = UndoReport::default();
        self.restore_from(1, &mut report).await?;
        self.record(Event::Undone {
            step: 1,
            left: report.left,
            text: "".into(),
        });
        Ok(())
    }
}
