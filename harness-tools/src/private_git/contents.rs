//! Keeps out of commits, stashes and the index what a command may not put into the files. A checkout by the user would
//! put it there, and a push would publish it.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use harness_core::{Context, Decision, text::shorten, tool::Target};

use super::{
    dir::{Dir, text_of},
    index::{Entries, Index},
    mirror::Mirror,
};
use crate::folder::{is_protected, may_show, os_path, path_text};

/// A version of a file: its path in the work tree, and its object.
pub(super) type Version = (String, String);

pub(super) struct Contents<'a> {
    mirror: &'a Mirror,
    cx: &'a Context,
    /// The index that the command was given, once it is needed.
    staged: Option<Entries>,
}

impl<'a> Contents<'a> {
    pub(super) fn new(mirror: &'a Mirror, cx: &'a Context) -> Self {
        Self {
            mirror,
            cx,
            staged: None,
        }
    }

    /// A commit may change a hidden file only to a version that the history has already, as a rebase does.
    pub(super) fn check_hidden(&self, committed: &[Version]) -> io::Result<()> {
        let history = ["--branches", "--tags", "--remotes"];
        let is_hidden = |path: &str| {
            self.in_workspace(path)
                .is_some_and(|path| !may_show(self.cx, &path))
        };
        let mut hidden = committed.iter().filter(|(path, _)| is_hidden(path));
        match hidden.find(|version| !self.is_in(&history, version)) {
            None => Ok(()),
            Some((path, _)) => Err(io::Error::other(format!(
                "a commit holds `{}`, which is a credential file or a denied path. Name the other files, as in \
                 `git commit -m MESSAGE FILE...`",
                shorten(path, 200)
            ))),
        }
    }

    /// A file that commands cannot change may only have a version that the user has: on disk, staged or committed.
    pub(super) fn check_sealed(&mut self, versions: &[Version], base: &Dir) -> io::Result<()> {
        for version in versions {
            let is_sound = !self.is_sealed(&version.0)
                || self.is_on_disk(version)?
                || self.was_staged(version, base)?
                || self.is_in(&["--all"], version);
            if !is_sound {
                return Err(io::Error::other(format!(
                    "it gives git new content for `{}`, which commands may not change",
                    shorten(&version.0, 200)
                )));
            }
        }
        Ok(())
    }

    fn place(&self, path: &str) -> PathBuf {
        self.mirror.repository.root.join(os_path(path))
    }

    fn in_workspace(&self, path: &str) -> Option<String> {
        let place = self.place(path);
        let inside = place.strip_prefix(&self.mirror.repository.workspace).ok()?;
        Some(path_text(inside.as_os_str()))
    }

    fn is_sealed(&self, path: &str) -> bool {
        let Some(inside) = self.in_workspace(path) else {
            return true;
        };
        let place = self.place(path);
        // A link or a file in the place of a directory above a hook would replace the hook too.
        let overlaps =
            |trusted: PathBuf| place.starts_with(&trusted) || trusted.starts_with(&place);
        is_protected(&inside)
            || self.mirror.trusted.iter().map(|it| plain(it)).any(overlaps)
            || matches!(self.cx.judge(&Target::Append(inside)), Decision::Deny(_))
    }

    fn is_on_disk(&self, (path, object): &Version) -> io::Result<bool> {
        // The answer would confirm a guess at what the file holds.
        if self.mirror.unseen.contains(path) {
            return Ok(false);
        }
        let place = self.place(path);
        let on_disk = match place.symlink_metadata() {
            Ok(found) if found.is_symlink() => place.read_link()?.as_os_str().as_bytes().into(),
            Ok(found) if found.is_file() => fs::read(place)?,
            _ => return Ok(false),
        };
        let show = self.mirror.repository.git(&["cat-file", "blob", object])?;
        // Git may have converted the line ends.
        Ok(show.run("")?.lines().eq(text_of(&on_disk).lines()))
    }

    fn was_staged(&mut self, (path, object): &Version, base: &Dir) -> io::Result<bool> {
        let staged = match &mut self.staged {
            Some(staged) => staged,
            none => none.insert(Index::copy(&self.mirror.repository, base)?.entries()?),
        };
        let mut entries = staged.get(path).into_iter().flatten();
        Ok(entries.any(|entry| entry.object == *object))
    }

    /// Whether a commit that these refs lead to has this version.
    fn is_in(&self, refs: &[&str], (path, object): &Version) -> bool {
        let find = format!("--find-object={object}");
        let log = "--literal-pathspecs log -1 -m -s --full-history --no-renames --format=%H";
        let args = log.split(' ').chain(refs.iter().copied());
        let found = self.mirror.repository.git(&args.collect::<Vec<_>>());
        let found = found.and_then(|mut git| {
            git.0.arg(find).arg("--").arg(os_path(path));
            git.run("")
        });
        found.is_ok_and(|commit| !commit.is_empty())
    }
}

/// The path without its `..`.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
