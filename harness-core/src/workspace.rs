//! The files that a run works on: the [`Workspace`] trait.

use std::{any::Any, collections::BTreeMap, io, path::Path, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::CallId;

/// A tree of files whose states can be named, compared and restored.
///
/// The harness takes a checkpoint before and after every check and every call that is not a read. The
/// differences are the receipt's "changed" and what undo takes back, and they make evidence stale.
///
/// There are two ways to write your own. A wrapper names the workspace that it wraps in [`inner`](Self::inner), and
/// every provided method then forwards to that one. A workspace with checkpoints of its own implements
/// [`saved`](Self::saved) as well as the required methods, and leaves the directory `.harness` out of its checkpoints.
/// The built-in tools and verifiers work with both.
#[async_trait]
pub trait Workspace: Any + Send + Sync {
    /// The directory where tools and checks work.
    fn root(&self) -> &Path;

    /// Saves the present state, durably, and returns its fingerprint. Equal states have equal fingerprints.
    async fn checkpoint(&self) -> io::Result<Checkpoint>;

    /// How two saved states differ, by path.
    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>>;

    /// Takes `changes` back, last first.
    ///
    /// A path that is already as it was is skipped. One that is neither as it was nor as the change left
    /// it holds someone else's work: it is left alone and returned.
    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>>;

    /// Like [`checkpoint`](Self::checkpoint), but it may trust the system to have announced every change.
    ///
    /// The harness takes these around file tools and commands, and never around a check or an undo. The default is a
    /// full checkpoint, also in a wrapper.
    async fn quick_checkpoint(&self) -> io::Result<Checkpoint> {
        self.checkpoint().await
    }

    /// The workspace that this one wraps. The wrapper must pass on that one's root, checkpoints and versions unchanged.
    fn inner(&self) -> Option<&dyn Workspace> {
        None
    }

    /// The bytes of a version that a [`Change`] names. Diffs need this, and so do checks that look at the baseline.
    async fn saved(&self, version: &str) -> io::Result<Vec<u8>> {
        let why =
            "the workspace cannot read earlier versions of its files; implement `Workspace::saved`";
        self.inner()
            .ok_or_else(|| io::Error::new(io::ErrorKind::Unsupported, why))?
            .saved(version)
            .await
    }

    /// What the model is told about the workspace as a turn begins, in a few lines such as `Directory: /srv/shop`.
    ///
    /// Name only files that pass `may_read`, which asks the run's policies about a path relative to the root.
    async fn describe(&self, may_read: &(dyn for<'p> Fn(&'p str) -> bool + Sync)) -> String {
        match self.inner() {
            Some(inner) => inner.describe(may_read).await,
            None => format!("Directory: {}", self.root().display()),
        }
    }

    /// Names this workspace in the journal.
    fn id(&self) -> String {
        self.inner()
            .map_or_else(|| self.root().display().to_string(), Workspace::id)
    }

    /// Whether this can be the workspace that a run knew as `id`. A run is not resumed against any other.
    ///
    /// A workspace that keeps [marks](Self::mark) can accept a name that it had before it was moved.
    fn is(&self, id: &str) -> bool {
        self.id() == id || self.inner().is_some_and(|inner| inner.is(id))
    }

    /// Leaves a durable mark beside the files as a run starts on them. The mark is new for each run, and is made of
    /// letters and digits.
    ///
    /// Two machines can each have a directory of the same name. A workspace that is not the same from everywhere
    /// implements this and [`has_mark`](Self::has_mark), or names the machine in its [`id`](Self::id).
    async fn mark(&self, mark: &str) -> io::Result<()> {
        let Some(inner) = self.inner() else {
            return Ok(());
        };
        inner.mark(mark).await
    }

    /// Whether these are the files that were given `mark`. A run does not continue against others.
    fn has_mark(&self, mark: &str) -> io::Result<bool> {
        self.inner().map_or(Ok(true), |inner| inner.has_mark(mark))
    }

    /// The directories that were added, removed or given other permissions, each with a `/` at the end of its path.
    /// They are passed to [`restore`](Self::restore) along with the other changes, and are never reported.
    async fn folder_changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        let Some(inner) = self.inner() else {
            return Ok(Vec::new());
        };
        inner.folder_changes(from, to).await
    }

    /// What happened to files and directories during one call or check, and who did it, as far as the workspace can tell.
    ///
    /// A path may come more than once, oldest change first. By default every author is [unknown](Author::Unknown).
    async fn authors(
        &self,
        interval: &Interval,
        from: &Checkpoint,
        to: &Checkpoint,
    ) -> io::Result<Vec<(Change, Author)>> {
        if let Some(inner) = self.inner() {
            return inner.authors(interval, from, to).await;
        }
        if from == to {
            return Ok(Vec::new());
        }
        let changes = self
            .changes(from, to)
            .await?
            .into_iter()
            .chain(self.folder_changes(from, to).await?);
        Ok(changes.map(|change| (change, Author::Unknown)).collect())
    }

    /// Saves the state that is `baseline` with someone else's `changes` added, and returns its fingerprint.
    /// Checks measure the run's work from there, so they neither blame nor credit it for those changes.
    ///
    /// Where the run changed a file first, the result has the other's edit and not the run's. The default keeps the
    /// baseline, which then moves only while the run has changed nothing.
    async fn rebase(&self, baseline: &Checkpoint, changes: &[Change]) -> io::Result<Checkpoint> {
        let Some(inner) = self.inner() else {
            return Ok(baseline.clone());
        };
        inner.rebase(baseline, changes).await
    }

    /// Whether the project declares this file a by-product, as `.gitignore` does with logs and coverage reports.
    /// A change to such a file during a check leaves the check's evidence fresh.
    async fn is_ignored(&self, path: &str) -> bool {
        let Some(inner) = self.inner() else {
            return false;
        };
        inner.is_ignored(path).await
    }

    /// Those of `paths` that are [ignored](Self::is_ignored). The ones that a run's commands created are its build
    /// products, which the receipt and the patch leave out.
    async fn ignored(&self, paths: Vec<String>) -> Vec<String> {
        let mut ignored = Vec::new();
        for path in paths {
            if self.is_ignored(&path).await {
                ignored.push(path);
            }
        }
        ignored
    }

    /// Records what a call or check changed where checkpoints do not look, as in build directories, and returns the
    /// record's name if it changed anything. After a crash it may be asked again.
    async fn uncounted_changes(&self, interval: &Interval) -> io::Result<Option<String>> {
        let Some(inner) = self.inner() else {
            return Ok(None);
        };
        inner.uncounted_changes(interval).await
    }

    /// Takes back these [records](Self::uncounted_changes), which are oldest first, or makes them again.
    /// It must be safe to repeat.
    async fn restore_uncounted(
        &self,
        records: &[String],
        direction: Direction,
    ) -> io::Result<Restored> {
        let Some(inner) = self.inner() else {
            return Ok(Restored::default());
        };
        inner.restore_uncounted(records, direction).await
    }

    /// Those of `paths` that an undo must leave because a process has them open, such as a database and its log.
    async fn in_use(&self, paths: Vec<String>) -> io::Result<Vec<String>> {
        let Some(inner) = self.inner() else {
            return Ok(Vec::new());
        };
        inner.in_use(paths).await
    }

    /// Those of `paths`, which have just been restored, that have lost a hard link which they once had.
    async fn split_links(&self, paths: Vec<String>) -> io::Result<Vec<String>> {
        let Some(inner) = self.inner() else {
            return Ok(Vec::new());
        };
        inner.split_links(paths).await
    }

    /// The secret values that the workspace holds, for the run to mask. It is asked when a run starts or resumes, and
    /// before and after every call and check, so it should read only what has changed.
    ///
    /// Add new values at the end of the list: a password's placeholder is made from its position, not from its value.
    async fn secrets(&self) -> io::Result<Vec<String>> {
        let Some(inner) = self.inner() else {
            return Ok(Vec::new());
        };
        inner.secrets().await
    }

    /// Those of these versions that [`restore`](Self::restore) could not bring back, as for a file that was unreadable.
    async fn unsaved(&self, versions: Vec<String>) -> io::Result<Vec<String>> {
        let Some(inner) = self.inner() else {
            return Ok(Vec::new());
        };
        inner.unsaved(versions).await
    }
}

/// Which way a record of changes is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The changes are taken back.
    Undo,
    /// They are made again.
    Redo,
}

/// What [`Workspace::restore_uncounted`] did. A directory's path, with a `/` at its end, may stand for many files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The files that were put back. Those that were only removed are not listed.
    pub restored: Vec<String>,
    /// The files that were not, since someone else has changed them.
    pub left: Vec<String>,
    /// The files that were left because a process has them open.
    pub in_use: Vec<String>,
    /// The files whose earlier version was not kept.
    pub lost: Vec<String>,
}

/// The fingerprint of a saved state of a workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Checkpoint(pub Arc<str>);

/// Names the time from the start of a call or check to the checkpoint after it. It is the same after a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interval {
    /// The run's nonce, which no other run has.
    pub nonce: Arc<str>,
    /// Different for each interval of the run.
    pub number: u64,
}

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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

/// What a run has made of one file, from [`Context::file_history`](crate::Context::file_history).
///
/// The run's own changes are those of its checks, and of calls that [declare](crate::Context::intend) their changes or
/// are [undone by the workspace](crate::tool::Undo::Workspace). A sub-agent's and an undo's count as someone else's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileHistory {
    /// The version that the run found or that someone else last left, and then each that the run made from it. `None`
    /// stands for no file. The list is empty if the run has made none.
    pub versions: Vec<Option<String>>,
    /// Whether someone else has changed the file since the model began.
    pub changed_by_others: bool,
    /// The results of this call and of earlier ones may show the file as it was before that change.
    pub current_after: CallId,
}

impl FileHistory {
    /// Whether the run created the file, or removed it and made it anew. Removing it then destroys nobody's work.
    pub fn is_made_by_run(&self) -> bool {
        let earlier = self.versions.split_last().map(|(_, earlier)| earlier);
        earlier.is_some_and(|earlier| earlier.contains(&None))
    }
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

    /// The change that takes this one back.
    pub fn reversed(&self) -> Self {
        Self {
            path: self.path.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
        }
    }

    /// What a series of changes comes to, by path. A path that ends as it began is left out.
    pub fn net<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<Change> {
        let mut net = BTreeMap::<&str, Change>::new();
        for change in changes {
            net.entry(&change.path)
                .or_insert_with(|| change.clone())
                .after
                .clone_from(&change.after);
        }
        net.into_values()
            .filter(|change| change.before != change.after)
            .collect()
    }
}
