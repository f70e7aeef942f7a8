//! Names the hooks that git would have run, so that nobody relies on one that was skipped.

use std::{os::unix::fs::PermissionsExt, path::Path};

use harness_core::ToolError;

use super::repository::Repository;

/// A line about those of these hooks that the repository has, or nothing.
pub(super) async fn skipped(repository: &Repository, names: &[&str]) -> Result<String, ToolError> {
    let settings = repository
        .git(&["config", "--path", "--get-all", "core.hooksPath"])
        .await?;
    // The last value is the one with which the harness turns them off.
    let directory = match settings.lines().nth_back(1) {
        Some(path) => {
            Path::new(&repository.git(&["rev-parse", "--show-toplevel"]).await?).join(path)
        }
        None => repository
            .root
            .join(repository.git(&["rev-parse", "--git-common-dir"]).await?)
            .join("hooks"),
    };
    let is_active = |name: &&str| {
        directory
            .join(name)
            .metadata()
            .is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
    };
    let found: Vec<_> = names.iter().copied().filter(is_active).collect();
    if found.is_empty() {
        return Ok(String::new());
    }
    Ok(format!(
        "\nThese git hooks are skipped, since they would run outside the sandbox: {}.",
        found.join(", ")
    ))
}
