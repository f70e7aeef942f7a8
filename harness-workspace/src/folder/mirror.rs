//! Gives the built-in tools a [`Folder`] for any workspace.
//!
//! A workspace with checkpoints of its own gets a mirror: a folder at the same root, which imports that workspace's
//! checkpoints and versions into its own store when it is given one.

use std::{
    any::Any,
    io,
    iter::successors,
    sync::{Arc, Weak},
};

use blake3::Hash;
use harness_core::{
    Context,
    workspace::{Change, Checkpoint, Workspace},
};
use parking_lot::Mutex;

use super::{
    Folder, FolderSettings, Inner, disk,
    tree::{self, FILE, Version},
};
use crate::is_private;

/// A mirror is kept for as long as its workspace lives, since it caches what it has read.
static MIRRORS: Mutex<Vec<Folder>> = Mutex::new(Vec::new());

impl Folder {
    /// The folder through which tools reach the files of a run's workspace, as in `Folder::of(cx.workspace())`.
    ///
    /// It is the workspace itself, or the folder that the workspace [wraps](Workspace::inner). For any other workspace
    /// it is a [mirror](Self::is_mirror). There is none if the workspace's root is not a directory.
    pub fn of(workspace: Option<&Arc<dyn Workspace>>) -> Option<Self> {
        let workspace = workspace?;
        let mut layers = successors(Some(&**workspace), |layer| layer.inner());
        if let Some(folder) = layers.find_map(|layer| (layer as &dyn Any).downcast_ref::<Self>()) {
            return Some(folder.clone());
        }
        let workspace = Arc::downgrade(workspace);
        let mut mirrors = MIRRORS.lock();
        mirrors.retain(|mirror| mirror.mirrored().is_some());
        if let Some(known) = mirrors
            .iter()
            .find(|mirror| mirror.0.mirrored.iter().any(|it| it.ptr_eq(&workspace)))
        {
            return Some(known.clone());
        }
        let opened = FolderSettings::default()
            .open(workspace.upgrade()?.root())
            .ok()?;
        let mirror = Inner {
            origin: None,
            mirrored: Some(workspace),
            ..opened.copy_at(opened.root().into())
        };
        Some(mirrors.push_mut(mirror.into()).clone())
    }

    /// Whether this folder stands in for a workspace that has checkpoints of its own.
    ///
    /// A mirror accepts that workspace's checkpoints and changes, but returns its own, which the workspace does not
    /// know.
    pub fn is_mirror(&self) -> bool {
        self.0.mirrored.is_some()
    }

    /// Calls [`Context::intend`], unless this is a mirror. The harness then learns of the changes from its checkpoints.
    pub async fn intend(&self, changes: &[Change], cx: &Context) -> harness_core::Result<()> {
        if self.is_mirror() {
            Ok(())
        } else {
            cx.intend(changes).await
        }
    }

    fn mirrored(&self) -> Option<Arc<dyn Workspace>> {
        self.0.mirrored.as_ref().and_then(Weak::upgrade)
    }

    /// The mirrored workspace, unless this folder's own store has the object `hash`.
    pub(super) fn source_of(&self, hash: Option<Hash>) -> Option<Arc<dyn Workspace>> {
        let is_stored = |hash| self.0.store.open().is_ok_and(|objects| objects.has(&hash));
        self.mirrored().filter(|_| !hash.is_some_and(is_stored))
    }

    /// The saved state that a checkpoint names. A mirrored one is the present state with the later changes reversed.
    pub(super) async fn state(&self, checkpoint: &Checkpoint) -> io::Result<Hash> {
        let own = tree::state(checkpoint);
        let Some(source) = self.source_of(own.as_ref().ok().copied()) else {
            return own;
        };
        let present = self.blocking(Self::save).await?;
        let mut changes = source
            .changes(&source.checkpoint().await?, checkpoint)
            .await?;
        changes.retain(|change| !is_private(&change.path));
        let changes = self.imported(&changes).await?;
        self.blocking(move |folder| folder.save_rebased(present, &changes))
            .await
    }

    /// `changes` with this folder's names for their versions. A mirrored version gets the mode that its path has now.
    pub(super) async fn imported(&self, changes: &[Change]) -> io::Result<Vec<Change>> {
        let mut changes = changes.to_vec();
        for Change {
            path,
            before,
            after,
        } in changes.iter_mut().filter(|change| !change.is_folder())
        {
            for name in [before, after].into_iter().flatten() {
                let Some(source) = self.real().source_of(Version::hash_in(name)) else {
                    continue;
                };
                let bytes = source.saved(name).await?;
                let path = path.clone();
                let import = move |folder: &Self| {
                    let objects = folder.0.store.open()?;
                    let mut pack = objects.pack();
                    let hash = pack.add(&bytes)?;
                    let mode = disk::version_at(folder.root(), &path, None)?
                        .map_or(FILE | 0o644, |now| now.mode);
                    pack.finish().map(|_| Version { mode, hash }.to_string())
                };
                *name = self.blocking(import).await?;
            }
        }
        Ok(changes)
    }
}
