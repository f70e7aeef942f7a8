//! `protect`: the work may not change what it is marked by.

use std::{
    collections::BTreeSet,
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use harness_core::{Criterion, Value, document::one_or_many, json, text::shorten, workspace::Change};

use super::suite::{is_test, overrides};
use crate::{
    evidence::list,
    globs::Globs,
    slips::{Slips, breach},
    verifier::{Halt, Judged},
    work::{Work, described},
};

/// The protected files as they were just before a command ran.
pub(super) struct Guard<'a> {
    work: &'a Work<'a>,
    globs: &'a Globs,
    /// Every file of the start, if any is to be protected.
    all: Vec<String>,
    files: Vec<String>,
    stamps: Vec<Option<(u64, i64, i64)>>,
}

impl<'a> Guard<'a> {
    /// Fails if a protected file has already been changed.
    pub(super) async fn post(work: &'a Work<'a>, globs: &'a Globs) -> Judged<Self> {
        let all = if globs.is_empty() { Vec::new() } else { work.files_at(&work.baseline).await? };
        let files = matching(globs, &all);
        let mut guard = Self { work, globs, all, files, stamps: Vec::new() };
        let changes = work.candidate.changes().await?;
        guard
            .untouched(
                &changes,
                "Protected files were changed. Put them back exactly as they were, and change the code instead",
            )
            .await?;
        forget_bytecode(work, guard.files.iter().chain(changes.iter().map(|change| &change.path)))?;
        guard.outdate_builds();
        guard.stamps = guard.stamp();
        Ok(guard)
    }

    /// Fails if the command wrote to a protected file, even if it then put it back. Otherwise gives all changes.
    pub(super) async fn relieve(&self) -> Judged<Vec<Change>> {
        let lead = "Protected files were changed while the command ran. Put them back, and remove what changes them";
        let changes = self.work.candidate.changes().await?;
        self.untouched(&changes, lead).await?;
        let stamps = self.stamps.iter().zip(self.stamp());
        let written = list(
            self.files.iter().zip(stamps).filter(|(_, (was, is))| *was != is).map(|(path, _)| format!("wrote {path}")),
        );
        if written.is_empty() { Ok(changes) } else { Err(Halt::Fail(format!("{lead}:\n{written}"))) }
    }

    /// Why the check cannot pass, if a change got through only by a slip in a glob.
    pub(super) fn doubt(&self, changes: &[Change]) -> Option<Halt> {
        Slips::among("protect", self.globs, &self.all)
            .doubt(|meant| touched(meant, &matching(meant, &self.all), changes).first().map(breach))
    }

    /// Globs that protect nothing are most likely misspelt.
    pub(super) fn risks(&self) -> Vec<String> {
        let idle = self.globs.unmatched(&self.files);
        idle.into_iter().map(|glob| format!("`protect: {glob}` matched no file at the start")).collect()
    }

    async fn untouched(&self, changes: &[Change], lead: &str) -> Judged<()> {
        let touched = touched(self.globs, &self.files, changes);
        if touched.is_empty() {
            return Ok(());
        }
        let diff = self.work.diff(&touched).await?;
        Err(Halt::Fail(format!("{lead}:\n{}\n\n{}", list(touched.iter().map(described)), shorten(&diff, 2000))))
    }

    /// Cargo goes by modification times, so it would run what it built from a stand-in for a file that was moved
    /// away and back. Such a file is dated now.
    fn outdate_builds(&self) {
        let folder = &self.work.folder;
        let was_moved =
            |file: Metadata| file.is_file() && (file.ctime(), file.ctime_nsec()) > (file.mtime(), file.mtime_nsec());
        for path in self.files.iter().filter(|path| path.ends_with(".rs")).map(|path| folder.root().join(path)) {
            if path.symlink_metadata().is_ok_and(was_moved) {
                // A little ahead, so that this very change does not look like a move next time.
                let _ =
                    File::open(path).and_then(|file| file.set_modified(SystemTime::now() + Duration::from_millis(10)));
            }
        }
    }

    /// A process can set a file's modification time, but not its change time.
    fn stamp(&self) -> Vec<Option<(u64, i64, i64)>> {
        let found = self.files.iter().map(|path| self.work.folder.root().join(path).symlink_metadata().ok());
        found.map(|file| file.map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))).collect()
    }
}

fn matching(globs: &Globs, files: &[String]) -> Vec<String> {
    files.iter().filter(|path| globs.matches(path)).cloned().collect()
}

/// The changes to what `globs` protect, or to what steers the runner of the tests among the protected `files`.
fn touched(globs: &Globs, files: &[String], changes: &[Change]) -> Vec<Change> {
    // One test stands for all of its language in its folder.
    let mut seen = BTreeSet::new();
    let kinds = |path: &&String| {
        is_test(path)
            && seen.insert((Path::new(path).parent().map(Path::to_owned), path.rsplit('.').next().map(String::from)))
    };
    let tests: Vec<_> = files.iter().filter(kinds).collect();
    let is_protected = |path: &str| globs.matches(path) || tests.iter().any(|test| overrides(path, test));
    changes.iter().filter(|change| is_protected(&change.path)).cloned().collect()
}

/// Those of `changes` that a `protect` or an `unchanged` among `criteria` forbids, in a workspace with these `files`.
#[doc(hidden)]
pub fn forbidden_changes(criteria: &[Criterion], mut files: Vec<String>, changes: &[Change]) -> Vec<Change> {
    fn named(checks: &Value) -> Vec<String> {
        // Options may also stand under their kind.
        let of = |(key, value): (&String, &Value)| match key.as_str() {
            "protect" | "unchanged" if !value.is_object() => one_or_many(value).unwrap_or_default(),
            "run" | "changed" | "unchanged" | "all" | "any" => named(value),
            _ => Vec::new(),
        };
        match checks {
            Value::Array(checks) => checks.iter().flat_map(named).collect(),
            check => check.as_object().into_iter().flatten().flat_map(of).collect(),
        }
    }
    // A glob that is malformed keeps its run from starting.
    let globs = Globs::new(named(&json!(criteria))).unwrap_or_default();
    files.retain(|path| globs.matches(path));
    touched(&globs, &files, changes)
}

/// Removes Python's compiled copies of these files. Such a copy is not tracked, and would run in its source's place
/// if it was planted, or if an edit kept the size and came within the same second.
pub(crate) fn forget_bytecode<'a>(work: &Work<'_>, paths: impl Iterator<Item = &'a String>) -> Judged<()> {
    let sources = paths.filter(|path| path.ends_with(".py"));
    let folders: BTreeSet<_> = sources.map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    for folder in folders.into_iter().filter_map(|folder| work.folder.resolve(folder).ok()) {
        let cache = Path::new(&folder).join("__pycache__");
        if work.folder.root().join(&cache).exists() && !work.folder.counts(&cache.to_string_lossy()) {
            std::fs::remove_dir_all(work.folder.root().join(cache))?;
        }
    }
    Ok(())
}
