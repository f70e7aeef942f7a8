//! What a run has done to the world, for the receipt and for undo.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    CallId, Risk,
    journal::CallEnd,
    state::calls::Slot,
    tool::{Effect, Undo},
    workspace::{Change, Overlap},
};

/// The key of the note in which a run takes over a sub-agent's [doubts](Deeds::doubts).
pub(crate) const CHILD_DOUBTS: &str = "sub-agent.doubts";

#[derive(Default)]
pub(crate) struct Deeds {
    /// The calls that were not reads, in order.
    pub(crate) calls: Vec<Deed>,
    /// The run's changes to files that still stand, in order.
    pub(crate) edits: Vec<Edit>,
    /// The digests of external calls that failed and may have taken effect.
    pub(crate) doubts: HashSet<u64>,
    /// In a fork: the digests of the external calls that the first run made after the fork's step.
    pub(crate) made_by_origin: HashSet<u64>,
    /// What the last undo did to files, and the edits that it took back.
    pub(crate) last_undo: (Vec<Change>, Vec<Edit>),
    /// What the restore in progress has done to files.
    pub(crate) restored: Vec<Change>,
}

#[derive(Clone)]
pub(crate) struct Deed {
    pub(crate) call: CallId,
    pub(crate) step: u64,
    pub(crate) tool: Arc<str>,
    pub(crate) arguments: String,
    pub(crate) undo: Undo,
    pub(crate) effect: Effect,
    pub(crate) kept: Value,
    /// What its undo has done: nothing, perhaps something, or its job.
    pub(crate) undone: Effect,
    /// The changes to files that it said it would make.
    pub(super) intent: Option<Arc<[Change]>>,
    pub(crate) risk: Risk,
    repeatable: bool,
}

impl Deed {
    /// Whether it has, or may have, an effect that the workspace does not record.
    pub(crate) fn stands_outside_files(&self, has_workspace: bool) -> bool {
        let only_files = match self.undo {
            Undo::Workspace => has_workspace,
            // What a sub-agent kept is the list of its other effects.
            Undo::Run => self.kept.as_array().is_some_and(Vec::is_empty),
            Undo::None | Undo::Tool => false,
        };
        self.effect != Effect::None && self.undone != Effect::Happened && !only_files
    }

    pub(crate) fn args(&self) -> Value {
        serde_json::from_str::<Option<_>>(&self.arguments).ok().flatten().unwrap_or_else(|| serde_json::json!({}))
    }
}

#[derive(Clone)]
pub(crate) struct Edit {
    pub(crate) step: u64,
    pub(crate) change: Change,
    /// Whether a check or a gate made it, and not a call.
    pub(crate) by_check: bool,
    /// It was found after a crash, or someone else had the last word, so it may hold their work.
    pub(crate) doubtful: bool,
    pub(crate) overlap: Option<Overlap>,
}

impl Deeds {
    pub(crate) fn start(&mut self, slot: &Slot, step: u64, risk: Risk, repeatable: bool, undo: Undo) {
        let call = slot.call();
        let from = self.calls.partition_point(|deed| deed.call < call.id);
        let again = self.calls.get(from).is_some_and(|deed| deed.call == call.id);
        if slot.acted.is_some()
            && let Some(deed) = self.get_mut(call.id)
        {
            // It only goes on, so its effect, or the undo of that, stands.
            deed.intent = None;
            return;
        }
        let deed = Deed {
            call: call.id,
            step,
            tool: call.name.clone(),
            arguments: slot.arguments(),
            undo,
            effect: Effect::Possible,
            kept: Value::Null,
            undone: Effect::None,
            intent: None,
            risk,
            repeatable,
        };
        self.calls.splice(from..from + usize::from(again), [deed]);
    }

    /// The changes to files that a call said it would make, and whether it took effect.
    pub(crate) fn intent(&self, call: CallId) -> Option<(Arc<[Change]>, bool)> {
        let deed = self.get(call)?;
        Some((deed.intent.clone()?, deed.effect == Effect::Happened))
    }

    pub(crate) fn get(&self, call: CallId) -> Option<&Deed> {
        self.calls.get(self.calls.binary_search_by_key(&call, |deed| deed.call).ok()?)
    }

    fn get_mut(&mut self, call: CallId) -> Option<&mut Deed> {
        let at = self.calls.binary_search_by_key(&call, |deed| deed.call).ok()?;
        self.calls.get_mut(at)
    }

    pub(crate) fn set_effect(&mut self, call: CallId, effect: Effect) -> Option<&mut Deed> {
        let deed = self.get_mut(call)?;
        deed.effect = effect;
        Some(deed)
    }

    pub(crate) fn finish(&mut self, end: &CallEnd) {
        let Some(deed) = self.set_effect(end.call, end.effect) else { return };
        deed.kept = end.kept.clone();
        // A call that took effect and then failed its check invites a second try just as much.
        if deed.risk >= Risk::External && !deed.repeatable && end.effect != Effect::None && end.failure.is_some() {
            self.doubts.insert(end.digest);
        } else if end.effect == Effect::Happened {
            self.doubts.remove(&end.digest);
        }
    }

    pub(crate) fn intend(&mut self, call: CallId, changes: &Arc<[Change]>) {
        if let Some(deed) = self.get_mut(call) {
            deed.intent = Some(changes.clone());
        }
    }

    pub(crate) fn take_edits(
        &mut self,
        step: u64,
        changes: &[Change],
        by_check: bool,
        doubtful: bool,
        overlap: Option<Overlap>,
    ) {
        self.edits.extend(changes.iter().map(|change| Edit {
            step,
            change: change.clone(),
            by_check,
            doubtful,
            overlap,
        }));
    }

    /// What the run has done to each path since anyone else last changed it.
    pub(crate) fn own_changes(&self) -> Vec<Change> {
        let mut own = BTreeMap::<&str, Change>::new();
        for Edit { change, .. } in self.edits.iter().filter(|edit| !edit.doubtful) {
            match own.get_mut(&*change.path).filter(|so_far| so_far.after == change.before) {
                Some(so_far) => so_far.after.clone_from(&change.after),
                None => drop(own.insert(&change.path, change.clone())),
            }
        }
        own.into_values().filter(|change| change.before != change.after).collect()
    }

    /// A restore only brings back old versions. Anything else that was found is someone else's, and no redo's business.
    pub(crate) fn take_restored(&mut self, changes: &[Change]) {
        let known = self.edits.iter().map(|edit| &edit.change).chain(&self.last_undo.0);
        let old: HashSet<_> = known.map(|change| (&change.path, &change.before)).collect();
        self.restored.extend(changes.iter().filter(|change| old.contains(&(&change.path, &change.after))).cloned());
    }

    pub(crate) fn set_undone(&mut self, call: CallId, undone: Effect) {
        if let Some(deed) = self.get_mut(call) {
            deed.undone = undone;
        }
    }

    pub(crate) fn undone(&mut self, step: u64, left: &[String]) {
        let left: HashSet<_> = left.iter().collect();
        let taken: Vec<_> = self.edits.extract_if(.., |e| e.step >= step && !left.contains(&e.change.path)).collect();
        let restored = std::mem::take(&mut self.restored);
        // An undo that found nothing to do must not cost the chance to redo the one before it.
        if !restored.is_empty() {
            self.last_undo = (restored, taken);
        }
    }

    pub(crate) fn redone(&mut self, left: &[String]) {
        let left: HashSet<_> = left.iter().collect();
        let (_, taken) = std::mem::take(&mut self.last_undo);
        self.edits.extend(taken.into_iter().filter(|edit| !left.contains(&edit.change.path)));
        self.restored.clear();
    }
}
