//! Gives up an approach that is exhausted: says what it was, and puts its files back.

use super::{session::Session, undo::UndoReport};
use crate::{Prompt, Result, journal::Event, text::shorten, tool::Effect};

/// How many of the attempt's last calls the lesson names, and how much of each.
const CALLS: usize = 3;
const CALL_BYTES: usize = 300;

impl Session {
    pub(super) fn start_afresh(&self) {
        self.memo.clear();
        self.record(self.lesson());
    }

    /// What the next attempt is told of this one. Its evidence is left out, since it is about files that are gone.
    pub(crate) fn lesson(&self) -> Event {
        let (masker, prompts) = (&self.shared.masker, &self.shared.prompts);
        let detail = self.read(|state| {
            let deeds = state.deeds.calls.iter().rev().take_while(|deed| deed.step > state.attempt.began);
            let mut lines = Vec::new();
            for deed in deeds.filter(|deed| deed.effect != Effect::None) {
                let line = format!("- {} {}", deed.tool, shorten(&masker.text(&deed.arguments), CALL_BYTES));
                if lines.len() < CALLS && !lines.contains(&line) {
                    lines.insert(0, line);
                }
            }
            if lines.is_empty() {
                lines.push(prompts.get(Prompt::NothingChanged).into());
            }
            lines.join("\n")
        });
        Event::Nudged { prompt: Prompt::FreshStart, text: prompts.with(Prompt::FreshStart, &detail).into() }
    }

    /// The model has been told already, so the record has no text.
    pub(super) async fn put_back(&self) -> Result<()> {
        let mut report = UndoReport::default();
        self.restore_from(1, &mut report).await?;
        self.record(Event::Undone { step: 1, left: report.left, text: "".into() });
        Ok(())
    }
}
