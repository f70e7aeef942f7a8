//! Takes a run's effects and edits back, last first.

use std::{collections::BTreeSet, fmt, io, sync::Arc};

use serde::Serialize;

use super::session::Session;
use crate::{
    Context, Error, Prompt, Result, ToolError,
    journal::Event,
    state::effects::{CallEffect, Standing},
    text::printable,
    tool::{Effect, Undo},
    workspace::{Change, Direction, Workspace},
};

/// What an undo or a redo did, and what it had to leave.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UndoReport {
    /// The paths that were put back.
    pub restored: Vec<String>,
    /// The paths left alone because they hold, or may hold, someone else's work.
    pub left: Vec<String>,
    /// The calls that their tools took back.
    pub undone: Vec<String>,
    /// The calls whose effects still stand, each with the reason.
    pub not_undone: Vec<String>,
    /// What else a person should know, such as why a database was left or which hard link was split.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl UndoReport {
    /// Whether nothing had to be left.
    pub fn is_complete(&self) -> bool {
        self.left.is_empty() && self.not_undone.is_empty()
    }
}

impl fmt::Display for UndoReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("Restored", &self.restored),
            (
                "Left alone, since someone else may have changed them",
                &self.left,
            ),
            ("Undone", &self.undone),
            ("Not undone", &self.not_undone),
            ("Notes", &self.notes),
        ];
        for (title, items) in rows.into_iter().filter(|(_, items)| !items.is_empty()) {
            writeln!(f, "{title}:")?;
            items
                .iter()
                .try_for_each(|item| writeln!(f, "  - {}", printable(item).replace('\n', "\\n")))?;
        }
        if *self == Self::default() {
            writeln!(f, "There was nothing to put back.")
        } else {
            Ok(())
        }
    }
}

impl Session {
    /// Takes back a child run's effects for the undo of its parent's call. The child's journal keeps each undo from
    /// running twice, so the parent's undo can always be tried again.
    pub(crate) async fn undo_as_child(self: &Arc<Self>) -> Result<(), ToolError> {
        let not_undone = self
            .undo_calls(0)
            .await
            .map_err(ToolError::not_done)?
            .not_undone;
        if not_undone.is_empty() {
            Ok(())
        } else {
            Err(ToolError::not_done(not_undone.join("; ")))
        }
    }

    /// Takes back the effects that are not in files.
    async fn undo_calls(self: &Arc<Self>, step: u64) -> Result<UndoReport> {
        self.load_tools().await?;
        let mut report = UndoReport::default();
        let effects: Vec<_> = self.read(|state| {
            state
                .effects
                .calls
                .iter()
                .rev()
                .filter(|entry| entry.step >= step)
                .cloned()
                .collect()
        });
        for entry in &effects {
            self.undo_side_effects(entry, &mut report).await;
            let stands = entry.effect != Effect::None && entry.undone != Effect::Happened;
            if !stands || (entry.undo == Undo::Workspace && self.workspace.is_some()) {
                continue;
            }
            let call = format!(
                "{} {}",
                entry.tool,
                self.shared.masker.within(&entry.arguments, 300)
            );
            match self.undo_call(entry).await? {
                Ok(()) => report.undone.push(call),
                Err(why) => report.not_undone.push(format!("{call}: {why}")),
            }
        }
        self.flush().await.map(|()| report)
    }

    pub(crate) async fn undo(self: &Arc<Self>, step: u64) -> Result<UndoReport> {
        self.observe().await?;
        let report = self.undo_calls(step).await?;
        self.rewind(step, report).await
    }

    /// Puts the files back as they were before `step`.
    pub(crate) async fn rewind(&self, step: u64, mut report: UndoReport) -> Result<UndoReport> {
        self.observe().await?;
        let had_edits = self.restore_from(step, &mut report).await?;
        if !report.undone.is_empty() || had_edits {
            let text = self
                .shared
                .prompts
                .with(Prompt::Undone, &step.max(1).to_string())
                .into();
            self.record(Event::Undone {
                step,
                left: report.left.clone(),
                text,
            });
        }
        self.flush().await.map(|()| report)
    }

    /// Takes back the edits from `step` on that are surely the run's, and says whether there were any.
    pub(super) async fn restore_from(&self, step: u64, report: &mut UndoReport) -> Result<bool> {
        let edits: Vec<_> = self.read(|state| {
            state
                .effects
                .edits
                .iter()
                .filter(|edit| edit.step >= step)
                .cloned()
                .collect()
        });
        let doubtful = edits
            .iter()
            .filter(|edit| edit.doubtful)
            .map(|edit| edit.change.path.clone())
            .collect();
        let changes: Vec<_> = edits
            .into_iter()
            .filter(|edit| !edit.doubtful)
            .map(|edit| edit.change)
            .collect();
        // Those that were undone before come too, since a file that was then in use may be free now.
        let records = self.read(|state| state.effects.records(|entry| entry.step >= step));
        let standing = self.read(|state| {
            let effects = &state.effects;
            effects.records(|entry| entry.step >= step && entry.standing == Standing::Stands)
        });
        self.restore(&changes, &records, Direction::Undo, doubtful, report)
            .await?;
        Ok(!changes.is_empty() || !standing.is_empty())
    }

    pub(crate) async fn redo(self: &Arc<Self>) -> Result<UndoReport> {
        self.observe().await?;
        let mut report = UndoReport::default();
        let changes = self.read(|state| state.effects.last_undo.0.clone());
        let records = self.read(|state| {
            state
                .effects
                .records(|it| it.standing == Standing::JustUndone)
        });
        self.restore(
            &changes,
            &records,
            Direction::Redo,
            BTreeSet::new(),
            &mut report,
        )
        .await?;
        let text = (!changes.is_empty()).then(|| self.shared.prompts.get(Prompt::Redone).into());
        self.record(Event::Redone {
            left: report.left.clone(),
            text,
        });
        self.flush().await.map(|()| report)
    }

    async fn restore(
        &self,
        changes: &[Change],
        records: &[String],
        direction: Direction,
        mut left: BTreeSet<String>,
        report: &mut UndoReport,
    ) -> Result<()> {
        let has_work = !changes.is_empty() || !records.is_empty();
        if let Some(workspace) = self.workspace.as_deref().filter(|_| has_work) {
            self.observe().await?;
            self.record(Event::Restoring);
            self.flush().await?;
            let put_back = put_back(workspace, changes, records, direction).await;
            let outcome = put_back.map_err(Error::workspace)?;
            self.observe().await?;
            let restored = self.read(|state| Change::net(&state.effects.restored));
            let restored = restored.into_iter().filter(|change| !change.is_folder());
            report.restored = restored.map(|change| change.path).collect();
            report.restored.extend(outcome.restored);
            report.notes = outcome.notes;
            left.extend(outcome.left);
        }
        report.left = left.into_iter().collect();
        Ok(())
    }

    /// An undo is an effect like any other: its intent is durable first, and it never runs twice.
    async fn undo_call(self: &Arc<Self>, entry: &CallEffect) -> Result<Result<(), String>> {
        let tool = match self.tool(&entry.tool) {
            _ if entry.undo == Undo::None => return Ok(Err("it has no undo".into())),
            _ if entry.undo == Undo::Workspace => {
                return Ok(Err("the run has no workspace to restore".into()));
            }
            // The child runs' own journals know what is safe.
            Some(tool) if entry.undo == Undo::Run => tool,
            _ if entry.effect == Effect::Possible => {
                return Ok(Err("nobody knows whether it took effect".into()));
            }
            _ if entry.undone == Effect::Possible => {
                return Ok(Err("an earlier undo of it may have taken effect".into()));
            }
            None => return Ok(Err("this harness does not have the tool".into())),
            Some(tool) => tool,
        };
        let args = entry.args();
        let cx = Context {
            call: Some(entry.call),
            undoing: true,
            ..Context::new(self)
        };
        self.record(Event::UndoStarted(entry.call));
        self.flush().await?;
        let (effect, error) = match self
            .supervise_untimed(tool.spec.timeout, tool.tool.undo(&args, &entry.kept, &cx))
            .await
        {
            Ok(Ok(())) => (Effect::Happened, None),
            Ok(Err(error)) => (error.effect, Some(error.message)),
            Err(cut) => (
                Effect::Possible,
                Some(format!("its undo {}", cut.describe(tool.spec.timeout))),
            ),
        };
        let error = error.map(|error| self.shared.masker.within(&error, 2000));
        self.record(Event::UndoFinished {
            call: entry.call,
            effect,
            error: error.clone(),
        });
        Ok(error.map_or(Ok(()), Err))
    }
}

/// Restores all that is not in use. The report's `restored` has only the files that checkpoints leave out.
async fn put_back(
    workspace: &dyn Workspace,
    changes: &[Change],
    records: &[String],
    direction: Direction,
) -> io::Result<UndoReport> {
    let files = changes.iter().filter(|change| !change.is_folder());
    let files: BTreeSet<_> = files.map(|change| change.path.clone()).collect();
    let in_use = workspace.in_use(files.into_iter().collect()).await?;
    let mut in_use: BTreeSet<_> = in_use.into_iter().collect();
    let free = changes.iter().filter(|it| !in_use.contains(&it.path));
    let free: Vec<_> = free.cloned().collect();

    // A directory can go only once its build output has. But output can come back only once its directory can.
    let first = workspace.restore_uncounted(records, direction).await;
    let mut left = Vec::new();
    if !free.is_empty() {
        left = workspace.restore(&free).await?;
    }
    let uncounted = match first {
        Err(_) => workspace.restore_uncounted(records, direction).await?,
        Ok(restored) => restored,
    };

    in_use.extend(uncounted.in_use);
    let open = in_use
        .iter()
        .map(|path| format!("{path} is open in another process: stop that, and try again"));
    let lost = uncounted.lost.iter();
    let lost =
        lost.map(|path| format!("{path} is build output whose earlier version was not kept"));
    let files = free.into_iter().filter(|change| !change.is_folder());
    let split = workspace.split_links(files.map(|change| change.path).collect());
    let split = split.await?.into_iter().map(|path| {
        format!("{path} was a hard link of another file, and is now a file of its own")
    });
    let notes = open.chain(lost).chain(split).collect();
    left.extend(
        in_use
            .into_iter()
            .chain(uncounted.left)
            .chain(uncounted.lost),
    );
    Ok(UndoReport {
        restored: uncounted.restored,
        left,
        notes,
        ..UndoReport::default()
    })
}
