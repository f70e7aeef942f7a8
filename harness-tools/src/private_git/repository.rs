//! Finds a work tree's git directory, and runs git's plumbing on it.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::{Deserialize, Serialize};

use super::dir::{bytes_of, text_of};
use crate::folder::{git, os_path};

/// One of the user's repositories, with the work tree that a command works in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub(crate) workspace: PathBuf,
    /// The top of the work tree. It is above the workspace in a monorepo, and inside it for a submodule.
    pub(crate) root: PathBuf,
    /// The directory with the objects and the branches.
    pub(crate) common: PathBuf,
    /// The path from there to this work tree's `HEAD` and index: nothing, or `worktrees/NAME/`.
    pub(crate) own: String,
}

/// Where a file that holds a path leads.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let is_small = file
        .metadata()
        .is_ok_and(|found| found.is_file() && found.len() < 8192);
    let text = is_small.then(|| fs::read_to_string(file).ok())??;
    let path = text.strip_prefix(prefix)?.trim();
    file.parent()?.join(path).canonicalize().ok()
}

/// The work tree that a submodule's git directory names.
fn configured_work_tree(directory: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(directory.join("config")).ok()?;
    let path = settings
        .lines()
        .find_map(|line| line.trim().strip_prefix("worktree = "))?;
    directory.join(path.trim_matches('"')).canonicalize().ok()
}

impl Repository {
    /// The repository whose `.git` is in `root`. A `.git` file can come with a download and name any repository on the
    /// machine, so one that leads out of the workspace counts only if the repository names `root` in turn.
    pub(crate) fn at(root: &Path, workspace: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let own = if dot_git.symlink_metadata().ok()?.is_dir() {
            dot_git.clone()
        } else {
            follow(&dot_git, "gitdir:").filter(|own| {
                own.starts_with(workspace)
                    || follow(&own.join("gitdir"), "").as_ref() == Some(&dot_git)
                    || configured_work_tree(own).as_deref() == Some(root)
            })?
        };
        let common = follow(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        let own = match own.strip_prefix(&common).ok()?.to_str()? {
            "" => String::new(),
            path => format!("worktrees/{}/", path.strip_prefix("worktrees/")?),
        };
        let repository = Self {
            workspace: workspace.into(),
            root: root.into(),
            common,
            own,
        };
        let has_head = repository.common.join(repository.head()).exists();
        (has_head && repository.common.join("objects").is_dir()).then_some(repository)
    }

    /// Whether its refs are plain files. They are not with the reftable format, or where links stand in for them.
    pub(crate) fn has_plain_refs(&self) -> bool {
        let is_link = |name: &str| self.common.join(name).is_symlink();
        !self.common.join("reftable").exists()
            && !["refs", "packed-refs", "logs", &self.head()]
                .into_iter()
                .any(is_link)
    }

    /// Whether git tracks anything in the workspace.
    pub(crate) fn tracks_workspace(&self) -> bool {
        let files = self.git(&["ls-files", "-z"]).and_then(|mut git| {
            git.0.current_dir(&self.workspace);
            git.run("")
        });
        files.is_ok_and(|files| !files.is_empty())
    }

    pub(super) fn head(&self) -> String {
        format!("{}HEAD", self.own)
    }

    pub(crate) fn index(&self) -> String {
        format!("{}index", self.own)
    }

    /// A git command on the real repository. Git is never run on a private directory, whose settings are the command's.
    pub(super) fn git(&self, args: &[&str]) -> io::Result<Git> {
        let mut command = git::command(&self.workspace, args)?;
        command
            .current_dir(&self.root)
            .env("GIT_DIR", self.common.join(&self.own))
            .env("GIT_WORK_TREE", &self.root)
            .env("GIT_NO_REPLACE_OBJECTS", "1");
        Ok(Git(command))
    }
}

pub(super) struct Git(pub(super) Command);

impl Git {
    pub(super) fn env(mut self, name: &str, value: &Path) -> Self {
        self.0.env(name, value);
        self
    }

    /// Overrides settings through the environment, since `-c` cannot spell every name.
    pub(super) fn set(mut self, settings: &[(String, &str)]) -> Self {
        for (at, (key, value)) in settings.iter().enumerate() {
            self.0.env(format!("GIT_CONFIG_KEY_{at}"), os_path(key));
            self.0.env(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        self.0.env("GIT_CONFIG_COUNT", settings.len().to_string());
        self
    }

    /// What git prints, given `input`.
    pub(super) fn run(self, input: &str) -> io::Result<String> {
        let mut output = Vec::new();
        self.run_to_file(input)?.read_to_end(&mut output)?;
        Ok(text_of(&output))
    }

    pub(super) fn run_to_file(self, input: &str) -> io::Result<File> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(&bytes_of(input))?;
        stdin.rewind()?;
        self.pipe(stdin)
    }

    pub(super) fn pipe(mut self, input: File) -> io::Result<File> {
        let mut stdout = tempfile::tempfile()?;
        let ended = self
            .0
            .stdin(input)
            .stdout(stdout.try_clone()?)
            .stderr(Stdio::piped())
            .output()?;
        if !ended.status.success() {
            let complaint = String::from_utf8_lossy(&ended.stderr);
            let first = complaint.lines().next().unwrap_or("it failed");
            return Err(io::Error::other(format!("git says \"{first}\"")));
        }
        stdout.rewind()?;
        Ok(stdout)
    }
}

/// Each item followed by `end`, as git's `--stdin` takes them.
pub(super) fn terminated(items: impl IntoIterator<Item: AsRef<str>>, end: char) -> String {
    let mut text = String::new();
    for item in items {
        text.push_str(item.as_ref());
        text.push(end);
    }
    text
}
