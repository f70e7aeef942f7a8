//! Looks at the workspace, and works out which of its changes are the run's.

use std::collections::{BTreeMap, HashMap};

use super::{products::is_ignore_file, session::Session};
use crate::{
    Error, Result,
    context::Host,
    journal::{Cause, Event},
    state::State,
    workspace::{Author, Change, Checkpoint, Overlap, Workspace},
};

impl Session {
    /// Records how the workspace differs from its last known state, and says whether it does.
    ///
    /// It looks at every file, except right after a call that has said what it changes, as file tools and commands do.
    pub(crate) async fn observe(&self) -> Result<bool> {
        let is_declared = self.read(|state| match state.files.unrecorded {
            Some(Cause::Call(call)) => state.effects.intent(call).is_some(),
            _ => false,
        });
        self.observe_with(is_declared).await
    }

    /// Like [`observe`](Self::observe), where no evidence will rest on the result.
    pub(super) async fn observe_before_call(&self) -> Result<bool> {
        if self.read(|state| state.files.unrecorded.is_some()) {
            self.observe().await
        } else {
            self.observe_with(true).await
        }
    }

    async fn observe_with(&self, may_be_quick: bool) -> Result<bool> {
        let Some(workspace) = self.workspace.as_deref() else {
            return Ok(false);
        };
        let to = if may_be_quick && self.read(|state| state.files.seen) {
            workspace.quick_checkpoint().await
        } else {
            workspace.checkpoint().await
        };
        let to = to.map_err(Error::workspace)?;
        let look = |state: &State| {
            (
                state.files.current.clone(),
                state.files.unrecorded.zip(state.interval()),
                state.files.seen,
            )
        };
        let (from, unrecorded, seen) = self.read(look);
        let declared = std::mem::take(&mut *self.declared_writes.lock());
        let differs = from.as_ref() != Some(&to);
        if differs {
            self.shared.learn_secrets(workspace).await?;
        }
        let (Some(from), Some((cause, interval))) = (&from, unrecorded) else {
            if let Some(from) = from.filter(|_| differs) {
                let mut changes = workspace
                    .changes(&from, &to)
                    .await
                    .map_err(Error::workspace)?;
                changes.extend(
                    workspace
                        .folder_changes(&from, &to)
                        .await
                        .map_err(Error::workspace)?,
                );
                self.rebase(workspace, changes, Some((&from, &to))).await?;
            }
            if differs || !seen {
                self.record(Event::Observed(to));
            }
            return Ok(differs);
        };
        let found = workspace
            .authors(&interval, from, &to)
            .await
            .map_err(Error::workspace)?;
        let uncounted = workspace.uncounted_changes(&interval).await;
        if let Some(record) = uncounted.map_err(Error::workspace)? {
            self.record_in_workspace(&Event::ChangedUncounted(record));
        }
        let mut by_commands = Vec::new();
        let mut folders = Vec::new();
        let mut files = Vec::new();
        let mut foreign = Vec::new();
        let mut others = false;
        for (change, author) in &found {
            let is_commands = matches!(author, Author::Run | Author::Presumed);
            if is_commands && change.before.is_none() && !change.is_folder() {
                by_commands.push(change.path.clone());
            }
        }
        let has_new_rules = found.iter().any(|(change, _)| is_ignore_file(&change.path));
        for (change, mut author) in self.settle_authors(found, cause, seen) {
            let is_ignored = author != Author::Run && workspace.is_ignored(&change.path).await;
            if cause.is_check() && seen {
                author = self.author_during_check(&change, author, is_ignored, &declared);
            }
            others |= matches!(author, Author::Other | Author::Both(_))
                && !is_ignored
                && !change.is_folder();
            match author {
                Author::Other => foreign.push(change),
                _ if !change.is_folder() => files.push((change, author)),
                _ if seen || author == Author::Run || cause == Cause::Restore => {
                    folders.push(change)
                }
                _ => {}
            }
        }
        let is_all_foreign = files.is_empty() && folders.is_empty();
        self.rebase(workspace, foreign, is_all_foreign.then_some((from, &to)))
            .await?;
        let replaced: Vec<_> = files
            .iter()
            .filter_map(|(change, _)| change.before.clone())
            .collect();
        if !replaced.is_empty() {
            let unsaved = workspace
                .unsaved(replaced)
                .await
                .map_err(Error::workspace)?;
            if !unsaved.is_empty() {
                self.record(Event::Unsaved(unsaved));
            }
        }
        if !folders.is_empty() {
            self.record(Event::Rearranged(folders));
        }
        for ((after_crash, overlap), changes) in batches(files, seen) {
            self.record(Event::Changed {
                cause,
                to: to.clone(),
                changes,
                after_crash,
                overlap,
                others,
            });
        }
        self.classify(workspace, cause, by_commands, has_new_rules)
            .await;
        Ok(differs)
    }

    /// Adds someone else's `changes` to the baseline. `whole` is the two states, if nothing else lies between them.
    async fn rebase(
        &self,
        workspace: &dyn Workspace,
        mut changes: Vec<Change>,
        whole: Option<(&Checkpoint, &Checkpoint)>,
    ) -> Result<()> {
        let found = changes.len();
        let baseline = self.read(|state| {
            changes.retain(|change| !state.files.changed_by_origin.contains(&change.path));
            state.files.baseline.clone()
        });
        let Some(baseline) = baseline.filter(|_| !changes.is_empty()) else {
            return Ok(());
        };
        let baseline = match whole {
            Some((from, to)) if *from == baseline && changes.len() == found => to.clone(),
            _ => workspace
                .rebase(&baseline, &changes)
                .await
                .map_err(Error::workspace)?,
        };
        let paths = changes
            .into_iter()
            .filter(|change| !change.is_folder())
            .map(|change| change.path)
            .collect();
        self.record(Event::Rebased { baseline, paths });
        Ok(())
    }

    /// A change during a check counts as the check's only if the workspace or the check says so, or the file is ignored.
    fn author_during_check(
        &self,
        change: &Change,
        author: Author,
        is_ignored: bool,
        declared: &[String],
    ) -> Author {
        match author {
            Author::Run | Author::Both(_) => author,
            _ if declared.contains(&change.path) => Author::Run,
            Author::Other => author,
            _ if is_ignored || change.is_folder() => Author::Run,
            // The model has written no code yet, so none of its code can have made the change.
            _ if !self.has_acted() => Author::Other,
            _ => Author::Both(Overlap::Unknown),
        }
    }

    /// Attributes the changes whose author the workspace does not know, by what the call or check said it would write.
    fn settle_authors(
        &self,
        found: Vec<(Change, Author)>,
        cause: Cause,
        seen: bool,
    ) -> Vec<(Change, Author)> {
        let intent = if let Cause::Call(call) = cause {
            self.read(|state| state.effects.intent(call))
        } else {
            None
        };
        // After a crash the workspace's own notes may be lost, so a hook or check is not taken at its word.
        let is_all_declared = match cause {
            Cause::Check(index) => {
                seen && self
                    .checks()
                    .get(index)
                    .is_some_and(|check| !check.plan.writes_directly)
            }
            _ => {
                intent.is_some()
                    && self
                        .shared
                        .ext
                        .hooks
                        .iter()
                        .all(|hook| seen && !hook.writes_directly())
            }
        };
        let (intent, happened) = intent.unwrap_or_default();
        let mut open: HashMap<_, _> = intent.iter().map(|change| (&change.path, change)).collect();
        let mut settled = Vec::new();
        for (mut change, mut author) in found {
            if author == Author::Unknown {
                let meant = open.remove(&change.path);
                if let Some(meant) = meant.filter(|meant| happened || meant.after == change.after) {
                    settled.push((meant.clone(), Author::Run));
                    change.before.clone_from(&meant.after);
                }
                let holds_meant = |meant: &Change| meant.path.starts_with(&change.path);
                if change.is_folder() && intent.iter().any(holds_meant) {
                    author = Author::Run;
                } else if is_all_declared && (seen || happened || meant.is_none()) {
                    author = Author::Other;
                }
            }
            settled.extend((change.before != change.after).then_some((change, author)));
        }
        settled
    }
}

/// Whether changes were found after a crash and may be anyone's, and whether someone else changed the files too.
type Attribution = (bool, Option<Overlap>);

/// Groups changes into as few records as keep each path's in order. There is always one.
fn batches(files: Vec<(Change, Author)>, seen: bool) -> Vec<(Attribution, Vec<Change>)> {
    let mut turns = HashMap::new();
    let mut batches = BTreeMap::<(usize, Attribution), Vec<_>>::new();
    for (change, author) in files {
        let attribution = match author {
            Author::Run => (false, None),
            Author::Both(overlap) => (false, Some(overlap)),
            _ => (!seen, None),
        };
        let turn = *turns
            .entry(change.path.clone())
            .and_modify(|turn| *turn += 1)
            .or_insert(0);
        batches.entry((turn, attribution)).or_default().push(change);
    }
    if batches.is_empty() {
        return vec![((!seen, None), Vec::new())];
    }
    batches
        .into_iter()
        .map(|((_, attribution), changes)| (attribution, changes))
        .collect()
}
