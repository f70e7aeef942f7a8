//! Claims, evidence, and the changes that make evidence stale.

use crate::{
    journal::{Cause, Event},
    state::{Phase, State, history::Role},
    tool::Effect,
    verify::{Outcome, Pass},
    workspace::{Change, Overlap},
};

impl State {
    pub(super) fn apply_to_proof(&mut self, event: &Event) {
        match event {
            Event::Observed(found) => {
                if self.files.current.replace(found.clone()).is_some_and(|known| known != *found) {
                    self.gate.invalidate();
                    self.calls.outdate();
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
            Event::Changed { cause, to, changes, after_crash, overlap, others } => {
                if self.files.current.replace(to.clone()).as_ref() != Some(to) {
                    self.calls.outdate();
                }
                (self.files.unrecorded, self.files.seen) = (None, true);
                let doubtful = *after_crash || matches!(overlap, Some(Overlap::OtherLast | Overlap::Unknown));
                self.take_changes(*cause, changes, doubtful, *overlap);
                if *others {
                    self.gate.invalidate();
                }
            }
            Event::Intended { call, changes } => self.deeds.intend(*call, changes),
            Event::Rearranged(folders) => match self.files.unrecorded {
                Some(Cause::Restore) => self.deeds.take_restored(folders),
                _ => self.deeds.take_edits(self.step, folders, false, None),
            },
            Event::Claimed { answer } => {
                (self.answer, self.phase) = (Some(answer.clone()), Phase::Checking);
                self.gate.new_round();
            }
            Event::CheckStarted(index) => self.about_to_change(Cause::Check(*index)),
            Event::Checked(evidence) => {
                self.gate.record(evidence);
                let refutes = evidence.pass == Pass::Done && evidence.verdict.outcome == Outcome::Fail;
                if refutes && !std::mem::replace(&mut self.gate.refuted, true) {
                    self.ledger.spend(|spent| spent.verifications += 1);
                }
            }
            Event::UndoStarted(call) => {
                self.deeds.set_undone(*call, Effect::Possible);
                self.gate.invalidate();
            }
            Event::UndoFinished { call, effect, .. } => self.deeds.set_undone(*call, *effect),
            Event::Restoring => {
                self.gate.invalidate();
                self.about_to_change(Cause::Restore);
            }
            Event::Undone { step, left, text } => {
                self.deeds.undone(*step, left);
                self.inbox.steering.extend((!text.is_empty()).then(|| (text.into(), Role::Plain)));
            }
            Event::Redone { left, text } => {
                self.deeds.redone(left);
                self.inbox.steering.extend(text.iter().map(|text| (text.into(), Role::Plain)));
            }
            _ => {}
        }
    }

    pub(super) fn about_to_change(&mut self, cause: Cause) {
        self.files.unrecorded = self.start.workspace.is_some().then_some(cause);
        self.files.since = self.seq;
    }

    fn take_changes(&mut self, cause: Cause, changes: &[Change], doubtful: bool, overlap: Option<Overlap>) {
        match cause {
            Cause::Restore => return self.deeds.take_restored(changes),
            Cause::Check(index) if !doubtful => self.gate.wrote(index, changes),
            _ if changes.is_empty() => {}
            _ => self.gate.invalidate(),
        }
        self.deeds.take_edits(self.step, changes, doubtful, overlap);
    }
}
