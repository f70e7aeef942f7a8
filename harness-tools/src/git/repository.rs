//! Runs git so that nothing a model could have written runs with it.

use std::{
    env,
    ffi::OsStr,
    io::{Read, Seek},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use harness_core::{
    Context, ToolError,
    tool::{Effect, Failure},
};

use crate::{
    Folder,
    folder::{
        git::{harden, safe_options},
        is_private, may_show, os_path, path_text,
    },
    shell::{Captured, DEFAULT_OUTPUT_BYTES, Exit, process},
    workspace,
};

const TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const TOOL_TIMEOUT: Duration = TIMEOUT.saturating_mul(2);

#[derive(Clone)]
pub(super) struct Repository {
    pub(super) root: PathBuf,
    pub(super) index: Option<PathBuf>,
    /// Filters that are made to fail, since they may run a script in the work tree.
    filters: Vec<String>,
    cx: Context,
}

impl Repository {
    fn at(cx: &Context) -> Result<Self, ToolError> {
        let folder = workspace(cx)?;
        if folder.origin().is_some() {
            return Err(ToolError::not_done(
                "This is a dry run, in a copy that has no git repository.",
            ));
        }
        Ok(Self {
            root: folder.root().into(),
            index: None,
            filters: Vec::new(),
            cx: cx.clone(),
        })
    }

    /// With no workspace the tools are still offered, and say what is missing.
    pub(super) fn may_exist(cx: &Context) -> bool {
        Folder::of(cx.workspace())
            .is_none_or(|folder| folder.origin().is_none() && folder.is_in_repository())
    }

    pub(super) async fn open(cx: &Context) -> Result<Self, ToolError> {
        let mut repository = Self::at(cx)?;
        let top = repository
            .run(&["rev-parse", "--show-toplevel"])
            .await?
            .whole()
            .unwrap_or_default();
        let top = Path::new(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)));
        let listing = repository
            .paths(&["config", "--list", "--show-origin", "-z"])
            .await?;
        for [origin, entry] in listing.as_chunks().0 {
            let file = origin
                .strip_prefix("file:")
                .and_then(|file| top.join(os_path(file)).canonicalize().ok());
            let inside = file
                .as_ref()
                .and_then(|file| file.strip_prefix(&repository.root).ok());
            if let Some(file) = inside.filter(|file| !file.starts_with(".git")) {
                let why = "which the work can change; move those settings into .git/config";
                return Err(ToolError::not_done(format!(
                    "Git reads settings from `{}`, {why}.",
                    file.display()
                )));
            }
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            let filter = key
                .strip_prefix("filter.")
                .and_then(|key| key.rsplit_once('.'));
            if let Some((name, "clean" | "smudge" | "process")) =
                filter.filter(|_| !value.starts_with("git-lfs "))
            {
                repository.filters.push(name.into());
            }
        }
        Ok(repository)
    }

    fn command(&self, args: &[&str], stderr: Stdio) -> std::io::Result<std::process::Command> {
        let program: Vec<_> = ["git"]
            .into_iter()
            .chain(safe_options().map(|option| -> &str { option }))
            .chain(args.iter().copied())
            .map(os_path)
            .collect();
        let mut command = process::unconfined(&program, Some(stderr));
        harden(&mut command, &self.root)?;
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        // Through the environment, since `-c` cannot spell every name.
        let inherited = env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok())
            .unwrap_or(0usize);
        let broken = [
            ("clean", ""),
            ("smudge", ""),
            ("process", ""),
            ("required", "true"),
        ];
        for (at, (name, (key, value))) in (inherited..).zip(
            self.filters
                .iter()
                .flat_map(|name| broken.map(|b| (name, b))),
        ) {
            command.env(
                format!("GIT_CONFIG_KEY_{at}"),
                os_path(&format!("filter.{name}.{key}")),
            );
            command
                .env(format!("GIT_CONFIG_VALUE_{at}"), value)
                .env("GIT_CONFIG_COUNT", (at + 1).to_string());
        }
        Ok(command)
    }

    /// Git's output, without the last line end. An error means that git refused, and claims no effect.
    pub(super) async fn git(&self, args: &[&str]) -> Result<String, ToolError> {
        Ok(self
            .text(self.run(args).await?)
            .trim_end_matches('\n')
            .into())
    }

    /// Only what is cut must be masked here. The harness masks the rest.
    fn text(&self, output: Captured) -> String {
        output.text(|text| {
            if text.len() > 1 << 20 {
                self.cx.mask(text).into()
            } else {
                text.into()
            }
        })
    }

    async fn run(&self, args: &[&str]) -> Result<Captured, ToolError> {
        let run = async {
            let mut errors = tempfile::tempfile()?;
            let (exit, output) = process::run(
                self.command(args, errors.try_clone()?.into())?,
                false,
                TIMEOUT,
                DEFAULT_OUTPUT_BYTES,
            )
            .await?;
            let mut complaint = Vec::new();
            errors
                .rewind()
                .and_then(|()| errors.take(4 << 20).read_to_end(&mut complaint))?;
            std::io::Result::Ok((exit, output, complaint))
        };
        let (exit, output, complaint) = run.await.map_err(ToolError::not_done)?;
        let name = args.first().unwrap_or(&"");
        let complaint = String::from_utf8_lossy(&complaint);
        match exit {
            Exit::Code(0) => Ok(output),
            Exit::Code(_) => Err(ToolError::not_done(
                format!(
                    "git {name} failed: {}\n{}",
                    complaint.trim(),
                    self.text(output)
                )
                .trim(),
            )),
            Exit::TimedOut(_) => Err(ToolError::new(
                Failure::Timeout,
                Effect::Possible,
                format!("git {name} {exit}"),
            )),
        }
    }

    /// Runs git synchronously, for [`Tool::targets`](harness_core::Tool::targets), which cannot wait.
    pub(super) fn git_blocking(cx: &Context, args: &[&str]) -> Option<String> {
        let mut child = Self::at(cx)
            .ok()?
            .command(args, Stdio::null())
            .ok()?
            .spawn()
            .ok()?;
        let _lifeline = child.stdin.take();
        let output = child
            .wait_with_output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }

    /// What git lists with `-z`. Given back as an argument, each is the same bytes again.
    pub(super) async fn paths(&self, args: &[&str]) -> Result<Vec<String>, ToolError> {
        let too_many = || {
            ToolError::not_done(
                "Git lists too many files. Have it ignore build output, or name paths.",
            )
        };
        let listing = self.run(args).await?.whole().ok_or_else(too_many)?;
        Ok(listing
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(OsStr::from_bytes)
            .map(path_text)
            .collect())
    }

    pub(super) async fn commit_of(&self, revision: &str) -> Option<String> {
        self.git(&[
            "rev-parse",
            "-q",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .await
        .ok()
    }

    pub(super) async fn branch(&self) -> Result<String, ToolError> {
        let branch = Some(self.git(&["branch", "--show-current"]).await?)
            .filter(|branch| !branch.is_empty());
        branch.ok_or(ToolError::not_done(
            "No branch is checked out. Make one with `git_branch`.",
        ))
    }

    /// The full name of a branch, if `name` is nothing more than a branch's name.
    pub(super) async fn reference(&self, name: &str) -> Result<String, ToolError> {
        let reference = format!("refs/heads/{name}");
        let is_odd = name.starts_with(['-', '+'])
            || name.starts_with("refs/")
            || matches!(name, "HEAD" | "@");
        if is_odd || self.git(&["check-ref-format", &reference]).await.is_err() {
            return Err(ToolError::invalid(format!(
                "`{name}` is not a name for a branch; write it like `feature/login`"
            )));
        }
        Ok(reference)
    }

    pub(super) async fn require_no_merge(&self) -> Result<(), ToolError> {
        let folder = PathBuf::from(self.git(&["rev-parse", "--absolute-git-dir"]).await?);
        let marks = [
            "MERGE_HEAD",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
            "rebase-merge",
            "rebase-apply",
        ];
        if marks.iter().any(|mark| folder.join(mark).exists()) {
            return Err(ToolError::not_done(
                "A person has a merge or rebase under way, and must finish it first.",
            ));
        }
        Ok(())
    }

    /// Whether the content of a file is kept from the model, and so from commits.
    pub(super) fn is_closed(&self, path: &str) -> bool {
        is_private(path) || !may_show(&self.cx, path)
    }
}

/// A pathspec for a file or folder of the workspace, taken literally.
pub(super) fn pathspec(path: Option<&str>) -> Result<String, ToolError> {
    match path.unwrap_or(".") {
        path if path.starts_with('/') || path.split('/').any(|part| part == "..") => {
            Err(ToolError::invalid(format!(
                "`{path}` must be relative to the workspace, with no `..`"
            )))
        }
        path => Ok(format!(":(literal)./{path}")),
    }
}
