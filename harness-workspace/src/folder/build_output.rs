//! Tells build and dependency folders from source that has a name like theirs.
//!
//! A model must not be able to hide a change by making a source directory look like output. So a directory that has
//! once counted always counts, and a nested one is output only if a manifest lies beside it, where adding one is a
//! visible change.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use globset::{GlobBuilder, GlobSet};

use super::{FolderSettings, disk::os_path, invalid, join};
use crate::{git, walk::gitignore_above};

/// Directory names that only tools use.
const GENERATED: &str = "node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .gradle \
    .next .nuxt .svelte-kit .turbo .parcel-cache .dart_tool .zig-cache .stack-work .nyc_output .tap";
/// Directory names that mean output if git ignores them.
const IGNORED: &str = "build _build .build dist obj vendor coverage htmlcov";
/// Marker files that a tool puts in its output directory.
const TAGS: &str = "CACHEDIR.TAG pyvenv.cfg CMakeCache.txt";
const TARGET_MANIFESTS: &str = "Cargo.toml pom.xml build.sbt";
const MANIFESTS: &str = "Cargo.toml pom.xml build.sbt package.json pyproject.toml setup.py requirements.txt go.mod \
    CMakeLists.txt meson.build Makefile build.gradle build.gradle.kts mix.exs composer.json Gemfile Package.swift";

#[derive(Default)]
pub(super) struct Counts {
    skip: GlobSet,
    keep: GlobSet,
    /// Holds a marker file for each directory that is named like output and has counted all the same.
    marks: PathBuf,
    repository: PathBuf,
    tracked: OnceLock<HashSet<String>>,
}

fn among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

pub(super) fn is_generated(name: &str) -> bool {
    among(GENERATED, name) || name.ends_with(".egg-info")
}

/// Whether a directory has a name with which it might not count.
pub(super) fn may_be_output(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let may_be_tagged = ["target", "build", "cmake-build"]
        .iter()
        .any(|start| name.starts_with(start));
    may_be_tagged
        || name.contains("venv")
        || among("env .env .cache", name)
        || is_generated(name)
        || among(IGNORED, name)
}

/// Whether a folder that does not count holds what a project needs in order to run, and not what it makes.
pub fn holds_dependencies(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || folder.ends_with("vendor")
        || folder.join("pyvenv.cfg").exists()
}

impl Counts {
    pub(super) fn new(root: &Path, store: &Path, settings: &FolderSettings) -> io::Result<Self> {
        let globs = |key: &str, globs: &[String]| {
            let glob = |glob: &String| {
                let folder = glob
                    .trim_start_matches("./")
                    .trim_end_matches("/**")
                    .trim_matches('/');
                GlobBuilder::new(folder).literal_separator(true).build()
            };
            let globs = globs
                .iter()
                .map(glob)
                .collect::<Result<Vec<_>, _>>()
                .and_then(GlobSet::new);
            globs.map_err(|error| invalid(format!("`{key}`: {error}")))
        };
        let skip = globs("skip", &settings.skip)?;
        let keep = globs("keep", &settings.keep)?;
        Ok(Self {
            skip,
            keep,
            marks: store.join("counted"),
            repository: root.into(),
            tracked: OnceLock::new(),
        })
    }

    /// Whether the settings leave this file out.
    pub(super) fn skips(&self, folder: &str, name: &str) -> bool {
        !self.skip.is_empty() && self.skip.is_match(join(folder, name))
    }

    /// Whether the folder at `path` counts, given that its parent does.
    pub(super) fn folder(&self, root: &Path, path: &str) -> bool {
        if self.skip.is_match(path) {
            return false;
        }
        !may_be_output(path)
            || self.keep.is_match(path)
            || self.mark(path).exists()
            || !is_output(root, path)
            || self
                .tracked
                .get_or_init(|| tracked(&self.repository))
                .contains(path)
    }

    pub(super) fn mark_counted(&self, path: &str) -> io::Result<()> {
        if may_be_output(path) && !self.keep.is_match(path) && !self.mark(path).exists() {
            fs::create_dir_all(&self.marks)?;
            fs::write(self.mark(path), path)?;
        }
        Ok(())
    }

    fn mark(&self, path: &str) -> PathBuf {
        self.marks
            .join(blake3::hash(path.as_bytes()).to_hex().as_str())
    }
}

fn is_output(root: &Path, path: &str) -> bool {
    let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
    let folder = root.join(os_path(path));
    let beside = root.join(os_path(parent));
    let holds =
        |folder: &Path, names: &str| names.split(' ').any(|name| folder.join(name).exists());
    is_generated(name)
        || (name == "target" && holds(&beside, TARGET_MANIFESTS))
        || (holds(&folder, TAGS) && (parent.is_empty() || holds(&beside, MANIFESTS)))
        || (among(IGNORED, name)
            && holds(&beside, MANIFESTS)
            && gitignore_above(root, &folder)(&folder, true))
}

/// The directories that are named like output and in which git tracks a file.
fn tracked(root: &Path) -> HashSet<String> {
    let files = git::tracked(root);
    let parents: HashSet<_> = files
        .iter()
        .filter_map(|file| Path::new(file).parent())
        .collect();
    let folders = parents
        .into_iter()
        .flat_map(Path::ancestors)
        .filter_map(Path::to_str);
    folders
        .filter(|folder| may_be_output(folder))
        .map(String::from)
        .collect()
}
