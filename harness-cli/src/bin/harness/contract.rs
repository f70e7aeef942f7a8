//! Which contract a command means.

use std::path::{Path, PathBuf};

use harness_core::{Contract, Error, Result};

use crate::App;

/// The task that `init` writes, and that is meant when none is named.
pub const TASK: &str = "task.yaml";

impl App {
    /// The file by this name here, or else in the project's root, so that a command works from any subfolder.
    pub fn task_file(&self, name: &Path) -> Option<PathBuf> {
        [name.into(), self.project.root().join(name)].into_iter().find(|file| file.symlink_metadata().is_ok())
    }

    /// The contract with only this objective, or else the one in the file.
    pub fn contract(&self, name: Option<PathBuf>, objective: Option<String>) -> Result<Contract> {
        if let Some(objective) = objective {
            return Ok(Contract::new(objective));
        }
        let name = name.unwrap_or(TASK.into());
        let Some(file) = self.task_file(&name) else {
            let advice = match self.task_file(TASK.as_ref()) {
                _ if name.to_string_lossy().contains(' ') => "to give an objective, use --prompt".into(),
                Some(_) => format!("the project's task is {TASK}"),
                None => {
                    format!("`{} init` writes a {TASK}, and `run --prompt` takes an objective", self.console.program())
                }
            };
            return Err(Error::Invalid(format!("there is no file `{}`; {advice}", name.display())));
        };
        Contract::from_file(file)
    }
}
