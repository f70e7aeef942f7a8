//! `run --inherit`: what a run hands on to the next.

use std::{collections::HashMap, io::ErrorKind, path::PathBuf};

use harness_core::{
    Contract, Criterion, Error, Result, Risk, Run, RunId, Status, WorkState,
    journal::Event,
    json,
    workspace::{Change, Checkpoint, Workspace},
};
use serde::Deserialize;

use crate::{
    App,
    changes::listed,
    console::{failed, tell},
};

const NOTE: &str = "harness-cli/inherited";

pub struct Inheritance {
    from: RunId,
    work: WorkState,
    /// That run's criteria, those of the rule files included, unless it ended verified.
    unproved: Vec<Criterion>,
    files: Files,
    /// What its journal says that it changed.
    own: Vec<Change>,
    /// What the earlier runs of the chain changed. It outlives their snapshots.
    changes: Vec<Change>,
}

/// The two states between which a run's own changes lie.
#[derive(Default)]
struct Files {
    baseline: Option<Checkpoint>,
    /// The last state that it saw, unless it then began a call or a check whose changes it never recorded.
    last: Option<Checkpoint>,
}

impl Files {
    fn apply(&mut self, event: &Event) {
        match event {
            Event::Observed(found) => {
                self.baseline.get_or_insert_with(|| found.clone());
                self.last = Some(found.clone());
            }
            Event::Rebased { baseline, .. } => self.baseline = Some(baseline.clone()),
            Event::Changed { to, .. } => self.last = Some(to.clone()),
            Event::CallStarted { risk: Risk::Read, .. } => {}
            Event::CallStarted { .. } | Event::CheckStarted(_) => self.last = None,
            _ => {}
        }
    }
}

impl App {
    pub async fn inheritance(&self, run: &str) -> Result<Inheritance> {
        let (records, from) = self.reach(run).await?;
        let receipt = records.receipt(&from).await?;
        let work = receipt.work_state().clone();
        if work.is_empty() {
            let why = "a model keeps one only with `work_state: true` in harness.yaml";
            return Err(Error::Invalid(format!("run `{from}` has no work state to inherit; {why}")));
        }
        let journal = records.journal(&from).await?;
        let earlier = journal.iter().find_map(|record| match &record.event {
            Event::Noted { key, value } if key == NOTE => Vec::<Change>::deserialize(value).ok(),
            _ => None,
        });
        let mut files = Files::default();
        journal.iter().for_each(|record| files.apply(&record.event));
        let mut own = Vec::new();
        if self.is_dry(&records, &from).await? {
            tell(format!("warning: run {from} is a dry run that was not applied, so its changes are not here"));
            files = Files::default();
        } else {
            own.extend(records.changes(&from).await?.into_iter().filter(|change| !change.is_folder()));
        }
        let mut unproved = records.start_of(&from).await?.contract.done_when.clone();
        unproved.retain(|_| receipt.status() != Status::Verified);
        Ok(Inheritance { from, work, unproved, files, own, changes: earlier.unwrap_or_default() })
    }

    /// A new run measures from the files as it finds them, so it would vouch for what an earlier one should not have
    /// changed. What a person has changed is theirs, and is no obstacle.
    pub async fn check_inheritance(
        &self,
        inherited: &mut Inheritance,
        contract: &Contract,
        accepted: &[PathBuf],
    ) -> Result<()> {
        let (folder, from) = (self.project.folder()?, &inherited.from);
        let unreadable = |why| failed("the workspace", why);
        let now = folder.checkpoint().await.map_err(unreadable)?;
        let files: HashMap<_, _> = folder.files_at(&now).await.map_err(unreadable)?.into_iter().collect();
        let Files { baseline, last } = &inherited.files;
        let since = match folder.changes(baseline.as_ref().unwrap_or(&now), last.as_ref().unwrap_or(&now)).await {
            Err(why) if why.kind() == ErrorKind::NotFound => {
                tell(format!("warning: the snapshots of run {from} are not here, so only its journal is checked"));
                inherited.own.clone()
            }
            since => since.map_err(unreadable)?,
        };
        let is_accepted =
            |path: &str| accepted.iter().any(|it| folder.root().join(path).starts_with(folder.root().join(it)));
        let mut standing = Change::net(inherited.changes.iter().chain(&since));
        standing.retain(|change| files.get(&change.path) == change.after.as_ref() && !is_accepted(&change.path));
        let forbidden = harness_verify::forbidden_changes(&folder, &standing, &inherited.unproved, &contract.done_when);
        let forbidden = forbidden.await.map_err(unreadable)?;
        inherited.changes = standing;
        if forbidden.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "run `{from}`, or one that it inherited from, changed protected files or existing tests, which a new run \
            would take for the originals:{}\n\
            Put them back, or resume that run. For each file or folder that is right as it is, add --accept PATH.",
            listed(&forbidden.iter().map(|change| &change.path).collect::<Vec<_>>())
        )))
    }
}

impl Inheritance {
    pub fn attach(&self, run: Run) -> Run {
        run.inherit(&self.work).note(NOTE, json!(self.changes))
    }
}
