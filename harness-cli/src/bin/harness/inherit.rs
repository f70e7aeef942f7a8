//! What earlier runs hand on to a new one: a work state with `--inherit`, and their changes to files in any case.

use std::{collections::HashMap, path::PathBuf};

use harness_core::{
    Contract, Harness, Result, Risk, Run, RunId, Status, WorkState,
    journal::{Event, Record},
    json,
    store::Query,
    workspace::{Change, Checkpoint, Workspace},
};
use serde::Deserialize;

use crate::{
    App,
    console::{bullets, warn},
    error::Context,
    runs::top_level,
};

/// The note in which a run keeps the changes that `--accept` named.
const ACCEPTED: &str = "harness-cli/accepted";

impl App {
    /// The run that `--inherit` names, and its work state.
    pub async fn inherited_work(&self, run: Option<&str>) -> Result<Option<(RunId, WorkState)>> {
        let Some(run) = run else { return Ok(None) };
        let (records, run) = self.find_run(run).await?;
        let work = records.receipt(&run).await?.work_state().clone();
        if work.is_empty() {
            bail!(
                "run `{run}` has no work state to inherit; a model keeps one only with `work_state: true` in harness.yaml"
            );
        }
        if self.is_dry(&records, &run).await? {
            warn(format!(
                "run {run} is a dry run that was not applied, so its changes are not here"
            ));
        }
        Ok(Some((run, work)))
    }

    /// Gives the new run its inherited work state, unless it must not start on the files as earlier runs left them.
    ///
    /// A new run takes the files that it finds for a person's. So it would trust tests that an unverified run has
    /// weakened, and with no sandbox its first checks would run that run's code without approval. A file that anyone
    /// has changed since, or that `accept` names, is no obstacle.
    pub async fn inherit(
        &self,
        new: Run,
        contract: &Contract,
        inherited: Option<(RunId, WorkState)>,
        accept: &[PathBuf],
    ) -> Result<Run> {
        let from = inherited.as_ref().map(|(run, _)| run);
        let has_checks = !contract.done_when.is_empty();
        if !has_checks && from.is_none() {
            return Ok(new);
        }
        let records = self.project.records()?;
        let runs = self.unverified_runs(&records, from).await?;
        let new = inherited
            .iter()
            .fold(new, |new, (_, work)| new.inherit(work));
        if runs.is_empty() {
            return Ok(new);
        }
        let is_unconfined = has_checks && self.runs_checks_unconfined();
        let folder = self.project.folder()?;
        let now = folder.checkpoint().await.context("the workspace")?;
        let files: HashMap<_, _> = folder
            .files_at(&now)
            .await
            .context("the workspace")?
            .into_iter()
            .collect();
        let is_named = |path: &str| {
            accept
                .iter()
                .any(|it| folder.root().join(path).starts_with(folder.root().join(it)))
        };
        let mut accepted = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let journal = records.journal(run).await?;
            accepted.extend(journal.iter().flat_map(accepted_in));
            let mut changes = records.changes(run).await?;
            // The journal lacks what a killed command did, so all that has changed since it began counts.
            if let Some(before) = state_before_unrecorded_changes(&journal).filter(|_| index == 0) {
                changes.extend(folder.changes(before, &now).await.unwrap_or_default());
            }
            changes.retain(|it| {
                !it.is_folder()
                    && files.get(&it.path) == it.after.as_ref()
                    && !accepted.contains(it)
            });
            accepted.extend(changes.extract_if(.., |change| is_named(&change.path)));
            let mut criteria = records.start_of(run).await?.contract.done_when.clone();
            // Inherited work is one piece of work, so the new contract's protections apply to the earlier runs too.
            criteria.extend(
                contract
                    .done_when
                    .iter()
                    .filter(|_| from.is_some())
                    .cloned(),
            );
            let problem = if is_unconfined {
                "files changed. There is no sandbox, so a new run's checks could run its code without approval"
            } else {
                let forbidden = harness_verify::forbidden_changes(
                    &folder,
                    &changes,
                    &criteria,
                    &contract.done_when,
                );
                changes = forbidden.await.context("the workspace")?;
                "protected files or existing tests changed. A new run would take them for the originals"
            };
            if !changes.is_empty() {
                // A run that has finished does nothing when it is resumed.
                let go_on = match records.receipt(run).await?.status() {
                    Status::Unverified => self.console.command("send", run, "'YOUR MESSAGE'"),
                    _ => self.console.command("resume", run, ""),
                };
                bail!(
                    "run `{run}` did not end verified, and has left {problem}:{}\n\
                     For each file or folder that is right as it is, add --accept PATH. Or go on with that run, or take \
                     it back:\n  {go_on}\n  {}",
                    bullets(changes.iter().map(|change| &change.path)),
                    self.console.command("undo", run, "")
                );
            }
        }
        Ok(if accepted.is_empty() {
            new
        } else {
            new.note(ACCEPTED, json!(accepted))
        })
    }

    /// Whether checks run with no sandbox, though the settings have not allowed commands to.
    pub fn runs_checks_unconfined(&self) -> bool {
        self.project.shell().why_unconfined().is_some() && !self.is_allow_listed("run_command")
    }

    /// The real runs since the last verified one, the latest first, and the `inherited` one unless it is verified.
    async fn unverified_runs(
        &self,
        records: &Harness,
        inherited: Option<&RunId>,
    ) -> Result<Vec<RunId>> {
        let mut runs = Vec::new();
        for summary in top_level(records, Query::default()).await? {
            if self.is_dry(records, &summary.run).await? {
                continue;
            }
            if summary.status == Status::Verified {
                break;
            }
            runs.push(summary.run);
        }
        if let Some(run) = inherited.filter(|run| !runs.contains(run))
            && records.receipt(run).await?.status() != Status::Verified
        {
            runs.push(run.clone());
        }
        Ok(runs)
    }
}

fn accepted_in(record: &Record) -> Vec<Change> {
    match &record.event {
        Event::Noted { key, value } if key == ACCEPTED => {
            Vec::deserialize(value).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// The run's last checkpoint, if it then began a call or a check whose changes it never recorded.
fn state_before_unrecorded_changes(journal: &[Record]) -> Option<&Checkpoint> {
    let mut has_begun = false;
    for record in journal.iter().rev() {
        match &record.event {
            Event::Observed(last) | Event::Changed { to: last, .. } => {
                return has_begun.then_some(last);
            }
            Event::CallStarted {
                risk: Risk::Read, ..
            } => {}
            Event::CallStarted { .. } | Event::CheckStarted(_) => has_begun = true,
            _ => {}
        }
    }
    None
}
