//! Keeps the model from putting its own code where a script would run it with the script's grants.
//!
//! A command line does not say what it goes on to load, so the sandbox hides whatever the script does not name.

use std::path::{Path, PathBuf};

use harness_core::{
    Context, ToolError, document::expand_home, verify::Candidate, workspace::Change,
};

use super::Script;
use crate::{folder::holds_dependencies, shell::Shell};

impl Script {
    pub(super) fn has_grants(&self) -> bool {
        self.network || !(self.env.is_empty() && self.read.is_empty() && self.write.is_empty())
    }

    /// The paths that it names, each with whether it may change it.
    pub(super) fn paths(&self) -> Vec<(PathBuf, bool)> {
        let read = self
            .protect
            .iter()
            .flatten()
            .chain(&self.read)
            .map(|path| (path.clone(), false));
        read.chain(self.write.iter().map(|path| (path.clone(), true)))
            .collect()
    }

    pub(super) fn check_protect(&self, root: &Path, has_setup: bool) -> Result<(), String> {
        if self.protect.is_none() && self.has_grants() {
            let why = "it has grants that the model's commands lack, so name the folders that hold its code in \
                `protect`, or write `protect: []` if it runs nothing from the workspace";
            return Err(why.into());
        }
        // The sandbox keeps a command from making a protected path only in a folder that exists.
        let is_to_come = |path: &Path| has_setup && path.parent().is_some_and(Path::is_dir);
        let mut awaited = self
            .protect
            .iter()
            .flatten()
            .filter(|path| !is_to_come(&root.join(expand_home(path))));
        awaited.try_for_each(|path| {
            root.join(expand_home(path))
                .metadata()
                .map(drop)
                .map_err(|why| format!("`{}`: {why}", path.display()))
        })
    }

    /// A command with no sandbox, or a tool that names no targets, can change what is protected.
    pub(super) fn require_unchanged_code(
        &self,
        root: &Path,
        cx: &Context,
    ) -> Result<(), ToolError> {
        self.check_protect(root, false)
            .map_err(|why| ToolError::denied(format!("Not run: {why}.")))?;
        let root = root.canonicalize().map_err(ToolError::not_done)?;
        let protect: Vec<_> = self
            .protect
            .iter()
            .flatten()
            .filter_map(|path| root.join(expand_home(path)).canonicalize().ok())
            .collect();
        let runs: Vec<_> = std::iter::successors(Some(cx.clone()), Context::parent).collect();
        let edits: Vec<_> = runs
            .iter()
            .rev()
            .flat_map(|run| Candidate::new("", run).edits().concat())
            .collect();
        let is_code = |path: &str| protect.iter().any(|it| root.join(path).starts_with(it));
        match Change::net(&edits)
            .iter()
            .find(|change| is_code(&change.path))
        {
            Some(change) => Err(ToolError::denied(format!(
                "Not run: `{}` is part of this tool, and this run has changed it. Put it back as it was.",
                change.path
            ))),
            None => Ok(()),
        }
    }
}

impl Shell {
    /// The protected paths of scripts that the setup may write, because they are dependencies or do not exist yet.
    pub(in crate::shell) fn packages_of_scripts(&self, root: &Path) -> Vec<PathBuf> {
        let protected = self
            .0
            .scripts
            .iter()
            .flat_map(|(_, script)| script.protect.iter().flatten());
        let is_installed = |path: &Path| holds_dependencies(path) || !path.exists();
        protected
            .filter(|path| is_installed(&root.join(expand_home(path))))
            .cloned()
            .collect()
    }
}
