//! A saved state as a folder of its own, for checks and dry runs.

use std::{
    fs, io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    time::SystemTime,
};

use harness_core::workspace::Checkpoint;

use super::{
    Folder, Inner, apply,
    build_output::holds_dependencies,
    disk::{self, os_path},
    is_credential, is_private, join, paths,
    tree::{self, Difference, FOLDER},
    with_path,
};

/// Begins the name of the private directory that holds a scratch copy.
pub(super) const PREFIX: &str = "harness-copy-";

impl Folder {
    /// Copies a saved state to a private temporary folder, which goes when its last clone is dropped.
    /// For the present state, take a checkpoint first.
    ///
    /// The copy shares this folder's snapshots, so checkpoints and changes of either can be used with the other.
    /// Installed dependencies (`node_modules`, `vendor`, virtual environments) are copied as they are now.
    /// `.git` and credential files are left out, and so is build output until the copy is [warmed](Self::warm).
    pub async fn scratch(&self, checkpoint: &Checkpoint) -> io::Result<Folder> {
        let state = self.state(checkpoint).await?;
        self.blocking(move |folder| {
            let private = fs::Permissions::from_mode(0o700);
            let scratch = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(private)
                .tempdir()?;
            let root = folder.copy_into(state, &scratch.path().canonicalize()?)?;
            Ok(Inner {
                _scratch: Some(scratch),
                ..folder.copy_at(root)
            }
            .into())
        })
        .await
    }

    /// The real folder, if this one is a copy.
    pub fn origin(&self) -> Option<&Folder> {
        self.0.origin.as_ref()
    }

    /// The [origin](Self::origin) of a copy, and otherwise this folder.
    pub fn real(&self) -> &Folder {
        self.origin().unwrap_or(self)
    }

    /// The copy has the folder's own name, since some builds take the project's name from it.
    pub(super) fn place_in(&self, parent: &Path) -> PathBuf {
        parent.join(self.root().file_name().unwrap_or("workspace".as_ref()))
    }

    pub(super) fn copy_at(&self, root: PathBuf) -> Inner {
        Inner {
            root,
            store: self.0.store.clone(),
            counts: self.0.counts.clone(),
            limit: self.0.limit,
            origin: Some(self.real().clone()),
            ..Inner::default()
        }
    }

    pub(super) fn copy_into(&self, state: blake3::Hash, parent: &Path) -> io::Result<PathBuf> {
        let objects = self.0.store.open()?;
        let root = self.place_in(parent);
        fs::create_dir(&root)?;
        self.copy_dependencies("", &root)?;
        let entries = tree::differences(&objects, None, state)?;
        for entry in &entries {
            paths::check(&entry.path)?;
            let Some(version) = entry.after else { continue };
            if version.is(FOLDER) {
                fs::create_dir_all(root.join(os_path(&entry.path)))?;
                self.copy_dependencies(&entry.path, &root)?;
            } else if !is_credential(&entry.path)
                && objects.has(&version.hash)
                && let Some((folder, name)) = disk::parent(&root, &entry.path, false)?
            {
                apply::write(&objects, version, folder, name, None)
                    .map_err(with_path(&entry.path))?;
            }
        }
        for Difference { path, after, .. } in entries.iter().rev() {
            if let Some(folder) = after.filter(|version| version.is(FOLDER)) {
                // Its owner must be able to remove the copy.
                fs::set_permissions(
                    root.join(os_path(path)),
                    fs::Permissions::from_mode(folder.mode | 0o700),
                )?;
            }
        }
        Ok(root)
    }

    fn copy_dependencies(&self, folder: &str, to: &Path) -> io::Result<()> {
        for path in self.uncounted_in(folder) {
            let from = self.root().join(os_path(&path));
            if holds_dependencies(&from) {
                Listing::of(&from, &|_, _| true)
                    .and_then(|listing| listing.copy_to(&to.join(os_path(&path))))
                    .map_err(with_path(&path))?;
            }
        }
        Ok(())
    }

    /// The directories in `folder` that do not count, other than `.git` and `.harness`.
    pub(super) fn uncounted_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root().join(os_path(folder)));
        let entries = entries.into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| join(folder, &disk::path_text(&entry.file_name())))
            .filter(|path| !is_private(path) && !self.counts_directory(path))
            .collect()
    }
}

/// What is to be copied of a directory.
pub(super) struct Listing {
    from: PathBuf,
    /// Relative paths, each after its parent.
    entries: Vec<(PathBuf, fs::Metadata)>,
}

impl Listing {
    pub(super) fn of(from: &Path, keep: &dyn Fn(&Path, &fs::Metadata) -> bool) -> io::Result<Self> {
        let mut entries = Vec::new();
        let mut open = vec![PathBuf::new()];
        while let Some(directory) = open.pop() {
            for entry in fs::read_dir(from.join(&directory))? {
                let entry = entry?;
                let path = directory.join(entry.file_name());
                let found = entry.metadata()?;
                if keep(&path, &found) {
                    open.extend(found.is_dir().then(|| path.clone()));
                    entries.push((path, found));
                }
            }
        }
        let from = from.into();
        Ok(Self { from, entries })
    }

    fn files(&self) -> impl Iterator<Item = &fs::Metadata> {
        let all = self.entries.iter().map(|(_, found)| found);
        all.filter(|found| found.is_file())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files().map(fs::Metadata::len).sum()
    }

    pub(super) fn is_older_than(&self, time: SystemTime) -> bool {
        self.files()
            .all(|found| found.modified().is_ok_and(|modified| modified < time))
    }

    /// Files keep their times, by which build tools and Python's bytecode cache tell what is current.
    pub(super) fn copy_to(&self, to: &Path) -> io::Result<()> {
        fs::create_dir(to)?;
        for (path, found) in &self.entries {
            let from = self.from.join(path);
            let to = to.join(path);
            if found.is_dir() {
                fs::create_dir(to)?;
            } else if found.is_symlink() {
                symlink(fs::read_link(from)?, to)?;
            } else if found.is_file() {
                fs::copy(from, &to)?;
                fs::File::open(to)?.set_modified(found.modified()?)?;
            }
        }
        Ok(())
    }
}
