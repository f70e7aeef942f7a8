//! A copy of the workspace, in which a check runs its command on other files than today's.

use std::{
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use harness_core::workspace::{Change, Checkpoint};
use harness_tools::{Folder, shell::quote};
use regex::{Captures, Regex};

use crate::{
    evidence::re,
    halt::{CheckResult, blocking},
    test_files::is_test,
    work::{Work, paths_at},
};

pub(crate) struct Scratch {
    pub(crate) folder: Folder,
    /// Shell code that points the toolchains at the copy.
    exports: String,
}

impl Scratch {
    pub(crate) async fn of(work: &Work<'_>, state: &Checkpoint) -> CheckResult<Self> {
        let folder = work.folder.scratch(state).await?;
        let mut exports = String::new();
        // An editable install names the real folder. Where the sandbox cannot show the copy there, `PYTHONPATH` comes
        // before it.
        let roots = python_roots(folder.root(), &paths_at(&work.folder, state).await?);
        if !roots.is_empty() {
            exports += &format!(
                "[ {} -ef . ] || export PYTHONPATH={}${{PYTHONPATH:+:$PYTHONPATH}}; ",
                quote(&folder.real().root().to_string_lossy()),
                quote(&roots.join(":"))
            );
        }
        // In a shared build folder, Cargo would take what the copy built for the real folder's, and the reverse.
        if folder.root().join("Cargo.toml").is_file() {
            let target = quote(&folder.root().join("target").to_string_lossy());
            exports +=
                &format!("export CARGO_TARGET_DIR={target} CARGO_BUILD_BUILD_DIR={target}; ");
        }
        Ok(Self { folder, exports })
    }

    /// `line`, made to use the copy wherever it would use the real folder.
    pub(crate) fn redirect(&self, line: &str) -> String {
        let named = format!(
            r#"(^|[^\w./-]){}($|[/\s;&|'"():])"#,
            regex::escape(&self.folder.real().root().to_string_lossy())
        );
        let copy = |around: &Captures<'_>| {
            format!(
                "{}{}{}",
                &around[1],
                self.folder.root().display(),
                &around[2]
            )
        };
        let moved = Regex::new(&named).map_or(line.into(), |named| named.replace_all(line, copy));
        format!("{}{moved}", self.exports)
    }

    /// A copy that also has what Cargo has built, so that it compiles only the workspace's own crates.
    pub(crate) async fn for_tests(work: &Work<'_>, state: &Checkpoint) -> CheckResult<Self> {
        let copy = Self::of(work, state).await?;
        let folder = work.folder.clone();
        blocking(move || {
            // At worst the build is cold. The sandbox adds more where it shows the copy at the workspace's path.
            let _ = folder.warm(copy.folder.root(), false);
            Ok(copy)
        })
        .await
    }

    /// Makes `changes`, and writes or removes `files`.
    pub(crate) async fn alter(
        &self,
        changes: &[Change],
        files: Vec<(String, Option<Vec<u8>>)>,
    ) -> CheckResult<()> {
        // They must be newer than any object file that was copied, and some versions of `make` count whole seconds.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        tokio::time::sleep(Duration::from_millis(1020 - u64::from(now.subsec_millis()))).await;
        let all = [changes, &self.folder.stage(files).await?].concat();
        match self.folder.apply(&all).await?.first() {
            Some(path) => Err(io::Error::other(format!(
                "{path} could not be replaced in a scratch copy"
            ))
            .into()),
            None => Ok(()),
        }
    }
}

/// The folders from which the Python projects among `files` are imported.
fn python_roots(root: &Path, files: &[String]) -> Vec<String> {
    let manifest = re!(r"^(.*/)?(pyproject\.toml|setup\.py|setup\.cfg)$");
    let projects = files
        .iter()
        .filter_map(|path| Some(manifest.captures(path)?.get(1).map_or("", |it| it.as_str())));
    let mut projects: Vec<_> = projects.filter(|folder| !is_test(folder)).collect();
    projects.sort_by_key(|folder| (folder.len(), *folder));
    projects.dedup();
    let import_root = |folder: &&str| {
        let source = root.join(folder).join("src");
        let is_layout = source.is_dir() && !source.join("__init__.py").exists();
        if is_layout { source } else { root.join(folder) }
            .to_string_lossy()
            .into_owned()
    };
    projects.iter().take(100).map(import_root).collect()
}
