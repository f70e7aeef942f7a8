//! Dry runs, and any run's changes as a [`Plan`] to review, export and apply.
//!
//! In a dry run the agent works and the checks run in a private copy of the folder.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use harness_core::{Context, Harness, Risk, json, model::Reply, testing::Scripted, tool::Undo, tool_with};
//! use harness_workspace::{Folder, plan::{self, Plan}};
//!
//! # let (dir, model) = (tempfile::tempdir()?, Scripted::new([
//! #     Reply::call("greet", json!({})), Reply::text("Done.")]));
//! # let greet = tool_with("greet", "", |(): (), cx: Context| async move {
//! #     std::fs::write(cx.workspace().unwrap().root().join("hello.txt"), "Hello\n").is_ok()
//! # }).risk(Risk::Reversible).with_spec(|spec| spec.undo(Undo::Workspace));
//! let folder = Folder::open(&dir)?;
//! let harness = plan::dry_run(Harness::builder(model), &folder).tool(greet).build()?;
//! let receipt = harness.run("Say hello in a file").await?;
//! assert!(!folder.root().join("hello.txt").exists());
//!
//! let plan = Plan::of(&harness, receipt.run()).await?;
//! println!("{}", plan.diff(&folder).await?);
//! plan.apply(&folder).await?;
//! assert!(folder.root().join("hello.txt").exists());
//! # Ok(()) }
//! ```

use std::{collections::HashSet, io};

use harness_core::{
    Builder, Decision, Harness, Proposal, Risk, RunId, Status, Value, policy,
    store::Query,
    text::printable,
    tool::{Target, Undo},
    workspace::{Change, Workspace},
};

use crate::Folder;

/// Makes every run of this harness a dry run of `folder`.
pub fn dry_run(builder: Builder, folder: &Folder) -> Builder {
    let folder = folder.clone();
    builder
        .workspace_for(move |run, _: Value| folder.dry_run(run))
        .policy(policy(confine_to_copy))
}

/// Makes `folder` the workspace of a harness that may also be asked to resume, fork or undo dry runs.
///
/// New runs are real. A dry run stays in its copy until its plan is applied, and after that belongs to the real
/// folder, so that `undo` takes the plan back.
pub fn real_run(builder: Builder, folder: &Folder) -> Builder {
    let folder = folder.clone();
    builder
        .workspace_for(move |run, _: Value| folder.for_run(run))
        .policy(policy(confine_to_copy))
}

/// A command is left to the sandbox, or else to the person who has to approve it.
fn confine_to_copy(call: &Proposal) -> Decision {
    let stays_inside = || {
        matches!(
            (call.risk, call.undo()),
            (Risk::Reversible, Undo::Workspace) | (_, Undo::Run)
        ) || call
            .targets()
            .iter()
            .any(|target| matches!(target, Target::Command(_)))
    };
    let is_dry = Folder::of(call.cx.workspace()).is_some_and(|folder| folder.is_dry_run());
    if is_dry && call.risk != Risk::Read && !stays_inside() {
        return Decision::deny(
            "this is a dry run, and the call would have a real effect; say in your answer that it is still to do",
        );
    }
    Decision::Abstain
}

/// What a run's changes to files come to, whatever its status and whether or not it was a dry run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Knows the secrets.
    harness: Harness,
    /// The run whose workspace it is: a fork works where its first run did.
    run: RunId,
    changes: Vec<Change>,
    /// These are not shown, and are applied only where nothing is in their way.
    products: Vec<Change>,
}

/// Why a plan was not applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// These paths have changed since the run found them. Nothing was applied.
    #[error("nothing was applied, because these have changed since the run: {}", listed(.0))]
    Conflicts(Vec<String>),
    /// The plan changes these settings or rule files. Nothing was applied.
    #[error("nothing was applied, because only a person may change these: {}", listed(.0))]
    Protected(Vec<String>),
    /// These paths changed while the plan was being applied, and were left alone. The rest was applied.
    #[error("the plan was applied except to these, which changed meanwhile: {}", listed(.0))]
    Overtaken(Vec<String>),
    /// A file could not be read or written. It is safe to apply the plan again.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Plan {
    /// Reads a run's changes from its journal.
    pub async fn of(harness: &Harness, run: impl Into<RunId>) -> harness_core::Result<Self> {
        let run = run.into();
        let mut changes = harness.changes(&run).await?;
        let products = harness.products(&run).await?;
        let built: HashSet<_> = products.iter().map(|change| &change.path).collect();
        changes.retain(|change| !built.contains(&change.path));
        let run = harness.start_of(&run).await?.run.clone();
        Ok(Self {
            harness: harness.clone(),
            run,
            changes,
            products,
        })
    }

    /// The files that it adds, changes and removes, in order of path. [Build products](Harness::products) are left out.
    pub fn files(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| !change.is_folder())
    }

    /// The plan as a [diff to read](Folder::diff), with secrets masked.
    pub async fn diff(&self, folder: &Folder) -> io::Result<String> {
        self.harness
            .mask_in(folder, &folder.diff(&self.changes).await?)
            .await
    }

    /// The plan as a [patch for `git apply`](Folder::patch).
    ///
    /// One that would hold a secret is an error, since masked it would not make the same change.
    pub async fn patch(&self, folder: &Folder) -> io::Result<Vec<u8>> {
        let holds_secret = async |patch: &[u8]| {
            let text = String::from_utf8_lossy(patch);
            io::Result::Ok(self.harness.mask_in(folder, &text).await? != text)
        };
        let patch = folder.patch(&self.changes).await?;
        if !holds_secret(&patch).await? {
            return Ok(patch);
        }
        let mut paths = Vec::new();
        for change in self.files() {
            let patch = folder.patch(std::slice::from_ref(change)).await?;
            paths.extend(holds_secret(&patch).await?.then(|| change.path.clone()));
        }
        let paths = self.harness.mask_in(folder, &listed(&paths)).await?;
        Err(io::Error::other(format!(
            "it would hold a secret from {paths}; apply the run, or take the files themselves"
        )))
    }

    /// Finds out whether [`apply`](Self::apply) would refuse, and changes nothing.
    pub async fn check(&self, folder: &Folder) -> Result<(), ApplyError> {
        let paths = self.files().map(|change| change.path.clone());
        require_none(
            paths.filter(|path| folder.protects(path)).collect(),
            ApplyError::Protected,
        )?;
        require_none(
            folder.conflicts(&self.changes).await?,
            ApplyError::Conflicts,
        )
    }

    /// Makes the changes in the real folder, unless any of their files has changed since the run found it.
    ///
    /// Files that are already as planned are passed over, so it can be repeated after a crash.
    /// A dry run's copy is then removed, unless a run of the harness is in progress.
    pub async fn apply(&self, folder: &Folder) -> Result<(), ApplyError> {
        self.check(folder).await?;
        require_none(
            self.write(&self.changes, folder).await?,
            ApplyError::Overtaken,
        )
    }

    /// Makes the changes that [`apply`](Self::apply) has nothing against, and returns the others, for
    /// [`Folder::export`]. The run's checks have not seen the result.
    pub async fn apply_partly(&self, folder: &Folder) -> io::Result<Vec<Change>> {
        let open: Vec<_> = self
            .changes
            .iter()
            .filter(|change| !folder.protects(&change.path))
            .cloned()
            .collect();
        let left: HashSet<_> = self.write(&open, folder).await?.into_iter().collect();
        Ok(self
            .files()
            .filter(|change| left.contains(&change.path) || folder.protects(&change.path))
            .cloned()
            .collect())
    }

    async fn write(&self, changes: &[Change], folder: &Folder) -> io::Result<Vec<String>> {
        let run = self.run.clone();
        folder
            .blocking(move |folder| folder.mark_applied(&run))
            .await?;
        let left = folder.apply(changes).await?;
        let products = self.products.iter().filter(|it| !folder.protects(&it.path));
        folder.apply(&products.cloned().collect::<Vec<_>>()).await?;
        // The run, or a fork of it, may still be at work in the copy. What is not removed here is left to `prune`.
        if self
            .harness
            .runs(Query::default().status(Status::Running))
            .await
            .is_ok_and(|runs| runs.is_empty())
        {
            let run = self.run.clone();
            let _ = folder
                .blocking(move |folder| folder.remove_copy_of(&run))
                .await;
        }
        Ok(left)
    }

    /// Takes the changes back, and returns the paths left alone because someone has changed them since.
    ///
    /// Unlike `Harness::undo` it journals nothing, and includes what changed while the run was interrupted.
    pub async fn revert(&self, folder: &Folder) -> io::Result<Vec<String>> {
        folder
            .restore(&[&self.changes[..], &self.products].concat())
            .await
    }
}

fn require_none(
    paths: Vec<String>,
    error: fn(Vec<String>) -> ApplyError,
) -> Result<(), ApplyError> {
    if paths.is_empty() {
        Ok(())
    } else {
        Err(error(paths))
    }
}

fn listed(paths: &[String]) -> String {
    printable(&paths.join(", ")).replace('\n', "\\n")
}
