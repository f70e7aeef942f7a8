//! Keeps the model from putting its own code where a script would run it with the script's grants.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use harness_core::{Context, ToolError, verify::Candidate, workspace::Change};

use super::Script;
use crate::{Folder, folder::holds_dependencies};

const SOURCES: [&str; 11] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "jar"];

impl Script {
    fn has_grants(&self) -> bool {
        self.network || !(self.env.is_empty() && self.read.is_empty() && self.write.is_empty())
    }

    /// Finds the slips that can be seen from the lines: code that they name and `protect` does not.
    pub(super) fn check_code(&self, root: &Path) -> Result<(), String> {
        let Some(protect) = &self.protect else {
            let why = "it has grants that the model's commands lack, so name the folders that hold its code in \
                `protect`, or write `protect: []` if it runs nothing from the workspace";
            return if self.has_grants() { Err(why.into()) } else { Ok(()) };
        };
        let root = root.canonicalize().map_err(|why| format!("{}: {why}", root.display()))?;
        let real =
            |path: &PathBuf| root.join(path).canonicalize().map_err(|why| format!("`{}`: {why}", path.display()));
        let protect = protect.iter().map(real).collect::<Result<Vec<_>, _>>()?;
        // The sandbox seals installed packages, and `setup` could not install them if they were protected.
        let is_skipped = |path: &Path| Folder::open(&root).is_ok_and(|it| !it.enters(&path.to_string_lossy()));
        let is_installed = |path: &Path| holds_dependencies(path) && path.strip_prefix(&root).is_ok_and(is_skipped);
        let is_closed = |path: &Path| protect.iter().any(|it| it == path) || is_installed(path);
        let is_safe = |path: &Path| {
            !path.starts_with(&root) || path.ancestors().take_while(|up| up.starts_with(&root)).any(is_closed)
        };
        for word in self.lines().flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"';&|()<>=".contains(c))) {
            let Some(file) = root.join(word).canonicalize().ok().filter(|file| file.is_file()) else { continue };
            let kind = file.extension().and_then(|kind| kind.to_str()).unwrap_or_default();
            let runs = word.contains('/') && file.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
            // A link could be made to lead elsewhere.
            let is_fixed = is_safe(&file) && (word.starts_with("../") || is_safe(&root.join(word)));
            if (runs || SOURCES.contains(&kind)) && !is_fixed {
                return Err(format!("the model could change `{word}`; add its folder to `protect`"));
            }
            if kind == "py" && !file.parent().is_some_and(is_safe) {
                let fix = "keep it in a folder, and name that in `protect`";
                return Err(format!("Python imports whatever the model puts beside `{word}`; {fix}"));
            }
        }
        Ok(())
    }

    /// A command with no sandbox, or a tool that names no targets, can change what is protected.
    pub(super) fn check_untouched(&self, root: &Path, cx: &Context) -> Result<(), ToolError> {
        let Some(protect) = &self.protect else { return Ok(()) };
        self.check_code(root).map_err(|why| ToolError::denied(format!("Not run: {why}.")))?;
        let root = root.canonicalize().map_err(ToolError::not_done)?;
        let protect: Vec<_> = protect.iter().filter_map(|path| root.join(path).canonicalize().ok()).collect();
        let edits = Candidate::new("", cx).edits().concat();
        let is_code = |path: &str| protect.iter().any(|it| root.join(path).starts_with(it));
        match Change::net(&edits).iter().find(|change| is_code(&change.path)) {
            Some(change) => Err(ToolError::denied(format!(
                "Not run: `{}` is part of this tool, and this run has changed it. Put it back as it was.",
                change.path
            ))),
            None => Ok(()),
        }
    }
}
