//! What earlier runs hand on to a new one: a work state with `--inherit`, and their changes to files in any case.

use std::{collections::HashMap, io::ErrorKind, path::PathBuf};

use harness_core::{
    Contract, Error, Harness, Result, Risk, Run, RunId, Status, WorkState,
    journal::{Event, Record},
    json,
    workspace::{Change, Checkpoint, Workspace},
};
use serde::Deserialize;

use crate::{
    App,
    changes::listed,
    console::{failed, tell},
    look,
};

/// The note in which a run keeps the changes that `--accept` named.
const ACCEPTED: &str = "harness-cli/accepted";
/// How many of the latest runs are looked at, at most.
const MAX_RUNS: usize = 20;

#[derive(Default)]
pub struct Inheritance {
    /// The run that `--inherit` names, and its work state.
    from: Option<(RunId, WorkState)>,
    accepted: Vec<Change>,
}

impl App {
    pub async fn inheritance(&self, run: Option<&str>) -> Result<Inheritance> {
        let Some(run) = run else { return Ok(Inheritance::default()) };
        let (records, from) = self.reach(run).await?;
        let work = records.receipt(&from).await?.work_state().clone();
        if work.is_empty() {
            let why = "a model keeps one only with `work_state: true` in harness.yaml";
            return Err(Error::Invalid(format!("run `{from}` has no work state to inherit; {why}")));
        }
        if self.is_dry(&records, &from).await? {
            tell(format!("warning: run {from} is a dry run that was not applied, so its changes are not here"));
        }
        Ok(Inheritance { from: Some((from, work)), accepted: Vec::new() })
    }

    /// A new run measures from the files as it finds them, so it would vouch for what an unverified run should not have
    /// changed. A file that anyone has changed since is no obstacle.
    pub async fn check_inheritance(
        &self,
        inherited: &mut Inheritance,
        contract: &Contract,
        accept: &[PathBuf],
    ) -> Result<()> {
        let records = self.project.records()?;
        let from = inherited.from.as_ref().map(|(run, _)| run);
        if contract.done_when.is_empty() && from.is_none() {
            return Ok(());
        }
        let mut earlier = Vec::new();
        let mut accepted = Vec::new();
        for run in self.unverified_runs(&records, from).await? {
            let journal = records.journal(&run).await?;
            accepted.extend(journal.iter().flat_map(accepted_in));
            if !self.is_dry(&records, &run).await? {
                let changes = self.changes_of(&records, &run, &journal, earlier.is_empty()).await?;
                earlier.push((run, changes));
            }
        }
        if earlier.iter().all(|(_, changes)| changes.is_empty()) {
            return Ok(());
        }
        let folder = self.project.folder()?;
        let unreadable = |why| failed("the workspace", why);
        let now = folder.checkpoint().await.map_err(unreadable)?;
        let files: HashMap<_, _> = folder.files_at(&now).await.map_err(unreadable)?.into_iter().collect();
        let is_named =
            |path: &str| accept.iter().any(|it| folder.root().join(path).starts_with(folder.root().join(it)));
        for (run, mut changes) in earlier {
            changes.retain(|change| files.get(&change.path) == change.after.as_ref() && !accepted.contains(change));
            inherited.accepted.extend(changes.extract_if(.., |change| is_named(&change.path)));
            let mut criteria = records.start_of(&run).await?.contract.done_when.clone();
            // Work that goes on from another's is one piece of work, so the new protections reach back.
            criteria.extend(contract.done_when.iter().filter(|_| from.is_some()).cloned());
            let forbidden = harness_verify::forbidden_changes(&folder, &changes, &criteria, &contract.done_when);
            let forbidden = forbidden.await.map_err(unreadable)?;
            if !forbidden.is_empty() {
                return Err(Error::Invalid(format!(
                    "run `{run}` did not end verified, and has left protected files or existing tests changed. A new \
                     run would take them for the originals:{}\n\
                     For each file or folder that is right as it is, add --accept PATH. Or go on with that run, or take \
                     it back:\n  {}\n  {}",
                    listed(&forbidden.iter().map(|change| &change.path).collect::<Vec<_>>()),
                    self.console.command("resume", &run, ""),
                    self.console.command("undo", &run, "")
                )));
            }
        }
        Ok(())
    }

    /// The runs since the last verified one, the latest first, and the `inherited` one unless it is verified.
    async fn unverified_runs(&self, records: &Harness, inherited: Option<&RunId>) -> Result<Vec<RunId>> {
        let mut runs = Vec::new();
        for summary in look::latest(records, None, Some(MAX_RUNS), false).await? {
            if summary.status == Status::Verified && !self.is_dry(records, &summary.run).await? {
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

    /// What a run changed. Its journal lacks what a killed command did, so for the latest run all that has changed
    /// since such a command began counts.
    async fn changes_of(
        &self,
        records: &Harness,
        run: &RunId,
        journal: &[Record],
        is_latest: bool,
    ) -> Result<Vec<Change>> {
        let folder = self.project.folder()?;
        let unreadable = |why| failed("the workspace", why);
        let mut files = Files::default();
        journal.iter().for_each(|record| files.apply(&record.event));
        let (Some(baseline), Some(mut last)) = (files.baseline, files.last) else { return Ok(Vec::new()) };
        if files.is_cut_short && is_latest {
            last = folder.checkpoint().await.map_err(unreadable)?;
        }
        match folder.changes(&baseline, &last).await {
            Err(why) if why.kind() == ErrorKind::NotFound => {
                Ok(records.changes(run).await?.into_iter().filter(|change| !change.is_folder()).collect())
            }
            changes => changes.map_err(unreadable),
        }
    }
}

impl Inheritance {
    pub fn attach(&self, mut run: Run) -> Run {
        if !self.accepted.is_empty() {
            run = run.note(ACCEPTED, json!(self.accepted));
        }
        self.from.iter().fold(run, |run, (_, work)| run.inherit(work))
    }
}

fn accepted_in(record: &Record) -> Vec<Change> {
    match &record.event {
        Event::Noted { key, value } if key == ACCEPTED => Vec::deserialize(value).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// The two states between which a run's own changes lie.
#[derive(Default)]
struct Files {
    baseline: Option<Checkpoint>,
    last: Option<Checkpoint>,
    /// Whether it then began a call or a check whose changes it never recorded.
    is_cut_short: bool,
}

impl Files {
    fn apply(&mut self, event: &Event) {
        match event {
            Event::Observed(found) | Event::Changed { to: found, .. } => {
                self.baseline.get_or_insert_with(|| found.clone());
                self.last = Some(found.clone());
                self.is_cut_short = false;
            }
            Event::Rebased { baseline, .. } => self.baseline = Some(baseline.clone()),
            Event::CallStarted { risk: Risk::Read, .. } => {}
            Event::CallStarted { .. } | Event::CheckStarted(_) => self.is_cut_short = true,
            _ => {}
        }
    }
}
