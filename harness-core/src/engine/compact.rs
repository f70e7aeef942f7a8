//! Carries a compaction out: asks for the summary, and words what the model is told.

use std::{sync::Arc, time::Duration};

use super::{session::Session, supervise::Interrupted};
use crate::{
    Context, Prompt, Result,
    compaction::{ASSUMED_WINDOW, Compacted, Dropped},
    journal::Event,
    model::ModelInfo,
    state::State,
};

const SUMMARY_TIMEOUT: Duration = Duration::from_secs(600);

impl Session {
    /// The tokens that a request may take, leaving room for its reply.
    fn room(&self, state: &State) -> u64 {
        let info = &self.shared.model(&state.options).info;
        let window = self
            .shared
            .compaction
            .window
            .into_iter()
            .chain(info.context_window)
            .min();
        let window = window.unwrap_or(ASSUMED_WINDOW);
        (window - info.max_output.min(window / 4)).into()
    }

    pub(super) fn compaction_due(&self) -> Option<Compacted> {
        self.read(|state| {
            state
                .history
                .plan(&self.shared.compaction, self.room(state))
        })
    }

    /// `false` means that the run stopped meanwhile.
    pub(super) async fn compact(self: &Arc<Self>, mut plan: Compacted) -> Result<bool> {
        let prompts = &self.shared.prompts;
        plan.stub = prompts.get(Prompt::Cleared).into();
        if plan.cut > 0 {
            if !self.summarize(&mut plan).await {
                return Ok(false);
            }
            let (summary, work) =
                self.read(|state| (state.history.summary.clone(), state.work.to_string()));
            let parts = [
                Some(prompts.get(Prompt::Dropped).to_owned()),
                plan.summary
                    .as_ref()
                    .or(summary.as_ref())
                    .map(|summary| prompts.with(Prompt::Summary, summary)),
                (!work.is_empty()).then(|| prompts.with(Prompt::InheritedWork, work.trim_end())),
            ];
            plan.recap = Some(
                parts
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("\n\n")
                    .into(),
            );
        }
        self.memo.clear();
        self.record(Event::Compacted(Box::new(plan)));
        self.configure().map(|()| true)
    }

    async fn summarize(self: &Arc<Self>, plan: &mut Compacted) -> bool {
        let Some(compactor) = &self.shared.ext.compactor else {
            return true;
        };
        let (messages, earlier, high) = self.read(|state| {
            let history = &state.history;
            (
                history.dropped_by(plan),
                history.summary.clone(),
                history.high_mark(self.room(state)),
            )
        });
        let dropped = Dropped {
            messages: &messages,
            earlier: earlier.as_deref(),
            most_bytes: (high / 8).min(8000) as usize,
        };
        let summary = match self
            .supervise(
                SUMMARY_TIMEOUT,
                compactor.summarize(&dropped, &Context::new(self)),
            )
            .await
        {
            Err(Interrupted::Stopped) => return false,
            Err(cut) => Err(format!("the compactor {}", cut.describe(SUMMARY_TIMEOUT))),
            Ok(summary) => summary.map_err(|error| crate::error::explain(&*error)),
        };
        let clean = |text: &str| self.shared.masker.within(text.trim(), dropped.most_bytes);
        match summary {
            Ok(summary) => plan.summary = Some(clean(&summary).into()),
            Err(error) => plan.error = Some(clean(&error)),
        }
        self.read(|state| state.stop.is_none())
    }
}

/// The reply's allowance. Some servers refuse one that the window could not hold.
pub(super) fn allowance(info: &ModelInfo, estimate: u64) -> u32 {
    let Some(window) = info.context_window else {
        return info.max_output;
    };
    let left = u64::from(window).saturating_sub(estimate + estimate / 8) as u32;
    info.max_output.min(left.max(window / 16))
}
