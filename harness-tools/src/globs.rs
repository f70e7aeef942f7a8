//! What a glob means where it picks files to work on.

use std::path::{Path, PathBuf};

use harness_core::family::needs_expanding;

/// The globs that `written` stands for. A folder is all that is in it, and `.ini` is also a file's ending.
pub(crate) fn forms(written: &str) -> Result<Vec<String>, String> {
    let glob = written.trim().trim_start_matches("./");
    // `/docs` starts at the workspace's root, as in `.gitignore`, unless it goes on like a path of this machine.
    let start: PathBuf = Path::new(glob).iter().take(3).collect();
    let is_absolute = start.is_absolute() && start.iter().count() == 3 && start.exists();
    let is_outside = is_absolute || needs_expanding(written) || glob.split('/').any(|part| part == "..");
    if is_outside || glob.starts_with('!') || written.trim().is_empty() {
        return Err(format!("`{written}` is not a path from the workspace's root; write it like docs or src/**/*.rs"));
    }
    if matches!(glob, "" | "." | "/") {
        return Ok(vec!["**".into()]);
    }
    // `*.js` means files, and not what is in a folder such as `chart.js`.
    let may_be_folder = !glob.ends_with('*') && !glob.rsplit('/').next().unwrap_or_default().starts_with("*.");
    let inside = may_be_folder.then(|| format!("{}/**", glob.trim_end_matches('/')));
    let is_ending = written.strip_prefix('.').is_some_and(|rest| rest.chars().all(char::is_alphanumeric));
    Ok([glob.into()].into_iter().chain(inside).chain(is_ending.then(|| format!("*{glob}"))).collect())
}
