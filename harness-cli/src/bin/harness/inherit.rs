//! `run --inherit`: what a run hands on to the next.

use std::{collections::HashMap, io::ErrorKind, path::PathBuf};

use harness_core::{
    Contract, Criterion, Error, Result, Run, RunId, WorkState,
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
    criteria: Vec<Criterion>,
    /// The files as that run first found them.
    baseline: Option<Checkpoint>,
    /// What its journal says that it changed.
    own: Vec<Change>,
    /// What had changed before it, since the first run of the chain began. It outlives that run's snapshots.
    changes: Vec<Change>,
}

impl App {
    pub async fn inheritance(&self, run: &str) -> Result<Inheritance> {
        let (records, from) = self.reach(run).await?;
        let work = records.receipt(&from).await?.work_state().clone();
        if work.is_empty() {
            let why = "a model keeps one only with `work_state: true` in harness.yaml";
            return Err(Error::Invalid(format!("run `{from}` has no work state to inherit; {why}")));
        }
        let journal = records.journal(&from).await?;
        let earlier = journal.iter().find_map(|record| match &record.event {
            Event::Noted { key, value } if key == NOTE => Vec::<Change>::deserialize(value).ok(),
            _ => None,
        });
        let baseline = journal.into_iter().find_map(|record| match record.event {
            Event::Observed(found) => Some(found),
            _ => None,
        });
        let mut own = Vec::new();
        if self.is_dry(&records, &from).await? {
            tell(format!("warning: run {from} is a dry run that was not applied, so its changes are not here"));
        } else {
            own.extend(records.changes(&from).await?.into_iter().filter(|change| !change.is_folder()));
        }
        let criteria = records.start_of(&from).await?.contract.done_when.clone();
        Ok(Inheritance { from, work, criteria, baseline, own, changes: earlier.unwrap_or_default() })
    }

    /// A new run measures from the files as it finds them, so it would vouch for a protected one that is changed already.
    ///
    /// A journal lacks what a killed command or another run did, so every change since the baseline counts.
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
        let since = match folder.changes(inherited.baseline.as_ref().unwrap_or(&now), &now).await {
            Err(why) if why.kind() == ErrorKind::NotFound => {
                tell(format!("warning: the snapshots of run {from} are not here, so only its own changes are checked"));
                inherited.own.clone()
            }
            since => since.map_err(unreadable)?,
        };
        let is_accepted =
            |path: &str| accepted.iter().any(|it| folder.root().join(path).starts_with(folder.root().join(it)));
        let mut standing = Change::net(inherited.changes.iter().chain(&since));
        standing.retain(|change| files.get(&change.path) != change.before.as_ref() && !is_accepted(&change.path));
        // The earlier run's criteria include those of the rule files.
        let criteria = [&contract.done_when[..], &inherited.criteria].concat();
        let forbidden = harness_verify::forbidden_changes(&criteria, files.into_keys().collect(), &standing);
        inherited.changes = standing;
        if forbidden.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "since the work of run `{from}` began, it or someone else has changed protected files, which a new run \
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
