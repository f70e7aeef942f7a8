//! Keeps one private git directory up to date with its repository. Only the files that differ are copied.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    dir::{Dir, Stamps},
    index::{Index, Unseen},
    names::{self, Kind, STASH_LOG},
    redirect,
    repository::Repository,
    settings::{self, Scrub},
};
use crate::folder::checksum;

pub(super) const ALTERNATES: &str = "objects/info/alternates";
/// A reflog grows with the history, so a command gets only its end.
const LOG_TAIL_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Mirror {
    pub(super) repository: Repository,
    pub(super) unseen: Unseen,
    /// The outermost git directory that holds the repository's. For a submodule it is the superproject's.
    pub(super) outer: PathBuf,
    /// The run's `/tmp`, if the private directory lies there and commands are [redirected](redirect) to it.
    pub(super) tmp: Option<PathBuf>,
    /// What the user's git reads settings or runs hooks from.
    pub(super) trusted: Vec<PathBuf>,
    /// The files of both directories when they were last made alike.
    pub(super) real: Stamps,
    pub(super) private: Stamps,
    pub(super) since: Since,
}

/// What has come of a command's changes since then.
#[derive(Serialize, Deserialize, PartialEq)]
pub(super) enum Since {
    Nothing,
    /// Some were left out.
    Reviewed,
    /// All are in the repository, which then had these files.
    Imported(Stamps),
}

fn name_of(path: &Path) -> String {
    format!("{:.12}", checksum(path.as_os_str().as_encoded_bytes()))
}

impl Mirror {
    pub(super) fn new(repository: Repository, outer: PathBuf, tmp: Option<PathBuf>) -> Self {
        Self {
            repository,
            unseen: Unseen::default(),
            outer,
            tmp,
            trusted: Vec::new(),
            real: Stamps::new(),
            private: Stamps::new(),
            since: Since::Reviewed,
        }
    }

    /// The name of the directory that stands for [`outer`](Self::outer).
    pub(super) fn name(&self) -> String {
        name_of(&self.outer)
    }

    /// Where a command finds the real objects and hooks, which it cannot change.
    pub(super) fn alias(&self) -> PathBuf {
        match self.tmp {
            Some(_) => self.repository.common.clone(),
            None => Path::new("/.git-history").join(name_of(&self.repository.common)),
        }
    }

    /// A directory that no command sees, on the private directory's file system.
    pub(super) fn incoming(&self, home: &Path) -> PathBuf {
        let name = name_of(&self.repository.common) + ".incoming";
        match &self.tmp {
            Some(tmp) => tmp.with_file_name(redirect::directory(home) + &name),
            None => home.join(name),
        }
    }

    pub(super) fn private_dir(&self, home: &Path) -> io::Result<Dir> {
        let inner = self.repository.common.strip_prefix(&self.outer);
        let inner = crate::folder::path_text(inner.map_err(io::Error::other)?.as_os_str());
        let holder = match &self.tmp {
            Some(tmp) => Dir::open(tmp)?.inner(&redirect::directory(home), true)?,
            None => Dir::open(home)?,
        };
        holder.inner(&format!("{}/{inner}", self.name()), true)
    }

    /// The repository's state as the command was given it. No command sees this copy.
    pub(super) fn base_dir(&self, home: &Path) -> io::Result<Dir> {
        Dir::open(home)?.inner(&(name_of(&self.repository.common) + ".base"), true)
    }

    pub(super) fn list(&self, dir: &Dir) -> io::Result<Stamps> {
        dir.list(&|path| names::is_listed(path, &self.repository.own))
    }

    pub(super) fn list_real(&self) -> io::Result<Stamps> {
        self.list(&Dir::open(&self.repository.common)?)
    }

    pub(super) fn kind(&self, path: &str) -> Option<Kind> {
        names::kind(path, &self.repository.own)
    }

    pub(super) fn is_current(&self, unseen: &Unseen) -> io::Result<bool> {
        Ok(self.since == Since::Nothing
            && self.unseen == *unseen
            && self.real == self.list_real()?)
    }

    /// Makes the private directory like the real one, but for a command's own settings and worktrees.
    pub(super) fn update(&mut self, home: &Path, unseen: Unseen, scrub: Scrub) -> io::Result<()> {
        let real = Dir::open(&self.repository.common)?;
        let private = self.private_dir(home)?;
        let base = self.base_dir(home)?;
        let real_now = self.list(&real)?;
        let private_now = self.list(&private)?;
        // The command's own index and todo list say the same as the imported ones, and more.
        let keeps_work = matches!(&self.since, Since::Imported(then) if *then == real_now);
        let is_new = |path: &String| real_now.get(path) != self.real.get(path);
        let paths: BTreeSet<_> = [&real_now, &private_now, &self.real]
            .into_iter()
            .flat_map(Stamps::keys)
            .collect();
        let mut paths: Vec<_> = paths
            .into_iter()
            .filter_map(|path| Some((path, self.kind(path)?)))
            .collect();
        // Removals go first, since a file may take a directory's place.
        paths.sort_by_key(|(path, _)| real_now.contains_key(*path));
        let has_new = |wanted| {
            paths
                .iter()
                .any(|(path, kind)| *kind == wanted && is_new(path))
        };
        let has_new_operation = has_new(Kind::Operation);
        for (path, kind) in paths.iter().copied() {
            let is_stale = is_new(path) || private_now.get(path) != self.private.get(path);
            let is_due =
                is_new(path) || (real_now.contains_key(path) && !private_now.contains_key(path));
            if is_new(path) && !matches!(kind, Kind::Settings | Kind::Background) {
                copy(&real, &base, path, kind)?;
            }
            match kind {
                Kind::Settings if is_due && path.ends_with("config.worktree") => {
                    match real.read(path)? {
                        Some(bytes) => private.write(path, &scrub(&bytes), None)?,
                        None => private.remove(path)?,
                    }
                }
                Kind::Background if is_due && self.is_of_use(&real, path)? => {
                    copy(&real, &private, path, kind)?
                }
                Kind::Index if (is_stale && !keeps_work) || self.unseen != unseen => {
                    // A split index needs its shared part, which git finds in the real directory.
                    let index = Index::copy(&self.repository, &base)?;
                    index.mark(&unseen)?;
                    index.save(&private)?;
                }
                Kind::Operation if (is_stale || has_new_operation) && !keeps_work => {
                    copy(&base, &private, path, kind)?
                }
                // A command whose changes cancel out has nothing to import, but the next may rely on its reflog.
                Kind::Log if keeps_work && !is_new(path) => {}
                Kind::Ref | Kind::Log if is_stale => copy(&base, &private, path, kind)?,
                _ => {}
            }
        }
        if has_new(Kind::Settings) || self.unseen != unseen || !private_now.contains_key("config") {
            self.trusted = settings::write(&self.repository, &unseen, &private, scrub)?;
        }
        self.furnish(&private)?;
        self.real = real_now;
        self.private = self.list(&private)?;
        self.unseen = unseen;
        self.since = Since::Nothing;
        Ok(())
    }

    /// An index is large, and that of another worktree is needed only if the worktree is in the workspace.
    fn is_of_use(&self, real: &Dir, path: &str) -> io::Result<bool> {
        let Some(worktree) = path.strip_suffix("index") else {
            return Ok(true);
        };
        let place = real.text(&format!("{worktree}gitdir"))?;
        Ok(place.is_some_and(|place| Path::new(&place).starts_with(&self.repository.workspace)))
    }

    /// Adds what makes it a repository with the real one's objects and hooks.
    fn furnish(&self, private: &Dir) -> io::Result<()> {
        private.inner("refs/heads", true)?;
        private.inner("refs/tags", true)?;
        if self.repository.common.join("lfs").is_dir() {
            private.inner("lfs", true)?;
        }
        let mut alternates = Vec::new();
        for (path, _) in self.object_directories() {
            alternates.extend(path.as_os_str().as_encoded_bytes());
            alternates.push(b'\n');
        }
        private.write(ALTERNATES, &alternates, None)?;
        if self.outer == self.repository.common && self.tmp.is_none() {
            private.inner("hooks", true).map(drop)
        } else {
            private.link("hooks", &self.alias().join("hooks"))
        }
    }

    /// Where a command sees each directory of objects, and where it is. A clone can borrow another's objects.
    pub(super) fn object_directories(&self) -> Vec<(PathBuf, PathBuf)> {
        let own = self.repository.common.join("objects");
        let borrowed =
            fs::read_to_string(self.repository.common.join(ALTERNATES)).unwrap_or_default();
        let borrowed = borrowed.lines().filter(|line| line.ends_with("/objects"));
        let borrowed = borrowed.filter_map(|line| own.join(line).canonicalize().ok());
        let mut all = vec![(self.alias().join("objects"), own.clone())];
        all.extend(borrowed.map(|path| (path.clone(), path)));
        all
    }
}

/// Makes `path` in `to` what it is in `from`.
fn copy(from: &Dir, to: &Dir, path: &str, kind: Kind) -> io::Result<()> {
    let Some(mut file) = from.file(path)? else {
        return to.remove(path);
    };
    let found = file.metadata()?;
    let skipped = match kind {
        Kind::Log if path != STASH_LOG => found.len().saturating_sub(LOG_TAIL_BYTES),
        _ => 0,
    };
    file.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if skipped > 0 {
        let end = bytes.iter().position(|byte| *byte == b'\n');
        bytes.drain(..end.map_or(bytes.len(), |end| end + 1));
    }
    to.write(path, &bytes, Some(found.modified()?))
}
