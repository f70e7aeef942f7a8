//! The directories whose rule files and skills apply: the workspace, and those above it up to the git root.

use std::{os::unix::fs::PermissionsExt, path::Path};

use harness_tools::Folder;

pub(super) struct Level {
    pub(super) folder: Folder,
    /// The way here from the workspace, such as `../../`. It is empty for the workspace itself.
    pub(super) up: String,
    /// The way back, such as `packages/app`.
    pub(super) package: String,
}

/// Whether a rule file or a skill at this path lies above the workspace.
pub(super) fn is_above(path: &str) -> bool {
    path.starts_with("../")
}

/// The workspace first, and the repository's root last.
pub(super) fn levels(workspace: &Folder) -> Result<Vec<Level>, String> {
    let mut levels = vec![Level { folder: workspace.clone(), up: String::new(), package: String::new() }];
    // A dry run's copy has nothing above it.
    let real = workspace.origin().unwrap_or(workspace).root();
    // Anyone could put a repository and its rules in a shared directory such as /tmp.
    let is_shared = |directory: &Path| directory.metadata().is_ok_and(|found| found.permissions().mode() & 0o1000 != 0);
    let top = real.ancestors().take_while(|directory| !is_shared(directory)).position(|it| it.join(".git").exists());
    for (height, directory) in real.ancestors().enumerate().skip(1).take(top.unwrap_or(0)) {
        let folder = Folder::open(directory).map_err(|error| format!("cannot look for rule files in {error}"))?;
        let package = real.strip_prefix(directory).unwrap_or(real).to_string_lossy().into_owned();
        levels.push(Level { folder, up: "../".repeat(height), package });
    }
    Ok(levels)
}
