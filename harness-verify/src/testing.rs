//! Verifiers in your own tests, on the real engine and with no model.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! use harness_verify::{Changed, Outcome, testing::Trial};
//!
//! let trial = Trial::with_files([("a.txt", "old")], Changed, ("changed", "a.txt")).await;
//! trial.verdict().await.assert(Outcome::Fail);
//! trial.write("a.txt", "new");
//! trial.verdict().await.assert(Outcome::Pass);
//! # }
//! ```

use std::{path::Path, sync::Arc};

pub use harness_core::testing::verify;
use harness_core::{
    Contract, Criterion, Limits, Verdict, Verifier,
    testing::{Kit, builder},
};
use harness_tools::{Folder, folder::FolderSettings};
use tempfile::TempDir;

/// Runs `verifier` once on a folder as it is.
///
/// # Panics
/// If the folder cannot be opened, or the verifier does not take the criterion's arguments.
pub async fn verify_in(
    folder: impl AsRef<Path>,
    verifier: impl Verifier,
    criterion: impl Into<Criterion>,
) -> Verdict {
    let verifier = Arc::new(verifier);
    let trial = Trial::open(folder.as_ref(), verifier.clone(), criterion.into(), false).await;
    match verifier
        .prepare(&trial.criterion, trial.kit.context().workspace())
        .await
    {
        Ok(()) => trial.verdict().await,
        Err(problem) => Verdict::inconclusive(problem),
    }
}

/// A run that has had its opening check, in which the test does the work.
///
/// ```
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// use harness_verify::{Changed, Outcome, testing::Trial};
///
/// # let project = tempfile::tempdir()?;
/// # std::fs::write(project.path().join("schema.sql"), "")?;
/// let trial = Trial::start(&project, Changed, ("unchanged", "schema.sql")).await;
/// trial.verdict().await.assert(Outcome::Pass);
/// trial.write("schema.sql", "DROP TABLE orders");
/// trial.verdict().await.assert(Outcome::Fail);
/// # Ok(()) }
/// ```
///
/// # Panics
/// Its methods do if a file cannot be written, or if the verifier does not take the criterion's arguments.
#[derive(derive_more::Debug)]
#[debug("Trial({:?}, {criterion:?})", folder.root())]
pub struct Trial {
    kit: Kit,
    folder: Folder,
    criterion: Criterion,
    _temporary: Vec<TempDir>,
}

#[track_caller]
fn must<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

impl Trial {
    /// Starts in an existing folder. Its saved states are kept elsewhere.
    pub async fn start(
        folder: impl AsRef<Path>,
        verifier: impl Verifier,
        criterion: impl Into<Criterion>,
    ) -> Self {
        Self::open(folder.as_ref(), verifier, criterion.into(), true).await
    }

    /// Starts in a temporary folder that holds these paths with this content.
    pub async fn with_files<P: AsRef<Path>, C: AsRef<[u8]>>(
        files: impl IntoIterator<Item = (P, C)>,
        verifier: impl Verifier,
        criterion: impl Into<Criterion>,
    ) -> Self {
        let folder = must(tempfile::tempdir());
        files
            .into_iter()
            .for_each(|(path, content)| write(&folder.path().join(path), content.as_ref()));
        let mut trial = Self::start(&folder, verifier, criterion).await;
        trial._temporary.push(folder);
        trial
    }

    async fn open(
        root: &Path,
        verifier: impl Verifier,
        criterion: Criterion,
        opening_check: bool,
    ) -> Self {
        let snapshots = must(tempfile::tempdir());
        let mut settings = FolderSettings::default();
        settings.snapshots = Some(snapshots.path().join("snapshots"));
        let folder = must(settings.open(root));
        let harness = must(
            builder()
                .workspace(folder.clone())
                .verifier(criterion.kind(), verifier)
                .build(),
        );
        let mut contract = Contract::new("Test");
        contract
            .done_when
            .extend(opening_check.then(|| criterion.clone()));
        let kit = Kit::of(harness.run(contract).limits(Limits::none())).await;
        Self {
            kit,
            folder,
            criterion,
            _temporary: vec![snapshots],
        }
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        self.folder.root()
    }

    /// Writes a file and the folders above it, as the work would. No policy stands in its way.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        write(&self.root().join(path), content.as_ref());
    }

    /// The verdict on the folder as it is now.
    pub async fn verdict(&self) -> Verdict {
        self.kit.verify(self.criterion.clone()).await
    }
}

#[track_caller]
fn write(path: &Path, content: &[u8]) {
    must(
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(path, content)),
    );
}
