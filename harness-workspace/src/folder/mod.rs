//! A folder on disk as a run's workspace: [`Folder`].

mod apply;
mod attributes;
pub mod authors;
mod build_output;
mod copy;
mod describe;
mod diff;
mod directories;
mod disk;
mod dry_run;
mod ignored;
mod in_use;
mod learn;
mod links;
mod marks;
mod merge;
mod mirror;
mod monitor;
mod paths;
mod prune;
mod rebase;
mod scan;
mod settings;
mod stamp;
mod store;
mod tree;
mod uncounted;
mod warm;
mod write_lock;

use std::{
    collections::HashSet,
    fmt, io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use harness_core::{
    async_trait,
    workspace::{Author, Change, Checkpoint, Direction, Interval, Restored, Workspace},
};
use parking_lot::Mutex;

pub use {
    apply::{checksum, checksum_in},
    build_output::holds_dependencies,
    disk::{create_private_dir, directory_of, write_durably},
    monitor::{Cursor, Notices},
    settings::FolderSettings,
    tree::with_mode,
};

use crate::{is_credential, is_private, parents};

/// Ends the id of a dry run's workspace.
const DRY_RUN: &str = " (dry run)";

/// A folder whose states are saved, so that changes to it can be listed and taken back. Cheap to clone.
///
/// It needs no git. Saved states live in `.harness/snapshots/`, which only its owner can read. Any number of
/// runs and processes may share one folder.
///
/// ```
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// use harness_core::workspace::Workspace;
/// use harness_workspace::Folder;
///
/// # let dir = tempfile::tempdir()?;
/// let folder = Folder::open(&dir)?;
/// let before = folder.checkpoint().await?;
/// std::fs::write(folder.root().join("notes.txt"), "hello\n")?;
///
/// let changes = folder.changes(&before, &folder.checkpoint().await?).await?;
/// assert!(folder.diff(&changes).await?.contains("+hello"));
/// folder.restore(&changes).await?;
/// assert_eq!(folder.checkpoint().await?, before);
/// # Ok(()) }
/// ```
///
/// # Crashes
///
/// A file tool journals each write before making it. After a crash the write is not repeated, nobody is asked, and it
/// can be undone. What others change during the call is not put down to the run. Your own tools get the same through
/// `Folder::stage`, `Context::intend` and `Folder::apply`.
///
/// # Edits while a command runs
///
/// The sandbox logs each path before a command changes it, whether the model, a check or a hook started the command.
/// Any other change is someone else's. The log outlives the harness, so a command that a crash cut short is undone like
/// any other.
///
/// A change during a check makes the evidence stale unless the check is known to have made it, and the check runs
/// again. A file that git ignores and does not track, such as a log, is exempt.
///
/// A program can disguise a write as someone else's, so the path rules apply to every change. If they would keep the
/// command from what seems to be a person's edit, the edit stays and the run waits for a person to say whether to keep
/// it. Existing files that the rules close are read-only to the command, so nobody is asked about those. A hook cannot
/// wait: it takes such an edit back, with a copy in `.harness/refused/`. A check leaves it.
///
/// In these cases a person's edit is taken for the run's. Undo takes it back, and `redo` returns it:
///
/// - The model's or a hook's command has no sandbox, or `Shell` cannot follow it.
/// - The person writes into a file that the command has open for writing, or has changed in the last few milliseconds.
///   Where the harness cannot take a lease on the file (on NFS, or if another user owns it), that lasts until the
///   command ends.
/// - Your own tool or hook is at work, outside `Shell::run`. `Context::intend` and `Hook::writes_directly` declare that
///   it writes nothing else.
/// - A sub-agent runs `side_by_side`, or ends up waiting for a person.
///
/// After a crash in one of these cases or inside a sub-agent, or after a loss of power, what changed may be anyone's.
/// The receipt says so and undo leaves it. `Plan::revert` takes it back if you know better.
///
/// # Marks
///
/// A run leaves a mark of 17 bytes beside the snapshots as it starts, which is never pruned. Where the mark is missing,
/// `resume`, `send`, `fork` and `undo` fail with `Error::Elsewhere` and change nothing, even if the path is the same.
///
/// A folder that is renamed or moved takes its marks along, and its runs go on. If its
/// [snapshots](FolderSettings::snapshots) are kept elsewhere, where other folders may share them, nothing may be left at
/// the old path.
#[derive(Clone)]
pub struct Folder(Arc<Inner>);

#[derive(Default)]
struct Inner {
    root: PathBuf,
    store: Arc<store::Store>,
    counts: Arc<build_output::Counts>,
    limit: u64,
    monitor: monitor::Monitor,
    known: Mutex<scan::ScanCache>,
    ignored: Mutex<ignored::Ignored>,
    secrets: Mutex<learn::SecretCache>,

    /// The real folder, if this is a copy.
    origin: Option<Folder>,
    /// The dry run whose folder this is: its copy, or the real folder once its plan was applied.
    dry: Option<harness_core::RunId>,
    /// The workspace with checkpoints of its own that this folder [mirrors](mirror).
    mirrored: Option<Weak<dyn Workspace>>,
    /// Removes a scratch copy when its last clone is dropped.
    _scratch: Option<tempfile::TempDir>,
}

impl From<Inner> for Folder {
    fn from(inner: Inner) -> Self {
        Self(Arc::new(inner))
    }
}

impl Folder {
    /// Opens an existing folder. Nothing is written until the first run or checkpoint.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        FolderSettings::default().open(path)
    }

    /// The folder's absolute path, with links resolved.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// Whether a change to this path counts for write rules, "changed" and staleness, and is in checkpoints.
    ///
    /// All do but `.git`, `.harness`, and build and dependency folders with what they hold. The path is
    /// relative to the root and need not exist.
    ///
    /// | A folder does not count if it is | Examples |
    /// |---|---|
    /// | named as only a tool would name it | `node_modules`, `__pycache__`, `.pytest_cache`, `.gradle`, `.next`, `*.egg-info` |
    /// | `target` beside `Cargo.toml`, `pom.xml` or `build.sbt` | |
    /// | named like output, tagged by its tool, and at the top level or beside a manifest | `.venv` with `pyvenv.cfg`, `build` with `CMakeCache.txt`, `target-wasm` with `CACHEDIR.TAG` |
    /// | named like output, ignored by git, and beside a manifest | `build`, `dist`, `vendor`, `coverage` |
    ///
    /// Such a folder still counts if git tracks a file in it, or if it has ever counted. So work cannot hide a change
    /// to an existing test by planting a tag or an ignore rule. Pipes, sockets and anything more than 200 folders deep
    /// are not tracked.
    pub fn counts(&self, path: &str) -> bool {
        let path = path.trim_end_matches('/');
        let is_file = self
            .root()
            .join(path)
            .symlink_metadata()
            .is_ok_and(|found| !found.is_dir());
        self.counts_file(path) && (is_file || self.counts_directory(path))
    }

    /// Like [`counts`](Self::counts), for a path that is a file or would become one.
    pub fn counts_file(&self, path: &str) -> bool {
        !is_private(path)
            && !self.0.counts.skips("", path)
            && parents(path).all(|folder| self.counts_directory(folder))
    }

    /// Whether a folder counts, given that its parent does.
    pub fn counts_directory(&self, folder: &str) -> bool {
        self.0.counts.folder(self.root(), folder)
    }

    /// The bytes of a version that a [`Change`] names. For a link they are its target.
    pub async fn saved(&self, version: &str) -> io::Result<Vec<u8>> {
        if let Some(source) = self.source_of(tree::Version::hash_in(version)) {
            return source.saved(version).await;
        }
        let version: tree::Version = version.parse()?;
        self.blocking(move |folder| folder.0.store.open()?.read(&version.hash))
            .await
    }

    /// Every file and link in a saved state, as its path and its version, in order.
    pub async fn files_at(&self, checkpoint: &Checkpoint) -> io::Result<Vec<(String, String)>> {
        let files = self
            .differences(None, checkpoint, tree::Difference::of_file)
            .await?;
        Ok(files
            .into_iter()
            .filter_map(|file| Some((file.path, file.after?)))
            .collect())
    }

    async fn differences(
        &self,
        from: Option<&Checkpoint>,
        to: &Checkpoint,
        pick: fn(&tree::Difference) -> Option<Change>,
    ) -> io::Result<Vec<Change>> {
        let from = match from {
            Some(from) => Some(self.state(from).await?),
            None => None,
        };
        let to = self.state(to).await?;
        let found = self
            .blocking(move |folder| tree::differences(&folder.0.store.open()?, from, to))
            .await?;
        Ok(found.iter().filter_map(pick).collect())
    }

    /// Runs file work off the async threads.
    pub async fn blocking<T: Send + 'static, E: From<io::Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let folder = self.clone();
        tokio::task::spawn_blocking(move || work(&folder))
            .await
            .map_err(io::Error::other)?
    }
}

#[async_trait]
impl Workspace for Folder {
    fn root(&self) -> &Path {
        &self.0.root
    }

    async fn saved(&self, version: &str) -> io::Result<Vec<u8>> {
        Self::saved(self, version).await
    }

    async fn describe(&self, may_read: &(dyn for<'p> Fn(&'p str) -> bool + Sync)) -> String {
        self.description(may_read).await
    }

    fn id(&self) -> String {
        match self.0.dry {
            Some(_) => format!("{}{DRY_RUN}", self.real().root().display()),
            None => self.root().display().to_string(),
        }
    }

    fn is(&self, id: &str) -> bool {
        let moved_from = match id.strip_suffix(DRY_RUN) {
            Some(path) if self.0.dry.is_some() => self.real().was_at(path),
            None if self.0.dry.is_none() => self.was_at(id),
            _ => false,
        };
        moved_from || self.id() == id
    }

    async fn mark(&self, mark: &str) -> io::Result<()> {
        let mark = mark.to_owned();
        self.blocking(move |folder| folder.real().leave_mark(&mark))
            .await
    }

    fn has_mark(&self, mark: &str) -> io::Result<bool> {
        self.0.store.has_mark(mark)
    }

    async fn checkpoint(&self) -> io::Result<Checkpoint> {
        self.0.monitor.forget();
        self.quick_checkpoint().await
    }

    async fn quick_checkpoint(&self) -> io::Result<Checkpoint> {
        self.blocking(Self::save).await.map(tree::checkpoint)
    }

    async fn changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        self.differences(Some(from), to, tree::Difference::of_file)
            .await
    }

    async fn folder_changes(&self, from: &Checkpoint, to: &Checkpoint) -> io::Result<Vec<Change>> {
        self.differences(Some(from), to, tree::Difference::of_folder)
            .await
    }

    async fn authors(
        &self,
        interval: &Interval,
        from: &Checkpoint,
        to: &Checkpoint,
    ) -> io::Result<Vec<(Change, Author)>> {
        let interval = interval.clone();
        let from = from.clone();
        let to = to.clone();
        self.blocking(move |folder| folder.trace(&interval, from, &to))
            .await
    }

    async fn rebase(&self, baseline: &Checkpoint, changes: &[Change]) -> io::Result<Checkpoint> {
        let baseline = tree::state(baseline)?;
        let changes = changes.to_vec();
        self.blocking(move |folder| folder.save_rebased(baseline, &changes))
            .await
            .map(tree::checkpoint)
    }

    async fn is_ignored(&self, path: &str) -> bool {
        let path = path.to_owned();
        self.blocking(move |folder| io::Result::Ok(folder.is_by_product(&path)))
            .await
            .unwrap_or(false)
    }

    async fn ignored(&self, mut paths: Vec<String>) -> Vec<String> {
        let pick = move |folder: &Self| {
            paths.retain(|path| folder.is_by_product(path));
            io::Result::Ok(paths)
        };
        self.blocking(pick).await.unwrap_or_default()
    }

    async fn uncounted_changes(&self, interval: &Interval) -> io::Result<Option<String>> {
        let interval = interval.clone();
        self.blocking(move |folder| folder.record_uncounted(&interval))
            .await
    }

    async fn restore_uncounted(
        &self,
        records: &[String],
        direction: Direction,
    ) -> io::Result<Restored> {
        if records.is_empty() {
            return Ok(Restored::default());
        }
        let records = records.to_vec();
        self.with_write_lock(move |folder, _| folder.replay(&records, direction))
            .await
    }

    async fn in_use(&self, paths: Vec<String>) -> io::Result<Vec<String>> {
        self.blocking(move |folder| {
            let open = folder.open_elsewhere(paths.iter().map(String::as_str));
            Ok(open.into_iter().collect())
        })
        .await
    }

    async fn split_links(&self, paths: Vec<String>) -> io::Result<Vec<String>> {
        self.blocking(move |folder| Ok(folder.with_fewer_links(&paths.into_iter().collect())))
            .await
    }

    async fn unsaved(&self, mut versions: Vec<String>) -> io::Result<Vec<String>> {
        self.blocking(move |folder| {
            let store = folder.0.store.open()?;
            versions.retain(|version| {
                !version
                    .parse::<tree::Version>()
                    .is_ok_and(|it| store.has(&it.hash))
            });
            Ok(versions)
        })
        .await
    }

    async fn secrets(&self) -> io::Result<Vec<String>> {
        self.blocking(Self::learn_secrets).await
    }

    async fn restore(&self, changes: &[Change]) -> io::Result<Vec<String>> {
        let reversed: Vec<_> = changes.iter().rev().map(Change::reversed).collect();
        let left = self.apply(&reversed).await?;
        let mut restored: HashSet<_> = reversed.into_iter().map(|change| change.path).collect();
        left.iter().for_each(|path| _ = restored.remove(path));
        self.with_write_lock(move |folder, _| {
            folder.relink(&restored);
            Ok(left)
        })
        .await
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folder").field(&self.0.root).finish()
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

/// Puts a path in front of an error.
fn with_path<E: Into<io::Error>>(path: impl fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{path}: {error}"))
    }
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.into()
    } else {
        format!("{folder}/{name}")
    }
}
