//! Which contract a command means.

use std::path::{Path, PathBuf};

use harness_core::{Contract, Result};

use crate::{App, args::ContractArgs};

/// The task that `init` writes, and that is meant when none is named.
pub const TASK: &str = "task.yaml";

impl App {
    /// The file by this name here, or else in the project's root, so that a command works from any subfolder.
    pub fn task_file(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        [name.as_ref().into(), self.project.root().join(name)]
            .into_iter()
            .find(|file| file.symlink_metadata().is_ok())
    }

    /// The contract that the arguments give, or the `claimed` task's, with a criterion for each `--check`.
    pub fn contract(&self, args: ContractArgs, claimed: Option<Contract>) -> Result<Contract> {
        let contract = match claimed.or(args.prompt.map(Contract::new)) {
            Some(contract) => contract,
            None => self.read_contract(&args.task.unwrap_or(TASK.into()))?,
        };
        Ok(args.check.iter().fold(contract, |contract, command| {
            contract.done_when(("run", command))
        }))
    }

    pub fn read_contract(&self, name: &Path) -> Result<Contract> {
        let missing = format!("there is no file `{}`", name.display());
        match self.task_file(name) {
            Some(file) => Contract::from_file(file),
            None if name.to_string_lossy().contains(' ') => {
                bail!("{missing}; to give an objective, use --prompt")
            }
            None if self.task_file(TASK).is_some() => {
                bail!("{missing}; the project's task is {TASK}")
            }
            None => bail!(
                "{missing}; `{} init` writes a {TASK}, and `run --prompt` takes an objective",
                self.console.program()
            ),
        }
    }
}
