//! Finds the paths that need a mount. For a model's commands it keeps them, and looks only at what has changed.

use std::{
    collections::BTreeMap,
    fs::{self, FileType},
    iter::successors,
    ops::Range,
    sync::Mutex,
};

use harness_core::{Context, Contract, Decision, Local, tool::Target};

use crate::{
    Folder,
    folder::{Cursor, holds_dependencies, is_credential, is_protected, os_path, path_text},
};

/// Each read-only path costs a mount. Beyond this many, a forbidden change is rolled back after the command instead.
const MAX_FROZEN: usize = 2000;
/// A build folder may have to be made beside one of these.
const MANIFESTS: [&str; 6] = [
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];

pub(super) enum Finding {
    Secret,
    /// The rules say that it may not be read.
    Denied,
    Configuration,
    Repository,
    Rules,
    Installed,
    Built,
    /// The rules say that it may not change, for this reason.
    Frozen(String),
}

/// The findings for a run's latest command.
#[derive(Default)]
pub(super) struct Latest(Mutex<Findings>);

impl Latest {
    /// Leaves `findings` for the next command. One that comes while they are out starts afresh.
    pub(super) fn replace(&self, findings: Findings) -> Findings {
        let replaced = self
            .0
            .lock()
            .map(|mut it| std::mem::replace(&mut *it, findings));
        replaced.unwrap_or_default()
    }
}

impl Local for Latest {}

#[derive(Default)]
pub(super) struct Findings {
    /// It is of one folder only, so with any other there are no notices.
    cursor: Cursor,
    /// The contracts of the run and those above it, whose rules were asked, and whether they freeze paths.
    terms: (Vec<Contract>, bool),
    by_path: BTreeMap<String, Vec<Finding>>,
    /// The directories that were entered, and whether what they hold may be frozen.
    entered: BTreeMap<String, bool>,
    frozen: usize,
}

struct Walk<'a> {
    findings: &'a mut Findings,
    workspace: &'a Folder,
    cx: Option<&'a Context>,
    /// The directories that have yet to be listed.
    open: Vec<(String, bool)>,
}

impl Findings {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Finding)> {
        self.by_path
            .iter()
            .flat_map(|(path, findings)| findings.iter().map(move |finding| (path, finding)))
    }

    pub(super) fn refresh(&mut self, workspace: &Folder, cx: Option<&Context>, freezes: bool) {
        let runs = successors(cx.cloned(), Context::parent);
        let terms = (runs.map(|cx| cx.contract()).collect(), freezes);
        let notices = workspace.notices(&mut self.cursor).filter(|notices| {
            self.terms == terms && !notices.keys().any(|path| bears_on_others(path))
        });
        let Some(notices) = notices else {
            *self = Self {
                cursor: self.cursor,
                terms,
                ..Self::default()
            };
            return Walk::new(self, workspace, cx).list_all(String::new(), freezes);
        };
        let mut walk = Walk::new(self, workspace, cx);
        // A rule may reopen a path, as when the run has to put a protected file back.
        let reopened = walk
            .findings
            .iter()
            .filter(|(path, finding)| match finding {
                Finding::Denied => walk.denial(Target::Read((*path).clone())).is_none(),
                Finding::Frozen(_) => {
                    let is_folder = walk.findings.entered.contains_key(*path);
                    walk.denial(append_to(path, is_folder)).is_none()
                }
                _ => false,
            });
        let reopened: Vec<_> = reopened.map(|(path, _)| path.clone()).collect();
        for path in notices.into_keys().chain(reopened) {
            walk.revisit(path);
        }
    }

    fn add(&mut self, path: &str, finding: Finding) {
        self.frozen += usize::from(matches!(finding, Finding::Frozen(_)));
        self.by_path.entry(path.into()).or_default().push(finding);
    }

    /// Forgets `path` and all below it.
    fn forget(&mut self, path: &str) {
        self.entered.remove(path);
        self.entered
            .extract_if(below(path), |_, _| true)
            .for_each(drop);
        let own = self.by_path.remove(path);
        let inside = self.by_path.extract_if(below(path), |_, _| true);
        let all = inside.map(|(_, findings)| findings).chain(own).flatten();
        self.frozen -= all.filter(|it| matches!(it, Finding::Frozen(_))).count();
    }
}

/// The paths inside a directory, given that `0` follows `/`.
fn below(path: &str) -> Range<String> {
    format!("{path}/")..format!("{path}0")
}

/// Whether a change to this file can change the findings for other paths.
fn bears_on_others(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name) || (is_protected(path) && ![".git", ".harness"].contains(&name))
}

fn append_to(path: &str, is_folder: bool) -> Target {
    Target::Append(format!("{path}{}", if is_folder { "/" } else { "" }))
}

impl<'a> Walk<'a> {
    fn new(findings: &'a mut Findings, workspace: &'a Folder, cx: Option<&'a Context>) -> Self {
        Self {
            findings,
            workspace,
            cx,
            open: Vec::new(),
        }
    }

    fn denial(&self, target: Target) -> Option<String> {
        match self.cx?.judge(&target) {
            Decision::Deny(why) => Some(why),
            _ => None,
        }
    }

    fn revisit(&mut self, path: String) {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let Some(&freeze) = self.findings.entered.get(parent) else {
            return;
        };
        self.findings.forget(&path);
        let Ok(found) = self
            .workspace
            .root()
            .join(os_path(&path))
            .symlink_metadata()
        else {
            return;
        };
        self.visit(&path, name, Some(found.file_type()), freeze);
        if let Some((folder, freeze)) = self.open.pop() {
            self.list_all(folder, freeze);
        }
    }

    fn list_all(&mut self, folder: String, freeze: bool) {
        self.open.push((folder, freeze));
        while let Some((folder, freeze)) = self.open.pop() {
            self.workspace.monitor(&folder);
            let Ok(entries) = fs::read_dir(self.workspace.root().join(os_path(&folder))) else {
                // A command could make it readable again, with whatever it holds.
                self.findings.add(&folder, Finding::Secret);
                continue;
            };
            let slash = if folder.is_empty() { "" } else { "/" };
            for entry in entries.flatten() {
                let name = path_text(&entry.file_name());
                let path = format!("{folder}{slash}{name}");
                self.visit(&path, &name, entry.file_type().ok(), freeze);
            }
            self.findings.entered.insert(folder, freeze);
        }
    }

    fn visit(&mut self, path: &str, name: &str, kind: Option<FileType>, freeze: bool) {
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        let place = || self.workspace.root().join(os_path(path));
        // A folder named `.env` is a virtual environment.
        let is_key = is_credential(&format!("{name}{}", if is_folder { "/-" } else { "" }));
        let is_built = is_folder && !self.workspace.counts_directory(path);
        let closed = match name {
            ".git" => Some(Finding::Repository),
            ".harness" => Some(Finding::Secret),
            _ if is_key && name != ".npmrc" => Some(Finding::Secret),
            _ if self.denial(Target::Read(path.into())).is_some() => Some(Finding::Denied),
            _ if is_built && holds_dependencies(&place()) => Some(Finding::Installed),
            _ => is_built.then_some(Finding::Built),
        };
        if let Some(finding) = closed {
            return self.findings.add(path, finding);
        }
        let may_freeze = freeze
            && self.findings.frozen < MAX_FROZEN
            && !kind.is_some_and(|kind| kind.is_symlink())
            && !(is_folder && MANIFESTS.iter().any(|name| place().join(name).exists()));
        let why = may_freeze
            .then(|| self.denial(append_to(path, is_folder)))
            .flatten();
        if is_folder {
            self.open.push((path.into(), freeze && why.is_none()));
        }
        let findings = [
            why.map(Finding::Frozen),
            is_protected(name).then_some(Finding::Rules),
            (name == ".npmrc").then_some(Finding::Configuration),
        ];
        for finding in findings.into_iter().flatten() {
            self.findings.add(path, finding);
        }
    }
}
