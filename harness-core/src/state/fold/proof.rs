//! Claims, evidence, and the changes that make evidence stale.

use crate::{
    Prompt, Status,
    approval::Need,
    journal::{Cause, Event},
    state::{
        Phase, State,
        effects::{Standing, Uncounted},
        history::Role,
        suspension::Withdrawal,
    },
    tool::Effect,
    verify::{Outcome, Pass},
    workspace::{Change, Overlap},
};

impl State {
    pub(super) fn apply_to_proof(&mut self, event: &Event) {
        if self.refuted_claim.is_some() && self.changes_the_claim(event) {
            self.refuted_claim = None;
        }
        match event {
            Event::Observed(found) => {
                if self
                    .files
                    .current
                    .replace(found.clone())
                    .is_some_and(|known| known != *found)
                {
                    self.gate.invalidate();
                    self.outdate_answers();
                }
                self.files.baseline.get_or_insert_with(|| found.clone());
                self.files.changed_by_origin.clear();
                self.files.seen = true;
            }
            Event::Rebased { baseline, paths } => {
                self.files.baseline = Some(baseline.clone());
                if !paths.is_empty() {
                    self.gate.outdate_start();
                }
                if !matches!(self.phase, Phase::Opening) {
                    self.files.changed_by_others.extend(paths.iter().cloned());
                }
            }
            Event::Changed {
                cause,
                to,
                changes,
                after_crash,
                overlap,
                others,
            } => {
                if self.files.current.replace(to.clone()).as_ref() != Some(to) {
                    self.outdate_answers();
                }
                self.files.unrecorded = None;
                self.files.seen = true;
                let doubtful =
                    *after_crash || matches!(overlap, Some(Overlap::OtherLast | Overlap::Unknown));
                self.take_changes(*cause, changes, doubtful, *overlap);
                if *others {
                    self.gate.invalidate();
                }
                if let Cause::Gate(call) = cause
                    && let Some(slot) = self.calls.get_mut(*call)
                {
                    slot.stale_gates += u8::from(*others && slot.stale_gates < u8::MAX);
                }
            }
            Event::GatesStarted(call) => self.about_to_change(Cause::Gate(*call)),
            Event::Unsaved(versions) => self.files.unsaved.extend(versions.iter().cloned()),
            Event::Intended { call, changes } if let Some(entry) = self.effects.get_mut(*call) => {
                entry.intent = Some(changes.clone())
            }
            Event::Rearranged(folders) => match self.files.unrecorded {
                Some(Cause::Restore) => self.effects.take_restored(folders),
                cause => self.effects.take_edits(
                    self.step,
                    folders,
                    cause.is_some_and(Cause::is_check),
                    false,
                    None,
                ),
            },
            Event::ChangedUncounted(record) => self.effects.uncounted.push(Uncounted {
                step: self.step,
                record: record.clone(),
                standing: Standing::Stands,
            }),
            Event::Classified { products, work } => {
                self.effects.products.extend(products.iter().cloned());
                for path in work {
                    self.effects.products.remove(path);
                }
            }
            Event::Claimed { answer } => {
                self.answer = Some(answer.clone());
                self.phase = Phase::Checking;
                self.is_answer_void = false;
                self.gate.new_round();
            }
            Event::CheckStarted(index) => self.about_to_change(Cause::Check(*index)),
            Event::Checked(evidence)
                if evidence.pass == Pass::Start && !matches!(self.phase, Phase::Opening) =>
            {
                self.gate.remeasure(evidence);
            }
            Event::Checked(evidence) => {
                self.gate.record(evidence);
                let refutes =
                    evidence.pass == Pass::Done && evidence.verdict.outcome == Outcome::Fail;
                self.is_answer_void |= refutes;
                if refutes && !std::mem::replace(&mut self.gate.refuted, true) {
                    self.ledger.spend(|spent| spent.verifications += 1);
                }
            }
            Event::FeedbackSent {
                prompt: Prompt::ChecksFailed,
                ..
            } => self.refuted_claim = self.answer.clone(),
            // The checks have run again since, and none fails.
            Event::Ended(Status::Verified | Status::Unverified) => self.is_answer_void = false,
            Event::UndoStarted(call) if let Some(entry) = self.effects.get_mut(*call) => {
                entry.undone = Effect::Possible;
                self.gate.invalidate();
            }
            Event::UndoFinished { call, effect, .. }
                if let Some(entry) = self.effects.get_mut(*call) =>
            {
                entry.undone = *effect
            }
            Event::Restoring => {
                self.gate.invalidate();
                self.about_to_change(Cause::Restore);
            }
            Event::Undone { step, left, text } => {
                self.effects.undone(*step, left);
                self.inbox
                    .steering
                    .extend((!text.is_empty()).then(|| (text.into(), Role::Plain)));
            }
            Event::Redone { left, text } => {
                self.effects.redone(left);
                self.inbox
                    .steering
                    .extend(text.iter().map(|text| (text.into(), Role::Plain)));
            }
            _ => {}
        }
    }

    /// What a person told a hook was about the files as they were.
    fn outdate_answers(&mut self) {
        self.calls
            .iter_mut()
            .for_each(|slot| slot.withdraw_consent(Withdrawal::Outdated));
    }

    /// Whether a claim to be done is a new one after `event`.
    fn changes_the_claim(&self, event: &Event) -> bool {
        match event {
            Event::Changed { cause, changes, .. } => !cause.is_check() && !changes.is_empty(),
            Event::CallFinished(end) => self
                .effects
                .get(end.call)
                .is_some_and(|entry| entry.stands_outside_files(self.start.workspace.is_some())),
            Event::Rebased { .. }
            | Event::SideEffects { .. }
            | Event::Worked(_)
            | Event::FeedbackSent {
                prompt: Prompt::FreshStart,
                ..
            } => true,
            // A person has had a say.
            Event::Delivered | Event::Reopened => true,
            Event::Asked { request, .. } => request.kind == Need::Question,
            _ => false,
        }
    }

    pub(super) fn about_to_change(&mut self, cause: Cause) {
        self.files.unrecorded = self.start.workspace.is_some().then_some(cause);
        self.files.since = self.seq;
    }

    fn take_changes(
        &mut self,
        cause: Cause,
        changes: &[Change],
        doubtful: bool,
        overlap: Option<Overlap>,
    ) {
        match cause {
            Cause::Restore => return self.effects.take_restored(changes),
            Cause::Check(index) if !doubtful => self.gate.wrote(index, changes),
            _ if changes.is_empty() => {}
            Cause::Gate(_) if !doubtful => self.gate.outdate_evidence(),
            _ => self.gate.invalidate(),
        }
        self.effects
            .take_edits(self.step, changes, cause.is_check(), doubtful, overlap);
    }
}
