//! Works out what a command has done to its private git directory, and refuses what would harm the real one.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
};

use harness_core::{Context, text::shorten, workspace::Change};

use super::{
    contents::{Contents, Version},
    dir::{Dir, Stamps},
    index::{self, Entry, Index, SUBMODULE},
    mirror::{ALTERNATES, Mirror},
    names::{self, Kind, STASH_LOG},
    objects,
    refs::{self, Refs},
    transition::{Transition, logged_objects},
};
use crate::folder::{checksum, os_path};

/// The other refs, such as `refs/replace/`, change how git reads the history.
const NAMESPACES: &str = "heads tags remotes notes bisect rewritten original";

pub(super) struct Proposal {
    pub(super) transition: Transition,
    /// What the model must be told.
    pub(super) notes: Vec<String>,
    /// Whether the command's index can stand for the repository's once the transition is made.
    pub(super) is_faithful: bool,
}

struct Inspection<'a> {
    mirror: &'a Mirror,
    private: Dir,
    base: Dir,
    files: Stamps,
    /// The objects that the new state needs.
    needed: Vec<String>,
    /// The versions of files that the command has staged.
    staged: Vec<Version>,
    cx: &'a Context,
    proposal: Proposal,
}

fn refusal<T>(why: String) -> io::Result<T> {
    Err(io::Error::other(why))
}

fn differences(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<Change> {
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changes = paths.into_iter().map(|path| Change {
        path: path.clone(),
        before: before.get(path).cloned(),
        after: after.get(path).cloned(),
    });
    changes
        .filter(|change| change.before != change.after)
        .collect()
}

/// There is none, and no process is started, if the command has left the directory alone.
pub(super) fn of(mirror: &Mirror, home: &Path, cx: &Context) -> io::Result<Option<Proposal>> {
    let mut inspection = Inspection::new(mirror, home, cx)?;
    let is_whole = inspection.private.file(ALTERNATES)?.is_some()
        && inspection.private.inner("refs", false).is_ok()
        && inspection.files.contains_key(&mirror.repository.head());
    if !is_whole {
        return refusal("it removed a part of the git directory".into());
    }
    if inspection.files == mirror.private {
        return Ok(None);
    }
    inspection.run(home)?;
    Ok(Some(inspection.proposal))
}

/// Only the new entries of the stash, for a command whose other changes are refused.
pub(super) fn stashing(mirror: &Mirror, home: &Path, cx: &Context) -> io::Result<Transition> {
    let repository = &mirror.repository;
    let mut inspection = Inspection::new(mirror, home, cx)?;
    let only_stash = |dir| {
        let mut refs = Refs::read(dir, repository)?;
        refs.0.retain(|name, _| name == names::STASH);
        io::Result::Ok(refs)
    };
    let before = only_stash(&inspection.base)?;
    let after = only_stash(&inspection.private)?;
    inspection.take_refs(&before, &after)?;
    inspection.take_stash()?;
    let part = inspection.proposal.transition.split_off_stashing();
    if part.is_empty() || after.0.is_empty() {
        return refusal("it has stashed nothing".into());
    }
    objects::import(repository, &inspection.private, &mirror.incoming(home))?;
    inspection.check_commits()?;
    Ok(part)
}

impl<'i> Inspection<'i> {
    fn new(mirror: &'i Mirror, home: &Path, cx: &'i Context) -> io::Result<Self> {
        let private = mirror.private_dir(home)?;
        Ok(Self {
            mirror,
            files: mirror.list(&private)?,
            private,
            base: mirror.base_dir(home)?,
            needed: Vec::new(),
            staged: Vec::new(),
            cx,
            proposal: Proposal {
                transition: Transition::new(mirror.repository.clone()),
                notes: Vec::new(),
                is_faithful: true,
            },
        })
    }

    fn has_changed(&self, kind: Kind) -> bool {
        let before = &self.mirror.private;
        let mut paths = self.files.keys().chain(before.keys());
        paths.any(|path| {
            self.files.get(path) != before.get(path) && self.mirror.kind(path) == Some(kind)
        })
    }

    fn run(&mut self, home: &Path) -> io::Result<()> {
        let repository = &self.mirror.repository;
        if self.has_changed(Kind::Settings) {
            let note = "The change to git's settings holds only for your commands. The repository's own cannot be changed.";
            self.proposal.notes.push(note.into());
        }
        let before = Refs::read(&self.base, repository)?;
        let after = Refs::read(&self.private, repository)?;
        self.take_refs(&before, &after)?;
        self.take_stash()?;
        if self.has_changed(Kind::Operation) {
            self.take_operation()?;
        }
        let indexes = self
            .has_changed(Kind::Index)
            .then(|| self.take_index())
            .transpose()?;
        if self.proposal.transition.is_empty() {
            return Ok(());
        }
        self.take_logs()?;
        objects::import(repository, &self.private, &self.mirror.incoming(home))?;
        if let Some([old, new]) = indexes.filter(|_| !self.proposal.transition.index.is_empty()) {
            let head = repository.head();
            let was_staged = old.staged(before.resolve(&head))?;
            self.check_index(&was_staged, &new.staged(after.resolve(&head))?)?;
            let entries = old.entries()?;
            let transition = &mut self.proposal.transition;
            transition.index_summary = Some(index::summary(&entries, &transition.index)?);
        }
        self.check_commits()
    }

    fn take_refs(&mut self, before: &Refs, after: &Refs) -> io::Result<()> {
        let repository = &self.mirror.repository;
        for change in differences(&before.0, &after.0) {
            let name = &change.path;
            let local = name.strip_prefix(&repository.own).unwrap_or(name);
            let is_within = |space: &str| local.starts_with(&format!("refs/{space}/"));
            let is_head = *name == repository.head();
            if !(is_head || name == names::STASH || NAMESPACES.split(' ').any(is_within)) {
                self.proposal.notes.push(format!(
                    "The change to `{}` was not kept.",
                    shorten(name, 200)
                ));
                continue;
            }
            // A branch that stands for another would get round the branch rules.
            let may_name = |target: &str| {
                let is_remote = is_within("remotes") && target.starts_with("refs/remotes/");
                refs::is_valid_name(target)
                    && (is_remote || (is_head && target.starts_with("refs/heads/")))
            };
            let is_sound = |value: &String| {
                refs::is_object_name(value) || refs::target(value).is_some_and(may_name)
            };
            if !refs::is_valid_name(name) || !change.after.iter().all(is_sound) {
                return refusal(format!("`{}` is not a valid ref", shorten(name, 200)));
            }
            if let Some(object) = change
                .after
                .as_ref()
                .filter(|value| refs::is_object_name(value))
            {
                let peel = if is_head || is_within("heads") {
                    "^{commit}"
                } else {
                    ""
                };
                self.needed.push(format!("{object}{peel}"));
            }
            self.proposal.transition.refs.push(change);
        }
        Ok(())
    }

    /// The stash's reflog is its list of entries.
    fn take_stash(&mut self) -> io::Result<()> {
        let change = Change {
            path: STASH_LOG.into(),
            before: self.base.text(STASH_LOG)?,
            after: self.private.text(STASH_LOG)?,
        };
        if change.before != change.after {
            let old: BTreeSet<_> = logged_objects(change.before.as_deref()).collect();
            let new =
                logged_objects(change.after.as_deref()).filter(|object| !old.contains(object));
            self.needed.extend(new.map(String::from));
            self.proposal.transition.stash = Some(change);
        }
        Ok(())
    }

    fn take_operation(&mut self) -> io::Result<()> {
        let read = |dir: &Dir, files: &Stamps| {
            let mut texts = BTreeMap::new();
            for path in files
                .keys()
                .filter(|path| self.mirror.kind(path) == Some(Kind::Operation))
            {
                texts.extend(dir.text(path)?.map(|text| (path.clone(), text)));
            }
            io::Result::Ok(texts)
        };
        let before = read(&self.base, &self.mirror.real)?;
        let inert = |(path, text): (String, String)| {
            let text = names::inert(&path, &text, before.get(&path).map(String::as_str))?;
            Some((path, text))
        };
        let after = read(&self.private, &self.files)?
            .into_iter()
            .filter_map(inert)
            .collect();
        let label = |texts: &BTreeMap<String, String>| {
            let digest = checksum(format!("{texts:?}").as_bytes());
            // Git leaves this file behind.
            let is_over = texts.keys().all(|path| path.ends_with("REBASE_HEAD"));
            (!is_over).then(|| format!("{} {digest:.7}", names::operation(texts.keys())))
        };
        let transition = &mut self.proposal.transition;
        transition.operation = differences(&before, &after);
        for change in &transition.operation {
            self.needed.extend(named_object(&change.after));
            transition.at_risk.extend(named_object(&change.before));
        }
        transition.operation_summary = (before != after).then(|| Change {
            path: "operation".into(),
            before: label(&before),
            after: label(&after),
        });
        Ok(())
    }

    /// Returns the index that the command was given, and the one that it left.
    fn take_index(&mut self) -> io::Result<[Index<'i>; 2]> {
        let repository = &self.mirror.repository;
        let old = Index::copy(repository, &self.base)?;
        let new = Index::copy(repository, &self.private)?;
        let entries = new.entries()?;
        self.proposal.is_faithful = index::is_marked(&entries, &self.mirror.unseen);
        self.proposal.transition.index = index::differences(&old.entries()?, &entries);
        Ok([old, new])
    }

    fn check_index(
        &mut self,
        was_staged: &BTreeSet<String>,
        is_staged: &BTreeSet<String>,
    ) -> io::Result<()> {
        let has_submodule = |entries: &[Entry]| entries.iter().any(|entry| entry.mode == SUBMODULE);
        let blobs = |entries: &[Entry]| {
            let files = entries.iter().filter(|entry| entry.mode != SUBMODULE);
            files.map(|entry| entry.object.clone()).collect::<Vec<_>>()
        };
        let is_odd =
            |part: &str| ["", ".", ".."].contains(&part) || part.eq_ignore_ascii_case(".git");
        let transition = &mut self.proposal.transition;
        let mut behind = Vec::new();
        for change in std::mem::take(&mut transition.index) {
            let path = &change.path;
            if path.split('/').any(is_odd) {
                return refusal(format!("the index names `{}`", shorten(path, 200)));
            }
            if self.mirror.unseen.contains(path) {
                // The command has not seen the file, so its entry may only follow the commit.
                if is_staged.contains(path) {
                    self.proposal.is_faithful = false;
                    continue;
                }
                behind.push(path.clone());
            }
            if is_staged.contains(path) {
                if has_submodule(&change.after) && !has_submodule(&change.before) {
                    return refusal(new_submodule(path));
                }
                self.needed.extend(blobs(&change.after));
                let versions = blobs(&change.after).into_iter();
                self.staged
                    .extend(versions.map(|blob| (path.clone(), blob)));
            }
            if was_staged.contains(path) {
                transition.at_risk.extend(blobs(&change.before));
            }
            transition.index.push(change);
        }
        if !behind.is_empty() {
            self.proposal.notes.push(format!(
                "These files are hidden or outside the workspace, so git has left them as they were, and they now count \
                 as modified: {}",
                shorten(&behind.join(", "), 500)
            ));
        }
        Ok(())
    }

    fn check_commits(&mut self) -> io::Result<()> {
        let repository = &self.mirror.repository;
        let made = objects::new_commits(repository, &self.needed)?;
        let touched = objects::touched(repository, &made)?;
        if let Some(path) = touched.submodules.first() {
            return refusal(new_submodule(path));
        }
        let is_only_unseen = |path: &&String| {
            self.mirror.unseen.contains(path)
                && repository
                    .root
                    .join(os_path(path))
                    .symlink_metadata()
                    .is_ok()
        };
        if let Some(path) = touched.deleted.iter().find(is_only_unseen) {
            return refusal(format!(
                "a commit deletes `{path}`, which exists but which commands cannot see"
            ));
        }
        let mut contents = Contents::new(self.mirror, self.cx);
        let transition = &mut self.proposal.transition;
        let tips = transition.refs.iter().filter(|it| it.path != names::STASH);
        let tips = tips.filter_map(|change| named_object(&change.after));
        let authored = objects::authored(repository, &tips.collect::<Vec<_>>())?;
        let (commits, messages): (Vec<_>, Vec<_>) = authored.into_iter().unzip();
        if messages.iter().any(|text| self.cx.mask(text) != *text) {
            return refusal("a commit's message holds a secret".into());
        }
        contents.check_hidden(&objects::touched(repository, &commits)?.written)?;
        contents.check_sealed(&touched.written, &self.base)?;
        contents.check_sealed(&self.staged, &self.base)?;
        transition.made = made;
        transition.messages = messages;
        Ok(())
    }

    /// The lines that the command has added to the reflogs. None is ever taken away.
    fn take_logs(&mut self) -> io::Result<()> {
        for (path, stamp) in &self.files {
            let is_log = self.mirror.kind(path) == Some(Kind::Log) && path != STASH_LOG;
            if !is_log || self.mirror.private.get(path) == Some(stamp) {
                continue;
            }
            let before = self.base.text(path)?.unwrap_or_default();
            let after = self.private.text(path)?.unwrap_or_default();
            let is_sound = |lines: &&str| {
                lines.ends_with('\n')
                    && logged_objects(Some(lines)).count() == lines.lines().count()
            };
            if let Some(lines) = after.strip_prefix(&before).filter(is_sound) {
                self.proposal
                    .transition
                    .logs
                    .insert(path.clone(), lines.into());
            }
        }
        Ok(())
    }
}

/// The user's `git status` would run in whatever repository lies at that path, and obey its settings.
fn new_submodule(path: &str) -> String {
    format!(
        "it adds `{}` as a submodule, which only a person may do",
        shorten(path, 200)
    )
}

/// The object whose name is all that a file holds.
fn named_object(text: &Option<String>) -> Option<String> {
    let name = text.as_ref()?.trim_end();
    (refs::is_object_name(name) && name.contains(|c| c != '0')).then(|| name.into())
}
