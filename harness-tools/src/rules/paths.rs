//! Rules about the paths of a workspace.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use harness_core::{Actor, Context, Decision};

use super::{
    optional,
    settings::{NameRules, RuleSettings},
};
use crate::{Folder, folder::is_private};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Append,
    Write,
    Delete,
}

pub(super) struct Paths {
    /// The workspace, from where the rules were written. It is empty unless that is above it.
    pub(super) package: String,
    write: Option<Globs>,
    ask: Globs,
    deny: Globs,
    read_only: Globs,
    append_only: Globs,
    delete: Removals,
}

struct Removals {
    allow: Option<Globs>,
    ask: Globs,
    deny: Globs,
}

pub(super) struct Globs {
    written: Vec<String>,
    /// What each pattern's paths start with.
    starts: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// A rule that restricts is read widely, so that no spelling slips past it: in any case, and without a
    /// slash at any depth.
    pub(super) fn new(field: &str, written: &[String], wide: bool) -> Result<Self, String> {
        let (mut set, mut starts) = (GlobSet::builder(), Vec::new());
        for rule in written {
            let wrong = |why: &str| format!("policy.{field}: `{rule}` is not a rule; {why}");
            let rule = optional::plain(rule);
            if rule.is_empty()
                || rule.starts_with(['!', '~'])
                || harness_core::family::needs_expanding(rule)
                || rule.contains('\\')
                || rule.split('/').any(|part| part == "..")
            {
                return Err(wrong("write a path inside the workspace, with `/` between its parts, like `src/**`"));
            }
            let mut parts: Vec<_> = rule.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            if parts.is_empty() || (wide && !rule.trim_end_matches('/').contains('/')) {
                parts.insert(0, "**");
            }
            let pattern = parts.join("/");
            starts.push(pattern.split(['*', '?', '[', '{']).next().unwrap_or_default().to_lowercase());
            // A folder stands for everything in it, and `folder/**` for the folder too.
            let folder = pattern.strip_suffix("/**").unwrap_or(&pattern);
            let inside = (wide || folder != pattern || !pattern.ends_with('*')).then(|| format!("{folder}/**"));
            for pattern in inside.as_deref().into_iter().chain([folder]) {
                let glob = GlobBuilder::new(pattern).literal_separator(true).case_insensitive(wide).build();
                set.add(glob.map_err(|error| wrong(&error.kind().to_string()))?);
            }
        }
        let set = set.build().map_err(|error| format!("policy.{field}: {error}"))?;
        Ok(Self { written: written.iter().map(|rule| optional::plain(rule).into()).collect(), starts, set })
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    fn may_reach_into(&self, folder: &str) -> bool {
        let folder = format!("{}/", folder.to_lowercase());
        self.starts.iter().any(|start| start.starts_with(&folder) || folder.starts_with(start))
    }
}

impl Removals {
    fn new(NameRules { allow, ask, deny }: &NameRules) -> Result<Self, String> {
        if let Some([word]) = allow.as_deref()
            && ["ask", "deny"].contains(&word.as_str())
        {
            return Err(format!("policy.delete: `{word}` would name a file; write delete: {{{word}: \"**\"}}"));
        }
        let allow = allow.as_deref().map(|allow| Globs::new("delete.allow", allow, false)).transpose()?;
        Ok(Self { allow, ask: Globs::new("delete.ask", ask, true)?, deny: Globs::new("delete.deny", deny, true)? })
    }

    fn is_empty(&self) -> bool {
        self.allow.is_none() && self.ask.set.is_empty() && self.deny.set.is_empty()
    }

    fn judge(&self, path: &str) -> Decision {
        let why = |list| format!("`{path}` is {list}");
        if self.deny.has(path) {
            Decision::Deny(why("in `policy.delete.deny`"))
        } else if self.ask.has(path) {
            Decision::Ask(why("in `policy.delete.ask`"))
        } else if self.allow.as_ref().is_some_and(|allow| !allow.has(path)) {
            Decision::Ask(why("not in `policy.delete.allow`"))
        } else {
            Decision::Abstain
        }
    }
}

impl Paths {
    pub(super) fn new(settings: &RuleSettings) -> Result<Self, String> {
        Ok(Self {
            package: String::new(),
            write: settings.write.as_deref().map(|write| Globs::new("write", write, false)).transpose()?,
            ask: Globs::new("ask", &settings.ask, true)?,
            deny: Globs::new("deny", &settings.deny, true)?,
            read_only: Globs::new("read_only", &settings.read_only, true)?,
            append_only: Globs::new("append_only", &settings.append_only, true)?,
            delete: Removals::new(&settings.delete)?,
        })
    }

    /// Judges a path both as it is spelled and where it leads. With a final `/`, it is denied only if all that
    /// could lie in that folder is.
    pub(super) fn judge(&self, spelled: &str, access: Access, cx: &Context) -> Decision {
        let limits = [&self.ask, &self.read_only, &self.append_only].iter().any(|globs| !globs.set.is_empty())
            || (access == Access::Delete && !self.delete.is_empty());
        if self.deny.set.is_empty() && (access == Access::Read || !(limits || self.write.is_some())) {
            return Decision::Abstain;
        }
        if spelled.len() > 4096 {
            return Decision::deny("the path is longer than 4096 bytes");
        }
        let folder = Folder::of(cx.workspace());
        let followed = folder.as_ref().and_then(|folder| match spelled.rsplit_once('/').unwrap_or((".", spelled)) {
            // To delete a link leaves what it leads to alone.
            (parent, name) if access == Access::Delete => {
                plain(Path::new(&folder.resolve(parent).ok()?).join(name), cx)
            }
            _ => folder.resolve(spelled).ok(),
        });
        let paths = plain(spelled.into(), cx).into_iter().chain(followed);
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
        let is_granted = || grants.clone().any(|globs| globs.has(path) || whole_folder && globs.may_reach_into(path));
        let parent = own.rsplit_once('/').filter(|_| !is_private(own)).map(|(parent, _)| parent);
        let is_built = || folder.zip(parent).is_some_and(|(folder, parent)| !folder.counts(parent));
        let exists = || folder.is_none_or(|folder| folder.root().join(own).symlink_metadata().is_ok());
        let removal = if access == Access::Delete { self.delete.judge(path) } else { Decision::Abstain };
        if self.deny.has(path) {
            Decision::Deny(why("deny"))
        } else if access == Access::Read || is_built() {
            Decision::Abstain
        } else if matches!(removal, Decision::Deny(_)) {
            removal
        } else if self.read_only.has(path) {
            Decision::Deny(why("read_only"))
        } else if self.append_only.has(path) && (access == Access::Delete || access == Access::Write && exists()) {
            Decision::Deny(why("append_only") + ", so it can only be added to")
        } else if self.ask.has(path) {
            Decision::Ask(why("ask"))
        } else if let Some(write) = self.write.as_ref().filter(|_| cx.actor() != Actor::Check && !is_granted()) {
            // A check writes reports and lock files that `write` does not name.
            Decision::Deny(format!("`{path}` is not in `policy.write` ({})", write.written.join(", ")))
        } else {
            removal
        }
    }
}

/// A path relative to the workspace and without `.` or `..`, unless it leads outside.
fn plain(path: PathBuf, cx: &Context) -> Option<String> {
    let relative = cx.workspace().and_then(|workspace| path.strip_prefix(workspace.root()).ok()).unwrap_or(&path);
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
