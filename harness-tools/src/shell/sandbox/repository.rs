//! Keeps git working inside the sandbox.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::{Mount, View};
use crate::folder::{git, os_path};

fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| fs::read_to_string(file).ok())??;
    file.parent()?
        .join(text.strip_prefix(prefix)?.trim())
        .canonicalize()
        .ok()
}

/// Git's folder for `root`, if that is a linked worktree and the folder says so too.
fn worktree(root: &Path) -> Option<PathBuf> {
    let own = follow(&root.join(".git"), "gitdir:").filter(|own| !own.starts_with(root))?;
    (follow(&own.join("gitdir"), "")? == root.join(".git")).then_some(own)
}

pub(super) fn show_main_repository(view: &mut View, root: &Path) {
    if let Some(shared) = worktree(root).and_then(|own| follow(&own.join("commondir"), "")) {
        view.grant(&shared, Mount::Read);
        scrub_settings(view, &shared);
    }
}

/// Leaves the tokens out of the settings in git's folder, those of its submodules and worktrees included.
pub(super) fn scrub_settings(view: &mut View, git: &Path) {
    let mut folders = vec![git.to_owned()];
    while let Some(folder) = folders.pop() {
        ["config", "config.worktree"]
            .iter()
            .for_each(|name| view.scrub(&folder.join(name)));
        // A submodule's name can have slashes, so other folders may lie on the way to its own.
        let is_repository = folder == git || folder.join("HEAD").is_file();
        let inside = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inside = inside
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path());
        folders.extend(inside.filter(|path| {
            !is_repository || path.ends_with("modules") || path.ends_with("worktrees")
        }));
    }
}

/// Shows git an index in which hidden files count as unchanged. Otherwise `git diff` would fail on a hidden file,
/// and print every file of a hidden folder as deleted.
pub(super) fn mark_hidden_files_unchanged(view: &mut View, root: &Path) -> io::Result<()> {
    let hidden = view
        .mounts()
        .filter(|(_, mount)| matches!(mount, Mount::HiddenFile | Mount::Empty));
    let hidden = hidden
        .filter_map(|(path, _)| path.strip_prefix(root).ok())
        .filter(|path| !path.ends_with(".harness"));
    let hidden: HashSet<_> = hidden.collect();
    let index = worktree(root)
        .unwrap_or_else(|| root.join(".git"))
        .join("index");
    if hidden.is_empty() || view.at(&index) != Some(&Mount::Read) || !index.is_file() {
        return Ok(());
    }
    let mut input = Vec::new();
    for path in git::tracked(root).iter().map(|path| os_path(path)) {
        if Path::new(&path)
            .ancestors()
            .any(|above| hidden.contains(above))
        {
            input.extend(path.as_encoded_bytes().iter().chain(&[0]));
        }
    }
    if !input.is_empty() {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("index");
        fs::copy(&index, &copy)?;
        let mut mark = git::command(
            root,
            &[
                "update-index",
                "--no-split-index",
                "--assume-unchanged",
                "-z",
                "--stdin",
            ],
        )?;
        // In the real work tree, git would run the filters of files that have just changed.
        mark.env("GIT_INDEX_FILE", &copy)
            .env("GIT_WORK_TREE", tempfile::tempdir_in(&scratch)?.keep());
        git::output(mark, input)?;
        view.cover(&index, Mount::Content(fs::read(copy)?));
    }
    Ok(())
}
