//! What a model is told about a folder as its turn begins: where it is, and the state of git.

use std::{io::Read, path::Path};

use harness_core::text::{clip, printable};

use super::Folder;
use crate::{git, is_credential, is_private};

/// How many uncommitted files are named.
const MAX_NAMED: usize = 15;
/// A setting of our own, which git lists after all others.
const LAST_SETTING: &str = "harness.listed";

const DRY_RUN: &str = "This is a dry run: you work on a copy, and a person decides afterwards whether to apply your \
    changes. Anything with an effect outside these files is refused.";

struct Status {
    /// The folder's path in the repository, with a `/` at its end. It is empty at the top.
    prefix: String,
    /// `None` if HEAD is detached.
    branch: Option<String>,
    /// `None` before the first commit.
    commit: Option<String>,
    /// The two letters of `git status --short`, and the path from the folder.
    uncommitted: Vec<(String, String)>,
}

impl Folder {
    /// Whether the folder, or the one that it is a copy of, is in a git repository. This starts no process.
    pub fn is_in_repository(&self) -> bool {
        let mut folders = self.real().root().ancestors();
        folders.any(|folder| folder.join(".git").exists())
    }

    /// What [`Workspace::describe`](harness_core::workspace::Workspace::describe) says.
    pub async fn description(&self, may_read: &(dyn Fn(&str) -> bool + Sync)) -> String {
        let mut lines = vec![format!("Directory: {}", self.root().display())];
        if self.is_dry_run() {
            lines.push(DRY_RUN.into());
        }
        if !self.is_in_repository() {
            lines.push("Git: not a repository".into());
            return lines.join("\n");
        }
        let status = self.blocking(|folder| std::io::Result::Ok(Status::of(folder.real().root())));
        match status.await.ok().flatten() {
            Some(status) => lines.extend([status.head(), status.files(may_read)]),
            None => lines.push("Git: its state could not be read".into()),
        }
        lines.join("\n")
    }
}

impl Status {
    fn of(root: &Path) -> Option<Self> {
        let run = |command| {
            let mut output = Vec::new();
            git::output(command, "")
                .ok()?
                .read_to_end(&mut output)
                .ok()?;
            Some(output)
        };
        let marker = format!("{LAST_SETTING}=true");
        let list = ["-c", &marker, "config", "--list", "--name-only", "-z"];
        let settings = String::from_utf8(run(git::command(root, &list).ok()?)?).ok()?;
        // A list that was cut short could lack a filter.
        if settings.split_terminator('\0').next_back() != Some(LAST_SETTING) {
            return None;
        }
        // `git status` runs a file's filter to compare it. With `-c`, a name that holds `=` could not be spelled.
        let mut args = Vec::new();
        for key in settings
            .split('\0')
            .filter(|key| key.starts_with("filter."))
        {
            args.push(format!("--config-env={key}=HARNESS_EMPTY"));
        }
        let mut args: Vec<_> = args.iter().map(String::as_str).collect();
        args.extend([
            "status",
            "--porcelain=v2",
            "--branch",
            "--no-ahead-behind",
            "-z",
        ]);
        args.extend([
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules=all",
            "--",
            ".",
        ]);
        let mut status = git::command(root, &args).ok()?;
        status.env("HARNESS_EMPTY", "");
        let listing = run(status)?;
        let prefix = run(git::command(root, &["rev-parse", "--show-prefix"]).ok()?)?;
        let prefix = String::from_utf8_lossy(&prefix);
        Self::parse(
            &String::from_utf8_lossy(&listing),
            prefix.trim_end_matches('\n'),
        )
    }

    fn parse(listing: &str, prefix: &str) -> Option<Self> {
        let entries = || listing.split_terminator('\0');
        let header = |name: &str| entries().find_map(|entry| entry.strip_prefix(name));
        let file = |entry: &str| {
            let (kind, fields) = entry.split_once(' ')?;
            let (letters, path) = match kind {
                "?" => ("??", fields),
                "1" => (fields.get(..2)?, fields.splitn(8, ' ').nth(7)?),
                "u" => (fields.get(..2)?, fields.splitn(10, ' ').nth(9)?),
                _ => return None,
            };
            let path = path.strip_prefix(prefix)?;
            // Git names the folder itself if it tracks nothing there.
            let path = if path.is_empty() { "./" } else { path };
            (!is_private(path)).then(|| (letters.replace('.', " "), path.to_owned()))
        };
        let branch = header("# branch.head ")?;
        let commit = header("# branch.oid ")?;
        Some(Self {
            prefix: prefix.into(),
            branch: (branch != "(detached)").then(|| branch.into()),
            commit: (commit != "(initial)").then(|| commit.chars().take(10).collect()),
            uncommitted: entries().filter_map(file).collect(),
        })
    }

    fn head(&self) -> String {
        let mut line = match &self.branch {
            Some(branch) => format!("Git: on branch {}", shown(branch)),
            None => "Git: on no branch".into(),
        };
        line += &match &self.commit {
            Some(commit) => format!(", at commit {commit}"),
            None => ", with no commit yet".into(),
        };
        if !self.prefix.is_empty() {
            line += &format!(
                ". This directory is {} in the repository",
                shown(&self.prefix)
            );
        }
        line
    }

    fn files(&self, may_read: &dyn Fn(&str) -> bool) -> String {
        let count = self.uncommitted.len();
        if count == 0 {
            return "Uncommitted changes: none".into();
        }
        let may_name = |path: &str| !is_credential(path) && may_read(path);
        let mut lines: Vec<_> = self
            .uncommitted
            .iter()
            .filter(|(_, path)| may_name(path.trim_end_matches('/')))
            .take(MAX_NAMED)
            .map(|(letters, path)| format!("  {letters} {}", shown(path)))
            .collect();
        if let more @ 1.. = count - lines.len() {
            lines.push(format!("  {more} not listed"));
        }
        format!("Uncommitted changes:\n{}", lines.join("\n"))
    }
}

/// A name that others chose must stay on its line, and must not close the message's tag.
fn shown(name: &str) -> String {
    let name = printable(name).replace('\n', "\\n").replace("</", "<\\/");
    clip(&name, 150)
}
