//! The directories whose rule files and skills apply: the workspace, and those above it up to the git root.

use std::{os::unix::fs::PermissionsExt, path::Path};

use harness_tools::Folder;

use crate::project::{join, read};

const MAX_FILE_BYTES: u64 = 64 << 10;

pub(super) struct Level {
    pub(super) folder: Folder,
    /// The relative path from the workspace to this level, such as `../../`. It is empty for the workspace itself.
    pub(super) up: String,
    /// The relative path from this level to the workspace, such as `packages/app`.
    pub(super) package: String,
}

/// Paths are relative to the level. Errors give them relative to the workspace, where a person can find them.
impl Level {
    pub(super) fn read(&self, path: &str) -> Result<String, String> {
        read(&self.folder, path, MAX_FILE_BYTES).map_err(|why| format!("{}{why}", self.up))
    }

    /// The sorted paths of a folder's entries. A folder that does not exist has none.
    pub(super) fn entries(&self, folder: &str) -> Result<Vec<String>, String> {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        let path = |entry: std::fs::DirEntry| join(folder, &entry.file_name().to_string_lossy());
        let listed = self
            .folder
            .resolve(folder)
            .and_then(|real| self.folder.root().join(real).read_dir());
        let mut paths = match listed.and_then(|all| {
            all.map(|entry| entry.map(path))
                .collect::<Result<Vec<_>, _>>()
        }) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Vec::new(),
            listed => listed.map_err(|error| format!("{}{folder}: {error}", self.up))?,
        };
        paths.sort();
        Ok(paths)
    }
}

/// Whether a rule file or a skill at this path lies above the workspace.
pub(super) fn is_above(path: &str) -> bool {
    path.starts_with("../")
}

/// The workspace first, and the repository's root last.
pub(super) fn levels(workspace: &Folder) -> Result<Vec<Level>, String> {
    let mut levels = vec![Level {
        folder: workspace.clone(),
        up: String::new(),
        package: String::new(),
    }];
    // A dry run's copy has nothing above it.
    let real = workspace.origin().unwrap_or(workspace).root();
    // Anyone could put a repository and its rules in a shared directory such as /tmp.
    let is_shared = |directory: &Path| {
        directory
            .metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o1000 != 0)
    };
    let top = real
        .ancestors()
        .take_while(|directory| !is_shared(directory))
        .position(|it| it.join(".git").exists());
    for (height, directory) in real.ancestors().enumerate().skip(1).take(top.unwrap_or(0)) {
        let folder = Folder::open(directory)
            .map_err(|error| format!("cannot look for rule files in {error}"))?;
        let package = real
            .strip_prefix(directory)
            .unwrap_or(real)
            .to_string_lossy()
            .into_owned();
        levels.push(Level {
            folder,
            up: "../".repeat(height),
            package,
        });
    }
    Ok(levels)
}
