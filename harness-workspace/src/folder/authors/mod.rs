//! Tells a command's changes from those that someone else makes while it runs.
//!
//! Before a sandboxed command may change a path, the [`WriteLog`] notes it in a log that outlives a crash.
//! What differs between the checkpoints around the command, and is not in the log, is someone else's.

mod attribute;
mod lease;
pub(super) mod log;
mod places;
mod write_log;

use std::{io, path::PathBuf, sync::Arc};

use harness_core::{
    Context,
    workspace::{Author, Change, Checkpoint, Interval, Workspace},
};
use parking_lot::{Mutex, MutexGuard};
pub use {log::STOPPED, write_log::WriteLog};

use super::{Folder, tree};
use log::Entry;

/// Keeps track of one or more commands that run one after another. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Watch {
    folder: Folder,
    interval: Interval,
    write_log: Arc<Mutex<WriteLog>>,
}

impl Watch {
    /// Starts from the state `from`, or else from the present one.
    ///
    /// Where the harness will not look for changes afterwards, as before a call or in a read, the context has no
    /// interval. The caller then [discards](Self::discard) the watch when it is done.
    pub async fn begin(
        folder: &Folder,
        cx: &Context,
        from: Option<Checkpoint>,
    ) -> io::Result<Self> {
        let run = cx.interval().map(|interval| interval.nonce);
        let interval = cx.interval().unwrap_or_else(|| {
            let mut unjournaled = Interval::default();
            unjournaled.nonce = cx.idempotency_key().into();
            unjournaled
        });
        let from = match from {
            Some(from) => tree::checkpoint(folder.state(&from).await?),
            None => folder.quick_checkpoint().await?,
        };
        let begin = move |folder: &Folder| {
            let mut write_log = WriteLog::new(folder.clone(), log::open(folder, &interval)?, run);
            write_log.write(&Entry::Began(from))?;
            Ok(Self {
                folder: folder.clone(),
                interval,
                write_log: Arc::new(Mutex::new(write_log)),
            })
        };
        folder.blocking(begin).await
    }

    /// Removes the log of a watch that had no interval.
    pub fn discard(self) {
        let _ = self.log().parent().map(std::fs::remove_dir_all);
    }

    /// The folder that is watched.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Locks the log, for the sandbox to add to it.
    pub fn write_log(&self) -> MutexGuard<'_, WriteLog> {
        self.write_log.lock()
    }

    /// The file to which [`STOPPED`] is added when the last process of a command has ended.
    pub fn log(&self) -> PathBuf {
        log::path(&self.folder, &self.interval)
    }

    /// Ends the watch at the present state, and says who has changed what. A later call moves the end.
    pub async fn end(&self) -> io::Result<Vec<(Change, Author)>> {
        let held = self.write_log().take_held();
        if !held.is_empty() {
            let distrust = move |folder: &Folder| {
                folder.distrust(&held);
                io::Result::Ok(())
            };
            self.folder.blocking(distrust).await?;
        }
        let is_plain = self.write_log().is_plain();
        let to = if is_plain {
            self.folder.quick_checkpoint().await?
        } else {
            self.folder.checkpoint().await?
        };
        let watch = self.clone();
        let end = move |folder: &Folder| {
            watch.write_log().record_gap()?;
            let window = log::read(&watch.log())?
                .pop()
                .ok_or_else(|| super::invalid("a command's log is gone"))?;
            let found = window.attribute(folder, &to, &watch.interval)?;
            watch
                .write_log()
                .write(&Entry::Ended {
                    to,
                    found: found.clone(),
                })
                .map(|()| found)
        };
        self.folder.blocking(end).await
    }
}

impl Folder {
    /// The changes of an interval in their order: those under each watch, and those before, between and after.
    pub(super) fn trace(
        &self,
        interval: &Interval,
        from: Checkpoint,
        to: &Checkpoint,
    ) -> io::Result<Vec<(Change, Author)>> {
        let unwatched = |from: &Checkpoint, to: &Checkpoint| -> io::Result<Vec<_>> {
            if from == to {
                return Ok(Vec::new());
            }
            let found = tree::differences(
                &self.0.store.open()?,
                Some(tree::state(from)?),
                tree::state(to)?,
            )?;
            let changes = found
                .iter()
                .flat_map(|found| [found.of_file(), found.of_folder()])
                .flatten();
            Ok(changes.map(|change| (change, Author::Unknown)).collect())
        };
        let mut at = from;
        let mut all = Vec::new();
        for mut window in log::read_when_quiet(&log::path(self, interval))? {
            all.extend(unwatched(&at, &window.from)?);
            let (end, found) = match window.ended.take() {
                Some(ended) => ended,
                None => (to.clone(), window.attribute(self, to, interval)?),
            };
            all.extend(found);
            at = end;
        }
        all.extend(unwatched(&at, to)?);
        Ok(all)
    }

    /// Whether any process has this file open for writing, if the system will say.
    pub(super) fn has_writer(&self, path: &str) -> Option<bool> {
        let Ok(Some(file)) = self.open_file(path) else {
            return None;
        };
        lease::has_writer(&file)
    }
}
