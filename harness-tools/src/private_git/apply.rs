//! Makes a transition in the real repository, or takes it back. Each part changes only if it is as expected, and one
//! that is done already is skipped, so either can be repeated after a crash.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::UNIX_EPOCH,
};

use harness_core::workspace::Change;

use super::{
    dir::{Dir, bytes_of},
    index,
    names::STASH,
    objects,
    refs::{self, Lock, Refs},
    repository::terminated,
    transition::{Head, Transition, logged_objects},
};
use crate::folder::{directory_of, os_path};

/// How many of a command's commits are looked for on other refs, and shown to an approver.
const MAX_COMMITS: usize = 100;

fn conflict<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(why.into()))
}

impl Transition {
    fn real(&self) -> io::Result<(Dir, Refs)> {
        let dir = Dir::open(&self.repository.common)?;
        let refs = Refs::read(&dir, &self.repository)?;
        Ok((dir, refs))
    }

    fn refs_after(&self, mut refs: Refs) -> Refs {
        for change in &self.refs {
            match &change.after {
                Some(value) => refs.0.insert(change.path.clone(), value.clone()),
                None => refs.0.remove(&change.path),
            };
        }
        refs
    }

    /// Refuses if someone else has changed any part.
    fn check(&self, dir: &Dir, now: &Refs) -> io::Result<()> {
        let is_expected = |change: &Change, value: Option<&String>| {
            value == change.before.as_ref() || value == change.after.as_ref()
        };
        for change in self.stash.iter().chain(&self.operation) {
            if !is_expected(change, dir.text(&change.path)?.as_ref()) {
                return conflict(format!("someone else has changed git's `{}`", change.path));
            }
        }
        let is_head = |path: &str| {
            let depth = path.matches('/').count();
            path == "HEAD"
                || (path.starts_with("worktrees/")
                    && (depth < 2 || path.ends_with('/') && depth == 2 || path.ends_with("/HEAD")))
        };
        let mut elsewhere = Vec::new();
        for head in dir
            .list(&is_head)?
            .keys()
            .filter(|head| **head != self.repository.head())
        {
            elsewhere.extend(dir.text(head)?);
        }
        let after = self.refs_after(now.clone());
        for change in &self.refs {
            let name = &change.path;
            if !is_expected(change, now.0.get(name)) {
                return conflict(format!("someone else has moved `{name}`"));
            }
            if change.after.is_some() && after.clashes(name) {
                return conflict(format!("another ref is in the way of `{name}`"));
            }
            let is_due = now.0.get(name) != change.after.as_ref();
            if is_due
                && !self.is_bare_head(dir, name)?
                && elsewhere.contains(&format!("ref: {name}\n"))
            {
                return conflict(format!("`{name}` is checked out in another worktree"));
            }
        }
        Ok(())
    }

    /// A bare repository's `HEAD` names a branch without having it checked out.
    fn is_bare_head(&self, dir: &Dir, name: &str) -> io::Result<bool> {
        Ok(dir.text("HEAD")? == Some(format!("ref: {name}\n"))
            && dir
                .text("config")?
                .is_some_and(|settings| settings.contains("bare = true")))
    }

    /// Checks it, notes what is checked out, and saves as `pack` the objects that it would leave unreachable.
    pub(super) fn prepare(&mut self, pack: &Path) -> io::Result<()> {
        let (dir, now) = self.real()?;
        self.restack(&dir, &now)?;
        self.check(&dir, &now)?;
        let after = self.refs_after(now.clone());
        let before = self.reversed().refs_after(now);
        self.heads = [&before, &after]
            .map(|refs| Head::of(refs, &self.repository))
            .into();
        let tips = self
            .refs
            .iter()
            .filter_map(|change| change.before.as_deref());
        let stashed = self.stash.iter().flat_map(|stash| {
            let left: BTreeSet<_> = logged_objects(stash.after.as_deref()).collect();
            logged_objects(stash.before.as_deref()).filter(move |object| !left.contains(object))
        });
        let old = tips
            .chain(stashed)
            .chain(self.at_risk.iter().map(String::as_str));
        let old: Vec<_> = old
            .filter(|value| refs::is_object_name(value))
            .map(String::from)
            .collect();
        let remaining = after.0.values().filter(|value| refs::is_object_name(value));
        objects::keep(&self.repository, &old, remaining, pack)
    }

    /// If it fails half way, what it has done is taken back.
    pub(super) fn apply(&self) -> io::Result<()> {
        self.make("a command").inspect_err(|_| {
            let _ = self.reversed().make("undo");
        })
    }

    fn make(&self, message: &str) -> io::Result<()> {
        let (dir, now) = self.real()?;
        self.check(&dir, &now)?;
        let common = &self.repository.common;
        index::apply(&self.repository, &self.index)?;
        let due = self
            .refs
            .iter()
            .filter(|change| now.0.get(&change.path) != change.after.as_ref());
        let mut due: Vec<_> = due.collect();
        // A new ref may need the place of an old one, and `HEAD` may name a new one.
        due.sort_by_key(|change| (change.after.is_some(), change.path.ends_with("HEAD")));
        for change in &due {
            let name = &change.path;
            refs::swap(
                common,
                name,
                change.before.as_deref(),
                change.after.as_deref(),
            )?;
            let log = format!("logs/{name}");
            let is_logged = name.starts_with("refs/heads/") || self.logs.contains_key(&log);
            if change.after.is_none() && name != STASH {
                dir.remove(&log)?;
            } else if is_logged {
                self.log(&log, change.before.as_ref(), change.after.as_ref(), message)?;
            }
        }
        if !due.is_empty() {
            let head = self.repository.head();
            let after = self.refs_after(now.clone());
            let log = format!("{}logs/HEAD", self.repository.own);
            self.log(&log, now.resolve(&head), after.resolve(&head), message)?;
        }
        for change in self.stash.iter().chain(&self.operation) {
            match &change.after {
                Some(text) => Lock::take(common, &change.path)?.commit(&bytes_of(text), None)?,
                None => dir.remove(&change.path)?,
            }
        }
        Ok(())
    }

    /// Adds the command's own lines to a reflog, or else one that says the same.
    fn log(
        &self,
        path: &str,
        old: Option<&String>,
        new: Option<&String>,
        message: &str,
    ) -> io::Result<()> {
        let lines = match (self.logs.get(path), new) {
            (Some(lines), _) => lines.clone(),
            (None, Some(new)) if old != Some(new) => {
                let old = old.cloned().unwrap_or_else(|| "0".repeat(new.len()));
                let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                format!("{old} {new} harness <harness@localhost> {now} +0000\tharness: {message}\n")
            }
            _ => return Ok(()),
        };
        let path = self.repository.common.join(os_path(path));
        fs::create_dir_all(directory_of(&path))?;
        let mut file = File::options().append(true).create(true).open(path)?;
        file.write_all(&bytes_of(&lines))
    }

    /// Refuses if a person has built on it. The refs that the same command has changed, `own`, are not theirs.
    pub(super) fn undo(&self, own: &BTreeSet<&String>, pack: &Path) -> io::Result<()> {
        let (_, now) = self.real()?;
        let mut back = self.reversed();
        let head = Head::of(&now, &self.repository);
        let is_due = |change: &Change| now.0.get(&change.path) != change.before.as_ref();
        let has_branch = self.heads.iter().any(|known| known.branch == head.branch);
        let has_commit = self.heads.iter().any(|known| known.commit == head.commit);
        if !(has_branch && has_commit) {
            let is_under_foot = |change: &&Change| {
                change.path == self.repository.head() || Some(&change.path) == head.branch.as_ref()
            };
            let moves_head = self.refs.iter().filter(is_under_foot).any(is_due);
            if has_branch && (moves_head || !self.index.is_empty() || !self.operation.is_empty()) {
                return conflict("someone has committed or reset since");
            } else if moves_head || !self.operation.is_empty() {
                return conflict("someone has switched to another branch since");
            } else if !self.refs.is_empty() {
                // The index is now that of the other branch.
                back.index.clear();
            }
        }
        if !self.made.is_empty()
            && self
                .refs
                .iter()
                .any(|change| change.path != STASH && is_due(change))
        {
            let contains = self
                .made
                .iter()
                .rev()
                .take(MAX_COMMITS)
                .map(|commit| format!("--contains={commit}"));
            let contains: Vec<_> = contains.collect();
            let args = ["for-each-ref", "--format=%(refname)"]
                .into_iter()
                .chain(contains.iter().map(String::as_str));
            // Git fails if a commit is gone, and then nothing is built on it.
            let holders = self
                .repository
                .git(&args.collect::<Vec<_>>())?
                .run("")
                .unwrap_or_default();
            if let Some(other) = holders
                .lines()
                .map(String::from)
                .find(|name| !own.contains(name))
            {
                return conflict(format!(
                    "`{other}` has its commits, so they are pushed or built on"
                ));
            }
        }
        objects::restore(&self.repository, pack)?;
        back.make("undo")
    }

    /// The new commits with the files that each changes, for the person who approves them.
    pub(crate) fn describe_commits(&self) -> io::Result<String> {
        if self.made.is_empty() {
            return Ok(String::new());
        }
        let args =
            "log --stdin --no-walk --stat --no-ext-diff --no-textconv --no-notes --format=%h%x20%s";
        let commits = terminated(self.made.iter().take(MAX_COMMITS), '\n');
        self.repository
            .git(&args.split(' ').collect::<Vec<_>>())?
            .run(&commits)
    }
}
