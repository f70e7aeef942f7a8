//! The `workspace:` block of a settings file.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_core::{document::expand_home, document::names};
use serde::Deserialize;

use super::{Folder, Inner, build_output, disk, invalid, store, with_path};

/// Which files a [`Folder`] saves, and where.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let mut settings = harness_workspace::FolderSettings::default();
/// settings.skip.push("datasets".into());
/// assert!(!settings.open(&dir)?.counts("datasets/train.csv"));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FolderSettings {
    /// Globs of more folders and files that do not count. Changes in them are not seen and cannot be undone.
    #[serde(deserialize_with = "names")]
    pub skip: Vec<String>,
    /// Globs of folders that count although they look like build output.
    #[serde(deserialize_with = "names")]
    pub keep: Vec<String>,
    /// How many megabytes of new or changed files one checkpoint may save, and one command may copy of
    /// the files that it overwrites in build directories. The default is 8192.
    pub max_megabytes: u64,
    /// Where saved states live, if not in `.harness/snapshots`. It must lie outside the folder.
    pub snapshots: Option<PathBuf>,
}

impl Default for FolderSettings {
    fn default() -> Self {
        Self {
            skip: Vec::new(),
            keep: Vec::new(),
            max_megabytes: 8192,
            snapshots: None,
        }
    }
}

impl FolderSettings {
    /// Like [`Folder::open`], with these settings.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<Folder> {
        let path = path.as_ref();
        let root = path.canonicalize().map_err(with_path(path.display()))?;
        disk::open_root(&root)?;
        let snapshots = match &self.snapshots.as_deref().map(expand_home) {
            None => root.join(".harness/snapshots"),
            Some(place) if !root.join(place).starts_with(&root) || place.starts_with("..") => {
                root.join(place)
            }
            Some(place) => {
                return Err(invalid(format!(
                    "`snapshots` must lie outside the workspace, not at {}",
                    place.display()
                )));
            }
        };
        Ok(Folder::from(Inner {
            counts: Arc::new(build_output::Counts::new(&root, &snapshots, self)?),
            store: Arc::new(store::Store::new(snapshots)),
            limit: self.max_megabytes.saturating_mul(1 << 20),
            root,
            ..Inner::default()
        }))
    }
}
