//! A change to one repository's state, as data: enough to judge it, make it and take it back.

use std::collections::{BTreeMap, BTreeSet};

use harness_core::workspace::Change;
use serde::{Deserialize, Serialize};

use super::{
    index::Restaged,
    names::STASH,
    refs::{self, Refs},
    repository::Repository,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Transition {
    pub(super) repository: Repository,
    /// `HEAD` is among them.
    pub(super) refs: Vec<Change>,
    /// The text of the stash's reflog.
    pub(super) stash: Option<Change>,
    /// The texts of the files of a merge, rebase or the like.
    pub(super) operation: Vec<Change>,
    pub(super) operation_summary: Option<Change>,
    pub(super) index: Vec<Restaged>,
    pub(super) index_summary: Option<Change>,
    /// The lines to add to each reflog.
    pub(super) logs: BTreeMap<String, String>,
    /// The commits that the command made.
    pub(super) made: Vec<String>,
    /// The messages of those that a ref other than the stash leads to.
    #[serde(skip)]
    pub(super) messages: Vec<String>,
    /// The objects that only the old index or operation may lead to.
    pub(super) at_risk: Vec<String>,
    /// What is checked out before and after, as last [prepared](Self::prepare).
    pub(super) heads: Vec<Head>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) branch: Option<String>,
    pub(super) commit: Option<String>,
}

impl Head {
    pub(super) fn of(refs: &Refs, repository: &Repository) -> Self {
        let head = repository.head();
        Self {
            branch: refs
                .0
                .get(&head)
                .and_then(|value| refs::target(value))
                .map(String::from),
            commit: refs.resolve(&head).cloned(),
        }
    }
}

/// The object that each line of a reflog leads to.
pub(super) fn logged_objects(log: Option<&str>) -> impl Iterator<Item = &str> {
    let objects = log
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split(' ').nth(1));
    objects.filter(|object| refs::is_object_name(object))
}

fn branch_of(change: &Change) -> Option<&str> {
    change.path.strip_prefix("refs/heads/")
}

impl Transition {
    pub(super) fn new(repository: Repository) -> Self {
        Self {
            repository,
            refs: Vec::new(),
            stash: None,
            operation: Vec::new(),
            operation_summary: None,
            index: Vec::new(),
            index_summary: None,
            logs: BTreeMap::new(),
            made: Vec::new(),
            messages: Vec::new(),
            at_risk: Vec::new(),
            heads: Vec::new(),
        }
    }

    /// Takes out everything.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.repository.clone()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.refs.is_empty()
            && self.stash.is_none()
            && self.operation.is_empty()
            && self.index.is_empty()
    }

    /// The branches that it makes, moves or deletes.
    pub(crate) fn branches(&self) -> impl Iterator<Item = &str> {
        self.refs.iter().filter_map(branch_of)
    }

    /// Takes out the changes to these branches, and those that make no sense without them.
    pub(crate) fn split_off_branches(&mut self, branches: &BTreeSet<String>) -> Self {
        let is_named =
            |change: &Change| branch_of(change).is_some_and(|name| branches.contains(name));
        let new = self
            .refs
            .iter()
            .filter(|change| is_named(change) && change.before.is_none());
        let new: Vec<_> = new.map(|change| format!("ref: {}", change.path)).collect();
        let goes_along = |change: &Change| match &change.after {
            Some(value) => new.contains(value),
            // It may have been renamed.
            None => branch_of(change).is_some() && !new.is_empty(),
        };
        self.split_off_refs(|change| is_named(change) || goes_along(change))
    }

    /// The message of each commit that it brings.
    pub(crate) fn messages(&self) -> &[String] {
        let moves_refs = self.refs.iter().any(|change| change.path != STASH);
        if moves_refs { &self.messages } else { &[] }
    }

    /// Takes out the changes to all refs but the stash. The index stays, so the work of a commit is left staged.
    pub(crate) fn split_off_commits(&mut self) -> Self {
        self.split_off_refs(|change| change.path != STASH)
    }

    fn split_off_refs(&mut self, is_taken: impl Fn(&Change) -> bool) -> Self {
        let mut part = Self::new(self.repository.clone());
        if !self.refs.iter().any(&is_taken) {
            return part;
        }
        // A merge or rebase whose result is not kept has not ended.
        part.operation = std::mem::take(&mut self.operation);
        part.operation_summary = self.operation_summary.take();
        let head = Some(self.repository.head()).filter(|_| !part.operation.is_empty());
        let is_taken =
            |change: &mut Change| is_taken(change) || Some(&change.path) == head.as_ref();
        part.refs = self.refs.extract_if(.., is_taken).collect();
        part.made = self.made.clone();
        part.logs = self.logs.clone();
        self.logs
            .remove(&format!("{}logs/HEAD", self.repository.own));
        part
    }

    pub(super) fn reversed(&self) -> Self {
        let reverse = |changes: &[Change]| changes.iter().map(Change::reversed).collect();
        let restaged = |change: &Restaged| Restaged {
            path: change.path.clone(),
            before: change.after.clone(),
            after: change.before.clone(),
        };
        Self {
            refs: reverse(&self.refs),
            stash: self.stash.as_ref().map(Change::reversed),
            operation: reverse(&self.operation),
            index: self.index.iter().map(restaged).collect(),
            ..Self::new(self.repository.clone())
        }
    }

    /// What it changes, in a person's words, with a short label for each version.
    pub(crate) fn summary(&self) -> Vec<Change> {
        let label = |value: &String| match refs::target(value) {
            Some(target) => target
                .strip_prefix("refs/heads/")
                .unwrap_or(target)
                .to_owned(),
            None => format!("{value:.7}"),
        };
        let entries = |log: &Option<String>| {
            let objects: Vec<_> = logged_objects(log.as_deref()).collect();
            Some(format!("{} up to {:.7}", objects.len(), objects.last()?))
        };
        let refs = self
            .refs
            .iter()
            .filter(|change| change.path != STASH || self.stash.is_none());
        let refs = refs.map(|change| Change {
            path: match change
                .path
                .strip_prefix(&self.repository.own)
                .unwrap_or(&change.path)
            {
                name if let Some(branch) = name.strip_prefix("refs/heads/") => {
                    format!("branch {branch}")
                }
                name if let Some(tag) = name.strip_prefix("refs/tags/") => format!("tag {tag}"),
                name => name.into(),
            },
            before: change.before.as_ref().map(label),
            after: change.after.as_ref().map(label),
        });
        let stash = self.stash.iter().map(|change| Change {
            path: "stash".into(),
            before: entries(&change.before),
            after: entries(&change.after),
        });
        let index = self
            .index_summary
            .clone()
            .filter(|_| !self.index.is_empty());
        let place = match self
            .repository
            .root
            .strip_prefix(&self.repository.workspace)
        {
            Ok(inside) if !inside.as_os_str().is_empty() => format!(" in {}", inside.display()),
            _ => String::new(),
        };
        let all = refs
            .chain(stash)
            .chain(index)
            .chain(self.operation_summary.clone());
        all.map(|change| Change {
            path: format!("git {}{place}", change.path),
            ..change
        })
        .collect()
    }
}
