//! A new entry of the stash may be the only copy of work that has left the files, so it outlasts what goes wrong around it.

use std::{collections::BTreeSet, io, sync::Mutex};

use harness_core::{Context, Local};

use super::{
    dir::Dir,
    names::{STASH, STASH_LOG},
    refs::Refs,
    transition::{Transition, logged_objects},
};
use crate::{
    Folder,
    folder::{os_path, path_text},
};

/// The entries that the run had popped or dropped, and that its undo has brought back so far.
#[derive(Default)]
struct Restored(Mutex<BTreeSet<String>>);

impl Local for Restored {}

impl Transition {
    /// The lines that it adds to the stash's reflog, if it takes none away.
    fn stashed_lines(&self) -> Option<&str> {
        let stash = self.stash.as_ref()?;
        let before = stash.before.as_deref().unwrap_or_default();
        stash.after.as_ref()?.strip_prefix(before)
    }

    /// Takes out the new entries of the stash, if it only gains some.
    pub(crate) fn split_off_stashing(&mut self) -> Self {
        let mut part = Self::new(self.repository.clone());
        if self.stashed_lines().is_some() {
            part.stash = self.stash.take();
            let refs = self.refs.extract_if(.., |change| change.path == STASH);
            part.refs = refs.collect();
        }
        part
    }

    /// Puts the new entries on top of those that a person has stashed or left while the command ran.
    pub(super) fn restack(&mut self, dir: &Dir, now: &Refs) -> io::Result<()> {
        let Some(lines) = self.stashed_lines().map(String::from) else {
            return Ok(());
        };
        let log = dir.text(STASH_LOG)?;
        let text = log.clone().unwrap_or_default();
        let Some(stash) = self.stash.as_mut() else {
            return Ok(());
        };
        if log != stash.before && !text.contains(&lines) {
            stash.before = log;
            stash.after = Some(text + &lines);
            for change in self.refs.iter_mut().filter(|change| change.path == STASH) {
                change.before = now.0.get(STASH).cloned();
            }
        }
        Ok(())
    }

    /// Refuses to undo a new entry if one of its files may not be put back: someone else has changed it, or no
    /// checkpoint has it.
    pub(super) fn check_unstashing(&self, cx: &Context) -> io::Result<()> {
        let Some(stash) = &self.stash else {
            return Ok(());
        };
        let before: BTreeSet<_> = logged_objects(stash.before.as_deref()).collect();
        let after: BTreeSet<_> = logged_objects(stash.after.as_deref()).collect();
        let restored = cx.local::<Restored>();
        let mut restored = restored.0.lock().unwrap_or_else(|it| it.into_inner());
        restored.extend(before.difference(&after).map(|entry| entry.to_string()));
        let folder = Folder::of(cx.workspace());
        let stays_gone = |path: &String| {
            let is_unsaved = folder.as_ref().is_some_and(|it| !it.counts_file(path));
            is_unsaved || cx.file_history(path).changed_by_others
        };
        for entry in after
            .difference(&before)
            .filter(|it| !restored.contains(**it))
        {
            let mut paths = self.stashed_paths(entry)?.into_iter();
            if let Some(path) = paths.find(stays_gone) {
                return Err(io::Error::other(format!(
                    "the stash entry {entry:.7} stays, since it has the earlier `{path}`, which undo may not be able to put back"
                )));
            }
        }
        Ok(())
    }

    /// The paths in the workspace that an entry holds.
    fn stashed_paths(&self, entry: &str) -> io::Result<Vec<String>> {
        let repository = &self.repository;
        let base = format!("{entry}^");
        let untracked = format!("{entry}^3");
        let tracked = ["diff-tree", "-r", "-z", "--name-only", &base, entry];
        let untracked = ["ls-tree", "-r", "-z", "--name-only", &untracked];
        let mut listing = String::new();
        for args in [&tracked[..], &untracked] {
            // Git fails if the entry is gone, or has no untracked files.
            listing += &repository.git(args)?.run("").unwrap_or_default();
        }
        let inside = |path| {
            let place = repository.root.join(os_path(path));
            let inside = place.strip_prefix(&repository.workspace).ok()?;
            Some(path_text(inside.as_os_str()))
        };
        Ok(listing.split_terminator('\0').filter_map(inside).collect())
    }

    /// The entry in which a rebase or merge that it begins keeps the uncommitted changes.
    pub(crate) fn autostash(&self) -> Option<&str> {
        let mut files = self.operation.iter();
        let file = files.find(|file| file.path.to_lowercase().ends_with("autostash"))?;
        Some(file.after.as_ref()?.trim_end())
    }
}
