//! Tells a command's changes from those that someone else makes while it runs.
//!
//! Before a sandboxed command may change a path, the [`Scribe`] notes it in a [log] that outlives a crash.
//! What differs between the checkpoints around the command, and is not in the log, is someone else's.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

pub(super) mod log;
mod scribe;
mod verdict;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use harness_core::{
    Context,
    workspace::{Author, Change, Checkpoint, Stretch, Workspace},
};
pub(crate) use {log::STOPPED, scribe::Scribe};

use super::{Folder, lock, tree};
use log::Entry;

/// Keeps track of one or more commands that run one after another. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Watch {
    folder: Folder,
    stretch: Stretch,
    scribe: Arc<Mutex<Scribe>>,
}

impl Watch {
    /// Starts from the state `from`, or else from the present one. There is nothing to keep track of unless the
    /// workspace is a [`Folder`] and the harness will look for changes afterwards.
    pub(crate) async fn begin(cx: &Context, from: Option<Checkpoint>) -> io::Result<Option<Self>> {
        Self::under(cx.stretch(), cx, from).await
    }

    /// Starts where the harness will not look for changes, as before a call. The caller removes the log's folder.
    pub(crate) async fn begin_aside(cx: &Context) -> io::Result<Option<Self>> {
        let mut stretch = Stretch::default();
        stretch.nonce = cx.idempotency_key().into();
        Self::under(Some(stretch), cx, None).await
    }

    async fn under(stretch: Option<Stretch>, cx: &Context, from: Option<Checkpoint>) -> io::Result<Option<Self>> {
        let (Some(folder), Some(stretch)) = (cx.workspace_as::<Folder>(), stretch) else { return Ok(None) };
        let from = match from {
            Some(from) => from,
            None => folder.checkpoint().await?,
        };
        let begin = move |folder: &Folder| {
            let mut scribe = Scribe::new(folder.clone(), log::open(folder, &stretch)?);
            scribe.write(&Entry::Began(from))?;
            Ok(Some(Self { folder: folder.clone(), stretch, scribe: Arc::new(Mutex::new(scribe)) }))
        };
        folder.blocking(begin).await
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.root()
    }

    pub(crate) fn scribe(&self) -> MutexGuard<'_, Scribe> {
        lock(&self.scribe)
    }

    /// The file to which [`STOPPED`] is added when the last process of a command has ended.
    pub(crate) fn log(&self) -> PathBuf {
        log::path(&self.folder, &self.stretch)
    }

    /// Ends the watch at the present state, and says who has changed what. A later call moves the end.
    pub(crate) async fn end(&self) -> io::Result<Vec<(Change, Author)>> {
        let (to, watch) = (self.folder.checkpoint().await?, self.clone());
        let end = move |folder: &Folder| {
            watch.scribe().own_up()?;
            let window = log::read(&watch.log())?.pop().ok_or_else(|| super::invalid("a command's log is gone"))?;
            let found = window.verdict(folder, &to, &watch.stretch)?;
            watch.scribe().write(&Entry::Ended { to, found: found.clone() }).map(|()| found)
        };
        self.folder.blocking(end).await
    }
}

impl Folder {
    /// The changes of a stretch in their order: those under each watch, and those before, between and after.
    pub(super) fn trace(
        &self,
        stretch: &Stretch,
        from: Checkpoint,
        to: &Checkpoint,
    ) -> io::Result<Vec<(Change, Author)>> {
        let unwatched = |from: &Checkpoint, to: &Checkpoint| -> io::Result<Vec<_>> {
            if from == to {
                return Ok(Vec::new());
            }
            let found = tree::differences(&self.0.store.open()?, Some(tree::state(from)?), Some(tree::state(to)?))?;
            let changes = found.iter().flat_map(|found| [found.of_file(), found.of_folder()]).flatten();
            Ok(changes.map(|change| (change, Author::Unknown)).collect())
        };
        let (mut at, mut all) = (from, Vec::new());
        for mut window in log::read_when_quiet(&log::path(self, stretch))? {
            all.extend(unwatched(&at, &window.from)?);
            let (end, found) = match window.ended.take() {
                Some(ended) => ended,
                None => (to.clone(), window.verdict(self, to, stretch)?),
            };
            all.extend(found);
            at = end;
        }
        all.extend(unwatched(&at, to)?);
        Ok(all)
    }

    /// Whether any process has this file open for writing, if the system will say.
    pub(super) fn has_writer(&self, path: &str) -> Option<bool> {
        let Ok(Some(file)) = self.open_file(path) else { return None };
        crate::shell::has_writer(&file)
    }
}
