//! Runs git so that it starts no program that a model could have written.

use std::{env, path::Path};

/// Each of these would run a program or reach into another repository. Hooks often live in the work tree.
const SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "safe.bareRepository=explicit",
    "submodule.recurse=false",
    "log.showSignature=false",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "color.ui=false",
    "core.quotePath=false",
];

/// Inherited from a git hook, these would point git somewhere else.
const MISLEADING: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_LITERAL_PATHSPECS"];

/// The options that go before git's command.
pub fn safe_options() -> impl Iterator<Item = &'static str> {
    ["--no-pager"].into_iter().chain(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]))
}

/// Has git, whose environment is empty so far, work in `root` and find no program there.
pub fn harden(command: &mut std::process::Command, root: &Path) -> std::io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_ours = |folder: &Path| folder.ancestors().any(|up| up.canonicalize().is_ok_and(|up| up == root));
    let path = env::split_paths(&path).filter(|folder| folder.is_absolute() && !is_ours(folder));
    command.current_dir(root).envs(env::vars_os().filter(|(name, _)| !MISLEADING.iter().any(|m| name == m)));
    command.env("PATH", env::join_paths(path).map_err(std::io::Error::other)?);
    command.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_OPTIONAL_LOCKS", "0"),
        ("GIT_NO_LAZY_FETCH", "1"),
        ("LC_ALL", "C"),
    ]);
    Ok(())
}
