//! A new run from a copy of an old one's journal.

use super::{
    Harness,
    open::{Opened, own},
    run::OpenOptions,
};
use crate::{
    Error, Prompt, Receipt, Result, Risk, RunId,
    ids::nonce,
    journal::{Event, SinceFork},
    schema::digest,
    state::{State, effects::CallEffect},
    text::shorten,
    tool::Undo,
};

/// How much of the list of earlier effects the model is shown.
const MAX_LIST_BYTES: usize = 8000;

impl Harness {
    pub(super) async fn start_fork(
        &self,
        from: RunId,
        step: u64,
        mut options: OpenOptions,
    ) -> Result<Opened> {
        let mut records = self.read(&from).await?;
        let mut state = State::before(&from, &records)?;
        let mut cut = None;
        for (at, record) in records.iter().enumerate() {
            if cut.is_none()
                && state.step + 1 == step
                && matches!(record.event, Event::Requested { aside: false, .. })
            {
                cut = Some((at, state.terms.clone()));
            }
            state.apply(record);
        }
        let Some((length, terms)) = cut else {
            return Err(Error::Invalid(format!(
                "run `{from}` has no step {step}; its steps are 1 to {}",
                state.step
            )));
        };
        records.truncate(length);
        let terms = self.terms(&terms, &options)?;
        let lease = self.claim_new(options.id.take()).await?;
        let run = lease.run().clone();
        let owner = own(
            self.session(State::before(&from, &records)?, Some(lease), &options)?,
            &terms,
            options,
        )?;
        records.into_iter().for_each(|record| owner.0.adopt(record));
        owner.0.record(Event::Forked {
            from,
            run,
            nonce: nonce(),
            since: self.since_fork(&state, step),
        });
        owner.0.record(Event::Resumed {
            terms: Some(Box::new(terms)),
        });
        Ok(Opened::Owned(owner, Some(0)))
    }

    /// What the run in `state` did in `step` and after, if any of it still stands.
    fn since_fork(&self, state: &State, step: u64) -> Option<Box<SinceFork>> {
        let effects = Receipt::changes_from(state, &self.shared.masker, step);
        if effects.is_empty() {
            return None;
        }
        let list = format!("- {}", effects.join("\n- "));
        let text = self
            .shared
            .prompts
            .with(Prompt::Forked, &shorten(&list, MAX_LIST_BYTES))
            .into();
        let edits = state.effects.edits.iter().filter(|edit| edit.step >= step);
        // A delegating call stands for the external calls that were made under it.
        let is_external =
            |entry: &&CallEffect| entry.risk >= Risk::External || entry.undo == Undo::Run;
        let calls = state
            .effects
            .calls
            .iter()
            .filter(|entry| entry.step >= step)
            .filter(is_external);
        let calls =
            calls.filter(|entry| entry.stands_outside_files(state.start.workspace.is_some()));
        Some(Box::new(SinceFork {
            effects,
            text,
            paths: edits.map(|edit| edit.change.path.clone()).collect(),
            calls: calls
                .map(|entry| digest(&entry.tool, &entry.args()))
                .collect(),
        }))
    }
}
