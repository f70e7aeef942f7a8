//! Shows a package the rest of its repository, where its shared packages and settings are.
//!
//! Commands can read what git tracks there, and the build and dependency directories. Nobody has looked for secrets in
//! the other files, so those are hidden.

use std::{
    ffi::OsStr,
    fs,
    io::{self, BufRead},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use harness_core::{Context, Decision, tool::Target};

use super::{Mount, View};
use crate::{
    Folder,
    folder::{git, is_credential, is_private, path_text},
};

/// Each hidden path costs a mount. A repository with more of them is not shown.
const MAX_HIDDEN: usize = 2000;
const SUBMODULE: &[u8] = b"H 160000 ";

struct Entry {
    /// Relative to the repository's root.
    path: PathBuf,
    is_tracked_file: bool,
}

/// `package` is where the command sees the workspace, and `files` is where that is on this machine.
pub(super) fn show(
    view: &mut View,
    package: &Path,
    files: &Path,
    home: Option<&Path>,
    cx: Option<&Context>,
) -> io::Result<()> {
    let Some(root) = package
        .ancestors()
        .find(|above| above.join(".git").exists())
    else {
        return Ok(());
    };
    // A home directory can be a repository too.
    let holds_home = home
        .and_then(|home| home.canonicalize().ok())
        .is_some_and(|home| home.starts_with(root));
    if root == package || holds_home || view.shows(root) {
        return Ok(());
    }
    let inside = package.strip_prefix(root).unwrap_or(package);
    let (own, others): (Vec<_>, Vec<_>) = list(root)?
        .into_iter()
        .partition(|entry| entry.path.starts_with(inside));
    if !own.iter().any(|entry| entry.is_tracked_file) {
        return Ok(());
    }

    let repository = Folder::open(root)?;
    let up = "../".repeat(inside.components().count());
    let is_denied = |path: &str| {
        cx.is_some_and(|cx| {
            matches!(
                cx.judge(&Target::ReadAbove(format!("{up}{path}"))),
                Decision::Deny(_)
            )
        })
    };
    let mut hidden = vec![root.join(".git")];
    let mut settings = Vec::new();
    for entry in others {
        let text = path_text(entry.path.as_os_str());
        let text = text.trim_end_matches('/');
        let path = root.join(&entry.path).components().collect::<PathBuf>();
        let is_shared =
            entry.is_tracked_file || (path.is_dir() && !repository.counts_directory(text));
        if is_shared && entry.path.ends_with(".npmrc") && !is_denied(text) {
            settings.push(path);
        } else if !is_shared || is_credential(text) || is_private(text) || is_denied(text) {
            // To hide a link would hide what it leads to.
            hidden.extend(Some(path).filter(|path| !view.shows(path) && !path.is_symlink()));
        }
    }
    if hidden.len() > MAX_HIDDEN {
        return Ok(());
    }
    view.grant(root, Mount::Read);
    hidden.iter().for_each(|path| view.hide(path));
    settings.iter().for_each(|path| view.scrub(path));
    lend_cargo_a_target(view, root, package, files);
    Ok(())
}

/// Cargo builds at the root of its own workspace. There it gets the package's `target`, and leaves the user's alone.
fn lend_cargo_a_target(view: &mut View, root: &Path, package: &Path, files: &Path) {
    let has_manifest = |directory: &&Path| directory.join("Cargo.toml").is_file();
    let is_directory = |path: &Path| fs::create_dir_all(path).is_ok() && !path.is_symlink();
    let own = files.join("target");
    let above = package
        .ancestors()
        .skip(1)
        .take_while(|above| above.starts_with(root));
    for target in above.filter(has_manifest).map(|above| above.join("target")) {
        if has_manifest(&files) && is_directory(&own) && is_directory(&target) {
            view.set(target, Mount::Bind(own.clone()));
        }
    }
}

/// What git does not track comes first, so a listing that was cut short has all of it or no tracked file.
fn list(root: &Path) -> io::Result<Vec<Entry>> {
    let arguments = ["ls-files", "-z", "-t", "--stage", "--others", "--directory"];
    let mut entries = Vec::new();
    for line in git::output(git::command(root, &arguments)?, "")?.split(0) {
        let line = line?;
        let untracked = line.strip_prefix(b"? ");
        let path = untracked.or_else(|| line.splitn(2, |byte| *byte == b'\t').nth(1));
        entries.extend(path.map(|path| Entry {
            path: OsStr::from_bytes(path).into(),
            is_tracked_file: untracked.is_none() && !line.starts_with(SUBMODULE),
        }));
    }
    Ok(entries)
}
