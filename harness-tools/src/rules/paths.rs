//! Rules about the paths of a workspace.

use std::path::{Component, Path, PathBuf};

use harness_core::{Actor, Context, Decision};

use super::settings::RuleSettings;
use crate::{Folder, PathSet, folder::is_private, path_set::Purpose};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Append,
    Write,
    Delete,
}

pub(super) struct Paths {
    /// The workspace's path from the directory in which the rules were written, if that is above it.
    pub(super) package: String,
    write: Option<PathSet>,
    ask: PathSet,
    deny: PathSet,
    read_only: PathSet,
    append_only: PathSet,
    allow_delete: Option<PathSet>,
    ask_delete: PathSet,
    deny_delete: PathSet,
}

impl Paths {
    pub(super) fn new(settings: &RuleSettings) -> Result<Self, String> {
        if let Some([word]) = settings.delete.allow.as_deref()
            && ["ask", "deny"].contains(&word.as_str())
        {
            return Err(format!(
                "policy.delete: `{word}` would name a file; write delete: {{{word}: \"**\"}}"
            ));
        }
        let read = |field: &str, rules: &[String], purpose| {
            PathSet::compile(rules, purpose).map_err(|why| format!("policy.{field}: {why}"))
        };
        let allow = |field, rules: Option<&[String]>| {
            rules
                .map(|rules| read(field, rules, Purpose::Allow))
                .transpose()
        };
        let restrict = |field, rules| read(field, rules, Purpose::Restrict);
        Ok(Self {
            package: String::new(),
            write: allow("write", settings.write.as_deref())?,
            ask: restrict("ask", &settings.ask)?,
            deny: restrict("deny", &settings.deny)?,
            read_only: restrict("read_only", &settings.read_only)?,
            append_only: restrict("append_only", &settings.append_only)?,
            allow_delete: allow("delete.allow", settings.delete.allow.as_deref())?,
            ask_delete: restrict("delete.ask", &settings.delete.ask)?,
            deny_delete: restrict("delete.deny", &settings.delete.deny)?,
        })
    }

    /// Decides on reading a path that begins with `..`. Only rules that were written above the workspace can name it.
    pub(super) fn authorize_above(&self, spelled: &str) -> Decision {
        let mut parts: Vec<_> = self.package.split_terminator('/').collect();
        for part in spelled.split('/') {
            if part != ".." {
                parts.push(part);
            } else if parts.pop().is_none() {
                return Decision::Abstain;
            }
        }
        let path = parts.join("/");
        if self.deny.matches(&path) {
            Decision::Deny(format!("`{path}` is in `policy.deny`"))
        } else {
            Decision::Abstain
        }
    }

    /// Whether any rule is about this kind of access.
    fn restricts(&self, access: Access) -> bool {
        let any = |allow: &Option<_>, sets: &[&PathSet]| {
            allow.is_some() || sets.iter().any(|set| !set.is_empty())
        };
        !self.deny.is_empty()
            || (access != Access::Read
                && any(
                    &self.write,
                    &[&self.ask, &self.read_only, &self.append_only],
                ))
            || (access == Access::Delete
                && any(&self.allow_delete, &[&self.ask_delete, &self.deny_delete]))
    }

    /// Decides on a path both as it is spelled and where its links lead. A path with a final `/` is denied only if
    /// everything that could be in that directory is.
    pub(super) fn authorize(&self, spelled: &str, access: Access, cx: &Context) -> Decision {
        if !self.restricts(access) {
            return Decision::Abstain;
        }
        if spelled.len() > 4096 {
            return Decision::deny("the path is longer than 4096 bytes");
        }
        let folder = Folder::of(cx.workspace());
        let followed = folder.as_ref().and_then(|folder| {
            match spelled.rsplit_once('/').unwrap_or((".", spelled)) {
                // Deleting a link does not touch its target.
                (parent, name) if access == Access::Delete => {
                    normalize(Path::new(&folder.resolve(parent).ok()?).join(name), cx)
                }
                _ => folder.resolve(spelled).ok(),
            }
        });
        let paths = normalize(spelled.into(), cx).into_iter().chain(followed);
        let answers = paths.map(|path| self.rule_for(&path, spelled.ends_with('/'), access, cx));
        answers
            .reduce(Decision::strictest)
            .unwrap_or_else(|| Decision::Deny(format!("`{spelled}` is outside the workspace")))
    }

    fn rule_for(&self, own: &str, whole_folder: bool, access: Access, cx: &Context) -> Decision {
        let folder = Folder::of(cx.workspace());
        let folder = folder.as_ref();
        let path = format!("{}/{own}", self.package);
        let path = path.trim_matches('/');
        let why = |field| format!("`{path}` is in `policy.{field}`");
        let grants = self.write.iter().chain([&self.ask, &self.append_only]);
        let is_granted = || {
            grants
                .clone()
                .any(|set| set.matches(path) || whole_folder && set.may_match_inside(path))
        };
        let parent = own
            .rsplit_once('/')
            .filter(|_| !is_private(own))
            .map(|(parent, _)| parent);
        let is_build_output = || {
            folder
                .zip(parent)
                .is_some_and(|(folder, parent)| !folder.counts(parent))
        };
        let exists =
            || folder.is_none_or(|folder| folder.root().join(own).symlink_metadata().is_ok());
        let is_delete = access == Access::Delete;
        if self.deny.matches(path) {
            Decision::Deny(why("deny"))
        } else if access == Access::Read || is_build_output() {
            Decision::Abstain
        } else if is_delete && self.deny_delete.matches(path) {
            Decision::Deny(why("delete.deny"))
        } else if self.read_only.matches(path) {
            Decision::Deny(why("read_only"))
        } else if self.append_only.matches(path)
            && (is_delete || access == Access::Write && exists())
        {
            Decision::Deny(why("append_only") + ", so it can only be added to")
        } else if self.ask.matches(path) {
            Decision::Ask(why("ask"))
        } else if let Some(write) = self
            .write
            .as_ref()
            .filter(|_| cx.actor() != Actor::Check && !is_granted())
        {
            // A check writes reports and lock files that `write` does not name.
            Decision::Deny(format!("`{path}` is not in `policy.write` ({write})"))
        } else if is_delete && self.ask_delete.matches(path) {
            Decision::Ask(why("delete.ask"))
        } else if is_delete
            && self
                .allow_delete
                .as_ref()
                .is_some_and(|allow| !allow.matches(path))
        {
            Decision::Ask(format!("`{path}` is not in `policy.delete.allow`"))
        } else {
            Decision::Abstain
        }
    }
}

/// A path relative to the workspace and without `.` or `..`, unless it leads outside.
fn normalize(path: PathBuf, cx: &Context) -> Option<String> {
    let relative = cx
        .workspace()
        .and_then(|workspace| path.strip_prefix(workspace.root()).ok())
        .unwrap_or(&path);
    let mut parts = Vec::new();
    for part in relative.components() {
        match part {
            Component::Normal(name) => parts.push(name.to_str()?),
            Component::ParentDir => _ = parts.pop()?,
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(parts.join("/"))
}
