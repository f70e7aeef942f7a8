//! Makes a plan's edits and takes them back. Either can be cut off at any point, and then simply run again.

use std::path::Path;

use harness_core::{Result, ToolError, tool::Effect};

use super::{
    ChangeSet, Edit, Item, Note, Plan, Report,
    plan::invalid,
    record::{Line, Record},
};

/// Whether [`ChangeSet::apply`] writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Reads each item and says what would happen.
    #[default]
    Trial,
    /// Writes.
    Commit,
}

enum Outcome {
    Changed,
    Already,
    Skipped(&'static str),
    Blocked(String),
    Failed(String),
}

const MOVED: Outcome = Outcome::Skipped("it has changed since the plan was made");
const GONE: Outcome = Outcome::Skipped("it no longer exists");

impl Report {
    fn add(&mut self, id: &str, outcome: Outcome) {
        match outcome {
            Outcome::Changed => self.changed.push(id.into()),
            Outcome::Already => self.already.push(id.into()),
            Outcome::Skipped(why) => self.skipped.push(Note::new(id, why)),
            Outcome::Blocked(why) => self.blocked.push(Note::new(id, why)),
            Outcome::Failed(why) => self.failed.push(Note::new(id, why)),
        }
    }
}

fn failed(error: ToolError) -> Outcome {
    let caveat = if error.effect == Effect::None {
        ""
    } else {
        " (it may have been written; the next attempt finds out)"
    };
    Outcome::Failed(format!("{error}{caveat}"))
}

impl ChangeSet {
    /// Tries or makes the edits of the plan in `file`. An item whose checksum has moved is skipped.
    ///
    /// Each batch is first synced to the undo record, `FILE.undo`. After a crash or a failure, apply again:
    /// nothing is written twice.
    pub async fn apply(&self, file: impl AsRef<Path>, mode: Mode) -> Result<Report> {
        self.apply_plan(&Plan::read(&file)?, file.as_ref(), mode)
            .await
    }

    pub(super) async fn apply_plan(&self, plan: &Plan, file: &Path, mode: Mode) -> Result<Report> {
        let name = self.resource.name();
        let trial = mode == Mode::Trial;
        if plan.resource != name {
            return Err(invalid(
                file,
                format!("the plan is for {}, not {name}", plan.resource),
            ));
        }
        let mut record = if trial {
            Record::read(file, &name)?
        } else {
            Record::lock(file, &name).await?
        };
        if self.resource.is_workspace() {
            // The run's own undo may have put files back, and the record would not know.
            record.mark_all_in_doubt()?;
        }
        let mut report = Report {
            trial,
            blocked: plan.blocked.clone(),
            ..Report::default()
        };
        let mut open = Vec::new();
        for edit in &plan.edits {
            match record.entries.get(&edit.id) {
                Some(entry) if entry.planned != *edit => {
                    report.add(
                        &edit.id,
                        Outcome::Blocked(
                            "the plan had another edit for it; undo that first".into(),
                        ),
                    );
                }
                Some(entry) if entry.done => report.add(&edit.id, Outcome::Already),
                entry => open.push((edit, entry.is_some())),
            }
        }
        let mut batches = open.chunks(self.batch);
        for batch in batches.by_ref() {
            for (edit, _) in batch.iter().filter(|(_, begun)| !begun) {
                record.add(Line::Intent((*edit).clone()))?;
            }
            record.sync().await?;
            let changed = report.changed.len();
            let failures = report.failed.len();
            for &(edit, begun) in batch {
                report.add(
                    &edit.id,
                    self.apply_edit(edit, begun, trial, &mut record).await?,
                );
            }
            if report.changed.len() == changed && (report.failed.len() - failures) * 2 > batch.len()
            {
                break;
            }
        }
        report.untried = batches.flatten().map(|(edit, _)| edit.id.clone()).collect();
        record.sync().await.map(|()| report)
    }

    /// `begun` says that an earlier attempt recorded its intent, and so may have written the item.
    async fn apply_edit(
        &self,
        edit: &Edit,
        begun: bool,
        trial: bool,
        record: &mut Record,
    ) -> Result<Outcome> {
        let is_ours = |item: &Item| {
            record
                .entries
                .get(&edit.id)
                .is_some_and(|entry| entry.edit().is_applied(item))
        };
        let (outcome, is_clear) = match self.resource.read(&edit.id).await {
            Err(error) => (Outcome::Failed(error.message), !begun),
            Ok(None) => (GONE, !begun),
            Ok(Some(item)) if edit.is_unapplied(&item) => match self.validate(&item, &edit.after) {
                Err(why) => (Outcome::Blocked(why), !begun),
                Ok(_) if trial => return Ok(Outcome::Changed),
                Ok(after) => match self.resource.write(&item, &after.content).await {
                    Ok(Some(stored)) => {
                        if !is_ours(&stored) {
                            record.add(Line::Stored(Edit::between(&item, &stored)))?;
                        }
                        if stored.checksum() != item.checksum() {
                            return self.confirm(edit, stored, record).await;
                        }
                        (
                            Outcome::Failed(
                                "the write was accepted, but the item is as it was".into(),
                            ),
                            true,
                        )
                    }
                    Ok(None) => (MOVED, !begun),
                    Err(error) if error.effect == Effect::None => (failed(error), !begun),
                    Err(error) => (failed(error), false),
                },
            },
            Ok(Some(item)) if is_ours(&item) && begun && !trial => {
                let outcome = self.confirm(edit, item, record).await?;
                return Ok(if matches!(outcome, Outcome::Changed) {
                    Outcome::Already
                } else {
                    outcome
                });
            }
            // Someone else made the same change, which is then not ours to undo.
            Ok(Some(item)) if is_ours(&item) => (Outcome::Already, true),
            Ok(Some(_)) if begun => (
                Outcome::Skipped("it has changed, and may hold an earlier attempt's write"),
                false,
            ),
            Ok(Some(_)) => (MOVED, true),
        };
        if is_clear {
            record.add(Line::Clear(edit.id.clone()))?;
        }
        Ok(outcome)
    }

    async fn confirm(&self, edit: &Edit, stored: Item, record: &mut Record) -> Result<Outcome> {
        for check in &self.checks {
            let Err(why) = check(stored.clone()).await else {
                continue;
            };
            return Ok(Outcome::Failed(
                match self.roll_back(&edit.id, record).await? {
                    Outcome::Changed | Outcome::Already => {
                        format!("it failed a check and was put back: {why}")
                    }
                    _ => format!("it failed a check and could not be put back: {why}"),
                },
            ));
        }
        record
            .add(Line::Done(edit.id.clone()))
            .map(|()| Outcome::Changed)
    }

    /// Puts back what the plan in `file` changed, last first. An item that has changed since is skipped.
    ///
    /// It needs only the undo record. Applying the plan again takes the undo back.
    pub async fn undo(&self, file: impl AsRef<Path>) -> Result<Report> {
        let file = file.as_ref();
        if !Record::path(file).exists() {
            return Err(invalid(
                file,
                "this plan has no undo record, so it has not been applied",
            ));
        }
        let mut record = Record::lock(file, &self.resource.name()).await?;
        let mut report = Report::default();
        let mut ids: Vec<_> = record
            .entries
            .iter()
            .map(|(id, entry)| (entry.order, id.clone()))
            .collect();
        ids.sort_by(|a, b| b.cmp(a));
        record.mark_all_in_doubt()?;
        for batch in ids.chunks(self.batch) {
            record.sync().await?;
            for (_, id) in batch {
                report.add(id, self.roll_back(id, &mut record).await?);
            }
        }
        record.sync().await.map(|()| report)
    }

    async fn roll_back(&self, id: &str, record: &mut Record) -> Result<Outcome> {
        const LATER: Outcome = Outcome::Skipped(
            "it has changed since it was written; the undo record has its old content",
        );
        let Some(edit) = record.entries.get(id).map(|entry| entry.edit()) else {
            return Ok(Outcome::Already);
        };
        let outcome = match self.resource.read(id).await {
            Err(error) => Outcome::Failed(error.message),
            Ok(None) => GONE,
            Ok(Some(item)) if edit.is_unapplied(&item) => Outcome::Already,
            Ok(Some(item)) if !edit.is_applied(&item) => LATER,
            Ok(Some(item)) => match self
                .resource
                .write(&item, &item.with(&edit.before).content)
                .await
            {
                Ok(Some(stored)) if edit.is_unapplied(&stored) => Outcome::Changed,
                Ok(Some(_)) => Outcome::Failed(
                    "its old content was stored with changes; the undo record has it".into(),
                ),
                Ok(None) => LATER,
                Err(error) => failed(error),
            },
        };
        if matches!(outcome, Outcome::Changed | Outcome::Already) {
            record.add(Line::Clear(id.into()))?;
        }
        Ok(outcome)
    }
}
