//! The `setup:` commands. They have the network, and run the project's install scripts, so they never run a model's
//! changes unless a person has said that they may.

use std::{collections::HashMap, fs, time::UNIX_EPOCH};

use harness_core::{Error, Result, RunId, Status, store::Query, workspace::Workspace};
use harness_tools::Folder;

use crate::Project;

/// The file that holds the time of the last [`Project::trust_changes`], in milliseconds.
const TRUSTED_AT: &str = ".harness/setup-trusted";

impl Project {
    /// Runs the `setup` commands: in the workspace, or in the copy that the dry run with this id is to have.
    ///
    /// It does nothing unless [`may_set_up`](Self::may_set_up) is true.
    pub async fn set_up(&self, dry_run: Option<&RunId>) -> Result<()> {
        /// Removes the dry run's copy if the setup fails or is cancelled.
        struct Cleanup<'a>(Folder, Option<&'a RunId>);
        impl Drop for Cleanup<'_> {
            fn drop(&mut self) {
                let _ = self.1.map(|run| self.0.discard_dry_run(run));
            }
        }

        let mut cleanup = Cleanup(self.folder()?, dry_run);
        let workspace = dry_run.map_or_else(|| Ok(cleanup.0.clone()), |run| cleanup.0.dry_run(run));
        self.set_up_in(&workspace.map_err(environment)?).await?;
        cleanup.1 = None;
        Ok(())
    }

    /// Like [`set_up`](Self::set_up), for a workspace that is open already.
    pub async fn set_up_in(&self, workspace: &Folder) -> Result<()> {
        if !self.may_set_up().await? {
            return Ok(());
        }
        if workspace.is_dry_run() {
            // The first checkpoint makes the copy.
            workspace.checkpoint().await.map_err(environment)?;
        }
        let Err(why) = self.shell().set_up(workspace.root()).await else {
            return Ok(());
        };
        Err(Error::Environment(
            self.records()?
                .mask_in(workspace, &why.to_string())
                .await
                .map_err(environment)?,
        ))
    }

    /// Whether there are `setup` commands, and no file holds a stored run's changes that a person has not
    /// [trusted](Self::trust_changes). If one does, this leaves a [warning](Self::take_warnings).
    ///
    /// An install script can load any file, so every changed file counts until it is as the run found it.
    pub async fn may_set_up(&self) -> Result<bool> {
        if self.settings.setup.run.is_empty() {
            return Ok(false);
        }
        let Some(run) = self.run_with_untrusted_changes().await? else {
            return Ok(true);
        };
        self.warn(format!(
            "`setup` is skipped, because it could run code that run `{run}` has changed. \
             If dependencies need installing, review the changes, then run `harness setup --trust`"
        ));
        Ok(false)
    }

    /// Lets `setup` run on the changes of all runs so far. Call it only when a person says so.
    pub fn trust_changes(&self) -> Result<()> {
        self.create_state_dir()?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        fs::write(self.root().join(TRUSTED_AT), now.to_string()).map_err(environment)
    }

    /// A run whose changes keep `setup` from running, if there is one.
    pub async fn run_with_untrusted_changes(&self) -> Result<Option<RunId>> {
        let trusted_at = fs::read_to_string(self.root().join(TRUSTED_AT))
            .unwrap_or_default()
            .parse()
            .unwrap_or(0);
        let records = self.records()?;
        let folder = self.folder()?;
        let files = async { folder.files_at(&folder.checkpoint().await?).await };
        let files: HashMap<_, _> = files.await.map_err(environment)?.into_iter().collect();
        for run in records
            .runs(Query::default())
            .await?
            .into_iter()
            .filter(|run| run.updated >= trusted_at)
        {
            let start = records.start_of(&run.run).await?;
            // A shared database also lists the runs of other machines.
            let is_elsewhere =
                start.marked && !folder.has_mark(&start.nonce).map_err(environment)?;
            if is_elsewhere
                || start.parent.is_some()
                || folder
                    .for_run(&start.run)
                    .map_err(environment)?
                    .is_dry_run()
            {
                continue;
            }
            let changes = records.changes(&run.run).await?;
            let mut changed_files = changes.iter().filter(|change| !change.is_folder());
            // The journal of a run that is at work, or was killed, does not list all that it has changed.
            if run.status == Status::Running
                || changed_files.any(|it| files.get(&it.path) != it.before.as_ref())
            {
                return Ok(Some(run.run));
            }
        }
        Ok(None)
    }
}

fn environment(error: std::io::Error) -> Error {
    Error::Environment(error.to_string())
}
