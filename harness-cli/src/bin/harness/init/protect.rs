//! Which globs cover a project's tests.

use std::{collections::VecDeque, fs};

use globset::GlobBuilder;
use harness_tools::Folder;

use super::kinds::Kind;

const MOST_ENTRIES: usize = 100_000;

/// The files here, the shallowest first, but for those in hidden, build and dependency folders.
pub fn files() -> Vec<String> {
    let Ok(workspace) = Folder::open(".") else { return Vec::new() };
    let (mut files, mut folders, mut left) = (Vec::new(), VecDeque::from([String::new()]), MOST_ENTRIES);
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(workspace.root().join(&folder)).into_iter().flatten().flatten().take(left) {
            left -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = format!("{folder}{name}");
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(path);
            } else if !name.starts_with('.') && workspace.counts(&path) {
                folders.push_back(path + "/");
            }
        }
    }
    files
}

/// Those of the kind's globs that each cover one of its files which no earlier one does.
pub fn needed(kind: &Kind, files: &[String]) -> Vec<&'static str> {
    let is_own =
        |path: &&String| path.rsplit('.').next().is_some_and(|end| kind.extensions.split(' ').any(|it| it == end));
    let mut uncovered: Vec<_> = files.iter().filter(is_own).collect();
    let covers_more = |glob: &&str| {
        // As in a contract, a bare pattern matches at any depth.
        let depth = if glob.contains('*') && !glob.contains('/') { "**/" } else { "" };
        let Ok(glob) = GlobBuilder::new(&format!("{depth}{glob}")).literal_separator(true).build() else {
            return false;
        };
        let (glob, before) = (glob.compile_matcher(), uncovered.len());
        uncovered.retain(|path| !glob.is_match(path));
        uncovered.len() < before
    };
    kind.protect.split(' ').filter(covers_more).collect()
}
