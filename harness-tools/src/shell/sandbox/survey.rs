//! What a command may not read or change inside the workspace.

use std::{fs, path::PathBuf};

use harness_core::{Context, Decision, tool::Target};

use super::{Mount, View, repository::scrub_settings};
use crate::{
    Folder,
    folder::{holds_dependencies, is_credential, is_protected, path_text},
};

/// Test runners keep their caches among the packages.
const PACKAGE_CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".tmp"];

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
        let denial = |target: Target| match cx?.judge(&target) {
            Decision::Deny(why) => Some(why),
            _ => None,
        };
        let mut survey = Self::default();
        let mut folders = vec![(workspace.root().to_owned(), String::new(), freezes)];
        while let Some((folder, prefix, freeze)) = folders.pop() {
            let Ok(entries) = fs::read_dir(&folder) else {
                // A command could make it readable again, with whatever it holds.
                survey.secret.push(folder);
                continue;
            };
            for entry in entries.flatten() {
                let name = entry.file_name();
                let path = entry.path();
                let name = path_text(&name);
                let kind = entry.file_type().ok();
                let relative = format!("{prefix}{name}");
                let is_folder = kind.is_some_and(|kind| kind.is_dir());
                // A folder named `.env` is a virtual environment.
                let is_key = is_credential(&if is_folder {
                    format!("{name}/-")
                } else {
                    name.clone()
                });
                let is_built = is_folder && !workspace.counts_directory(&relative);
                match &*name {
                    ".git" => survey.repositories.push(path),
                    ".harness" => survey.secret.push(path),
                    _ if is_key && name != ".npmrc"
                        || denial(Target::Read(relative.clone())).is_some() =>
                    {
                        survey.secret.push(path)
                    }
                    _ if is_built && holds_dependencies(&path) => survey.installed.push(path),
                    _ if is_built => survey.built.push(path),
                    _ => {
                        let relative = if is_folder { relative + "/" } else { relative };
                        let may_freeze = freeze
                            && survey.frozen.len() < MAX_FROZEN
                            && !kind.is_some_and(|kind| kind.is_symlink())
                            && !(is_folder
                                && MANIFESTS.iter().any(|name| path.join(name).exists()));
                        let why = may_freeze
                            .then(|| denial(Target::Append(relative.clone())))
                            .flatten();
                        let frozen = why.is_some();
                        survey.frozen.extend(why.map(|why| (path.clone(), why)));
                        survey
                            .rules
                            .extend(is_protected(&name).then(|| path.clone()));
                        survey
                            .configuration
                            .extend((name == ".npmrc").then(|| path.clone()));
                        folders.extend(is_folder.then_some((path, relative, freeze && !frozen)));
                    }
                }
            }
        }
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
