//! What a run has done to the world, for the receipt and for undo.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    CallId, Risk,
    context::Edit,
    journal::CallEnd,
    state::calls::Slot,
    tool::{Effect, Undo},
    workspace::{Change, Overlap},
};

/// The key of the note in which a run takes over a sub-agent's calls that are [in doubt](Effects::in_doubt).
pub(crate) const CHILD_IN_DOUBT: &str = "sub-agent.doubts";

#[derive(Default)]
pub(crate) struct Effects {
    /// The calls that were not reads, in order.
    pub(crate) calls: Vec<CallEffect>,
    /// The run's changes to files that still stand, in order.
    pub(crate) edits: Vec<Edit>,
    /// The digests of external calls that failed and may have taken effect.
    pub(crate) in_doubt: HashSet<u64>,
    /// In a fork: the digests of the external calls that the first run made after the fork's step.
    pub(crate) made_by_origin: HashSet<u64>,
    /// What the last undo did to files, and the edits that it took back.
    pub(crate) last_undo: (Vec<Change>, Vec<Edit>),
    /// The workspace's records of the run's changes where checkpoints do not look, in order.
    pub(crate) uncounted: Vec<Uncounted>,
    /// The files that the run's commands created and the project ignores.
    pub(crate) products: HashSet<String>,
    /// What the restore in progress has done to files.
    pub(crate) restored: Vec<Change>,
}

pub(crate) struct Uncounted {
    pub(crate) step: u64,
    pub(crate) record: String,
    pub(crate) standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Stands,
    /// The last undo took it back, so a redo makes it again.
    JustUndone,
    Undone,
}

#[derive(Clone)]
pub(crate) struct CallEffect {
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

impl CallEffect {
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
        serde_json::from_str::<Option<_>>(&self.arguments)
            .ok()
            .flatten()
            .unwrap_or_else(|| serde_json::json!({}))
    }
}

impl Effects {
    pub(crate) fn start(
        &mut self,
        slot: &Slot,
        step: u64,
        risk: Risk,
        repeatable: bool,
        undo: Undo,
    ) {
        let call = slot.call();
        let from = self.calls.partition_point(|entry| entry.call < call.id);
        let again = self
            .calls
            .get(from)
            .is_some_and(|entry| entry.call == call.id);
        if slot.acted.is_some()
            && let Some(entry) = self.get_mut(call.id)
        {
            // It only goes on, so its effect, or the undo of that, stands.
            entry.intent = None;
            return;
        }
        let entry = CallEffect {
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
        self.calls.splice(from..from + usize::from(again), [entry]);
    }

    /// The changes to files that a call said it would make, and whether it took effect.
    pub(crate) fn intent(&self, call: CallId) -> Option<(Arc<[Change]>, bool)> {
        let entry = self.get(call)?;
        Some((entry.intent.clone()?, entry.effect == Effect::Happened))
    }

    pub(crate) fn get(&self, call: CallId) -> Option<&CallEffect> {
        self.calls.get(
            self.calls
                .binary_search_by_key(&call, |entry| entry.call)
                .ok()?,
        )
    }

    pub(super) fn get_mut(&mut self, call: CallId) -> Option<&mut CallEffect> {
        let at = self
            .calls
            .binary_search_by_key(&call, |entry| entry.call)
            .ok()?;
        self.calls.get_mut(at)
    }

    pub(crate) fn set_effect(&mut self, call: CallId, effect: Effect) -> Option<&mut CallEffect> {
        let entry = self.get_mut(call)?;
        entry.effect = effect;
        Some(entry)
    }

    pub(crate) fn finish(&mut self, end: &CallEnd) {
        let Some(entry) = self.set_effect(end.call, end.effect) else {
            return;
        };
        entry.kept = end.kept.clone();
        // A call that took effect and then failed its check invites a second try just as much.
        if entry.risk >= Risk::External
            && !entry.repeatable
            && end.effect != Effect::None
            && end.failure.is_some()
        {
            self.in_doubt.insert(end.digest);
        } else if end.effect == Effect::Happened {
            self.in_doubt.remove(&end.digest);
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
            match own
                .get_mut(&*change.path)
                .filter(|so_far| so_far.after == change.before)
            {
                Some(so_far) => so_far.after.clone_from(&change.after),
                None => drop(own.insert(&change.path, change.clone())),
            }
        }
        own.into_values()
            .filter(|change| change.before != change.after)
            .collect()
    }

    /// Whether a path's net change is the creation of a build product.
    pub(crate) fn is_product(&self, change: &Change) -> bool {
        change.before.is_none() && self.products.contains(&change.path)
    }

    /// The paths that the run has created with no tool naming them beforehand, as a command does.
    pub(crate) fn created_unnamed(&self) -> HashSet<&str> {
        let intents = self.calls.iter().filter(|entry| entry.undo != Undo::Run);
        let intents = intents
            .filter_map(|entry| entry.intent.as_deref())
            .flatten();
        let named: HashSet<_> = intents.map(|change| &*change.path).collect();
        let created = self
            .edits
            .iter()
            .filter(|edit| edit.change.before.is_none());
        let paths = created.map(|edit| &*edit.change.path);
        paths.filter(|path| !named.contains(path)).collect()
    }

    /// The names of the records of uncounted changes that `pick` picks.
    pub(crate) fn records(&self, pick: impl Fn(&Uncounted) -> bool) -> Vec<String> {
        let picked = self.uncounted.iter().filter(|entry| pick(entry));
        picked.map(|entry| entry.record.clone()).collect()
    }

    /// A restore only brings back old versions. Any other change that was found is someone else's, so a redo leaves it.
    pub(crate) fn take_restored(&mut self, changes: &[Change]) {
        let known = self
            .edits
            .iter()
            .map(|edit| &edit.change)
            .chain(&self.last_undo.0);
        let old: HashSet<_> = known.map(|change| (&change.path, &change.before)).collect();
        self.restored.extend(
            changes
                .iter()
                .filter(|change| old.contains(&(&change.path, &change.after)))
                .cloned(),
        );
    }

    pub(crate) fn undone(&mut self, step: u64, left: &[String]) {
        let left: HashSet<_> = left.iter().collect();
        let taken: Vec<_> = self
            .edits
            .extract_if(.., |e| e.step >= step && !left.contains(&e.change.path))
            .collect();
        let restored = std::mem::take(&mut self.restored);
        // An undo that found nothing to do must not cost the chance to redo the one before it.
        let is_taken = |entry: &Uncounted| entry.step >= step && entry.standing == Standing::Stands;
        if !restored.is_empty() || self.uncounted.iter().any(is_taken) {
            self.last_undo = (restored, taken);
            for entry in &mut self.uncounted {
                if is_taken(entry) {
                    entry.standing = Standing::JustUndone;
                } else if entry.standing == Standing::JustUndone {
                    entry.standing = Standing::Undone;
                }
            }
        }
    }

    pub(crate) fn redone(&mut self, left: &[String]) {
        let left: HashSet<_> = left.iter().collect();
        let (_, taken) = std::mem::take(&mut self.last_undo);
        self.edits.extend(
            taken
                .into_iter()
                .filter(|edit| !left.contains(&edit.change.path)),
        );
        self.restored.clear();
        for entry in &mut self.uncounted {
            if entry.standing == Standing::JustUndone {
                entry.standing = Standing::Stands;
            }
        }
    }
}
