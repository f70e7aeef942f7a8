//! What a project's own files tell an agent: a map, rules and skills.

mod map;
mod rules;

use std::sync::mpsc;

use harness_core::{document::read_text, source::Opening};
use harness_tools::{
    Folder,
    folder::{is_credential, is_private, may_show, walk::walker},
};
use ignore::{WalkBuilder, WalkState};

pub use map::ProjectMap;
pub use rules::ProjectRules;

const NEEDS_FOLDER: &str =
    "a project's map and rules need a workspace, such as a `Folder`, whose root is a directory";

/// The paths of the files that `wanted` picks by name, in no order, outside build and dependency folders.
fn walk(folder: &Folder, use_ignore_files: bool, wanted: fn(&str) -> bool) -> Vec<String> {
    let mut walker = walker(folder.root(), |_| true);
    if !use_ignore_files {
        walker = WalkBuilder::new(folder.root());
        walker.standard_filters(false);
    }
    let (found, paths) = mpsc::channel();
    let root = folder.root().to_string_lossy();
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else {
                return WalkState::Continue;
            };
            let whole = entry.path().to_string_lossy();
            let path = whole
                .strip_prefix(&*root)
                .unwrap_or(&whole)
                .trim_start_matches('/');
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                return if folder.counts(path) {
                    WalkState::Continue
                } else {
                    WalkState::Skip
                };
            }
            if wanted(split(path).1) {
                let _ = found.send(path.to_owned());
            }
            WalkState::Continue
        })
    });
    paths.try_iter().collect()
}

/// A path's folder, which is empty for the root, and its name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.into()
    } else {
        format!("{folder}/{name}")
    }
}

/// The text of a file of at most `max_bytes`, which is 1 MiB or less. A link is followed only to an ordinary file of
/// the workspace.
fn read(folder: &Folder, path: &str, max_bytes: u64) -> Result<String, String> {
    let problem = |why: &dyn std::fmt::Display| format!("{path}: {why}");
    let real = folder.resolve(path).map_err(|error| problem(&error))?;
    if is_credential(&real) || is_private(&real) {
        return Err(problem(&"it is, or leads to, a file that no model may see"));
    }
    let real = folder.root().join(real);
    let file = real
        .metadata()
        .ok()
        .filter(|file| file.is_file())
        .ok_or_else(|| problem(&"there is no such file"))?;
    if file.len() > max_bytes {
        return Err(problem(&format_args!(
            "it is larger than the limit of {} KiB",
            max_bytes >> 10
        )));
    }
    let text = read_text(real, 1).map_err(|error| problem(&error))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// The files that a run is about to start on. A dry run's copy may not have been made yet.
fn opening_folder(run: &Opening<'_>) -> Option<Folder> {
    let folder = Folder::of(run.workspace())?;
    Some(
        folder
            .origin()
            .filter(|_| !folder.root().exists())
            .cloned()
            .unwrap_or(folder),
    )
}

/// Runs file work off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.to_string())?
}
