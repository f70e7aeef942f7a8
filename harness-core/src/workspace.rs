//! The files that a run works on: the [`Workspace`] trait.

use std::{any::Any, collections::BTreeMap, io, path::Path, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

/// A tree of files whose states can be named, compared and put back.
///
/// The harness takes a checkpoint before and after every check and every call that is not a read. The
/// differences are the receipt's "changed" and what undo takes back, and they make evidence stale.
#[async_trait]
pub trait Workspace: Any + Send + Sync {
    /// The folder where tools and checks work.
    fn root(&self) -> &Path;

    /// Names this workspace in the journal.
    fn id(&self) -> String {
        self.root().display().to_string()
    }

    /// Whether this can be the workspace that a run knew as `id`. A run is not resumed against any other.
    ///
    /// A workspace that keeps [marks](Self::mark) can accept a name that it had before it was moved.
    fn is(&self, id: &str) -> bool {
        self.id() == id
    }

    /// Leaves a durable mark beside the files as a run starts on them. The mark is new for each run, and is made of
    /// letters and digits.
    ///
    /// Two machines can each have a folder of the same name. A workspace that is not the same from everywhere
    /// implements this and [`has_mark`](Self::has_mark), or names the machine in its [`id`](Self::id).
    async fn mark(&self, _mark: &str) -> io::Result<()> {
        Ok(())
    }

    /// Whether these are the files that were given `mark`. A run does not go on against others.
    fn has_mark(&self, _mark: &str) -> io::Result<bool> {
        Ok(true)
    }

    /// Saves the present state, durably, and returns its fingerprint. Equal states have equal fingerprints.
    async fn checkpoint(&self) -> io::Result<Checkpoint>;

    /// How two saved states differ, by path.
    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>>;

    /// The folders that came, went or changed their permissions, each with a `/` at the end of its path.
    /// They are passed to [`restore`](Self::restore) along with the other changes, and are never reported.
    #[doc(hidden)]
    async fn folder_changes(&self, _from: &Checkpoint, _to: &Checkpoint) -> io::Result<Vec<Change>> {
        Ok(Vec::new())
    }

    /// What happened between two states, folders included, and who did it, as far as the workspace can tell.
    ///
    /// A path may come more than once, oldest change first. By default it is the two lists above, by nobody known.
    #[doc(hidden)]
    async fn authors(&self, _: &Stretch, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<(Change, Author)>> {
        if from == to {
            return Ok(Vec::new());
        }
        let changes = self.changes(from, to).await?.into_iter().chain(self.folder_changes(from, to).await?);
        Ok(changes.map(|change| (change, Author::Unknown)).collect())
    }

    /// Saves the state that is `baseline` with someone else's `changes` added, and returns its fingerprint.
    /// Checks measure the run's work from there, so they neither blame nor credit it for those changes.
    ///
    /// Where the run changed a file first, the result has the other's edit and not the run's. The default keeps the
    /// baseline, which then moves only while the run has changed nothing.
    async fn rebase(&self, baseline: &Checkpoint, _changes: &[Change]) -> io::Result<Checkpoint> {
        Ok(baseline.clone())
    }

    /// Whether the project declares this file a by-product, as `.gitignore` does with logs and coverage reports.
    /// A change to such a file during a check leaves the check's evidence fresh.
    async fn is_ignored(&self, _path: &str) -> bool {
        false
    }

    /// The secret values that the workspace holds, for the run to mask. It is asked when a run starts or goes on, and
    /// around every call and check, so it should read only what has changed.
    ///
    /// Add new values at the end of the list: a password's placeholder is made from its position, not from its value.
    async fn secrets(&self) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Those of these versions that [`restore`](Self::restore) could not bring back, as for a file that was unreadable.
    async fn unsaved(&self, _versions: Vec<String>) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Takes `changes` back, last first.
    ///
    /// A path that is already as it was is passed over. One that is neither as it was nor as the change left
    /// it holds someone else's work: it is left alone and returned.
    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>>;
}

/// The fingerprint of a saved state of a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Checkpoint(pub Arc<str>);

/// Names the time from the start of a call or check to the checkpoint after it. It is the same after a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Stretch {
    /// The run's nonce, which no other run has.
    pub nonce: Arc<str>,
    /// Different for each stretch of the run.
    pub number: u64,
}

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[doc(hidden)]
pub enum Author {
    /// The run did. It is undone even if it was found after a crash.
    Run,
    /// Someone else did, so undo leaves it.
    Other,
    /// Both changed the file.
    Both(Overlap),
    /// A command of the run could have. It counts as the run's, unless it was found after a crash.
    Presumed,
    /// The workspace does not know. It is presumed to be the run's, unless the call or check has ruled that out.
    Unknown,
}

/// In which order the run and someone else changed one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// The change starts from the other's version, so undo brings that back.
    RunLast,
    /// The change ends in the other's version, so undo leaves it.
    OtherLast,
    /// The file changed while a check ran, and either of them may have done it, so undo leaves it.
    Unknown,
}

/// One path's difference between two states.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the root, with `/` between its parts.
    pub path: String,
    /// The workspace's own name for the old version; `None` if the path was added.
    pub before: Option<String>,
    /// The workspace's own name for the new version; `None` if the path was removed.
    pub after: Option<String>,
}

impl Change {
    /// Whether this is a change to a folder, whose path ends in `/`.
    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/')
    }

    /// What a series of changes comes to, by path. A path that ends as it began is left out.
    pub fn net<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Change> {
        let mut net = BTreeMap::<&str, Change>::new();
        for change in changes {
            net.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
        }
        net.into_values().filter(|change| change.before != change.after).collect()
    }
}
