//! `protect`: the run must not modify the files that judge it.

use std::{
    collections::BTreeSet,
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use harness_core::{text::shorten, workspace::Change};

use crate::{
    evidence::list,
    halt::{CheckResult, Halt},
    protection::Protection,
    work::{Work, described, paths_at},
};

/// The protected files as they were just before a command ran.
pub(super) struct Guard<'a> {
    work: &'a Work<'a>,
    protection: Protection,
    files: Vec<String>,
    tests: Vec<String>,
    stamps: Vec<Option<(u64, i64, i64)>>,
    /// The changes to protected files that a person has let stay.
    excused: Vec<Change>,
    pub(super) risks: Vec<String>,
}

impl<'a> Guard<'a> {
    /// Fails if the run has already changed a protected file.
    pub(super) async fn before_command(
        work: &'a Work<'a>,
        protection: Protection,
    ) -> CheckResult<Self> {
        let mut files = if protection.closed.is_empty() {
            Vec::new()
        } else {
            paths_at(&work.folder, &work.baseline).await?
        };
        files.retain(|path| protection.closed.matches(path));
        let tests = protection.tests(&files);
        let changes = work.candidate.changes().await?;
        let mut touched: Vec<_> = changes
            .iter()
            .filter(|it| protection.forbids(&it.path, &tests))
            .cloned()
            .collect();
        let excused = touched.clone();
        let risks = work.ask_about_in_doubt(&mut touched).await?;
        if !touched.is_empty() {
            return Err(Halt::Fail(format!(
                "Protected files were changed. Put them back exactly as they were, and change the code instead:\n{}\n\n{}",
                list(touched.iter().map(described)),
                shorten(&work.diff(&touched).await?, 2000)
            )));
        }
        remove_bytecode(
            work,
            files
                .iter()
                .chain(changes.iter().map(|change| &change.path)),
        )?;
        let mut guard = Self {
            work,
            protection,
            files,
            tests,
            stamps: Vec::new(),
            excused,
            risks,
        };
        guard.touch_moved_sources();
        guard.stamps = guard.stamp();
        Ok(guard)
    }

    /// Fails if a protected file was written while the command ran, even if it was then put back.
    /// Otherwise it gives the changes to all other files.
    pub(super) async fn after_command(&self) -> CheckResult<Vec<Change>> {
        let mut changes = self.work.candidate.changes().await?;
        changes.retain(|change| !self.excused.contains(change));
        let stamps = self.stamps.iter().zip(self.stamp());
        let rewritten = self
            .files
            .iter()
            .zip(stamps)
            .filter(|(_, (was, is))| *was != is)
            .map(|(path, _)| path);
        let changed = changes
            .iter()
            .map(|change| &change.path)
            .filter(|path| self.protection.forbids(path, &self.tests));
        let written: BTreeSet<_> = rewritten.chain(changed).collect();
        if written.is_empty() {
            return Ok(changes);
        }
        // It may have been a person, so the model is not told to put anything back.
        Err(Halt::Fail(format!(
            "Protected files were written while the command ran. If your code does that, it must stop:\n{}",
            list(written.into_iter().map(|path| format!("wrote {path}")))
        )))
    }

    /// Cargo goes by modification times, so it would run what it built from a stand-in for a file that was moved
    /// away and back. Such a file is dated now.
    fn touch_moved_sources(&self) {
        let folder = &self.work.folder;
        let was_moved = |file: Metadata| {
            file.is_file() && (file.ctime(), file.ctime_nsec()) > (file.mtime(), file.mtime_nsec())
        };
        for path in self
            .files
            .iter()
            .filter(|path| path.ends_with(".rs"))
            .map(|path| folder.root().join(path))
        {
            if path.symlink_metadata().is_ok_and(was_moved) {
                // A little ahead, so that this very change does not look like a move next time.
                let _ = File::open(path).and_then(|file| {
                    file.set_modified(SystemTime::now() + Duration::from_millis(10))
                });
            }
        }
    }

    /// A process can set a file's modification time, but not its change time.
    fn stamp(&self) -> Vec<Option<(u64, i64, i64)>> {
        let found = self
            .files
            .iter()
            .map(|path| self.work.folder.root().join(path).symlink_metadata().ok());
        found
            .map(|file| file.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())))
            .collect()
    }
}

/// Removes Python's compiled copies of these files. Such a copy is not tracked, and would run in its source's place
/// if it was planted, or if an edit kept the size and came within the same second.
pub(crate) fn remove_bytecode<'a>(
    work: &Work<'_>,
    paths: impl Iterator<Item = &'a String>,
) -> CheckResult<()> {
    let sources = paths.filter(|path| path.ends_with(".py"));
    let folders: BTreeSet<_> = sources
        .map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder))
        .collect();
    for folder in folders
        .into_iter()
        .filter_map(|folder| work.folder.resolve(folder).ok())
    {
        let cache = Path::new(&folder).join("__pycache__");
        if work.folder.root().join(&cache).exists() && !work.folder.counts(&cache.to_string_lossy())
        {
            std::fs::remove_dir_all(work.folder.root().join(cache))?;
        }
    }
    Ok(())
}
