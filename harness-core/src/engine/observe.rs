//! Looks at the workspace, and works out which of its changes are the run's.

use std::collections::HashMap;

use super::session::Session;
use crate::{
    Error, Result,
    journal::{Cause, Event},
    state::State,
    workspace::Change,
};

impl Session {
    /// Records how the workspace differs from its last known state, and says whether it does.
    pub(crate) async fn observe(&self) -> Result<bool> {
        let Some(workspace) = &self.workspace else { return Ok(false) };
        let to = workspace.checkpoint().await.map_err(Error::workspace)?;
        let look = |state: &State| (state.files.current.clone(), state.files.unrecorded, state.files.seen);
        let (from, cause, seen) = self.read(look);
        let differs = from.as_ref() != Some(&to);
        let (Some(from), Some(cause)) = (from, cause) else {
            if differs || !seen {
                self.record(Event::Observed(to));
            }
            return Ok(differs);
        };
        let (mut changes, mut folders, mut sure) = Default::default();
        if differs {
            changes = workspace.changes(&from, &to).await.map_err(Error::workspace)?;
            folders = workspace.folder_changes(&from, &to).await.map_err(Error::workspace)?;
        }
        let intent = if let Cause::Call(call) = cause { self.read(|state| state.deeds.intent(call)) } else { None };
        let mut own_folders = seen;
        if let Some((intent, happened)) = intent {
            (sure, changes) = split(changes, &intent, happened);
            // Only a hook can have changed more on the call's behalf.
            if self.shared.hooks.is_empty() {
                own_folders = false;
                changes.retain(|rest| !seen && !happened && intent.iter().any(|meant| meant.path == rest.path));
            }
        }
        let holds_ours = |folder: &Change| sure.iter().any(|change: &Change| change.path.starts_with(&folder.path));
        folders.retain(|folder| own_folders || cause == Cause::Restore || holds_ours(folder));
        if !folders.is_empty() {
            self.record(Event::Rearranged(folders));
        }
        if seen {
            changes.splice(..0, sure);
        } else if !sure.is_empty() {
            self.record(Event::Changed { cause, to: to.clone(), changes: sure, after_crash: false });
        }
        self.record(Event::Changed { cause, to, changes, after_crash: !seen });
        Ok(differs)
    }
}

/// Parts what was found into the changes that a call said it would make, and the rest.
fn split(found: Vec<Change>, intent: &[Change], happened: bool) -> (Vec<Change>, Vec<Change>) {
    let intent: HashMap<_, _> = intent.iter().map(|change| (&change.path, change)).collect();
    let (mut sure, mut rest) = (Vec::new(), Vec::new());
    for mut change in found {
        if let Some(&meant) = intent.get(&change.path).filter(|meant| happened || meant.after == change.after) {
            sure.push(meant.clone());
            change.before.clone_from(&meant.after);
        }
        rest.extend(Some(change).filter(|change| change.before != change.after));
    }
    (sure, rest)
}
