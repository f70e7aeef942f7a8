//! What a command may not read or change inside the workspace.

mod walk;

use std::{fs, path::PathBuf};

use harness_core::{Actor, Context};

use super::{Mount, View, repository::scrub_settings};
use crate::{Folder, folder::os_path};
use walk::{Finding, Findings, Latest};

/// Test runners keep their caches among the packages.
const PACKAGE_CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".tmp"];

/// The paths of a workspace that must be hidden, made read-only or scrubbed.
#[derive(Default)]
pub(super) struct Survey {
    secret: Vec<PathBuf>,
    configuration: Vec<PathBuf>,
    repositories: Vec<PathBuf>,
    rules: Vec<PathBuf>,
    pub(super) installed: Vec<PathBuf>,
    /// The files and whole folders that the rules say may not change, each with the reason.
    pub(super) frozen: Vec<(PathBuf, String)>,
    built: Vec<PathBuf>,
}

impl Survey {
    /// With `freezes`, what the rules keep `cx`'s actor from changing is made read-only.
    pub(super) fn of(workspace: &Folder, cx: Option<&Context>, freezes: bool) -> Self {
        let latest = cx
            .filter(|cx| cx.actor() == Actor::Model)
            .map(Context::local::<Latest>)
            .unwrap_or_default();
        let mut findings = latest.replace(Findings::default());
        findings.refresh(workspace, cx, freezes);
        let mut survey = Self::default();
        for (relative, finding) in findings.iter() {
            let path = workspace.root().join(os_path(relative));
            match finding {
                Finding::Secret | Finding::Denied => survey.secret.push(path),
                Finding::Configuration => survey.configuration.push(path),
                Finding::Repository => survey.repositories.push(path),
                Finding::Rules => survey.rules.push(path),
                Finding::Installed => survey.installed.push(path),
                Finding::Built => survey.built.push(path),
                Finding::Frozen(why) => survey.frozen.push((path, why.clone())),
            }
        }
        latest.replace(findings);
        survey
    }

    pub(super) fn freeze(&self, view: &mut View) {
        let free: Vec<_> = self
            .built
            .iter()
            .chain(&self.installed)
            .filter(|path| view.at(path) == Some(&Mount::Write))
            .collect();
        self.frozen
            .iter()
            .for_each(|(path, _)| view.cover(path, Mount::Read));
        for folder in free {
            if view.at(folder) == Some(&Mount::Read) {
                view.set(folder, Mount::Write);
            }
        }
    }

    pub(super) fn cover(&self, view: &mut View) {
        self.rules
            .iter()
            .for_each(|path| view.cover(path, Mount::Read));
        for repository in &self.repositories {
            view.cover(repository, Mount::Read);
            scrub_settings(view, repository);
        }
        self.configuration.iter().for_each(|path| view.scrub(path));
        // A link by such a name must not be a way to hide the system or the workspace.
        self.secret
            .iter()
            .filter(|path| !(path.is_symlink() && path.is_dir()))
            .for_each(|path| view.hide(path));
    }

    pub(super) fn seal_packages(&self, view: &mut View) {
        for folder in &self.installed {
            view.cover(folder, Mount::Read);
            let caches = PACKAGE_CACHES.iter().map(|name| folder.join(name));
            if folder.ends_with("node_modules") {
                // Only a folder that exists can be given to a test runner as its own.
                caches.clone().for_each(|cache| _ = fs::create_dir(cache));
            }
            caches
                .filter(|cache| cache.is_dir() && !cache.is_symlink())
                .for_each(|cache| view.cover(&cache, Mount::Scratch));
        }
    }
}
