//! `run --inherit`: what a run hands on to the next.

use std::collections::HashMap;

use harness_core::{
    Contract, Criterion, Error, Result, Run, RunId, WorkState,
    journal::Event,
    json,
    workspace::{Change, Workspace},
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
    /// What that run changed, and the runs that it inherited from.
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
        let earlier = records.journal(&from).await?.into_iter().find_map(|record| match record.event {
            Event::Noted { key, value } if key == NOTE => Vec::<Change>::deserialize(value).ok(),
            _ => None,
        });
        let mut changes = earlier.unwrap_or_default();
        if self.is_dry(&records, &from).await? {
            tell(format!("warning: run {from} is a dry run that was not applied, so its changes are not here"));
        } else {
            changes.extend(records.changes(&from).await?.into_iter().filter(|change| !change.is_folder()));
        }
        let criteria = records.start_of(&from).await?.contract.done_when.clone();
        Ok(Inheritance { from, work, criteria, changes: Change::net(&changes) })
    }

    /// A new run measures from the files as it finds them, so it would vouch for a protected one that is changed already.
    pub async fn check_inheritance(&self, inherited: &Inheritance, contract: &Contract) -> Result<()> {
        let folder = self.project.folder()?;
        let files = async { folder.files_at(&folder.checkpoint().await?).await };
        let files: HashMap<_, _> = files.await.map_err(|why| failed("the workspace", why))?.into_iter().collect();
        let mut standing = inherited.changes.clone();
        standing.retain(|change| files.get(&change.path) != change.before.as_ref());
        // The earlier run's criteria include those of the rule files.
        let criteria = [&contract.done_when[..], &inherited.criteria].concat();
        let forbidden = harness_verify::forbidden_changes(&criteria, files.into_keys().collect(), &standing);
        if forbidden.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the work of run `{}` changed protected files, which a new run would take for the originals:{}\n\
            Put them back, or resume that run. To accept them as they are, leave out --inherit.",
            inherited.from,
            listed(&forbidden.iter().map(|change| &change.path).collect::<Vec<_>>())
        )))
    }
}

impl Inheritance {
    pub fn attach(&self, run: Run) -> Run {
        run.inherit(&self.work).note(NOTE, json!(self.changes))
    }
}
